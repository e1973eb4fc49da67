//! The bill at which `--consolidate` comes to rest, beside buffers and surges.

use fastrand::Rng;
use plimsoll_proto::keys::PRICE_ANNOTATION;
use plimsoll_sim::manifest::Workload;
use plimsoll_sim::{Flavor, Shape};
use tokio::time::sleep;

use super::group;
use super::room::{HEEDING, add_buffer};
use crate::world::{BRISK, MINUTE, World};

#[derive(Debug)]
struct Mix {
    /// Replicas, cores, and the price in tenths.
    groups: Vec<(usize, u32, u32)>,
    /// Replicas and millicores.
    apps: Vec<(usize, u32)>,
    buffer: (usize, u32),
}

impl Mix {
    fn draw(rng: &mut Rng) -> Self {
        let mut groups = Vec::new();
        for (replicas, cores) in [(rng.usize(1..=2), 16), (0, 8), (0, 4)] {
            groups.push((replicas, cores, cores * rng.u32(9..=11) / 4));
        }
        let apps = (0..rng.u32(2..=4)).map(|_| (rng.usize(1..=3), 500 * rng.u32(1..=6)));
        Self {
            groups,
            apps: apps.collect(),
            buffer: (rng.usize(1..=3), 1000 * rng.u32(1..=7)),
        }
    }

    /// The hourly bill at rest, and the resizes that led to it.
    async fn rest(&self, flag: &str) -> (i64, Vec<String>) {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        for &(replicas, cores, tenths) in &self.groups {
            let price = format!("{}.{}", tenths / 10, tenths % 10);
            let group = group(&format!("c{cores}"), replicas, 0, 20);
            let group = group.shape(Shape::new(cores, 4 * cores));
            world
                .add_group(group.annotation(PRICE_ANNOTATION, &price))
                .await;
        }
        let pods =
            |name: &str, replicas, cpu| Workload::new(name, replicas).cpu(&format!("{cpu}m"));
        for (index, &(replicas, cpu)) in self.apps.iter().enumerate() {
            world
                .create(pods(&format!("app{index}"), replicas, cpu).manifest())
                .await;
        }
        add_buffer(&world, pods("spare", 0, self.buffer.1), self.buffer.0).await;
        world.start(&[BRISK, HEEDING, &["--surge-single-replicas", flag]].concat());
        let mut resizes = None;
        for _ in 0..6 {
            sleep(10 * MINUTE).await;
            let so_far = world.memory().resizes();
            if resizes.as_ref() == Some(&so_far) {
                let bill = world.memory().status().await.bill.unwrap();
                world.finish().await;
                return (bill.given_micros, so_far);
            }
            resizes = Some(so_far);
        }
        panic!("{self:?} does not come to rest with {flag}: {resizes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn at_rest_consolidation_is_never_dearer() {
    let mut cheaper = 0;
    for seed in 0..8 {
        let mix = Mix::draw(&mut Rng::with_seed(seed));
        let (with, without) = (
            mix.rest("--consolidate").await,
            mix.rest("--expander=price").await,
        );
        assert!(
            with.0 <= without.0,
            "seed {seed}: {mix:?}: {with:?}, {without:?}"
        );
        cheaper += usize::from(with.0 < without.0);
    }
    assert!(cheaper >= 4, "{cheaper} show too little");
}

#[tokio::test(start_paused = true)]
async fn no_move_is_made_whose_pods_the_scheduler_would_put_in_a_buffers_room() {
    let mix = Mix {
        groups: vec![(2, 16, 40), (0, 8, 18)],
        apps: vec![(16, 1500)],
        buffer: (3, 7000),
    };
    let (bill, resizes) = mix.rest("--consolidate").await;
    assert!(bill <= 13_400_000, "{bill} after {resizes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_surge_beside_a_buffer_buys_nothing() {
    let mix = Mix {
        groups: vec![(3, 4, 10)],
        apps: vec![(1, 1000), (3, 1500)],
        buffer: (1, 2000),
    };
    let (bill, resizes) = mix.rest("--consolidate").await;
    assert!(
        bill <= 3_000_000 && resizes.len() <= 1,
        "{bill} after {resizes:?}"
    );
}
