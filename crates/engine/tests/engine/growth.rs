//! How far, and where, groups grow.

use plimsoll_engine::scale_up_within;
use plimsoll_proto::keys::{ACCELERATOR_LABEL, REMOVAL_TAINT};
use plimsoll_proto::v1::*;

use crate::contract;
use crate::lab::*;
use crate::shapes::*;

fn zones(replicas: i32, names: &[&str]) -> Lab {
    let add = |lab: Lab, name: &&str| lab.group(name, replicas, 1..=50, S).labelled(ZONE, name);
    names.iter().fold(Lab::new(), add)
}

#[test]
fn one_batch_stops_at_the_group_maximum() {
    let mut lab = Lab::new().group("a", 2, 0..=3, S);
    let web = pod(100).avoids("web", HOST);
    lab.run("a-0", &web);
    lab.run("a-1", &web);
    let last = lab.pend(3, &web);
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["a=3"]);
    assert_eq!(decision.count(SubjectKind::Pod, ReasonCode::NoGroupFits), 2);
    assert_eq!(
        decision.reason(&last).message,
        "no group can take the pod: a is at its maximum of 3"
    );
}

#[test]
fn the_ceiling_holds_across_groups_and_while_machines_boot() {
    let mut lab = Lab::new()
        .group("masters", 3, 0..=0, S)
        .group("a", 1, 1..=3, S);
    lab = lab.group("b", 2, 1..=3, S).group("c", 2, 1..=3, S).full();
    lab.spec("masters").bounds = None;
    lab.limits().max_nodes = Some(10);
    lab.pend(20, &pod(3000));
    lab.situation.seed = 1;
    let decision = lab.up();
    lab.land(&decision);
    assert_eq!(lab.replicas().iter().sum::<i32>(), 10);
    assert_eq!(lab.up().resizes(), NOTHING);
}

#[test]
fn core_and_gpu_limits_bind_only_the_groups_that_they_count() {
    let mut lab = Lab::new()
        .group("a", 0, 0..=9, S)
        .group("gpu", 0, 0..=9, S)
        .labelled(ACCELERATOR_LABEL, "t4");
    lab.declared("gpu").capacity.insert(GPU.into(), 2);
    lab.declared("gpu").taints.push(taint("gpu"));
    lab.limits().gpus.insert(
        "t4".into(),
        Range {
            min: 0,
            max: Some(5),
        },
    );
    lab.limits().cpu_millis = Some(Range {
        min: 0,
        max: Some(21_000),
    });
    lab.pend(9, &pod(3000).asks(GPU, 2).tolerates("gpu"));
    lab.pend(9, &pod(2500));
    assert_eq!(lab.up().resizes(), ["a=3", "gpu=2"]);
}

#[test]
fn balancing_respects_each_groups_maximum() {
    for seed in 0..4 {
        let mut lab = Lab::new()
            .group("a", 1, 1..=10, S)
            .group("b", 1, 1..=2, S)
            .full();
        (lab.up_policy().balance_similar_groups, lab.situation.seed) = (true, seed);
        lab.pend(6, &pod(3000));
        assert_eq!(lab.up().resizes(), ["a=6", "b=2"]);
    }
}

#[test]
fn only_similar_groups_are_balanced() {
    let sizes = |memory: i64, key: &str, ignored: &[&str]| {
        let lab = Lab::new().group("a", 1, 1..=9, S).labelled(key, "a");
        let mut lab = lab
            .group("b", 1, 1..=9, (4000, memory))
            .labelled(key, "b")
            .full();
        lab.up_policy().balance_similar_groups = true;
        lab.up_policy().balancing_ignored_labels = ignored.iter().map(|x| (*x).into()).collect();
        lab.pend(4, &pod(3000));
        lab.up().resizes()
    };
    assert_eq!(sizes(16 * GI + GI / 10, ZONE, &[]), ["a=3", "b=3"]);
    assert_eq!(sizes(17 * GI, ZONE, &[]), ["a=5"]);
    assert_eq!(sizes(16 * GI + 1000, "pool", &[]), ["a=5"]);
    assert_eq!(sizes(16 * GI, "pool", &["pool"]), ["a=3", "b=3"]);
}

