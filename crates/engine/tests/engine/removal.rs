//! Which machines go, and when.

use plimsoll_engine::scale_down_within;
use plimsoll_proto::keys::REMOVAL_TAINT;
use plimsoll_proto::v1::*;

use crate::contract;
use crate::lab::*;
use crate::shapes::*;

/// Group `a`, with one pod of each of these millicores on its nodes in turn. Zero is no pod.
fn loaded(min: i32, loads: &[i64]) -> Lab {
    let mut lab = Lab::new().group("a", loads.len() as i32, min..=10, S);
    lab.down_policy().max_parallel_drains = 10;
    for (index, cpu) in loads.iter().enumerate().filter(|(_, cpu)| **cpu > 0) {
        lab.run(&format!("a-{index}"), &pod(*cpu));
    }
    lab
}

#[test]
fn a_node_goes_after_an_unbroken_unneeded_time() {
    let mut lab = loaded(1, &[3000, 0]);
    let first = lab.down();
    assert_eq!(first.unneeded_nodes, ["a-1"]);
    assert_eq!(first.wake_unix_ms, Some(lab.now() + 10 * MINUTE));
    lab.wait(9 * MINUTE);
    lab.run("a-1", &pod(3000));
    assert_eq!(lab.down().unneeded_nodes, NOTHING);
    lab.snapshot.pods.pop();
    lab.down();
    lab.wait(10 * MINUTE - 1);
    assert_eq!(lab.down().removed(), NOTHING);
    lab.wait(1);
    assert_eq!(lab.down().removed(), ["a-1"]);
}

#[test]
fn no_room_is_claimed_for_expendable_pods() {
    let filler = Shape {
        priority: -100,
        ..pod(100)
    };
    for (load, ending) in [
        (0, ", and no room is kept for 1 expendable pod"),
        (
            200,
            ", and there is room elsewhere for 1 pod; no room is kept for 1 expendable pod",
        ),
    ] {
        let mut lab = loaded(1, &[3000, load]);
        lab.run("a-1", &filler);
        let why = &lab.down_later().plan.unwrap().removals[0].why;
        assert!(why.ends_with(ending), "{why}");
    }
}

#[test]
fn a_busy_node_that_stands_in_claims_no_room_for_expendable_pods() {
    let mut lab = loaded(0, &[3000, 0]);
    lab.spec("a").cannot_shrink = "it is rolling out".into();
    lab.machine("a-0").in_shrinking_set = true;
    lab.run("a-0", &pod(100).with(|x| x.priority = -100));
    assert_eq!(
        lab.down_later().plan.unwrap().removals[0].why,
        "a has an idle node that cannot go before this one, and there is room elsewhere for 1 pod; \
         no room is kept for 1 expendable pod"
    );
}

#[test]
fn removals_in_flight_count_against_the_minimum() {
    let mut lab = loaded(2, &[3000, 0, 0, 0, 0]);
    let decision = lab.down_later();
    assert_eq!(
        (decision.removed().len(), decision.unneeded_nodes.len()),
        (3, 3)
    );
    for machine in &decision.removed()[..2] {
        lab.start_removal(machine);
    }
    assert_eq!(lab.down().removed(), decision.removed()[2..]);
}

#[test]
fn a_node_is_no_longer_unneeded_once_the_minimum_holds_it() {
    let mut lab = loaded(2, &[3000, 0, 3000]);
    assert_eq!(lab.down().unneeded_nodes, ["a-1"]);
    lab.snapshot.machines.pop();
    lab.snapshot.nodes.pop();
    lab.spec("a").replicas = 2;
    assert_eq!(lab.down().unneeded_nodes, NOTHING);
}

#[test]
fn the_last_node_of_a_group_goes() {
    assert_eq!(loaded(0, &[0]).down_later().removed(), ["a-0"]);
}

#[test]
fn busy_nodes_stay_however_long_nothing_changes() {
    let mut lab = Lab::new().group("a", 3, 1..=10, S);
    for index in 0..9 {
        lab.run(&format!("a-{}", index % 3), &pod(1000));
    }
    assert_eq!(lab.play(24 * 60), 0);
}

#[test]
fn above_the_maximum_nodes_go_if_their_pods_fit_elsewhere() {
    let mut lab = loaded(1, &[3000, 3000, 3000, 0, 0, 0]);
    lab.spec("a").bounds = Some(Bounds { min: 1, max: 1 });
    assert_eq!(lab.down_later().removed(), ["a-3", "a-4", "a-5"]);

    let mut lab = lab.group("roomy", 1, 1..=1, (16_000, 64 * GI));
    lab.spec("a").bounds = Some(Bounds { min: 1, max: 2 });
    let decision = lab.down_later();
    assert_eq!(decision.removed().len(), 4);
    assert_eq!(decision.count(SubjectKind::Node, ReasonCode::Utilized), 2);
}

