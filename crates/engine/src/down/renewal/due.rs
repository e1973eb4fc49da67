//! Which nodes are to be taken out, and in what order.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::keys::RETIRING_TAINT;
use plimsoll_proto::rules::{Ground, MachineState, ground_to_go};
use plimsoll_proto::v1::{Machine, Node};

use crate::digest::digest;
use crate::down::waiting;
use crate::memory::load_of;
use crate::round::Round;
use crate::scene::is_reopening;
use crate::survey::{Member, Survey};

pub(super) struct Due<'a> {
    /// Its group's place in the survey, and its own in the group.
    pub group: usize,
    pub index: usize,
    pub machine: &'a Machine,
    pub node: &'a Node,
    pub ground: Ground<'a>,
}

impl Due<'_> {
    pub(super) fn is_ordered(&self) -> bool {
        self.ground == Ground::Ordered
    }

    /// Names its replacement, which rests if it fails. Other pods make it a new one, and so does a
    /// new order, by the time in its taint.
    pub(super) fn key(&self, cluster: &Cluster) -> u64 {
        let order = self
            .node
            .taints
            .iter()
            .find(|x| x.key == RETIRING_TAINT && self.is_ordered());
        let key = digest(&self.machine.id).wrapping_add(load_of(cluster, &self.node.name).0);
        key ^ order.map_or(0, |taint| digest(&taint.value))
    }
}

/// By the ids of their machines.
pub(in crate::down) struct Dues<'a>(BTreeMap<&'a str, Due<'a>>);

impl<'a> Dues<'a> {
    pub(in crate::down) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An unneeded node needs no successor. But an operator does not wait for its timers.
    pub(in crate::down) fn leave_to_scale_down(
        &mut self,
        round: &mut Round,
        member: &Member,
        is_removed: bool,
    ) {
        let id = member.machine.id.as_str();
        if self
            .0
            .get(id)
            .is_some_and(|due| is_removed || !due.is_ordered())
        {
            self.0.remove(id);
            keep_closed(round, &member.machine.node);
        }
    }

    /// An operator's first, then those that are closed, then the oldest.
    pub(super) fn in_order(self) -> Vec<Due<'a>> {
        let mut all = Vec::from_iter(self.0.into_values());
        all.sort_by_key(|x| {
            (
                !x.is_ordered(),
                !x.node.has_taint(RETIRING_TAINT),
                x.machine.created_unix_ms,
            )
        });
        all
    }
}

/// The ready nodes that have a ground to go, and are not being replaced.
pub(in crate::down) fn find<'r: 'a, 'a>(round: &mut Round<'r>, survey: &Survey<'a>) -> Dues<'a> {
    let (cluster, now, mut dues) = (round.cluster, round.now, BTreeMap::new());
    for (group, view) in survey.groups.iter().enumerate() {
        let max_age_ms = cluster.max_age_of(&view.group.id).map(|(age, _)| age);
        // A webhook that overrules the template makes each new Machine differ too. Those that are
        // made from now on are as near to this template as they can be, and so stay.
        let renewing_since = (cluster.replaces_outdated(&view.group.id)).map(|_| {
            *round
                .memory
                .group(view.group)
                .renewing_since
                .get_or_insert(now)
        });
        let is_renewed = max_age_ms.is_some() || renewing_since.is_some();
        for (index, member) in view.members.iter().enumerate() {
            let Some(node) = member.node.filter(|x| is_renewed || x.is_to_be_drained()) else {
                continue;
            };
            let (machine, made) = (member.machine, member.machine.created_unix_ms);
            round
                .answer
                .wake_at(max_age_ms.map_or(now, |age| made.saturating_add(age)));
            let is_hopeless =
                |x: &Ground| matches!(x, Ground::Outdated { .. }) && Some(made) > renewing_since;
            if let Some(ground) =
                ground_to_go(cluster, machine, node, now).filter(|x| !is_hopeless(x))
                && member.state == MachineState::Ready
                && !(member.leaving
                    || node.terminating
                    || machine.uid.is_empty()
                    || is_reopening(view, node))
                && waiting::veto(round, member).is_ok()
                && round.veto_on_node(&node.name).is_none()
            {
                dues.insert(
                    machine.id.as_str(),
                    Due {
                        group,
                        index,
                        machine,
                        node,
                        ground,
                    },
                );
            }
        }
    }
    Dues(dues)
}

/// For a node that is on its way out. A pod that pinned it now would undo that.
pub(super) fn keep_closed(round: &mut Round, node: &str) {
    let node = round
        .cluster
        .nodes()
        .get(node)
        .filter(|x| x.has_taint(RETIRING_TAINT));
    (round.answer.retiring_nodes).extend(node.map(|node| node.name.clone()));
}
