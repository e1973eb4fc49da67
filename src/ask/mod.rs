//! Commands that ask a running actuator: `status`, `explain`, `pause` and `resume`.

mod actuator;
#[cfg(test)]
mod every_reason;
pub mod explain;
mod find;
pub mod pause;
pub mod status;

/// The exit code of a command that got its answer, and the answer is no.
/// 1 means that there was no answer, and 2 that the command line was wrong.
pub const NO: u8 = 3;
