//! Binds each pending pod to the first of the best nodes that take it. It never preempts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::json;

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
        // What stops one replica stops the next, until something is bound.
        let mut stuck = BTreeSet::new();
        for pod in queue {
            let (requests, family) = (self.requests_of(pod), (pod.namespace(), pod.owner_name()));
            let is_hopeless =
                matches!(pod.owner_kind(), "ReplicaSet" | "Job") && stuck.contains(&family);
            let options = if is_hopeless {
                Vec::new()
            } else {
                feasible(&objects, &hosts, pod, requests)
            };
            let best = best(&hosts, &options, pod, requests).first().copied();
            let condition = |status, reason| {
                json!({"conditions": [{"type": "PodScheduled", "status": status, "reason": reason,
                                       "lastTransitionTime": store.clock.stamp()}]})
            };
            if let Some(host) = best.and_then(|index| hosts.get_mut(index)) {
                let patch = json!({"spec": {"nodeName": host.node.name()}, "status": condition("True", "")});
                store.patch(&Kind::POD, pod, &patch);
                host.add(pod, requests);
                stuck.clear();
            } else {
                stuck.insert(family);
                if pod
                    .condition("PodScheduled")
                    .is_none_or(|scheduled| scheduled["reason"] != "Unschedulable")
                {
                    let patch = json!({"status": condition("False", "Unschedulable")});
                    store.patch(&Kind::POD, pod, &patch);
                }
            }
        }
    }

    fn requests_of(&mut self, pod: &Object) -> &Amounts {
        self.requests
            .entry(pod.uid().into())
            .or_insert_with(|| resources::requests(&pod["spec"]))
    }

    fn hosts<'a>(&mut self, objects: &'a Objects) -> Vec<Host<'a>> {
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
