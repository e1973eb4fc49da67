//! What every decision must keep to: the shared rules, and one reason for each subject.

use plimsoll_proto::rules::{self, Budgets, Ledger, MachineState};
use plimsoll_proto::v1::*;
use plimsoll_proto::{Cluster, MAX_MEMORY_BYTES};

pub fn check_up(cluster: &Cluster, situation: &Situation, decision: &Decision) {
    let plan = decision.plan.as_ref().unwrap();
    assert!(plan.removals.is_empty() && decision.unneeded_nodes.is_empty());
    let mut ledger = Ledger::new(cluster, &situation.operations);
    for step in &plan.resizes {
        let group = &cluster.groups()[&step.group];
        let (bounds, account) = ledger.open_account(group).unwrap();
        assert_eq!(step.from, account.size, "{step:?}");
        assert_ne!(step.from, step.to);
        if step.to > step.from {
            assert!(
                step.to - step.from <= ledger.headroom(group).nodes,
                "{step:?}"
            );
            ledger.grow(group, step.to - step.from);
        } else {
            assert!(step.to >= bounds.min.max(account.alive), "{step:?}");
            ledger.lower(group, step.from - step.to);
        }
    }
    let pods = cluster.unbound_pods().map(|pod| &pod.id);
    check_answer(situation, decision, SubjectKind::Pod, pods.collect());
}

pub fn check_down(cluster: &Cluster, situation: &Situation, decision: &Decision) {
    let (plan, now) = (decision.plan.as_ref().unwrap(), situation.now_unix_ms);
    assert!(plan.resizes.is_empty());
    let mut ledger = Ledger::new(cluster, &situation.operations);
    let mut budgets = Budgets::new(cluster, &situation.operations);
    let machines = || {
        plan.removals
            .iter()
            .map(|x| &cluster.machines()[&x.machine])
    };
    let (mut removals, mut drains) = (0, 0);
    for machine in machines() {
        assert!(
            !machine.deleting && !ledger.is_leaving(machine),
            "{machine:?}"
        );
        ledger.check_removal(machine).unwrap();
        let node = cluster.node_of(machine);
        rules::machine_veto(cluster, machine, node, now).unwrap();
        assert!(!node.is_some_and(|node| node.is_closed()));
        let (bounds, account) = ledger
            .open_account(cluster.group_of(machine).unwrap())
            .unwrap();
        match rules::machine_state(cluster, machine, now) {
            MachineState::Failed | MachineState::NeverJoined => {}
            MachineState::Booting => assert!(account.least > bounds.max),
            _ => {
                let pods = rules::pods_to_evict(cluster, &machine.node, now).unwrap();
                budgets.check(&pods).unwrap();
                rules::check_replicas(cluster, &pods, now).unwrap();
                (removals, drains) = (removals + 1, drains + i32::from(!pods.is_empty()));
                budgets.claim(pods);
                let policy = cluster.scale_down_policy();
                assert!(policy.enabled && removals <= policy.max_parallel_removals);
                assert!(drains <= policy.max_parallel_drains);
            }
        }
        ledger.remove(machine);
    }
    for machine in machines() {
        let api = cluster.group_of(machine).unwrap().api.as_ref().unwrap();
        let staying = cluster
            .members(&machine.group)
            .filter(|x| !ledger.is_leaving(x));
        // Those that a person has marked are drained in turn.
        let is_marked = |machine: &Machine| machine.mark() == DeleteMark::Person;
        let is_next =
            |x: &Machine| is_marked(x) && rules::pods_to_evict(cluster, &x.node, now).is_ok();
        let staying = staying.filter(|x| !(is_marked(machine) && is_next(x)));
        rules::rival_veto(api, machine, staying).unwrap();
    }
    check_answer(
        situation,
        decision,
        SubjectKind::Node,
        cluster.nodes().keys().collect(),
    );
}

fn check_answer(
    situation: &Situation,
    decision: &Decision,
    kind: SubjectKind,
    mut subjects: Vec<&String>,
) {
    assert!(decision.memory.len() <= MAX_MEMORY_BYTES);
    assert!(
        decision
            .wake_unix_ms
            .is_none_or(|wake| wake > situation.now_unix_ms)
    );
    for reason in &decision.reasons {
        assert!(!reason.message.is_empty() && reason.code() != ReasonCode::Unspecified);
        if let Some(until) = reason.until_unix_ms {
            assert!(
                decision.wake_unix_ms.is_some_and(|wake| wake <= until),
                "{reason:?}"
            );
        }
    }
    if decision
        .reasons
        .iter()
        .all(|x| x.code() != ReasonCode::Halted)
    {
        let reasons = decision
            .reasons
            .iter()
            .filter(|reason| reason.kind() == kind);
        let mut explained: Vec<&String> = reasons.flat_map(|reason| &reason.subjects).collect();
        explained.sort();
        subjects.sort();
        assert_eq!(explained, subjects);
    }
}
