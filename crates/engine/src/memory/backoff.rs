//! A group that fails to grow rests, for longer each time, while other groups take its pods.

use plimsoll_proto::v1::{Ending, Group, HealthPolicy, Machine, Reason, ReasonCode};
use plimsoll_proto::words;

use super::{Backoff, GroupRecord, Memory, Setback, Unbuilt};
use crate::digest::digest;

/// The cause of a rest that another writer of the group's size brought about. It is stored.
pub(crate) const SECOND_WRITER: &str = "something else writes its size, and has put it back";
const MOST_CAUSE_CHARS: usize = 160;
const MOST_UNBUILT_BATCHES: usize = 16;
/// How long a failed removal counts toward the next rest of its machine.
const SETBACK_MEMORY_MS: i64 = 3 * 3_600_000;

impl Memory {
    /// Notes a removal that failed or was abandoned, unless it is known or long past.
    pub(crate) fn note_setback(&mut self, machine: &str, ending: Ending, at: i64, now: i64) {
        let is_recent = |at: i64| now.saturating_sub(at) < SETBACK_MEMORY_MS;
        let key = digest(machine);
        if is_recent(at) && self.setbacks.get(&key).is_none_or(|known| known.at < at) {
            self.setbacks.retain(|_, setback| is_recent(setback.at));
            let setback = self.setbacks.entry(key).or_default();
            let count = match ending {
                Ending::Failed => &mut setback.failures,
                _ => &mut setback.abandoned,
            };
            (setback.at, *count) = (at, count.saturating_add(1));
        }
    }
}

impl Setback {
    /// The cluster may change under a removal once by chance.
    pub(crate) fn strikes(&self) -> u32 {
        self.failures
            .saturating_add(self.abandoned.saturating_sub(1))
    }
}

impl Backoff {
    /// The rest that follows a failure. One that comes during a rest belongs to the same attempt.
    pub(crate) fn after(last: Option<&Self>, policy: &HealthPolicy, at: i64, cause: &str) -> Self {
        let length_ms = match last {
            Some(last) if at < last.until => return last.clone(),
            Some(last) if last.length_ms > 0 && last.is_recent(policy, at) => {
                last.length_ms.saturating_mul(2).min(policy.max_backoff_ms)
            }
            _ => policy.initial_backoff_ms,
        };
        Self {
            until: at.saturating_add(length_ms),
            length_ms,
            ..Self::without_rest(last, policy, at, cause)
        }
    }

    /// When the failures began that the group has not made good.
    pub(crate) fn failing_since(&self) -> i64 {
        self.first_failed_at.unwrap_or(self.failed_at)
    }

    fn is_recent(&self, policy: &HealthPolicy, now: i64) -> bool {
        now.saturating_sub(self.failed_at) < policy.backoff_reset_ms
    }

    pub(crate) fn remedy(&self) -> &'static str {
        if self.cause == SECOND_WRITER {
            "Take `replicas` out of what manages the group, such as the Cluster's topology \
             or a GitOps manifest."
        } else {
            "Check the group's Machines, and the cloud's quota and capacity."
        }
    }

    fn without_rest(last: Option<&Self>, policy: &HealthPolicy, at: i64, cause: &str) -> Self {
        let unmended = last.filter(|x| !x.has_delivered && x.is_recent(policy, at));
        Self {
            first_failed_at: unmended.map(Self::failing_since),
            until: at,
            failed_at: at,
            cause: words::brief(cause, MOST_CAUSE_CHARS),
            ..Self::default()
        }
    }
}

impl GroupRecord {
    pub(crate) fn back_off(&mut self, policy: &HealthPolicy, at: i64, cause: &str) {
        self.backoff = Some(Backoff::after(self.backoff.as_ref(), policy, at, cause));
    }

    /// Notes a failure that may not be the group's own. It lets others go first, but does not rest.
    pub(crate) fn falter(&mut self, policy: &HealthPolicy, at: i64, cause: &str) {
        if self.backoff.as_ref().is_none_or(|last| last.until <= at) {
            self.backoff = Some(Backoff {
                length_ms: self.backoff.as_ref().map_or(0, |last| last.length_ms),
                ..Backoff::without_rest(self.backoff.as_ref(), policy, at, cause)
            });
        }
    }

    /// Backs off for a machine that came to nothing, once, however long the machine stays.
    pub(crate) fn blame(&mut self, policy: &HealthPolicy, now: i64, machine: &Machine, what: &str) {
        let culprit = digest(&machine.id);
        if let Err(index) = self.culprits.binary_search(&culprit) {
            self.culprits.insert(index, culprit);
            let mut cause = format!("machine {} {what}", words::short_name(&machine.id));
            if !machine.error.is_empty() {
                cause = format!("{cause} ({})", machine.error);
            }
            self.back_off(policy, now, &cause);
            if let Some(backoff) = &mut self.backoff {
                backoff.ordered_at.get_or_insert(machine.created_unix_ms);
            }
        }
    }

    /// When the group last failed, if it has given no node since. Such a group is *unproven*.
    pub(crate) fn unproven_since<'m>(
        &mut self,
        policy: &HealthPolicy,
        mut ready: impl Iterator<Item = &'m Machine>,
        now: i64,
    ) -> Option<i64> {
        let backoff = self.backoff.as_mut().filter(|x| !x.has_delivered)?;
        let ordered_at = backoff.ordered_at.unwrap_or(backoff.failed_at);
        backoff.has_delivered = ready
            .any(|x| x.created_unix_ms >= ordered_at && !self.culprits.contains(&digest(&x.id)));
        (backoff.is_recent(policy, now) && !backoff.has_delivered).then_some(backoff.failed_at)
    }

    pub(crate) fn backed_off(&self, group: &Group, now: i64) -> Option<Reason> {
        let backoff = self.backoff.as_ref().filter(|x| now < x.until)?;
        let message = format!(
            "{} is backed off for {}, because {}",
            group.name,
            words::duration(backoff.length_ms),
            backoff.cause
        );
        let reason = Reason::new(ReasonCode::GroupBackedOff, message)
            .with_remedy(backoff.remedy())
            .with_name("group", &group.id)
            .with_number("backoff_ms", backoff.length_ms);
        Some(reason.until(backoff.until))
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
