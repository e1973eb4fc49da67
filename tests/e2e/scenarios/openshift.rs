//! What OpenShift's own end-to-end suite asks of its autoscaler.

use std::time::Duration;

use plimsoll_sim::{
    Faults, Flavor, Kind, Shape, View,
    manifest::{
        self, Group, NAMESPACE, Workload, cluster_autoscaler, control_plane_node,
        machine_autoscaler,
    },
};
use serde_json::{Value, json};
use tokio::time::sleep;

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

/// Two full groups that can each grow by one.
async fn two_priorities(groups: [&str; 2], table: &str) -> World {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    for name in groups {
        add_set(&mut world, name, 1, (1, 2), worker()).await;
    }
    start(&mut world, json!({"expanders": ["Priority"]})).await;
    world.prefer(table).await;
    world.expect_steady(&groups.map(|x| (x, 1)), MINUTE).await;
    world
}

fn grew_at(world: &World, group: &str) -> Duration {
    let mut writes = world.memory().writes().into_iter();
    let increase = writes.find(|x| x.object.name() == group && x.object["spec"]["replicas"] == 2);
    increase.unwrap().at
}

#[tokio::test(start_paused = true)]
async fn the_group_with_the_higher_priority_grows_first() {
    // Neither order of the names may decide.
    for (low, high) in [("first", "second"), ("second", "first")] {
        for in_one_plan in [true, false] {
            let table = format!("10: [{low}]\n20: [{high}]");
            let world = two_priorities([low, high], &table).await;
            world.create(load(3 + usize::from(in_one_plan))).await;
            if !in_one_plan {
                while world.memory().resizes().is_empty() {
                    sleep(SECOND / 100).await;
                }
                let more = Workload::new("more", 1).memory("11468Mi");
                world.create(more.manifest()).await;
            }
            world.expect_sizes(&[(low, 2), (high, 2)], MINUTE).await;
            let lead = grew_at(&world, low).saturating_sub(grew_at(&world, high));
            assert!(SECOND < lead && lead < 3 * SECOND, "{lead:?}");
            world.finish().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn groups_of_one_priority_grow_together() {
    let world = two_priorities(["left", "right"], "10: [left, right]").await;
    world.create(load(4)).await;
    (world.expect_sizes(&[("left", 2), ("right", 2)], MINUTE)).await;
    assert!(grew_at(&world, "left").abs_diff(grew_at(&world, "right")) < SECOND / 2);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_higher_priority_that_gets_no_answer_holds_the_lower_only_briefly() {
    let world = two_priorities(["low", "high"], "10: [low]\n20: [high]").await;
    world.memory().link().set_faults(Faults {
        refused: 1.0,
        path: "/high/scale",
        ..Faults::default()
    });
    world.create(load(4)).await;
    let has_grown = |view: View| view.replicas()["low"] == 2;
    world.until("low grows", 8 * SECOND, has_grown).await;
    world.memory().link().set_faults(Faults::default());
    (world.expect_sizes(&[("low", 2), ("high", 2)], 10 * MINUTE)).await;
    world.finish().await;
}

/// Cluster Autoscaler is kept as a spare, and takes the Lease while no actuator runs.
#[tokio::test(start_paused = true)]
async fn the_status_tells_when_cluster_autoscaler_holds_the_lease() {
    let warning = async |world: &World| {
        let mut problems = world.memory().status().await.problems.into_iter();
        problems.find(|x| x.id == "actuator/other autoscaler")
    };
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let mut lease = manifest::object(&Kind::LEASE, NAMESPACE, "cluster-autoscaler");
    let spec = json!({"holderIdentity": "stock-1", "leaseDurationSeconds": 137});
    lease["spec"] = spec.clone();
    let path = world.create(lease).await.path();
    for _ in ["before Plimsoll has led", "after"] {
        world.start(&[]);
        sleep(MINUTE).await;
        let message = warning(&world).await.unwrap().message;
        assert!(message.contains("stock-1") && message.contains("protections do not hold"));
        assert_eq!(world.memory().status().await.waiting_for, message);
        sleep(2 * MINUTE).await;
        assert!(world.memory().status().await.leading);
        assert_eq!(warning(&world).await, None);

        // The Lease of an actuator that has crashed is no other autoscaler's.
        world.start(&[]);
        sleep(5 * SECOND).await;
        assert!(!world.memory().status().await.leading);
        assert_eq!(warning(&world).await, None);
        world.memory().link().kill();
        world.patch(&path, json!({"spec": spec})).await;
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
