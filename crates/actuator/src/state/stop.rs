use plimsoll_proto::v1::{Ending, Obstacle, Outcome};
use plimsoll_proto::words::printable;

use crate::api::Fault;

/// Why an operation ends without effect.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Stop {
    /// It could not be done. The engine backs off.
    #[error("{0}")]
    Failed(String),
    /// It no longer applies.
    #[error("{0}")]
    Abandoned(String),
    /// Something stood in the way that the engine must tell apart.
    #[error("{1}")]
    Hindered(Obstacle, String),
    /// A workload stood in the way, and would do so in any other drain.
    #[error("{why}")]
    Defeated {
        obstacle: Obstacle,
        culprit: String,
        why: String,
    },
}

impl Stop {
    pub(crate) fn leader_stopped(why: &str) -> Self {
        Self::Hindered(Obstacle::LeaderStopped, why.into())
    }

    pub(crate) fn aborted() -> Self {
        Self::Hindered(Obstacle::Aborted, "an operator aborted it".into())
    }

    pub(crate) fn no_room(why: String) -> Self {
        Self::Hindered(Obstacle::NoRoom, why)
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

/// What came of an operation, without the operation.
pub(super) fn outcome(result: Result<(), Stop>, now: i64) -> Outcome {
    let culprit = match &result {
        Err(Stop::Defeated { culprit, .. }) => culprit.clone(),
        _ => String::new(),
    };
    let (ending, obstacle, message) = match result {
        Ok(()) => (Ending::Done, Obstacle::Unspecified, String::new()),
        Err(Stop::Failed(why)) => (Ending::Failed, Obstacle::Unspecified, why),
        Err(Stop::Abandoned(why)) => (Ending::Abandoned, Obstacle::Unspecified, why),
        Err(Stop::Hindered(cause, why))
            if cause.is_an_interruption() || cause == Obstacle::Aborted =>
        {
            (Ending::Abandoned, cause, why)
        }
        Err(Stop::Hindered(obstacle, why) | Stop::Defeated { obstacle, why, .. }) => {
            (Ending::Failed, obstacle, why)
        }
    };
    Outcome {
        operation: None,
        ending: ending.into(),
        ended_unix_ms: now,
        message: printable(&message),
        obstacle: obstacle.into(),
        culprit,
    }
}
