//! A term's operations in flight, and its writes that the snapshot has yet to show.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Group, Machine, Operation, Outcome, Pause, Phase, ReplacementStatus};

use super::completeness::Completeness;
use super::journal_format::{Applied, KEPT_KEYS, Record};
use super::open_replacement::OpenReplacement;
use super::recent_drains::RecentDrains;

#[derive(Default)]
pub(crate) struct InFlight {
    pub operations: Vec<Operation>,
    pub open_replacements: Vec<OpenReplacement>,
    /// By operation: the group's `resourceVersion` on which a replica write may be on the wire.
    pub preconditions: BTreeMap<String, String>,
    pub pause: Option<Pause>,
    pub recent_drains: RecentDrains,
    pub applied: Vec<Applied>,
    /// The operations whose outcome is under their key, and waits for the journal before it is shown.
    ending: BTreeSet<String>,
    pub completeness: Completeness,
    /// By group: its generation, and since when it has had replicas without a Machine.
    shortfalls: BTreeMap<String, (i64, i64)>,
    unseen: Vec<Unseen>,
}

/// A change that was seen live. Planning waits until the snapshot has it too.
enum Unseen {
    Generation {
        group: String,
        uid: String,
        generation: i64,
    },
    Deletion {
        machine: String,
        uid: String,
    },
}

impl InFlight {
    /// Whether an operator has stopped all new work.
    pub(crate) fn is_paused(&self) -> bool {
        self.pause
            .as_ref()
            .is_some_and(|pause| !pause.removals_only)
    }

    /// Why groups may grow, and nothing may be removed.
    pub(crate) fn removals_held(&self, cluster: &Cluster) -> Option<String> {
        if self.pause.as_ref().is_some_and(|pause| pause.removals_only) {
            return Some("an operator has paused removals".into());
        }
        (!cluster.policy().reads_scaling_policies)
            .then(|| "the collector does not read ScalingPolicies, and one may forbid it".into())
    }

    pub(crate) fn expect_generation(&mut self, group: &Group, generation: i64) {
        self.unseen.push(Unseen::Generation {
            group: group.id.clone(),
            uid: group.uid.clone(),
            generation,
        });
    }

    pub(crate) fn expect_deletion(&mut self, machine: &Machine) {
        self.unseen.push(Unseen::Deletion {
            machine: machine.id.clone(),
            uid: machine.uid.clone(),
        });
    }

    /// Whether the snapshot has all that is expected of it.
    pub(crate) fn is_shown_by(&mut self, cluster: &Cluster) -> bool {
        self.unseen.retain(|unseen| match unseen {
            Unseen::Generation {
                group,
                uid,
                generation,
            } => cluster
                .groups()
                .get(group)
                .is_some_and(|seen| seen.uid == *uid && seen.generation < *generation),
            Unseen::Deletion { machine, uid } => cluster
                .machines()
                .get(machine)
                .is_some_and(|seen| seen.uid == *uid && !seen.deleting),
        });
        self.unseen.is_empty()
    }

    /// The machines whose removal has ended, which the snapshot may not show yet.
    pub(crate) fn unseen_removals(&self) -> Vec<String> {
        let leaving = |unseen: &Unseen| match unseen {
            Unseen::Deletion { machine, .. } => Some(machine.clone()),
            Unseen::Generation { .. } => None,
        };
        self.unseen.iter().filter_map(leaving).collect()
    }

    /// Since when each group has had replicas without a Machine, at its present size.
    pub(crate) fn shortfalls(&mut self, cluster: &Cluster, now: i64) -> BTreeMap<String, i64> {
        let short = cluster
            .groups()
            .values()
            .filter(|group| (cluster.member_count(&group.id) as i64) < i64::from(group.replicas));
        let timed = short.map(|group| {
            let known = self
                .shortfalls
                .get(&group.id)
                .filter(|(generation, _)| *generation == group.generation);
            (
                group.id.clone(),
                known.copied().unwrap_or((group.generation, now)),
            )
        });
        self.shortfalls = timed.collect();
        self.shortfalls
            .iter()
            .map(|(group, (_, since))| (group.clone(), *since))
            .collect()
    }

    pub(crate) fn update(&mut self, ids: &[String], change: impl Fn(&mut Operation)) {
        self.operations
            .iter_mut()
            .filter(|operation| ids.contains(&operation.id))
            .for_each(change);
    }

    /// Notes a replica write that is about to be sent on this `resourceVersion`.
    pub(crate) fn begin_write(&mut self, ids: &[String], (from, to): (i32, i32), version: &str) {
        self.update(ids, |operation| {
            (operation.from, operation.to) = (Some(from), Some(to));
            operation.set_phase(Phase::Resizing);
        });
        (self.preconditions).extend(ids.iter().map(|id| (id.clone(), version.to_owned())));
    }

    pub(crate) fn take(&mut self, id: &str) -> Option<Operation> {
        self.preconditions.remove(id);
        self.ending.remove(id);
        let index = self
            .operations
            .iter()
            .position(|operation| operation.id == id)?;
        Some(self.operations.remove(index))
    }

    pub(crate) fn has(&self, id: &str) -> bool {
        self.operations.iter().any(|operation| operation.id == id)
    }

    pub(crate) fn keep_key(&mut self, applied: Applied) {
        self.applied.push(applied);
        self.applied
            .drain(..self.applied.len().saturating_sub(KEPT_KEYS));
    }

    /// Puts the outcome under its operation's key, and tells whether there is one.
    pub(crate) fn note_outcome(&mut self, id: &str, outcome: &Outcome) -> bool {
        self.has(id)
            && self.applied.iter_mut().any(|x| x.note(id, outcome))
            && self.ending.insert(id.into())
    }

    pub(crate) fn replacements(&self) -> Vec<ReplacementStatus> {
        self.open_replacements
            .iter()
            .map(|open| open.status.clone())
            .collect()
    }

    pub(crate) fn is_removing_node(&self, node: &str) -> bool {
        self.operations
            .iter()
            .any(|operation| operation.node == node)
    }

    pub(crate) fn records(&self) -> Vec<Record> {
        let open = self
            .operations
            .iter()
            .filter(|x| !self.ending.contains(&x.id));
        Record::of_all(open.map(|x| (x, self.preconditions.get(&x.id).cloned())))
    }
}
