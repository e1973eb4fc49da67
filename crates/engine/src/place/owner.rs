//! Who owns a pod.

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Device, Owner, Pod};

/// Whether the pod comes and goes with its node.
pub(crate) fn belongs_to_node(cluster: &Cluster, pod: &Pod) -> bool {
    matches!(owner(cluster, pod), Owner::DaemonSet | Owner::Mirror)
}

pub(crate) fn owner(cluster: &Cluster, pod: &Pod) -> Owner {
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
