//! The workloads that have fewer Ready pods than they want. Each is worked out when it is first
//! asked for, since a decision asks only about the pods that it might evict.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::PodRow;
use super::pods::Pods;
use super::workload_index::WorkloadIndex;
use crate::contract::v1::Node;

#[derive(Clone, Debug, Default)]
pub(crate) struct Shortage {
    pub replicas: i32,
    pub serving: i32,
    /// For each pod that does not serve, oldest first: when it was made or, if it is being deleted, was
    /// due to be gone. A StatefulSet makes no successor while the old pod lingers.
    /// If its node has been unready for longer, that time counts: deleting the pod there helps nothing.
    pub unready_since: Vec<i64>,
    /// The id of the first of those.
    pub oldest: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Shortages {
    /// By a workload's first shape.
    known: FxHashMap<u64, OnceLock<Option<Shortage>>>,
    /// By shape: the ids of the pods that have no node, and are not being deleted.
    unbound: FxHashMap<u64, Vec<String>>,
}

impl Shortages {
    pub fn new(pods: &Pods, index: &WorkloadIndex) -> Self {
        let mut unbound: FxHashMap<u64, Vec<String>> = FxHashMap::default();
        for pod in pods.unbound().filter(|pod| pod.gone_by_unix_ms().is_none()) {
            unbound.entry(pod.shape).or_default().push(pod.id.clone());
        }
        let firsts = index.all().filter_map(|shapes| shapes.first());
        Self {
            known: firsts.map(|first| (*first, OnceLock::new())).collect(),
            unbound,
        }
    }

    /// Of the workload with these shapes. `replicas` is unknown for a controller of an unknown kind.
    pub fn of(
        &self,
        shapes: &[u64],
        replicas: impl FnOnce() -> Option<i32>,
        (pods, nodes): (&Pods, &BTreeMap<String, Node>),
    ) -> Option<&Shortage> {
        let work_out = || {
            let (serving, unready) = self.count(shapes, pods);
            // Such a controller is taken to want the pods that it has.
            let staying = unready.iter().filter(|x| x.gone_by_unix_ms().is_none());
            let replicas = replicas().unwrap_or(serving + staying.count() as i32);
            let since = |pod: &PodRow| {
                let own = pod.gone_by_unix_ms().unwrap_or(pod.created_unix_ms);
                let lost = nodes.get(pod.node()).filter(|node| !node.ready);
                lost.map_or(own, |node| own.min(node.ready_changed_unix_ms))
            };
            (serving < replicas).then(|| {
                let mut unready = Vec::from_iter(unready.iter().map(|pod| (since(pod), &pod.id)));
                unready.sort_unstable();
                Shortage {
                    replicas,
                    serving,
                    unready_since: unready.iter().map(|(since, _)| *since).collect(),
                    oldest: unready.first().map(|(_, id)| (*id).clone()),
                }
            })
        };
        self.known
            .get(shapes.first()?)?
            .get_or_init(work_out)
            .as_ref()
    }

    /// How many pods of these shapes serve, and those that do not.
    fn count<'a>(&self, shapes: &[u64], pods: &'a Pods) -> (i32, Vec<&'a PodRow>) {
        let (mut serving, mut unready) = (0, Vec::new());
        for shape in shapes {
            let unbound = self.unbound.get(shape).into_iter().flatten();
            unready.extend(unbound.filter_map(|id| pods.get(id)));
            for (node, count) in pods.homes_of(*shape) {
                serving += count.serving;
                if count.serving < count.all {
                    let there = pods.on(node).iter();
                    unready.extend(there.filter(|x| x.shape == *shape && !x.is_serving()));
                }
            }
        }
        (serving, unready)
    }
}
