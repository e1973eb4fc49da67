//! The snapshot, and for each reader the keys that have changed since it was last served.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{Delta, Machine, Pod, Policy, Problem, Removed, Shape, Snapshot};
use plimsoll_proto::{Changes, Cluster, Entry, words::printable};

use super::index::replace;

/// A reader that is further behind than this many keys starts again from a full snapshot.
const MAX_BACKLOG: usize = 200_000;

/// A group's wait for a node, which `waits.rs` keeps.
#[derive(Default)]
pub(super) struct Wait {
    /// What a replacement inherits. Set if the last Machine to go had kept the group waiting.
    /// A rollout's old sets have the second, since they replace their Machines with outdated ones.
    pub since: [Option<i64>; 2],
    /// A Machine that is older than this may go by a decrement, and so hands nothing on.
    pub restarted_unix_ms: i64,
}

#[derive(Default)]
pub(crate) struct Store {
    cluster: Cluster,
    revision: u64,
    /// That of the last change which was more than the churn of pods that have a node.
    pressing_revision: u64,
    /// By group.
    pub(super) waits: BTreeMap<String, Wait>,
    /// By node: a volume that has no other home, and its claim.
    pub(super) local_volumes: BTreeMap<String, (String, String)>,
    /// A reader that is absent needs a full snapshot.
    pub backlogs: BTreeMap<u64, Changes>,
}

impl Store {
    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub(crate) fn compact(&mut self) {
        self.cluster.compact();
    }

    /// Rises with every change.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// Whether all that has changed since then can wait a moment, since it brings no demand, and
    /// concerns no node or Machine.
    pub(crate) fn has_only_churn_since(&self, revision: u64) -> bool {
        self.pressing_revision <= revision
    }

    /// Sets or removes one entry, and does nothing if it is already so.
    pub(crate) fn set<T: Entry>(&mut self, key: &str, entry: Option<T>) {
        if T::all_in(&self.cluster).get(key) != entry.as_ref() {
            self.apply(T::delta(key, entry));
        }
    }

    /// As [`Self::set`].
    pub(crate) fn set_pod(&mut self, id: &str, pod: Option<Pod>) {
        let old = self.cluster.pod(id).map(Pod::from);
        let is_pressing = old.iter().chain(&pod).any(|x| !x.is_bound());
        match pod {
            _ if old == pod => return,
            Some(pod) => self.change(Snapshot {
                pods: vec![pod],
                ..Snapshot::default()
            }),
            None => self.remove(Removed {
                pods: vec![id.into()],
                ..Removed::default()
            }),
        }
        if is_pressing {
            self.pressing_revision = self.revision;
        }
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
            self.set(&machine.id.clone(), Some(machine));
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
            self.set(&problem.id.clone(), Some(problem));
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
            None => self.set::<Problem>(id, None),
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
        self.revision += 1;
        if !delta.has_only_pods() {
            self.pressing_revision = self.revision;
        }
        self.cluster.apply(delta);
    }
}
