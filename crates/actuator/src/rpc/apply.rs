//! An operator's plan, carried out once under its idempotency key.

use std::time::Duration;

use opentelemetry::context::FutureExt;
use plimsoll_proto::Step;
use plimsoll_proto::v1::{
    ApplyRequest, ApplyResponse, Operation, Outcome, Phase, Plan, Refusal, Verdict,
};
use prost::Message;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use crate::admission::{Admission, DecisionTrace, PlanSource, admit, live_check, publish};
use crate::guard::{self, Context};
use crate::ops::{Executor, Job};
use crate::state::journal_format::{Applied, MAX_KEY_BYTES, MAX_STEPS};
use crate::state::{Hold, InFlight, Term};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn apply(
    executor: &Executor,
    request: ApplyRequest,
    caller: Option<&str>,
) -> Result<ApplyResponse, Status> {
    let term = &executor.term;
    let (key, plan) = (request.idempotency_key, request.plan.unwrap_or_default());
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(Status::invalid_argument(format!(
            "idempotency_key: must have 1 to {MAX_KEY_BYTES} bytes"
        )));
    }
    if !(1..=MAX_STEPS).contains(&plan.steps().count()) {
        return Err(Status::invalid_argument(format!(
            "plan: must have 1 to {MAX_STEPS} steps"
        )));
    }
    let digest = format!("{:x}", xxhash_rust::xxh3::xxh3_128(&plan.encode_to_vec()));
    let (verdicts, repeated) = {
        let _one_at_a_time = term.applying.lock().await;
        match term.with_in_flight(|x| applied(x, &key).cloned()) {
            Some(earlier) if earlier.plan == digest => (recall(&plan, earlier), true),
            Some(_) => {
                return Err(Status::already_exists(
                    "idempotency_key: it was used for another plan",
                ));
            }
            None => (start(executor, &plan, &key, &digest, caller).await?, false),
        }
    };
    // A repeat saves too: the first call may have failed here.
    term.save()
        .await
        .map_err(|fault| Status::unavailable(fault.to_string()))?;
    let is_awaited = |operation: &Operation| {
        !operation.is_removal() && verdicts.iter().any(|x| x.operation == operation.id)
    };
    let _ = timeout(PATIENCE, term.until_ended(is_awaited)).await;
    Ok(ApplyResponse {
        outcomes: outcomes(term, &key, &plan, &verdicts),
        verdicts,
        repeated,
    })
}

fn applied<'a>(in_flight: &'a InFlight, key: &str) -> Option<&'a Applied> {
    in_flight.applied.iter().find(|applied| applied.key == key)
}

/// Each is whole if this process still has it. Otherwise it is made from the journal and the plan.
fn outcomes(term: &Term, key: &str, plan: &Plan, verdicts: &[Verdict]) -> Vec<Outcome> {
    term.with_state(|in_flight, cluster| {
        let latest = term.process.latest.lock();
        let outcome = |(place, (step, verdict)): (usize, (Step, &Verdict))| {
            let id = Some(&verdict.operation).filter(|id| !in_flight.has(id))?;
            let is_whole = |x: &&Outcome| x.operation.as_ref().is_some_and(|x| x.id == *id);
            latest.outcomes.iter().find(is_whole).cloned().or_else(|| {
                let stored = applied(in_flight, key)?.outcome(place)?;
                let planned = step.operation(id.clone(), cluster.machines(), 0);
                let mut operation = planned.unwrap_or_else(|| Operation {
                    id: id.clone(),
                    machine: step.subject().into(),
                    ..Operation::default()
                });
                operation.set_phase(Phase::Unspecified);
                Some(Outcome {
                    operation: Some(operation),
                    ..stored
                })
            })
        };
        plan.judged(verdicts)
            .enumerate()
            .filter_map(outcome)
            .collect()
    })
}

