//! An operator's plan, carried out once under its idempotency key.

use std::time::Duration;

use opentelemetry::context::FutureExt;
use plimsoll_proto::Step;
use plimsoll_proto::v1::{ApplyRequest, ApplyResponse, Plan, Refusal, Verdict};
use plimsoll_proto::words::brief;
use prost::Message;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use crate::admission::{Admission, DecisionTrace, PlanSource, admit, live_check, publish};
use crate::guard::{self, Context};
use crate::state::journal_format::Applied;
use crate::state::{Hold, Term};
use crate::work::{Workers, annotate};

pub(crate) const MAX_KEY_BYTES: usize = 128;
pub(crate) const MAX_STEPS: usize = 32;
pub(crate) const KEPT_KEYS: usize = 64;
/// The characters of a refusal that the journal keeps.
pub(crate) const KEPT_MESSAGE: usize = 120;
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn apply(
    workers: &Workers,
    request: ApplyRequest,
) -> Result<ApplyResponse, Status> {
    let term = &workers.term;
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
        let earlier = term.with_in_flight(|x| x.applied.iter().find(|x| x.key == key).cloned());
        match earlier {
            Some(earlier) if earlier.plan == digest => (recall(&plan, earlier), true),
            Some(_) => {
                return Err(Status::already_exists(
                    "idempotency_key: it was used for another plan",
                ));
            }
            None => (
                start(
                    workers,
                    plan.clone(),
                    Applied {
                        key,
                        plan: digest,
                        steps: Vec::new(),
                    },
                )
                .await?,
                false,
            ),
        }
    };
    if !repeated {
        term.save()
            .await
            .map_err(|fault| Status::unavailable(fault.to_string()))?;
    }

    let ours = |id: &str| verdicts.iter().any(|verdict| verdict.operation == id);
    let _ = timeout(
        PATIENCE,
        term.until_ended(|x| !x.is_removal() && ours(&x.id)),
    )
    .await;
    let latest = term.process.latest.lock();
    let outcomes = latest
        .outcomes
        .iter()
        .filter(|outcome| outcome.operation.as_ref().is_some_and(|x| ours(&x.id)));
    Ok(ApplyResponse {
        outcomes: outcomes.cloned().collect(),
        verdicts,
        repeated,
    })
}

async fn start(workers: &Workers, plan: Plan, mut record: Applied) -> Result<Vec<Verdict>, Status> {
    let term = &workers.term;
    if let Some(hold) = term.with_in_flight(|x| term.hold(x)) {
        return Err(held(hold));
    }
    let trace = DecisionTrace::for_operator(&term.process.observer);
    let source = PlanSource {
        name: "Apply",
        from_operator: true,
        demand_seen: None,
        trace: trace.context.clone(),
    };
    // Annotations are absolute, so they go first: if the key is not recorded after all, a repeat does no harm.
    let annotated = annotate_all(term, &plan)
        .with_context(trace.context.clone())
        .await?;
    let operations = Plan {
        annotations: Vec::new(),
        ..plan.clone()
    };
    let deadline = Instant::now() + PATIENCE;
    let mut verdicts = loop {
        live_check::before_growth(term, &operations).await;
        match admit(workers, &operations, &source) {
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
    let step = |verdict: &Verdict| match verdict.refusal() {
        Refusal::Unspecified => (verdict.refusal, verdict.operation.clone()),
        _ => (verdict.refusal, brief(&verdict.message, KEPT_MESSAGE)),
    };
    record.steps = verdicts.iter().map(step).collect();
    term.with_in_flight(|in_flight| {
        let applied = &mut in_flight.applied;
        applied.push(record);
        applied.drain(..applied.len().saturating_sub(KEPT_KEYS));
    });
    trace.keep(term, &plan, &[], &verdicts);
    publish(term, &source, plan, &verdicts);
    term.wake.notify_one();
    Ok(verdicts)
}

fn held(hold: Hold) -> Status {
    match hold {
        Hold::Paused => Status::failed_precondition("the actuator is paused"),
        // The next leader will take the plan.
        Hold::Stopping => Status::unavailable(hold.to_string()),
        Hold::DryRun | Hold::CleaningUp => Status::failed_precondition(hold.to_string()),
    }
}

async fn annotate_all(term: &Term, plan: &Plan) -> Result<Vec<Verdict>, Status> {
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
            let lock = timeout(PATIENCE, term.lock_group(&group.id)).await;
            let _lock = lock.map_err(|_| {
                Status::unavailable(format!("{} has a write in flight", group.name))
            })?;
            annotate(term, &group, &machine, step)
                .await
                .map_err(|fault| Status::unavailable(fault.to_string()))?;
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
