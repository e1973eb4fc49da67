//! Makes processes of the three services: connections, TLS, logs, traces, probes and signals.

mod channel;
pub(crate) mod grpc;
mod listener;
mod local_user;
mod logs;
mod running;
pub mod telemetry;
mod tls;

pub use channel::{channel, channel_over};
pub use grpc::{actuator_routes, collector_routes, engine_routes};
pub use listener::Listener;
pub use logs::LogFormat;
pub(crate) use running::Process;
pub use tls::{Credentials, Pem, Role};