#[test]
fn a_similar_group_that_the_pods_do_not_select_gets_no_share() {
    let mut lab = zones(1, &["a", "b"]).full();
    lab.up_policy().balance_similar_groups = true;
    lab.pend(4, &pod(3000).selects(ZONE, "b"));
    assert_eq!(lab.up().resizes(), ["b=5"]);
}

#[test]
fn a_group_below_its_minimum_grows() {
    let mut lab = Lab::new().group("a", 2, 6..=10, S).full();
    lab.pend(2, &pod(3000));
    assert_eq!(lab.up().resizes(), ["a=4"]);
    lab.up_policy().enforce_min_size = true;
    assert_eq!(lab.up().resizes(), ["a=6"]);
    lab.limits().max_nodes = Some(5);
    assert_eq!(lab.up().resizes(), ["a=5"]);
}

#[test]
fn each_expander_picks_its_group() {
    let grown = |expanders: &[Expander], priorities: &[(i64, &str)]| {
        let lab = Lab::new()
            .group("snug", 0, 0..=2, (3000, 2 * GI))
            .group("mid", 0, 0..=9, L);
        let mut lab =
            lab.group("huge", 0, 0..=9, (64_000, 256 * GI))
                .group("tiny", 0, 0..=9, (1000, GI));
        lab.up_policy().expanders = expanders.iter().map(|x| i32::from(*x)).collect();
        for (priority, pattern) in priorities {
            let rule = PriorityRule {
                priority: *priority,
                patterns: vec![(*pattern).into()],
            };
            lab.up_policy().priorities.push(rule);
        }
        lab.pend(4, &pod(3000));
        let steps = lab.up().plan.unwrap().resizes;
        steps
            .iter()
            .map(|x| format!("{}={}", x.group, x.to))
            .collect::<Vec<_>>()
    };
    use Expander::*;
    assert_eq!(grown(&[LeastWaste], &[]), ["snug=2", "mid=1"]);
    assert_eq!(grown(&[LeastNodes], &[]), ["huge=1"]);
    assert_eq!(grown(&[MostPods, LeastWaste], &[]), ["mid=2"]);
    assert_eq!(
        grown(
            &[Priority],
            &[(20, "nu"), (10, "^hu"), (30, "tiny"), (40, "(")]
        ),
        ["snug=2", "huge=1"]
    );
    assert_eq!(
        grown(&[Priority, LeastNodes], &[(-2, "mid"), (5, "none")]),
        ["huge=1"]
    );
}

#[test]
fn the_seed_decides_a_tie() {
    let mut lab = Lab::new().group("a", 0, 0..=9, S).group("b", 0, 0..=9, L);
    lab.up_policy().expanders = vec![Expander::Random.into()];
    lab.pend(1, &pod(3000));
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..20 {
        lab.situation.seed = seed;
        seen.extend(lab.up().resizes());
    }
    assert_eq!(Vec::from_iter(seen), ["a=1", "b=1"]);
}

#[test]
fn zone_spread_is_served_in_one_decision() {
    let mut lab = zones(1, &["a", "b"]).full();
    lab.pend(8, &pod(3000).spreads(ZONE));
    assert_eq!(lab.up().resizes(), ["a=5", "b=5"]);
}

#[test]
fn small_spread_pods_fill_each_new_node_before_the_next_is_bought() {
    let mut lab = zones(1, &["a", "b", "c"]).full();
    lab.pend(60, &pod(400).spreads(ZONE));
    assert_eq!(lab.up().resizes(), ["a=3", "b=3", "c=3"]);
}

#[test]
fn combined_spread_constraints_buy_no_more_than_they_need() {
    let mut lab = zones(1, &["a", "b", "c"]);
    let web = pod(3000).spreads(ZONE).spreads(HOST);
    for node in ["a-0", "b-0", "c-0"] {
        lab.run(node, &web);
    }
    lab.pend(27, &web);
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["a=10", "b=10", "c=10"]);
    lab.land(&decision);
    for machine in lab.snapshot.machines.clone().iter().skip(3) {
        assert_eq!(lab.up().resizes(), NOTHING);
        lab.join(&machine.id);
        lab.schedule();
    }
}

