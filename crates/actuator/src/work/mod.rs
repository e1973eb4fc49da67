//! Carrying out operations, and cleaning up after them.

mod decrement;
mod drain;
mod inherit;
mod marks;
mod removal;
mod replicas;
mod resize;
pub(crate) mod sweep;
mod taints;

pub(crate) use decrement::Ready;
pub(crate) use drain::Victim;
pub(crate) use inherit::inherit;
pub(crate) use marks::annotate;
pub(crate) use removal::remove;
pub(crate) use resize::resize;

use crate::api::Fault;

/// Why an operation ends without effect.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    /// It could not be done. The engine backs off.
    Failed(String),
    /// It no longer applies.
    Abandoned(String),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.to_string())
    }
}
