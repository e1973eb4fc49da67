//! Putting a plan to the guard, and starting what passes.

use std::sync::Arc;

use plimsoll_proto::v1::{
    DecisionSummary, Operation, Plan, Refusal, Replacement, ReplacementStatus, Verdict,
};
use plimsoll_proto::words::brief;
use plimsoll_proto::{Cluster, Step};
use tokio::time::Instant;

use crate::guard::{self, Context};
use crate::observe::{Notice, keep_latest, trace};
use crate::ops::{Executor, Order, Removal, Victim, start_removals, start_resize};
use crate::state::{Hold, InFlight, Term};

/// Where a plan comes from.
pub(crate) struct PlanSource {
    pub name: &'static str,
    pub from_operator: bool,
    /// When the unschedulable pods behind it were first seen.
    pub demand_seen: Option<Instant>,
    pub trace: opentelemetry::Context,
}

pub(crate) enum Admission {
    /// Each resize and removal that was accepted is in flight.
    Started(Vec<Verdict>),
    /// The plan was judged, and nothing started.
    Held(Hold, Vec<Verdict>),
    /// The snapshot is stale, or lacks the term's writes. The plan was not judged.
    NotCurrent,
}

/// Puts a plan to the guard, and starts the resizes and removals that pass. The state stays locked
/// throughout, so two plans never share room, and what `note` adds to it reaches the journal together
/// with the operations.
pub(crate) fn admit(
    executor: &Executor,
    plan: &Plan,
    source: &PlanSource,
    note: impl FnOnce(&mut InFlight, &[Verdict]),
) -> Admission {
    let (term, process) = (&executor.term, &executor.term.process);
    if process.view.staleness().is_some() {
        return Admission::NotCurrent;
    }
    term.with_state(|in_flight, cluster| {
        if !in_flight.is_shown_by(cluster) {
            return Admission::NotCurrent;
        }
        let now = process.now();
        let mut verdicts = review(in_flight, cluster, plan, source, now);
        if let Some(hold) = term.hold(in_flight) {
            return Admission::Held(hold, verdicts);
        }
        for (step, verdict) in plan.judged(&mut verdicts).filter(|(_, x)| x.is_accepted()) {
            let id = term.fresh_id();
            if let Step::Removal(removal) = step {
                for open in &mut in_flight.open_replacements {
                    let (status, operations) = (&mut open.status, &in_flight.operations);
                    guard::note_removal(status, cluster, operations, &removal.machine, now);
                }
            }
            if let Step::Replacement(step) = step {
                verdict.operation.clone_from(&id);
                begin_replacement(executor, in_flight, cluster, step, id, source);
            } else if let Some(operation) = step.operation(id.clone(), cluster.machines(), now)
                && launch(
                    executor,
                    in_flight,
                    cluster,
                    (operation, step.pods()),
                    source,
                )
            {
                verdict.operation = id;
            }
        }
        note(in_flight, &verdicts);
        Admission::Started(verdicts)
    })
}

/// Each purchase saves the journal, and with it the replacement, before it writes.
fn begin_replacement(
    executor: &Executor,
    in_flight: &mut InFlight,
    cluster: &Cluster,
    step: &Replacement,
    id: String,
    source: &PlanSource,
) {
    let (term, now) = (&executor.term, executor.term.process.now());
    for purchase in &step.purchases {
        if let Some(mut operation) =
            Step::Resize(purchase).operation(term.fresh_id(), cluster.machines(), now)
        {
            operation.replacement.clone_from(&id);
            launch(
                executor,
                in_flight,
                cluster,
                (operation, &purchase.pods),
                source,
            );
        }
    }
    let status = ReplacementStatus {
        traceparent: trace::traceparent(&source.trace),
        ..ReplacementStatus::new(id, step, cluster, now)
    };
    in_flight.open_replacements.push(status.into());
    if step.purchases.is_empty() {
        term.save_soon();
    }
    term.wake.notify_one();
}

