//! What a replacement does next.

use plimsoll_actuator::guard::{Advice, Next, next, note_removal};
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::*;

use crate::scene::{NOW, Scene, node, removing, replacement};

const PROVISION_MS: i64 = 15 * 60_000;
const STARTUP_MS: i64 = 15 * 60_000;

/// `a0` is being replaced with `b0`, which has no node yet.
fn begun(stage: ReplacementStage) -> (Scene, ReplacementStatus) {
    let mut scene = Scene::new(&[("a", 2, 0, 5), ("b", 0, 0, 5)]);
    let step = replacement(&["a0"], &[("b", 0, 1)]);
    let mut status = ReplacementStatus::new("r".into(), &step, &scene.snapshot.clone().into(), NOW);
    status.set_stage(stage);
    scene.snapshot.groups[1].replicas = 1;
    scene.snapshot.add_machine("b", "b0", NOW);
    (scene, status)
}

fn join(scene: &mut Scene) {
    scene.machine("b0").node = "b0".into();
    scene.snapshot.add_node("b0", node(), NOW);
}

fn after(scene: &Scene, status: &ReplacementStatus, outcomes: &[Outcome]) -> Next {
    advised(scene, status, outcomes, &Advice::default())
}

fn advised(
    scene: &Scene,
    status: &ReplacementStatus,
    outcomes: &[Outcome],
    advice: &Advice,
) -> Next {
    let cluster = scene.snapshot.clone().into();
    next(
        &cluster,
        &scene.operations,
        status,
        outcomes,
        advice,
        &scene.context,
    )
}

type Change = fn(&mut Scene);

#[test]
fn it_is_given_up_when_an_old_or_a_new_machine_fails() {
    let faults: [(Change, &str); 5] = [
        (|x| x.machine("a0").deleting = true, "no longer ready"),
        (|x| x.machine("a0").failed = true, "no longer ready"),
        (|x| x.snapshot.nodes[0].ready = false, "no longer ready"),
        (|x| x.machine("b0").failed = true, "b0 has failed"),
        (|x| x.context.now += PROVISION_MS, "b0 had no node"),
    ];
    for (fault, words) in faults {
        let (mut scene, status) = begun(ReplacementStage::Waiting);
        fault(&mut scene);
        let next = after(&scene, &status, &[]);
        assert!(
            matches!(&next, Next::GiveUp(_, why) if why.contains(words)),
            "{words}: {next:?}"
        );
    }
}

#[test]
fn it_waits_for_its_turn_only_if_something_will_end() {
    let (mut scene, status) = begun(ReplacementStage::Waiting);
    join(&mut scene);
    scene.snapshot.nodes[0].claimed = true;
    assert!(matches!(after(&scene, &status, &[]), Next::Blocked(..)));
    scene.operations.push(removing("a1"));
    assert_eq!(after(&scene, &status, &[]), Next::Wait);
}

#[test]
fn a_node_that_is_going_is_no_room() {
    let ends: [Change; 3] = [
        |x| x.snapshot.nodes[1].deleting = true,
        |x| x.snapshot.nodes[1].terminating = true,
        |x| x.machine("b0").deleting = true,
    ];
    for end in ends {
        let mut scene = Scene::new(&[("a", 1, 0, 5), ("b", 1, 0, 5)]);
        scene.pod("a0");
        end(&mut scene);
        assert!(matches!(
            without_purchase(&scene),
            Next::Blocked(Obstacle::NoRoom, _)
        ));
    }
}

fn without_purchase(scene: &Scene) -> Next {
    let (step, cluster) = (replacement(&["a0"], &[]), scene.snapshot.clone().into());
    after(
        scene,
        &ReplacementStatus::new("r".into(), &step, &cluster, NOW),
        &[],
    )
}

#[test]
fn pods_share_the_extended_resources_of_any_node_however_old() {
    for (disks, fits) in [(1, false), (2, true)] {
        let mut scene = Scene::new(&[("a", 100, 0, 100)]);
        scene.snapshot.nodes[99]
            .allocatable
            .insert("x/disk".into(), disks);
        for _ in 0..2 {
            scene.pod("a0").requests.insert("x/disk".into(), 1);
        }
        assert_eq!(matches!(without_purchase(&scene), Next::Drain(_)), fits);
    }
}

#[test]
fn only_a_failure_of_its_own_drain_ends_it() {
    let (scene, status) = begun(ReplacementStage::Removing);
    let (failed, stopped, other) = (Ending::Failed, Obstacle::LeaderStopped, Obstacle::NoRoom);
    for (machine, ending, obstacle, gives_up) in [
        ("a0", failed, other, true),
        ("a1", failed, other, false),
        ("a0", Ending::Done, other, false),
        ("a0", failed, stopped, false),
    ] {
        let outcome = Outcome {
            operation: Some(removing(machine)),
            ending: ending.into(),
            obstacle: obstacle.into(),
            ..Default::default()
        };
        let expected = match gives_up {
            true => Next::GiveUp(obstacle, String::new()),
            false => Next::Resume(vec!["a0".into()]),
        };
        assert_eq!(after(&scene, &status, &[outcome]), expected);
    }
}

