//! A machine that has failed.

use plimsoll_proto::rules::MachineState;
use plimsoll_proto::v1::RemovalCause;
use plimsoll_proto::words;

use crate::down::candidate::{Method, Pods, Wait};

pub(super) const METHOD: Method = Method {
    applies: |_, _, member| Ok(member.state == MachineState::Failed),
    is_cleanup: true,
    needs_low_usage: false,
    heeds_undone_drains: false,
    pods: Pods::NothingToDrain,
    wait: Wait::Nothing,
    cause: |_, _| Ok(RemovalCause::Failed),
    why: |_, candidate| match candidate.member.machine.error.as_str() {
        "" => "the machine has failed".into(),
        error => format!("the machine has failed: {}", words::brief(error, 160)),
    },
};
