//! What the actuator tells its reporters. A slow or failing reporter never holds up the work.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::v1::{DecisionSummary, Operation, Outcome};

#[derive(Clone, Debug)]
pub enum Notice {
    /// The engine answered a call, and its reasons are now the latest.
    Answered {
        call: Call,
        took: Duration,
    },
    /// The engine did not answer.
    EngineFailed {
        call: Call,
    },
    /// A call was due, and the snapshot was not current.
    Stalled,
    /// A plan with steps went through the guard.
    Judged(Arc<DecisionSummary>),
    /// A group grew, this long after the unschedulable pods behind it were first seen.
    Reacted(Duration),
    /// A pod was evicted, or its eviction was given up.
    Evicted {
        pod: String,
        uid: String,
        node: String,
        succeeded: bool,
        trace_id: Option<String>,
    },
    /// A request to the API server is being repeated.
    Retried,
    /// A patch was sent that gives a pod our deletion cost, or takes it off.
    DeletionCostWritten,
    /// A leftover taint or cordon was lifted from this node.
    Swept {
        node: String,
    },
    /// A leftover taint or cordon could not be lifted from this node.
    SweepFailed {
        node: String,
        fault: String,
    },
    Started(Arc<Operation>),
    Ended(Arc<Outcome>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    ScaleUp,
    ScaleDown,
}

impl Call {
    pub fn name(self) -> &'static str {
        match self {
            Self::ScaleUp => "ScaleUp",
            Self::ScaleDown => "ScaleDown",
        }
    }
}
