//! The gRPC face of the actuator.

mod apply;
mod caller;
mod history;
mod service;

pub use caller::Caller;
