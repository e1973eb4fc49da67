//! ProvisioningRequests, as Kueue makes and reads them.

use plimsoll_proto::v1::{ReasonCode, SubjectKind};
use plimsoll_sim::manifest::{self, CONSUMES};
use plimsoll_sim::{Flavor, Kind, Object, Outcome};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{big_pods, group};
use crate::world::{BRISK, MINUTE, SECOND, World, on_both_planes};

pub(super) const SERVING: &[&str] = &["--enable-provisioning-requests"];
/// In the order in which Kueue reads them.
const VERDICTS: [&str; 4] = ["Failed", "CapacityRevoked", "BookingExpired", "Provisioned"];

/// Two empty groups, and a template for the pods of each.
async fn set(world: &mut World) {
    world.create(manifest::control_plane_node("master")).await;
    world.serve_wishes().await;
    for name in ["a", "b"] {
        world.add_group(group(name, 0, 0, 3)).await;
        world.create(big_pods(name, 0).pool(name).template()).await;
    }
}

async fn plain() -> World {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    set(&mut world).await;
    world
}

pub(super) async fn ask(
    world: &World,
    name: &str,
    may_grow: bool,
    sets: &[(&str, usize)],
) -> String {
    world
        .create(manifest::request(name, may_grow, sets))
        .await
        .path()
}

fn verdict_of(request: &Object) -> Option<(&'static str, Value)> {
    let holding = |name| {
        request
            .condition(name)
            .filter(|x| x["status"] == "True")
            .cloned()
    };
    VERDICTS
        .into_iter()
        .find_map(|name| Some((name, holding(name)?)))
}

/// Waits for a verdict other than `last`, and gives it with its reason.
pub(super) async fn next_verdict(world: &World, path: &str, last: &str) -> String {
    for _ in 0..3000 {
        let request = world.stage.api.get(path).await.unwrap();
        if let Some((name, condition)) = verdict_of(&request).filter(|x| x.0 != last) {
            assert_eq!(request.condition("Accepted").unwrap()["status"], "True");
            return format!("{name}: {}", condition["reason"].as_str().unwrap());
        }
        sleep(world.paced(SECOND)).await;
    }
    panic!("{}", world.stage.api.get(path).await.unwrap()["status"]);
}

/// What Kueue shows of a request that waits.
pub(super) async fn message(world: &World, path: &str) -> String {
    let request = world.stage.api.get(path).await.unwrap();
    assert_eq!(verdict_of(&request), None);
    request.condition("Provisioned").unwrap()["message"].to_string()
}

async fn admit(world: &World, request: &str, pool: &str, count: usize) {
    let pods = big_pods(pool, count)
        .pool(pool)
        .annotation(CONSUMES, request);
    world.run(pods, count).await;
}

async fn a_gang_over_two_groups_fails_in_part_and_runs_at_its_retry(world: &mut World) {
    set(world).await;
    world
        .stage
        .reshape("b", |shape| shape.outcome = Outcome::OutOfQuota);
    // With the default timers, no ordinary removal comes within this test.
    world.start(
        &[
            SERVING,
            &[
                "--initial-node-group-backoff-duration=20s",
                "--node-delete-delay-after-taint=1s",
            ],
        ]
        .concat(),
    );
    let sets = [("a", 2), ("b", 1)];
    let first = ask(world, "job-1", true, &sets).await;
    assert_eq!(
        next_verdict(world, &first, "").await,
        "Failed: CapacityIsNotFound"
    );
    world.expect_sizes(&[("a", 0), ("b", 0)], MINUTE).await;

    world
        .stage
        .reshape("b", |shape| shape.outcome = Outcome::Joins);
    let second = ask(world, "job-2", true, &sets).await;
    assert_eq!(
        next_verdict(world, &second, "").await,
        "Provisioned: CapacityIsProvisioned"
    );
    assert_eq!(
        world
            .stage
            .look(|view| ["a", "b"].map(|x| view.ready_nodes(x))),
        [2, 1]
    );
    for (pool, count) in sets {
        admit(world, "job-2", pool, count).await;
    }
    assert_eq!(
        next_verdict(world, &second, "Provisioned").await,
        "BookingExpired: CapacityBookingConsumed"
    );
    world.expect_steady(&[("a", 2), ("b", 1)], MINUTE).await;
}
on_both_planes!(
    a_gang_over_two_groups_fails_in_part_and_runs_at_its_retry,
    MachineApi
);

