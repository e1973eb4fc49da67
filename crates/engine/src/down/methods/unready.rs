//! A node that a taint keeps unready, or whose Machine calls it Ready. Its pods may be running.

use plimsoll_proto::rules::{GroupPolicy, MachineState, Veto};
use plimsoll_proto::v1::{Reason, ReasonCode, RemovalCause};
use plimsoll_proto::words;

use super::turned_off;
use crate::down::candidate::{Method, Pods, Wait};
use crate::round::Round;
use crate::survey::{GroupView, Member};

pub(super) const METHOD: Method = Method {
    applies,
    is_cleanup: false,
    needs_low_usage: true,
    heeds_undone_drains: false,
    pods: Pods::NeedRoom,
    wait: Wait::Timer(timer),
    cause: |_, _| Ok(RemovalCause::Unready),
    why: |_, _| "its node has been unready for too long".into(),
};

/// Also gives the reason for an unready node that is still starting, or is not dead yet.
fn applies(round: &mut Round, view: &GroupView, member: &Member) -> Result<bool, Veto> {
    let Some(node) = member.node.filter(|_| is_unready(member)) else {
        return Ok(false);
    };
    let unready_time = view.policy.unready_time_ms;
    let dead_at = node.ready_changed_unix_ms.saturating_add(unready_time);
    let may_be_dead = !node.ready && !member.machine.reports_node_ready;
    if may_be_dead {
        round.answer.wake_at(dead_at);
    }
    if member.expected.is_some() {
        let startup_time = view.policy.startup_time_ms;
        let until = node.created_unix_ms.saturating_add(startup_time);
        let reason = Reason::new(ReasonCode::NodeStarting, "it is still starting");
        return Err(reason.until(until).into());
    }
    check_enabled(round)?;
    if !may_be_dead {
        return Ok(true);
    }
    let time = words::duration(unready_time);
    let message = format!("it has been unready for less than {time}");
    let reason = Reason::new(ReasonCode::WaitingUnneeded, message)
        .with_remedy("Shorten --scale-down-unready-time.")
        .with_number("unready_time_ms", unready_time);
    Err(reason.until(dead_at).into())
}

pub(super) fn is_unready(member: &Member) -> bool {
    matches!(member.state, MachineState::Starting | MachineState::Unready)
}

pub(super) fn check_enabled(round: &Round) -> Result<(), Veto> {
    if round.cluster.scale_down_policy().unready_enabled {
        return Ok(());
    }
    let what = "the removal of unready nodes";
    Err(turned_off(what, "--scale-down-unready-enabled"))
}

pub(super) fn timer(policy: &GroupPolicy) -> (i64, &'static str) {
    (policy.unready_time_ms, "--scale-down-unready-time")
}
