//! What `Apply` accepts is carried out, and has one outcome, whatever becomes of the leader.

use plimsoll_proto::v1::{
    ApplyRequest, ApplyResponse, Ending, Outcome, Plan, Removal, RemovalCause, Resize,
    SetPausedRequest,
};
use plimsoll_sim::{Ambush, Faults, Flavor, manifest::NAMESPACE};
use tokio::time::{sleep, timeout};
use tonic::Code;

use super::{big_pods, group, small_pod};
use crate::world::{BRISK, MINUTE, SECOND, World};

/// The engine leaves every node alone for as long as a test lasts, and so must ask for no soft taint.
const FLAGS: &[&str] = &[
    "--leader-elect=false",
    "--scale-down-unneeded-time=10h",
    "--max-bulk-soft-taint-count=0",
];

/// The group `a` of two nodes, and the plan that removes the second, whose pod is slow to stop.
async fn two_nodes() -> (World, Plan) {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    world.run_on(&nodes[0], big_pods("db", 1)).await;
    let web = small_pod("web").stop_time(20 * SECOND);
    world.run_on(&nodes[1], web).await;
    restart(&mut world).await;
    let removals = vec![Removal {
        machine: format!("{NAMESPACE}/{}", nodes[1]),
        ..Removal::default()
    }];
    let plan = Plan {
        removals,
        ..Plan::default()
    };
    (world, plan)
}

async fn restart(world: &mut World) {
    world.start(FLAGS);
    sleep(5 * SECOND).await;
}

fn growth(from: i32) -> Plan {
    let resizes = vec![Resize {
        group: format!("MachineSet/{NAMESPACE}/a"),
        from,
        to: from + 1,
        ..Resize::default()
    }];
    Plan {
        resizes,
        ..Plan::default()
    }
}

async fn apply(world: &World, key: &str, plan: &Plan) -> tonic::Result<ApplyResponse> {
    let request = ApplyRequest {
        idempotency_key: key.into(),
        plan: Some(plan.clone()),
    };
    Ok(world.memory().actuator().apply(request).await?.into_inner())
}

async fn set_paused(world: &World, paused: bool) {
    let mut actuator = world.memory().actuator();
    let answer = actuator
        .set_paused(SetPausedRequest {
            paused,
            ..Default::default()
        })
        .await;
    answer.unwrap();
}

fn summary(outcomes: &[Outcome]) -> Vec<(String, Ending, i64)> {
    let id = |outcome: &Outcome| outcome.operation.clone().unwrap().id;
    let summary = outcomes
        .iter()
        .map(|x| (id(x), x.ending(), x.ended_unix_ms));
    summary.collect()
}

