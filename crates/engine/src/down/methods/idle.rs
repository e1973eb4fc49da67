//! A ready node that is empty or underused, or whose group is above its maximum.

use plimsoll_proto::rules::{MachineState, is_expendable};
use plimsoll_proto::v1::RemovalCause;
use plimsoll_proto::{Cluster, PodRow};

use crate::down::candidate::{Candidate, Method, Pods, Wait};
use crate::round::count;

pub(super) const METHOD: Method = Method {
    applies: |_, _, member| Ok(member.state == MachineState::Ready),
    is_cleanup: false,
    needs_low_usage: true,
    heeds_undone_drains: true,
    pods: Pods::NeedRoom,
    wait: Wait::Timer(|policy| {
        let setting = "unneededTime (--scale-down-unneeded-time)";
        (policy.unneeded_time_ms, setting)
    }),
    cause: |candidate, above_max| match (above_max, candidate.pods.is_empty()) {
        (true, _) => Ok(RemovalCause::AboveMax),
        (false, true) => Ok(RemovalCause::Empty),
        (false, false) => Ok(RemovalCause::Underutilized),
    },
    why,
};

fn why(cluster: &Cluster, candidate: &Candidate) -> String {
    let Candidate { usage, pods, .. } = candidate;
    if candidate.goes_for_an_idle_node && !usage.is_low() {
        format!(
            "{} has an idle node that cannot go before this one, and {}",
            candidate.view.group.name,
            fate_of(cluster, pods)
        )
    } else if pods.is_empty() {
        "no pod needs its node".into()
    } else {
        format!("{}, and {}", usage.in_words(), fate_of(cluster, pods))
    }
}

/// No room is sought for expendable pods, so none is claimed.
fn fate_of(cluster: &Cluster, pods: &[&PodRow]) -> String {
    let shapes = pods.iter().filter_map(|pod| cluster.shape(pod.shape));
    let expendable = shapes.filter(|x| is_expendable(cluster, x)).count();
    let moved = pods.len() - expendable;
    let room = format!("there is room elsewhere for {}", count(moved, "pod"));
    let none = format!(
        "no room is kept for {}",
        count(expendable, "expendable pod")
    );
    match (moved, expendable) {
        (_, 0) => room,
        (0, _) => none,
        _ => format!("{room}; {none}"),
    }
}
