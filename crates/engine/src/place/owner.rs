//! Who owns a pod.

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Owner, Pod};

/// Whether the pod comes and goes with its node.
pub(crate) fn belongs_to_node(cluster: &Cluster, pod: &Pod) -> bool {
    matches!(owner(cluster, pod), Owner::DaemonSet | Owner::Mirror)
}

pub(crate) fn owner(cluster: &Cluster, pod: &Pod) -> Owner {
    let facts = cluster.shape(pod.shape).and_then(|x| x.drain.as_ref());
    facts.map_or(Owner::Unspecified, |facts| facts.owner())
}
