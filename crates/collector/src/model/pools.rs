//! Where there is room for a new volume. A node's own disks are told with the node, because a new
//! node brings more. Storage that nodes share limits where the pod can go.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Node, NodeSelector, NodeSelectorTerm, Operator};

use super::index::{Index, replace};
use crate::convert::selectors::requirement;
use crate::convert::storage_pool::Pool;

#[derive(Default)]
pub(crate) struct Pools {
    pub all: BTreeMap<String, Pool>,
    /// Whether each CSI driver reports its capacity.
    pub drivers: BTreeMap<String, bool>,
    by_class: Index,
    /// By each label value that they select.
    by_value: Index,
    /// Label keys, each with the values whose nodes must be looked at again.
    pub dirty: BTreeMap<String, BTreeSet<String>>,
}

/// The labels by which a pool names its nodes.
fn named(pool: &Pool) -> impl Iterator<Item = (&String, &String)> {
    let tests = pool.nodes.iter().flat_map(|x| &x.requirements);
    let listing = tests.filter(|test| test.operator() == Operator::In);
    listing.flat_map(|test| test.values.iter().map(move |value| (&test.key, value)))
}

/// Whether a topology key stands for one node, as `topology.topolvm.io/node` does.
fn is_per_node(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_lowercase();
    ["node", "nodename", "nodeid", "host", "hostname"].contains(&name.as_str())
}

impl Pools {
    /// Returns the classes whose room has changed.
    pub(crate) fn set(&mut self, id: &str, pool: Option<Pool>) -> Vec<String> {
        let Some(old) = replace(&mut self.all, id, pool) else {
            return Vec::new();
        };
        let new = self.all.get(id);
        if let Some(old) = &old {
            self.by_class.remove(&old.class, id);
            named(old).for_each(|(_, value)| self.by_value.remove(value, id));
        }
        if let Some(new) = new {
            self.by_class.insert(&new.class, id);
            named(new).for_each(|(_, value)| self.by_value.insert(value, id));
        }
        let both = || old.iter().chain(new);
        for (key, value) in both().flat_map(named) {
            let values = self.dirty.entry(key.clone()).or_default();
            values.insert(value.clone());
        }
        both().map(|pool| pool.class.clone()).collect()
    }

    /// The room on a node's own disks, by class.
    pub(crate) fn own_room(&self, node: &Node) -> BTreeMap<String, i64> {
        let mut rooms = BTreeMap::new();
        if self.all.is_empty() {
            return rooms;
        }
        let labels = node.labels.iter();
        let own = labels.filter(|(key, value)| is_per_node(key) || **value == node.name);
        let ids = own.flat_map(|(_, value)| self.by_value.get(value));
        for pool in ids.filter_map(|id| self.all.get(id)) {
            if pool.nodes.as_ref().is_some_and(|x| x.matches(&node.labels)) {
                let room = rooms.entry(pool.class.clone()).or_insert(0);
                *room = pool.room.max(*room);
            }
        }
        rooms
    }

    /// The nodes that reach enough shared storage. `None` if the class is on the nodes' own disks,
    /// or may be, because it has no pool yet.
    pub(crate) fn shared_room(
        &self,
        class: &str,
        bytes: i64,
        cluster: &Cluster,
    ) -> Option<NodeSelector> {
        let pools = || self.by_class.get(class).filter_map(|id| self.all.get(id));
        let mut labels = pools().flat_map(named);
        if !self.by_class.has(class)
            || labels.any(|(key, value)| is_per_node(key) || cluster.nodes().contains_key(value))
        {
            return None;
        }
        let roomy = pools().filter(|pool| pool.room >= bytes);
        let terms = roomy.filter_map(|pool| {
            let mut labels = pool.nodes.as_ref()?.requirements.clone();
            // An empty selector means every node, and an empty term none.
            if labels.is_empty() {
                labels.push(requirement("", Operator::DoesNotExist, Vec::new()));
            }
            let fields = Vec::new();
            Some(NodeSelectorTerm { labels, fields })
        });
        Some(NodeSelector {
            terms: terms.collect(),
        })
    }
}