#[tokio::test(start_paused = true)]
async fn nothing_is_bought_for_a_request_that_cannot_be_met_whole_until_it_can() {
    let mut world = plain().await;
    world.start(SERVING);
    let gang = ask(&world, "gang", true, &[("a", 2), ("b", 4)]).await;
    world.expect_steady(&[("a", 0), ("b", 0)], 5 * MINUTE).await;
    let message = message(&world, &gang).await;
    assert!(
        message.contains("5 of 6 pods") && message.contains("b is at its maximum of 3"),
        "{message}"
    );
    let bounds = manifest::bounds(Flavor::MachineApi, 0, 4);
    world
        .patch_group("b", json!({"metadata": {"annotations": bounds}}))
        .await;
    assert_eq!(
        next_verdict(&world, &gang, "").await,
        "Provisioned: CapacityIsProvisioned"
    );
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn booked_room_outlasts_a_restart_goes_to_no_other_request_and_is_let_go_in_time() {
    let mut world = plain().await;
    world.start(&[BRISK, SERVING].concat());
    let first = ask(&world, "first", true, &[("a", 2)]).await;
    next_verdict(&world, &first, "").await;
    world.start(&[BRISK, SERVING].concat());
    let check = ask(&world, "check", false, &[("a", 1)]).await;
    let second = ask(&world, "second", true, &[("a", 2)]).await;
    world.expect_steady(&[("a", 2)], 9 * MINUTE).await;
    assert!(message(&world, &check).await.contains("0 of 1 pod"));
    assert!(message(&world, &second).await.contains("1 of 2 pods"));
    let reasons = world
        .memory()
        .reasons(SubjectKind::Node, &world.machines("a")[0])
        .await;
    assert_eq!(reasons, [ReasonCode::RoomReserved]);
    world.stage.api.delete(&second).await.unwrap();
    assert_eq!(
        next_verdict(&world, &first, "Provisioned").await,
        "BookingExpired: CapacityReservationTimeExpired"
    );
    assert_eq!(
        next_verdict(&world, &check, "").await,
        "Provisioned: CapacityIsFound"
    );
    world.expect_sizes(&[("a", 1)], MINUTE).await;
    world.expect_sizes(&[("a", 0)], 11 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_consumer_buys_nothing_for_itself_until_its_request_has_ended() {
    let mut world = plain().await;
    world.start(SERVING);
    let mut foreign = manifest::request("queued", true, &[("a", 1)]);
    foreign["spec"]["provisioningClassName"] = "queued-provisioning.gke.io".into();
    let request = world.create(foreign).await.path();
    world
        .create(
            big_pods("late", 1)
                .annotation(CONSUMES, "queued")
                .manifest(),
        )
        .await;
    world.expect_steady(&[("a", 0), ("b", 0)], 5 * MINUTE).await;
    world.stage.api.delete(&request).await.unwrap();
    world.expect_running("late", 1, MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn requests_that_cannot_be_served_fail_and_those_of_others_are_left_alone() {
    let mut world = plain().await;
    world.start(SERVING);
    let with = |name, may_grow, sets: &[_], parameters| {
        let mut request = manifest::request(name, may_grow, sets);
        request["spec"]["parameters"] = parameters;
        request
    };
    for (request, verdict, seconds) in [
        (
            with("billion", true, &[("a", 1_000_000_000)], json!({})),
            "Failed: FailedToCreatePods",
            0..=5,
        ),
        (
            with("once", false, &[("a", 1)], json!({"noRetry": "true"})),
            "Failed: CapacityIsNotFound",
            0..=5,
        ),
        (
            with(
                "hasty",
                true,
                &[("a", 9)],
                json!({"ValidUntilSeconds": "30"}),
            ),
            "Failed: Expired",
            29..=35,
        ),
        (
            with("orphan", true, &[("none", 1)], json!({})),
            "Failed: FailedToCreatePods",
            59..=65,
        ),
    ] {
        let (path, start) = (
            world.create(request).await.path(),
            world.stage.clock.elapsed(),
        );
        assert_eq!(next_verdict(&world, &path, "").await, verdict);
        assert!(
            seconds.contains(&(world.stage.clock.elapsed() - start).as_secs()),
            "{path}"
        );
    }
    let mut foreign = manifest::request("foreign", true, &[("a", 1)]);
    foreign["spec"]["provisioningClassName"] = "queued-provisioning.gke.io".into();
    world.create(foreign).await;
    world
        .create(with(
            "addressed",
            false,
            &[("a", 1)],
            json!({"processorInstance": "other"}),
        ))
        .await;
    world.expect_steady(&[("a", 0), ("b", 0)], MINUTE).await;
    for name in ["foreign", "addressed"] {
        let request = world
            .stage
            .api
            .get(&Kind::REQUEST.path("default", name))
            .await
            .unwrap();
        assert_eq!(request["status"], Value::Null);
    }
    world.finish().await;
}
