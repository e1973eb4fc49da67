//! The commands, as a user types them: their flags, their output and their errors.

mod bad_input;
mod dashboard;
mod findings;
mod flags;
mod operating;
pub mod operator;
mod pages;
pub mod pasted;
mod plan;
mod reports;
mod series;
mod serving;
mod simulate;
mod tls;
mod what_if;
