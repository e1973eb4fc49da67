//! A group that fails to grow rests, for longer each time, while other groups take its pods.

use plimsoll_proto::v1::{Group, HealthPolicy, Machine, Reason, ReasonCode};
use plimsoll_proto::words;

use crate::memory::{Backoff, GroupRecord, Memory, Unbuilt, digest};

const MOST_CAUSE_CHARS: usize = 160;
const MOST_UNBUILT_BATCHES: usize = 16;
/// How long a failed removal counts toward the next rest of its machine.
const SETBACK_MEMORY_MS: i64 = 3 * 3_600_000;

impl Memory {
    /// Notes a failed removal, unless it is known or long past.
    pub fn note_setback(&mut self, machine: &str, at: i64, now: i64) {
        let is_recent = |at: i64| now.saturating_sub(at) < SETBACK_MEMORY_MS;
        let key = digest(machine);
        if is_recent(at) && self.setbacks.get(&key).is_none_or(|known| known.at < at) {
            self.setbacks.retain(|_, setback| is_recent(setback.at));
            let setback = self.setbacks.entry(key).or_default();
            (setback.at, setback.failures) = (at, setback.failures.saturating_add(1));
        }
    }
}

impl GroupRecord {
    /// Notes a failure. One that comes during the wait belongs to the same attempt, and adds nothing.
    pub fn back_off(&mut self, policy: &HealthPolicy, at: i64, cause: &str) {
        let length_ms = match &self.backoff {
            Some(backoff) if at < backoff.until => return,
            Some(backoff) if at.saturating_sub(backoff.failed_at) < policy.backoff_reset_ms => {
                backoff
                    .length_ms
                    .saturating_mul(2)
                    .min(policy.max_backoff_ms)
            }
            _ => policy.initial_backoff_ms,
        };
        self.backoff = Some(Backoff {
            until: at.saturating_add(length_ms),
            length_ms,
            failed_at: at,
            cause: words::brief(cause, MOST_CAUSE_CHARS),
        });
    }

    /// Backs off for a machine that came to nothing, once, however long the machine stays.
    pub fn blame(&mut self, policy: &HealthPolicy, now: i64, machine: &Machine, what: &str) {
        let culprit = digest(&machine.id);
        if let Err(index) = self.culprits.binary_search(&culprit) {
            self.culprits.insert(index, culprit);
            let mut cause = format!("machine {} {what}", words::short_name(&machine.id));
            if !machine.error.is_empty() {
                cause = format!("{cause} ({})", machine.error);
            }
            self.back_off(policy, now, &cause);
        }
    }

    pub fn backed_off(&self, group: &Group, now: i64) -> Option<Reason> {
        let backoff = self.backoff.as_ref().filter(|x| now < x.until)?;
        let message = format!(
            "{} is backed off for {}, because {}",
            group.name,
            words::duration(backoff.length_ms),
            backoff.cause
        );
        let reason = Reason::new(ReasonCode::GroupBackedOff, message)
            .with_remedy("Check the group's Machines, and the cloud's quota and capacity.")
            .with_name("group", &group.id)
            .with_number("backoff_ms", backoff.length_ms);
        Some(reason.until(backoff.until))
    }

    /// Brings the timers up to date with the number of replicas that have no Machine. The oldest
    /// are taken to be built first, so none is held to be older than it is.
    pub fn count_unbuilt(&mut self, replicas: u32, now: i64) {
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
