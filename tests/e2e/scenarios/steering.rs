//! A node is emptied by rollouts and by workloads that shrink, without one eviction.

use plimsoll_proto::keys::{CANDIDATE_TAINT, DELETION_COST, OUR_DELETION_COST};
use plimsoll_proto::v1::{SetPausedRequest, SubjectKind};
use plimsoll_sim::manifest::Workload;
use plimsoll_sim::{Flavor, Kind, Object, View};
use serde_json::json;

use super::group;
use crate::world::{BRISK, MINUTE, World, play_for_real, play_in_memory};

fn tainted(view: View<'_>) -> Vec<String> {
    let nodes = view.nodes().filter(|node| node.has_taint(CANDIDATE_TAINT));
    nodes.map(|node| node.name().into()).collect()
}

fn with_our_cost(view: View<'_>) -> Vec<Object> {
    let is_ours = |pod: &&Object| pod.annotation(DELETION_COST) == Some(OUR_DELETION_COST);
    view.pods().filter(is_ours).cloned().collect()
}

/// Three nodes at five eighths. Gives the one that is steered, once this many pods have our cost.
async fn steered(world: &mut World, flags: &[&str], costs: usize) -> String {
    world.add_group(group("a", 3, 0, 5)).await;
    world.run(Workload::new("web", 15).cpu("500m"), 15).await;
    world.start(&[BRISK, flags].concat());
    let is_steered =
        |view: View<'_>| tainted(view).len() == 1 && with_our_cost(view).len() == costs;
    world
        .until("a node is steered", 10 * MINUTE, is_steered)
        .await;
    world.stage.look(tainted).remove(0)
}

async fn a_workload_shrinks_on_the_steered_node(world: &mut World) {
    let node = steered(
        world,
        &["--steer", "--scale-down-utilization-threshold=0.01"],
        5,
    )
    .await;
    world.scale("web", 10).await;
    world.expect_sizes(&[("a", 2)], 20 * MINUTE).await;
    assert!(!world.hosts("web").contains(&node));
}

#[test]
fn a_workload_shrinks_on_the_steered_node_in_memory() {
    play_in_memory(Flavor::MachineApi, a_workload_shrinks_on_the_steered_node);
}

#[test]
#[ignore = "needs a control plane"]
fn a_workload_shrinks_on_the_steered_node_for_real() {
    play_for_real(Flavor::MachineApi, a_workload_shrinks_on_the_steered_node);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_rollout_empties_the_node_and_no_pod_is_edited() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = steered(&mut world, &[], 0).await;
    let words = world.memory().words(SubjectKind::Node, &node).await;
    assert!(words.contains("is being emptied"), "{words}");
    let version = json!({"spec": {"strategy": {"type": "Recreate"}, "template": {"metadata": {"annotations": {"version": "2"}}}}});
    world
        .patch(&Kind::DEPLOYMENT.path("default", "web"), version)
        .await;
    world.expect_sizes(&[("a", 2)], 5 * MINUTE).await;
    assert!(!world.memory().writes().iter().any(|x| x.is_eviction));
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn taints_and_costs_are_lifted_when_their_ground_goes() {
    for ground in ["demand", "pause", "flags"] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        steered(&mut world, &["--steer"], 5).await;
        let pause = SetPausedRequest {
            paused: true,
            ..SetPausedRequest::default()
        };
        match ground {
            "demand" => world.scale("web", 20).await,
            "pause" => world.memory().set_paused(pause).await,
            _ => world.start(&["--max-bulk-soft-taint-count=0"]),
        }
        let is_clean = |view: View<'_>| tainted(view).is_empty() && with_our_cost(view).is_empty();
        world.until(ground, MINUTE, is_clean).await;
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_workload_whose_pods_someone_else_has_ranked_is_left_alone() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    steered(&mut world, &["--steer"], 5).await;
    let pod = world.stage.look(with_our_cost).remove(0);
    let own = json!({"metadata": {"annotations": {DELETION_COST: "100"}}});
    world.patch(&pod.path(), own).await;
    world
        .until("ours are lifted", MINUTE, |view| {
            with_our_cost(view).is_empty()
        })
        .await;
    let pod = world.stage.api.get(&pod.path()).await.unwrap();
    assert_eq!(pod.annotation(DELETION_COST), Some("100"));
    world.finish().await;
}
