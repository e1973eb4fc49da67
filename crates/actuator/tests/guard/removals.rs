use plimsoll_proto::v1::Refusal::{Busy, Invalid, Protected, WrongMachine};
use plimsoll_proto::v1::*;

use crate::scene::{ACCEPTED, NOW, Scene};

#[test]
fn a_group_above_its_maximum_shrinks_as_far_as_its_minimum() {
    let scene = Scene::new(&[("a", 3, 1, 1)]);
    assert_eq!(
        scene.remove(&["a0", "a0", "nope", "a1", "a2"]),
        [ACCEPTED, Busy, Invalid, ACCEPTED, Refusal::Bounds]
    );
}

#[test]
fn removals_in_flight_count_toward_both_minimums() {
    let mut scene = Scene::new(&[("a", 3, 2, 5), ("b", 2, 0, 5)]);
    scene.limits().cpu_millis = Some(Range {
        min: 12_000,
        max: None,
    });
    scene.operations.push(Operation {
        group: "a".into(),
        machine: "a0".into(),
        ..Default::default()
    });
    assert_eq!(
        scene.remove(&["a1", "b0", "b1"]),
        [Refusal::Bounds, ACCEPTED, Refusal::Bounds]
    );
}

#[test]
fn each_protection_keeps_the_node() {
    let protections: [fn(&mut DrainFacts); 7] = [
        |facts| facts.set_safe_to_evict(SafeToEvict::No),
        |facts| facts.set_safe_to_evict(SafeToEvict::OnCompletion),
        |facts| facts.set_owner(Owner::Unspecified),
        |facts| facts.set_owner(Owner::Custom),
        |facts| facts.set_owner(Owner::Missing),
        |facts| facts.too_few_replicas = Some(1),
        |facts| facts.local_volume = "cache".into(),
    ];
    for (index, protect) in protections.into_iter().enumerate() {
        let mut scene = Scene::new(&[("a", 2, 0, 5)]);
        protect(scene.pod("a0").drain.as_mut().unwrap());
        scene.pod("a1");
        assert_eq!(
            scene.remove(&["a0", "a1"]),
            [Protected, ACCEPTED],
            "protection {index}"
        );
    }
}

#[test]
fn what_is_not_understood_is_not_removed() {
    let mut scene = Scene::new(&[("a", 4, 0, 5)]);
    scene.snapshot.problems.push(Problem {
        id: "Pod/x/y".into(),
        node: "a0".into(),
        ..Default::default()
    });
    scene.pod("a1");
    scene.snapshot.shapes.clear();
    scene.pod("a2").namespace = "odd".into();
    scene.snapshot.problems.push(Problem {
        id: "budget".into(),
        namespace: "odd".into(),
        ..Default::default()
    });
    assert_eq!(
        scene.remove(&["a0", "a1", "a2", "a3"]),
        [Protected, Protected, Protected, ACCEPTED]
    );
}

#[test]
fn a_drain_in_flight_keeps_its_turn_when_a_pod_on_it_has_become_protected() {
    let mut scene = Scene::new(&[("a", 2, 0, 5)]);
    scene
        .pod("a0")
        .drain
        .as_mut()
        .unwrap()
        .set_safe_to_evict(SafeToEvict::No);
    scene.pod("a1");
    assert_eq!(scene.remove(&["a1"]), [ACCEPTED]);
    scene.operations.push(Operation {
        group: "a".into(),
        machine: "a0".into(),
        node: "a0".into(),
        ..Default::default()
    });
    assert_eq!(scene.remove(&["a1"]), [Busy]);
}

#[test]
fn two_drains_do_not_share_a_budget() {
    let mut scene = Scene::new(&[("a", 2, 0, 5)]);
    scene
        .policy()
        .scale_down
        .as_mut()
        .unwrap()
        .max_parallel_drains = 2;
    scene.pod("a0");
    scene.pod("a1");
    scene.budget(1);
    assert_eq!(scene.remove(&["a0", "a1"]), [ACCEPTED, Protected]);
    scene.snapshot.budgets[0].disruptions_allowed = 2;
    assert_eq!(scene.remove(&["a0", "a1"]), [ACCEPTED, ACCEPTED]);
    scene.budget(2);
    assert_eq!(
        scene.remove(&["a0"]),
        [Protected],
        "the Eviction API refuses a pod under two budgets"
    );
}

#[test]
fn a_drain_does_not_wait_for_the_replacement_of_an_expendable_pod() {
    let verdict = |priority, allowed| {
        let mut scene = Scene::new(&[("a", 2, 0, 5)]);
        scene.pod("a0").priority = priority;
        scene.pod("a0");
        scene.budget(allowed);
        scene.remove(&["a0"])
    };
    assert_eq!(verdict(0, 1), [ACCEPTED]);
    assert_eq!(verdict(-11, 1), [Protected]);
    assert_eq!(verdict(-11, 2), [ACCEPTED]);
}

#[test]
fn an_unready_pod_passes_a_spent_budget_only_as_the_eviction_api_lets_it() {
    let mut scene = Scene::new(&[("a", 1, 0, 5)]);
    scene.pod("a0");
    scene.snapshot.pods[0].ready = false;
    scene.budget(0).desired_healthy = 1;
    assert_eq!(scene.remove(&["a0"]), [Protected]);
    scene.snapshot.budgets[0].always_allow_unhealthy = true;
    assert_eq!(scene.remove(&["a0"]), [ACCEPTED]);
}

#[test]
fn a_rival_stops_the_group_unless_it_goes_too() {
    let rivals: [fn(&mut Machine); 2] = [
        |machine| machine.broken = true,
        |machine| machine.set_mark(DeleteMark::Person),
    ];
    for make_rival in rivals {
        let mut scene = Scene::new(&[("a", 3, 0, 5)]);
        make_rival(scene.machine("a1"));
        assert_eq!(scene.remove(&["a0"]), [WrongMachine]);
        assert_eq!(scene.remove(&["a0", "a1"]), [ACCEPTED, ACCEPTED]);
    }
}

#[test]
fn a_decrement_that_another_machine_would_absorb_is_refused() {
    let mut scene = Scene::new(&[("a", 3, 0, 5)]);
    scene.machine("a1").deleting = true;
    assert_eq!(scene.remove(&["a0"]), [WrongMachine]);
}

#[test]
fn a_machine_without_a_node_goes_only_after_the_provision_time() {
    let mut scene = Scene::new(&[("a", 2, 0, 5)]);
    scene.machine("a1").node.clear();
    assert_eq!(scene.remove(&["a1"]), [ACCEPTED]);
    scene.machine("a1").created_unix_ms = NOW;
    assert_eq!(scene.remove(&["a1"]), [WrongMachine]);
}
