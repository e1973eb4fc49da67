//! Plimsoll's command line, and the wiring that makes processes of its three services.

pub mod ask;
pub mod check_engine;
pub mod cli;
pub mod input;
pub mod plan;
pub mod print;
pub mod replay;
pub mod serve;
pub mod simulate;
pub mod telemetry;
