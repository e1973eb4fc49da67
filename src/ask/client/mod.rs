//! A client of a running actuator.

mod actuator;
mod find;
mod stored;
mod target;

pub use actuator::Actuator;
pub use stored::stored_history;
pub use target::Target;