#[test]
fn a_booting_machine_goes_only_above_the_maximum_and_if_no_pod_awaits_it() {
    let mut lab = loaded(1, &[4000]);
    for _ in 0..3 {
        lab.boot("a");
    }
    lab.spec("a").replicas = 4;
    assert_eq!(lab.down().removed(), NOTHING);
    lab.spec("a").bounds = Some(Bounds { min: 1, max: 2 });
    assert_eq!(lab.down().removed().len(), 2);
    lab.pend(2, &pod(3000));
    assert_eq!(lab.down().removed().len(), 1);
}

#[test]
fn two_nodes_never_count_on_the_same_room() {
    let mut lab = loaded(0, &[2500, 1500, 1500]);
    for (node, name) in [("a-1", "x"), ("a-2", "y")] {
        lab.run(node, &pod(0).app(name).avoids("x", HOST).avoids("y", HOST));
    }
    assert_eq!(lab.down_later().removed().len(), 1);
}

#[test]
fn light_nodes_are_packed_onto_as_few_as_hold_their_pods() {
    let mut lab = loaded(0, &[1000; 8]);
    assert_eq!(lab.down_later().removed().len(), 6);
}

#[test]
fn room_is_kept_for_pending_and_displaced_pods() {
    let mut lab = loaded(0, &[4000, 2000, 0, 0, 0]);
    lab.start_removal("a-1");
    lab.run("", &pod(3000)).set_state(PodState::Queued);
    lab.run("", &pod(3000)).set_state(PodState::Gated);
    lab.pend(1, &pod(3000).with(|x| x.priority = -100));
    let decision = lab.down_later();
    assert_eq!(decision.removed().len(), 1);
    assert_eq!(
        decision.count(SubjectKind::Node, ReasonCode::RoomReserved),
        2
    );
}

#[test]
fn a_pending_pod_that_fits_a_busy_node_resets_no_timer() {
    let mut lab = loaded(0, &[0, 3000]);
    lab.run("", &pod(500)).set_state(PodState::Queued);
    assert_eq!(lab.down_later().removed(), ["a-0"]);
}

#[test]
fn pods_are_not_moved_to_a_node_that_is_only_on_its_way() {
    let mut lab = loaded(0, &[1000]);
    lab.boot("a");
    lab.spec("a").replicas = 2;
    assert_eq!(lab.down_later().code("a-0"), ReasonCode::NoRoomElsewhere);
}

#[test]
fn two_drains_never_share_a_budgets_one_disruption() {
    let mut lab = loaded(0, &[2500, 500, 500]);
    lab.snapshot.budgets.push(budget("web", 1));
    let decision = lab.down_later();
    assert_eq!(
        (decision.removed().len(), decision.unneeded_nodes.len()),
        (1, 2)
    );
    lab.start_removal(decision.removed()[0]);
    assert_eq!(lab.down().removed(), NOTHING);
}

#[test]
fn a_budget_lets_an_unready_pod_go_only_if_it_says_so() {
    for (always_allow_unhealthy, expected) in [(true, &["a-1"][..]), (false, &[])] {
        let mut lab = loaded(1, &[3000, 0]);
        lab.run("a-1", &pod(500).app("crashing")).ready = false;
        lab.snapshot.budgets.push(Budget {
            always_allow_unhealthy,
            ..budget("crashing", 0)
        });
        assert_eq!(lab.down_later().removed(), expected);
    }
}

#[test]
fn hostname_spread_lets_a_node_go_only_if_it_honours_taints() {
    for (honor, removed) in [(true, 1), (false, 0)] {
        let mut lab = loaded(4, &[0; 5]);
        let web = pod(100)
            .spreads(HOST)
            .with(|x| x.spread[0].honor_node_taints = honor);
        for index in 0..5 {
            lab.run(&format!("a-{index}"), &web);
        }
        assert_eq!(lab.down_later().removed().len(), removed);
    }
}

#[test]
fn a_pod_that_only_a_departing_node_holds_back_buys_nothing() {
    let mut lab = loaded(1, &[0; 3]);
    let web = pod(100).spreads(HOST);
    lab.run("a-0", &web);
    lab.run("a-1", &web);
    lab.pend(1, &web);
    lab.node("a-2").taints.push(taint(REMOVAL_TAINT));
    lab.start_removal("a-2");
    assert_eq!(lab.up().resizes(), NOTHING);
}

#[test]
fn a_pod_does_not_avoid_itself_when_it_moves_within_its_zone() {
    let mut lab = loaded(1, &[0, 0]).labelled(ZONE, "x");
    lab.run("a-0", &pod(3000).app("other"));
    lab.run("a-1", &pod(500).avoids("web", ZONE));
    assert_eq!(lab.down_later().removed(), ["a-1"]);
}

