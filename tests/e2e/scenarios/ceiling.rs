//! Machines that a late watch has not shown, and that no replica stands for any more.

use plimsoll_proto::v1::Refusal;
use plimsoll_sim::manifest::{self, NAMESPACE};
use plimsoll_sim::{Faults, Flavor, Kind, Shape};
use serde_json::json;
use tokio::time::sleep;

use super::{big_pods, group};
use crate::world::{MINUTE, SECOND, World};

/// Group `a` was raised from 1 to 2, and a person took that back. Its new Machine takes 5 minutes
/// to shut down, and the watch of Machines is a minute late. Then `b` needs a second node.
async fn take_back_an_increase(flavor: Flavor, ceiling: usize, faults: Faults) -> World {
    let mut world = World::in_memory(flavor).await;
    let slow = Shape {
        shutdown: 5 * MINUTE,
        ..Shape::new(4, 16).boot(3 * MINUTE)
    };
    world.add_group(group("a", 1, 1, 2).shape(slow)).await;
    world.add_group(group("b", 1, 1, 2)).await;
    world.run(big_pods("in-a", 1).pool("a"), 1).await;
    world.run(big_pods("in-b", 1).pool("b"), 1).await;
    world.start(&[&format!("--max-nodes-total={ceiling}")]);
    world.expect_steady(&[("a", 1)], 10 * SECOND).await;
    let late = Faults {
        watch_lag: vec![("Machine", MINUTE)],
        ..Faults::default()
    };
    world.memory().link().set_faults(late.clone());
    world.scale("in-a", 2).await;
    world.expect_sizes(&[("a", 2)], 10 * SECOND).await;
    world.scale("in-a", 1).await;
    world.expect_steady(&[("a", 2)], SECOND).await;
    let newest = world.machines("a").pop().unwrap();
    world.mark(&newest, "true").await;
    world.expect_steady(&[("a", 2)], SECOND).await;
    world.resize("a", 1).await;
    world.memory().link().set_faults(Faults {
        watch_lag: late.watch_lag,
        ..faults
    });
    world.scale("in-b", 2).await;
    world
}

fn lists_of_machines_fail() -> Faults {
    Faults {
        refused: 1.0,
        path: "/machines",
        ..Faults::default()
    }
}

#[tokio::test(start_paused = true)]
async fn an_increase_that_was_taken_back_counts_until_its_machine_is_gone() {
    for flavor in Flavor::ALL {
        for faults in [Faults::default(), lists_of_machines_fail()] {
            let world = take_back_an_increase(flavor, 3, faults).await;
            world.expect_steady(&[("b", 1)], 30 * SECOND).await;
            world.memory().link().set_faults(Faults::default());
            world.expect_steady(&[("b", 1)], 4 * MINUTE).await;
            world.expect_sizes(&[("a", 1), ("b", 2)], MINUTE).await;
            world.finish().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_increase_that_fits_waits_for_the_list_and_not_for_the_watch() {
    let world = take_back_an_increase(Flavor::ClusterApiV1Beta2, 4, Faults::default()).await;
    world.expect_sizes(&[("b", 2)], 3 * SECOND).await;
    world.memory().link().set_faults(Faults::default());
    world.expect_sizes(&[("a", 1)], 6 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_increase_is_refused_during_a_slow_list_and_made_after_it() {
    let mut world = World::in_memory(Flavor::ClusterApiV1Beta2).await;
    world.add_group(group("a", 1, 1, 9)).await;
    world.run(big_pods("load", 1).pool("a"), 1).await;
    world.start(&["--max-nodes-total=5"]);
    world.expect_steady(&[("a", 1)], 10 * SECOND).await;
    world.memory().link().set_faults(Faults {
        late_reply: 1.0,
        least_lateness: 8 * SECOND,
        path: "/machines",
        ..Faults::default()
    });
    world.add_group(group("new", 0, 0, 9)).await;
    world.scale("load", 2).await;
    world.expect_steady(&[("a", 1)], 3 * SECOND).await;
    assert_eq!(world.memory().verdicts().await, [Refusal::Ceiling]);
    world.expect_sizes(&[("a", 2)], 30 * SECOND).await;
    world.memory().link().set_faults(Faults::default());
    world.expect_running("load", 2, MINUTE).await;
    world.finish().await;
}

/// A list that failed would leave the snapshot stale, and so stop the second increase.
#[tokio::test(start_paused = true)]
async fn our_own_increases_need_no_list_of_every_machine() {
    let mut world = World::in_memory(Flavor::ClusterApiV1Beta2).await;
    world.add_group(group("a", 1, 1, 9)).await;
    world.run(big_pods("load", 1).pool("a"), 1).await;
    world.start(&["--max-nodes-total=5"]);
    sleep(5 * SECOND).await;
    world.memory().link().set_faults(lists_of_machines_fail());
    for size in [2, 3] {
        world.scale("load", size).await;
        world.expect_sizes(&[("a", size)], 10 * SECOND).await;
    }
    world.memory().link().set_faults(Faults::default());
    world.expect_running("load", 3, MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_whose_group_went_before_a_takeover_counts_toward_the_limit() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let slow = Shape::new(4, 16).boot(10 * MINUTE);
    world.add_group(group("a", 0, 0, 5).shape(slow)).await;
    world.add_group(group("b", 0, 0, 5)).await;
    let mut lease = manifest::object(&Kind::LEASE, NAMESPACE, "cluster-autoscaler");
    lease["spec"] = json!({"holderIdentity": "another", "leaseDurationSeconds": 15});
    world.create(lease).await;
    world.start(&["--max-nodes-total=1"]);
    sleep(2 * SECOND).await;
    world.memory().link().set_faults(Faults {
        watch_lag: vec![("Machine", 55 * SECOND)],
        ..Faults::default()
    });
    world.resize("a", 1).await;
    world.expect_sizes(&[("a", 1)], 5 * SECOND).await;
    let orphan = json!({"metadata": {"ownerReferences": null}});
    let machine = world.machine_path(&world.machines("a")[0]);
    world.patch(&machine, orphan).await;
    let path = world.stage.look(|view| view.group("a").unwrap().path());
    world.stage.api.delete(&path).await.unwrap();
    world.create(big_pods("load", 1).pool("b").manifest()).await;
    world.expect_steady(&[("b", 0)], 12 * MINUTE).await;
    world.finish().await;
}
