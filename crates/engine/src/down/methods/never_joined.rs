//! A machine that got no node within the provision time.

use plimsoll_proto::rules::MachineState;
use plimsoll_proto::v1::RemovalCause;

use crate::down::candidate::{Method, Pods, Wait};

pub(super) const METHOD: Method = Method {
    applies: |_, _, member| Ok(member.state == MachineState::NeverJoined),
    is_cleanup: true,
    needs_low_usage: false,
    heeds_undone_drains: false,
    pods: Pods::NothingToDrain,
    wait: Wait::Nothing,
    cause: |_, _| Ok(RemovalCause::NeverJoined),
    why: |_, _| "no node came within the provision time".into(),
};
