//! A machine whose node has been deleted.

use plimsoll_proto::rules::MachineState;
use plimsoll_proto::v1::RemovalCause;

use super::unready;
use crate::down::candidate::{Method, Pods, Wait};

pub(super) const METHOD: Method = Method {
    applies: |round, _, member| match member.state {
        MachineState::Lost => unready::check_enabled(round).map(|()| true),
        _ => Ok(false),
    },
    is_cleanup: false,
    needs_low_usage: false,
    heeds_undone_drains: false,
    pods: Pods::NeedNoRoom,
    wait: Wait::Timer(|policy| {
        // A kubelet whose Node was deleted may register again.
        unready::timer(policy).max((policy.provision_time_ms, "--max-node-provision-time"))
    }),
    cause: |_, _| Ok(RemovalCause::Unready),
    why: |_, _| "its node was deleted, and did not come back".into(),
};
