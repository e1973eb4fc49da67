//! A delete mark is only a preference, and replicas have other writers. Each test is one way in
//! which the wrong machine could go, or a write could be lost.

use std::time::Duration;

use plimsoll_proto::v1::SubjectKind;
use plimsoll_sim::{Ambush, Faults, Flavor, Outcome, Role, Shape, manifest::Group};
use serde_json::{Value, json};

use super::{STALE_MARK, big_pods, group, idle};
use crate::world::{BRISK, MINUTE, SECOND, World};

/// Two busy nodes, which are returned, and the group's other nodes empty.
async fn two_busy(flavor: Flavor, group: Group) -> (World, Vec<String>) {
    let mut world = World::in_memory(flavor).await;
    world.add_group(group).await;
    world.run(big_pods("load", 2), 2).await;
    let busy = world.hosts("load");
    (world, busy)
}

/// The autoscaler's next write to a MachineSet takes 4 s to arrive.
fn delay_next_resize(world: &World) {
    let ambush = Ambush {
        after: 0,
        path: "/machinesets/",
        freeze: 4 * SECOND,
        kill: false,
    };
    world.memory().link().set_ambush(Some(ambush));
}

fn slow_to_stop(shutdown: Duration) -> Shape {
    Shape {
        shutdown,
        ..Shape::new(4, 16)
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_machine_with_an_error_would_tie_with_the_marked_one() {
    let (mut world, busy) = two_busy(Flavor::MachineApi, group("a", 3, 1, 5)).await;
    let status = world.machine_path(&busy[0]) + "/status";
    world
        .patch(
            &status,
            json!({"status": {"errorMessage": "cannot update tags"}}),
        )
        .await;
    world.start(BRISK);
    world.expect_steady(&[("a", 3)], 5 * MINUTE).await;
    world
        .patch(&status, json!({"status": {"errorMessage": null}}))
        .await;
    world.expect_sizes(&[("a", 2)], MINUTE).await;
    assert_eq!(world.machines("a"), busy);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_fails_after_the_last_look_takes_the_decrement() {
    let (mut world, busy) = two_busy(Flavor::MachineApi, group("a", 3, 1, 5)).await;
    let spare = idle(&world.machines("a"), &busy).remove(0);
    world.start(BRISK);
    world.expect_mark(MINUTE).await;
    delay_next_resize(&world);
    world.expect_steady(&[("a", 3)], 3 * SECOND).await;
    world.stage.fail_machine(&busy[0]).await.unwrap();
    // The node that was to go is opened again, and takes the failed one's pod.
    world
        .until("the spare node is in use", 2 * MINUTE, |view| {
            view.hosts("load").contains(&spare)
        })
        .await;
    world.expect_sizes(&[("a", 2)], MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_already_deleting_would_absorb_the_decrement() {
    let slow = group("a", 4, 1, 5).shape(slow_to_stop(5 * MINUTE));
    let (mut world, busy) = two_busy(Flavor::ClusterApiV1Beta2, slow).await;
    let spare = idle(&world.machines("a"), &busy);
    world
        .stage
        .api
        .delete(&world.machine_path(&spare[0]))
        .await
        .unwrap();
    world.start(BRISK);
    world.expect_steady(&[("a", 4)], 4 * MINUTE).await;
    world.expect_sizes(&[("a", 2)], 20 * MINUTE).await;
    assert_eq!(world.machines("a"), busy);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_controller_has_time_to_see_the_mark_before_the_decrement() {
    let (mut world, _) = two_busy(Flavor::MachineApi, group("a", 3, 1, 5)).await;
    world.start(BRISK);
    world.expect_mark(MINUTE).await;
    world
        .expect_steady(&[("a", 3)], Duration::from_millis(200))
        .await;
    world.expect_sizes(&[("a", 2)], MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_autoscalers_stale_mark_would_hijack_the_decrement() {
    for flavor in Flavor::ALL {
        for value in [STALE_MARK, "plimsoll:forgotten"] {
            let (mut world, busy) = two_busy(flavor, group("a", 3, 1, 5)).await;
            world.mark(&busy[0], value).await;
            world.start(BRISK);
            world.expect_sizes(&[("a", 2)], MINUTE).await;
            assert_eq!(world.machines("a"), busy);
            world.finish().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_persons_mark_on_a_busy_machine_stays_and_holds_its_group() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    let protected = big_pods("load", 1).annotation(plimsoll_proto::keys::SAFE_TO_EVICT, "false");
    world.run_on(&nodes[0], protected).await;
    world.mark(&nodes[0], "true").await;
    world.start(BRISK);
    world.expect_steady(&[("a", 2)], 10 * MINUTE).await;
    let reasons = world.memory().reasons(SubjectKind::Node, &nodes[1]).await;
    assert_eq!(reasons[0], plimsoll_proto::v1::ReasonCode::RivalMachine);
    world
        .finish_with(&[format!("delete mark on {}", nodes[0])])
        .await;
}

#[tokio::test(start_paused = true)]
async fn an_autoscalers_mark_beside_a_persons_is_swept() {
    for value in [STALE_MARK, "plimsoll:forgotten"] {
        let (mut world, busy) = two_busy(Flavor::MachineApi, group("a", 2, 2, 5)).await;
        let keys = Flavor::MachineApi.marks();
        let both = json!({"metadata": {"annotations": {keys[0]: value, keys[1]: "true"}}});
        world.patch(&world.machine_path(&busy[0]), both).await;
        world.start(BRISK);
        world
            .until("only the person's mark is left", MINUTE, |view| {
                view.all_machines().all(|x| x.annotation(keys[0]).is_none())
            })
            .await;
        world
            .finish_with(&[format!("delete mark on {}", busy[0])])
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_that_comes_back_for_a_moment_gets_its_time_again() {
    let (mut world, busy) = two_busy(Flavor::MachineApi, group("a", 2, 1, 2)).await;
    world.scale("load", 0).await;
    world.stage.set_node_ready(&busy[0], false).await.unwrap();
    world.start(&["--scale-down-unneeded-time=1h"]);
    world
        .until("its removal begins", 21 * MINUTE, |view| {
            !view.leftovers().is_empty()
        })
        .await;
    for ready in [true, false] {
        world.stage.set_node_ready(&busy[0], ready).await.unwrap();
        world.expect_steady(&[("a", 2)], SECOND).await;
    }
    world.expect_steady(&[("a", 2)], 19 * MINUTE).await;
    world.expect_sizes(&[("a", 1)], 5 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_leaves_its_group_during_its_removal_holds_up_nothing() {
    let (mut world, _) = two_busy(Flavor::MachineApi, group("a", 2, 1, 5)).await;
    world.scale("load", 1).await;
    world.start(BRISK);
    world.expect_mark(MINUTE).await;
    let hosts = world.hosts("load");
    let idle = world.machines("a").into_iter().find(|x| !hosts.contains(x));
    let orphaned = json!({"metadata": {"labels": null, "ownerReferences": null}});
    let path = world.machine_path(&idle.unwrap());
    world.patch(&path, orphaned).await;
    world.expect_running("load", 1, SECOND).await;
    tokio::time::sleep(MINUTE).await;
    world.scale("load", 4).await;
    world.expect_running("load", 4, MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_decrement_whose_reply_is_lost_is_not_repeated() {
    let (mut world, busy) = two_busy(Flavor::MachineApi, group("a", 3, 1, 5)).await;
    world.start(BRISK);
    world.expect_mark(MINUTE).await;
    // The Machine's deletion is also slow to show, so only the journal says what has been done.
    let watch_lag = vec![("Machine", 20 * SECOND), ("MachineSet", 20 * SECOND)];
    let lossy = Faults {
        lost_reply: 1.0,
        path: "/scale",
        watch_lag,
        ..Faults::default()
    };
    world.memory().link().set_faults(lossy);
    world.expect_sizes(&[("a", 2)], MINUTE).await;
    world.expect_steady(&[("a", 2)], MINUTE).await;
    world.memory().link().set_faults(Faults::default());
    world.expect_steady(&[("a", 2)], 5 * MINUTE).await;
    assert_eq!(world.machines("a"), busy);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_persons_resize_is_not_overwritten() {
    let (mut world, _) = two_busy(Flavor::MachineApi, group("a", 2, 1, 9)).await;
    world.start(&["--scale-down-enabled=false"]);
    world.expect_steady(&[("a", 2)], MINUTE).await;
    delay_next_resize(&world);
    world.scale("load", 3).await;
    world.expect_steady(&[("a", 2)], 3 * SECOND).await;
    assert_eq!(
        world.memory().status().await.operations.len(),
        1,
        "a resize is on the wire"
    );
    world.resize("a", 6).await;
    world.expect_running("load", 3, MINUTE).await;
    world.expect_steady(&[("a", 6)], 5 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn growth_waits_until_the_controller_has_seen_the_decrement() {
    let (mut world, busy) = two_busy(Flavor::MachineApi, group("a", 3, 1, 5)).await;
    let victim = idle(&world.machines("a"), &busy).remove(0);
    // This stalls the stand-in controller, and means nothing on Machine API.
    let stall =
        |value: Value| json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}});
    world.patch_group("a", stall("".into())).await;
    world.start(BRISK);
    world
        .until("replicas drop", MINUTE, |view| view.replicas()["a"] == 2)
        .await;
    world.scale("load", 3).await;
    world.expect_steady(&[("a", 2)], 20 * SECOND).await;
    world.patch_group("a", stall(Value::Null)).await;
    world.expect_running("load", 3, MINUTE).await;
    assert!(!world.machines("a").contains(&victim));
    assert_eq!(world.memory().resizes(), ["a 3>2", "a 2>3"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn only_the_controller_deletes_a_machine() {
    let mut oldest_first = group("a", 2, 1, 5);
    oldest_first.delete_policy = Some("Oldest");
    let (mut world, busy) = two_busy(Flavor::MachineApi, oldest_first).await;
    world.stage.settle().await;
    world.resize("a", 3).await;
    world.start(BRISK);
    world
        .until("a third node is ready", MINUTE, |view| {
            view.ready_nodes("a") == 3
        })
        .await;
    world.expect_sizes(&[("a", 2)], MINUTE).await;
    assert_eq!(world.machines("a"), busy);
    let writes = world.memory().writes();
    let of_machines = writes.iter().filter(|write| write.kind.name == "Machine");
    let deletions: Vec<_> = of_machines
        .filter(|write| write.starts_deletion())
        .collect();
    assert_eq!(deletions.len(), 1);
    assert_ne!(deletions[0].author.role, Role::Autoscaler);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_scale_up_is_taken_back_by_marking_the_machine_that_never_joined() {
    let mut oldest_first = group("a", 2, 1, 5);
    oldest_first.delete_policy = Some("Oldest");
    let (mut world, busy) = two_busy(Flavor::MachineApi, oldest_first).await;
    world
        .stage
        .reshape("a", |shape| shape.outcome = Outcome::NeverJoins);
    world.start(&[]);
    world.scale("load", 3).await;
    world.expect_sizes(&[("a", 3)], MINUTE).await;
    world.scale("load", 2).await;
    world.expect_sizes(&[("a", 2)], 16 * MINUTE).await;
    assert_eq!(world.machines("a"), busy);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn waiting_behind_a_deletion_does_not_use_up_the_provision_time() {
    // Together these exceed the 15 minutes that a machine has to join.
    let slow = slow_to_stop(12 * MINUTE).boot(6 * MINUTE);
    let (mut world, _) = two_busy(Flavor::ClusterApiV1Beta2, group("a", 3, 1, 5).shape(slow)).await;
    world.start(BRISK);
    world
        .until("replicas drop", MINUTE, |view| view.replicas()["a"] == 2)
        .await;
    world.scale("load", 3).await;
    world.expect_running("load", 3, 19 * MINUTE).await;
    assert_eq!(world.memory().resizes(), ["a 3>2", "a 2>3"]);
    world.finish().await;
}
