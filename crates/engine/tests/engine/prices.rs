//! The price expander, and the search for cheaper nodes.

use plimsoll_proto::rules::{check_room, pods_to_move};
use plimsoll_proto::v1::*;

use crate::bills;
use crate::lab::*;
use crate::properties::for_seeds;
use crate::random;
use crate::shapes::*;
use crate::tenants::buffer;

const X: Size = (16_000, 64 * GI);

/// Groups with their replicas, sizes, and prices in cents.
pub fn priced(groups: &[(&str, i32, Size, Option<i64>)]) -> Lab {
    let mut lab = Lab::new();
    for &(name, replicas, size, cents) in groups {
        lab = lab.group(name, replicas, 0..=100, size);
        lab.spec(name).hourly_price_micros = cents.map(|cents| cents * 10_000);
    }
    lab.up_policy().expanders = vec![Expander::Price.into()];
    lab.down_policy().consolidate = true;
    lab
}

fn bought(mut lab: Lab, pods: usize, shape: &Shape) -> Vec<String> {
    lab.pend(pods, shape);
    let decision = lab.up();
    lab.land(&decision);
    assert_eq!(
        lab.up().resizes(),
        NOTHING,
        "the first purchase was not enough"
    );
    decision.resizes()
}

pub fn replacement(decision: &Decision) -> String {
    let steps = decision.plan.iter().flat_map(|plan| &plan.replacements);
    steps
        .map(|step| plimsoll_proto::Step::Replacement(step).to_string())
        .collect()
}

#[test]
fn a_move_that_waits_for_a_rollout_says_so() {
    for (replicas, rollout, code) in [
        (1, "", ReasonCode::Parallelism),
        (1, "it rolls out", ReasonCode::GroupCannotShrink),
        (2, "it rolls out", ReasonCode::GroupCannotShrink),
    ] {
        let mut lab = priced(&[("dear", 1, S, Some(300)), ("cheap", 2, S, Some(100))]);
        for node in lab.snapshot.nodes.clone() {
            lab.run(&node.name, &pod(3000));
        }
        lab.spec("cheap").replicas = replicas;
        lab.spec("cheap").cannot_shrink = rollout.into();
        let decision = lab.down_later();
        assert_eq!(replacement(&decision), "");
        assert_eq!(decision.code("dear-0"), code);
    }
}

#[test]
fn booked_room_stops_a_move_but_neither_its_timer_nor_the_removal_of_a_spare() {
    let mut lab = priced(&[("dear", 1, S, Some(300)), ("cheap", 2, S, Some(100))]);
    let busy = lab.snapshot.nodes[0].name.clone();
    lab.run(&busy, &pod(3000));
    assert_eq!(replacement(&lab.down()), "");
    lab.snapshot.requests.push(CapacityRequest {
        id: "ns/gang".into(),
        pod_sets: vec![PodSet {
            pod: Some(pod(3500).with(|x| x.id = 999)),
            count: 1,
        }],
        booked_until_unix_ms: Some(lab.now() + 1000 * MINUTE),
        may_grow: true,
        ..CapacityRequest::default()
    });
    let held = lab.down_later();
    assert_eq!(replacement(&held), "");
    assert_eq!(held.removed().len(), 1);

    lab.snapshot.requests.clear();
    assert_ne!(replacement(&lab.down()), "");
}

/// Too many busy nodes for one search, each of which a cheap one could replace.
fn large_and_dear() -> Lab {
    let mut lab = priced(&[("dear", 60, S, Some(300)), ("cheap", 0, S, Some(100))]);
    for node in lab.snapshot.nodes.clone() {
        lab.run(&node.name, &pod(3000));
    }
    lab.down_policy().max_parallel_removals = 2;
    lab
}

#[test]
fn a_large_cluster_keeps_its_reasons_between_searches_and_moves_on_time() {
    let mut lab = large_and_dear();
    let (began, searched) = (lab.now(), lab.down());
    lab.wait(MINUTE);
    let recalled = lab.down();
    let words = |decision: &Decision| {
        let reasons = decision.reasons.iter();
        let said = reasons.flat_map(|x| {
            x.subjects
                .iter()
                .map(|name| format!("{name}: {}", x.message))
        });
        std::collections::BTreeSet::from_iter(said)
    };
    assert_eq!(words(&recalled), words(&searched));
    assert!(recalled.memory == searched.memory, "it has searched again");
    let mut decision = recalled;
    while replacement(&decision).is_empty() {
        lab.wait(decision.wake_unix_ms.unwrap() - lab.now());
        decision = lab.down();
        assert!(
            lab.now() <= began + 10 * MINUTE,
            "it has not moved in the unneeded time"
        );
    }
    assert_eq!(lab.now(), began + 10 * MINUTE);
}

