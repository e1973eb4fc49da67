//! The gRPC service: it keeps the model of the last snapshot, so that later requests carry only deltas.

mod question;
mod server;
mod what_if;

use std::sync::{Arc, Mutex, PoisonError};

use plimsoll_proto::Cluster;
use plimsoll_proto::deltas::set_holds_snapshot;
use plimsoll_proto::trace::set_time_taken;
use plimsoll_proto::v1::engine_service_server::EngineService;
use plimsoll_proto::v1::{
    Decision, ScaleDownRequest, ScaleDownResponse, ScaleUpRequest, ScaleUpResponse, Situation,
};
use tokio::time::Instant;
use tonic::{Request, Response, Status};

use crate::model::Model;
use question::Question;

type Decide = fn(&Model, &Situation) -> Decision;

/// Serves [`Model::scale_up`] and [`Model::scale_down`]. Clones share one model.
#[derive(Clone, Debug, Default)]
pub struct Engine {
    held: Arc<Mutex<Option<Held>>>,
    /// Held while a copy of the model is in use, so that questions cannot multiply the memory.
    copying: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Debug)]
struct Held {
    revision: String,
    model: Model,
}

impl Engine {
    fn answer(
        &self,
        Question { situation, rows }: Question,
        decide: Decide,
    ) -> Result<Response<Option<Decision>>, Status> {
        let began = Instant::now();
        let mut situation =
            situation.ok_or_else(|| Status::invalid_argument("the request has no situation"))?;
        // The model is out of its slot while it is in use, so a panic leaves no half-applied delta.
        let mut slot = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        let model = current(&mut slot, &mut situation, rows)?;
        let decision = decide(&model, &situation);
        tracing::debug!(
            revision = ?situation.revision,
            resizes = decision.plan.as_ref().map_or(0, |plan| plan.resizes.len()),
            removals = decision.plan.as_ref().map_or(0, |plan| plan.removals.len()),
            memory_bytes = decision.memory.len(),
            "decided"
        );
        let mut response = Response::new(Some(decision));
        if !situation.revision.is_empty() {
            set_holds_snapshot(response.metadata_mut());
            *slot = Some(Held {
                revision: situation.revision,
                model,
            });
        }
        // The time becomes the engine's span in the decision's trace.
        set_time_taken(response.metadata_mut(), began.elapsed());
        Ok(response)
    }
}

/// The cluster that the situation describes.
fn current(
    slot: &mut Option<Held>,
    situation: &mut Situation,
    mut rows: Cluster,
) -> Result<Model, Status> {
    if let Some(snapshot) = situation.snapshot.take() {
        // Dropped first, so that two snapshots are never indexed at once.
        *slot = None;
        question::add(&mut rows, snapshot);
        return Ok(rows.into());
    }
    if situation.base_revision.is_empty() {
        return Err(Status::invalid_argument(
            "the situation has neither a snapshot nor a base_revision",
        ));
    }
    if let Some(mut held) = slot.take_if(|held| held.revision == situation.base_revision) {
        held.model.apply(situation.delta.take().unwrap_or_default());
        return Ok(held.model);
    }
    // A retry after a lost reply finds its delta already applied.
    slot.take_if(|held| held.revision == situation.revision)
        .map(|held| held.model)
        .ok_or_else(|| Status::failed_precondition("the engine does not hold base_revision"))
}

/// For callers in the same process.
#[tonic::async_trait]
impl EngineService for Engine {
    async fn scale_up(
        &self,
        request: Request<ScaleUpRequest>,
    ) -> Result<Response<ScaleUpResponse>, Status> {
        let response = self.answer(request.into_inner().situation.into(), Model::scale_up)?;
        Ok(response.map(|decision| ScaleUpResponse { decision }))
    }

    async fn scale_down(
        &self,
        request: Request<ScaleDownRequest>,
    ) -> Result<Response<ScaleDownResponse>, Status> {
        let response = self.answer(request.into_inner().situation.into(), Model::scale_down)?;
        Ok(response.map(|decision| ScaleDownResponse { decision }))
    }
}
