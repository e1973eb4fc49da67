//! CapacityBuffers and CapacityQuotas.

use plimsoll_proto::v1::SubjectKind;
use plimsoll_sim::manifest::{self, Workload};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::json;

use super::policies::expect_status;
use super::{big_pods, group};
use crate::world::{BRISK, MINUTE, SECOND, World, on_both_planes};

pub(super) const HEEDING: &[&str] = &[
    "--capacity-buffer-controller-enabled",
    "--capacity-buffer-pod-injection-enabled",
    "--capacity-quotas-enabled",
];

pub(super) async fn add_buffer(world: &World, pods: Workload, replicas: usize) -> String {
    world.serve_wishes().await;
    world.create(pods.template()).await;
    let spec = json!({"podTemplateRef": {"name": "spare"}, "replicas": replicas});
    world
        .create(manifest::wish(&Kind::BUFFER, "spare", spec))
        .await
        .path()
}

async fn a_buffer_keeps_room_as_pods_come_and_gives_it_up(world: &mut World) {
    world.add_group(group("a", 1, 1, 9)).await;
    let buffer = add_buffer(world, big_pods("spare", 0), 2).await;
    world.start(&[BRISK, HEEDING].concat());
    world.expect_sizes(&[("a", 2)], MINUTE).await;
    expect_status(world, &buffer, "/replicas", json!(2)).await;
    world.run(big_pods("web", 1), 1).await;
    world.expect_sizes(&[("a", 3)], MINUTE).await;
    world.expect_steady(&[("a", 3)], 2 * MINUTE).await;
    world.stage.api.delete(&buffer).await.unwrap();
    world.expect_sizes(&[("a", 1)], MINUTE).await;
}
on_both_planes!(a_buffer_keeps_room_as_pods_come_and_gives_it_up, MachineApi);

async fn two_groups_share_a_quota_while_their_machines_boot(world: &mut World) {
    let red = Shape::new(4, 16).label("team", "red").boot(3 * SECOND);
    for name in ["a", "b"] {
        world
            .add_group(group(name, 1, 1, 5).shape(red.clone()))
            .await;
    }
    world.add_group(group("c", 1, 1, 2)).await;
    world.serve_wishes().await;
    let spec =
        json!({"selector": {"matchLabels": {"team": "red"}}, "limits": {"resources": {"cpu": 12}}});
    let quota = world
        .create(manifest::wish(&Kind::QUOTA, "red", spec))
        .await
        .path();
    world.start(HEEDING);
    world.run(big_pods("load", 9), 5).await;
    expect_status(world, &quota, "/used/resources", json!({"cpu": "12"})).await;
    world
        .holds("there are five nodes", MINUTE, |view| {
            view.promised_nodes() == 5
        })
        .await;
    world
        .patch(
            &quota,
            json!({"spec": {"limits": {"resources": {"cpu": null, "nodes": 4}}}}),
        )
        .await;
    expect_status(world, &quota, "/used/resources", json!({"nodes": "4"})).await;
    // Either group may have got the nodes.
    world.scale("load", 0).await;
    world.start(&[BRISK, HEEDING].concat());
    world
        .expect_sizes(&[("a", 1), ("b", 1), ("c", 1)], 2 * MINUTE)
        .await;
}
on_both_planes!(
    two_groups_share_a_quota_while_their_machines_boot,
    ClusterApiV1Beta2
);

#[tokio::test(start_paused = true)]
async fn a_buffer_gives_way_to_a_pod_that_waits_for_the_ceiling() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 1, 1, 9)).await;
    world.add_group(group("b", 0, 0, 9)).await;
    add_buffer(&world, big_pods("spare", 0).pool("a"), 3).await;
    world.start(&[BRISK, HEEDING, &["--max-nodes-total=3"]].concat());
    world.expect_sizes(&[("a", 3)], MINUTE).await;
    world.create(big_pods("web", 1).pool("b").manifest()).await;
    world.expect_running("web", 1, 3 * MINUTE).await;
    world.expect_sizes(&[("a", 2), ("b", 1)], 3 * MINUTE).await;
    world
        .expect_steady(&[("a", 2), ("b", 1)], 10 * MINUTE)
        .await;
    let words = world
        .memory()
        .words(SubjectKind::Buffer, "default/spare")
        .await;
    assert!(
        words.contains("room for 2 of 3 pods") && words.contains("limit of 3 nodes"),
        "{words}"
    );
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_buffer_does_not_give_way_to_a_pod_that_another_limit_would_still_hold() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 1, 1, 9)).await;
    world.add_group(group("b", 0, 0, 9)).await;
    add_buffer(&world, big_pods("spare", 0).pool("a"), 3).await;
    let spec =
        json!({"selector": {"matchLabels": {"pool": "b"}}, "limits": {"resources": {"nodes": 0}}});
    world.create(manifest::wish(&Kind::QUOTA, "b", spec)).await;
    world.start(&[BRISK, HEEDING, &["--max-nodes-total=3"]].concat());
    world.expect_sizes(&[("a", 3)], MINUTE).await;
    world.create(big_pods("web", 1).pool("b").manifest()).await;
    world
        .expect_steady(&[("a", 3), ("b", 0)], 10 * MINUTE)
        .await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_bought_for_a_buffer_stays_while_it_starts() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let mut shape = Shape::new(4, 16);
    shape.startup_taint = Some(("node.cilium.io/agent-not-ready".into(), 2 * MINUTE));
    world.create(manifest::control_plane_node("master")).await;
    world.add_group(group("a", 0, 0, 9).shape(shape)).await;
    add_buffer(&world, big_pods("spare", 0), 1).await;
    world.start(&[BRISK, HEEDING].concat());
    world.expect_sizes(&[("a", 1)], MINUTE).await;
    world.expect_steady(&[("a", 1)], 10 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn drains_stop_once_the_scheduler_has_twice_put_their_pods_in_a_buffer() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 3, 1, 9)).await;
    for (node, app) in nodes.iter().zip(["web", "api"]) {
        world.run_on(node, Workload::new(app, 1).cpu("1500m")).await;
    }
    add_buffer(&world, Workload::new("spare", 0).cpu("4"), 1).await;
    world.start(&[BRISK, HEEDING].concat());
    tokio::time::sleep(30 * MINUTE).await;
    let resizes = world.memory().resizes();
    assert!((1..=4).contains(&resizes.len()), "{resizes:?}");
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_buffer_gives_way_to_a_request_only_if_that_serves_it() {
    for (pods, sizes) in [(2, [("a", 1), ("b", 2)]), (4, [("a", 3), ("b", 0)])] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        world.add_group(group("a", 1, 1, 9)).await;
        world.add_group(group("b", 0, 0, 9)).await;
        add_buffer(&world, big_pods("spare", 0).pool("a"), 3).await;
        world.create(big_pods("gang", 0).pool("b").template()).await;
        let flags = ["--max-nodes-total=3", "--enable-provisioning-requests"];
        world.start(&[BRISK, HEEDING, &flags].concat());
        world.expect_sizes(&[("a", 3)], MINUTE).await;
        let request = manifest::request("gang", true, &[("gang", pods)]);
        world.create(request).await;
        world.expect_sizes(&sizes, 3 * MINUTE).await;
        world.expect_steady(&sizes, 5 * MINUTE).await;
        world
            .stage
            .api
            .delete(&Kind::REQUEST.path("default", "gang"))
            .await
            .unwrap();
        world.expect_sizes(&[("a", 3), ("b", 0)], 5 * MINUTE).await;
        world.finish().await;
    }
}
