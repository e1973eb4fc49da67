//! Drains among pods that are slow to start and to stop, Jobs that count failures, and local data.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_proto::keys::PRICE_ANNOTATION;
use plimsoll_proto::v1::{Ending, Obstacle, ReasonCode, SetPausedRequest, SubjectKind};
use plimsoll_sim::manifest::{self, DO_NOT_DISRUPT, EXPENDABLE, Group, SAFE_TO_EVICT, Workload};
use plimsoll_sim::{Faults, Flavor, Kind, Role, Shape, View};
use serde_json::json;
use tokio::time::sleep;

use super::{big_pods, group, small_pod};
use crate::world::{BRISK, MINUTE, SECOND, World, on_both_planes};

const HOUR: Duration = Duration::from_secs(3600);

fn light(name: &str, replicas: usize) -> Workload {
    Workload::new(name, replicas).cpu("100m").memory("64Mi")
}

fn priced(name: &str, replicas: usize, cores: u32, price: &str) -> Group {
    let shape = Shape::new(cores, 4 * cores);
    (group(name, replicas, 0, 9).shape(shape)).annotation(PRICE_ANNOTATION, price)
}

async fn serve(world: &World, workload: Workload) {
    let made = world.create(workload.manifest()).await;
    let replicas = made["spec"]["parallelism"].as_u64().map(|x| x as usize);
    let (app, replicas) = (made.name(), replicas.unwrap_or(made.replicas()));
    let serves = |view: View<'_>| view.serving(app) == replicas;
    world.until("the pods serve", HOUR, serves).await;
}

/// The workloads are on the only node of `a`, which it gives. `b` has an empty node, which stays.
async fn crowd(world: &mut World, workloads: impl IntoIterator<Item = Workload>) -> String {
    let node = world.add_group(group("a", 1, 0, 1)).await.remove(0);
    for workload in workloads {
        serve(world, workload).await;
    }
    world.add_group(group("b", 1, 1, 1)).await;
    node
}

/// Waits until a group has no Machine, and gives the fewest Ready pods that each app had meanwhile.
async fn fewest_serving<const N: usize>(
    world: &World,
    group: &str,
    apps: [&str; N],
    within: Duration,
) -> [usize; N] {
    let mut fewest = [usize::MAX; N];
    let is_gone = |view: View<'_>| {
        for (fewest, app) in fewest.iter_mut().zip(apps) {
            *fewest = view.serving(app).min(*fewest);
        }
        view.members(group).is_empty()
    };
    world.until("the old nodes are gone", within, is_gone).await;
    fewest
}

/// The time, the app and the node of each.
fn evictions(world: &World) -> Vec<(Duration, String, String)> {
    let mut writes = world.memory().writes();
    writes.retain(|x| x.is_eviction && x.author.role == Role::Autoscaler);
    let text = |x: Option<&str>| x.unwrap().to_owned();
    let parts = writes.iter().map(|x| {
        let (app, node) = (x.object.labels()["app"].as_str(), x.object.node_name());
        (x.at, text(app), text(node))
    });
    parts.collect()
}

async fn until_evicted(world: &World, pods: usize) {
    for _ in 0..HOUR.as_secs() {
        if evictions(world).len() >= pods {
            return;
        }
        sleep(SECOND).await;
    }
    panic!("{:?}", evictions(world));
}

async fn a_drain_takes_a_quarter_of_each_workload_at_most(world: &mut World) {
    let slow = |workload: Workload| workload.ready_time(world.paced(40 * SECOND));
    let db = light("db", 3).kind(Kind::STATEFUL_SET);
    let workloads = [light("web", 8), light("api", 2), db].map(slow);
    crowd(world, workloads).await;
    world.start(BRISK);
    // The Deployments go side by side, and then the StatefulSet. One after another would take six minutes.
    let fewest = fewest_serving(world, "a", ["web", "api", "db"], 4 * MINUTE).await;
    assert_eq!(fewest, [6, 1, 2]);
}
on_both_planes!(a_drain_takes_a_quarter_of_each_workload_at_most, MachineApi);

