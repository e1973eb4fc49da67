//! The shapes of each workload.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::contract::v1::Shape;

impl Shape {
    /// The id of its pods' workload. Empty if they have none.
    pub fn workload(&self) -> &str {
        self.drain.as_ref().map_or("", |facts| &facts.workload)
    }

    pub fn is_a_jobs(&self) -> bool {
        self.workload().starts_with("Job/")
    }

    /// Whether its pods have names and data of their own, so that no other stands in while one restarts.
    pub fn is_stateful(&self) -> bool {
        self.workload().starts_with("StatefulSet/")
    }

    /// A StatefulSet's pod is down until it has moved, and a Job's loses its work.
    pub fn is_dear_to_restart(&self) -> bool {
        self.is_stateful() || self.is_a_jobs()
    }

    /// What its pods' own controller is called in an outcome: `<Kind>/<namespace>/<name>`.
    pub fn controller_id(&self) -> String {
        match self.controller.split_once('/') {
            Some((kind, name)) => format!("{kind}/{}/{name}", self.namespace),
            None => self.workload().into(),
        }
    }

    /// The room that such a pod needs on its next node.
    pub fn requests_after_a_move(&self) -> &BTreeMap<String, i64> {
        match self.successor_requests.is_empty() {
            true => &self.requests,
            false => &self.successor_requests,
        }
    }
}

/// By workload: the ids of its shapes, in ascending order.
#[derive(Clone, Debug, Default)]
pub(super) struct WorkloadIndex(FxHashMap<String, Vec<u64>>);

impl WorkloadIndex {
    pub fn insert(&mut self, shape: &Shape) {
        if !shape.workload().is_empty() {
            let shapes = self.0.entry(shape.workload().into()).or_default();
            if let Err(place) = shapes.binary_search(&shape.id) {
                shapes.insert(place, shape.id);
            }
        }
    }

    pub fn remove(&mut self, shape: &Shape) {
        if let Some(shapes) = self.0.get_mut(shape.workload()) {
            if let Ok(place) = shapes.binary_search(&shape.id) {
                shapes.remove(place);
            }
            if shapes.is_empty() {
                self.0.remove(shape.workload());
            }
        }
    }

    /// The shapes of each workload, in no particular order.
    pub fn all(&self) -> impl Iterator<Item = &[u64]> {
        self.0.values().map(Vec::as_slice)
    }

    pub fn get(&self, workload: &str) -> &[u64] {
        self.0.get(workload).map_or(&[], Vec::as_slice)
    }
}
