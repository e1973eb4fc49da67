//! What OpenShift's own end-to-end suite asks of its autoscaler.

use plimsoll_sim::{
    Flavor, Kind, Shape, View,
    manifest::{Group, Workload, cluster_autoscaler, control_plane_node, machine_autoscaler},
};
use serde_json::{Value, json};

use crate::world::{MINUTE, SECOND, World, on_both_planes};

const ARCH: &str = "kubernetes.io/arch";
const SET_LABEL: &str = "machine.openshift.io/cluster-api-machineset";

/// Creates the suite's ClusterAutoscaler with more `settings`, and starts as the operator would.
async fn start(world: &mut World, mut settings: Value) {
    let paced = |time| format!("{}ms", world.paced(time).as_millis());
    let delay = paced(10 * SECOND);
    settings["scaleDown"] = json!({
        "enabled": true, "unneededTime": paced(MINUTE),
        "delayAfterAdd": delay, "delayAfterDelete": delay, "delayAfterFailure": delay,
    });
    if settings.get("resourceLimits").is_none() {
        settings["resourceLimits"] = json!({"maxNodesTotal": 100});
    }
    world.create(control_plane_node("master")).await;
    world.create(cluster_autoscaler(settings)).await;
    world.start(&[
        "--max-bulk-soft-taint-count=0",
        "--require-cluster-autoscaler",
    ]);
}

fn worker() -> Shape {
    Shape::new(4, 16).label("test", "yes")
}

/// A MachineSet with the capacity keys that Machine API's providers write, and its MachineAutoscaler.
async fn add_set(
    world: &mut World,
    name: &str,
    replicas: usize,
    (min, max): (usize, usize),
    shape: Shape,
) {
    let mut set = Group::new(name, replicas)
        .annotation("machine.openshift.io/vCPU", "4")
        .annotation("machine.openshift.io/memoryMb", "16384");
    (set.shape, set.declares_capacity) = (shape, false);
    world.add_group(set).await;
    world.create(machine_autoscaler(name, min, max)).await;
}

/// A Job whose pods each ask for 70% of a worker's memory, on nodes with this label.
fn load_on(pods: usize, key: &str, value: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    let affinity =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let job = Workload::new("load", pods)
        .kind(Kind::JOB)
        .cpu("500m")
        .memory("11468Mi");
    job.spec(json!({"affinity": {"nodeAffinity": affinity}}))
        .manifest()
}

fn load(pods: usize) -> Value {
    load_on(pods, "test", "yes")
}

on_both_planes!(grows_from_zero_and_returns, MachineApi);

async fn grows_from_zero_and_returns(world: &mut World) {
    add_set(world, "a", 0, (0, 2), worker()).await;
    start(world, json!({})).await;
    world.create(load(2)).await;
    world.expect_running("load", 2, MINUTE).await;
    world.expect_sizes(&[("a", 2)], SECOND).await;
    world.delete_job("load").await;
    world.expect_sizes(&[("a", 0)], 3 * MINUTE).await;
}

