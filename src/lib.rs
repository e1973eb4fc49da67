//! Plimsoll's command line, and the wiring that makes processes of its three services.

pub mod cli;
pub mod input;
pub mod print;
pub mod serve;
pub mod simulate;
pub mod telemetry;
