//! Who owns a pod.

use plimsoll_proto::v1::{Device, Owner, Shape};
use plimsoll_proto::{Cluster, PodRow};

/// Whether the pod comes and goes with its node.
pub(crate) fn belongs_to_node(cluster: &Cluster, pod: &PodRow) -> bool {
    cluster.shape(pod.shape).is_some_and(is_a_nodes_own)
}

pub(crate) fn is_a_nodes_own(shape: &Shape) -> bool {
    (shape.drain.as_ref()).is_some_and(|x| matches!(x.owner(), Owner::DaemonSet | Owner::Mirror))
}

pub(crate) fn owner(cluster: &Cluster, pod: &PodRow) -> Owner {
    let facts = cluster.shape(pod.shape).and_then(|x| x.drain.as_ref());
    facts.map_or(Owner::Unspecified, |facts| facts.owner())
}

/// Whether a pod that belongs to the device's node holds it.
pub(crate) fn is_the_nodes(cluster: &Cluster, device: &Device) -> bool {
    !device.holder.is_empty()
        && cluster
            .pod(&device.holder)
            .is_some_and(|pod| belongs_to_node(cluster, pod))
}
