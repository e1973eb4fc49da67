//! The order in which a replacement evicts. The engine's forecast and the drain must agree on it.
//!
//! The old nodes take turns, as many at a time as `--max-drain-parallelism` allows. In a turn, pods
//! with placement rules go first and then the largest, while there is most room. But a StatefulSet's
//! pods are the dearest to restart in vain, so they go last, and so do their nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::worth;
use crate::contract::v1::Shape;
use crate::snapshot::{Cluster, PodRow};

/// How many of a replacement's nodes are evicted from at a time.
pub fn nodes_in_a_turn(cluster: &Cluster) -> usize {
    cluster.scale_down_policy().max_parallel_drains.max(1) as usize
}

/// The order of the pods of one turn.
pub fn order_in_a_turn<'a>(pod: &'a PodRow, shape: &Shape) -> impl Ord + use<'a> {
    let is_easy = shape.node_selector.is_empty()
        && shape.node_affinity.is_none()
        && shape.volume_affinity.is_empty()
        && shape.host_ports.is_empty()
        && shape.anti_affinity.is_empty()
        && shape.spread.is_empty()
        && shape.claims.is_empty();
    let size = Reverse(worth(&shape.requests));
    (shape.is_stateful(), is_easy, size, pod.shape, &pod.id)
}

/// Sorts pods that are in [`order_in_a_turn`] into their turns. `facts` gives a pod's node, and
/// whether it is stateful. A node comes when its first pod would.
pub fn sort_into_turns<T, N: Ord>(
    cluster: &Cluster,
    pods: &mut [T],
    facts: impl Fn(&T) -> (N, bool),
) {
    let mut nodes: BTreeMap<N, (bool, usize)> = BTreeMap::new();
    for (place, (node, is_stateful)) in pods.iter().map(&facts).enumerate() {
        nodes.entry(node).or_insert((false, place)).0 |= is_stateful;
    }
    let mut ranks = Vec::from_iter(nodes.values().copied());
    ranks.sort_unstable();
    let most = nodes_in_a_turn(cluster);
    if ranks.len() > most {
        pods.sort_by_cached_key(|pod| {
            let rank = nodes.get(&facts(pod).0);
            ranks.partition_point(|other| Some(other) < rank) / most
        });
    }
}