#[tokio::test(start_paused = true)]
async fn a_drain_whose_successor_finds_no_node_ends_with_that_obstacle() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    crowd(&mut world, [light("web", 4).ready_time(30 * SECOND)]).await;
    world.start(BRISK);
    until_evicted(&world, 1).await;
    world.cordon(&world.machines("b")[0], true).await;
    sleep(4 * MINUTE).await;
    let outcomes = world.memory().status().await.outcomes;
    assert_eq!(outcomes[0].obstacle(), Obstacle::NoRoom, "{outcomes:?}");
}

/// Six nodes each have one replica of `web`, and one node of `large` would do for all.
async fn six_nodes(world: &mut World) {
    world.add_group(priced("small", 6, 4, "1")).await;
    world.add_group(priced("large", 0, 32, "2")).await;
    serve(
        world,
        big_pods("web", 6).ready_time(world.paced(30 * SECOND)),
    )
    .await;
}

fn consolidate(world: &mut World) {
    world.start(&[BRISK, &["--consolidate"]].concat());
}

async fn a_replacement_waits_for_each_successor_to_be_ready(world: &mut World) {
    six_nodes(world).await;
    consolidate(world);
    assert_eq!(fewest_serving(world, "small", ["web"], HOUR).await, [5]);
}
on_both_planes!(
    a_replacement_waits_for_each_successor_to_be_ready,
    MachineApi
);

