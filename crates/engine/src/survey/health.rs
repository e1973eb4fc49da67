//! The gates that stop scaling while too many nodes are unready.

use plimsoll_proto::rules::{
    GroupPolicy, MachineState, awaited_since, goes_by_price, is_ready, startup_time_ms,
};
use plimsoll_proto::v1::{Group, HealthPolicy, Node, Reason, ReasonCode};
use plimsoll_proto::{Cluster, words};

use super::sample::lacks_device;
use super::{GroupView, Member, Template};
use crate::model::NodeSummary;
use crate::round::Round;

const REMEDY: &str = "Repair or delete the unready nodes, or raise --ok-total-unready-count or \
                      --max-total-unready-percentage.";

/// Sets the timers of members on their way, and backs the group off for a node that never started.
/// Where prices decide, a reclaimed node counts too: its group would win again at once.
pub(crate) fn watch(
    round: &mut Round,
    policy: &GroupPolicy,
    members: &[Member],
    template: Option<&Template>,
) {
    let cluster = round.cluster;
    let (startup_time, provision_time) = (policy.startup_time_ms, policy.provision_time_ms);
    let is_reclaimed = |member: &&Member| member.node.is_some_and(|node| node.terminating);
    for member in members
        .iter()
        .filter(is_reclaimed)
        .filter(|_| goes_by_price(cluster))
    {
        (round.memory).back_off_for(cluster, member.machine, "was reclaimed", round.now);
    }
    for member in members.iter().filter(|member| !member.leaving) {
        let Some(node) = member.node else {
            let since = awaited_since(member.machine);
            round.answer.wake_at(since.saturating_add(provision_time));
            continue;
        };
        let deadline = node.created_unix_ms.saturating_add(startup_time);
        let settles_then = member.young && !member.summary.runs_workload;
        if member.expected.is_some() || member.state == MachineState::Starting || settles_then {
            round.answer.wake_at(deadline);
        }
        // An old node that falls sick says nothing about new ones.
        if member.young || round.now.saturating_sub(deadline) >= provision_time {
            continue;
        }
        let never_started = match member.state {
            MachineState::Unready => node.ready_changed_unix_ms < deadline,
            MachineState::Ready => {
                template.is_some_and(|x| lacks_device(node, &x.node.allocatable))
            }
            _ => false,
        };
        if never_started && !member.summary.runs_workload {
            let what = format!("had not started after {}", words::duration(startup_time));
            (round.memory).back_off_for(cluster, member.machine, &what, round.now);
        }
    }
}

pub(crate) fn of_group(cluster: &Cluster, group: &Group, members: &[Member]) -> Option<Reason> {
    let joined = || {
        members
            .iter()
            .filter(|x| !x.leaving && !x.machine.node.is_empty())
    };
    let sick = joined().filter(|x| matches!(x.state, MachineState::Unready | MachineState::Lost));
    let (sick, total) = (sick.count(), joined().count());
    too_many(cluster.health_policy(), sick, total).then(|| {
        let message = format!("{sick} of the {total} nodes of {} are unready", group.name);
        with_counts(ReasonCode::GroupUnhealthy, message, sick, total).with_name("group", &group.id)
    })
}

pub(crate) fn of_cluster(
    round: &mut Round,
    groups: &[GroupView],
    ungrouped: &[(&Node, &NodeSummary)],
) -> Option<Reason> {
    let cluster = round.cluster;
    let (mut ready, mut sick) = (0, 0);
    for member in groups.iter().flat_map(|view| &view.members) {
        ready += usize::from(member.state == MachineState::Ready);
        sick += usize::from(member.state == MachineState::Unready && !member.leaving);
    }
    let real = || {
        ungrouped
            .iter()
            .map(|x| x.0)
            .filter(|node| !node.is_virtual())
    };
    for node in real() {
        let startup_time = startup_time_ms(cluster, None);
        let deadline = node.created_unix_ms.saturating_add(startup_time);
        if is_ready(cluster.health_policy(), node) {
            ready += 1;
        } else if round.now < deadline {
            round.answer.wake_at(deadline);
        } else {
            sick += 1;
        }
    }
    let total = cluster.nodes().len() - (ungrouped.len() - real().count());
    if ready == 0 && !cluster.scale_up_policy().from_empty_cluster {
        let message = "scaling is stopped, because no node is ready".to_owned();
        let reason = with_counts(ReasonCode::ClusterUnhealthy, message, sick, total);
        return Some(reason.with_remedy("Add a node by hand, or set --scale-up-from-zero."));
    }
    too_many(cluster.health_policy(), sick, total).then(|| {
        let message = format!("scaling is stopped, because {sick} of {total} nodes are unready");
        with_counts(ReasonCode::ClusterUnhealthy, message, sick, total)
    })
}

fn too_many(policy: &HealthPolicy, sick: usize, total: usize) -> bool {
    sick as i64 > i64::from(policy.ok_unready_count)
        && sick as f64 * 100.0 > policy.max_unready_percentage * total as f64
}

fn with_counts(code: ReasonCode, message: String, sick: usize, total: usize) -> Reason {
    Reason::new(code, message)
        .with_remedy(REMEDY)
        .with_number("unready", sick as i64)
        .with_number("nodes", total as i64)
}
