//! Shapes, in the form that placement needs.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{is_expendable, yields_to_an_evicted_pod};
use plimsoll_proto::v1::{HostPort, Owner, Shape};
use prost::Message;
use rustc_hash::FxHashMap;

use super::KindId;
use super::architecture::{Architectures, Siblings};
use super::owner::is_a_nodes_own;
use crate::work::{TenantId, match_steps};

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

/// Which pods are to be placed. It decides whose room they may take.
#[derive(Clone, Copy)]
pub(crate) enum Placing {
    Pending,
    Evicted,
}

pub(crate) struct PodKind<'a> {
    pub shape: &'a Shape,
    pub basics: Basics,
    /// The other resources that it requests.
    pub extras: Vec<(&'a str, i64)>,
    /// The kind of a bound pod's successor, if that requests more.
    pub(super) successor: Option<KindId>,
    pub expendable: bool,
    /// Whether its room counts as free for a pod that preempts.
    pub yields: bool,
    /// Whether it may count on the room of expendable pods.
    pub preempts: bool,
    /// Whether it is a DaemonSet's, and takes room that expendable pods do not give up.
    pub is_daemon: bool,
    /// Whether it is such a one, and some waiting pod could preempt it.
    pub is_outranked: bool,
    /// PodKinds of one class are admitted by the same sites. Set on first use.
    class: Option<usize>,
    /// Set on first use.
    tenant: Option<TenantId>,
    /// See [`PodKinds::first_alike`]. Set on first use.
    alike: Option<KindId>,
    /// Whether its pods may be placed at all. Set on first use.
    pub(super) is_placeable: Option<bool>,
    /// Whether its pods come and go with their nodes.
    pub is_a_nodes_own: bool,
    /// The shape's, which is seldom near in memory.
    pub ports: &'a [HostPort],
    pub has_claims: bool,
    /// If its pods wait for a node and name no architecture: those of their running siblings.
    pub(super) architectures: Option<Architectures<'a>>,
}

/// The DaemonSets' shapes in their order, then those of pods and their successors, buffers and requests.
pub(crate) struct PodKinds<'a> {
    pub all: Vec<PodKind<'a>>,
    by_shape: FxHashMap<u64, KindId>,
    classes: FxHashMap<(Vec<u8>, Option<Architectures<'a>>), usize>,
    /// By class, requests, priority, and whether they preempt.
    firsts: FxHashMap<(usize, Basics, i32, bool), KindId>,
    tenants: FxHashMap<&'a str, TenantId>,
    /// By class: the steps that it takes to ask a site.
    pub(super) admission_steps: Vec<usize>,
}

