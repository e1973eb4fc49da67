//! A ReplicaSet keeps its count of pods, and chooses which of them go.

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::json;

use super::pods::{self, MAX_PODS};
use crate::{
    Kind, Object, Objects,
    manifest::DELETION_COST,
    object::{items, text},
    store::Store,
};

pub fn sync(store: &mut Store, set: &Object, pods: &[&Object]) {
    let mut active = Vec::from_iter(pods.iter().copied().filter(|pod| pod.is_active()));
    for _ in active.len()..set.replicas().min(MAX_PODS) {
        pods::create(store, set, &json!({}));
    }
    if active.len() > set.replicas() {
        let crowds = relatives_by_node(&store.objects, set);
        active.sort_by_cached_key(|pod| {
            let crowd = pod.node_name().and_then(|node| crowds.get(node));
            dispensability(pod, crowd.copied().unwrap_or(0))
        });
        for pod in active.into_iter().skip(set.replicas()) {
            store.delete(&Kind::POD, pod, None);
        }
    }
}

/// The highest goes first. Kubernetes compares ages only roughly, and then draws lots; here the
/// younger pod goes.
fn dispensability(pod: &Object, crowd: usize) -> impl Ord + use<'_> {
    let cost = pod.annotation(DELETION_COST);
    let cost = cost.and_then(|x| x.parse::<i32>().ok()).unwrap_or(0);
    let ready = pod.condition("Ready").filter(|_| pod.is_ready());
    let containers = items(&pod["status"]["containerStatuses"]).iter();
    (
        pod.node_name().is_none(),
        pod.phase() != "Running",
        !pod.is_ready(),
        Reverse(cost),
        crowd,
        ready.map(|x| text(&x["lastTransitionTime"])),
        containers.filter_map(|x| x["restartCount"].as_u64()).max(),
        pod.created(),
    )
}

/// How many active pods of the set's Deployment each node has. A set without one counts none.
fn relatives_by_node(objects: &Objects, set: &Object) -> BTreeMap<String, usize> {
    let deployment = objects.get(&Kind::DEPLOYMENT, set.namespace(), set.owner_name());
    let sets = (deployment.into_iter()).flat_map(|x| objects.owned_by(&Kind::REPLICA_SET, x));
    let pods = sets.flat_map(|set| objects.owned_by(&Kind::POD, set));
    let mut crowds = BTreeMap::new();
    for node in pods.filter(|x| x.is_active()).filter_map(Object::node_name) {
        *crowds.entry(node.to_owned()).or_default() += 1;
    }
    crowds
}
