//! The snapshot, and for each reader the keys that have changed since it was last served.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{
    Budget, Buffer, CapacityRequest, DaemonSet, Delta, Group, Machine, Namespace, Node, Pod,
    Policy, Problem, Quota, Removed, ScalingPolicy, Shape, SharedDevice, SingleReplica, Snapshot,
    Workload,
};
use plimsoll_proto::{Changes, Cluster, words::printable};

use super::index::replace;

/// A reader that is further behind than this many keys starts again from a full snapshot.
const MAX_BACKLOG: usize = 200_000;
/// Each change may unpack one node's pods. They are packed again after this many.
const COMPACT_EVERY: u64 = 256;

/// A replica whose Machine was deleted before it gave a node.
pub(super) struct Vacancy {
    pub since: i64,
    /// In a rollout, its MachineSet. The rollout itself may have taken the Machine, so no other set inherits.
    pub only_in: Option<String>,
}

#[derive(Default)]
pub(crate) struct Store {
    cluster: Cluster,
    revision: u64,
    /// By group.
    pub(super) vacancies: BTreeMap<String, Vec<Vacancy>>,
    /// By Machine of a MachineDeployment: its MachineSet.
    pub(super) sets: BTreeMap<String, String>,
    /// By group: the deletions that its last lowering has yet to bring.
    pub(super) surpluses: BTreeMap<String, i64>,
    /// By node: a volume that has no other home, and its claim.
    pub(super) local_volumes: BTreeMap<String, (String, String)>,
    /// A reader that is absent needs a full snapshot.
    pub backlogs: BTreeMap<u64, Changes>,
}

/// Methods that set or remove one entry, and do nothing if it is already so.
macro_rules! setters {
    ($($method:ident: $type:ty, in $kind:ident, by $find:expr;)*) => {$(
        pub(crate) fn $method(&mut self, key: &str, entry: Option<$type>) {
            let find: for<'a> fn(&'a Cluster, &str) -> Option<&'a $type> = $find;
            if find(&self.cluster, key) == entry.as_ref() {
                return;
            }
            match entry {
                Some(entry) => self.change(Snapshot { $kind: vec![entry], ..Snapshot::default() }),
                None => self.remove(Removed { $kind: vec![key.into()], ..Removed::default() }),
            }
        }
    )*};
}

impl Store {
    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Rises with every change.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    setters! {
        replace_group: Group, in groups, by |cluster, key| cluster.groups().get(key);
        replace_machine: Machine, in machines, by |cluster, key| cluster.machines().get(key);
        replace_node: Node, in nodes, by |cluster, key| cluster.nodes().get(key);
        set_pod: Pod, in pods, by |cluster, key| cluster.pod(key);
        set_budget: Budget, in budgets, by |cluster, key| cluster.budgets().get(key);
        set_daemon_set: DaemonSet, in daemon_sets, by |cluster, key| cluster.daemon_sets().get(key);
        set_namespace: Namespace, in namespaces, by |cluster, key| cluster.namespaces().get(key);
        set_scaling_policy: ScalingPolicy, in scaling_policies, by |cluster, key| cluster.scaling_policies().get(key);
        set_quota: Quota, in quotas, by |cluster, key| cluster.quotas().get(key);
        set_buffer: Buffer, in buffers, by |cluster, key| cluster.buffers().get(key);
        set_single_replica: SingleReplica, in single_replicas, by |cluster, key| cluster.single_replicas().get(key);
        set_shared_device: SharedDevice, in shared_devices, by |cluster, key| cluster.shared_devices().get(key);
        set_request: CapacityRequest, in requests, by |cluster, key| cluster.requests().get(key);
        set_workload: Workload, in workloads, by |cluster, key| cluster.workloads().get(key);
        replace_problem: Problem, in problems, by |cluster, key| cluster.problems().get(key);
    }

    pub(crate) fn set_policy(&mut self, policy: Policy) {
        if *self.cluster.policy() != policy {
            self.change(Snapshot {
                policy: Some(policy),
                ..Snapshot::default()
            });
        }
    }

    pub(crate) fn set_local_volume(&mut self, node: &str, volume: Option<(String, String)>) {
        if replace(&mut self.local_volumes, node, volume).is_some()
            && let Some(machine) = self.cluster.machine_of(node)
        {
            let machine = self.with_local_volume(machine.clone());
            self.replace_machine(&machine.id.clone(), Some(machine));
        }
    }

    pub(super) fn with_local_volume(&self, mut machine: Machine) -> Machine {
        let volume = self.local_volumes.get(&machine.node).cloned();
        (machine.local_volume, machine.local_claim) = volume.unwrap_or_default();
        machine
    }

    pub(crate) fn add_shape(&mut self, shape: Shape) {
        self.change(Snapshot {
            shapes: vec![shape],
            ..Snapshot::default()
        });
    }

    pub(crate) fn remove_shape(&mut self, id: u64) {
        self.remove(Removed {
            shapes: vec![id],
            ..Removed::default()
        });
    }

    /// Logs the problem if it is new.
    pub(crate) fn add_problem(&mut self, mut problem: Problem) {
        problem.message = printable(&problem.message);
        if self.cluster.problems().get(&problem.id) != Some(&problem) {
            tracing::warn!("{}: {}", printable(&problem.id), problem.message);
            self.replace_problem(&problem.id.clone(), Some(problem));
        }
    }

    /// Sets or clears a problem that freezes no node and no namespace.
    pub(crate) fn set_problem(&mut self, id: &str, message: Option<String>) {
        match message {
            Some(message) => self.add_problem(Problem {
                id: id.into(),
                message,
                ..Problem::default()
            }),
            None => self.replace_problem(id, None),
        }
    }

    fn change(&mut self, changed: Snapshot) {
        self.apply(Delta {
            changed: Some(changed),
            removed: None,
        });
    }

    fn remove(&mut self, removed: Removed) {
        self.apply(Delta {
            changed: None,
            removed: Some(removed),
        });
    }

    fn apply(&mut self, delta: Delta) {
        self.backlogs.retain(|_, backlog| {
            backlog.note(&delta);
            backlog.len() <= MAX_BACKLOG
        });
        self.cluster.apply(delta);
        self.revision += 1;
        if self.revision.is_multiple_of(COMPACT_EVERY) {
            self.cluster.compact();
        }
    }

    pub(crate) fn compact(&mut self) {
        self.cluster.compact();
    }
}
