//! ScalingPolicies and pauses. In memory the clock starts on Thursday 2026-01-01 at midnight, UTC.

use std::time::Duration;

use plimsoll_proto::v1::{ReasonCode, SetPausedRequest, SubjectKind};
use plimsoll_sim::manifest::{self, NAMESPACE, Workload};
use plimsoll_sim::{Flavor, Kind, Object, Shape, View};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{big_pods, group, small_pod};
use crate::support::{ControlPlane, Crds, eventually};
use crate::world::{BRISK, MINUTE, SECOND, World, on_both_planes};

const HOUR: Duration = Duration::from_secs(3600);

async fn add_policy(world: &World, spec: Value) -> String {
    world.serve_wishes().await;
    world
        .create(manifest::wish(&Kind::SCALING_POLICY, "office", spec))
        .await
        .path()
}

/// Waits until a field of an object's status has a value.
pub(super) async fn expect_status(
    world: &World,
    path: &str,
    pointer: &str,
    value: Value,
) -> Object {
    eventually(&format!("{pointer} is {value}"), async || {
        let object = world.stage.api.get(path).await?;
        anyhow::ensure!(
            object["status"].pointer(pointer) == Some(&value),
            "{}",
            object["status"]
        );
        Ok(object)
    })
    .await
}

/// A full node, one with a small pod, and an empty one. Gives the second.
async fn three_nodes(world: &mut World) -> String {
    let nodes = world.add_group(group("a", 3, 1, 5)).await;
    world.run_on(&nodes[0], big_pods("db", 1)).await;
    world.run_on(&nodes[1], small_pod("web")).await;
    nodes[1].clone()
}

async fn a_blackout_lets_only_the_empty_node_go(world: &mut World) {
    three_nodes(world).await;
    let policy = add_policy(
        world,
        json!({"timeZone": "Asia/Tokyo", "disruption": {"never": [{}]}}),
    )
    .await;
    world.start(BRISK);
    world.expect_sizes(&[("a", 2)], MINUTE).await;
    expect_status(world, &policy, "/drains", json!("Forbidden")).await;
    world.expect_steady(&[("a", 2)], 2 * MINUTE).await;
    world
        .patch(&policy, json!({"spec": {"disruption": null}}))
        .await;
    world.expect_sizes(&[("a", 1)], MINUTE).await;
    let allowed = expect_status(world, &policy, "/drains", json!("Allowed")).await;
    assert_eq!(allowed["status"]["message"], Value::Null);
}
on_both_planes!(a_blackout_lets_only_the_empty_node_go, MachineApi);

#[tokio::test(start_paused = true)]
async fn a_drain_starts_as_its_window_opens_and_the_reason_says_when() {
    let mut world = World::in_memory(Flavor::ClusterApiV1Beta2).await;
    let node = three_nodes(&mut world).await;
    let only = json!([{"days": ["Thu"], "from": "01:30", "to": "01:35"}]);
    let policy = add_policy(
        &world,
        json!({"timeZone": "Europe/Berlin", "disruption": {"only": only}}),
    )
    .await;
    world.start(&[]);
    world.expect_sizes(&[("a", 2)], 15 * MINUTE).await;
    let words = world.memory().words(SubjectKind::Node, &node).await;
    assert!(
        words.contains("the next window opens at Thu 2026-01-01 01:30 CET"),
        "{words}"
    );
    expect_status(
        &world,
        &policy,
        "/nextChange",
        json!("2026-01-01T00:30:00Z"),
    )
    .await;
    world.expect_sizes(&[("a", 1)], 21 * MINUTE).await;
    assert_eq!(world.stage.clock.elapsed().as_secs() / 60, 30);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_schedule_buys_ahead_within_the_limits_and_lets_go_afterwards() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 1, 1, 2)).await;
    world.add_group(group("b", 0, 0, 9)).await;
    let rush = json!([{"name": "rush", "from": "00:10", "to": "00:30", "minReplicas": 4}]);
    let policy = add_policy(&world, json!({"schedules": rush})).await;
    world.start(&[BRISK, &["--max-nodes-total=5"]].concat());
    world.expect_steady(&[("a", 1), ("b", 0)], 9 * MINUTE).await;
    world.expect_sizes(&[("a", 2), ("b", 3)], 2 * MINUTE).await;
    expect_status(&world, &policy, "/schedules", json!(["rush"])).await;
    world
        .expect_steady(&[("a", 2), ("b", 3)], 19 * MINUTE)
        .await;
    world.expect_sizes(&[("a", 1), ("b", 0)], 2 * MINUTE).await;
    world.finish().await;
}