#[test]
fn a_full_zone_that_cannot_grow_stops_the_others() {
    let mut lab = zones(1, &["a", "b"]).full();
    lab.spec("b").bounds = Some(Bounds { min: 1, max: 2 });
    lab.pend(8, &pod(3000).spreads(ZONE));
    assert_eq!(lab.up().resizes(), ["a=3", "b=2"]);
}

#[test]
fn pods_that_follow_pending_pods_are_bought_for_together() {
    let mut lab = zones(1, &["a", "b"]).full();
    lab.pend(1, &pod(3000).follows("db", ZONE));
    lab.pend(1, &pod(2000).app("db").selects(ZONE, "b"));
    assert_eq!(lab.up().resizes(), ["b=3"]);
}

#[test]
fn attach_limits_are_counted() {
    let mut lab = Lab::new().group("a", 1, 1..=5, S);
    lab.each_node("a", |node| node.volume_limits.extend([("ebs".into(), 25)]));
    for index in 0..60 {
        let pod = lab.run(
            if index < 20 { "a-0" } else { "" },
            &pod(1).asks("memory", 1),
        );
        pod.attachments.push(Attachment {
            driver: "ebs".into(),
            volume: index.to_string(),
            ..Attachment::default()
        });
    }
    assert_eq!(lab.up().resizes(), ["a=3"]);
}

#[test]
fn only_a_pod_that_may_preempt_counts_on_expendable_room() {
    for (never_preempts, expected) in [(true, &["a=2"][..]), (false, &[])] {
        let mut lab = Lab::new().group("a", 1, 1..=3, S);
        lab.run("a-0", &pod(3000).with(|x| x.priority = -100));
        lab.pend(1, &pod(3000).with(|x| x.never_preempts = never_preempts));
        assert_eq!(lab.up().resizes(), expected);
    }
}

#[test]
fn a_pod_does_not_count_on_preempting_the_pods_that_it_must_be_near() {
    for (cpu, expected) in [(3000, &["a=2"][..]), (500, &[])] {
        let mut lab = zones(1, &["a"]);
        lab.run("a-0", &pod(3000).app("db").with(|x| x.priority = -100));
        lab.pend(1, &pod(cpu).follows("db", ZONE));
        assert_eq!(lab.up().resizes(), expected);
    }
}

#[test]
fn a_nominated_pod_holds_its_room() {
    let mut lab = Lab::new().group("a", 1, 1..=3, S);
    lab.run("a-0", &pod(3000)).set_state(PodState::Nominated);
    lab.pend(1, &pod(2000));
    assert_eq!(lab.up().resizes(), ["a=2"]);
}

#[test]
fn under_a_limit_the_highest_priority_is_served() {
    let mut lab = Lab::new().group("a", 0, 0..=1, S);
    lab.pend(1, &pod(4000));
    let urgent = lab.pend(1, &pod(3000).with(|x| x.priority = 100));
    assert_eq!(lab.up().code(&urgent), ReasonCode::ScalingUp);
}

#[test]
fn a_young_pod_waits_for_the_longer_of_the_two_delays() {
    let mut lab = Lab::new().group("a", 0, 0..=5, S);
    lab.up_policy().new_pod_delay_ms = 5 * MINUTE;
    lab.pend(1, &pod(3000).with(|x| x.scale_up_delay_ms = MINUTE));
    lab.pend(1, &pod(3000).with(|x| x.scale_up_delay_ms = 7 * MINUTE));
    assert_eq!(lab.up().wake_unix_ms, Some(lab.now() + 5 * MINUTE));
    lab.wait(5 * MINUTE);
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["a=1"]);
    assert_eq!(decision.wake_unix_ms, Some(lab.now() + 2 * MINUTE));
}

#[test]
fn a_draining_node_is_no_room_and_its_pods_buy_nothing() {
    let mut lab = Lab::new().group("a", 2, 1..=5, S);
    lab.run("a-0", &pod(4000));
    lab.run("a-1", &pod(1500));
    lab.start_removal("a-1");
    assert_eq!(lab.up().resizes(), NOTHING);
    lab.pend(1, &pod(3000));
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["a=3"]);
    lab.land(&decision);
    assert_eq!(lab.up().resizes(), NOTHING);
}

