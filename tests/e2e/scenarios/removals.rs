//! Removals that went wrong for users of Cluster Autoscaler.

use plimsoll_proto::keys::CANDIDATE_TAINT;
use plimsoll_sim::{Faults, Flavor, Outcome, View, manifest::Workload};
use serde_json::json;

use super::{STALE_MARK, big_pods, group, idle, small_pod};
use crate::world::{BRISK, Kill, MINUTE, SECOND, World, kill_after_each_write};

/// A MachineDeployment whose old set has three busy Machines, and whose new set has one more.
async fn halfway_through_a_rollout(new_machine: Outcome) -> (World, Vec<String>) {
    let mut world = World::in_memory(Flavor::ClusterApiV1Beta2).await;
    let old = world.add_group(group("a", 3, 1, 6)).await;
    world.run(big_pods("load", 3), 3).await;
    let mut set = world
        .stage
        .look(|view| view.sets().next().unwrap().to_value());
    let mut metadata = json!({"name": "a-r2"});
    for field in ["namespace", "labels", "annotations", "ownerReferences"] {
        metadata[field] = set["metadata"][field].take();
    }
    metadata["annotations"]["machinedeployment.clusters.x-k8s.io/revision"] = "2".into();
    (set["metadata"], set["status"], set["spec"]["replicas"]) = (metadata, json!({}), 0.into());
    world.create(set).await;
    world
        .stage
        .reshape("a", |shape| shape.outcome = new_machine);
    // The stand-in controller has no surge, so the fourth Machine is a fourth replica.
    world.resize("a", 4).await;
    world.expect_sizes(&[("a", 4)], MINUTE).await;
    world.start(&[]);
    (world, old)
}

/// kubernetes/autoscaler#8494
#[tokio::test(start_paused = true)]
async fn a_rollout_stops_removals_but_not_growth() {
    let (world, _) = halfway_through_a_rollout(Outcome::Joins).await;
    world.expect_steady(&[("a", 4)], 15 * MINUTE).await;
    assert_eq!(world.memory().deeds(), [""; 0]);
    world.scale("load", 5).await;
    world.expect_running("load", 5, MINUTE).await;
    assert_eq!(world.memory().resizes(), ["a 4>5"]);
    world.finish().await;
}

/// kubernetes/autoscaler#5465
#[tokio::test(start_paused = true)]
async fn a_machine_that_never_joins_during_a_rollout_is_only_reported() {
    let (world, old) = halfway_through_a_rollout(Outcome::NeverJoins).await;
    world.expect_steady(&[("a", 4)], 20 * MINUTE).await;
    assert_eq!(world.memory().deeds(), [""; 0]);
    assert_eq!(world.hosts("load"), old);
    let status = &world.memory().status().await.groups[0];
    assert_eq!((status.ready, status.unhealthy), (3, 1));
    assert_ne!(status.note, "");
    world.finish().await;
}

/// Starts a rollout whose new Machine never joins.
async fn stall_a_rollout(world: &World) {
    world.stage.let_rollouts_run();
    (world.stage).reshape("a", |shape| shape.outcome = Outcome::NeverJoins);
    let path = world.stage.look(|view| view.group("a").unwrap().path());
    let template = json!({"spec": {"template": {"spec": {"version": "v1.34.9"}}}});
    world.patch(&path, template).await;
}

