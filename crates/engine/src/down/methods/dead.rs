//! A node whose kubelet has been unready for the configured time.

use plimsoll_proto::rules::is_dead;
use plimsoll_proto::v1::RemovalCause;

use super::unready;
use crate::down::candidate::{Method, Pods, Wait};

pub(super) const METHOD: Method = Method {
    applies: |round, _, member| {
        Ok(unready::is_unready(member)
            && round.cluster.scale_down_policy().unready_enabled
            && is_dead(round.cluster, member.machine, round.now))
    },
    is_cleanup: false,
    needs_low_usage: false,
    heeds_undone_drains: false,
    pods: Pods::NeedNoRoom,
    wait: Wait::Delays,
    cause: |_, _| Ok(RemovalCause::Unready),
    why: unready::METHOD.why,
};
