//! The bill at which `--consolidate` comes to rest, beside buffers and surges.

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