impl<'a> PodKinds<'a> {
    pub(crate) fn new(cluster: &'a Cluster, placing: Placing) -> Self {
        let daemons = cluster
            .daemon_sets()
            .values()
            .filter_map(|x| x.pod.as_ref());
        let mut all: Vec<PodKind> = daemons
            .map(|shape| PodKind::new(cluster, shape, &shape.requests, placing))
            .collect();
        let shapes = cluster.shapes();
        all.reserve(shapes.size_hint().0);
        let mut by_shape = FxHashMap::with_capacity_and_hasher(all.capacity(), Default::default());
        let buffers = cluster.buffers().values().filter_map(|x| x.pod.as_ref());
        let sets = cluster.requests().values().flat_map(|x| &x.pod_sets);
        for shape in shapes.chain(buffers).chain(sets.flat_map(|x| &x.pod)) {
            by_shape.insert(shape.id, all.len());
            let kind = |requests| PodKind::new(cluster, shape, requests, placing);
            let successor = (!shape.successor_requests.is_empty()).then_some(all.len() + 1);
            all.push(PodKind {
                successor,
                ..kind(&shape.requests)
            });
            all.extend(successor.map(|_| kind(&shape.successor_requests)));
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
        let (mut siblings, mut last) = (Siblings::new(cluster), None);
        for pod in cluster.unbound_pods() {
            // Pods of one shape have like names, and so follow each other.
            if last.replace(pod.shape) != Some(pod.shape)
                && let Some(kind) = by_shape.get(&pod.shape).map(|x| &mut all[*x])
            {
                kind.architectures = siblings.architectures(kind.shape);
            }
        }
        Self {
            all,
            by_shape,
            classes: FxHashMap::default(),
            firsts: FxHashMap::default(),
            tenants: FxHashMap::default(),
            admission_steps: Vec::new(),
        }
    }

    pub(crate) fn of_shape(&self, id: u64) -> Option<KindId> {
        self.by_shape.get(&id).copied()
    }

    /// By kind: the shape by which the snapshot's pods are of it.
    pub(crate) fn pod_shapes(&self) -> impl Iterator<Item = Option<u64>> {
        let ids = self.all.iter().map(|kind| kind.shape.id).enumerate();
        ids.map(|(kind, id)| Some(id).filter(|id| self.of_shape(*id) == Some(kind)))
    }

    /// The first kind that was asked about of those that any one host takes or refuses alike.
    pub(crate) fn first_alike(&mut self, id: KindId) -> KindId {
        let class = self.class(id);
        let kind = &mut self.all[id];
        *kind.alike.get_or_insert_with(|| {
            if kind.has_claims || !(kind.ports.is_empty() && kind.extras.is_empty()) {
                return id;
            }
            *self
                .firsts
                .entry((class, kind.basics, kind.shape.priority, kind.preempts))
                .or_insert(id)
        })
    }

    pub(crate) fn tenant(&mut self, kind: KindId) -> TenantId {
        let PodKind { shape, tenant, .. } = &mut self.all[kind];
        *tenant.get_or_insert_with(|| {
            let next = self.tenants.len();
            *self.tenants.entry(&shape.namespace).or_insert(next)
        })
    }

    pub(crate) fn class(&mut self, kind: KindId) -> usize {
        let PodKind {
            shape,
            class,
            architectures,
            ..
        } = &mut self.all[kind];
        *class.get_or_insert_with(|| {
            let needs = Shape {
                node_selector: shape.node_selector.clone(),
                node_affinity: shape.node_affinity.clone(),
                volume_affinity: shape.volume_affinity.clone(),
                storage: shape.storage.clone(),
                features: shape.features.clone(),
                tolerations: shape.tolerations.clone(),
                ..Shape::default()
            };
            let needs = needs.encode_to_vec();
            let (next, steps) = (self.classes.len(), match_steps(needs.len()));
            let known = self.classes.entry((needs, architectures.clone()));
            *known.or_insert_with(|| {
                self.admission_steps.push(steps);
                next
            })
        })
    }
}

impl<'a> PodKind<'a> {
    fn new(
        cluster: &Cluster,
        shape: &'a Shape,
        requests: &'a BTreeMap<String, i64>,
        placing: Placing,
    ) -> Self {
        let (mut basics, mut extras) = ([0, 0, 1], Vec::new());
        for (name, &amount) in requests.iter().filter(|(_, amount)| **amount > 0) {
            match name.as_str() {
                "cpu" => basics[0] = amount,
                "memory" => basics[1] = amount,
                "pods" => {}
                name => extras.push((name, amount)),
            }
        }
        let expendable = is_expendable(cluster, shape);
        Self {
            shape,
            basics,
            extras,
            successor: None,
            expendable,
            yields: match placing {
                Placing::Pending => expendable,
                Placing::Evicted => yields_to_an_evicted_pod(cluster, shape),
            },
            preempts: !expendable && !shape.never_preempts,
            is_daemon: !expendable
                && (shape.drain.as_ref()).is_some_and(|x| x.owner() == Owner::DaemonSet),
            is_outranked: false,
            class: None,
            tenant: None,
            alike: None,
            is_placeable: None,
            is_a_nodes_own: is_a_nodes_own(shape),
            ports: &shape.host_ports,
            has_claims: !shape.claims.is_empty(),
            architectures: None,
        }
    }
}