#[test]
fn delays_hold_everywhere_unless_they_are_per_group() {
    for (per_group, removed) in [(true, 4), (false, 0)] {
        let mut lab = loaded(1, &[3000, 0, 0, 0, 0]).group("b", 0, 0..=9, S);
        lab.down_policy().delays_per_group = per_group;
        lab.down();
        lab.wait(5 * MINUTE);
        let resize = lab.resize("b", 1);
        lab.end(resize, Ending::Done);
        lab.wait(5 * MINUTE);
        assert_eq!(lab.down().removed().len(), removed);
    }
}

#[test]
fn a_resize_in_flight_holds_removals() {
    let mut lab = loaded(1, &[3000, 0]).group("b", 0, 0..=9, S);
    let resize = lab.resize("b", 1);
    lab.situation.operations.push(resize);
    assert_eq!(lab.down_later().code("a-1"), ReasonCode::CoolingDown);
}

#[test]
fn a_removal_starts_its_delay() {
    let mut lab = loaded(1, &[3000, 0, 0]);
    (
        lab.down_policy().delay_after_delete_ms,
        lab.down_policy().max_parallel_removals,
    ) = (MINUTE, 1);
    let decision = lab.down_later();
    lab.land(&decision);
    assert_eq!(lab.down().wake_unix_ms, Some(lab.now() + MINUTE));
    lab.wait(MINUTE);
    assert_eq!(lab.down().removed().len(), 1);
}

#[test]
fn after_a_failure_the_other_nodes_go_first() {
    let mut lab = loaded(1, &[3000, 0, 0]);
    lab.down_later();
    let removal = lab.removal("a-1");
    lab.end(removal, Ending::Failed);
    assert_eq!(lab.down().removed(), NOTHING);
    lab.wait(3 * MINUTE);
    assert_eq!(lab.down().removed(), ["a-2"]);
    lab.wait(3 * MINUTE);
    assert_eq!(lab.down().removed(), ["a-1", "a-2"]);
}

#[test]
fn a_machine_with_a_persons_mark_goes_first_or_holds_its_group() {
    let mut lab = loaded(2, &[3000, 0, 500]);
    lab.machine("a-2").set_mark(DeleteMark::Person);
    assert_eq!(lab.down_later().removed(), ["a-2"]);
    lab.run("a-2", &pod(3000));
    let decision = lab.down_later();
    assert_eq!(decision.code("a-1"), ReasonCode::RivalMachine);
    assert_eq!(decision.unneeded_nodes, NOTHING);
}

#[test]
fn two_marked_machines_go_together_or_in_turn() {
    let mut lab = loaded(0, &[2500, 500, 500]).group("b", 1, 0..=1, S);
    lab.run("b-0", &pod(500));
    lab.machine("a-1").set_mark(DeleteMark::Person);
    lab.machine("a-2").set_mark(DeleteMark::Person);
    assert_eq!(lab.down_later().removed(), ["a-1", "a-2", "b-0"]);
    lab.down_policy().max_parallel_drains = 1;
    assert_eq!(lab.down().removed().len(), 1);
    lab.run("a-2", &pod(0).owned_by(Owner::Unspecified));
    assert_eq!(lab.down().removed(), ["b-0"]);
}

#[test]
fn a_group_that_cannot_shrink_still_grows() {
    let mut lab = loaded(1, &[4000, 0]);
    lab.spec("a").cannot_shrink = "it is rolling out".into();
    let decision = lab.down_later();
    assert!(decision.removed().is_empty() && decision.unneeded_nodes.is_empty());
    lab.pend(2, &pod(3000));
    assert_eq!(lab.up().resizes(), ["a=3"]);
}

#[test]
fn utilisation_follows_the_settings() {
    let goes = |edit: fn(&mut Lab)| {
        let mut lab = loaded(0, &[1000]).group("roomy", 1, 1..=1, L);
        lab.run("a-0", &pod(1500).owned_by(Owner::DaemonSet));
        lab.run("a-0", &pod(1000).with(|x| x.priority = -100));
        edit(&mut lab);
        !lab.down_later().removed().is_empty()
    };
    assert!(!goes(|_| {}), "2500m of 4");
    assert!(
        goes(|lab| lab.down_policy().ignore_daemon_set_utilization = true),
        "1 of 2500m"
    );
    assert!(goes(|lab| lab
        .spec("a")
        .options
        .get_or_insert_default()
        .utilization_threshold = Some(0.625)));
    assert!(
        goes(|lab| lab.node("a-0").allocatable.extend([(GPU.into(), 1)])),
        "judged on GPUs alone"
    );
}

