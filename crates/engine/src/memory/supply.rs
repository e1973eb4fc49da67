//! Whether a group can be counted on for new nodes.
//!
//! | State | The group | Ends |
//! |---|---|---|
//! | `Proven` | Bids like any other | With a failure |
//! | `OnTrial` | Bids only for the pods that the others leave | With a Ready node from the order that failed or a later one, or with the reset timeout |
//!
//! Most failures also start a [rest](super::rests), during which the group does not bid at all. The
//! rest is no third state, since it runs to its end even if a node of the same order proves the group.

use plimsoll_proto::v1::{HealthPolicy, Machine};
use plimsoll_proto::{Cluster, words};

use super::{GroupRecord, Memory, Strike, Subject, Trial, Unbuilt};
use crate::digest::digest;

const MOST_UNBUILT_BATCHES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Supply {
    Proven,
    OnTrial(Trial),
}

enum Event {
    /// With the time at which the node was ordered that did not come.
    Failed { at: i64, ordered_at: i64 },
    /// With the creation time of the newest Machine that has a Ready node.
    Looked { at: i64, delivered: Option<i64> },
}

impl Supply {
    fn after(self, event: Event, policy: &HealthPolicy) -> Self {
        let running = |at: i64| self.trial().filter(|trial| at < trial.ends_at(policy));
        match event {
            Event::Failed { at, ordered_at } => Self::OnTrial(Trial {
                since: running(at).map_or(at, |trial| trial.since),
                failed_at: at,
                ordered_at,
            }),
            Event::Looked { at, delivered } => match running(at) {
                Some(trial) if delivered < Some(trial.ordered_at) => self,
                _ => Self::Proven,
            },
        }
    }

    pub(crate) fn trial(self) -> Option<Trial> {
        match self {
            Self::Proven => None,
            Self::OnTrial(trial) => Some(trial),
        }
    }

    pub(crate) fn is_proven(self) -> bool {
        self == Self::Proven
    }

    /// When the group last failed, unless it is proven.
    pub(crate) fn failed_at(self) -> Option<i64> {
        self.trial().map(|trial| trial.failed_at)
    }
}

impl Trial {
    pub(crate) fn ends_at(self, policy: &HealthPolicy) -> i64 {
        self.failed_at.saturating_add(policy.backoff_reset_ms)
    }
}

impl Memory {
    /// Notes that a group has failed to grow.
    pub(crate) fn back_off(&mut self, cluster: &Cluster, group: &str, strike: Strike) {
        self.back_off_for_order(cluster, group, strike, strike.at);
    }

    /// The same for a machine that came to nothing. It counts once, however long it stays.
    pub(crate) fn back_off_for(
        &mut self,
        cluster: &Cluster,
        machine: &Machine,
        what: &str,
        now: i64,
    ) {
        let (record, key) = (self.groups.get_mut(&machine.group), digest(&machine.id));
        if let Some(record) = record
            && let Err(index) = record.failed_machines.binary_search(&key)
        {
            record.failed_machines.insert(index, key);
            let mut cause = format!("machine {} {what}", words::short_name(&machine.id));
            if !machine.error.is_empty() {
                cause = format!("{cause} ({})", machine.error);
            }
            let strike = Strike::new(now, &cause);
            self.back_off_for_order(cluster, &machine.group, strike, machine.created_unix_ms);
        }
    }

    fn back_off_for_order(&mut self, cluster: &Cluster, id: &str, strike: Strike, ordered_at: i64) {
        if self.strike(cluster, Subject::Growth(id), strike) {
            self.note_failure(cluster, id, strike.at, ordered_at);
        }
    }

    /// Notes a failure that may not be the group's own. It lets others go first, and starts no rest.
    pub(crate) fn put_on_trial(&mut self, cluster: &Cluster, group: &str, at: i64) {
        let subject = Subject::Growth(group);
        if self.running(subject, subject.terms(cluster), at).is_none() {
            self.note_failure(cluster, group, at, at);
        }
    }

    fn note_failure(&mut self, cluster: &Cluster, group: &str, at: i64, ordered_at: i64) {
        if let Some(record) = self.groups.get_mut(group) {
            record.advance(Event::Failed { at, ordered_at }, cluster.health_policy());
        }
    }
}

impl GroupRecord {
    fn advance(&mut self, event: Event, policy: &HealthPolicy) -> Supply {
        let before = self.trial.map_or(Supply::Proven, Supply::OnTrial);
        let after = before.after(event, policy);
        self.trial = after.trial();
        after
    }

    /// The group's state, given its Machines that have a Ready node.
    pub(crate) fn supply<'m>(
        &mut self,
        policy: &HealthPolicy,
        ready: impl Iterator<Item = &'m Machine>,
        now: i64,
    ) -> Supply {
        let sound = ready.filter(|x| !self.failed_machines.contains(&digest(&x.id)));
        let newest = |_| sound.map(|machine| machine.created_unix_ms).max();
        let delivered = self.trial.and_then(newest);
        self.advance(Event::Looked { at: now, delivered }, policy)
    }

    /// Brings the timers up to date with the number of replicas that have no Machine. The oldest
    /// are taken to be built first, so none is held to be older than it is.
    pub(crate) fn count_unbuilt(&mut self, replicas: u32, now: i64) {
        let mut unseen = replicas;
        for batch in self.unbuilt.iter_mut().rev() {
            batch.replicas = batch.replicas.min(unseen);
            unseen -= batch.replicas;
        }
        self.unbuilt.retain(|batch| batch.replicas > 0);
        if unseen > 0 {
            let is_full = self.unbuilt.len() >= MOST_UNBUILT_BATCHES;
            let merged = self.unbuilt.pop_if(|_| is_full);
            self.unbuilt.push(Unbuilt {
                since: now,
                replicas: unseen + merged.map_or(0, |batch| batch.replicas),
                overdue: false,
            });
        }
    }
}