#[test]
fn a_machine_is_waited_for_until_the_provision_time_ends() {
    let (mut scene, status) = begun(ReplacementStage::Returning);
    scene.machine("b0").created_unix_ms = NOW + 5;
    let mut unbuilt = begun(ReplacementStage::Returning).0;
    unbuilt.snapshot.machines.pop();
    for (late, waits) in [(-1, true), (0, false), (1, false)] {
        scene.context.now = NOW + PROVISION_MS + late;
        unbuilt.context.now = scene.context.now;
        assert_eq!(
            matches!(after(&scene, &status, &[]), Next::Blocked(..)),
            !waits
        );
        assert_eq!(
            after(&unbuilt, &status, &[]),
            if waits { Next::Wait } else { Next::Returned }
        );
    }
}

#[test]
fn an_empty_new_node_is_given_back_once_unless_a_new_pod_waits() {
    let (mut scene, mut status) = begun(ReplacementStage::Returning);
    join(&mut scene);
    scene.operations.push(removing("a1"));
    scene.snapshot.add_pod("default/waits", 0, "", NOW);
    let blocked = after(&scene, &status, &[]);
    assert!(matches!(blocked, Next::Blocked(..)));

    scene.snapshot.pods[0].created_unix_ms = NOW - 1;
    let (step, cluster) = (
        after(&scene, &status, &[]),
        Cluster::from(scene.snapshot.clone()),
    );
    assert!(matches!(&step, Next::Return(removals) if removals[0].machine == "b0"));
    step.note_in(&mut status, &cluster, NOW);
    scene.operations.push(removing("b0"));
    assert_eq!(after(&scene, &status, &[]), Next::Returned);
    blocked.note_in(&mut status, &cluster, NOW);
    assert_eq!(status.stage(), ReplacementStage::GivenUp);
}

#[test]
fn a_machine_that_boots_is_waited_for_though_another_cannot_be_given_back() {
    let (mut scene, mut status) = begun(ReplacementStage::Returning);
    join(&mut scene);
    (status.purchases[0].nodes, scene.snapshot.groups[1].replicas) = (2, 2);
    scene.snapshot.add_machine("b", "b1", NOW - 1);
    scene.snapshot.add_pod("default/waits", 0, "", NOW);
    assert_eq!(after(&scene, &status, &[]), Next::Wait);
}

#[test]
fn a_node_that_registered_late_still_has_its_whole_startup_time() {
    let (mut scene, status) = begun(ReplacementStage::Waiting);
    scene.machine("b0").node = "b0".into();
    let registered = NOW + PROVISION_MS - 1;
    scene.snapshot.add_node("b0", node(), registered).ready = false;
    scene.context.now = registered + STARTUP_MS - 1;
    assert_eq!(after(&scene, &status, &[]), Next::Wait);
    scene.context.now += 1;
    assert!(matches!(after(&scene, &status, &[]), Next::GiveUp(..)));
}

#[test]
fn whatever_the_engine_a_young_node_has_time_to_lose_a_taint() {
    let (mut scene, status) = begun(ReplacementStage::Waiting);
    scene.pod("a0");
    scene.snapshot.nodes[1].cordoned = true;
    join(&mut scene);
    scene.snapshot.nodes[2].taints.push(Taint {
        key: "example.com/agent-not-ready".into(),
        effect: TaintEffect::NoSchedule.into(),
        ..Taint::default()
    });
    scene.context.now = NOW + STARTUP_MS - 1;
    assert!(matches!(after(&scene, &status, &[]), Next::Delayed(..)));
    scene.context.now += 1;
    assert!(matches!(
        after(&scene, &status, &[]),
        Next::Blocked(Obstacle::NoRoom, _)
    ));
}

#[test]
fn a_booting_machine_is_given_back_only_if_the_engine_says_so_and_something_waits() {
    let (mut scene, status) = begun(ReplacementStage::Returning);
    let advice = Advice {
        outranked: [("r".into(), String::new())].into(),
        ..Advice::default()
    };
    assert_eq!(advised(&scene, &status, &[], &advice), Next::Wait);
    scene.snapshot.add_pod("default/waits", 0, "", NOW);
    assert_eq!(after(&scene, &status, &[]), Next::Wait);
    let next = advised(&scene, &status, &[], &advice);
    assert!(matches!(next, Next::Return(removals) if removals[0].machine == "b0"));
}

#[test]
fn a_new_node_that_a_request_may_have_booked_is_not_given_back() {
    for (count, booked_until, stays) in [(1, NOW + 1, true), (1, NOW, false), (0, NOW + 1, false)] {
        let (mut scene, status) = begun(ReplacementStage::Returning);
        join(&mut scene);
        scene.snapshot.requests.push(CapacityRequest {
            id: "default/job".into(),
            pod_sets: vec![PodSet {
                pod: Some(Shape::default()),
                count,
            }],
            booked_until_unix_ms: Some(booked_until),
            ..CapacityRequest::default()
        });
        assert_eq!(
            !matches!(after(&scene, &status, &[]), Next::Return(_)),
            stays
        );
    }
}

#[test]
fn a_machine_bought_for_a_pod_is_not_given_back_for_one_that_scale_down_took() {
    for stage in [ReplacementStage::Waiting, ReplacementStage::Returning] {
        let (mut scene, mut status) = begun(stage);
        scene.context.now += PROVISION_MS;
        let now = scene.context.now;
        scene.snapshot.add_pod("default/waits", 0, "", NOW - 1);
        scene.snapshot.groups[1].replicas = 2;
        scene.snapshot.add_machine("b", "b1", now);
        note_removal(&mut status, &scene.snapshot.clone().into(), &[], "b0", now);
        scene.operations.push(removing("b0"));
        assert_eq!(status.stage(), ReplacementStage::Returning);
        assert_eq!(after(&scene, &status, &[]), Next::Returned);
    }
}