#[tokio::test(start_paused = true)]
async fn a_replacement_evicts_from_one_node_at_a_time_and_stateful_pods_last() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(priced("small", 2, 4, "1")).await;
    world.add_group(priced("large", 0, 16, "1.2")).await;
    let db = small_pod("db").kind(Kind::STATEFUL_SET).cpu("2500m");
    let pods = [db, small_pod("x"), small_pod("y").cpu("2"), small_pod("z")];
    for (index, pod) in pods.into_iter().enumerate() {
        (world.run_on(&nodes[index / 2], pod.stop_time(20 * SECOND))).await;
    }
    consolidate(&mut world);
    world.expect_sizes(&[("small", 0)], HOUR).await;
    let evicted = evictions(&world);
    let apps = Vec::from_iter(evicted.iter().map(|x| x.1.as_str()));
    assert_eq!(apps, ["y", "z", "x", "db"]);
    assert!(evicted[2].0 >= evicted[1].0 + 20 * SECOND, "{evicted:?}");
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn drains_side_by_side_share_the_quarter_though_the_watch_of_pods_is_late() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 4, 0, 4)).await;
    serve(&world, light("web", 4).ready_time(30 * SECOND)).await;
    world.add_group(group("b", 1, 1, 1)).await;
    world.start(&[BRISK, &["--max-drain-parallelism=4"]].concat());
    world.memory().link().set_faults(Faults {
        watch_lag: vec![("Pod", 10 * SECOND)],
        ..Faults::default()
    });
    assert_eq!(fewest_serving(&world, "a", ["web"], HOUR).await, [3]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_successor_that_is_never_ready_stops_the_drain_and_is_named() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = crowd(&mut world, [light("web", 2).kind(Kind::REPLICA_SET)]).await;
    let broken = light("web", 2).never_ready().manifest()["spec"]["template"].take();
    let path = Kind::REPLICA_SET.path("default", "web");
    (world.patch(&path, json!({"spec": {"template": broken}}))).await;
    world.start(BRISK);
    let serves = |view: View<'_>| view.serving("web") >= 1;
    world.holds("one replica serves", MINUTE, serves).await;
    let waiting = world.memory().words(SubjectKind::Node, &node).await;
    assert!(waiting.contains("1 of the 2 replicas"), "{waiting}");
    world.holds("one replica serves", 3 * HOUR, serves).await;

    let stuck = world
        .stage
        .look(|view| view.pods().find(|x| !x.is_ready()).cloned());
    let stuck = stuck.unwrap().name().to_owned();
    let outcomes = world.memory().status().await.outcomes;
    assert_eq!((outcomes.len(), outcomes[0].ending()), (1, Ending::Failed));
    assert!(outcomes[0].message.contains(&stuck), "{outcomes:?}");
    let words = world.memory().words(SubjectKind::Node, &node).await;
    assert!(words.contains(&stuck), "{words}");
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn each_pod_under_a_budget_has_its_own_time_to_stop_and_to_start() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let store = (light("store", 3).kind(Kind::STATEFUL_SET))
        .spec(json!({"terminationGracePeriodSeconds": 600}))
        .stop_time(5 * MINUTE)
        .ready_time(5 * MINUTE);
    crowd(&mut world, [store]).await;
    (world.create(manifest::budget("store", json!({"maxUnavailable": 1})))).await;
    world.start(BRISK);
    assert_eq!(fewest_serving(&world, "a", ["store"], HOUR).await, [2]);
    assert_eq!(evictions(&world).len(), 3);
    assert_eq!(world.memory().status().await.outcomes.len(), 1);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_gets_its_own_grace_period_unless_the_operator_caps_it() {
    for (flags, minutes) in [(&[][..], 40), (&["--max-graceful-termination-sec=600"], 10)] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let worker = light("worker", 1).spec(json!({"terminationGracePeriodSeconds": 3600}));
        crowd(&mut world, [worker.stop_time(40 * MINUTE)]).await;
        world.start(&[BRISK, flags].concat());
        world.expect_sizes(&[("a", 0)], HOUR).await;
        let waited = world.stage.clock.elapsed() - evictions(&world)[0].0;
        assert_eq!(waited.as_secs() / 60, minutes);
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_the_next_eviction_and_the_replacement_goes_on_after_it() {
    for removals_only in [false, true] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        six_nodes(&mut world).await;
        consolidate(&mut world);
        until_evicted(&world, 1).await;
        let mut actuator = world.memory().actuator();
        let pause = SetPausedRequest {
            paused: true,
            removals_only,
            ..Default::default()
        };
        actuator.set_paused(pause).await.unwrap();
        sleep(HOUR).await;
        assert_eq!(evictions(&world).len(), 1);
        let is_open = |view: View<'_>| view.nodes().all(|node| !node.is_cordoned());
        assert!(world.stage.look(is_open));
        let resume = SetPausedRequest::default();
        actuator.set_paused(resume).await.unwrap();
        world.expect_sizes(&[("small", 0)], 10 * MINUTE).await;
        let resizes = world.memory().resizes();
        assert_eq!(resizes.iter().filter(|x| x.starts_with("large")).count(), 1);
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_stops_at_the_end_of_its_window_and_goes_on_in_the_next() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    crowd(&mut world, [light("web", 3).ready_time(4 * MINUTE)]).await;
    world.serve_wishes().await;
    let never = json!({"disruption": {"never": [{"from": "00:07", "to": "01:00"}]}});
    (world.create(manifest::wish(&Kind::SCALING_POLICY, "office", never))).await;
    world.start(BRISK);
    sleep(50 * MINUTE).await;
    assert_eq!(evictions(&world).len(), 1);
    assert_eq!(world.stage.look(|view| view.leftovers()), [""; 0]);
    world.expect_sizes(&[("a", 0)], HOUR).await;
    world.finish().await;
}

async fn a_job_is_evicted_only_while_it_has_a_retry_left(world: &mut World) {
    let job = |name, limit| {
        light(name, 1)
            .kind(Kind::JOB)
            .with(json!({"backoffLimit": limit}))
    };
    crowd(world, [job("last", 0), job("spare", 1)]).await;
    world.start(BRISK);
    world.expect_steady(&[("a", 1)], 3 * MINUTE).await;
    world.delete_job("last").await;
    world.expect_sizes(&[("a", 0)], MINUTE).await;
    world.expect_running("spare", 1, MINUTE).await;
}
on_both_planes!(a_job_is_evicted_only_while_it_has_a_retry_left, MachineApi);

#[tokio::test(start_paused = true)]
async fn a_jobs_failures_are_read_live_before_each_eviction() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 2, 0, 2)).await;
    let job = light("batch", 2).kind(Kind::JOB);
    serve(&world, job.with(json!({"backoffLimit": 1}))).await;
    world.add_group(group("b", 1, 1, 1)).await;
    world.start(BRISK);
    sleep(SECOND).await;
    world.memory().link().set_faults(Faults {
        watch_lag: vec![("Job", MINUTE)],
        ..Faults::default()
    });
    sleep(HOUR).await;
    assert_eq!(
        (evictions(&world).len(), world.hosts("batch").len()),
        (1, 2)
    );
    world.finish().await;
}

