//! How much of a ProvisioningRequest's room is still to be taken.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::snapshot::Cluster;

/// By request id: the pods of each set for which no consumer is bound yet.
pub fn unconsumed(cluster: &Cluster) -> BTreeMap<&str, Vec<usize>> {
    let requests = cluster.requests();
    let mut left: BTreeMap<&str, Vec<usize>> = (requests.values())
        .map(|x| {
            (
                x.id.as_str(),
                x.pod_sets
                    .iter()
                    .map(|set| set.count.max(0) as usize)
                    .collect(),
            )
        })
        .collect();
    if left.is_empty() {
        return left;
    }
    let consumers: FxHashMap<u64, _> = (cluster.shapes())
        .filter_map(|shape| Some((shape.id, (shape, requests.get(&shape.request)?))))
        .collect();
    let shapes = consumers.keys().copied().collect();
    let pods = cluster.pods_of(&shapes).filter(|pod| pod.is_bound());
    let mut bound = Vec::from_iter(pods.filter_map(|pod| consumers.get(&pod.shape)));
    // Nothing names a consumer's set, and admission may have changed its requests.
    for must_be_alike in [true, false] {
        bound.retain(|(shape, request)| {
            let counts = left.get_mut(request.id.as_str()).into_iter().flatten();
            let mut open = counts
                .zip(&request.pod_sets)
                .filter(|(count, _)| **count > 0);
            let set = open.find(|(_, set)| {
                !must_be_alike || set.pod.iter().any(|x| x.requests == shape.requests)
            });
            set.map(|(count, _)| *count -= 1).is_none()
        });
    }
    left
}
