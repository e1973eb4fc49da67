//! `--surge-single-replicas`: the move itself, and each case in which two pods must not or cannot run.

use plimsoll_proto::keys::PRICE_ANNOTATION;
use plimsoll_proto::v1::{ReasonCode, SubjectKind};
use plimsoll_sim::manifest::{self, Workload};
use plimsoll_sim::{Flavor, Kind, Role, Shape, View};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{big_pods, group, small_pod};
use crate::world::{
    BRISK, MINUTE, SECOND, World, kill_after_each_write, on_both_planes, play_for_real,
};

fn path() -> String {
    Kind::DEPLOYMENT.path("default", "solo")
}

/// A full node that has room for `solo`, and the node that `solo` runs on, which it gives.
async fn set(world: &mut World, solo: Workload, budget: Value) -> String {
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    world.run_on(&nodes[0], big_pods("db", 1)).await;
    world.run_on(&nodes[1], solo).await;
    if !budget.is_null() {
        world.create(manifest::budget("solo", budget)).await;
    }
    nodes[1].clone()
}

async fn plain(budget: Value) -> (World, String) {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = set(&mut world, small_pod("solo"), budget).await;
    (world, node)
}

fn start(world: &mut World) {
    world.start(&[BRISK, &["--surge-single-replicas"]].concat());
}

async fn replicas(world: &World) -> usize {
    world.stage.api.get(&path()).await.unwrap().replicas()
}

/// The autoscaler's evictions, and the sizes that it gave the Deployment.
fn deeds(world: &World) -> (usize, Vec<usize>) {
    let mut writes = world.memory().writes();
    writes.retain(|x| x.author.role == Role::Autoscaler);
    let sizes = writes
        .iter()
        .filter(|x| x.kind == Kind::DEPLOYMENT)
        .map(|x| x.object.replicas());
    (
        writes.iter().filter(|x| x.is_eviction).count(),
        sizes.collect(),
    )
}

fn serves(view: View<'_>) -> bool {
    view.pods()
        .any(|pod| pod.labels()["app"] == "solo" && pod.is_ready() && !pod.is_deleting())
}

async fn expect_a_move_without_outage(world: &World, node: &String) {
    let has_moved = |view: View<'_>| !serves(view) || !view.machines("a").contains(node);
    world
        .until("the node is gone", 10 * MINUTE, has_moved)
        .await;
    assert!(world.stage.look(serves), "there was an outage");
    world.expect_running("solo", 1, MINUTE).await;
    assert_eq!(replicas(world).await, 1);
}

async fn a_single_replica_moves_under_its_budget(world: &mut World) {
    let node = set(world, small_pod("solo"), json!({"minAvailable": 1})).await;
    start(world);
    expect_a_move_without_outage(world, &node).await;
    world.expect_steady(&[("a", 1)], MINUTE).await;
}
on_both_planes!(a_single_replica_moves_under_its_budget, MachineApi);

async fn an_old_node_takes_its_single_replica_along(world: &mut World) {
    let node = world.add_group(group("a", 1, 1, 2)).await.remove(0);
    world.run(big_pods("solo", 1), 1).await;
    world
        .create(manifest::budget("solo", json!({"minAvailable": 1})))
        .await;
    world.serve_wishes().await;
    let spec = json!({"maxNodeAge": "5s", "disruption": {"maxPerHour": 1}});
    world
        .create(manifest::wish(&Kind::SCALING_POLICY, "fresh", spec))
        .await;
    start(world);
    expect_a_move_without_outage(world, &node).await;
    world.expect_steady(&[("a", 1)], MINUTE).await;
}
on_both_planes!(an_old_node_takes_its_single_replica_along, MachineApi);

