//! The calls of `ActuatorService`.

use plimsoll_proto::v1::actuator_service_server::ActuatorService;
use plimsoll_proto::v1::{
    AbortRequest, AbortResponse, ApplyRequest, ApplyResponse, DrainRequest, DrainResponse,
    ExplainRequest, ExplainResponse, GetHistoryRequest, GetSavingsRequest, GetSavingsResponse,
    GetStatusRequest, GetStatusResponse, ListDecisionsRequest, ListDecisionsResponse, Pause,
    SetPausedRequest, SetPausedResponse, SubjectKind,
};
use tonic::{Code, Request, Response, Status};

use super::Caller;
use super::abort::abort;
use super::apply::apply;
use super::drain::drain;
use crate::actuator::Actuator;
use crate::ops::Executor;
use crate::planner::what_if::savings;
use crate::report::explain::{LatestAnswers, explain, gone, held_back, pods_containing};
use crate::report::status::waiting_for;
use crate::state::journal_format::MAX_REASON;
use crate::state::{Hold, holds};

type Reply<T> = Result<Response<T>, Status>;

impl Actuator {
    fn leading(&self) -> Result<Executor, Status> {
        self.current.get().ok_or_else(|| {
            let holder = self.process.latest.lock().lease_holder.clone();
            Status::unavailable(format!(
                "this actuator is not leading; the Lease's holder is {holder:?}"
            ))
        })
    }

    fn writing(&self) -> Result<Executor, Status> {
        Some(self.leading()?)
            .filter(|executor| !executor.term.is_dry())
            .ok_or_else(|| Status::failed_precondition(Hold::DryRun.to_string()))
    }
}

fn pause_of(request: SetPausedRequest, now: i64) -> Result<Option<Pause>, Status> {
    let SetPausedRequest {
        paused,
        removals_only,
        reason,
        duration_ms,
    } = request;
    if reason.chars().count() > MAX_REASON {
        return Err(Status::invalid_argument(format!(
            "reason: is longer than {MAX_REASON} characters"
        )));
    } else if duration_ms < 0 {
        return Err(Status::invalid_argument("duration_ms: is negative"));
    }
    let until_unix_ms = (duration_ms > 0).then(|| now.saturating_add(duration_ms));
    Ok(paused.then_some(Pause {
        removals_only,
        reason,
        until_unix_ms,
    }))
}

#[tonic::async_trait]
impl ActuatorService for Actuator {
    async fn apply(&self, request: Request<ApplyRequest>) -> Reply<ApplyResponse> {
        let caller = Caller::of(&request);
        apply(&self.writing()?, request.into_inner(), caller.as_deref())
            .await
            .map(Response::new)
    }

    async fn set_paused(&self, request: Request<SetPausedRequest>) -> Reply<SetPausedResponse> {
        let caller = Caller::of(&request);
        let (term, request) = (self.writing()?.term, request.into_inner());
        let pause = pause_of(request, self.process.now())?;
        let was_paused = term
            .with_in_flight(|x| std::mem::replace(&mut x.pause, pause.clone()))
            .is_some();
        let mut lifted_limits = Vec::new();
        if pause.is_none() {
            (self.process.view).edit_last_settings(|last| lifted_limits = last.let_go());
        }
        tracing::info!(
            paused = pause.is_some(),
            removals_only = pause.as_ref().map(|x| x.removals_only),
            reason = pause.as_ref().map(|x| x.reason.as_str()),
            until_unix_ms = pause.as_ref().and_then(|x| x.until_unix_ms),
            caller,
            "set by an operator"
        );
        let change = SetPausedResponse {
            was_paused,
            pause,
            lifted_limits,
        };
        if let Some(caller) = &caller {
            (term.history).pause_changed(term.fresh_id(), self.process.now(), &change, caller);
        }
        term.pause_changed.notify_one();
        // In case this call fails, or its caller leaves.
        term.holds_changed.notify_one();
        term.wake.notify_one();
        let unsaved = |fault| {
            Status::unavailable(format!(
                "it holds now, but would not survive a restart: {fault}"
            ))
        };
        term.save().await.map_err(unsaved)?;
        holds::copy(&term).await;
        Ok(Response::new(change))
    }

    async fn drain(&self, request: Request<DrainRequest>) -> Reply<DrainResponse> {
        let (caller, request) = (Caller::of(&request), request.into_inner());
        let term = if request.dry_run {
            self.leading()
        } else {
            self.writing()
        }?
        .term;
        drain(&term, request, caller.as_deref())
            .await
            .map(Response::new)
    }

    async fn abort(&self, request: Request<AbortRequest>) -> Reply<AbortResponse> {
        let (caller, term) = (Caller::of(&request), self.writing()?.term);
        let verdicts = abort(&term, &request.get_ref().operation, caller.as_deref()).await?;
        Ok(Response::new(AbortResponse { verdicts }))
    }

    async fn get_savings(&self, request: Request<GetSavingsRequest>) -> Reply<GetSavingsResponse> {
        let savings = Some(savings(&self.leading()?.term, request.get_ref().max_age_ms).await?);
        Ok(Response::new(GetSavingsResponse { savings }))
    }

    async fn get_status(&self, _: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        Ok(Response::new(self.status()))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainResponse> {
        let (process, term, request) = (&self.process, self.leading()?.term, request.into_inner());
        let waiting_for = waiting_for(process, Some(&term));
        let answer = term.with_state(|in_flight, cluster| {
            let latest = process.latest.lock();
            let (up, down) = (&latest.scale_up, &latest.scale_down);
            let (hold, said) = (term.hold(in_flight), up.reasons.iter().chain(&down.reasons));
            let said = Vec::from_iter(
                said.map(|x| (x, hold.as_ref().and_then(|hold| held_back(x, hold)))),
            );
            let answers = LatestAnswers {
                reasons: said
                    .iter()
                    .map(|(x, instead)| instead.as_ref().unwrap_or(x))
                    .collect(),
                verdicts: up.verdicts.iter().chain(&down.verdicts).collect(),
            };
            let now = process.now();
            let answer = match (request.kind(), request.subject.as_str()) {
                (SubjectKind::Pod, "") if !request.containing.is_empty() => ExplainResponse {
                    now_unix_ms: now,
                    reasons: pods_containing(cluster, &answers, &request.containing),
                    ..ExplainResponse::default()
                },
                subject => explain(cluster, &in_flight.operations, &answers, subject, now)?,
            };
            let held = hold.map(|hold| hold.to_string());
            let is_node = request.kind() == SubjectKind::Node;
            let held = held.or_else(|| in_flight.removals_held(cluster).filter(|_| is_node));
            Ok::<_, Status>(Response::new(ExplainResponse {
                waiting_for: held.or(waiting_for).unwrap_or_default(),
                ..answer
            }))
        });
        match answer {
            Err(status)
                if status.code() == Code::NotFound && request.kind() == SubjectKind::Node =>
            {
                let question = GetHistoryRequest {
                    kind: request.kind,
                    subject: request.subject,
                    since_unix_ms: 0,
                };
                let past = self.history(&question).await.unwrap_or_default();
                let answer = gone(&question.subject, &past.entries, process.now());
                answer.map(Response::new).ok_or(status)
            }
            answer => answer,
        }
    }

    async fn list_decisions(
        &self,
        _: Request<ListDecisionsRequest>,
    ) -> Reply<ListDecisionsResponse> {
        let decisions = self
            .process
            .latest
            .lock()
            .decisions
            .iter()
            .cloned()
            .collect();
        Ok(Response::new(ListDecisionsResponse { decisions }))
    }
}
