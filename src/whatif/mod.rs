//! The commands that work out what would happen and write to no cluster, each in a module of its name.

pub mod check_engine;
mod engine;
#[cfg(test)]
mod every_reason;
pub mod files;
pub mod plan;
pub mod replay;
pub mod simulate;
