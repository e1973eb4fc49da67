//! Serves the engine over gRPC. The generated server would do, but that it cannot read a [`Question`].

use std::convert::Infallible;
use std::future::ready;
use std::task::{Context, Poll};

use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::v1::{ScaleUpResponse, engine_service_server::SERVICE_NAME};
use tonic::body::Body;
use tonic::codegen::{BoxFuture, http};
use tonic::server::{Grpc, NamedService};
use tonic::{Request, Status};
use tonic_prost::ProstCodec;
use tower::{Service, service_fn};

use super::{Decide, Engine, Question};
use crate::model::Model;

impl NamedService for Engine {
    const NAME: &'static str = SERVICE_NAME;
}

impl Service<http::Request<Body>> for Engine {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let decide: Decide = match request.uri().path() {
            "/plimsoll.v1.EngineService/ScaleUp" => Model::scale_up,
            "/plimsoll.v1.EngineService/ScaleDown" => Model::scale_down,
            _ => return Box::pin(ready(Ok(Status::unimplemented("").into_http()))),
        };
        let engine = self.clone();
        // The responses of both calls are alike on the wire.
        let answer = service_fn(move |request: Request<Question>| {
            let response = engine.answer(request.into_inner(), decide);
            ready(response.map(|x| x.map(|decision| ScaleUpResponse { decision })))
        });
        let mut grpc = Grpc::new(ProstCodec::default())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        Box::pin(async move { Ok(grpc.unary(answer, request).await) })
    }
}
