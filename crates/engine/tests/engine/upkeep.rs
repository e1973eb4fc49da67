//! Drains, outdated and pinned nodes, spot shares, termination notices and dead zones.

use plimsoll_engine::try_drain;
use plimsoll_proto::v1::*;

use crate::lab::*;
use crate::shapes::*;

fn policy(lab: &mut Lab) -> &mut ScalingPolicy {
    let groups = lab.snapshot.groups.iter().map(|x| x.id.clone()).collect();
    lab.snapshot.scaling_policies.push_mut(ScalingPolicy {
        id: "ns/all".into(),
        groups,
        ..Default::default()
    })
}

/// Each replacement as `old -> group=size`.
fn replaced(decision: &Decision) -> Vec<String> {
    let steps = decision.plan.iter().flat_map(|plan| &plan.replacements);
    let bought = |x: &Replacement| {
        String::from_iter(
            x.purchases
                .iter()
                .map(|x| format!(" -> {}={}", x.group, x.to)),
        )
    };
    steps.map(|x| x.machines.join(",") + &bought(x)).collect()
}

fn ordered(order: DrainOrder) -> Lab {
    let mut lab = Lab::new().group("a", 2, 0..=5, S).full();
    lab.node("a-1").set_drain_order(order);
    lab
}

#[test]
fn a_drain_buys_only_what_the_pods_need_even_with_scale_down_off() {
    let mut lab = ordered(DrainOrder::Drain);
    lab.down_policy().enabled = false;
    assert_eq!(replaced(&lab.down()), ["a-1 -> a=3"]);
    lab.snapshot.pods.remove(0);
    assert_eq!(replaced(&lab.down()), ["a-1"]);
    lab.spec("a").bounds = Some(Bounds { min: 2, max: 5 });
    assert_eq!(replaced(&lab.down()), ["a-1 -> a=3"]);
}

#[test]
fn a_drain_in_a_full_group_buys_from_another() {
    let mut lab = ordered(DrainOrder::Drain).group("b", 0, 0..=5, S);
    lab.spec("a").bounds = Some(Bounds { min: 0, max: 2 });
    assert_eq!(replaced(&lab.down()), ["a-1 -> b=1"]);
}

#[test]
fn force_overrides_protections_and_never_a_budget() {
    for (order, expected) in [(DrainOrder::Drain, 0), (DrainOrder::Force, 1)] {
        let mut lab = ordered(order);
        lab.run(
            "a-1",
            &pod(0).facts(|x| x.set_safe_to_evict(SafeToEvict::No)),
        );
        assert_eq!(replaced(&lab.down()).len(), expected);
        lab.snapshot.budgets.push(budget("filler", 0));
        assert_eq!(replaced(&lab.down()), NOTHING);
    }
}

#[test]
fn a_preview_counts_each_drain_after_the_others() {
    let mut lab = Lab::new().group("a", 4, 0..=9, S);
    for node in ["a-0", "a-1", "a-2"] {
        lab.run(node, &pod(3000));
    }
    lab.run("a-2", &pod(0).owned_by(Owner::Unspecified));
    let nodes = ["a-0", "a-1", "a-2"].map(String::from);
    let previews = try_drain(
        lab.cluster().into(),
        lab.situation.clone(),
        &nodes,
        DrainOrder::Drain,
    );
    let told = previews.iter().map(|x| {
        (
            x.purchases.len(),
            x.pods.len(),
            x.obstacle.as_ref().map(Reason::code),
        )
    });
    assert_eq!(
        Vec::from_iter(told),
        [
            (0, 1, None),
            (1, 1, None),
            (0, 1, Some(ReasonCode::PodNotReplicated))
        ]
    );
}

#[test]
fn an_outdated_machine_is_replaced_only_if_a_policy_asks_and_its_group_does_not_roll() {
    let mut lab = Lab::new().group("a", 2, 2..=5, S).full();
    lab.machine("a-1").differs_in = "providerSpec.value.ami.id".into();
    assert_eq!(replaced(&lab.down()), NOTHING);
    policy(&mut lab).replace_outdated = true;
    assert_eq!(replaced(&lab.down()), ["a-1 -> a=3"]);
    lab.spec("a").rolls_by_itself = true;
    assert_eq!(replaced(&lab.down()), NOTHING);
}

