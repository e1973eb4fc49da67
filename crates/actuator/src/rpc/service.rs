//! The calls of `ActuatorService`.

use plimsoll_proto::v1::actuator_service_server::ActuatorService;
use plimsoll_proto::v1::{
    ApplyRequest, ApplyResponse, ExplainRequest, ExplainResponse, GetStatusRequest,
    GetStatusResponse, ListDecisionsRequest, ListDecisionsResponse, SetPausedRequest,
    SetPausedResponse,
};
use tonic::{Request, Response, Status};

use super::apply::apply;
use crate::actuator::Actuator;
use crate::report::explain::{LatestAnswers, explain};
use crate::report::status::waiting_for;
use crate::work::Workers;

type Reply<T> = Result<Response<T>, Status>;

impl Actuator {
    fn leading(&self) -> Result<Workers, Status> {
        self.current.get().ok_or_else(|| {
            let holder = self.process.latest.lock().lease_holder.clone();
            Status::unavailable(format!(
                "this actuator is not leading; the Lease's holder is {holder:?}"
            ))
        })
    }

    fn writing(&self) -> Result<Workers, Status> {
        Some(self.leading()?)
            .filter(|workers| !workers.term.is_dry())
            .ok_or_else(|| Status::failed_precondition("this is a dry run"))
    }
}

#[tonic::async_trait]
impl ActuatorService for Actuator {
    async fn apply(&self, request: Request<ApplyRequest>) -> Reply<ApplyResponse> {
        apply(&self.writing()?, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn set_paused(&self, request: Request<SetPausedRequest>) -> Reply<SetPausedResponse> {
        let (term, paused) = (self.writing()?.term, request.into_inner().paused);
        let was_paused = std::mem::replace(&mut term.in_flight.lock().paused, paused);
        tracing::info!(paused, "set by an operator");
        term.wake.notify_one();
        let unsaved = |fault| {
            Status::unavailable(format!(
                "it holds now, but would not survive a restart: {fault}"
            ))
        };
        term.save().await.map_err(unsaved)?;
        Ok(Response::new(SetPausedResponse { was_paused }))
    }

    async fn get_status(&self, _: Request<GetStatusRequest>) -> Reply<GetStatusResponse> {
        Ok(Response::new(self.status()))
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Reply<ExplainResponse> {
        let (process, term, request) = (&self.process, self.leading()?.term, request.into_inner());
        let waiting_for = waiting_for(process, Some(&term));
        let (in_flight, cluster, latest) = (
            term.in_flight.lock(),
            process.view.cluster(),
            process.latest.lock(),
        );
        let answers = LatestAnswers {
            reasons: latest
                .scale_up
                .reasons
                .iter()
                .chain(&latest.scale_down.reasons)
                .collect(),
            verdicts: latest
                .scale_up
                .verdicts
                .iter()
                .chain(&latest.scale_down.verdicts)
                .collect(),
        };
        let answer = explain(
            &cluster,
            &in_flight.operations,
            &answers,
            (request.kind(), &request.subject),
            process.now(),
        )?;
        let held = [
            (in_flight.paused, "an operator has paused it"),
            (term.is_dry(), "this is a dry run"),
        ];
        let held = held
            .into_iter()
            .find_map(|(holds, why)| holds.then(|| why.to_owned()));
        Ok(Response::new(ExplainResponse {
            waiting_for: held.or(waiting_for).unwrap_or_default(),
            ..answer
        }))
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