#[tokio::test(start_paused = true)]
async fn a_surge_ends_at_one_after_a_kill_at_any_write_with_the_journal_lost() {
    for loses_journal in [false, true] {
        // At the least: journal, taint, the second replica, its end, mark and decrement.
        kill_after_each_write(6, async |kill| {
            let (mut world, node) = plain(json!({"minAvailable": 1})).await;
            start(&mut world);
            kill.strike(&world, sleep(MINUTE)).await;
            if loses_journal {
                world.lose_journal().await;
            }
            start(&mut world);
            expect_a_move_without_outage(&world, &node).await;
            world.finish().await;
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn what_must_not_run_twice_is_evicted_as_ever() {
    for spec in [
        json!({"strategy": {"type": "Recreate"}}),
        json!({"strategy": {"rollingUpdate": {"maxSurge": 0}}}),
    ] {
        let (mut world, _) = plain(Value::Null).await;
        world.patch(&path(), json!({"spec": spec})).await;
        start(&mut world);
        world.expect_sizes(&[("a", 1)], MINUTE).await;
        assert_eq!(deeds(&world), (1, vec![]));
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_protected_while_the_second_pod_starts_keeps_the_first() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let slow = small_pod("solo").ready_time(30 * SECOND);
    let node = set(&mut world, slow, Value::Null).await;
    world.until("solo serves", MINUTE, serves).await;
    start(&mut world);
    sleep(15 * SECOND).await;
    assert_eq!(deeds(&world), (0, vec![2]));
    let protection = json!({"metadata": {"annotations": {manifest::DO_NOT_DISRUPT: "true"}}});
    world.patch(&Kind::NODE.path("", &node), protection).await;
    sleep(MINUTE).await;
    assert_eq!(deeds(&world), (0, vec![2, 1]));
    world.finish().await;
}

async fn expect_kept(world: &mut World, node: &str, code: ReasonCode) {
    start(world);
    world.expect_steady(&[("a", 2)], 5 * MINUTE).await;
    assert_eq!(deeds(world), (0, vec![]));
    assert_eq!(
        world.memory().reasons(SubjectKind::Node, node).await,
        [code]
    );
}

#[tokio::test(start_paused = true)]
async fn no_surge_is_tried_while_an_hpa_or_a_full_quota_is_there() {
    let mut quota = manifest::object(&Kind::of("v1", "ResourceQuota"), "default", "team");
    quota["spec"] = json!({"hard": {"pods": "2"}});
    let used = json!({"status": {"used": {"pods": "2"}}});
    for obstacle in [manifest::pod_autoscaler("solo", 1, 5), quota] {
        let (mut world, node) = plain(Value::Null).await;
        let kind = obstacle["kind"].as_str().unwrap().to_owned();
        let obstacle = world.create(obstacle).await.path();
        (world.patch(&format!("{obstacle}/status"), used.clone())).await;
        expect_kept(&mut world, &node, ReasonCode::PodSurge).await;
        let words = world.memory().words(SubjectKind::Node, &node).await;
        assert!(words.contains(&kind), "{words}");
        world.stage.api.delete(&obstacle).await.unwrap();
        expect_a_move_without_outage(&world, &node).await;
        let deployment = world.stage.api.get(&path()).await.unwrap();
        assert_eq!(
            deployment["metadata"]["managedFields"][0]["manager"],
            "plimsoll"
        );
        world.finish().await;
    }
}

/// A node of 16 CPUs at 4, that runs these apps, and an empty group of 4 CPUs at 1.
async fn on_a_dear_node(apps: impl IntoIterator<Item = Workload>) -> World {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let large = group("large", 1, 0, 5).shape(Shape::new(16, 64));
    let node = (world
        .add_group(large.annotation(PRICE_ANNOTATION, "4"))
        .await)
        .remove(0);
    (world.add_group(group("small", 0, 0, 5).annotation(PRICE_ANNOTATION, "1"))).await;
    for app in apps {
        world.run_on(&node, app).await;
    }
    let all_serve = |view: View<'_>| view.pods().all(|pod| pod.is_ready());
    world.until("all serve", 5 * MINUTE, all_serve).await;
    world
}

fn consolidate(world: &mut World) {
    world.start(&[BRISK, &["--surge-single-replicas", "--consolidate"]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_count_that_is_put_back_costs_one_purchase() {
    let solo = small_pod("solo").with(json!({"minReadySeconds": 30}));
    let mut world = on_a_dear_node([solo]).await;
    consolidate(&mut world);
    // As GitOps does.
    for _ in 0..6 * 60 * 4 {
        sleep(15 * SECOND).await;
        if replicas(&world).await != 1 {
            world.scale("solo", 1).await;
        }
    }
    assert_eq!(deeds(&world), (0, vec![2]));
    assert_eq!(world.memory().resizes().len(), 2);
    let declined = json!({"metadata": {"annotations": {"plimsoll.io/surge": "false"}}});
    world.patch(&path(), declined).await;
    (world.expect_sizes(&[("large", 0), ("small", 1)], 10 * MINUTE)).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_replacement_lets_its_second_pods_start_side_by_side() {
    let app = |n| small_pod(&format!("app{n}")).with(json!({"minReadySeconds": 120}));
    let mut world = on_a_dear_node((0..7).map(app)).await;
    consolidate(&mut world);
    (world.expect_sizes(&[("large", 0), ("small", 1)], 6 * MINUTE)).await;
    assert_eq!(deeds(&world), (7, [[2; 7], [1; 7]].concat()));
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_third_pod_that_is_slow_to_stop_takes_no_room_from_the_rest() {
    let solo = Workload::new("solo", 1).cpu("1500m").stop_time(25 * SECOND);
    let db = Workload::new("db", 1).cpu("2").kind(Kind::STATEFUL_SET);
    let mut world = on_a_dear_node([solo, db]).await;
    consolidate(&mut world);
    (world.expect_sizes(&[("large", 0), ("small", 1)], 6 * MINUTE)).await;
    assert_eq!(deeds(&world), (2, vec![2, 1]));
    assert_eq!(world.memory().resizes().len(), 2);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_paused_deployment_is_waited_for() {
    let (mut world, node) = plain(Value::Null).await;
    world
        .patch(&path(), json!({"spec": {"paused": true}}))
        .await;
    expect_kept(&mut world, &node, ReasonCode::PodSurge).await;
    world
        .patch(&path(), json!({"spec": {"paused": false}}))
        .await;
    expect_a_move_without_outage(&world, &node).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_two_would_not_satisfy_keeps_the_node() {
    for budget in [
        json!({"maxUnavailable": 0}),
        json!({"minAvailable": "60%"}),
        json!({"minAvailable": 2}),
    ] {
        let (mut world, node) = plain(budget).await;
        expect_kept(&mut world, &node, ReasonCode::PodBudget).await;
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stateful_set_is_never_surged() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let solo = small_pod("solo").kind(Kind::STATEFUL_SET);
    let node = set(&mut world, solo, json!({"minAvailable": 1})).await;
    expect_kept(&mut world, &node, ReasonCode::PodBudget).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_second_pod_must_fit_while_the_first_counts() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let term = json!({"topologyKey": "pool", "labelSelector": {"matchLabels": {"app": "solo"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let node = set(&mut world, small_pod("solo").spec(apart), Value::Null).await;
    expect_kept(&mut world, &node, ReasonCode::NoRoomElsewhere).await;
    world.finish().await;
}

async fn until_surged(world: &World) {
    let has_two = |view: View<'_>| {
        view.pods()
            .filter(|pod| pod.labels()["app"] == "solo")
            .count()
            == 2
    };
    world.until("there is a second pod", MINUTE, has_two).await;
}

#[tokio::test(start_paused = true)]
async fn the_first_pod_stays_until_the_second_has_been_ready_for_long_enough() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let solo = small_pod("solo").ready_time(SECOND / 2);
    let solo = solo.with(json!({"minReadySeconds": 200}));
    let node = set(&mut world, solo, Value::Null).await;
    start(&mut world);
    until_surged(&world).await;
    sleep(199 * SECOND).await;
    assert_eq!(deeds(&world), (0, vec![2]));
    expect_a_move_without_outage(&world, &node).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_second_pod_that_never_stays_ready_is_taken_back() {
    let (mut world, _) = plain(Value::Null).await;
    world
        .patch(&path(), json!({"spec": {"minReadySeconds": 5}}))
        .await;
    start(&mut world);
    until_surged(&world).await;
    // As one that crashes on the first one's lock.
    let second = world.stage.look(|view| {
        view.pods()
            .filter(|x| x.labels()["app"] == "solo")
            .max_by_key(|x| x.created())
            .cloned()
    });
    let unready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}});
    let status = format!("{}/status", second.unwrap().path());
    for _ in 0..612 {
        let _ = world.stage.api.patch(&status, &unready).await;
        sleep(SECOND).await;
    }
    assert_eq!(deeds(&world), (0, vec![2, 1]));
    let outcomes = world.memory().status().await.outcomes;
    assert!(
        outcomes[0].message.contains("no second pod available"),
        "{outcomes:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_owner_who_sets_the_count_meanwhile_keeps_it() {
    for count in [1, 3] {
        let (mut world, _) = plain(Value::Null).await;
        world
            .patch(&path(), json!({"spec": {"minReadySeconds": 20}}))
            .await;
        start(&mut world);
        until_surged(&world).await;
        world.scale("solo", count).await;
        sleep(10 * SECOND).await;
        assert_eq!(
            (deeds(&world), replicas(&world).await),
            ((0, vec![2]), count)
        );
        assert_eq!(world.stage.look(|view| view.leftovers()), [""; 0]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_real_hpa_is_seen_and_nothing_is_evicted() {
    play_for_real(Flavor::MachineApi, async |world: &mut World| {
        let node = set(world, small_pod("solo"), Value::Null).await;
        world
            .patch(&path(), json!({"spec": {"minReadySeconds": 30}}))
            .await;
        let mut hpa = manifest::object(
            &Kind::of("autoscaling/v2", "HorizontalPodAutoscaler"),
            "default",
            "solo",
        );
        hpa["spec"] = json!({"maxReplicas": 1, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "solo"}});
        world.create(hpa).await;
        let generation = async |world: &World| {
            world.stage.api.get(&path()).await.unwrap()["metadata"]["generation"].clone()
        };
        let before = generation(world).await;
        start(world);
        world.expect_steady(&[("a", 2)], 2 * MINUTE).await;
        assert_eq!(
            (world.hosts("solo"), replicas(world).await),
            (vec![node], 1)
        );
        assert_eq!(generation(world).await, before);
    });
}
