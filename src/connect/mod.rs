//! Connections: clients of an API server, gRPC clients and servers, and their TLS.

mod channel;
pub(crate) mod grpc;
mod kube_client;
mod kubeconfig;
mod listener;
mod local_user;
mod proxy;
mod socks;
mod tls;

use std::time::Duration;

pub use channel::{channel, channel_over};
pub use grpc::{actuator_routes, collector_routes, engine_routes};
pub(crate) use kube_client::{connect, plain};
pub(crate) use kubeconfig::Source;
pub use listener::Listener;
pub(crate) use tls::client_config;
pub use tls::{Credentials, Pem, Role};

/// How long a command waits for one answer from an actuator or an API server.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