/// Requires this one outcome of the status and of a repeat, and of a repeat to the next leader.
async fn require_outcome(mut world: World, plan: &Plan, ending: Ending) {
    sleep(2 * MINUTE).await;
    let shown = summary(&world.memory().status().await.outcomes);
    for _ in 0..2 {
        let answer = apply(&world, "key", plan).await.unwrap();
        assert!(answer.repeated && shown.len() == 1, "{answer:?} {shown:?}");
        assert_eq!(summary(&answer.outcomes), shown);
        assert_eq!(answer.verdicts[0].operation, shown[0].0);
        assert_eq!(shown[0].1, ending);
        restart(&mut world).await;
    }
    assert_eq!(world.memory().status().await.outcomes, []);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_comes_while_a_plan_waits_spends_no_key() {
    let (world, _) = two_nodes().await;
    world.memory().link().set_faults(Faults {
        watch_lag: vec![("MachineSet", 10 * SECOND)],
        ..Faults::default()
    });
    apply(&world, "first", &growth(2)).await.unwrap();
    let pause = async {
        sleep(SECOND).await;
        set_paused(&world, true).await;
    };
    let plan = growth(3);
    let (held, ()) = tokio::join!(apply(&world, "key", &plan), pause);
    assert_eq!(held.unwrap_err().code(), Code::FailedPrecondition);

    set_paused(&world, false).await;
    assert!(!apply(&world, "key", &plan).await.unwrap().repeated);
    assert_eq!(world.memory().resizes(), ["a 2>3", "a 3>4"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_comes_during_a_stop_spends_no_key() {
    let (mut world, removal) = two_nodes().await;
    apply(&world, "first", &removal).await.unwrap();
    sleep(SECOND).await;
    // The stop waits for the node to be reopened.
    world.memory().link().set_faults(Faults {
        barred_writes: Some((503, "/leases")),
        path: "/nodes/",
        ..Faults::default()
    });
    world.memory().stop();
    sleep(SECOND / 2).await;
    let held = apply(&world, "key", &growth(2)).await.unwrap_err();
    assert_eq!(
        (held.code(), held.message()),
        (Code::Unavailable, "the actuator is stopping")
    );

    restart(&mut world).await;
    assert!(!apply(&world, "key", &growth(2)).await.unwrap().repeated);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_a_new_leader_goes_on_with_ends_under_the_id_that_was_given() {
    let (mut world, removal) = two_nodes().await;
    apply(&world, "key", &removal).await.unwrap();
    for _ in 0..2 {
        sleep(SECOND).await;
        restart(&mut world).await;
    }
    require_outcome(world, &removal, Ending::Done).await;
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_a_new_leader_undoes_ends_as_abandoned() {
    let (mut world, removal) = two_nodes().await;
    apply(&world, "key", &removal).await.unwrap();
    set_paused(&world, true).await;
    sleep(SECOND).await;
    restart(&mut world).await;
    require_outcome(world, &removal, Ending::Abandoned).await;
}

#[tokio::test(start_paused = true)]
async fn a_resize_whose_leader_died_before_the_write_ends_as_abandoned() {
    let (mut world, _) = two_nodes().await;
    world.memory().link().set_faults(Faults {
        refused: 1.0,
        path: "/machinesets/a",
        ..Faults::default()
    });
    let waiting = timeout(3 * SECOND, apply(&world, "key", &growth(2))).await;
    assert!(waiting.is_err(), "{waiting:?}");
    restart(&mut world).await;
    require_outcome(world, &growth(2), Ending::Abandoned).await;
}

/// The next leader would find the operation in flight, and end it a second time.
#[tokio::test(start_paused = true)]
async fn no_outcome_shows_before_the_journal_has_it() {
    let (mut world, removal) = two_nodes().await;
    apply(&world, "key", &removal).await.unwrap();
    world.memory().link().set_faults(Faults {
        barred_writes: Some((403, "/leases")),
        path: "/configmaps",
        ..Faults::default()
    });
    sleep(2 * MINUTE).await;
    assert_eq!(world.memory().status().await.outcomes, []);
    restart(&mut world).await;
    require_outcome(world, &removal, Ending::Abandoned).await;
}

/// The next leader would not know the key, nor the operation that the answer names.
#[tokio::test(start_paused = true)]
async fn a_repeat_is_not_accepted_before_the_journal_has_its_key() {
    let (world, removal) = two_nodes().await;
    world.memory().link().set_faults(Faults {
        barred_writes: Some((403, "/leases")),
        path: "/configmaps",
        ..Faults::default()
    });
    for _ in 0..2 {
        let unsaved = apply(&world, "key", &removal).await.unwrap_err();
        assert_eq!(unsaved.code(), Code::Unavailable);
    }
    world.memory().link().set_faults(Faults::default());
    require_outcome(world, &removal, Ending::Failed).await;
}

/// The metrics count a removal under its cause.
#[tokio::test(start_paused = true)]
async fn a_removal_keeps_its_cause_if_the_leader_dies_at_the_decrement() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 2, 1, 5)).await;
    world.start(BRISK);
    world.memory().link().set_ambush(Some(Ambush {
        after: 0,
        path: "/scale",
        freeze: SECOND,
        kill: true,
    }));
    world.expect_sizes(&[("a", 1)], MINUTE).await;
    restart(&mut world).await;
    let outcome = world.memory().status().await.outcomes.pop().unwrap();
    assert_eq!(outcome.ending(), Ending::Done);
    assert_eq!(outcome.operation.unwrap().cause(), RemovalCause::Empty);
    world.finish().await;
}