/// Starts a new operation for these pods, and tells whether it is in flight.
pub(super) fn launch(
    executor: &Executor,
    in_flight: &mut InFlight,
    cluster: &Cluster,
    (operation, pods): (Operation, &[String]),
    source: &PlanSource,
) -> bool {
    let stamp = operation.id.clone();
    let started = start(executor, cluster, operation, stamp, source);
    started
        .map(|operation| announce(&executor.term, in_flight, cluster, operation, pods))
        .is_some()
}

pub(super) fn announce(
    term: &Term,
    in_flight: &mut InFlight,
    cluster: &Cluster,
    operation: Operation,
    pods: &[String],
) {
    term.history.started(cluster, &operation, pods);
    in_flight.recent_drains.note_start(cluster, &operation);
    term.process
        .observer
        .tell(Notice::Started(Arc::new(operation.clone())));
    in_flight.operations.push(operation);
}

/// Starts the work of a resize or a removal. The caller puts the result in flight before it unlocks.
/// A removal writes `stamp` on its node and its Machine.
pub(super) fn start(
    executor: &Executor,
    cluster: &Cluster,
    mut operation: Operation,
    stamp: String,
    source: &PlanSource,
) -> Option<Operation> {
    operation.traceparent = trace::traceparent(&source.trace);
    let (term, id) = (&executor.term, operation.id.clone());
    if operation.is_removal() {
        let machine = cluster.machines().get(&operation.machine)?;
        let victim = Victim::new(cluster, machine, id, stamp, term.process.now())?;
        let removal = Removal::new(&operation, victim, &source.trace);
        start_removals(executor, vec![removal], Order::AllAtOnce);
    } else {
        let group = cluster.groups().get(&operation.group)?.clone();
        start_resize(
            executor,
            cluster,
            &operation,
            group,
            &source.trace,
            source.demand_seen,
        );
    }
    Some(operation)
}

/// Logs a judged plan, and keeps it for those who ask.
pub(crate) fn publish(term: &Term, source: &PlanSource, mut plan: Plan, verdicts: &[Verdict]) {
    const SHOWN: usize = 100;
    let traceparent = trace::traceparent(&source.trace);
    let trace_id = trace::id_of(&traceparent);
    for (step, verdict) in plan.judged(verdicts).take(SHOWN) {
        let (source, why, step) = (source.name, brief(step.why(), 400), &verdict.step);
        match verdict.refusal() {
            Refusal::Unspecified if verdict.operation.is_empty() => {
                tracing::info!(source, trace_id, why, "would {step}")
            }
            Refusal::Unspecified => {
                tracing::info!(
                    source,
                    trace_id,
                    operation = verdict.operation,
                    why,
                    "{step}"
                )
            }
            _ => tracing::warn!(source, trace_id, "refused to {step}: {}", verdict.message),
        }
    }
    plan.resizes.truncate(guard::MAX_OPERATIONS);
    plan.removals.truncate(guard::MAX_OPERATIONS);
    plan.annotations.truncate(guard::MAX_OPERATIONS);
    plan.replacements.truncate(guard::MAX_OPERATIONS);
    let summary = DecisionSummary {
        at_unix_ms: term.process.now(),
        source: source.name.into(),
        plan: Some(plan),
        verdicts: verdicts
            .iter()
            .take(4 * guard::MAX_OPERATIONS)
            .cloned()
            .collect(),
        trace_id: trace_id.unwrap_or_default().into(),
    };
    term.process
        .observer
        .tell(Notice::Judged(Arc::new(summary.clone())));
    keep_latest(&mut term.process.latest.lock().decisions, summary);
}

fn review(
    in_flight: &mut InFlight,
    cluster: &Cluster,
    plan: &Plan,
    source: &PlanSource,
    now: i64,
) -> Vec<Verdict> {
    let context = Context {
        now,
        from_operator: source.from_operator,
        short_since: in_flight.shortfalls(cluster, now),
        replacements: in_flight.replacements(),
        disruptions: in_flight.recent_drains.disruptions.clone(),
        removals_held: in_flight.removals_held(cluster),
        growth_held: in_flight.completeness.growth_held(cluster),
    };
    guard::review(cluster, &in_flight.operations, plan, &context)
}
