//! The shapes of each workload, and the workloads that have fewer Ready pods than they want.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::PodRow;
use super::pods::Pods;
use crate::contract::v1::{Node, Shape, Workload};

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

    pub fn get(&self, workload: &str) -> &[u64] {
        self.0.get(workload).map_or(&[], Vec::as_slice)
    }
}

/// A workload that has fewer Ready pods than it wants.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shortage {
    pub replicas: i32,
    pub serving: i32,
    /// Each pod that does not serve, oldest first: when it was made or, if it is being deleted, was
    /// due to be gone, and its id. A StatefulSet makes no successor while the old pod lingers.
    /// If its node has been unready for longer, that time counts: deleting the pod there helps nothing.
    pub unready: Vec<(i64, String)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Shortages {
    all: Vec<Shortage>,
    /// Places in `all`.
    by_shape: FxHashMap<u64, usize>,
}

impl Shortages {
    pub(super) fn new(
        pods: &Pods,
        index: &WorkloadIndex,
        workloads: &BTreeMap<String, Workload>,
        nodes: &BTreeMap<String, Node>,
    ) -> Self {
        let mut unbound: FxHashMap<u64, Vec<&PodRow>> = FxHashMap::default();
        for pod in pods.unbound().filter(|pod| pod.gone_by_unix_ms().is_none()) {
            unbound.entry(pod.shape).or_default().push(pod);
        }
        let mut shortages = Self::default();
        for (id, shapes) in &index.0 {
            let (mut serving, mut unready) = (0, Vec::new());
            for shape in shapes {
                unready.extend(unbound.get(shape).into_iter().flatten().copied());
                for (node, count) in pods.homes_of(*shape) {
                    serving += count.serving;
                    if count.serving < count.all {
                        let there = pods.on(node).iter();
                        unready.extend(there.filter(|x| x.shape == *shape && !x.is_serving()));
                    }
                }
            }
            // A controller of an unknown kind is taken to want the pods that it has.
            let staying = unready.iter().filter(|x| x.gone_by_unix_ms().is_none());
            let replicas =
                (workloads.get(id)).map_or(serving + staying.count() as i32, |x| x.replicas);
            if serving < replicas {
                let place = shortages.all.len();
                (shortages.by_shape).extend(shapes.iter().map(|shape| (*shape, place)));
                let since = |pod: &PodRow| {
                    let own = pod.gone_by_unix_ms().unwrap_or(pod.created_unix_ms);
                    let lost = nodes.get(pod.node()).filter(|node| !node.ready);
                    lost.map_or(own, |node| own.min(node.ready_changed_unix_ms))
                };
                let unready = unready.iter().map(|pod| (since(pod), pod.id.clone()));
                let mut unready = Vec::from_iter(unready);
                unready.sort_unstable();
                shortages.all.push(Shortage {
                    replicas,
                    serving,
                    unready,
                });
            }
        }
        shortages
    }

    pub fn of(&self, shape: u64) -> Option<&Shortage> {
        self.all.get(*self.by_shape.get(&shape)?)
    }
}
