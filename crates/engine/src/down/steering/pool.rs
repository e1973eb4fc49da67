//! Nodes that would do for each other's pods, and whether they could do without one more.
//!
//! It goes by sums, and places no pod. Pods come and go for hours before a node is empty, so a
//! packing of today's pods would say little, and it would change with each of them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{Amounts, Occupants, combine};

/// A steered node stays so until the others lack a twentieth of the demand, or a third of its room.
/// Otherwise each small pod would lift the taint, or bring it back.
const SLACK_OF_DEMAND: i64 = 20;
const SLACK_OF_NODE: i64 = 3;

#[derive(Default)]
pub(super) struct Pool {
    demand: Amounts,
    /// What the nodes that are kept can hold together.
    room: Amounts,
    /// Those nodes, counted by their room.
    sizes: BTreeMap<Amounts, usize>,
    kept: usize,
    /// By resource: the smallest pod, and the largest on a node that is not kept.
    smallest: Option<Amounts>,
    largest_leaving: Amounts,
    /// By workload that keeps its pods apart: how many nodes it is on.
    apart: FxHashMap<u64, usize>,
    /// The most of those.
    least_nodes: usize,
}

pub(super) enum Verdict {
    Spare,
    /// Its room is needed.
    Needed,
    /// There is room enough, but not of the right kind.
    Irreplaceable,
}

fn covers(room: &Amounts, requests: &Amounts) -> bool {
    room.iter().zip(requests).all(|(has, needs)| has >= needs)
}

impl Pool {
    /// Every node's pods are added before any node is kept.
    pub(super) fn add_pods(&mut self, node: &Occupants) {
        self.add_demand(node.requests);
        let smallest = self.smallest.into_iter().chain(node.smallest);
        self.smallest = smallest.reduce(|a, b| combine(a, b, i64::min));
        for workload in &node.apart {
            let nodes = self.apart.entry(*workload).or_default();
            *nodes += 1;
            self.least_nodes = self.least_nodes.max(*nodes);
        }
    }

    pub(super) fn add_demand(&mut self, requests: Amounts) {
        self.demand = combine(self.demand, requests, i64::saturating_add);
    }

    pub(super) fn keep(&mut self, node: &Occupants) {
        self.room = combine(self.room, self.usable(node), i64::saturating_add);
        *self.sizes.entry(node.room).or_default() += 1;
        self.kept += 1;
    }

    /// Stops keeping the node, if it is spare.
    pub(super) fn release(&mut self, node: &Occupants, is_steered: bool) -> Verdict {
        let largest = combine(self.largest_leaving, node.largest, i64::max);
        let takes_largest = |(room, nodes): (&Amounts, &usize)| {
            *nodes > usize::from(*room == node.room) && covers(room, &largest)
        };
        if self.kept <= self.least_nodes || !self.sizes.iter().any(takes_largest) {
            return Verdict::Irreplaceable;
        }
        let slack = combine(self.demand, node.room, |demand, room| {
            i64::from(is_steered) * (demand / SLACK_OF_DEMAND).min(room / SLACK_OF_NODE)
        });
        let left = combine(self.room, self.usable(node), i64::saturating_sub);
        if !covers(&combine(left, slack, i64::saturating_add), &self.demand) {
            return Verdict::Needed;
        }
        (self.room, self.largest_leaving) = (left, largest);
        self.sizes.entry(node.room).and_modify(|nodes| *nodes -= 1);
        self.kept -= 1;
        Verdict::Spare
    }

    /// A node's room, without what would be left over if it were filled with the smallest pod.
    fn usable(&self, node: &Occupants) -> Amounts {
        let free = combine(node.room, node.requests, |a, b| a.saturating_sub(b).max(0));
        let smallest = self.smallest.unwrap_or_default();
        let left_over = combine(free, smallest, |a, b| a.checked_rem(b).unwrap_or(0));
        combine(node.room, left_over, i64::saturating_sub)
    }
}