#[test]
fn a_new_price_ends_the_pause_between_searches() {
    let mut lab = large_and_dear();
    let would_save = |decision: Decision| {
        decision
            .reasons
            .iter()
            .any(|x| x.message.contains("would save"))
    };
    assert!(would_save(lab.down()));
    // Bounds are not among the things that end the pause.
    lab.spec("cheap").bounds = None;
    assert!(would_save(lab.down()));
    lab.spec("cheap").hourly_price_micros = Some(9_000_000);
    assert!(!would_save(lab.down()));
}

#[test]
fn the_cheapest_mix_is_bought() {
    let lab = |large| priced(&[("large", 0, X, Some(large)), ("small", 0, S, Some(100))]);
    assert_eq!(bought(lab(500), 4, &pod(4000)), ["small=4"]);
    assert_eq!(bought(lab(350), 4, &pod(4000)), ["large=1"]);
    assert_eq!(bought(lab(350), 9, &pod(4000)), ["large=2", "small=1"]);
    assert_eq!(bought(lab(250), 7, &pod(4000)), ["large=2"]);
    assert_eq!(bought(lab(350), 201, &pod(4000)), ["large=50", "small=1"]);
}

#[test]
fn daemon_sets_and_limits_change_what_is_cheapest() {
    let lab = || priced(&[("large", 0, X, Some(450)), ("small", 0, S, Some(100))]);
    let mut with_agent = lab();
    with_agent.daemon_set(pod(1000));
    assert_eq!(bought(lab(), 15, &pod(1000)), ["small=4"]);
    assert_eq!(bought(with_agent, 15, &pod(1000)), ["large=1"]);
    let mut limited = lab();
    limited.limits().max_nodes = Some(2);
    assert_eq!(bought(limited, 5, &pod(4000)), ["large=1", "small=1"]);
}

#[test]
fn price_chains_with_priority() {
    for (chain, expected) in [
        ([Expander::Priority, Expander::Price], "b=1"),
        ([Expander::Price, Expander::Priority], "c=1"),
    ] {
        let mut lab = priced(&[
            ("a", 0, S, Some(100)),
            ("b", 0, S, Some(200)),
            ("c", 0, S, Some(100)),
            ("d", 0, S, Some(300)),
        ]);
        lab.up_policy().expanders = chain.map(Into::into).into();
        let rule = |priority, pattern: &str| PriorityRule {
            priority,
            patterns: vec![pattern.into()],
        };
        lab.up_policy().priorities = vec![rule(9, "b|d"), rule(5, "c"), rule(1, "a")];
        assert_eq!(bought(lab, 1, &pod(3000)), [expected]);
    }
}

#[test]
fn a_given_price_is_never_compared_with_an_estimate_nor_a_bad_one_taken_for_zero() {
    let mut lab = priced(&[
        ("bad", 0, S, None),
        ("estimated", 0, S, None),
        ("given", 1, X, Some(9000)),
    ]);
    lab.spec("bad").price_is_unreadable = true;
    lab.run("given-0", &pod(3000));
    assert_eq!(replacement(&lab.down_later()), "");
    assert_eq!(bought(lab.clone().full(), 1, &pod(3000)), ["given=2"]);
    lab.spec("given").hourly_price_micros = None;
    assert_eq!(
        replacement(&lab.down_later()),
        "replace given-0 with 1 of estimated"
    );
}

#[test]
fn a_busy_node_goes_if_its_pods_fit_elsewhere() {
    let mut lab = priced(&[("a", 2, X, Some(400))]);
    lab.run("a-0", &pod(9000));
    lab.run("a-1", &pod(1000).asks("memory", 40 * GI));
    lab.run("a-1", &pod(1000));
    assert_eq!(replacement(&lab.down_later()), "remove a-0");
    lab.down_policy().consolidate = false;
    assert_eq!(lab.down_later().code("a-0"), ReasonCode::Utilized);
}

#[test]
fn an_empty_node_is_used_before_one_is_bought() {
    let mut lab = priced(&[("a", 1, X, Some(400)), ("b", 1, S, Some(100))]);
    (0..2).for_each(|_| _ = lab.run("a-0", &pod(3000)));
    let decision = lab.down_later();
    assert_eq!(
        (replacement(&decision).as_str(), decision.removed()),
        ("replace a-0 with 1 of b", vec![])
    );
}

