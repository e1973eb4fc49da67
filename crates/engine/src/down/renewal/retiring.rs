//! Closes a node whose protected pods will end. Left open, it would get the next such pod before the
//! last had ended, and never go.

use plimsoll_proto::PodRow;
use plimsoll_proto::keys::RETIRING_TAINT;
use plimsoll_proto::rules::{Veto, is_pinned_for_a_while, machine_veto};
use plimsoll_proto::v1::{Node, PodState, ReasonCode};

use super::due::Due;
use super::purchase::Planner;
use crate::down::methods::check_scale_down;
use crate::round::Round;
use crate::survey::Survey;

pub(super) struct Retiring<'a> {
    survey: &'a Survey<'a>,
    /// By group: how many nodes have been closed.
    closed: Vec<i32>,
}

impl<'a> Retiring<'a> {
    pub(super) fn new(survey: &'a Survey<'a>) -> Self {
        Self {
            survey,
            closed: vec![0; survey.groups.len()],
        }
    }

    /// Tells whether the node is to be closed. `obstacle` is what keeps it from going now.
    pub(super) fn close(
        &mut self,
        round: &mut Round,
        planner: &Planner,
        old: &Due,
        obstacle: Option<&Veto>,
    ) -> bool {
        if old.is_ordered() {
            // The actuator closes it by itself.
            return true;
        }
        let (cluster, was_closed) = (round.cluster, old.node.has_taint(RETIRING_TAINT));
        let passes = |veto: &Veto| {
            matches!(
                veto.code(),
                ReasonCode::Parallelism | ReasonCode::WorkloadNotReady
            ) || veto.until_unix_ms.is_some()
        };
        let closes = self.closed[old.group] < cluster.scale_down_policy().max_parallel_drains
            && (was_closed && obstacle.is_none_or(passes) || is_pinned_for_a_while(cluster, &old.node.name, round.now))
            && check_scale_down(round, self.survey).is_ok()
            && machine_veto(cluster, old.machine, Some(old.node), round.now).is_ok()
            // The pods that would have come to it need another node.
            && (planner.market.headroom(old.group).nodes > 0 || was_closed && !is_wanted(round, old.node));
        if closes {
            self.closed[old.group] += 1;
            round.answer.retiring_nodes.push(old.node.name.clone());
        }
        closes
    }
}

/// Whether a pod that selects the node has waited for longer than a new node takes to come.
fn is_wanted(round: &mut Round, node: &Node) -> bool {
    let (cluster, time) = (
        round.cluster,
        round.cluster.health_policy().max_provision_time_ms,
    );
    let selects = |pod: &&PodRow| cluster.shape(pod.shape).is_some_and(|x| x.selects(node));
    let waiting = cluster
        .unbound_pods()
        .filter(|x| x.state() == PodState::Unschedulable);
    let due = waiting
        .filter(selects)
        .map(|x| x.created_unix_ms.saturating_add(time))
        .min();
    due.inspect(|due| round.answer.wake_at(*due))
        .is_some_and(|due| due <= round.now)
}
