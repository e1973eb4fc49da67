//! Makes processes of the three services: connections, TLS, logs, probes and signals.

mod channel;
mod tls;

pub use channel::{channel, channel_over};
pub use tls::{Credentials, Pem, Role};