#[test]
fn a_spare_that_a_move_counts_on_loses_its_soft_taint_before_the_move() {
    let mut lab = priced(&[("a", 1, X, Some(400)), ("b", 1, S, Some(100))]);
    (0..2).for_each(|_| _ = lab.run("a-0", &pod(3000)));
    let decision = lab.down();
    assert!(decision.unneeded_nodes.is_empty() && decision.steered_nodes.is_empty());
}

/// Takes the move as asked for, with all its nodes there.
fn pursue(lab: &mut Lab, machine: &str) {
    let step = Replacement {
        machines: vec![machine.into()],
        ..Replacement::default()
    };
    let status = ReplacementStatus::new("r".into(), &step, &lab.cluster(), lab.now());
    lab.situation.replacements.push(status);
}

#[test]
fn a_move_whose_drain_would_never_start_is_withdrawn_at_once() {
    let mut refused = 0;
    for seed in 0..1500 {
        let (mut lab, mut dice) = (
            priced(&[("a", 4, X, Some(400))]),
            fastrand::Rng::with_seed(seed),
        );
        for node in ["a-0", "a-1", "a-2", "a-3"] {
            for app in std::iter::repeat_with(|| dice.i64(1..=5)).take(4) {
                let shape = pod(800 * app + 200).asks("memory", (3 * app % 5 + 1) * 3 * GI);
                let shape = shape.app(&format!("app{app}"));
                lab.run(node, &shape);
            }
        }
        pursue(&mut lab, "a-0");
        let cluster = lab.cluster();
        let pods = pods_to_move(&cluster, &["a-0"], lab.now()).unwrap();
        if check_room(&cluster, &["a-0"], &pods).is_err() {
            refused += 1;
            assert_eq!(lab.down().withdrawn_replacements.len(), 1, "seed {seed}");
        }
    }
    assert!(refused > 50);
}

#[test]
fn no_steered_node_loses_its_taint_during_a_move() {
    let mut lab = priced(&[("a", 4, S, Some(100))]);
    for (node, pods) in [("a-0", 26), ("a-1", 22), ("a-2", 24), ("a-3", 38)] {
        (0..pods).for_each(|_| _ = lab.run(node, &pod(100).asks("memory", 1 << 20)));
    }
    assert_eq!(lab.down().steered_nodes, ["a-1"]);
    pursue(&mut lab, "a-2");
    lab.node("a-2").cordoned = true;
    assert_eq!(lab.down().steered_nodes, ["a-1"]);
}

#[test]
fn hard_rules_between_pods_hold_on_the_new_nodes() {
    let mut lab = priced(&[("a", 2, X, Some(400)), ("b", 0, S, Some(100))]);
    let lonely = pod(500).app("web").avoids("web", "kubernetes.io/hostname");
    lab.run("a-0", &lonely);
    lab.run("a-1", &lonely);
    let step = lab.down_later().plan.unwrap().replacements.remove(0);
    assert_eq!((step.machines.len(), step.purchases[0].to), (2, 2));
}

#[test]
fn a_defeated_move_is_not_repeated_that_day() {
    let mut lab = priced(&[("a", 1, X, Some(400)), ("b", 0, S, Some(300))]);
    lab.run("a-0", &pod(3000));
    let step = lab.down_later().plan.unwrap().replacements.remove(0);
    lab.situation.replacements.push(ReplacementStatus {
        stage: ReplacementStage::GivenUp.into(),
        obstacle: Obstacle::NoRoom.into(),
        message: "no room".into(),
        ended_unix_ms: Some(lab.now()),
        ..ReplacementStatus::new("r".into(), &step, &lab.cluster(), lab.now())
    });
    lab.down();
    lab.situation.replacements.clear();
    lab.wait(23 * HOUR);
    assert_eq!(lab.down_later().code("a-0"), ReasonCode::NoRoomElsewhere);
    lab.wait(HOUR);
    assert_eq!(replacement(&lab.down_later()), "replace a-0 with 1 of b");
}

#[test]
fn a_node_is_replaced_though_the_best_move_keeps_changing() {
    let mut lab = priced(&[("a", 3, X, Some(400)), ("b", 0, S, Some(100))]);
    lab.run("a-0", &pod(3000));
    for minute in 0..30 {
        lab.snapshot.pods.truncate(1);
        lab.run("a-1", &pod([3000, 16_000][minute % 2]));
        lab.run("a-2", &pod([16_000, 3000][minute % 2]));
        if replacement(&lab.down()).contains("a-0") {
            return;
        }
        lab.wait(MINUTE);
    }
    panic!("a-0 could have gone for half an hour");
}

