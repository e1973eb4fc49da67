//! What a node's workload asks of other nodes, in sum. Steering goes by this, and reads no pod.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::keys::{ACCELERATOR_LABEL, ARCH_LABEL, HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL};
use plimsoll_proto::rules::{gpu_shares, is_expendable, is_protected};
use plimsoll_proto::v1::{Node, Shape, TaintEffect};
use plimsoll_proto::{Cluster, PodRow};

use crate::digest::digest;
use crate::place::{is_a_nodes_own, never_replaced};

/// Millicores, bytes, pods and GPUs.
pub(crate) type Amounts = [i64; 4];

/// Pods are never led across these, whether they name them or not.
const DIVIDING_LABELS: [&str; 4] = [ZONE_LABEL, ARCH_LABEL, OS_LABEL, ACCELERATOR_LABEL];

/// The pods that would need another node if theirs went.
#[derive(Clone, Debug, Default)]
pub(crate) struct Occupants {
    /// The same for nodes that would do equally well for each other's pods.
    pub pool: u64,
    /// What the node has for them, after its own pods.
    pub room: Amounts,
    pub requests: Amounts,
    /// By resource: the least and the most that one of them requests.
    pub smallest: Option<Amounts>,
    pub largest: Amounts,
    /// Whether one may not be evicted, or is a Job's.
    pub are_pinned: bool,
    /// Whether one needs something of which sums tell nothing, such as a claimed device.
    pub are_particular: bool,
    /// Digests of the workloads that keep their pods on different nodes.
    pub apart: Box<[u64]>,
}

/// What one pod adds.
#[derive(Default)]
pub(super) struct Occupant<'a> {
    requests: Amounts,
    is_a_nodes_own: bool,
    is_workload: bool,
    is_pinned: bool,
    is_particular: bool,
    apart: Option<u64>,
    /// The keys of the node labels that its rules and preferences look at.
    labels: Vec<&'a str>,
}

pub(crate) fn amounts_of(resources: &BTreeMap<String, i64>) -> Amounts {
    let amount = |name: &str| resources.get(name).copied().unwrap_or(0);
    let gpus = gpu_shares(resources);
    [amount("cpu"), amount("memory"), amount("pods"), gpus].map(|x| x.max(0))
}

/// What a pod of the shape takes of a node.
pub(crate) fn needs_of(shape: &Shape) -> Amounts {
    let [cpu, memory, _, gpus] = amounts_of(&shape.requests);
    [cpu, memory, 1, gpus]
}

pub(crate) fn combine(a: Amounts, b: Amounts, by: impl Fn(i64, i64) -> i64) -> Amounts {
    [0, 1, 2, 3].map(|x| by(a[x], b[x]))
}

impl<'a> Occupant<'a> {
    pub(super) fn of(cluster: &Cluster, pod: &PodRow, shape: &'a Shape) -> Self {
        let (requests, is_a_nodes_own) = (needs_of(shape), is_a_nodes_own(shape));
        if is_a_nodes_own || is_expendable(cluster, shape) {
            return Self {
                requests,
                is_a_nodes_own,
                ..Self::default()
            };
        }
        let selectors = shape.node_affinity.iter().chain(&shape.volume_affinity);
        let terms = (selectors.flat_map(|x| &x.terms)).chain(&shape.preferred_nodes);
        let apart = shape.anti_affinity.iter().chain(&shape.prefers_apart);
        let (by_host, by_others): (Vec<_>, Vec<_>) = (apart.map(|x| &x.topology_key))
            .chain(shape.spread.iter().map(|x| &x.topology_key))
            .partition(|key| *key == HOSTNAME_LABEL);
        let near = shape.affinity.iter().chain(&shape.prefers_near);
        let labels = (terms.clone().flat_map(|x| &x.labels).map(|x| &x.key))
            .chain(shape.node_selector.keys())
            .chain(near.map(|x| &x.topology_key))
            .chain(by_others);
        let extended = shape.requests.keys().filter(|x| x.contains('/')).count();
        Self {
            requests,
            is_a_nodes_own,
            is_workload: true,
            is_pinned: shape.is_a_jobs() || is_protected(cluster, pod, shape),
            is_particular: never_replaced(shape).is_some()
                || !(shape.claims.is_empty() && shape.storage.is_empty())
                || extended > usize::from(requests[3] > 0)
                || terms.clone().any(|x| !x.fields.is_empty()),
            apart: (!(by_host.is_empty() && shape.host_ports.is_empty()))
                .then(|| digest(shape.workload())),
            labels: labels.map(String::as_str).collect(),
        }
    }
}

impl Occupants {
    pub(super) fn of<'a>(node: &Node, pods: impl Iterator<Item = &'a Occupant<'a>>) -> Self {
        let mut all = Self {
            room: amounts_of(&node.allocatable),
            ..Self::default()
        };
        let (mut labels, mut apart) = (BTreeSet::from(DIVIDING_LABELS), BTreeSet::new());
        for pod in pods {
            if pod.is_a_nodes_own {
                all.room = combine(all.room, pod.requests, |a, b| a.saturating_sub(b).max(0));
            } else if pod.is_workload {
                all.requests = combine(all.requests, pod.requests, i64::saturating_add);
                all.largest = combine(all.largest, pod.requests, i64::max);
                let smallest = all.smallest.unwrap_or(pod.requests);
                all.smallest = Some(combine(smallest, pod.requests, i64::min));
                all.are_pinned |= pod.is_pinned;
                all.are_particular |= pod.is_particular;
                labels.extend(&pod.labels);
                apart.extend(pod.apart);
            }
        }
        let value = |key: &str| node.labels.get(key).map_or(0, digest);
        let labels = labels.into_iter().map(|key| (key, value(key)));
        let hard = (node.taints.iter()).filter(|x| x.effect() != TaintEffect::PreferNoSchedule);
        let taints = hard.map(|taint| (taint.key.as_str(), !digest(&taint.value)));
        let gpus = (node.allocatable.keys()).filter(|x| all.room[3] > 0 && x.contains('/'));
        let traits = labels.chain(taints).chain(gpus.map(|x| (x.as_str(), 1)));
        Self {
            pool: traits.fold(0, |sum, (key, value)| {
                sum ^ digest((digest(key) ^ value).to_le_bytes())
            }),
            apart: apart.into_iter().collect(),
            ..all
        }
    }
}