async fn a_local_volume_keeps_its_node_until_it_is_expendable(world: &mut World) {
    let nodes = world.add_group(group("a", 2, 0, 2)).await;
    world.add_group(group("b", 1, 1, 1)).await;
    for object in manifest::local_volume("data", &nodes[0]) {
        world.create(object).await;
    }
    world.expect_bound("data").await;
    world.start(&[BRISK, &["--skip-nodes-with-local-storage=false"]].concat());
    world.expect_sizes(&[("a", 1)], MINUTE).await;
    world.expect_steady(&[("a", 1)], 2 * MINUTE).await;
    assert_eq!(world.machines("a"), nodes[..1]);
    let expendable = json!({"metadata": {"annotations": {EXPENDABLE: "true"}}});
    (world.patch(&Kind::CLAIM.path("default", "data"), expendable)).await;
    world.expect_sizes(&[("a", 0)], MINUTE).await;
}
on_both_planes!(
    a_local_volume_keeps_its_node_until_it_is_expendable,
    MachineApi
);

#[tokio::test(start_paused = true)]
async fn a_persons_mark_lets_a_node_go_with_its_volume() {
    for flavor in [Flavor::MachineApi, Flavor::ClusterApiV1Beta2] {
        let mut world = World::in_memory(flavor).await;
        let node = crowd(&mut world, []).await;
        for object in manifest::local_volume("data", &node) {
            world.create(object).await;
        }
        world.start(BRISK);
        world.expect_steady(&[("a", 1)], MINUTE).await;
        world.mark(&node, "true").await;
        world.expect_sizes(&[("a", 0)], MINUTE).await;
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_falls_short_in_mid_removal_keeps_a_node_that_is_cut_off() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = world.add_group(group("a", 1, 0, 1)).await.remove(0);
    let db = big_pods("db", 1).kind(Kind::STATEFUL_SET);
    world.run_on(&node, db).await;
    world.add_group(group("b", 1, 1, 1)).await;
    world.start(&["--node-delete-delay-after-taint=5m"]);
    world.stage.set_node_ready(&node, false).await.unwrap();
    let is_closed = |view: View<'_>| view.nodes().any(|x| x.is_cordoned());
    let closed = world.stage.until("it is closed", HOUR, is_closed);
    closed.await.unwrap();
    (world.create(manifest::budget("db", json!({"minAvailable": 1})))).await;
    world.expect_steady(&[("a", 1)], HOUR).await;
    world.stage.set_node_ready(&node, true).await.unwrap();
    world.expect_running("db", 1, 2 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_cut_off_stays_for_its_data_and_its_protected_pods_alone() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 5, 0, 5)).await;
    for object in manifest::local_volume("data", &nodes[0]) {
        world.create(object).await;
    }
    let stateful = |name| big_pods(name, 1).kind(Kind::STATEFUL_SET);
    let pods = [
        stateful("disk").mounts("data"),
        stateful("unsafe").annotation(SAFE_TO_EVICT, "false"),
        stateful("busy").annotation(DO_NOT_DISRUPT, "true"),
        stateful("guarded"),
        stateful("broker").spec(json!({"terminationGracePeriodSeconds": 604_800})),
    ];
    for (node, pod) in nodes.iter().zip(pods) {
        world.run_on(node, pod).await;
    }
    (world.create(manifest::budget("guarded", json!({"maxUnavailable": 0})))).await;
    world.add_group(group("b", 1, 1, 1)).await;
    world.start(&["--ok-total-unready-count=9"]);
    for node in &nodes {
        world.stage.set_node_ready(node, false).await.unwrap();
    }
    world.expect_sizes(&[("a", 4)], 25 * MINUTE).await;
    world.expect_running("broker", 1, 2 * MINUTE).await;
    world.expect_steady(&[("a", 4)], 2 * HOUR).await;

    let problems = world.memory().status().await.problems;
    let problems = BTreeMap::from_iter(problems.into_iter().map(|x| (x.id, x.message)));
    let obstacles = ["volume data", SAFE_TO_EVICT, DO_NOT_DISRUPT, "budget"];
    for (node, obstacle) in nodes.iter().zip(obstacles) {
        assert!(
            problems[&format!("Node/{node}")].contains(obstacle),
            "{problems:?}"
        );
    }
    let reasons = world.memory().reasons(SubjectKind::Node, &nodes[0]).await;
    assert_eq!(reasons[0], ReasonCode::LocalVolume);
    for node in &nodes[..4] {
        world.stage.set_node_ready(node, true).await.unwrap();
    }
    world.expect_running("disk", 1, 2 * MINUTE).await;
    world.finish().await;
}