#[test]
fn on_any_cluster_a_replacement_saves_money_and_the_order_of_the_input_does_not_matter() {
    let mut steps = 0;
    for_seeds(200, |rng| {
        let mut lab = random::troubled(rng);
        lab.up_policy().expanders = vec![Expander::Price.into()];
        lab.down_policy().consolidate = true;
        for group in &mut lab.snapshot.groups {
            group.hourly_price_micros = Some(rng.i64(0..5_000_000));
        }
        let mut other = lab.clone();
        rng.shuffle(&mut other.snapshot.nodes);
        rng.shuffle(&mut other.snapshot.pods);
        rng.shuffle(&mut other.snapshot.shapes);
        assert_eq!(lab.up(), other.up());
        let (decision, cluster) = (lab.down_later(), lab.cluster());
        assert_eq!(decision, other.down_later());
        for step in decision.plan.unwrap().replacements {
            let price = |group: &str| cluster.groups()[group].hourly_price_micros();
            let old: i64 = step
                .machines
                .iter()
                .map(|x| price(&cluster.machines()[x].group))
                .sum();
            let new: i64 = step
                .purchases
                .iter()
                .map(|x| price(&x.group) * i64::from(x.to - x.from))
                .sum();
            assert!(
                old - new >= step.hourly_saving_micros && step.hourly_saving_micros >= old / 20
            );
            steps += 1;
        }
    });
    assert!(steps > 10, "{steps} show too little");
}

#[test]
fn consolidation_ends_near_the_floor() {
    let phases = bills::play(1, |lab| {
        lab.up_policy().expanders = vec![Expander::Price.into()];
        lab.down_policy().consolidate = true;
    });
    let sum = |part: fn(&bills::Phase) -> i64| phases.iter().map(part).sum::<i64>();
    assert!(sum(|x| x.bill) * 100 <= sum(|x| x.floor) * 112);
    assert!(sum(|x| x.evictions as i64) <= 280 && sum(|x| x.given_up as i64) <= 2);
}

/// A dear node, whose pod a cheap one could take.
fn dear() -> Lab {
    let mut lab = priced(&[("a", 1, X, Some(400)), ("b", 0, S, Some(100))]);
    lab.run("a-0", &pod(3000));
    lab
}

#[test]
fn a_moves_timer_runs_outside_a_window_so_that_a_short_one_is_enough() {
    let mut lab = dear();
    let opening = ((lab.now() / MINUTE + 60) % 1440) as i32;
    lab.snapshot.scaling_policies.push(ScalingPolicy {
        id: "ns/policy".into(),
        groups: vec!["a".into()],
        only: vec![TimeWindow {
            from_minute: opening,
            to_minute: opening + 5,
            ..TimeWindow::default()
        }],
        ..ScalingPolicy::default()
    });
    let shut = lab.down_later();
    assert_eq!(replacement(&shut), "");
    assert_eq!(shut.code("a-0"), ReasonCode::OutsideWindow);
    assert!(shut.reason("a-0").message.contains("would save"));
    lab.wait(shut.wake_unix_ms.unwrap() - lab.now());
    assert_eq!(replacement(&lab.down()), "replace a-0 with 1 of b");
}

/// The minute in which a node is first to go, if a protected pod runs on `a-0` for `length` minutes of
/// each `period`.
fn goes_beside_a_job(mut lab: Lab, cpu: i64, (length, period): (i64, i64)) -> Option<i64> {
    let job = (pod(cpu).app("tick").of("Job/default/tick"))
        .facts(|x| x.set_safe_to_evict(SafeToEvict::No));
    let others = lab.snapshot.pods.len();
    (0..40).find(|minute| {
        match (minute + period - 1) % period {
            0 => _ = lab.run("a-0", &job),
            phase if phase == length => lab.snapshot.pods.truncate(others),
            _ => {}
        }
        let plan = lab.down().plan;
        lab.wait(MINUTE);
        plan != Some(Plan::default())
    })
}

