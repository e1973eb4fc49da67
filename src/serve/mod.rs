//! Runs the three services: as processes with logs, traces, probes and signals, or joined in memory.
//! The chart's jobs, `keys` and `clean-up`, are here too.

pub mod assembly;
mod clean_up;
pub mod keys;
mod logs;
mod prices;
mod running;
pub mod services;
pub mod telemetry;
mod uninstall;
