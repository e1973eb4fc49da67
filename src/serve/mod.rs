//! Makes processes of the three services: connections, TLS, logs, probes and signals.

mod assembly;
mod channel;
mod clean_up;
pub mod commands;
mod grpc;
mod listener;
mod logs;
mod process;
mod tls;

pub use assembly::{Assembly, in_memory};
pub use channel::{channel, channel_over};
pub use grpc::{actuator_routes, collector_routes, engine_routes};
pub use listener::Listener;
pub use logs::LogFormat;
pub use tls::{Credentials, Pem, Role};
