//! Pods that a closed node does not keep off, so that a successor may come back to it.

use super::forecast::score_of_room;
use super::room::{as_destination, room_for};
use crate::contract::keys::{CANDIDATE_TAINT, CORDON_TAINT};
use crate::contract::v1::{Shape, TaintEffect};
use crate::snapshot::{Cluster, PodRow};

/// Whether the scheduler's filters let such a pod onto a node that a drain has closed.
pub fn may_return(cluster: &Cluster, shape: &Shape) -> bool {
    shape.tolerates_removal()
        && (!cluster.drain_policy().cordon
            || shape.tolerates(CORDON_TAINT, "", TaintEffect::NoSchedule))
}

/// The [`score_of_room`] that another node must reach, or the pod's successor is put where the pod
/// is. `None` if something keeps it away from there. Such a pod is evicted first, so its node is as
/// full as now.
pub fn score_to_leave(cluster: &Cluster, pod: &PodRow, shape: &Shape) -> Option<f64> {
    if !may_return(cluster, shape) {
        return None;
    }
    let heeds_the_soft_taint = cluster.scale_down_policy().max_bulk_soft_taints > 0
        && !shape.tolerates(CANDIDATE_TAINT, "", TaintEffect::PreferNoSchedule);
    let may_shun_the_old_pod = !(shape.host_ports.is_empty() && shape.anti_affinity.is_empty());
    let node = cluster.nodes().get(pod.node());
    let node = node.filter(|x| x.ready && !heeds_the_soft_taint && !may_shun_the_old_pod)?;
    let (own, requests) = (as_destination(cluster, node), room_for(shape));
    // A StatefulSet makes the successor only once the pod has gone.
    let freed = requests.map(|x| if shape.is_stateful() { x } else { 0 });
    let free = [0, 1, 2].map(|x| own.free[x].saturating_add(freed[x]));
    let fits = (0..3).all(|x| requests[x] <= free[x]);
    fits.then(|| score_of_room(own.scoring, own.size, &free, &requests))
}
