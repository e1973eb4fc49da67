//! End-to-end tests. Those that need other programs are ignored by `cargo test`; `tests/run` runs them all.

pub mod harness;
mod operator;

mod control_plane;
mod flags;
mod reports;
mod tls;
