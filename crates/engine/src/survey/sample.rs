//! What one real node tells about the next one of its group.

use std::collections::BTreeMap;

use plimsoll_proto::keys::RETIRING_TAINT;
use plimsoll_proto::keys::{CANDIDATE_TAINT, REMOVAL_TAINT};
use plimsoll_proto::rules::is_startup_taint;
use plimsoll_proto::v1::{HealthPolicy, Node, Owner, Shape, Taint};
use plimsoll_proto::{Cluster, Labels};
use prost::Message;

use super::claimable;
use crate::place::{OWN_NAME, Site, owner};

/// Amounts by resource name.
pub(crate) type Resources = BTreeMap<String, i64>;

pub(crate) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

/// Taints that tell a node's present state, which a new node does not inherit.
const PASSING_TAINTS: [&str; 16] = [
    REMOVAL_TAINT,
    RETIRING_TAINT,
    CANDIDATE_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.cluster.x-k8s.io/uninitialized",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
];
const PASSING_TAINT_PREFIXES: [&str; 3] = [
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "aws-node-termination-handler/",
    "medik8s.io/",
];

/// A node without its name or its passing state. This is the form that is remembered.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Sample {
    #[prost(message, required, tag = "1")]
    pub node: Node,
    /// What the node's own pods request beyond what the DaemonSets' specs tell: mirror pods, and
    /// containers that admission adds.
    #[prost(btree_map = "string, int64", tag = "2")]
    pub reserved: Resources,
}

impl Sample {
    /// Of the node's taints, it has only those that are its group's.
    pub(crate) fn of(
        cluster: &Cluster,
        real: &Node,
        is_the_groups: impl Fn(&Taint) -> bool,
    ) -> Self {
        let node = Node {
            created_unix_ms: real.created_unix_ms,
            labels: nameless_labels(real),
            taints: lasting(cluster.health_policy(), &real.taints)
                .filter(|taint| is_the_groups(taint))
                .cloned()
                .collect(),
            capacity: real.capacity.clone(),
            allocatable: real.allocatable.clone(),
            volume_limits: real.volume_limits.clone(),
            features: real.features.clone(),
            devices: claimable::unused(cluster, &real.devices),
            ..Node::default()
        };

        let mut reserved = Resources::new();
        add_own_pods(&mut reserved, cluster, real, Owner::DaemonSet);
        for (_, daemon) in daemons(cluster, &node) {
            add_requests(&mut reserved, daemon, -1);
        }
        reserved.retain(|_, amount| *amount > 0);
        add_own_pods(&mut reserved, cluster, real, Owner::Mirror);
        Self { node, reserved }
    }

    pub(crate) fn to_memory(&self) -> Vec<u8> {
        if self.node.devices.is_empty() {
            return self.encode_to_vec();
        }
        let mut copy = self.clone();
        claimable::to_remember(&mut copy.node.devices);
        copy.encode_to_vec()
    }
}

/// Local volumes are pinned by labels that repeat the node's name.
pub(crate) fn nameless_labels(node: &Node) -> Labels {
    let hostname = node.labels.get(HOSTNAME_LABEL);
    let mut labels = node.labels.clone();
    for value in labels.values_mut() {
        if *value == node.name || Some(&*value) == hostname {
            *value = OWN_NAME.into();
        }
    }
    labels.insert(HOSTNAME_LABEL.into(), OWN_NAME.into());
    labels
}

/// The DaemonSets that select a node, each with its place among all of them.
pub(crate) fn daemons<'a>(
    cluster: &'a Cluster,
    node: &Node,
) -> impl Iterator<Item = (usize, &'a Shape)> {
    let shapes = cluster
        .daemon_sets()
        .values()
        .filter_map(|x| x.pod.as_ref());
    shapes
        .enumerate()
        .filter(|(_, shape)| Site::of(node).admits(shape).is_ok())
}

fn add_own_pods(sum: &mut Resources, cluster: &Cluster, node: &Node, kind: Owner) {
    let pods = cluster.pods_on(&node.name);
    let own = pods.filter(|pod| pod.gone_by_unix_ms().is_none() && owner(cluster, pod) == kind);
    for shape in own.filter_map(|pod| cluster.shape(pod.shape)) {
        add_requests(sum, shape, 1);
    }
}

pub(crate) fn add_requests(sum: &mut Resources, shape: &Shape, times: i64) {
    let requests = shape.requests.iter().map(|(name, x)| (name.as_str(), *x));
    for (name, amount) in requests.chain([("pods", 1)]) {
        let total = sum.entry(name.into()).or_default();
        *total = total.saturating_add(amount.max(0) * times);
    }
}

/// The taints that keep pods off a node for good.
pub(crate) fn lasting<'t>(
    policy: &HealthPolicy,
    taints: &'t [Taint],
) -> impl Iterator<Item = &'t Taint> {
    taints.iter().filter(|taint| {
        let key = taint.key.as_str();
        taint.is_hard()
            && !PASSING_TAINTS.contains(&key)
            && !PASSING_TAINT_PREFIXES.iter().any(|x| key.starts_with(x))
            && !is_startup_taint(policy, key)
            && !policy.status_taints.contains(&taint.key)
    })
}

/// The extended resources among these. A plugin adds them some time after the node is Ready.
pub(crate) fn devices(resources: &Resources) -> impl Iterator<Item = (&String, &i64)> {
    let present = resources.iter().filter(|(_, amount)| **amount > 0);
    present.filter(|(name, _)| name.contains('/'))
}

pub(crate) fn lacks_device(node: &Node, expected: &Resources) -> bool {
    devices(expected).any(|(name, _)| !offers(node, name))
}

pub(crate) fn offers(node: &Node, resource: &str) -> bool {
    node.allocatable.get(resource).is_some_and(|have| *have > 0)
}

/// Gives a node the devices that it lacks.
pub(crate) fn add_devices(node: &mut Node, expected: &Resources) {
    for (name, amount) in devices(expected) {
        for resources in [&mut node.capacity, &mut node.allocatable] {
            let have = resources.entry(name.clone()).or_default();
            if *have <= 0 {
                *have = *amount;
            }
        }
    }
}

/// Adds the labels whose keys are not there yet.
pub(crate) fn add_labels(labels: &mut Labels, more: &Labels) {
    for (key, value) in more {
        if !labels.contains_key(key) {
            labels.insert(key.clone(), value.clone());
        }
    }
}
