//! What the engine keeps between calls: the snapshot, and a summary of each node.
//!
//! A summary follows from its node, the node's pods, their shapes and the policy, and from nothing
//! else. So a delta tells which summaries to make again, and a decision on a model that deltas have
//! led to equals the one on a new model.

mod load;
mod occupants;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use plimsoll_proto::rules::is_expendable;
use plimsoll_proto::v1::{Delta, Node, Owner};
use plimsoll_proto::{Cluster, PodRow};
use rustc_hash::FxHashMap;

pub(crate) use load::{Load, Weight};
pub(crate) use occupants::{Amounts, Occupants, amounts_of, combine, needs_of};

use crate::place::{Basics, Room, basics, is_a_nodes_own};
use occupants::Occupant;

/// A cluster to decide on again and again, while deltas change it.
#[derive(Clone, Debug)]
pub struct Model {
    cluster: Cluster,
    summaries: Summaries,
}

/// By name, for just the nodes of the snapshot.
pub(crate) type Summaries = BTreeMap<String, NodeSummary>;

/// What a decision needs to know of every node, so that it reads the pods of only a few.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeSummary {
    pub room: Room,
    pub load: Load,
    pub occupants: Occupants,
    /// Whether it has a pod that does not belong to it.
    pub runs_workload: bool,
    /// Whether it lists a resource with a domain, as a device plugin's has.
    pub has_extended_resources: bool,
}

/// For a machine without a node.
pub(crate) static NO_NODE: LazyLock<NodeSummary> = LazyLock::new(NodeSummary::default);

impl From<Cluster> for Model {
    fn from(cluster: Cluster) -> Self {
        Self {
            summaries: summarize(&cluster),
            cluster,
        }
    }
}

impl Model {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub(crate) fn summaries(&self) -> &Summaries {
        &self.summaries
    }

    pub fn apply(&mut self, delta: Delta) {
        let touched = self.nodes_touched_by(&delta);
        self.cluster.apply(delta);
        let mut shapes = Shapes::default();
        for name in touched {
            match self.cluster.nodes().get(&name) {
                Some(node) => {
                    let summary = NodeSummary::of(&self.cluster, node, &mut shapes);
                    self.summaries.insert(name, summary)
                }
                None => self.summaries.remove(&name),
            };
        }
    }

    /// It must be asked before the delta is applied, while the cluster tells where each pod was.
    fn nodes_touched_by(&self, delta: &Delta) -> BTreeSet<String> {
        let cluster = &self.cluster;
        let old_home = |pod: &String| cluster.pod(pod).map(|pod| pod.node());
        let homes = |shape: u64| cluster.homes_of(shape).map(|(node, _)| node);
        let mut names: BTreeSet<&str> = BTreeSet::new();
        if let Some(removed) = &delta.removed {
            names.extend(removed.nodes.iter().map(String::as_str));
            names.extend(removed.pods.iter().filter_map(old_home));
            names.extend(removed.shapes.iter().flat_map(|id| homes(*id)));
        }
        if let Some(changed) = &delta.changed {
            names.extend(changed.nodes.iter().map(|node| node.name.as_str()));
            names.extend(changed.pods.iter().filter_map(|pod| old_home(&pod.id)));
            names.extend(changed.pods.iter().map(|pod| pod.node.as_str()));
            names.extend(changed.shapes.iter().flat_map(|shape| homes(shape.id)));
            if changed.policy.is_some() {
                names.extend(cluster.nodes().keys().map(String::as_str));
            }
        }
        names.into_iter().map(String::from).collect()
    }
}

/// For a cluster that is decided on only once.
pub(crate) fn summarize(cluster: &Cluster) -> Summaries {
    let (nodes, mut shapes) = (cluster.nodes().iter(), Shapes::default());
    nodes
        .map(|(name, node)| (name.clone(), NodeSummary::of(cluster, node, &mut shapes)))
        .collect()
}

impl NodeSummary {
    fn of<'a>(cluster: &'a Cluster, node: &Node, shapes: &mut Shapes<'a>) -> Self {
        let mut summary = Self {
            room: Room::of_empty(node),
            load: Load::of_empty(cluster, node),
            occupants: Occupants::default(),
            runs_workload: false,
            has_extended_resources: node.allocatable.keys().any(|name| name.contains('/')),
        };
        for pod in cluster.pods_on(&node.name) {
            let share = (shapes.entry(pod.shape)).or_insert_with(|| Share::of(cluster, pod));
            summary.room.take(&share.holds);
            summary.runs_workload |= !share.is_a_nodes_own;
            match pod.gone_by_unix_ms() {
                Some(_) => summary.load.has_terminating_pods = true,
                None => summary.load.add(share.weight),
            }
        }
        // The successor of a pod that is being deleted is in the snapshot already.
        let staying = (cluster.pods_on(&node.name)).filter(|x| x.gone_by_unix_ms().is_none());
        summary.occupants = Occupants::of(node, staying.map(|x| &shapes[&x.shape].occupant));
        summary
    }
}

/// By the id of a shape, so that each is read once however many pods it has.
type Shapes<'a> = FxHashMap<u64, Share<'a>>;

/// What one pod adds to the summary of its node.
#[derive(Default)]
struct Share<'a> {
    /// The room that no other pod can take from it.
    holds: Basics,
    weight: Weight,
    occupant: Occupant<'a>,
    is_a_nodes_own: bool,
}

impl<'a> Share<'a> {
    fn of(cluster: &'a Cluster, pod: &PodRow) -> Self {
        let Some(shape) = cluster.shape(pod.shape) else {
            return Self::default();
        };
        let is_daemon = (shape.drain.as_ref()).is_some_and(|x| x.owner() == Owner::DaemonSet);
        let may_yield = is_daemon || is_expendable(cluster, shape);
        let [cpu, memory, _] = basics(&shape.requests);
        Self {
            holds: if may_yield { [0; 3] } else { [cpu, memory, 1] },
            weight: Weight::of(cluster, shape),
            occupant: Occupant::of(cluster, pod, shape),
            is_a_nodes_own: is_a_nodes_own(shape),
        }
    }
}
