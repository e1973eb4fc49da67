//! What a cluster does with a plan, played on a snapshot: the machine controller, the cloud and the
//! scheduler. It serves `check-engine`, tests and benchmarks. No decision depends on it.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Delta, Node, Operation, Pod, PodState, Snapshot};
use plimsoll_proto::words::short_name;

use crate::place::fits;

/// What a snapshot does not say of its cluster.
#[derive(Clone, Debug, Default)]
pub struct World {
    /// By group id: what its nodes turn out to be.
    pub models: BTreeMap<String, Node>,
    serials: BTreeMap<String, usize>,
}

impl World {
    /// `STEM-0`, then `STEM-1`, and so on.
    pub fn next_name(&mut self, stem: &str) -> String {
        let serial = self.serials.entry(stem.into()).or_default();
        *serial += 1;
        format!("{stem}-{}", *serial - 1)
    }

    /// Gives a resize or a removal its effect. New Machines are left booting, and evicted pods pending.
    pub fn apply(&mut self, snapshot: &mut Snapshot, operation: &Operation, now: i64) {
        let Some(group) = snapshot
            .groups
            .iter_mut()
            .rfind(|x| x.id == operation.group)
        else {
            return;
        };
        let from = group.replicas;
        group.replicas = operation.to.unwrap_or(from - 1);
        group.generation += 1;
        for _ in from..group.replicas {
            self.boot(snapshot, &operation.group, now);
        }
        if operation.is_removal() {
            snapshot.remove_machine(&operation.machine);
        }
    }

    /// Adds a Machine that has no node yet, and gives its id. The replicas stay as they are.
    pub fn boot(&mut self, snapshot: &mut Snapshot, group: &str, now: i64) -> String {
        // The Machines of `MachineSet/ns/a` are `ns/a-0`, `ns/a-1` and so on.
        let id = self.next_name(group.split_once('/').map_or(group, |(_, rest)| rest));
        snapshot.add_machine(group, &id, now);
        id
    }

    /// Gives a Machine its node. `None` if there is no such Machine, or its group has no model.
    pub fn join<'s>(
        &self,
        snapshot: &'s mut Snapshot,
        machine: &str,
        now: i64,
    ) -> Option<&'s mut Node> {
        let name = short_name(machine);
        let machine = snapshot.machines.iter_mut().rfind(|x| x.id == machine)?;
        let model = self.models.get(&machine.group)?.clone();
        machine.node = name.into();
        Some(snapshot.add_node(name, model, now))
    }

    /// Binds each unschedulable pod to the node with the fewest pods that takes it, and tells whether
    /// none is left. The filters are the engine's own, so a test on this world proves nothing of those.
    pub fn schedule(snapshot: &mut Snapshot) -> bool {
        Self::schedule_by(snapshot, |cluster, _| {
            let mut nodes = Vec::from_iter(cluster.nodes().keys().cloned());
            nodes.sort_by_cached_key(|node| cluster.pods_on(node).count());
            nodes
        })
    }

    /// As [`Self::schedule`], where `rank` names the nodes to try for a pod, the best first.
    pub fn schedule_by(
        snapshot: &mut Snapshot,
        mut rank: impl FnMut(&Cluster, &Pod) -> Vec<String>,
    ) -> bool {
        let waits = |pod: &Pod| pod.state() == PodState::Unschedulable;
        if !snapshot.pods.iter().any(waits) {
            return true;
        }
        let mut cluster = Cluster::from(snapshot.clone());
        // A pod that is bound may be what an earlier one's affinity was waiting for.
        loop {
            let (mut has_bound, mut refused_shapes) = (false, Vec::new());
            for pod in snapshot.pods.iter_mut().filter(|pod| waits(pod)) {
                if refused_shapes.contains(&pod.shape) {
                    continue;
                }
                let mut nodes = rank(&cluster, pod).into_iter();
                let Some(node) = nodes.find(|node| fits(&cluster, pod, node).is_ok()) else {
                    refused_shapes.push(pod.shape);
                    continue;
                };
                pod.move_to(&node);
                has_bound = true;
                let changed = Some(Snapshot {
                    pods: vec![pod.clone()],
                    ..Snapshot::default()
                });
                cluster.apply(Delta {
                    changed,
                    removed: None,
                });
            }
            if refused_shapes.is_empty() || !has_bound {
                return refused_shapes.is_empty();
            }
        }
    }
}