async fn expect_no_leftovers_beside_a_surge(world: &World) {
    let is_tidy = |view: View| view.leftovers().is_empty() && view.members("a").len() == 3;
    (world
        .stage
        .until("no mark is left", 2 * MINUTE, is_tidy)
        .await)
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stale_mark_is_swept_though_a_rollout_stalls() {
    let mut world = World::in_memory(Flavor::ClusterApiV1Beta2).await;
    let old = world.add_group(group("a", 2, 2, 6)).await;
    stall_a_rollout(&world).await;
    expect_no_leftovers_beside_a_surge(&world).await;
    world.mark(&old[0], STALE_MARK).await;
    world.start(&[]);
    tokio::time::sleep(SECOND).await;
    expect_no_leftovers_beside_a_surge(&world).await;
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_undone_if_a_rollout_begins_at_its_mark_and_stalls() {
    let mut world = World::in_memory(Flavor::ClusterApiV1Beta2).await;
    world.add_group(group("a", 2, 1, 6)).await;
    world.start(BRISK);
    let is_marked = |view: View| view.members("a").iter().any(|x| view.flavor.is_marked(x));
    (world.stage.until("a mark", MINUTE, is_marked).await).unwrap();
    stall_a_rollout(&world).await;
    expect_no_leftovers_beside_a_surge(&world).await;
}

/// kubernetes/autoscaler#3104
#[tokio::test(start_paused = true)]
async fn parallel_removals_stop_at_the_minimum_though_the_watches_are_late() {
    for flavor in Flavor::ALL {
        let mut world = World::in_memory(flavor).await;
        let before = world.add_group(group("a", 5, 2, 10)).await;
        world.run(big_pods("load", 1), 1).await;
        world.start(BRISK);
        let watch_lag = ["MachineSet", "MachineDeployment", "Machine"]
            .map(|kind| (kind, 8 * SECOND))
            .into();
        world.memory().link().set_faults(Faults {
            watch_lag,
            ..Faults::default()
        });
        world.expect_sizes(&[("a", 2)], 5 * MINUTE).await;
        world.expect_steady(&[("a", 2)], 5 * MINUTE).await;
        assert_eq!(idle(&before, &world.machines("a")).len(), 3);
        world.finish().await;
    }
}

/// kubernetes/autoscaler#16
#[tokio::test(start_paused = true)]
async fn a_provider_id_in_another_spelling_does_not_make_a_node_missing() {
    for flavor in [Flavor::MachineApi, Flavor::ClusterApiV1Beta2] {
        let mut world = World::in_memory(flavor).await;
        for machine in world.add_group(group("a", 3, 1, 5)).await {
            let id = format!("SIM://region/vm_{}", machine.to_uppercase());
            world
                .patch(
                    &world.machine_path(&machine),
                    json!({"spec": {"providerID": id}}),
                )
                .await;
        }
        world.run(big_pods("load", 3), 3).await;
        world.start(&[]);
        world.expect_steady(&[("a", 3)], 30 * MINUTE).await;
        assert_eq!(world.memory().deeds(), [""; 0]);
        assert_eq!(world.memory().status().await.groups[0].ready, 3);
        world.finish().await;
    }
}

/// kubernetes/autoscaler#5048
#[tokio::test(start_paused = true)]
async fn a_removal_survives_a_kill_after_each_of_its_writes() {
    for flavor in [Flavor::MachineApi, Flavor::ClusterApiV1Beta2] {
        // At the least: journal, taint, eviction, mark and decrement.
        kill_after_each_write(5, async |kill| remove_with_a_kill(flavor, kill).await).await;
    }
}

async fn remove_with_a_kill(flavor: Flavor, kill: &Kill) {
    let mut world = World::in_memory(flavor).await;
    let nodes = world.add_group(group("a", 3, 1, 5)).await;
    world.run(big_pods("load", 2), 2).await;
    let busy = world.hosts("load");
    world
        .run_on(&idle(&nodes, &busy)[0], small_pod("small"))
        .await;
    world.cordon(&busy[0], true).await;
    world.start(BRISK);
    kill.strike(&world, tokio::time::sleep(2 * MINUTE)).await;
    world.start(BRISK);
    world.expect_sizes(&[("a", 2)], 5 * MINUTE).await;
    world.expect_running("small", 1, MINUTE).await;
    assert_eq!(world.machines("a"), busy);
    assert_eq!(world.memory().resizes(), ["a 3>2"]);
    world
        .finish_with(&[format!("taint or cordon on {}", busy[0])])
        .await;
}

/// kubernetes/autoscaler#7964
#[tokio::test(start_paused = true)]
async fn a_soft_taint_is_lifted_once_its_node_must_stay() {
    let candidates = |view: View<'_>| -> Vec<String> {
        let tainted = view.nodes().filter(|node| node.has_taint(CANDIDATE_TAINT));
        tainted.map(|node| node.name().into()).collect()
    };
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 3, 2, 5)).await;
    world.add_group(group("b", 0, 0, 1)).await;
    world.run(big_pods("load", 1), 1).await;
    world.start(&[]);
    world
        .until("a node is soft-tainted", MINUTE, |view| {
            !candidates(view).is_empty()
        })
        .await;
    // Growth elsewhere starts a cooldown.
    world.run(big_pods("other", 1).pool("b"), 1).await;

    let mut spared = world.hosts("load");
    spared.push(world.stage.look(candidates).remove(0));
    world.mark(&idle(&nodes, &spared)[0], "by hand").await;
    world.resize("a", 2).await;
    world
        .until("no node is soft-tainted", 15 * SECOND, |view| {
            candidates(view).is_empty()
        })
        .await;
    world.expect_steady(&[("a", 2)], 15 * MINUTE).await;
    world.finish().await;
}

/// kubernetes/autoscaler#8538
#[tokio::test(start_paused = true)]
async fn the_last_node_goes_with_an_explicit_zero() {
    for flavor in Flavor::ALL {
        let mut world = World::in_memory(flavor).await;
        let mut last = group("a", 1, 0, 3);
        last.declares_capacity = true;
        world.add_group(last).await;
        world.start(BRISK);
        world.expect_sizes(&[("a", 0)], MINUTE).await;
        let stored = world
            .stage
            .look(|view| view.group("a").unwrap()["spec"]["replicas"].clone());
        assert_eq!(stored, 0);
        world.expect_steady(&[("a", 0)], MINUTE).await;
        let status = &world.memory().status().await.groups[0];
        assert_eq!(
            (status.replicas, status.bounds.map(|bounds| bounds.min)),
            (0, Some(0))
        );
        world.finish().await;
    }
}

/// On paper the small pod moves to `b`. The scheduler prefers the emptier node of `a`, which then
/// has no room for the pod that needs `a`.
#[tokio::test(start_paused = true)]
async fn a_drain_that_the_scheduler_defeats_is_not_repeated_for_ever() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    world.add_group(group("b", 1, 1, 1)).await;
    let pods = |name, count, cpu| Workload::new(name, count).cpu(cpu).memory("64Mi");
    world.run(pods("fixed", 1, "2900m").pool("b"), 1).await;
    world.run_on(&nodes[0], pods("any", 1, "1")).await;
    for (node, name) in nodes.iter().zip(["tied-0", "tied-1"]) {
        world.run_on(node, pods(name, 1, "1600m").pool("a")).await;
    }
    world.start(&[BRISK, &["--scale-down-utilization-threshold=0.7"]].concat());
    tokio::time::sleep(30 * MINUTE).await;
    let resizes = world.memory().resizes();
    assert!((4..=8).contains(&resizes.len()), "{resizes:?}");
    world.expect_steady(&[("a", 2)], 60 * MINUTE).await;
    world.finish().await;
}
