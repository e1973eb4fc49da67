//! Binds each pending pod to the first of the best nodes that take it. It never preempts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::{Value, json};

use super::devices::{Devices, claims_of};
use super::filters::{Host, feasible};
use super::scores::best;
use crate::{
    Kind, Object, Objects, View,
    object::items,
    resources::{self, Amounts},
    store::Store,
};

#[derive(Default)]
pub struct Scheduler {
    /// Each pod's requests, by UID.
    requests: BTreeMap<String, Amounts>,
}

impl Scheduler {
    pub fn sync(&mut self, store: &mut Store) {
        let objects = store.objects.clone();
        let waits = |pod: &&Object| {
            pod.node_name().is_none()
                && pod.is_active()
                && items(&pod["spec"]["schedulingGates"]).is_empty()
        };
        let mut queue: Vec<_> = objects.all(&Kind::POD).filter(waits).collect();
        if queue.is_empty() {
            return;
        }
        queue.sort_by_key(|pod| {
            (
                !pod.is_node_agent(),
                Reverse(pod["spec"]["priority"].as_i64()),
                pod.created(),
            )
        });
        let mut hosts = self.hosts(&objects);
        let mut devices = Devices::new(&objects);
        // What stops one replica stops the next, until something is bound.
        let mut stuck = BTreeSet::new();
        for pod in queue {
            let (requests, family) = (self.requests_of(pod), (pod.namespace(), pod.owner_name()));
            let is_hopeless =
                matches!(pod.owner_kind(), "ReplicaSet" | "Job") && stuck.contains(&family);
            let Some(claims) = claims_of(&store.objects, pod) else {
                refuse(store, pod);
                continue;
            };
            let mut options = if is_hopeless {
                Vec::new()
            } else {
                feasible(&objects, &hosts, pod, requests)
            };
            options.retain(|x| {
                claims.is_empty() || devices.find(store, &claims, hosts[*x].node).is_some()
            });
            let best = best(&hosts, &options, pod, requests).first().copied();
            if let Some(host) = best.and_then(|index| hosts.get_mut(index)) {
                let picks = devices.find(store, &claims, host.node).unwrap_or_default();
                devices.allocate(store, &claims, (pod, host.node), &picks);
                let patch = json!({"spec": {"nodeName": host.node.name()}, "status": scheduled(store, "True", "")});
                store.patch(&Kind::POD, pod, &patch);
                host.add(pod, requests);
                stuck.clear();
            } else {
                stuck.insert(family);
                refuse(store, pod);
            }
        }
    }

    fn requests_of(&mut self, pod: &Object) -> &Amounts {
        self.requests
            .entry(pod.uid().into())
            .or_insert_with(|| resources::requests(&pod["spec"]))
    }

    pub(crate) fn hosts<'a>(&mut self, objects: &'a Objects) -> Vec<Host<'a>> {
        let mut hosts: BTreeMap<_, _> = objects
            .all(&Kind::NODE)
            .map(|node| (node.name(), Host::new(node)))
            .collect();
        for pod in objects.all(&Kind::POD).filter(|pod| !pod.is_finished()) {
            if let Some(host) = pod.node_name().and_then(|name| hosts.get_mut(name)) {
                host.add(pod, self.requests_of(pod));
            }
        }
        hosts.into_values().collect()
    }
}

fn scheduled(store: &Store, status: &str, reason: &str) -> Value {
    json!({"conditions": [{"type": "PodScheduled", "status": status, "reason": reason, "lastTransitionTime": store.clock.stamp()}]})
}

fn refuse(store: &mut Store, pod: &Object) {
    if (pod.condition("PodScheduled"))
        .is_none_or(|scheduled| scheduled["reason"] != "Unschedulable")
    {
        let patch = json!({"status": scheduled(store, "False", "Unschedulable")});
        store.patch(&Kind::POD, pod, &patch);
    }
}

impl View<'_> {
    /// The nodes among which the scheduler would choose for a pod.
    pub fn best_nodes(self, pod: &Object) -> Vec<String> {
        let (hosts, requests) = (
            Scheduler::default().hosts(self.objects),
            resources::requests(&pod["spec"]),
        );
        let options = feasible(self.objects, &hosts, pod, &requests);
        let best = best(&hosts, &options, pod, &requests).into_iter();
        best.map(|index| hosts[index].node.name().into()).collect()
    }
}