fn survivors(view: View<'_>, old: &[String]) -> usize {
    view.machines("a")
        .iter()
        .filter(|x| old.contains(x))
        .count()
}

/// Three full nodes, in a group at its minimum.
async fn full_nodes(max: usize, spec: Value) -> (World, Vec<String>) {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let old = world.add_group(group("a", 3, 3, max)).await;
    world.run(big_pods("web", 3), 3).await;
    add_policy(&world, spec).await;
    world.start(BRISK);
    (world, old)
}

#[tokio::test(start_paused = true)]
async fn old_nodes_are_replaced_at_a_rate_that_outlasts_stops_and_crashes() {
    let (mut world, old) = full_nodes(
        4,
        json!({"maxNodeAge": "10m", "disruption": {"maxPerHour": 1}}),
    )
    .await;
    world
        .until("one is replaced", 12 * MINUTE, |view| {
            survivors(view, &old) == 2
        })
        .await;
    for is_clean in [true, false] {
        if is_clean {
            world.memory().stop();
            sleep(5 * SECOND).await;
        }
        world.start(BRISK);
        world
            .holds("no other is", 28 * MINUTE, |view| {
                survivors(view, &old) == 2 && view.replicas()["a"] == 3
            })
            .await;
    }
    let words = world.memory().words(SubjectKind::Node, &old[2]).await;
    assert!(
        words.contains("past the age of 10m")
            && words.contains("limits drains to 1 in an hour; the next may start at"),
        "{words}"
    );
    world
        .until("the next oldest is", 6 * MINUTE, |view| {
            survivors(view, &old) == 1
        })
        .await;
    assert_eq!(
        world.memory().resizes(),
        ["a 3>4", "a 4>3", "a 3>4", "a 4>3"]
    );
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn renewals_move_each_pod_once() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let old = world.add_group(group("a", 4, 4, 5)).await;
    (world.run_on(&old[0], Workload::new("web", 8).cpu("200m"))).await;
    add_policy(&world, json!({"maxNodeAge": "1h"})).await;
    world.start(BRISK);
    let are_renewed = |view: View<'_>| survivors(view, &old) == 0;
    (world.until("all are renewed", 90 * MINUTE, are_renewed)).await;
    let writes = world.memory().writes();
    assert_eq!(writes.iter().filter(|x| x.is_eviction).count(), 8);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn renewals_hold_up_no_scale_down() {
    for needs_a_drain in [false, true] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let slow = Shape::new(4, 16).boot(3 * MINUTE);
        let old = world.add_group(group("a", 8, 8, 9).shape(slow)).await;
        world.run(big_pods("web", 8), 8).await;
        add_policy(&world, json!({"maxNodeAge": "1h"})).await;
        sleep(HOUR).await;
        let idle = group("idle", 1, 0, 2).shape(Shape::new(1, 4));
        let idle = world.add_group(idle).await;
        if needs_a_drain {
            (world.run_on(&idle[0], Workload::new("tiny", 1).cpu("100m"))).await;
        }
        world.start(&["--scale-down-delay-after-delete=10m"]);
        let has_shrunk = |view: View<'_>| view.replicas()["idle"] == 0;
        (world.until("the idle node goes", 15 * MINUTE, has_shrunk)).await;
        let left = world.stage.look(|view| survivors(view, &old));
        assert!((1..7).contains(&left), "{left}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_journal_spends_the_rate_for_an_hour() {
    let (mut world, old) = full_nodes(
        4,
        json!({"maxNodeAge": "10m", "disruption": {"maxPerHour": 5}}),
    )
    .await;
    sleep(MINUTE).await;
    world.memory().link().kill();
    world
        .stage
        .api
        .delete(&Kind::CONFIG_MAP.path(NAMESPACE, "plimsoll-journal"))
        .await
        .unwrap();
    world.start(BRISK);
    world.expect_steady(&[("a", 3)], HOUR).await;
    world
        .until("they are replaced", 5 * MINUTE, |view| {
            survivors(view, &old) == 0
        })
        .await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_old_node_of_a_group_that_cannot_grow_says_so() {
    let (world, old) = full_nodes(3, json!({"maxNodeAge": "1m"})).await;
    world.expect_steady(&[("a", 3)], 5 * MINUTE).await;
    assert_eq!(
        world.memory().reasons(SubjectKind::Node, &old[0]).await,
        [ReasonCode::GroupAtMax]
    );
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn consolidation_makes_moves_that_fit_the_count() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let priced = |name, replicas, price| {
        group(name, replicas, 0, 5).annotation("plimsoll.io/hourly-price", price)
    };
    world.add_group(priced("a", 3, "4")).await;
    world.add_group(priced("b", 0, "1")).await;
    world.run(big_pods("web", 3), 3).await;
    add_policy(&world, json!({"disruption": {"maxAtOnce": 1}})).await;
    world.start(&[BRISK, &["--consolidate"]].concat());
    world.expect_sizes(&[("a", 0), ("b", 3)], 10 * MINUTE).await;
    assert_eq!(world.memory().resizes().len(), 6);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_removals_lets_groups_grow_outlasts_a_crash_and_ends_in_time() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 1, 1, 5)).await;
    world.start(BRISK);
    sleep(5 * SECOND).await;
    let request = SetPausedRequest {
        paused: true,
        removals_only: true,
        reason: "release day".into(),
        duration_ms: 600_000,
    };
    world.memory().actuator().set_paused(request).await.unwrap();
    world.run(big_pods("web", 3), 3).await;
    world.scale("web", 1).await;
    world.start(BRISK);
    world.expect_steady(&[("a", 3)], 8 * MINUTE).await;
    assert_eq!(
        world.memory().status().await.pause.unwrap().reason,
        "release day"
    );
    world.expect_sizes(&[("a", 1)], 3 * MINUTE).await;
    assert!(!world.memory().status().await.paused);
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn the_api_server_refuses_a_policys_mistakes() {
    let plane = ControlPlane::bare().await;
    plane.install(Crds::Chart).await;
    let create = async |spec: &Value| {
        let mut policy = manifest::object(&Kind::SCALING_POLICY, "default", "p");
        policy["spec"] = spec.clone();
        let path =
            Kind::SCALING_POLICY.collection("default") + "?dryRun=All&fieldValidation=Strict";
        plane.api.post(&path, &policy).await
    };
    let whole = json!({"groups": {"names": ["a"]}, "timeZone": "Europe/Berlin", "maxNodeAge": "720h",
        "schedules": [{"name": "rush", "days": ["Mon"], "from": "07:30", "to": "10:00", "minReplicas": 6}],
        "disruption": {"maxAtOnce": "10%", "maxPerHour": 4, "never": [{"dates": ["2027-11-26"]}], "only": [{"from": "22:00", "to": "06:00"}]}});
    create(&whole).await.unwrap();
    let never = |window: Value| json!({"disruption": {"never": [window]}});
    for spec in [
        json!({"timeZone": "Europe/Berlinn"}),
        json!({"timeZone": "+02:00"}),
        json!({"maxNodeAge": "30d"}),
        json!({"maxNodeAge": "0s"}),
        json!({"groups": {"names": ["a"], "selector": {}}}),
        json!({"schedules": [{"name": "rush"}]}),
        json!({"disruption": {"maxAtOnce": "150%"}}),
        json!({"disruption": {"maxAtOnce": -1}}),
        json!({"disruption": {"only": []}}),
        json!({"disruption": {"nevr": []}}),
        never(json!({"from": "25:00"})),
        never(json!({"from": "08:00", "to": "08:00"})),
        never(json!({"days": ["Monday"]})),
        never(json!({"dates": ["2027-02-30"]})),
        never(json!({"days": ["Mon"], "dates": ["2027-11-26"]})),
    ] {
        let code = create(&spec).await.err().and_then(|error| error.code());
        assert!(matches!(code, Some(400 | 422)), "{spec}: {code:?}");
    }
}
