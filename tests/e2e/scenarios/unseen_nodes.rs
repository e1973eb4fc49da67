//! A Node that Plimsoll does not see is not dead for that.

use plimsoll_proto::v1::SubjectKind;
use plimsoll_sim::{Faults, Flavor, Kind, Shape, manifest};
use serde_json::json;
use tokio::time::sleep;

use super::{big_pods, group};
use crate::world::{MINUTE, SECOND, World};

const CAPI: Flavor = Flavor::ClusterApiV1Beta2;

async fn delete_node(world: &World, name: &str) {
    let path = Kind::NODE.path("", name);
    world.stage.api.delete(&path).await.unwrap();
}

/// The test plays Cluster API's controller, which copies a Node's state to its Machine.
async fn report(world: &World, machine: &str, status: &str, reason: &str) {
    let condition = json!({"type": "NodeReady", "status": status, "reason": reason});
    let path = world.machine_path(machine) + "/status";
    let patch = json!({"status": {"conditions": [condition]}});
    world.patch(&path, patch).await;
}

#[tokio::test(start_paused = true)]
async fn a_machine_stays_for_as_long_as_it_says_that_its_node_is_ready() {
    let mut world = World::in_memory(CAPI).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    world.run_on(&nodes[0], big_pods("db", 1)).await;
    // The stand-in would correct a condition that the Machine had when its Node went.
    delete_node(&world, &nodes[1]).await;
    world.stage.settle().await;
    report(&world, &nodes[1], "True", "NodeReady").await;
    world.start(&[]);
    world.expect_steady(&[("a", 2)], 90 * MINUTE).await;
    let problems = world.memory().status().await.problems;
    assert!(problems[0].id.ends_with(&nodes[1]), "{problems:?}");

    report(&world, &nodes[1], "False", "NodeDeleted").await;
    world.expect_sizes(&[("a", 1)], 30 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_cluster_whose_nodes_are_elsewhere_neither_grows_nor_shrinks_until_one_is_seen() {
    let mut world = World::in_memory(CAPI).await;
    world.add_group(group("empty", 0, 0, 5)).await;
    for node in world.add_group(group("a", 2, 0, 5)).await {
        delete_node(&world, &node).await;
    }
    world.create(big_pods("load", 4).manifest()).await;
    for _ in 0..2 {
        world.start(&[]);
        let sizes = [("a", 2), ("empty", 0)];
        world.expect_steady(&sizes, 60 * MINUTE).await;
        let problems = world.memory().status().await.problems;
        assert!(problems[0].id.starts_with("Cluster/"), "{problems:?}");
        let words = world.memory().words(SubjectKind::Group, "empty").await;
        assert!(words.contains("no Node of its Cluster lab"), "{words}");
    }
    let node = manifest::node(&world.machines("a")[0], &Shape::new(4, 16));
    world.create(node).await;
    world.expect_running("load", 4, 5 * MINUTE).await;
    assert_eq!(world.memory().status().await.problems, []);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_really_lost_its_only_node_goes_to_zero_and_grows_again() {
    for restarts in [false, true] {
        let mut world = World::in_memory(CAPI).await;
        let node = world.add_group(group("a", 1, 0, 5)).await.remove(0);
        world.start(&[]);
        sleep(MINUTE).await;
        delete_node(&world, &node).await;
        if restarts {
            report(&world, &node, "False", "NodeDeleted").await;
            world.start(&[]);
        }
        world.expect_sizes(&[("a", 0)], 60 * MINUTE).await;
        world.start(&[]);
        world.create(big_pods("load", 2).manifest()).await;
        world.expect_running("load", 2, 30 * MINUTE).await;
        assert_eq!(world.memory().status().await.problems, []);
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_size_that_was_put_back_hands_on_no_wait_though_a_watch_shows_it_late() {
    for late in ["MachineSet", "Machine"] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let slow = Shape::new(4, 16).boot(10 * MINUTE);
        world.add_group(group("a", 0, 0, 5).shape(slow)).await;
        world.start(&[]);
        sleep(MINUTE).await;
        world.resize("a", 1).await;
        sleep(9 * MINUTE).await;
        world.memory().link().set_faults(Faults {
            watch_lag: vec![(late, 50 * SECOND)],
            ..Faults::default()
        });
        for replicas in [0, 1] {
            world.resize("a", replicas).await;
            sleep(5 * SECOND).await;
        }
        sleep(11 * MINUTE).await;
        assert_eq!(world.machines("a"), ["a-002"], "{late}");
        assert_eq!(world.memory().resizes(), [""; 0], "{late}");
        world.memory().link().set_faults(Faults::default());
        world.expect_sizes(&[("a", 0)], 15 * MINUTE).await;
        world.finish().await;
    }
}