#[test]
fn a_machine_that_is_gone_before_its_decrement_shows_is_not_expected_back() {
    let mut lab = Lab::new()
        .group("a", 2, 0..=5, S)
        .group("b", 0, 0..=5, L)
        .full();
    lab.start_removal("a-1");
    (
        lab.situation.operations[0].from,
        lab.situation.operations[0].to,
    ) = (Some(2), Some(1));
    lab.machine("a-1").deleting = true;
    let waiting = lab.pend(1, &pod(3000));
    assert_eq!(lab.up().code(&waiting), ReasonCode::ScalingUp);
}

#[test]
fn a_resize_in_flight_is_room_unless_its_fate_is_unknown() {
    let mut lab = Lab::new()
        .group("a", 1, 1..=9, S)
        .group("b", 0, 0..=9, L)
        .full();
    let resize = lab.resize("a", 3);
    lab.situation.operations.push(resize);
    lab.pend(2, &pod(3000));
    assert_eq!(lab.up().resizes(), NOTHING);
    lab.pend(1, &pod(3000));
    assert_eq!(lab.up().resizes(), ["a=4"]);
    lab.situation.operations[0].set_phase(Phase::Unsettled);
    assert_eq!(lab.up().resizes(), ["b=2"]);
}

#[test]
fn no_stage_of_joining_buys_a_second_node() {
    let mut lab = Lab::new().group("a", 1, 1..=5, S).full();
    lab.pend(1, &pod(3000));
    lab.spec("a").replicas = 2;
    assert_eq!(lab.up().resizes(), NOTHING, "no Machine yet");
    lab.boot("a");
    assert_eq!(lab.up().resizes(), NOTHING, "booting");
    let node = lab.join("a-1");
    (node.ready, node.allocatable) = (false, Default::default());
    assert_eq!(lab.up().resizes(), NOTHING, "starting");
    lab.machine("a-1").node.clear();
    assert_eq!(lab.up().resizes(), NOTHING, "the Node is not linked");
    lab.machine("a-1").node = "unseen".into();
    assert_eq!(
        lab.up().resizes(),
        NOTHING,
        "the Node is not in the snapshot"
    );
}

#[test]
fn a_node_left_closed_is_room_unless_a_person_cordoned_it() {
    for (cordon_is_ours, expected) in [(true, &[][..]), (false, &["a=2"])] {
        let mut lab = Lab::new().group("a", 1, 0..=5, S);
        let node = lab.node("a-0");
        (node.claimed, node.cordoned, node.cordon_is_ours) = (true, true, cordon_is_ours);
        node.taints = vec![
            taint(REMOVAL_TAINT),
            taint("node.kubernetes.io/unschedulable"),
        ];
        assert_eq!(lab.down_later().removed(), NOTHING);
        lab.pend(1, &pod(3000));
        assert_eq!(lab.up().resizes(), expected);
    }
}

#[test]
fn one_step_is_capped() {
    let mut lab = Lab::new().group("a", 0, 0..=9, S);
    lab.up_policy().max_nodes_per_scale_up = 2;
    lab.pend(3, &pod(3000));
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["a=2"]);
    lab.land(&decision);
    assert_eq!(lab.up().resizes(), ["a=3"]);
}

#[test]
fn a_decision_that_stops_early_never_buys_too_much() {
    let mut lab = Lab::new().group("a", 20, 1..=99, S);
    lab.pend(30, &pod(3000));
    let (cluster, mut sizes) = (lab.cluster(), Vec::new());
    for limit in (0..120_000).step_by(200) {
        let decision = scale_up_within(&cluster, &lab.situation, limit);
        contract::check_up(&cluster, &lab.situation, &decision);
        let added = decision
            .plan
            .as_ref()
            .unwrap()
            .resizes
            .first()
            .map_or(0, |x| x.to - 20);
        let count = |code| decision.count(SubjectKind::Pod, code) as i32;
        assert_eq!(
            count(ReasonCode::FitsExistingNode) + added + decision.unseen(SubjectKind::Pod) as i32,
            30
        );
        assert!(added == 0 || count(ReasonCode::FitsExistingNode) == 20);
        sizes.push(added);
    }
    sizes.dedup();
    assert_eq!(sizes, Vec::from_iter(0..=10));
}

