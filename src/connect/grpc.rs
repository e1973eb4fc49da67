//! gRPC servers, whatever carries their bytes.

use std::io;

use anyhow::Context;
use futures::Stream;
use plimsoll_proto::v1::actuator_service_server::{self, ActuatorService, ActuatorServiceServer};
use plimsoll_proto::v1::collector_service_server::{
    self, CollectorService, CollectorServiceServer,
};
use plimsoll_proto::v1::engine_service_server::{self, EngineService, EngineServiceServer};
use plimsoll_proto::v1::history_service_server::{self, HistoryService, HistoryServiceServer};
use plimsoll_proto::{DESCRIPTORS, MAX_MESSAGE_BYTES};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::Connected;
use tonic_health::ServingStatus;

use super::Role;
use super::channel::{PING_INTERVAL, PING_TIMEOUT};

const MAX_CALLS_PER_CONNECTION: u32 = 100;

// Only the engine is sent snapshots, so the other two keep tonic's 4 MiB limit on requests.

pub fn collector_routes(service: impl CollectorService) -> Routes {
    Routes::new(CollectorServiceServer::new(service).max_encoding_message_size(MAX_MESSAGE_BYTES))
}

pub fn engine_routes(service: impl EngineService) -> Routes {
    let server = EngineServiceServer::new(service)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    Routes::new(server)
}

pub fn actuator_routes(service: impl ActuatorService + HistoryService + Clone) -> Routes {
    let history =
        HistoryServiceServer::new(service.clone()).max_encoding_message_size(MAX_MESSAGE_BYTES);
    let actuator = ActuatorServiceServer::new(service).max_encoding_message_size(MAX_MESSAGE_BYTES);
    Routes::new(actuator).add_service(history)
}

/// Adds gRPC health, and both versions of reflection.
pub(super) async fn with_introspection(routes: Routes, role: Role) -> anyhow::Result<Routes> {
    let services: &[&str] = match role {
        Role::Collector => &[collector_service_server::SERVICE_NAME],
        Role::Engine => &[engine_service_server::SERVICE_NAME],
        Role::Actuator => &[
            actuator_service_server::SERVICE_NAME,
            history_service_server::SERVICE_NAME,
        ],
        Role::Operator | Role::Viewer => anyhow::bail!("the {} serves nothing", role.name()),
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    for service in services {
        reporter
            .set_service_status(service, ServingStatus::Serving)
            .await;
    }
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
        (services.iter()).fold(builder, |builder, name| builder.with_service_name(*name))
    };
    Ok(routes
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?))
}

pub(crate) async fn serve<S>(
    routes: Routes,
    connections: impl Stream<Item = io::Result<S>>,
) -> anyhow::Result<()>
where
    S: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    Server::builder()
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .http2_keepalive_timeout(Some(PING_TIMEOUT))
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .add_routes(routes)
        .serve_with_incoming(connections)
        .await
        .context("the gRPC server failed")
}
