//! What every scenario relies on the world for.

use std::time::Duration;

use plimsoll_sim::{Api, Flavor, manifest::Group};
use serde_json::json;

use super::{BRISK, REAL_SPEED, REST, World};

#[tokio::test(start_paused = true)]
#[should_panic(expected = "Bounds")]
async fn a_scenario_that_never_finishes_is_judged_too() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(Group::new("a", 1).bounds(1, 2)).await;
    world.start(&[]);
    let group = world.stage.look(|view| view.group("a").unwrap().path());
    let autoscaler = Api(world.memory().link().client());
    let above_its_maximum = json!({"spec": {"replicas": 3}});
    autoscaler.patch(&group, &above_its_maximum).await.unwrap();
}

#[test]
fn a_real_cluster_must_rest_for_longer_than_all_brisk_delays_together() {
    let delay = |flag: &&str| {
        let time = flag.split_once('=').unwrap().1;
        Duration::from(time.parse::<kube::core::Duration>().unwrap())
    };
    assert!(REST / REAL_SPEED > BRISK.iter().map(delay).sum::<Duration>());
}