#[test]
fn balancing_does_not_crowd_out_the_pods_that_only_one_group_can_take() {
    for seed in 0..4 {
        let mut lab = zones(1, &["a", "b"]).full();
        lab.spec("b").bounds = Some(Bounds { min: 1, max: 3 });
        (lab.up_policy().balance_similar_groups, lab.situation.seed) = (true, seed);
        lab.pend(4, &pod(3000));
        lab.pend(2, &pod(3000).selects(ZONE, "b"));
        assert_eq!(lab.up().resizes(), ["a=5", "b=3"]);
    }
}

#[test]
fn many_distinct_selectors_do_not_use_up_the_work_before_anything_is_bought() {
    let mut lab = Lab::new()
        .group("a", 100, 1..=100, S)
        .group("b", 0, 0..=99, S)
        .labelled("pool", "b");
    let mut indexed = lab.clone();
    for index in (0..600).map(|index| index.to_string()) {
        lab.pend(1, &pod(100).selects_either("pool", "b", &index));
        indexed.pend(1, &pod(100).selects("pool", "b").tolerates(&index));
    }
    for (lab, is_all_served) in [(lab, false), (indexed, true)] {
        let decision = scale_up_within(&lab.cluster(), &lab.situation, 4_000_000);
        let served = decision.count(SubjectKind::Pod, ReasonCode::ScalingUp);
        assert!(
            served >= 256 && (served == 600) == is_all_served,
            "{served}"
        );
    }
}

#[test]
fn a_nomination_for_a_node_that_cannot_take_the_pod_means_nothing() {
    for (node, is_cordoned, expected) in [
        ("a-0", false, &[][..]),
        ("a-0", true, &["a=2"]),
        ("gone", false, &["a=2"]),
    ] {
        let mut lab = Lab::new().group("a", 1, 1..=3, S).full();
        lab.node("a-0").cordoned = is_cordoned;
        lab.run(node, &pod(3000)).set_state(PodState::Nominated);
        assert_eq!(lab.up().resizes(), expected, "{node}");
    }
}

#[test]
fn a_daemon_set_that_the_pods_would_preempt_takes_no_room() {
    for (daemon, (cpu, priority, never_preempts), expected) in [
        (-500, (1000, 0, false), &["a=1"][..]),
        (-1, (1000, 0, false), &["a=1"]),
        (-500, (1000, 0, true), &["a=4"]),
        (0, (2000, 0, false), &[]),
        (0, (2000, 100, false), &["a=2"]),
        // These fit beside it, so it keeps its room.
        (0, (1000, 100, false), &["a=4"]),
    ] {
        let mut lab = Lab::new().group("a", 0, 0..=9, S);
        lab.daemon_set(pod(3000).with(|x| x.priority = daemon));
        let shape = pod(cpu).with(|x| (x.priority, x.never_preempts) = (priority, never_preempts));
        lab.pend(4, &shape);
        assert_eq!(lab.up().resizes(), expected, "{daemon} {cpu} {priority}");
    }
}

#[test]
fn a_booting_node_of_unknown_size_holds_growth_under_a_core_limit_until_it_fails() {
    let mut lab = Lab::new().group("a", 1, 1..=9, S).full();
    lab = lab.group("unknown", 0, 0..=9, L);
    lab.declared("unknown").capacity.clear();
    lab.spec("unknown").replicas = 1;
    let waiting = lab.pend(1, &pod(3000));
    assert_eq!(lab.clone().up().resizes(), ["a=2"]);
    lab.limits().cpu_millis = Some(Range {
        min: 0,
        max: Some(12_000),
    });
    assert_eq!(lab.up().resizes(), NOTHING);
    let machine = lab.boot("unknown");
    let decision = lab.up();
    assert!(
        decision
            .reason(&waiting)
            .message
            .contains("of unknown size")
    );
    lab.wait(HOUR);
    assert_eq!(lab.up().resizes(), NOTHING, "it may yet join");
    let findings = plimsoll_proto::rules::findings(&lab.cluster(), lab.now());
    assert!(findings.iter().any(|x| x.code == "unknown-size"));
    lab.fail(&machine);
    assert_eq!(lab.up().resizes(), ["a=2"]);
}
