//! A reason names what really holds its subject, and all of it.

use plimsoll_proto::v1::{SetPausedRequest, SubjectKind};
use plimsoll_sim::{Flavor, Kind, manifest};
use serde_json::json;
use tokio::time::sleep;

use super::{big_pods, group, small_pod};
use crate::world::{BRISK, MINUTE, SECOND, World};

async fn words_for_a_pending_pod(world: &World) -> String {
    let first = |view: plimsoll_sim::View| {
        format!("default/{}", view.pending_pods().next().unwrap().name())
    };
    let pod = world.stage.look(first);
    world.memory().words(SubjectKind::Pod, &pod).await
}

#[tokio::test(start_paused = true)]
async fn the_last_node_of_a_larger_group_is_not_said_to_be_at_the_minimum() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 4, 1, 9)).await;
    world.add_group(group("empty", 0, 0, 9)).await;
    world.start(&[]);
    sleep(10 * SECOND).await;
    let mut all = String::new();
    for node in &nodes {
        all += &world.memory().words(SubjectKind::Node, node).await;
    }
    assert!(
        all.contains("a has 4 replicas, and will be at its minimum of 1 once"),
        "{all}"
    );
    assert!(!all.contains("is at its minimum"), "{all}");
    let words = world.memory().words(SubjectKind::Group, "a").await;
    assert!(
        words.contains("and 2 more like it: it has been unneeded"),
        "{words}"
    );
    let words = world.memory().words(SubjectKind::Group, "empty").await;
    assert!(!words.contains("minimum"), "{words}");
}

#[tokio::test(start_paused = true)]
async fn every_limit_that_is_full_is_named_with_its_cure() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 2, 1, 2)).await;
    world.run(big_pods("load", 3), 2).await;
    world.start(&[
        "--max-nodes-total=2",
        "--cores-total=0:8",
        "--memory-total=0:99",
    ]);
    sleep(10 * SECOND).await;
    let words = words_for_a_pending_pod(&world).await;
    for cause in ["maximum of 2", "limit of 2 nodes", "cpu limit of 8"] {
        assert!(words.contains(cause), "{words}");
    }
    assert!(!words.contains("memory"), "{words}");
    let words = world.memory().words(SubjectKind::Group, "a").await;
    for cure in ["maximum of a", "--max-nodes-total", "--cores-total"] {
        assert!(words.contains(cure), "{words}");
    }
}

#[tokio::test(start_paused = true)]
async fn during_a_pause_no_node_is_said_to_be_coming() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 1, 1, 3)).await;
    world.run(big_pods("load", 1), 1).await;
    world.start(BRISK);
    sleep(10 * SECOND).await;
    let pause = SetPausedRequest {
        paused: true,
        ..Default::default()
    };
    world.memory().set_paused(pause).await;
    world.scale("load", 2).await;
    sleep(10 * SECOND).await;
    assert_eq!(
        words_for_a_pending_pod(&world).await,
        "a node of a would be added for it, but Plimsoll is paused\nRun `plimsoll resume`.\n"
    );
}

#[tokio::test(start_paused = true)]
async fn a_removal_keeps_its_cause_under_a_new_leader() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    for node in world.add_group(group("a", 2, 1, 3)).await {
        world
            .run_on(&node, small_pod(&node).stop_time(25 * SECOND))
            .await;
    }
    world.start(BRISK);
    let is_closed = |view: plimsoll_sim::View| !view.leftovers().is_empty();
    world.until("a drain begins", MINUTE, is_closed).await;
    let before = world.memory().status().await.operations.remove(0);
    world.start(&[BRISK, &["--leader-elect=false"]].concat());
    sleep(2 * SECOND).await;
    let after = world.memory().status().await.operations.remove(0);
    assert_eq!((after.id, after.why), (before.id, before.why));
}

#[tokio::test(start_paused = true)]
async fn a_saving_that_a_policy_forbids_is_not_said_to_be_missing() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.serve_wishes().await;
    let price = "plimsoll.io/hourly-price";
    let nodes = world
        .add_group(group("dear", 3, 0, 9).annotation(price, "1"))
        .await;
    let large = group("large", 0, 0, 9).shape(plimsoll_sim::Shape::new(16, 64));
    world.add_group(large.annotation(price, "2.1")).await;
    world.run(big_pods("load", 3), 3).await;
    let gently = json!({"disruption": {"maxAtOnce": 1}});
    world
        .create(manifest::wish(&Kind::SCALING_POLICY, "gently", gently))
        .await;
    world.start(&[BRISK, &["--consolidate"]].concat());
    world.expect_steady(&[("dear", 3)], MINUTE).await;
    let words = world.memory().words(SubjectKind::Node, &nodes[0]).await;
    assert!(
        words.contains("would save 0.90") && words.contains("limits drains to 1 at once"),
        "{words}"
    );
}
