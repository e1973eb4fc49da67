//! A ReplicaSet keeps its count of pods, and chooses which of them go.

use std::{cmp::Reverse, collections::BTreeMap};

use rustc_hash::FxHashMap;
use serde_json::json;

use super::pods::{self, MAX_PODS};
use crate::{
    Kind, Object, Objects, Write,
    manifest::DELETION_COST,
    object::{items, key, text},
    store::Store,
};

/// The most pods that one set creates in one pass, as in the real controller.
const BURST: usize = 500;

/// Counts the pods of each, so that only a set with too many has to read them.
#[derive(Default)]
pub struct ReplicaSets {
    /// By the key of their set.
    active_pods: FxHashMap<String, usize>,
}

impl ReplicaSets {
    pub fn hear(&mut self, write: &Write) {
        let set_of = |pod: &Object| {
            (write.kind == Kind::POD && pod.owner_kind() == "ReplicaSet" && pod.is_active())
                .then(|| key(pod.namespace(), pod.owner_name()))
        };
        if let Some(set) = set_of(&write.object).filter(|_| !write.is_gone) {
            *self.active_pods.entry(set).or_default() += 1;
        }
        if let Some(set) = write.before.as_ref().and_then(set_of) {
            (self.active_pods.entry(set)).and_modify(|count| *count -= 1);
        }
    }

    pub fn sync(&self, store: &mut Store, set: &Object) {
        let active = self.active_pods.get(&**set.key()).copied().unwrap_or(0);
        for _ in active..set.replicas().min(MAX_PODS).min(active + BURST) {
            pods::create(store, set, &json!({}));
        }
        if active > set.replicas() {
            scale_in(store, set);
        }
    }
}

fn scale_in(store: &mut Store, set: &Object) {
    let pods = store.objects.owned_by(&Kind::POD, set);
    let pods = Vec::from_iter(pods.filter(|pod| pod.is_active()).cloned());
    let mut active = Vec::from_iter(&pods);
    let crowds = relatives_by_node(&store.objects, set);
    active.sort_by_cached_key(|pod| {
        let crowd = pod.node_name().and_then(|node| crowds.get(node));
        dispensability(pod, crowd.copied().unwrap_or(0))
    });
    for pod in active.into_iter().skip(set.replicas()) {
        store.delete(&Kind::POD, pod, None);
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
