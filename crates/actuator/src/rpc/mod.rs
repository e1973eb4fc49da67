//! The gRPC face of the actuator.

mod abort;
mod apply;
mod caller;
mod drain;
mod history;
mod service;

pub use caller::Caller;