#[test]
fn timers_run_on_beside_a_short_job_and_the_node_goes_between_two_runs() {
    assert_eq!(goes_beside_a_job(dear(), 100, (1, 3)), Some(11));

    let mut several = priced(&[("a", 2, S, Some(300)), ("b", 0, L, Some(400))]);
    several.run("a-0", &pod(3000));
    several.run("a-1", &pod(3000));
    assert_eq!(goes_beside_a_job(several, 100, (1, 3)), Some(11));

    let mut underused = Lab::new().group("a", 2, 0..=9, S);
    underused.run("a-0", &pod(500));
    underused.run("a-1", &pod(3000));
    assert_eq!(goes_beside_a_job(underused, 100, (1, 3)), Some(11));
}

#[test]
fn a_timer_starts_again_after_a_long_job_or_one_that_needs_the_node() {
    assert_eq!(goes_beside_a_job(dear(), 100, (15, 60)), Some(26));
    assert_eq!(goes_beside_a_job(dear(), 8000, (1, 3)), None);
}

#[test]
fn no_move_undoes_the_priority_expander() {
    let moved = |chain: [Expander; 2], on_b: usize| {
        let mut lab = priced(&[("a", 1, S, Some(400)), ("b", on_b as i32, X, Some(100))]);
        lab.run("a-0", &pod(3000));
        (0..on_b).for_each(|_| _ = lab.run("b-0", &pod(9000)));
        lab.up_policy().expanders = chain.map(Into::into).into();
        lab.up_policy().priorities = vec![PriorityRule {
            priority: 9,
            patterns: vec!["^a$".into()],
        }];
        replacement(&lab.down_later())
    };
    use Expander::{Price, Priority};
    assert_eq!(moved([Priority, Price], 0), "");
    assert_eq!(moved([Priority, Price], 1), "");
    assert_eq!(moved([Price, Priority], 0), "replace a-0 with 1 of b");
    assert_eq!(moved([Price, Priority], 1), "remove a-0");
}

#[test]
fn a_move_takes_a_buffers_room_along() {
    for (cpu, expected) in [
        (1000, "replace a-0 with 1 of b"),
        (2000, "replace a-0 with 2 of b"),
        (5000, ""),
    ] {
        let mut lab = dear();
        buffer(&mut lab, "default/spare", pod(cpu).app("spare"), 1);
        assert_eq!(replacement(&lab.down_later()), expected);
    }
}

#[test]
fn mixes_that_lack_gpus_do_not_use_up_the_search() {
    let mut lab = priced(&[
        ("gpu2", 4, L, Some(900)),
        ("gpu8", 0, (32_000, 128 * GI), Some(3000)),
        ("large", 0, X, Some(360)),
        ("mid", 0, L, Some(200)),
        ("small", 0, S, Some(80)),
    ]);
    lab.declared("gpu8").capacity.insert(GPU.into(), 8);
    (lab.declared("gpu8").labels).insert("gpu".into(), "yes".into());
    lab.each_node("gpu2", |node| {
        node.labels.insert("gpu".into(), "yes".into());
        node.capacity.insert(GPU.into(), 2);
        node.allocatable.insert(GPU.into(), 2);
    });
    for node in ["gpu2-0", "gpu2-1", "gpu2-2", "gpu2-3"] {
        lab.run(
            node,
            &pod(3000).app("model").asks(GPU, 2).selects("gpu", "yes"),
        );
    }
    // These two need a second node.
    for node in ["gpu2-0", "gpu2-1"] {
        lab.run(node, &pod(500).avoids("web", HOST));
    }
    let step = lab.down_later().plan.unwrap().replacements.remove(0);
    assert_eq!(
        (step.machines.len(), step.hourly_saving_micros),
        (4, 5_200_000)
    );
}

#[test]
fn a_buffers_room_is_not_moved_to_nodes_that_must_yield_to_a_waiting_pod() {
    let mut lab = priced(&[("team", 1, S, Some(100))]).labelled("team", "yes");
    lab = lab.group("other", 1, 0..=9, S);
    lab.spec("other").hourly_price_micros = Some(1_000_000);
    lab.snapshot.quotas.push(Quota {
        id: "team".into(),
        selector: Some(LabelSelector {
            requirements: vec![one_of("team", &["yes"])],
        }),
        limits: [("nodes".into(), 1)].into(),
        ..Quota::default()
    });
    let member = pod(2500).selects("team", "yes");
    lab.run("team-0", &member);
    lab.pend(1, &member);
    buffer(&mut lab, "default/spare", pod(1000), 1);
    assert_eq!(lab.up().resizes(), NOTHING);
    assert_eq!(replacement(&lab.down_later()), "");
}
