//! The order in which a drain evicts. The engine's forecast and the drain must agree on it.
//!
//! A replacement's old nodes take turns, as many at a time as `--max-drain-parallelism` allows. In a
//! turn the pods go in [`Wave`]s. In a wave, pods with placement rules go first and then the largest,
//! while there is most room. A pod that must be near another of its node goes after that one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{follows, worth};
use crate::contract::v1::Shape;
use crate::snapshot::{Cluster, PodRow};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    /// The emptier its node gets, the likelier its successor is to be put there again.
    ToleratesRemoval,
    Plain,
    /// It is evicted only once no other pod can make the drain fail.
    DearToRestart,
}

impl Wave {
    fn of(shape: &Shape) -> Self {
        if shape.tolerates_removal() {
            Self::ToleratesRemoval
        } else if shape.is_dear_to_restart() {
            Self::DearToRestart
        } else {
            Self::Plain
        }
    }
}

/// Whether a pod may not overtake one that is earlier in its turn.
pub fn waits_for(cluster: &Cluster, later: &Shape, earlier: &Shape) -> bool {
    Wave::of(later) > Wave::of(earlier) || follows(cluster, later, earlier)
}

/// How many of a replacement's nodes are evicted from at a time.
pub fn nodes_in_a_turn(cluster: &Cluster) -> usize {
    cluster.scale_down_policy().max_parallel_drains.max(1) as usize
}

/// Sorts the pods of one turn.
pub fn sort_in_a_turn<'a, T: Copy>(
    cluster: &Cluster,
    pods: &mut Vec<T>,
    of: impl Fn(&T) -> (&'a PodRow, &'a Shape),
) {
    pods.sort_by_cached_key(|x| {
        let (pod, shape) = of(x);
        order_in_a_turn(pod, shape)
    });
    anchors_first(cluster, pods, of);
}

/// Moves the anchors that a pod has on its own node to just before it, while there is room for
/// both. If one of them is of a later wave, the pod joins that wave.
pub fn anchors_first<'a, T: Copy>(
    cluster: &Cluster,
    pods: &mut Vec<T>,
    of: impl Fn(&T) -> (&'a PodRow, &'a Shape),
) {
    if pods.iter().all(|x| of(x).1.affinity.is_empty()) {
        return;
    }
    let all = Vec::from_iter(pods.iter().map(of));
    let mut by_node: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, (pod, _)) in all.iter().enumerate() {
        by_node.entry(pod.node()).or_default().push(index);
    }
    let anchors = Vec::from_iter(all.iter().map(|(pod, shape)| {
        let neighbours = by_node
            .get(pod.node())
            .filter(|_| !shape.affinity.is_empty());
        let neighbours = neighbours.into_iter().flatten().copied();
        Vec::from_iter(neighbours.filter(|x| follows(cluster, shape, all[*x].1)))
    }));
    let mut waves = Vec::from_iter(all.iter().map(|(_, shape)| Wave::of(shape)));
    let (mut order, mut is_seen) = (Vec::new(), vec![false; all.len()]);
    for first in 0..all.len() {
        let mut chain = Vec::from_iter((!is_seen[first]).then_some(first));
        while let Some(&last) = chain.last() {
            is_seen[last] = true;
            if let Some(&anchor) = anchors[last].iter().find(|x| !is_seen[**x]) {
                chain.push(anchor);
            } else {
                waves[last] = (anchors[last].iter()).fold(waves[last], |own, x| own.max(waves[*x]));
                order.extend(chain.pop());
            }
        }
    }
    order.sort_by_key(|x| waves[*x]);
    *pods = order.into_iter().map(|x| pods[x]).collect();
}

fn order_in_a_turn<'a>(pod: &'a PodRow, shape: &Shape) -> impl Ord + use<'a> {
    let is_easy = shape.node_selector.is_empty()
        && shape.node_affinity.is_none()
        && shape.volume_affinity.is_empty()
        && shape.host_ports.is_empty()
        && shape.anti_affinity.is_empty()
        && shape.spread.is_empty()
        && shape.claims.is_empty();
    let size = Reverse(worth(shape.requests_after_a_move()));
    (Wave::of(shape), is_easy, size, pod.shape, &pod.id)
}

/// Sorts pods that are in the order of one turn into their turns. `facts` gives a pod's node, and
/// whether it is dear to restart. A node comes when its first pod would, or last if it has such a pod.
pub fn sort_into_turns<T, N: Ord>(
    cluster: &Cluster,
    pods: &mut [T],
    facts: impl Fn(&T) -> (N, bool),
) {
    let mut nodes: BTreeMap<N, (bool, usize)> = BTreeMap::new();
    for (place, (node, is_dear)) in pods.iter().map(&facts).enumerate() {
        nodes.entry(node).or_insert((false, place)).0 |= is_dear;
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
