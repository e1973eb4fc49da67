//! What every decision must keep to: the shared rules, and one reason for each subject.

use plimsoll_proto::rules::{self, Commitments, Ledger, MachineState, Pace, When};
use plimsoll_proto::v1::*;
use plimsoll_proto::{Cluster, MAX_MEMORY_BYTES};

pub fn check_up(cluster: &Cluster, situation: &Situation, decision: &Decision) {
    let plan = decision.plan.as_ref().unwrap();
    assert!(plan.removals.is_empty() && decision.unneeded_nodes.is_empty());
    let mut ledger = Ledger::new(cluster, &situation.operations, situation.now_unix_ms);
    for step in &plan.resizes {
        let group = &cluster.groups()[&step.group];
        let (bounds, account) = ledger.open_account(group).unwrap();
        assert_eq!(step.from, account.size, "{step:?}");
        assert_ne!(step.from, step.to);
        if step.to > step.from {
            ledger.check_increase(group, step.to - step.from).unwrap();
            ledger.grow(group, step.to - step.from);
        } else {
            assert!(step.to >= bounds.min.max(account.alive), "{step:?}");
            ledger.lower(group, step.from - step.to);
        }
    }
    // Those on a node that the cloud is taking back are told of their room too.
    let reclaimed = cluster.nodes().values().filter(|node| node.terminating);
    let reclaimed = reclaimed.flat_map(|node| cluster.pods_on(&node.name));
    let told = reclaimed.filter(|pod| {
        decision
            .reasons
            .iter()
            .any(|x| x.subjects.contains(&pod.id))
    });
    let pods = cluster.unbound_pods().chain(told).map(|pod| &pod.id);
    check_answer(situation, decision, SubjectKind::Pod, pods.collect());
}

pub fn check_down(cluster: &Cluster, situation: &Situation, decision: &Decision) {
    let (plan, now) = (decision.plan.as_ref().unwrap(), situation.now_unix_ms);
    assert!(plan.resizes.is_empty());
    let (operations, started) = (&situation.operations, &situation.disruptions);
    let pace =
        Pace::new(cluster, started, now).with_work(operations, started, &situation.replacements);
    let mut commitments =
        Commitments::new(Ledger::new(cluster, operations, now), pace, operations, now);
    let machines = || {
        plan.removals
            .iter()
            .map(|x| &cluster.machines()[&x.machine])
    };
    for machine in machines() {
        let ledger = &commitments.ledger;
        assert!(
            !machine.deleting && !ledger.is_leaving(machine),
            "{machine:?}"
        );
        commitments.check_capacity(machine, When::Now).unwrap();
        let node = cluster.node_of(machine);
        rules::machine_veto(cluster, machine, node, now).unwrap();
        assert!(!node.is_some_and(|node| node.is_closed()));
        let (bounds, account) = ledger
            .open_account(cluster.group_of(machine).unwrap())
            .unwrap();
        let pods = match rules::machine_state(cluster, machine, now) {
            MachineState::Failed | MachineState::NeverJoined => Vec::new(),
            MachineState::Booting => {
                assert!(account.least > bounds.max);
                Vec::new()
            }
            _ => {
                assert!(cluster.scale_down_policy().enabled);
                rules::pods_to_evict(cluster, &machine.node, now).unwrap()
            }
        };
        commitments
            .check_drain(&[machine], &pods, When::Now)
            .unwrap();
        commitments.add_removal(machine, &pods, When::Now);
    }
    for step in &plan.replacements {
        let mut later = commitments.after_drains();
        for purchase in &step.purchases {
            let (group, nodes) = (
                &cluster.groups()[&purchase.group],
                purchase.to - purchase.from,
            );
            later.ledger.check_increase(group, nodes).unwrap();
            later.ledger.grow(group, nodes);
            later.ledger.count_on(&group.id, nodes);
        }
        let old = Vec::from_iter(step.machines.iter().map(|id| &cluster.machines()[id]));
        let pods = old
            .iter()
            .flat_map(|x| rules::pods_to_evict(cluster, &x.node, now).unwrap());
        later
            .check_drain(&old, &Vec::from_iter(pods), When::InOneMove)
            .unwrap();
        for machine in old {
            later.check_capacity(machine, When::InOneMove).unwrap();
            later.ledger.remove(machine);
        }
    }
    let ledger = &commitments.ledger;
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
