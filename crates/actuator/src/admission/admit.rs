//! Putting a plan to the guard, and starting what passes.

use std::sync::Arc;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{
    DecisionSummary, Operation, Phase, Plan, Refusal, Removal, Resize, Verdict,
};
use plimsoll_proto::words::{brief, short_name};
use tokio::time::Instant;
use tracing::Instrument;

use super::live_check;
use crate::guard::{self, Context};
use crate::observe::{Notice, keep_latest, trace};
use crate::state::{InFlight, Term};
use crate::work::{Victim, Workers, remove, resize};

/// Where a plan comes from.
pub(crate) struct PlanSource {
    pub name: &'static str,
    pub from_operator: bool,
    /// When the unschedulable pods behind it were first seen.
    pub demand_seen: Option<Instant>,
    pub trace: opentelemetry::Context,
}

/// Puts a plan to the guard, and starts the resizes and removals that pass. Gives `None` if the
/// snapshot is not current. The state stays locked throughout, so two plans never share room.
pub(crate) fn admit(workers: &Workers, plan: &Plan, source: &PlanSource) -> Option<Vec<Verdict>> {
    let term = &workers.term;
    let process = &term.process;
    if process.view.staleness().is_some() {
        return None;
    }
    let (mut in_flight, cluster, now) =
        (term.in_flight.lock(), process.view.cluster(), process.now());
    if !in_flight.is_shown_by(&cluster) {
        return None;
    }
    let context = Context {
        now,
        from_operator: source.from_operator,
        short_since: in_flight.shortfalls(&cluster, now),
    };
    let mut verdicts = review(&mut in_flight, &cluster, plan, &context);
    if term.is_dry() || in_flight.paused || term.stopping.is_cancelled() {
        return Some(verdicts);
    }
    for (index, verdict) in verdicts.iter_mut().enumerate() {
        if verdict.refusal() != Refusal::Unspecified {
            continue;
        }
        let started = match (
            plan.resizes.get(index),
            index.checked_sub(plan.resizes.len()),
        ) {
            (Some(step), _) => start_resize(term, &cluster, step, source),
            (_, index) => index.and_then(|index| {
                start_removal(workers, &cluster, plan.removals.get(index)?, source)
            }),
        };
        if let Some(operation) = started {
            verdict.operation.clone_from(&operation.id);
            process
                .observer
                .tell(Notice::Started(Arc::new(operation.clone())));
            in_flight.operations.push(operation);
        }
    }
    Some(verdicts)
}

fn start_resize(
    term: &Arc<Term>,
    cluster: &Cluster,
    step: &Resize,
    source: &PlanSource,
) -> Option<Operation> {
    let group = cluster.groups().get(&step.group)?.clone();
    let operation = Operation {
        from: Some(step.from),
        to: Some(step.to),
        traceparent: trace::traceparent(&source.trace),
        ..term.operation(&group.id, Phase::Resizing, &step.why)
    };
    let span = tracing::warn_span!(
        "resize",
        trace_id = trace::id_of(&operation.traceparent),
        operation = operation.id,
        group = group.id,
        step.from,
        step.to
    );
    let work = resize(
        term.clone(),
        operation.id.clone(),
        group,
        (step.from, step.to),
        source.demand_seen,
    );
    term.spawn(trace::carry_out(
        &source.trace,
        &operation,
        work.instrument(span),
    ));
    Some(operation)
}

pub(super) fn start_removal(
    workers: &Workers,
    cluster: &Cluster,
    step: &Removal,
    source: &PlanSource,
) -> Option<Operation> {
    let term = &workers.term;
    let machine = cluster.machines().get(&step.machine)?;
    let operation = Operation {
        machine: machine.id.clone(),
        node: machine.node.clone(),
        cause: step.cause().into(),
        traceparent: trace::traceparent(&source.trace),
        ..term.operation(&machine.group, Phase::Draining, &step.why)
    };
    let victim = Victim::new(cluster, machine, operation.id.clone(), term.process.now())?;
    let span = tracing::warn_span!(
        "remove",
        trace_id = trace::id_of(&operation.traceparent),
        operation = operation.id,
        machine = machine.id,
        node = machine.node
    );
    let work = remove(workers.clone(), Arc::new(victim)).instrument(span);
    term.spawn(trace::carry_out(&source.trace, &operation, work));
    Some(operation)
}

/// Logs a judged plan, and keeps it for those who ask.
pub(crate) fn publish(term: &Term, source: &PlanSource, mut plan: Plan, verdicts: &[Verdict]) {
    const SHOWN: usize = 100;
    let traceparent = trace::traceparent(&source.trace);
    let trace_id = trace::id_of(&traceparent);
    let whys = plan
        .resizes
        .iter()
        .map(|step| &step.why)
        .chain(plan.removals.iter().map(|step| &step.why));
    for (verdict, why) in verdicts
        .iter()
        .zip(whys.chain(std::iter::repeat(&String::new())))
        .take(SHOWN)
    {
        let (source, step, why) = (source.name, &verdict.step, brief(why, 400));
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
    let summary = DecisionSummary {
        at_unix_ms: term.process.now(),
        source: source.name.into(),
        plan: Some(plan),
        verdicts: verdicts
            .iter()
            .take(3 * guard::MAX_OPERATIONS)
            .cloned()
            .collect(),
        trace_id: trace_id.unwrap_or_default().into(),
    };
    term.process
        .observer
        .tell(Notice::Judged(Arc::new(summary.clone())));
    keep_latest(&mut term.process.latest.lock().decisions, summary);
}

/// The guard's verdicts, with the groups in doubt counted at their largest against an increase.
fn review(
    in_flight: &mut InFlight,
    cluster: &Cluster,
    plan: &Plan,
    context: &Context,
) -> Vec<Verdict> {
    // Every plan brings the headcounts up to date, so that our own next write raises no doubt.
    let doubts = Some(in_flight.headcounts.doubts(cluster, context.now))
        .filter(|_| live_check::could_pass_a_limit(cluster, plan))
        .unwrap_or_default();
    let operations = [&in_flight.operations[..], &doubts].concat();
    let mut verdicts = guard::review(cluster, &operations, plan, context);
    let departed = in_flight.headcounts.departed(context.now).pop();
    if let Some(group) = departed.filter(|_| live_check::could_pass_a_limit(cluster, plan)) {
        let steps = plan.resizes.iter().zip(&mut verdicts);
        for (_, verdict) in
            steps.filter(|(step, x)| step.to > step.from && x.refusal() == Refusal::Unspecified)
        {
            verdict.set_refusal(Refusal::Ceiling);
            verdict.message = format!(
                "{} is gone, and may have left Machines that are not known yet",
                group.name
            );
        }
    }
    if let Some(doubt) = doubts.first() {
        let group = short_name(&doubt.group);
        for verdict in verdicts
            .iter_mut()
            .filter(|x| x.refusal() == Refusal::Ceiling)
        {
            verdict.message +=
                &format!("; {group} counts at its largest until its Machines are all known");
        }
    }
    verdicts
}
