//! Drains in which the order matters, or a successor is unlike its pod or comes back.

use plimsoll_sim::manifest::{self, Workload};
use plimsoll_sim::{Flavor, Kind, Role};
use serde_json::json;
use tokio::time::sleep;

use super::{big_pods, group, small_pod};
use crate::world::{BRISK, MINUTE, SECOND, World};

/// The apps whose pods the autoscaler has evicted, in that order.
fn evicted(world: &World) -> Vec<String> {
    let mut writes = world.memory().writes();
    writes.retain(|x| x.is_eviction && x.author.role == Role::Autoscaler);
    let apps = writes
        .iter()
        .filter_map(|x| x.object.labels()["app"].as_str());
    apps.map(Into::into).collect()
}

fn tolerant(app: Workload) -> Workload {
    app.spec(json!({"tolerations": [{"operator": "Exists"}]}))
}

/// Has the only node, which runs these apps, renewed once.
async fn renewing(apps: impl IntoIterator<Item = Workload>) -> (World, String) {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = world.add_group(group("a", 1, 1, 2)).await.remove(0);
    for app in apps {
        world.run_on(&node, app).await;
    }
    world.serve_wishes().await;
    sleep(25 * 60 * MINUTE).await;
    let policy = manifest::wish(&Kind::SCALING_POLICY, "fresh", json!({"maxNodeAge": "24h"}));
    world.create(policy).await;
    world.start(BRISK);
    sleep(180 * MINUTE).await;
    (world, node)
}

#[tokio::test(start_paused = true)]
async fn a_renewal_moves_each_pod_once_in_the_order_that_lets_it_finish() {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "bridge"}}});
    let near = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let (world, node) = renewing([
        Workload::new("db", 1).cpu("1200m").kind(Kind::STATEFUL_SET),
        Workload::new("bridge", 1).cpu("200m"),
        Workload::new("client", 1).cpu("1").spec(near),
        tolerant(Workload::new("checker", 1).cpu("100m")),
    ])
    .await;
    assert_eq!(evicted(&world), ["checker", "bridge", "client", "db"]);
    assert!(!world.machines("a").contains(&node));
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_comes_back_to_its_closed_node_is_evicted_once() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = world.add_group(group("a", 1, 0, 2)).await.remove(0);
    let other = world.add_group(group("b", 1, 1, 1)).await.remove(0);
    world.run_on(&node, tolerant(small_pod("checker"))).await;
    world.start(&[BRISK, &["--node-delete-delay-after-taint=30s"]].concat());
    sleep(20 * SECOND).await;
    // The node that would have drawn the successor fills up in mid-drain, and empties later.
    world.run_on(&other, big_pods("rush", 1).pool("b")).await;
    sleep(MINUTE).await;
    world.scale("rush", 0).await;
    sleep(180 * MINUTE).await;
    assert_eq!(evicted(&world), ["checker"]);
    assert_eq!(world.hosts("checker"), [node]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_is_given_up_has_restarted_no_stateful_pod() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = world.add_group(group("a", 1, 0, 2)).await.remove(0);
    world.add_group(group("b", 1, 1, 1)).await;
    world.run_on(&node, small_pod("web")).await;
    (world.run_on(&node, small_pod("db").kind(Kind::STATEFUL_SET))).await;
    world.start(&[BRISK, &["--node-delete-delay-after-taint=30s"]].concat());
    sleep(20 * SECOND).await;
    let budget = manifest::budget("web", json!({"maxUnavailable": 0}));
    let budget = world.create(budget).await.path();
    sleep(10 * MINUTE).await;
    assert_eq!(evicted(&world), [""; 0]);
    world.stage.api.delete(&budget).await.unwrap();
    world.expect_sizes(&[("a", 0)], 10 * MINUTE).await;
    assert_eq!(evicted(&world), ["web", "db"]);
    world.finish().await;
}