async fn start(
    executor: &Executor,
    plan: &Plan,
    key: &str,
    digest: &str,
    caller: Option<&str>,
) -> Result<Vec<Verdict>, Status> {
    let term = &executor.term;
    if let Some(hold) = term.with_in_flight(|x| term.hold(x)) {
        return Err(held(hold));
    }
    tracing::info!(key, caller, "applying an operator's plan");
    let trace = DecisionTrace::for_operator(&term.process.observer);
    let source = PlanSource {
        name: "Apply",
        from_operator: true,
        demand_seen: None,
        trace: trace.context.clone(),
    };
    // Annotations are absolute, so they go first: if the key is not recorded after all, a repeat does no harm.
    let annotated = annotate_all(executor, plan)
        .with_context(trace.context.clone())
        .await?;
    let operations = Plan {
        annotations: Vec::new(),
        ..plan.clone()
    };
    let keep_key = |in_flight: &mut InFlight, verdicts: &[Verdict]| {
        in_flight.keep_key(Applied::new(key, digest, verdicts.iter().chain(&annotated)));
        let is_started =
            |id: &String| !id.is_empty() && verdicts.iter().any(|x| x.operation == *id);
        for operation in &in_flight.operations {
            if let Some(caller) = caller
                && (is_started(&operation.id) || is_started(&operation.replacement))
            {
                term.history.asked_for(operation, caller);
            }
        }
    };
    let deadline = Instant::now() + PATIENCE;
    let mut verdicts = loop {
        live_check::before_growth(term, &operations).await;
        match admit(executor, &operations, &source, keep_key) {
            Admission::Started(verdicts) => break verdicts,
            Admission::Held(hold, _) => return Err(held(hold)),
            Admission::NotCurrent if Instant::now() < deadline => {
                sleep(Duration::from_millis(50)).await
            }
            Admission::NotCurrent => {
                return Err(Status::unavailable(term.not_current().unwrap_or_default()));
            }
        }
    };
    verdicts.extend(annotated);
    trace.keep(term, plan, &[], &verdicts);
    publish(term, &source, plan.clone(), &verdicts);
    term.wake.notify_one();
    Ok(verdicts)
}

fn held(hold: Hold) -> Status {
    match hold {
        Hold::Paused => Status::failed_precondition("the actuator is paused"),
        // The next leader will take the plan.
        Hold::Stopping => Status::unavailable(hold.to_string()),
        Hold::DryRun | Hold::CleaningUp | Hold::LostLimits(_) => {
            Status::failed_precondition(hold.to_string())
        }
    }
}

async fn annotate_all(executor: &Executor, plan: &Plan) -> Result<Vec<Verdict>, Status> {
    let term = &executor.term;
    let steps = Plan {
        annotations: plan.annotations.clone(),
        ..Plan::default()
    };
    let (mut verdicts, targets): (_, Vec<_>) = term.with_state(|in_flight, cluster| {
        let context = Context {
            now: term.process.now(),
            from_operator: true,
            ..Context::default()
        };
        let target = |id| {
            cluster
                .machines()
                .get(id)
                .and_then(|x| Some((cluster.group_of(x)?.clone(), x.clone())))
        };
        let targets = steps
            .annotations
            .iter()
            .map(|step| target(&step.machine))
            .collect();
        (
            guard::review(cluster, &in_flight.operations, &steps, &context),
            targets,
        )
    });
    for ((step, target), verdict) in steps.annotations.iter().zip(targets).zip(&mut verdicts) {
        if let (Some((group, machine)), Refusal::Unspecified) = (target, verdict.refusal()) {
            let annotated = executor.ask(group, Job::Annotate(machine, step.clone()));
            annotated
                .await
                .map_err(|stop| Status::unavailable(stop.to_string()))?;
            verdict.operation = term.fresh_id();
        }
    }
    Ok(verdicts)
}

fn recall(plan: &Plan, earlier: Applied) -> Vec<Verdict> {
    let recalled = plan.steps().map(Step::accepted).zip(earlier.steps);
    let verdict = |(step, (refusal, text)): (Verdict, _)| match Refusal::try_from(refusal) {
        Ok(Refusal::Unspecified) => Verdict {
            operation: text,
            ..step
        },
        _ => Verdict {
            refusal,
            message: text,
            ..step
        },
    };
    recalled.map(verdict).collect()
}
