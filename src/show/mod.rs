//! What commands show: text for a terminal or a program, web pages, and exit codes.

pub mod text;
pub(crate) mod web;

/// The exit code of a command that got its answer, and the answer is no.
/// 1 means that there was no answer, and 2 that the command line was wrong.
pub const NO: u8 = 3;
