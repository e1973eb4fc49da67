//! Moves that the scheduler would accept, and that would hurt a workload.

use plimsoll_proto::keys::ARCH_LABEL;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::prices::{priced, replacement};
use crate::shapes::*;

const WEB: &str = "Deployment/default/web";
const TINY: Size = (2000, 4 * GI);

fn label(lab: &mut Lab, group: &str, key: &str, value: &str) {
    lab.declared(group).labels.insert(key.into(), value.into());
    lab.each_node(group, |x| x.labels.extend([(key.into(), value.into())]));
}

/// `a-0` has one pod, and `b-0`, which cannot go, is empty.
fn movable(shape: &Shape, other: Size) -> Lab {
    let mut lab = Lab::new()
        .group("a", 1, 0..=5, S)
        .group("b", 1, 1..=5, other);
    lab.run("a-0", shape);
    lab
}

/// `dear-0` is busy with one pod, and `cheap` is empty.
fn replaceable(shape: &Shape, cheap: Size) -> Lab {
    let mut lab = priced(&[("dear", 1, S, Some(300)), ("cheap", 0, cheap, Some(100))]);
    lab.run("dear-0", shape);
    lab
}

#[track_caller]
fn expect_kept(mut lab: Lab, node: &str, words: &str) {
    let decision = lab.down_later();
    assert_eq!(decision.plan.clone().unwrap_or_default(), Plan::default());
    let message = &decision.reason(node).message;
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_pod_changes_its_architecture_only_if_it_names_the_other() {
    let either = pod(500).selects_either(ARCH_LABEL, "amd64", "arm64");
    for (shape, moves) in [(pod(500), false), (either, true)] {
        let (mut idle, mut dear) = (movable(&shape, S), replaceable(&shape, S));
        for (lab, old, new) in [(&mut idle, "a", "b"), (&mut dear, "dear", "cheap")] {
            label(lab, old, ARCH_LABEL, "amd64");
            label(lab, new, ARCH_LABEL, "arm64");
        }
        if moves {
            assert_eq!(idle.down_later().removed(), ["a-0"]);
            assert!(replacement(&dear.down_later()).contains("cheap"));
        } else {
            expect_kept(idle, "a-0", "another CPU architecture");
            expect_kept(dear, "dear-0", "another CPU architecture");
        }
    }
}

#[test]
fn a_cheaper_node_of_the_same_architecture_is_found_behind_a_cheapest_of_another() {
    let groups = [("dear", 1, 300), ("arm", 0, 100), ("intel", 0, 200)];
    let mut lab = priced(&groups.map(|(name, nodes, cents)| (name, nodes, S, Some(cents))));
    for (group, architecture) in [("dear", "amd64"), ("arm", "arm64"), ("intel", "amd64")] {
        label(&mut lab, group, ARCH_LABEL, architecture);
    }
    lab.run("dear-0", &pod(3000));
    let step = replacement(&lab.down_later());
    assert!(step.contains("intel") && !step.contains("arm"), "{step}");
}

#[test]
fn a_pending_pod_gets_the_architecture_of_its_running_siblings() {
    let web = pod(3000).of(WEB);
    let either = web.clone().selects_either(ARCH_LABEL, "amd64", "arm64");
    // Binding gives a pod labels, and so another shape than its pending siblings have.
    let running = web.clone().app("bound");
    for (pending, is_ready, bought) in [
        (&web, true, "dear=2"),
        (&web, false, "cheap=1"),
        (&either, true, "cheap=1"),
    ] {
        let mut lab = replaceable(&running, S);
        lab.snapshot.pods[0].ready = is_ready;
        label(&mut lab, "dear", ARCH_LABEL, "amd64");
        label(&mut lab, "cheap", ARCH_LABEL, "arm64");
        lab.pend(1, pending);
        assert_eq!(lab.up().resizes(), [bought]);
    }
}

#[test]
fn a_pod_goes_to_no_node_that_is_too_small_for_what_it_may_use() {
    let limited = |gib| pod(800).with(|x| x.memory_limit_bytes = gib * GI);
    let unbounded = pod(0).with(|x| x.requests.clear());
    for (shape, words) in [(limited(6), "limit of 6Gi"), (unbounded, "no requests")] {
        expect_kept(movable(&shape, TINY), "a-0", words);
        expect_kept(replaceable(&shape, TINY), "dear-0", words);
        assert_eq!(movable(&shape, S).down_later().removed(), ["a-0"]);
    }
    assert_eq!(movable(&limited(3), TINY).down_later().removed(), ["a-0"]);
    // Its own node is below that limit too, so nothing gets worse.
    assert_eq!(movable(&limited(99), S).down_later().removed(), ["a-0"]);
}

#[test]
fn a_stateful_pod_goes_to_spot_only_if_it_asks_to() {
    let stateful = pod(500).of("StatefulSet/default/db");
    let term = nodes_with("capacity-type", "SPOT").terms;
    let willing = stateful.clone().with(|x| x.preferred_nodes = term);
    let on_spot = |shape: &Shape| {
        let mut lab = replaceable(shape, S);
        lab.spec("cheap").spot = true;
        lab
    };
    expect_kept(on_spot(&stateful), "dear-0", "a spot node");
    for shape in [willing, pod(500).of(WEB)] {
        assert!(replacement(&on_spot(&shape).down_later()).contains("cheap"));
    }
    for (consolidates, removed) in [(true, 0), (false, 1)] {
        let mut lab = movable(&stateful, S);
        (lab.spec("b").spot, lab.down_policy().consolidate) = (true, consolidates);
        assert_eq!(lab.down_later().removed().len(), removed);
    }
}

/// One replica in each of three zones, after an hour of scale-down: the nodes that are left.
fn zones_left(shape: &Shape, consolidates: bool, cents: Option<i64>) -> i32 {
    let zones = ["x", "y", "z"];
    let mut lab = priced(&zones.map(|zone| (zone, 1, L, cents)));
    lab.down_policy().consolidate = consolidates;
    lab.down_policy().max_parallel_drains = 3;
    lab.workload(WEB, 3);
    for zone in zones {
        label(&mut lab, zone, ZONE, zone);
        lab.spec(zone).price_is_unreadable = cents.is_none();
        lab.run(&format!("{zone}-0"), shape);
    }
    for _ in 0..6 {
        let mut decision = lab.down_later();
        let plan = decision.plan.as_mut().unwrap();
        for step in std::mem::take(&mut plan.replacements) {
            assert_eq!(step.purchases, []);
            let removal = |machine| Removal {
                machine,
                ..Removal::default()
            };
            plan.removals.extend(step.machines.into_iter().map(removal));
        }
        lab.land(&decision);
        lab.schedule();
    }
    lab.replicas().into_iter().sum()
}

#[test]
fn consolidation_keeps_two_zones_and_a_soft_spread_however_idle_the_nodes() {
    let web = pod(1000).of(WEB);
    let spread = web
        .clone()
        .with(|x| x.prefers_apart.push(term("web", ZONE)));
    for cents in [Some(100), None] {
        assert_eq!(zones_left(&web, true, cents), 2, "{cents:?}");
        assert_eq!(zones_left(&spread, true, cents), 3, "{cents:?}");
    }
    assert_eq!(zones_left(&spread, false, None), 1);
}

#[test]
fn consolidation_undoes_no_preference_of_a_pod_on_an_idle_node() {
    let kept = |edit: fn(&mut Shape), neighbour: &str, words: &str| {
        let mut lab = movable(&pod(500).with(edit), S);
        lab.down_policy().consolidate = true;
        label(&mut lab, "a", ZONE, "x");
        label(&mut lab, "b", ZONE, "y");
        lab = lab.group("c", 1, 1..=1, S).labelled(ZONE, "x");
        lab.run("c-0", &pod(4000));
        lab.run(neighbour, &pod(0).app("cache"));
        (lab.spec("a").price_is_unreadable, lab.spec("b").bounds) = (true, None);
        let mut plain = lab.clone();
        plain.down_policy().consolidate = false;
        assert_eq!(plain.down_later().removed(), ["a-0"]);
        expect_kept(lab, "a-0", words);
    };
    kept(|x| x.prefers_near.push(term("cache", ZONE)), "c-0", "near");
    kept(
        |x| x.prefers_apart.push(term("cache", ZONE)),
        "b-0",
        "apart",
    );
    let in_x: fn(&mut Shape) = |x| x.preferred_nodes = nodes_with(ZONE, "x").terms;
    kept(in_x, "c-0", "nodes that it prefers");
}

#[test]
fn a_starting_replica_holds_a_drain_but_not_its_timer_and_a_stuck_one_keeps_the_node() {
    let web = pod(500).of(WEB);
    let mut lab = movable(&web, S);
    lab.workload(WEB, 2);
    lab.down();
    lab.wait(9 * MINUTE);
    lab.run("b-0", &web).ready = false;
    lab.wait(MINUTE);
    let decision = lab.down();
    assert_eq!(decision.code("a-0"), ReasonCode::WorkloadNotReady);
    assert_eq!(decision.unneeded_nodes, ["a-0"]);
    let stuck_at = lab.snapshot.pods[1].created_unix_ms + 10 * MINUTE;
    assert_eq!(decision.wake_unix_ms, Some(stuck_at));

    let mut stuck = lab.clone();
    lab.snapshot.pods[1].ready = true;
    assert_eq!(lab.down().removed(), ["a-0"]);
    stuck.wait(10 * MINUTE);
    assert_eq!(stuck.down().unneeded_nodes, NOTHING);
    expect_kept(stuck, "a-0", "pod pod-1 is not");
}

#[test]
fn a_replica_that_lingers_after_its_deletion_keeps_its_siblings_node() {
    let db = pod(500).of("StatefulSet/default/db");
    let mut lab = movable(&db, S);
    lab.workload("StatefulSet/default/db", 2);
    lab.run("b-0", &db).gone_by_unix_ms = Some(0);
    assert_eq!(lab.down().unneeded_nodes, NOTHING);
    expect_kept(lab, "a-0", "1 of the 2 replicas");
}

#[test]
fn a_replica_on_a_lost_node_stays_stuck_when_its_deletion_begins() {
    let db = pod(500).of("StatefulSet/default/db");
    let mut lab = movable(&db, S).group("lost", 1, 1..=1, S);
    lab.workload("StatefulSet/default/db", 2);
    let now = lab.now();
    lab.run("lost-0", &db).gone_by_unix_ms = Some(now + MINUTE);
    assert_eq!(lab.down().unneeded_nodes, ["a-0"]);
    let node = lab.node("lost-0");
    (node.ready, node.ready_changed_unix_ms) = (false, now - 10 * MINUTE);
    assert_eq!(lab.down().unneeded_nodes, NOTHING);
}

#[test]
fn nothing_is_bought_for_a_move_while_a_replica_is_missing() {
    for (replicas, moves) in [(1, true), (2, false)] {
        let mut lab = replaceable(&pod(3000).of(WEB), S);
        lab.workload(WEB, replicas);
        assert_eq!(!replacement(&lab.down_later()).is_empty(), moves);
    }
}

#[test]
fn a_move_that_no_budget_would_allow_does_not_hold_up_a_smaller_one() {
    let mut lab = priced(&[("a", 2, S, Some(100))]).group("b", 1, 1..=1, L);
    let mut expendable = pod(500).app("web");
    expendable.priority = -20;
    for node in ["a-0", "a-1"] {
        lab.run(node, &expendable);
        lab.run(node, &pod(500).app("other"));
    }
    lab.snapshot.budgets.push(budget("web", 1));
    let plan = lab.down_later().plan.unwrap_or_default();
    let replaced: usize = plan.replacements.iter().map(|x| x.machines.len()).sum();
    assert_eq!(replaced + plan.removals.len(), 1);
}

#[test]
fn no_pod_is_moved_into_the_room_of_an_expendable_pod_under_a_budget() {
    for (app, removed) in [("other", 1), ("filler", 0)] {
        let mut lab = Lab::new().group("a", 1, 0..=1, S).group("b", 1, 1..=2, S);
        lab.run("a-0", &pod(1500));
        lab.run("b-0", &pod(3000).app("filler").with(|x| x.priority = -20));
        lab.snapshot.budgets.push(budget(app, 1));
        assert_eq!(lab.down_later().removed().len(), removed, "{app}");

        // The scheduler preempts for a pod that waits, whatever the budget says.
        lab.pend(1, &pod(3000));
        assert!(lab.up().resizes().is_empty(), "{app}");
    }
}

#[test]
fn a_stateful_pod_is_moved_only_if_one_stray_pod_cannot_take_its_room() {
    for (spare, moves) in [(0, false), (1000, true)] {
        let mut lab = priced(&[("dear", 1, L, Some(300))]);
        lab = lab.group("x", 1, 1..=1, S).labelled(ZONE, "x");
        lab = lab.group("y", 1, 1..=1, L).labelled(ZONE, "y");
        label(&mut lab, "dear", ZONE, "x");
        lab.run("x-0", &pod(1500 - spare).app("resident"));
        let db = pod(2500).of("StatefulSet/default/db").selects(ZONE, "x");
        for shape in [db, pod(1000)] {
            lab.run("dear-0", &shape);
        }
        assert_eq!(!replacement(&lab.down_later()).is_empty(), moves);
    }
}

#[test]
fn an_idle_node_that_rests_from_a_move_says_so() {
    let mut lab = replaceable(&pod(500), S);
    assert!(replacement(&lab.down_later()).contains("cheap"));
    let removal = lab.removal("dear-0");
    lab.end(removal, Ending::Failed);
    let decision = lab.down();
    let reason = decision.reason("dear-0");
    assert!(reason.until_unix_ms > Some(lab.now()), "{reason:?}");
}
