//! The calls of `WhatIfService`. Each works on a copy and on a thread of its own, so decisions go on.

use std::sync::PoisonError;

use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::rules::MOST_DRAINED_NODES;
use plimsoll_proto::v1::what_if_service_server::{WhatIfService, WhatIfServiceServer};
use plimsoll_proto::v1::{
    FindSavingsRequest, FindSavingsResponse, TryDrainRequest, TryDrainResponse,
};
use tonic::{Request, Response, Status};

use super::Engine;
use crate::model::Model;
use crate::what_if::{savings, try_drain};

impl Engine {
    pub fn what_if(&self) -> WhatIfServiceServer<Self> {
        WhatIfServiceServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "no decision depends on the answer"
    )]
    async fn on_a_copy<T: Send + 'static>(
        &self,
        work: impl FnOnce(Model) -> T + Send + 'static,
    ) -> Result<Response<T>, Status> {
        let (turn, held) = (self.copying.clone().lock_owned().await, self.held.clone());
        let answer = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let copy = held
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .as_ref()
                .map(|x| x.model.clone());
            copy.map(work)
        });
        let answer = answer
            .await
            .map_err(|error| Status::internal(error.to_string()))?;
        (answer.map(Response::new))
            .ok_or_else(|| Status::failed_precondition("the engine holds no snapshot yet"))
    }
}

#[tonic::async_trait]
impl WhatIfService for Engine {
    async fn find_savings(
        &self,
        request: Request<FindSavingsRequest>,
    ) -> Result<Response<FindSavingsResponse>, Status> {
        let now = request
            .into_inner()
            .situation
            .unwrap_or_default()
            .now_unix_ms;
        self.on_a_copy(move |model| FindSavingsResponse {
            savings: Some(savings(model, now)),
        })
        .await
    }

    async fn try_drain(
        &self,
        request: Request<TryDrainRequest>,
    ) -> Result<Response<TryDrainResponse>, Status> {
        let order = request.get_ref().order();
        let TryDrainRequest {
            situation, nodes, ..
        } = request.into_inner();
        if nodes.len() > MOST_DRAINED_NODES {
            return Err(Status::invalid_argument(format!(
                "nodes: has more than {MOST_DRAINED_NODES} names"
            )));
        }
        let work = move |model| try_drain(model, situation.unwrap_or_default(), &nodes, order);
        self.on_a_copy(|model| TryDrainResponse {
            previews: work(model),
        })
        .await
    }
}
