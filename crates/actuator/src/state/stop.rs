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
    pub(crate) fn leader_stopped(why: &str) -> Self {
        Self::Hindered(Obstacle::LeaderStopped, why.into())
    }

    /// For a request that the group itself cannot have made fail, such as a read.
    pub(crate) fn outage(fault: Fault) -> Self {
        Self::Hindered(Obstacle::ApiServer, fault.to_string())
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault.to_string())
    }
}
