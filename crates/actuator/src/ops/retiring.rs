//! Keeps the taint `plimsoll.io/retiring` on just the nodes that are to take no new pods.

use std::collections::BTreeSet;

use plimsoll_proto::Cluster;
use plimsoll_proto::keys::RETIRING_TAINT;
use plimsoll_proto::v1::{DrainOrder, Node};
use serde_json::Value;

use super::taints;
use crate::api::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Closing {
    Closed,
    /// The live node tells, since the snapshot may be behind a drain or an abort.
    IfOrdered,
    Open,
    /// For a clean-up: nothing is left to carry an order out.
    OrderWithdrawn,
}

impl Closing {
    pub(super) fn patch(self, live: &Object, now: i64) -> Option<Value> {
        let wanted = match self {
            Self::OrderWithdrawn => return taints::order(live, DrainOrder::Unspecified, now),
            Self::IfOrdered => taints::state(live).is_to_be_drained(),
            Self::Closed => true,
            Self::Open => false,
        };
        taints::retiring_taint(live, wanted, now)
    }
}

/// Which nodes are to be closed, beside those that have an order.
#[derive(Default, PartialEq)]
pub(crate) struct Retiring {
    pub nodes: BTreeSet<String>,
    pub withdraws_orders: bool,
}

/// The nodes that need a patch. Until the engine has spoken, no taint is lifted.
pub(crate) fn changes(cluster: &Cluster, wanted: Option<&Retiring>) -> Vec<(String, Closing)> {
    let change = |node: &Node| {
        let (has, is_ordered) = (node.has_taint(RETIRING_TAINT), node.is_to_be_drained());
        let is_listed = wanted.is_some_and(|x| x.nodes.contains(&node.name));
        let machine = (has || is_ordered || is_listed).then(|| cluster.machine_of(&node.name))?;
        if node.deleting || machine.is_some_and(|x| x.deleting) {
            return None;
        }
        let is_autoscaled = machine.and_then(|x| cluster.group_of(x)?.bounds).is_some();
        let closing = match (has, is_autoscaled) {
            _ if wanted.is_some_and(|x| x.withdraws_orders) => Closing::OrderWithdrawn,
            (false, true) if is_listed => Closing::Closed,
            (false, true) => Closing::IfOrdered,
            (true, true) if wanted.is_some() && !(is_listed || is_ordered) => Closing::IfOrdered,
            (true, false) if wanted.is_some() => Closing::Open,
            _ => return None,
        };
        Some((node.name.clone(), closing))
    };
    cluster.nodes().values().filter_map(change).collect()
}
