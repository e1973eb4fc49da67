//! Asks the engine, checks its plan, and carries it out.
pub mod recording;
