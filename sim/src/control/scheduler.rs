//! Binds each pending pod to the emptiest node that takes it. It never preempts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::json;

use super::filters::{Host, feasible};
use crate::{
    Kind, Object, Objects,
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
            let best = options
                .into_iter()
                .min_by_key(|index| hosts.get(*index).map(|host| cost(host, requests)));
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

/// Lower is better: first no soft taint, then the least CPU and memory in use.
fn cost(host: &Host<'_>, requests: &Amounts) -> (bool, i128) {
    let share = |name: &str| {
        let amount = |amounts: &Amounts| amounts.get(name).copied().unwrap_or(0);
        (amount(&host.used) + amount(requests)) * 1000 / amount(&host.allocatable).max(1)
    };
    let is_shunned = host
        .node
        .taints()
        .iter()
        .any(|taint| taint["effect"] == "PreferNoSchedule");
    (is_shunned, share("cpu") + share("memory"))
}
