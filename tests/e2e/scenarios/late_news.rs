//! Something changes, or arrives, after a decision has been made without it.

use plimsoll_sim::manifest::NAMESPACE;
use plimsoll_sim::{Ambush, Faults, Flavor, Kind, View};
use tokio::time::sleep;

use super::{big_pods, group};
use crate::world::{BRISK, MINUTE, SECOND, World};

fn delay_watch(world: &World, kind: &'static str, seconds: u32) {
    world.memory().link().set_faults(Faults {
        watch_lag: vec![(kind, seconds * SECOND)],
        ..Faults::default()
    });
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_that_comes_back_before_its_drain_loses_no_pod() {
    for lag in [0, 15] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let nodes = world.add_group(group("a", 2, 1, 5)).await;
        world.run_on(&nodes[0], big_pods("db", 1)).await;
        world.run_on(&nodes[1], big_pods("web", 1)).await;
        world.start(&["--scale-down-unready-time=30s"]);
        world.stage.set_node_ready(&nodes[1], false).await.unwrap();
        let is_closed = |view: View| !view.leftovers().is_empty();
        sleep(29 * SECOND).await;
        world.until("the node is closed", MINUTE, is_closed).await;
        sleep(2 * SECOND).await;
        delay_watch(&world, "Node", lag);
        world.stage.set_node_ready(&nodes[1], true).await.unwrap();
        sleep(MINUTE).await;
        assert!(!world.memory().writes().iter().any(|x| x.is_eviction));
        world.finish().await;
    }
}

/// The leader dies with its mark on the wire, and its journal is lost.
#[tokio::test(start_paused = true)]
async fn a_mark_cannot_land_once_its_node_has_been_reopened() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    world.run_on(&nodes[0], big_pods("db", 1)).await;
    world.start(BRISK);
    world.memory().link().set_ambush(Some(Ambush {
        after: 0,
        path: "/machines/",
        freeze: MINUTE,
        kill: true,
    }));
    world.memory().link().killed().await;
    let journal = Kind::CONFIG_MAP.path(NAMESPACE, "plimsoll-journal");
    world.stage.api.delete(&journal).await.unwrap();
    world.start(&["--scale-down-enabled=false"]);
    sleep(2 * MINUTE).await;
    let writes = world.memory().writes();
    assert!(!(writes.iter()).any(|x| Flavor::MachineApi.is_marked(&x.object)));
    world.finish().await;
}

/// The controller ranks a Failed Machine as high as a marked one.
#[tokio::test(start_paused = true)]
async fn a_failed_machine_whose_decrement_took_another_failed_one_does_not_rest() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 6, 0, 9)).await;
    world.start(&[]);
    world.stage.fail_machine(&nodes[0]).await.unwrap();
    for other in &nodes[1..5] {
        let is_marked = |view: View| {
            (view.all_machines()).any(|x| x.name() == nodes[0] && view.flavor.is_marked(x))
        };
        world.until("it is marked", 8 * SECOND, is_marked).await;
        world.stage.fail_machine(other).await.unwrap();
        let is_open = |view: View| !is_marked(view);
        world.until("it is unmarked", MINUTE, is_open).await;
    }
}
