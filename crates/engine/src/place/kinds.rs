//! Shapes, in the form that placement needs.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::is_expendable;
use plimsoll_proto::v1::{Owner, Shape};
use prost::Message;
use rustc_hash::FxHashMap;

use super::KindId;

/// The resources that every pod takes, in the order of [`BASIC_NAMES`].
pub(crate) type Basics = [i64; 3];
pub(crate) const BASIC_NAMES: [&str; 3] = ["cpu", "memory", "pods"];

pub(crate) fn basics(resources: &BTreeMap<String, i64>) -> Basics {
    BASIC_NAMES.map(|name| resources.get(name).map_or(0, |amount| (*amount).max(0)))
}

/// Whether requests fit in free room, none of which is below zero.
pub(crate) fn within(requests: &Basics, room: &Basics) -> bool {
    (requests[0] <= room[0]) & (requests[1] <= room[1]) & (requests[2] <= room[2])
}

pub(crate) struct PodKind<'a> {
    pub shape: &'a Shape,
    pub basics: Basics,
    /// The other resources that it requests.
    pub extras: Vec<(&'a str, i64)>,
    pub expendable: bool,
    /// Whether it may count on the room of expendable pods.
    pub preempts: bool,
    /// Whether it is a DaemonSet's, and takes room that expendable pods do not give up.
    pub is_daemon: bool,
    /// Whether it is such a one, and some waiting pod could preempt it.
    pub is_outranked: bool,
    /// PodKinds of one class are admitted by the same sites. Set on first use.
    class: Option<usize>,
}

/// The DaemonSets' shapes in their order, then those of pods, buffers and requests.
pub(crate) struct PodKinds<'a> {
    pub all: Vec<PodKind<'a>>,
    by_shape: FxHashMap<u64, KindId>,
    classes: FxHashMap<Vec<u8>, usize>,
}

impl<'a> PodKinds<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        let daemons = cluster
            .daemon_sets()
            .values()
            .filter_map(|x| x.pod.as_ref());
        let mut all: Vec<PodKind> = daemons.map(|shape| PodKind::new(cluster, shape)).collect();
        let mut by_shape: FxHashMap<u64, KindId> = FxHashMap::default();
        let buffers = cluster.buffers().values().filter_map(|x| x.pod.as_ref());
        let sets = cluster.requests().values().flat_map(|x| &x.pod_sets);
        for shape in cluster
            .shapes()
            .chain(buffers)
            .chain(sets.flat_map(|x| &x.pod))
        {
            by_shape.insert(shape.id, all.len());
            all.push(PodKind::new(cluster, shape));
        }
        if all.iter().any(|kind| kind.is_daemon) {
            let pods = cluster.unbound_pods();
            let waiting = pods.filter_map(|pod| all.get(*by_shape.get(&pod.shape)?));
            let preempting = waiting.filter(|kind| kind.preempts && !kind.is_daemon);
            let highest = preempting.map(|kind| kind.shape.priority).max();
            for kind in all.iter_mut().filter(|kind| kind.is_daemon) {
                kind.is_outranked = Some(kind.shape.priority) < highest;
            }
        }
        Self {
            all,
            by_shape,
            classes: FxHashMap::default(),
        }
    }

    pub(crate) fn of_shape(&self, id: u64) -> Option<KindId> {
        self.by_shape.get(&id).copied()
    }

    pub(crate) fn class(&mut self, kind: KindId) -> usize {
        let PodKind { shape, class, .. } = &mut self.all[kind];
        *class.get_or_insert_with(|| {
            let needs = Shape {
                node_selector: shape.node_selector.clone(),
                node_affinity: shape.node_affinity.clone(),
                volume_affinity: shape.volume_affinity.clone(),
                storage: shape.storage.clone(),
                tolerations: shape.tolerations.clone(),
                ..Shape::default()
            };
            let next = self.classes.len();
            *self.classes.entry(needs.encode_to_vec()).or_insert(next)
        })
    }
}

impl<'a> PodKind<'a> {
    fn new(cluster: &Cluster, shape: &'a Shape) -> Self {
        let [cpu, memory, _] = basics(&shape.requests);
        let requests = shape.requests.iter().map(|(name, x)| (name.as_str(), *x));
        let expendable = is_expendable(cluster, shape);
        Self {
            shape,
            basics: [cpu, memory, 1],
            extras: requests
                .filter(|(name, amount)| *amount > 0 && !BASIC_NAMES.contains(name))
                .collect(),
            expendable,
            preempts: !expendable && !shape.never_preempts,
            is_daemon: !expendable
                && (shape.drain.as_ref()).is_some_and(|x| x.owner() == Owner::DaemonSet),
            is_outranked: false,
            class: None,
        }
    }
}
