//! Carrying out operations, and cleaning up after them.

mod confirm;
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
pub(crate) use inherit::{inherit, take_up};
pub(crate) use marks::annotate;
pub(crate) use removal::remove;
pub(crate) use resize::resize;

use plimsoll_proto::v1::Obstacle;

use crate::api::Fault;

/// Why an operation ends without effect.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    /// It could not be done. The engine backs off.
    Failed(String),
    /// It no longer applies.
    Abandoned(String),
    /// Something stood in the way that the engine must tell apart.
    Hindered(Obstacle, String),
}

impl Stop {
    fn leader_stopped(why: &str) -> Self {
        Self::Hindered(Obstacle::LeaderStopped, why.into())
    }

    /// For a request that the group itself cannot have made fail, such as a read.
    fn outage(fault: Fault) -> Self {
        Self::Hindered(Obstacle::ApiServer, fault.to_string())
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.to_string())
    }
}
