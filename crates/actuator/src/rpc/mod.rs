//! The gRPC face of the actuator.

pub(crate) mod apply;
mod service;
