//! Asking the engine, and keeping its memory.

mod bursts;
mod decide;
mod engine;
pub(crate) mod memory;
pub(crate) mod reply;
pub(crate) mod round;
mod vetoes;
pub(crate) mod what_if;

pub(crate) use decide::keep_deciding;