#[test]
fn a_decision_that_stops_early_removes_only_what_it_has_checked() {
    let mut lab = loaded(0, &[1000; 8]);
    lab.down_policy().unneeded_time_ms = 0;
    let (cluster, mut counts) = (lab.cluster(), Vec::new());
    for limit in (0..60_000).step_by(200) {
        let decision = scale_down_within(&cluster, &lab.situation, limit);
        contract::check_down(&cluster, &lab.situation, &decision);
        let removed = decision.removed().len();
        assert!(removed == 6 || decision.unseen(SubjectKind::Node) > 0);
        counts.push(removed);
    }
    counts.dedup();
    assert_eq!(counts, Vec::from_iter(0..=6));
}

#[test]
fn budgets_that_no_index_narrows_count_toward_the_work_limit() {
    let unseen = |operator: Operator| {
        let mut lab = Lab::new().group("a", 20, 1..=20, S);
        for index in 0..20 {
            lab.run(&format!("a-{index}"), &pod(100));
        }
        for index in 0..500 {
            let mut budget = budget(&index.to_string(), 0);
            let test = &mut budget.selector.as_mut().unwrap().requirements[0];
            test.set_operator(operator);
            lab.snapshot.budgets.push(budget);
        }
        let decision = plimsoll_engine::scale_down_within(&lab.cluster(), &lab.situation, 400_000);
        decision.unseen(SubjectKind::Node)
    };
    assert_eq!(unseen(Operator::In), 0);
    assert!(unseen(Operator::DoesNotExist) > 0);
}

/// The pods of `a-0` fit only if the larger is offered to `first-0` before `last-0`.
#[test]
fn a_node_does_not_lose_its_timer_by_having_one() {
    let mut lab = (Lab::new().group("first", 1, 0..=1, S).labelled(ZONE, "p"))
        .group("a", 1, 0..=1, S)
        .labelled("disk", "fast")
        .group("last", 1, 0..=1, (2000, 16 * GI))
        .labelled("disk", "fast")
        .labelled(ZONE, "q");
    lab.run("first-0", &pod(100).selects(ZONE, "p"));
    lab.run("a-0", &pod(1000));
    lab.run("a-0", &pod(800).selects("disk", "fast"));
    for _ in 0..3 {
        lab.run("last-0", &pod(300).selects(ZONE, "q"));
    }
    for _ in 0..10 {
        assert_eq!(lab.down().unneeded_nodes, ["a-0"]);
        lab.wait(MINUTE);
    }
    assert_eq!(lab.down().removed(), ["a-0"]);
}

/// The second pending pod may enter zone `p` only once the first is in `q`. Then `busy-0` has room.
#[test]
fn a_timer_draws_no_pending_pod_to_its_node() {
    let mut lab = (Lab::new().group("busy", 1, 1..=1, S).labelled(ZONE, "p"))
        .group("a", 1, 0..=1, S)
        .labelled(ZONE, "p")
        .group("tight", 1, 0..=1, (1000, 16 * GI))
        .labelled(ZONE, "q");
    let spread = pod(600).app("spread").spreads(ZONE);
    lab.run("busy-0", &pod(2000));
    lab.run("busy-0", &spread);
    for node in ["tight-0", "a-0", "a-0", "a-0", "a-0", "a-0"] {
        lab.run(node, &pod(100));
    }
    lab.pend(2, &spread);
    for _ in 0..3 {
        assert_eq!(lab.down().unneeded_nodes, ["a-0"]);
    }
}

#[test]
fn a_replacement_starts_no_delay_after_a_scale_up() {
    for (replacement, removed) in [("", 0), ("some", 1)] {
        for has_ended in [false, true] {
            let mut lab = loaded(1, &[3000, 0]).group("b", 0, 0..=5, S);
            lab.down();
            lab.wait(10 * MINUTE);
            let mut increase = lab.resize("b", 1);
            increase.replacement = replacement.into();
            match has_ended {
                true => lab.carry_out(increase),
                false => lab.situation.operations.push(increase),
            }
            assert_eq!(lab.down().removed().len(), removed);
        }
    }
}

#[test]
fn a_size_counts_as_put_back_only_under_the_leader_that_wrote_it() {
    for (next_leader, removed) in [(0, 0), (1, 1)] {
        let mut lab = loaded(1, &[3000, 0]);
        let decrease = lab.resize("a", 1);
        lab.end(decrease, Ending::Done);
        lab.spec("a").replicas = 1;
        lab.up();
        lab.situation.outcomes.clear();
        lab.situation.seed += next_leader;
        lab.spec("a").replicas = 2;
        lab.down_policy().unneeded_time_ms = 0;
        assert_eq!(lab.down().removed().len(), removed);
    }
}
