//! Which node is the only home of which bound volume.
//!
//! A disk that serves a whole zone may also match just one node, and outlives it. So a volume counts
//! as a node's own only if its affinity names that node, or if it is a path on a node.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Node, Operator, Requirement};

use super::index::Index;
use super::store::Store;
use super::volumes::Volumes;
use crate::convert::storage::Volume;

/// How the keys end by which Kubernetes and the drivers of local disks name one node.
const NODE_KEYS: [&str; 8] = [
    "metadata.name",
    "hostname",
    "host",
    "node",
    "nodename",
    "node-name",
    "nodeid",
    "node-id",
];
/// Stands for the name in a volume that names no node, and so must be matched against all.
const ANY_NODE: &str = "*";

#[derive(Default)]
pub(crate) struct LocalVolumes {
    /// A node's names are its own, and the values of its labels that have one of the keys above.
    nodes_by_name: Index,
    names_by_node: Index,
    volumes_by_name: Index,
    names_by_volume: Index,
    /// By volume.
    homes: BTreeMap<String, String>,
    volumes_by_home: Index,
    dirty: BTreeSet<String>,
}

fn names_a_node(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    NODE_KEYS.iter().any(|end| key.ends_with(end))
}

/// Each requirement that lists where the volume is, but for zones and regions.
fn places(volume: &Volume) -> impl Iterator<Item = &Requirement> {
    let terms = volume.affinity.iter().flat_map(|x| &x.terms);
    let requirements = terms.flat_map(|term| term.labels.iter().chain(&term.fields));
    requirements.filter(|x| {
        x.operator() == Operator::In && !(x.key.ends_with("zone") || x.key.ends_with("region"))
    })
}

impl LocalVolumes {
    /// Call it before the store has the change.
    pub(crate) fn note_node(&mut self, name: &str, node: Option<&Node>, cluster: &Cluster) {
        let is_same =
            |(old, new): (&Node, &Node)| rank(old) == rank(new) && old.labels == new.labels;
        if cluster.nodes().get(name).zip(node).is_some_and(is_same) {
            return;
        }
        let old = self.names_by_node.take(name);
        old.iter().for_each(|x| self.nodes_by_name.remove(x, name));
        let labels = node.iter().flat_map(|node| &node.labels);
        let values = labels.filter(|(key, _)| names_a_node(key)).map(|x| x.1);
        let new = Vec::from_iter(values.chain(node.map(|node| &node.name)));
        for other in &new {
            self.names_by_node.insert(name, other);
            self.nodes_by_name.insert(other, name);
        }
        for name in (old.iter().chain(new).map(String::as_str)).chain([ANY_NODE]) {
            self.dirty.extend(self.volumes_by_name.get(name).cloned());
        }
    }

    pub(crate) fn settle(&mut self, volumes: &mut Volumes, store: &mut Store) {
        self.dirty.append(&mut volumes.changed_volumes);
        let mut nodes = BTreeSet::new();
        for name in take(&mut self.dirty) {
            let volume = volumes.lasting(&name).map(|(volume, _)| volume);
            self.index(&name, volume);
            if let Some(old) = self.homes.remove(&name) {
                self.volumes_by_home.remove(&old, &name);
                nodes.insert(old);
            }
            if let Some(home) = volume.and_then(|x| self.home_of(&name, x, store.cluster())) {
                self.volumes_by_home.insert(&home, &name);
                nodes.insert(home.clone());
                self.homes.insert(name, home);
            }
        }
        for node in nodes {
            let mut held = self.volumes_by_home.get(&node);
            let first = held.find_map(|x| Some((x.clone(), volumes.lasting(x)?.1.clone())));
            store.set_local_volume(&node, first);
        }
    }

    fn index(&mut self, name: &str, volume: Option<&Volume>) {
        for old in self.names_by_volume.take(name) {
            self.volumes_by_name.remove(&old, name);
        }
        let Some(volume) = volume else { return };
        let names_none = volume.is_a_path
            && !volume.affinity.is_empty()
            && !places(volume).any(|x| names_a_node(&x.key));
        let listed = places(volume).flat_map(|x| &x.values).map(String::as_str);
        for node in listed.chain(names_none.then_some(ANY_NODE)) {
            self.names_by_volume.insert(name, node);
            self.volumes_by_name.insert(node, name);
        }
    }

    /// Of several nodes that have the volume, one stays.
    fn home_of(&self, name: &str, volume: &Volume, cluster: &Cluster) -> Option<String> {
        let names = || self.names_by_volume.get(name);
        let nodes: Vec<&Node> = match names().any(|name| name == ANY_NODE) {
            true => cluster.nodes().values().collect(),
            false => (names().flat_map(|name| self.nodes_by_name.get(name)))
                .filter_map(|node| cluster.nodes().get(node))
                .collect(),
        };
        let has_it = |node: &&Node| {
            (volume.affinity.iter()).all(|selector| selector.matches(&node.name, &node.labels))
        };
        let best = (nodes.iter().copied().filter(has_it)).min_by_key(|x| (rank(x), &x.name));
        // A Machine keeps its disk when its Node is deleted, or loses the driver's label.
        let named = || {
            places(volume)
                .find(|x| names_a_node(&x.key))?
                .values
                .first()
        };
        (best.or(nodes.first().copied().filter(|_| named().is_some())))
            .map(|node| &node.name)
            .or_else(named)
            .cloned()
    }
}

/// The lowest is the likeliest to last.
fn rank(node: &Node) -> (bool, bool) {
    (!node.ready || node.deleting, node.cordoned)
}
