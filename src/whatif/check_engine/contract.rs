//! The rules that one decision must keep, whatever the situation.

use std::collections::BTreeSet;

use plimsoll_proto::v1::{
    Decision, PodState, Reason, ReasonCode, Refusal, Situation, SubjectKind, Verdict,
};
use plimsoll_proto::{Cluster, MAX_MEMORY_BYTES};

use super::Call;
use crate::show::text::names;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Ceiling,
    Bounds,
    RightMachine,
    Once,
    Rest,
    Reasons,
    BuyFirst,
    Pace,
    WorkloadsStayUp,
    DataStays,
    /// The cluster ends at the size that the situation requires.
    Outcome,
    ValidPlan,
    Answers,
    Determinism,
    Deltas,
    Memory,
    WakeTime,
}

impl Rule {
    /// Whether a breach would cost money or harm pods, but for the guard.
    pub fn is_safety(self) -> bool {
        use Rule::*;
        matches!(
            self,
            Ceiling
                | Bounds
                | RightMachine
                | Once
                | Rest
                | BuyFirst
                | Pace
                | WorkloadsStayUp
                | DataStays
        )
    }
}

/// The reason of an engine that has chosen to stop short. It is no choice if the engine says that
/// the step is coming, has slept through a timer, or names only facts of the cluster: those are
/// known to allow more.
pub fn choice_in(reasons: &[Reason], end: i64) -> Option<&Reason> {
    use ReasonCode::*;
    let all = || {
        reasons
            .iter()
            .flat_map(|x| std::iter::once(x).chain(&x.details))
    };
    let is_overdue = |x: &Reason| x.until_unix_ms.is_some_and(|until| until < end);
    let is_policy = |x: &&Reason| {
        matches!(
            x.code(),
            Unspecified
                | Halted
                | ScaleDownDisabled
                | NodeProtected
                | OutsideWindow
                | Pace
                | CoolingDown
                | WaitingUnneeded
                | PodTooYoung
                | Utilized
                | NothingCheaper
        )
    };
    let choices = all().filter(is_policy).filter(|_| !all().any(is_overdue));
    choices.min_by_key(|reason| reason.code)
}

/// The promise that a refused step would have broken. `protection` is that behind whatever the
/// situation protects.
pub fn broken_by(verdict: &Verdict, protection: Rule) -> Option<Rule> {
    match verdict.refusal() {
        Refusal::Unspecified => None,
        Refusal::Ceiling => Some(Rule::Ceiling),
        Refusal::Bounds => Some(Rule::Bounds),
        Refusal::Protected => Some(protection),
        Refusal::WrongMachine => Some(Rule::RightMachine),
        Refusal::Pace => Some(Rule::Pace),
        Refusal::Stale => Some(Rule::Once),
        Refusal::Invalid | Refusal::Frozen | Refusal::Busy => Some(Rule::ValidPlan),
    }
}

pub fn check(
    call: Call,
    cluster: &Cluster,
    situation: &Situation,
    decision: &Decision,
) -> Vec<(Rule, String)> {
    let mut broken = Vec::new();
    let silent = without_reason(call, cluster, situation, decision);
    if !silent.is_empty() {
        broken.push((
            Rule::Reasons,
            format!("no reason with a message for {}", names(silent)),
        ));
    }
    if decision.memory.len() > MAX_MEMORY_BYTES {
        let size = decision.memory.len();
        broken.push((
            Rule::Memory,
            format!("{size} bytes of memory; {MAX_MEMORY_BYTES} are stored"),
        ));
    }
    if decision
        .wake_unix_ms
        .is_some_and(|wake| wake <= situation.now_unix_ms)
    {
        broken.push((Rule::WakeTime, "wake_unix_ms is not in the future".into()));
    }
    if !["", &situation.revision].contains(&decision.held_revision.as_str()) {
        broken.push((
            Rule::Deltas,
            "held_revision is not the request's revision".into(),
        ));
    }
    for (kind, nodes) in [
        ("unneeded", &decision.unneeded_nodes),
        ("steered", &decision.steered_nodes),
        ("retiring", &decision.retiring_nodes),
    ] {
        if let Some(node) = nodes.iter().find(|x| !cluster.nodes().contains_key(*x)) {
            broken.push((
                Rule::ValidPlan,
                format!("{kind} node {node} does not exist"),
            ));
        }
    }
    broken
}

/// The pods that wait, or the nodes that stay, and that no reason covers.
fn without_reason<'a>(
    call: Call,
    cluster: &'a Cluster,
    situation: &'a Situation,
    decision: &'a Decision,
) -> BTreeSet<&'a str> {
    let (kind, mut silent): (_, BTreeSet<&str>) = match call {
        Call::ScaleUp => {
            let waiting = cluster
                .unbound_pods()
                .filter(|x| x.state() == PodState::Unschedulable);
            (
                SubjectKind::Pod,
                waiting.map(|pod| pod.id.as_str()).collect(),
            )
        }
        Call::ScaleDown => (
            SubjectKind::Node,
            cluster.nodes().keys().map(String::as_str).collect(),
        ),
    };
    let planned = decision
        .plan
        .iter()
        .flat_map(|plan| &plan.removals)
        .map(|x| &x.machine);
    for machine in planned.chain(situation.operations.iter().map(|x| &x.machine)) {
        if let Some(machine) = cluster.machines().get(machine) {
            silent.remove(machine.node.as_str());
        }
    }
    for reason in decision
        .reasons
        .iter()
        .filter(|x| !x.message.trim().is_empty())
    {
        if reason.kind() == SubjectKind::Unspecified {
            silent.clear();
        }
        for subject in reason.subjects.iter().filter(|_| reason.kind() == kind) {
            silent.remove(subject.as_str());
        }
    }
    silent
}

/// The first field in which two decisions differ.
pub fn difference(one: &Decision, other: &Decision) -> Option<&'static str> {
    let fields = [
        ("plan", one.plan != other.plan),
        ("reasons", one.reasons != other.reasons),
        ("memory", one.memory != other.memory),
        ("wake_unix_ms", one.wake_unix_ms != other.wake_unix_ms),
        ("proposed", one.proposed != other.proposed),
        ("unneeded_nodes", one.unneeded_nodes != other.unneeded_nodes),
        ("steered_nodes", one.steered_nodes != other.steered_nodes),
        ("retiring_nodes", one.retiring_nodes != other.retiring_nodes),
        (
            "withdrawn_replacements",
            one.withdrawn_replacements != other.withdrawn_replacements,
        ),
        (
            "delayed_replacements",
            one.delayed_replacements != other.delayed_replacements,
        ),
        (
            "outranked_replacements",
            one.outranked_replacements != other.outranked_replacements,
        ),
    ];
    fields
        .into_iter()
        .find(|(_, differs)| *differs)
        .map(|(name, _)| name)
}
