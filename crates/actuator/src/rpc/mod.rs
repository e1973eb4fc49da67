//! The gRPC face of the actuator.

mod apply;
mod history;
mod service;
