//! End-to-end tests. Those that need other programs are ignored by `cargo test`; `tests/run` runs them all.

pub mod support;
pub mod world;

mod cli;
mod layers;
mod manual;
mod real;
mod scenarios;