#[tokio::test(start_paused = true)]
async fn only_the_matching_architecture_grows() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    for arch in ["amd64", "arm64", "s390x"] {
        add_set(&mut world, arch, 0, (0, 1), worker()).await;
        let labels =
            json!({"capacity.cluster-autoscaler.kubernetes.io/labels": format!("{ARCH}={arch}")});
        world
            .patch_group(arch, json!({"metadata": {"annotations": labels}}))
            .await;
        world
            .stage
            .reshape(arch, |shape| *shape = worker().label(ARCH, arch));
    }
    start(&mut world, json!({})).await;
    world.create(load_on(2, ARCH, "arm64")).await;
    world.expect_running("load", 1, MINUTE).await;
    world
        .expect_steady(&[("amd64", 0), ("arm64", 1), ("s390x", 0)], 5 * MINUTE)
        .await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_survivor_of_a_round_trip_is_clean() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    add_set(&mut world, "a", 1, (1, 2), worker()).await;
    start(&mut world, json!({})).await;
    world.create(load(2)).await;
    world.expect_running("load", 2, MINUTE).await;
    world.delete_job("load").await;
    world.expect_sizes(&[("a", 1)], 3 * MINUTE).await;
    assert_eq!(world.memory().resizes(), ["a 1>2", "a 2>1"]);
    let survivor = Kind::NODE.path("", &world.machines("a")[0]);
    assert!(
        world
            .stage
            .api
            .get(&survivor)
            .await
            .unwrap()
            .taints()
            .is_empty()
    );
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_group_below_its_minimum_stays_there_without_load() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    add_set(&mut world, "a", 0, (1, 3), worker()).await;
    start(&mut world, json!({})).await;
    world.expect_steady(&[("a", 0)], 10 * MINUTE).await;
    // It was not for want of an autoscaler.
    world.create(load(1)).await;
    world.expect_running("load", 1, MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn similar_groups_share_the_growth() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    for name in ["a", "b"] {
        add_set(&mut world, name, 1, (1, 3), worker().label(SET_LABEL, name)).await;
    }
    let settings = json!({"balanceSimilarNodeGroups": true, "balancingIgnoredLabels": [SET_LABEL]});
    start(&mut world, settings).await;
    world.create(load(4)).await;
    world.expect_running("load", 4, MINUTE).await;
    let mut resizes = world.memory().resizes();
    resizes.sort();
    assert_eq!(resizes, ["a 1>2", "b 1>2"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_node_count_reaches_the_cap_and_holds() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    add_set(&mut world, "a", 1, (1, 10), worker()).await;
    start(&mut world, json!({"resourceLimits": {"maxNodesTotal": 3}})).await;
    world.create(load(6)).await;
    world.expect_running("load", 2, MINUTE).await;
    let is_at_cap = |view: View<'_>| view.nodes().count() == 3 && view.promised_nodes() == 3;
    world
        .holds("there are 3 nodes", 5 * MINUTE, is_at_cap)
        .await;
    world.delete_job("load").await;
    world.expect_sizes(&[("a", 1)], 3 * MINUTE).await;
    assert_eq!(world.stage.look(|view| view.nodes().count()), 2);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_group_with_the_higher_priority_grows_first() {
    // Neither order of the names may decide.
    for (low, high) in [("first", "second"), ("second", "first")] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        for name in [low, high] {
            add_set(&mut world, name, 1, (1, 2), worker()).await;
        }
        start(&mut world, json!({"expanders": ["Priority"]})).await;
        world.expect_steady(&[(low, 1), (high, 1)], MINUTE).await;
        world.prefer(&format!("10: [{low}]\n20: [{high}]")).await;
        // One node at a time: the increases of one decision land in any order.
        world.create(load(3)).await;
        world.expect_running("load", 3, MINUTE).await;
        world.delete_job("load").await;
        world.create(load(4)).await;
        world.expect_running("load", 4, MINUTE).await;
        assert_eq!(
            world.memory().resizes(),
            [format!("{high} 1>2"), format!("{low} 1>2")]
        );
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn young_pods_cause_no_growth() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    add_set(&mut world, "a", 1, (1, 3), worker()).await;
    start(&mut world, json!({"scaleUp": {"newPodScaleUpDelay": "5m"}})).await;
    world.create(load(3)).await;
    world
        .expect_steady(&[("a", 1)], 5 * MINUTE - 2 * SECOND)
        .await;
    world.expect_running("load", 3, 15 * SECOND).await;
    world.delete_job("load").await;
    world.expect_sizes(&[("a", 1)], 3 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_enforced_minimum_is_reached_without_load() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    add_set(&mut world, "a", 0, (1, 3), worker()).await;
    start(&mut world, json!({"enforceNodeGroupMinSize": "Enabled"})).await;
    world
        .until("a node is ready", MINUTE, |view| view.ready_nodes("a") == 1)
        .await;
    world.expect_steady(&[("a", 1)], 5 * MINUTE).await;
    world.finish().await;
}
