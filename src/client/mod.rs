//! Clients of a running actuator, and of an engine.

mod actuator;
mod engine;
mod find;
mod target;

pub use engine::{Call, Decides, Remote};
pub use target::Target;
