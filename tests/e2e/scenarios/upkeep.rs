//! An operator's drains and aborts.

use plimsoll_proto::v1::{AbortRequest, DrainRequest, DrainResponse, Refusal, Verdict};
use plimsoll_sim::{
    Faults, Flavor, Kind, View,
    manifest::{self, SAFE_TO_EVICT},
};
use serde_json::json;
use tokio::time::sleep;

use super::{big_pods, group, small_pod};
use crate::world::{MINUTE, SECOND, World, on_both_planes};

const FLAGS: &[&str] = &[
    "--leader-elect=false",
    "--scale-down-enabled=false",
    "--node-delete-delay-after-taint=1s",
];
const RETIRING: &str = "plimsoll.io/retiring";

/// The group `a` at its minimum of two nodes, each with one pod of `web`, which is slow to stop.
async fn two_nodes() -> (World, String) {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 2, 5)).await;
    world
        .run(big_pods("web", 2).stop_time(20 * SECOND), 2)
        .await;
    (world, nodes[0].clone())
}

async fn restart(world: &mut World) {
    world.start(FLAGS);
    sleep(5 * SECOND).await;
}

async fn drain(world: &World, node: &str, force: bool, dry_run: bool) -> DrainResponse {
    let request = DrainRequest {
        nodes: vec![node.into()],
        force,
        dry_run,
    };
    world
        .memory()
        .actuator()
        .drain(request)
        .await
        .unwrap()
        .into_inner()
}

async fn abort(world: &World, operation: &str) -> tonic::Result<Vec<Verdict>> {
    let request = AbortRequest {
        operation: operation.into(),
    };
    Ok(world
        .memory()
        .actuator()
        .abort(request)
        .await?
        .into_inner()
        .verdicts)
}

fn is_closed(view: View<'_>, node: &str) -> bool {
    view.objects
        .node(node)
        .is_some_and(|x| x.has_taint(RETIRING))
}

async fn expect_gone(world: &World, node: &str) {
    world
        .until("the node is gone", 10 * MINUTE, |view| {
            view.objects.node(node).is_none()
        })
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_drain_does_what_its_dry_run_said_and_outlasts_a_restart() {
    let (mut world, node) = two_nodes().await;
    restart(&mut world).await;
    let preview = drain(&world, &node, false, true).await.previews.remove(0);
    assert_eq!(
        (
            preview.purchases[0].to,
            preview.pods.len(),
            preview.obstacle
        ),
        (3, 1, None)
    );
    assert_eq!(world.memory().deeds(), [""; 0]);
    drain(&world, &node, false, false).await;
    sleep(2 * SECOND).await;
    restart(&mut world).await;
    assert_eq!(world.memory().status().await.draining_nodes, [&*node]);
    expect_gone(&world, &node).await;
    assert_eq!(world.memory().resizes(), ["a 2>3", "a 3>2"]);
    assert!(
        world.memory().history().await.pauses[0]
            .order
            .contains(&node)
    );
    world.finish().await;
}

async fn an_annotation_orders_a_drain(world: &mut World) {
    let nodes = world.add_group(group("a", 1, 1, 5)).await;
    world.run(big_pods("web", 1), 1).await;
    world.start(FLAGS);
    let order = json!({"metadata": {"annotations": {"plimsoll.io/drain": "true"}}});
    world.patch(&Kind::NODE.path("", &nodes[0]), order).await;
    expect_gone(world, &nodes[0]).await;
    world.expect_running("web", 1, MINUTE).await;
}
on_both_planes!(an_annotation_orders_a_drain, ClusterApiV1Beta2);

#[tokio::test(start_paused = true)]
async fn a_protected_pod_keeps_its_closed_node_until_the_drain_is_forced() {
    let (mut world, node) = two_nodes().await;
    world
        .run_on(&node, small_pod("db").annotation(SAFE_TO_EVICT, "false"))
        .await;
    restart(&mut world).await;
    drain(&world, &node, false, false).await;
    sleep(SECOND).await;
    let waits = |view: View<'_>| {
        is_closed(view, &node) && view.hosts("db") == [&*node] && view.replicas()["a"] == 2
    };
    world.holds("it waits", 20 * MINUTE, waits).await;
    drain(&world, &node, true, false).await;
    expect_gone(&world, &node).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_annotated_node_is_drained_only_by_force() {
    let (mut world, node) = two_nodes().await;
    let keep = json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}});
    world.patch(&Kind::NODE.path("", &node), keep).await;
    restart(&mut world).await;
    for (node, refusal) in [(&*node, Refusal::Protected), ("absent", Refusal::Invalid)] {
        assert_eq!(
            drain(&world, node, false, false).await.verdicts[0].refusal(),
            refusal
        );
    }
    assert_eq!(world.memory().deeds(), [""; 0]);
    drain(&world, &node, true, false).await;
    expect_gone(&world, &node).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_abort_before_the_evictions_gives_the_new_node_back() {
    let (mut world, node) = two_nodes().await;
    restart(&mut world).await;
    drain(&world, &node, false, false).await;
    world.expect_sizes(&[("a", 3)], MINUTE).await;
    let verdicts = abort(&world, &format!("node/{node}")).await.unwrap();
    assert!(
        verdicts.len() == 2 && verdicts.iter().all(Verdict::is_accepted),
        "{verdicts:?}"
    );
    restart(&mut world).await;
    world.expect_sizes(&[("a", 2)], 10 * MINUTE).await;
    assert!(world.hosts("web").contains(&node) && !world.stage.look(|view| is_closed(view, &node)));
    assert_eq!(
        abort(&world, "absent").await.unwrap_err().code(),
        tonic::Code::NotFound
    );
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_abort_in_mid_drain_reopens_the_node_and_a_new_order_takes_it() {
    let (mut world, node) = two_nodes().await;
    restart(&mut world).await;
    drain(&world, &node, false, false).await;
    world
        .until("a pod is evicted", 10 * MINUTE, |view| {
            view.pods().any(|x| x.is_deleting())
        })
        .await;
    let verdicts = abort(&world, "").await.unwrap();
    assert!(
        verdicts.len() > 1 && verdicts.iter().all(Verdict::is_accepted),
        "{verdicts:?}"
    );
    sleep(SECOND).await;
    let is_open = |view: View<'_>| {
        view.objects
            .node(&node)
            .is_some_and(|x| x.taints().is_empty() && !x.is_cordoned())
    };
    world.holds("it is open", MINUTE, is_open).await;
    drain(&world, &node, false, false).await;
    world
        .until("it is gone", 2 * MINUTE, |view| {
            view.objects.node(&node).is_none()
        })
        .await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_abort_of_everything_does_not_stop_the_return_that_it_causes() {
    let (mut world, node) = two_nodes().await;
    restart(&mut world).await;
    drain(&world, &node, false, false).await;
    world.expect_sizes(&[("a", 3)], MINUTE).await;
    world
        .create(manifest::budget("web", json!({"minAvailable": 2})))
        .await;
    world
        .until("the new node is ready", 5 * MINUTE, |view| {
            view.ready_nodes("a") == 3
        })
        .await;
    sleep(SECOND).await;
    // The abort waits for the snapshot meanwhile.
    world.memory().link().set_faults(Faults {
        watch_lag: vec![("Node", SECOND / 2)],
        ..Faults::default()
    });
    abort(&world, "").await.unwrap();
    world.expect_sizes(&[("a", 2)], 2 * MINUTE).await;
    world.finish().await;
}
