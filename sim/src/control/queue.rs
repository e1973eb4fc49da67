//! The pods that wait for a node, in the order in which the scheduler tries them.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use super::filters::depends_on_others;
use crate::{
    Object, Write,
    object::{digest, items},
};

#[derive(Default)]
pub(super) struct Queue(BTreeMap<Place, Waiting>);

/// A nominated pod goes first, or another would take the room that was made for it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    is_nominated: Reverse<bool>,
    is_node_agent: Reverse<bool>,
    priority: Reverse<i64>,
    created: String,
    key: Arc<str>,
}

/// A pod, with what is asked of it in every pass.
pub(super) struct Waiting {
    pub pod: Object,
    /// Stands for its priority, and for all that `Host::takes` reads of it.
    pub demand: u64,
    pub depends_on_others: bool,
    /// Whether its status already says that it has neither a node nor a nominee.
    pub is_refused: bool,
}

impl Queue {
    pub fn hear(&mut self, write: &Write) {
        let pod = &write.object;
        for earlier in write.before.iter().chain([pod]).filter_map(place) {
            self.0.remove(&earlier);
        }
        if let Some(place) = place(pod).filter(|_| !write.is_gone) {
            let rules = ["tolerations", "nodeSelector", "affinity"].map(|x| &pod["spec"][x]);
            let demand = (pod.requests(), pod.priority(), rules);
            let waiting = Waiting {
                pod: pod.clone(),
                demand: digest(demand),
                depends_on_others: depends_on_others(pod),
                is_refused: is_refused(pod, None),
            };
            self.0.insert(place, waiting);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Waiting> {
        self.0.values()
    }
}

fn place(pod: &Object) -> Option<Place> {
    let waits = pod.node_name().is_none()
        && pod.is_active()
        && items(&pod["spec"]["schedulingGates"]).is_empty();
    waits.then(|| Place {
        is_nominated: Reverse(is_nominated(pod)),
        is_node_agent: Reverse(pod.is_node_agent()),
        priority: Reverse(pod.priority()),
        created: pod.created().into(),
        key: Arc::clone(pod.key()),
    })
}

pub(super) fn is_nominated(pod: &Object) -> bool {
    pod["status"]["nominatedNodeName"].is_string()
}

pub(super) fn is_refused(pod: &Object, nominee: Option<&str>) -> bool {
    pod["status"]["nominatedNodeName"].as_str() == nominee
        && (pod.condition("PodScheduled")).is_some_and(|x| x["reason"] == "Unschedulable")
}
