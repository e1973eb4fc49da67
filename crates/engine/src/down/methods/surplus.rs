//! A machine that is still booting, in a group that is above its maximum.

use plimsoll_proto::rules::MachineState;
use plimsoll_proto::v1::{Reason, ReasonCode, RemovalCause};

use crate::down::candidate::{Method, Pods, Wait};

pub(super) const METHOD: Method = Method {
    applies: |_, _, member| {
        Ok(member.state == MachineState::Booting && member.machine.node.is_empty())
    },
    is_cleanup: false,
    needs_low_usage: false,
    heeds_undone_drains: false,
    pods: Pods::NeedNoRoom,
    wait: Wait::Nothing,
    cause: |_, above_max| match above_max {
        true => Ok(RemovalCause::AboveMax),
        false => Err(Reason::new(ReasonCode::NodeStarting, "it is still booting").into()),
    },
    why: |_, _| "its group is above its maximum".into(),
};
