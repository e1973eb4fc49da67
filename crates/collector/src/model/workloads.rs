//! Joins the controllers that want pods into workloads: a Deployment is all of its ReplicaSets.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::v1::Workload;
use plimsoll_proto::words::short_name;

use super::store::Store;
use crate::convert::controller::ControllerRecord;
use crate::convert::pod::Controller;

#[derive(Default)]
pub(crate) struct Workloads {
    /// By workload.
    parts: BTreeMap<String, BTreeMap<Controller, ControllerRecord>>,
    workload_of: BTreeMap<Controller, String>,
    dirty: BTreeSet<String>,
}

impl Workloads {
    pub(crate) fn set(&mut self, controller: &Controller, record: Option<ControllerRecord>) {
        if let Some(id) = self.workload_of.remove(controller) {
            self.parts.get_mut(&id).map(|x| x.remove(controller));
            self.dirty.insert(id);
        }
        if let Some(record) = record.filter(|x| x.replicas > 0 || x.retries.is_some()) {
            let id = record.workload.clone();
            self.workload_of.insert(controller.clone(), id.clone());
            self.dirty.insert(id.clone());
            let parts = self.parts.entry(id).or_default();
            parts.insert(controller.clone(), record);
        }
    }

    pub(crate) fn settle(&mut self, store: &mut Store) {
        for id in take(&mut self.dirty) {
            let workload = self.parts.get(&id).and_then(|parts| join(&id, parts));
            if workload.is_none() {
                self.parts.remove(&id);
            }
            store.set(&id, workload);
        }
    }
}

fn join(id: &str, parts: &BTreeMap<Controller, ControllerRecord>) -> Option<Workload> {
    let first = parts.values().next()?;
    let mut shared = first.selector.clone();
    shared.retain(|test| parts.values().all(|part| part.selector.contains(test)));
    let sum = (parts.values()).fold(0, |sum: i32, part| sum.saturating_add(part.replicas));
    let desired = parts.values().filter_map(|x| x.desired_replicas).max();
    let controllers = (parts.keys()).map(|(kind, key)| format!("{kind:?}/{}", short_name(key)));
    Some(Workload {
        id: id.into(),
        // A lone ReplicaSet's annotation may be left over from a Deployment that has let go of it.
        replicas: desired.filter(|_| parts.len() > 1).unwrap_or(sum),
        pod_selector: shared.join(","),
        controllers: controllers.collect(),
        retries: first.retries,
    })
}
