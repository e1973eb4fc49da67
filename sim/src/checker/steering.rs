//! Soft taints and deletion costs. At rest they may stay only for nodes that could be done without.

use std::collections::{BTreeMap, BTreeSet};

use super::leftovers::SOFT_TAINT;
use super::{Judge, Promise};
use crate::manifest::DELETION_COST;
use crate::{Kind, Object, Role, Write, resources};

/// The value by which the manual says that a cost is the autoscaler's.
const OUR_COST: &str = "-18760815";
/// The other nodes may lack one part in this many of all requests.
const SLACK: i128 = 20;

impl Judge {
    /// The autoscaler may change nothing of a pod but its own deletion cost.
    pub(super) fn check_pod_edit(&mut self, write: &Write) {
        let is_edit = write.kind == Kind::POD && !(write.is_eviction || write.is_gone);
        let before = write.before.as_ref();
        let Some(before) = before.filter(|_| is_edit && write.author.role == Role::Autoscaler)
        else {
            return;
        };
        let rest = |pod: &Object| {
            let mut pod = pod.to_value();
            let metadata = &mut pod["metadata"];
            metadata["annotations"][DELETION_COST] = "".into();
            metadata["resourceVersion"].take();
            pod
        };
        let costs = [before, &write.object].map(|pod| pod.annotation(DELETION_COST));
        let fault = match costs {
            _ if rest(before) != rest(&write.object) => "more than its deletion cost was changed",
            [None, Some(OUR_COST)] if self.rules.may_set_deletion_costs => return,
            [Some(OUR_COST), None] => return,
            [None, _] => "a deletion cost was set that was not asked for, or cannot be swept",
            [Some(_), _] => "someone else's deletion cost was changed",
        };
        let message = format!("pod {}: {fault}", write.object.name());
        self.report(Promise::NoLeftovers, message);
    }

    /// Requires that the nodes with a soft taint or a cost of ours could all go, by their groups'
    /// minimums and by the sums of CPU and memory.
    pub(super) fn require_steered_nodes_spare(&mut self) {
        let view = self.view();
        let has_cost =
            |pod: &Object| pod.is_active() && pod.annotation(DELETION_COST) == Some(OUR_COST);
        let is_steered = |node: &&Object| {
            self.must_remove_taint(node, SOFT_TAINT) || view.pods_on(node.name()).any(has_cost)
        };
        let steered = BTreeSet::from_iter(view.nodes().filter(is_steered).map(Object::name));
        let fault = if steered.is_empty() {
            None
        } else if self.pause_in_force().is_some() {
            Some("the autoscaler is paused")
        } else if !self.rules.may_set_deletion_costs && view.pods().any(has_cost) {
            Some("no deletion cost was asked for")
        } else if !self.minimums_let_go(&steered) {
            Some("they could not all be removed")
        } else {
            (!self.others_have_room(&steered))
                .then_some("the other nodes have no room for their pods")
        };
        if let Some(fault) = fault {
            let nodes = Vec::from_iter(steered).join(", ");
            let message =
                format!("a soft taint or deletion cost was left behind on {nodes}: {fault}");
            self.report(Promise::NoLeftovers, message);
        }
    }

    fn minimums_let_go(&self, nodes: &BTreeSet<&str>) -> bool {
        let (view, mut going) = (self.view(), BTreeMap::new());
        nodes.iter().all(|node| {
            let group = view.machines_on(node).find_map(|x| view.group_of(x));
            group.is_some_and(|group| {
                let count = going.entry(group.name()).or_insert(0);
                *count += 1;
                (view.bounds(group)).is_some_and(|x| x.0 + *count <= group.replicas())
            })
        })
    }

    fn others_have_room(&self, steered: &BTreeSet<&str>) -> bool {
        let view = self.view();
        let needs_room = |pod: &&Object| {
            pod.is_active()
                && pod.node_name().is_some()
                && !pod.is_node_agent()
                && pod.priority() >= self.rules.expendable_priority_cutoff
        };
        ["cpu", "memory"].into_iter().all(|name| {
            let amount = |amounts: &resources::Amounts| amounts.get(name).copied().unwrap_or(0);
            let used = |node: &str| -> i128 {
                let pods = view.pods_on(node).filter(needs_room);
                pods.map(|pod| amount(pod.requests())).sum()
            };
            let others = view
                .nodes()
                .filter(|x| x.is_ready() && !steered.contains(x.name()));
            let whole = |node: &Object| amount(&resources::amounts(&node["status"]["allocatable"]));
            let free: i128 = others.map(|x| (whole(x) - used(x.name())).max(0)).sum();
            let all: i128 = view.nodes().map(|node| used(node.name())).sum();
            steered.iter().map(|node| used(node)).sum::<i128>() <= free + all / SLACK
        })
    }
}