#[test]
fn a_machine_that_differs_from_birth_is_not_replaced_again_and_again() {
    let mut lab = Lab::new().group("a", 1, 1..=5, S).full();
    policy(&mut lab).replace_outdated = true;
    lab.down();
    lab.wait(HOUR);
    let born = lab.now() - MINUTE;
    let machine = lab.machine("a-0");
    (machine.differs_in, machine.created_unix_ms) = ("providerSpec.value.tags".into(), born);
    assert_eq!(replaced(&lab.down()), NOTHING);
}

#[test]
fn an_overdue_node_is_closed_only_if_what_pins_it_will_end() {
    for (runs_to_an_end, closed) in [(true, &["a-0"][..]), (false, &[])] {
        let mut lab = Lab::new().group("a", 1, 1..=5, S);
        policy(&mut lab).max_node_age_ms = Some(HOUR);
        lab.run(
            "a-0",
            &pod(100).facts(|x| (x.do_not_disrupt, x.runs_to_an_end) = (true, runs_to_an_end)),
        );
        let decision = lab.down();
        assert_eq!(replaced(&decision), NOTHING);
        assert_eq!(decision.retiring_nodes, closed);
    }
}

#[test]
fn keep_holds_an_empty_and_overdue_node() {
    let mut lab = Lab::new()
        .group("a", 1, 0..=5, S)
        .labelled("app", "licensed");
    let policy = policy(&mut lab);
    (policy.keep, policy.max_node_age_ms) = (app("licensed"), Some(HOUR));
    let decision = lab.down_later();
    assert_eq!(
        (decision.code("a-0"), &decision.plan),
        (ReasonCode::NodeProtected, &Some(Plan::default()))
    );
}

#[test]
fn cheap_spot_nodes_are_bought_up_to_their_share() {
    let mut lab = Lab::new()
        .group("demand", 0, 0..=20, S)
        .group("spot", 0, 0..=20, S);
    lab.spec("spot").spot = true;
    lab.up_policy().expanders = vec![Expander::Price.into()];
    policy(&mut lab).max_spot_percent = Some(50);
    lab.pend(10, &pod(3000));
    assert_eq!(lab.up().resizes(), ["demand=5", "spot=5"]);
}

#[test]
fn a_termination_notice_buys_at_once_and_elsewhere() {
    let mut lab = Lab::new()
        .group("spot", 2, 0..=5, S)
        .group("other", 0, 0..=5, L);
    for node in ["spot-0", "spot-1"] {
        lab.run(node, &pod(3000).of("Deployment/default/web"));
    }
    assert_eq!(lab.up().resizes(), NOTHING);
    lab.node("spot-1").terminating = true;
    let decision = lab.up();
    assert_eq!(decision.resizes(), ["other=1"]);
    lab.land(&decision);
    assert_eq!(lab.up().resizes(), NOTHING);
    lab.play(40);
    assert_eq!(
        lab.replicas(),
        [2, 0],
        "a notice that comes to nothing keeps no room"
    );
}

#[test]
fn every_group_of_a_dead_zone_comes_last() {
    let lab = Lab::new()
        .group("a", 2, 0..=5, S)
        .labelled(ZONE, "x")
        .group("a2", 0, 0..=5, S)
        .labelled(ZONE, "x");
    let mut lab = lab.group("b", 3, 0..=5, L).labelled(ZONE, "y").full();
    lab.pend(1, &pod(3000));
    assert_ne!(lab.clone().up().resizes(), ["b=4"]);
    for node in ["a-0", "a-1"] {
        let now = lab.now();
        let node = lab.node(node);
        (node.ready, node.broke_down, node.ready_changed_unix_ms) = (false, true, now);
    }
    assert_eq!(lab.up().resizes(), ["b=4"]);
}
