//! What has failed is not tried again for a while. Each failure is a *strike*. The first starts a
//! rest, and each later one doubles it, up to a limit. A strike during a rest belongs to the same attempt.
//!
//! An outcome comes in many requests, so a strike at a known time changes nothing.

use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Group, Obstacle, Reason, ReasonCode};
use plimsoll_proto::{Cluster, words};

use super::{Memory, Rest};
use crate::digest::digest;

/// The cause of a rest that another writer of the group's size brought about. It is stored.
pub(super) const SECOND_WRITER: &str = "something else writes its size, and has put it back";
const MOST_RESTS: usize = 4096;
const MOST_CAUSE_CHARS: usize = 160;
pub(super) const MOST_DOUBLINGS: u32 = 32;
const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 24 * 60 * MINUTE_MS;
/// The first rest of a machine that should go at once, and the least of any other.
const LEAST_REMOVAL_REST_MS: i64 = 10_000;

/// What rests.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// Adding nodes to the group with this id.
    Growth(&'a str),
    /// Removing nodes from it.
    Shrink(&'a str),
    /// Removing the machine with this id.
    Removal(&'a str),
    /// The replacement with this key, whose pods found no room, or whose drain failed.
    Move(u64),
    /// Moving the pods of a workload or controller, which has defeated a drain in this way.
    Culprit(&'a str, Obstacle),
}

/// In milliseconds.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    first: i64,
    longest: i64,
    /// For how long a strike counts toward the next rest.
    remembered: i64,
}

impl Subject<'_> {
    pub(super) fn key(self) -> u64 {
        match self {
            Self::Growth(group) => digest(group).rotate_left(1),
            Self::Shrink(group) => digest(group).rotate_left(2),
            Self::Removal(machine) => digest(machine),
            Self::Move(key) => key,
            Self::Culprit(id, obstacle) => digest(id).rotate_left(obstacle as u32),
        }
    }

    pub(super) fn terms(self, cluster: &Cluster) -> Terms {
        let policy = cluster.health_policy();
        let (first, longest, remembered) = match self {
            Self::Growth(_) | Self::Shrink(_) => (
                policy.initial_backoff_ms,
                policy.max_backoff_ms,
                policy.backoff_reset_ms,
            ),
            Self::Removal(_) => (
                LEAST_REMOVAL_REST_MS,
                30 * MINUTE_MS,
                unhurried_rest_ms(cluster).max(180 * MINUTE_MS),
            ),
            Self::Move(_) => (DAY_MS, 4 * DAY_MS, 8 * DAY_MS),
            // The snapshot does not show all that can end such a cause, so there is a rare new try.
            Self::Culprit(..) => (DAY_MS, 32 * DAY_MS, 64 * DAY_MS),
        };
        Terms {
            first,
            longest,
            remembered,
        }
    }
}

/// All machines wait for the delay after a failed removal. The one that failed waits twice as long,
/// so that it does not take every turn.
fn unhurried_rest_ms(cluster: &Cluster) -> i64 {
    (cluster.scale_down_policy().delay_after_failure_ms).saturating_mul(2)
}

impl Terms {
    /// Of the rest after so many strikes.
    pub(super) fn length(self, strikes: u32) -> i64 {
        strikes.checked_sub(1).map_or(0, |doublings| {
            let doubled = self
                .first
                .saturating_mul(1 << doublings.min(MOST_DOUBLINGS));
            doubled.min(self.longest.max(self.first))
        })
    }

    pub(super) fn forgotten_at(self, at: i64, strikes: u32) -> i64 {
        at.saturating_add(self.remembered.max(self.length(strikes)))
    }
}

impl Rest {
    fn until(&self, terms: Terms) -> i64 {
        self.struck_at.saturating_add(terms.length(self.strikes))
    }

    /// When it last failed, with a strike or without.
    fn failed_at(&self) -> i64 {
        self.struck_at.max(self.excused_at.unwrap_or(i64::MIN))
    }

    fn remedy(&self) -> &'static str {
        if self.cause == SECOND_WRITER {
            "Take `replicas` out of what manages the group, such as the Cluster's topology \
             or a GitOps manifest."
        } else {
            "Check the group's Machines, and the cloud's quota and capacity."
        }
    }
}

/// A failure, as it counts toward a rest.
#[derive(Clone, Copy)]
pub(crate) struct Strike<'a> {
    pub at: i64,
    /// For the reason that tells of the rest, if that gives one.
    pub cause: &'a str,
    /// Whether it may be chance or a person's decision. The first such is excused.
    pub may_be_chance: bool,
}

impl<'a> Strike<'a> {
    pub(crate) fn new(at: i64, cause: &'a str) -> Self {
        Self {
            at,
            cause,
            may_be_chance: false,
        }
    }
}

impl Memory {
    /// Tells whether a new rest has begun.
    pub(crate) fn strike(&mut self, cluster: &Cluster, subject: Subject, strike: Strike) -> bool {
        let (key, terms, at) = (subject.key(), subject.terms(cluster), strike.at);
        let mut rest = match self.rests.get(&key).filter(|x| at < x.forgotten_at) {
            Some(known) if at <= known.failed_at() || at < known.until(terms) => return false,
            known => known.cloned().unwrap_or_default(),
        };
        let is_excused = strike.may_be_chance && rest.excused_at.is_none();
        if is_excused {
            rest.excused_at = Some(at);
        } else {
            (rest.struck_at, rest.strikes) = (at, rest.strikes.saturating_add(1));
            rest.cause = words::brief(strike.cause, MOST_CAUSE_CHARS);
        }
        rest.forgotten_at = terms.forgotten_at(at, rest.strikes);
        self.make_room_for_a_rest(at);
        self.rests.insert(key, rest);
        !is_excused
    }

    /// Forgets the rests that count no more, and if that is not enough, those that would be next.
    /// Only a strike does this, so that the memory is not written for it alone.
    fn make_room_for_a_rest(&mut self, now: i64) {
        let mut horizon = now;
        if self.rests.len() >= MOST_RESTS {
            let mut times = Vec::from_iter(self.rests.values().map(|rest| rest.forgotten_at));
            horizon = now.max(*times.select_nth_unstable(self.rests.len() - MOST_RESTS).1);
        }
        self.rests.retain(|_, rest| rest.forgotten_at > horizon);
    }

    pub(crate) fn failed_at(&self, subject: Subject) -> Option<i64> {
        self.rests.get(&subject.key()).map(Rest::failed_at)
    }

    /// The rest that is running, with its length and its end.
    pub(super) fn running(
        &self,
        subject: Subject,
        terms: Terms,
        now: i64,
    ) -> Option<(&Rest, i64, i64)> {
        let rest = self.rests.get(&subject.key())?;
        let until = rest.until(terms);
        (now < until).then(|| (rest, terms.length(rest.strikes), until))
    }

    pub(crate) fn rest_from_growing(
        &self,
        cluster: &Cluster,
        group: &Group,
        now: i64,
    ) -> Option<Reason> {
        let subject = Subject::Growth(&group.id);
        let (rest, length, until) = self.running(subject, subject.terms(cluster), now)?;
        let (name, time) = (&group.name, words::duration(length));
        let message = format!("{name} is backed off for {time}, because {}", rest.cause);
        let reason = Reason::new(ReasonCode::GroupBackedOff, message)
            .with_remedy(rest.remedy())
            .with_name("group", &group.id)
            .with_number("backoff_ms", length);
        Some(reason.until(until))
    }

    pub(crate) fn rest_from_shrinking(
        &self,
        cluster: &Cluster,
        group: &Group,
        now: i64,
    ) -> Option<Reason> {
        let subject = Subject::Shrink(&group.id);
        let (rest, length, until) = self.running(subject, subject.terms(cluster), now)?;
        let (name, time) = (&group.name, words::duration(length));
        let message = format!("{name} does not shrink for {time}, because {}", rest.cause);
        let reason = Reason::new(ReasonCode::CoolingDown, message)
            .with_remedy(rest.remedy())
            .with_name("group", &group.id);
        Some(reason.until(until))
    }

    /// A machine that `is_urgent` is one that should go at once.
    pub(crate) fn rest_from_removal(
        &self,
        cluster: &Cluster,
        machine: &str,
        is_urgent: bool,
        now: i64,
    ) -> Option<Reason> {
        let subject = Subject::Removal(machine);
        let mut terms = subject.terms(cluster);
        if !is_urgent {
            terms.first = terms.first.max(unhurried_rest_ms(cluster));
        }
        let (rest, length, until) = self.running(subject, terms, now)?;
        let time = words::duration(length);
        let (cause, remedy) = match rest.cause.as_str() {
            "" => (
                "its removal failed",
                "Read its ScaleDownFailed event, and remove the cause.",
            ),
            cause => (
                cause,
                "To keep it for longer, pause removals or protect the node.",
            ),
        };
        let message = format!("{cause}, so it rests for {time}");
        let reason = Reason::new(ReasonCode::CoolingDown, message)
            .with_remedy(remedy)
            .with_number("failures", rest.strikes);
        Some(reason.until(until))
    }

    /// Checks that the replacement with this key does not rest.
    pub(crate) fn check_move(&self, cluster: &Cluster, key: u64, now: i64) -> Result<(), Veto> {
        let subject = Subject::Move(key);
        let Some((rest, _, until)) = self.running(subject, subject.terms(cluster), now) else {
            return Ok(());
        };
        let message = match rest.cause.as_str() {
            "" => "that was tried, and a pod found no room".into(),
            cause => format!("that was tried, and given up: {cause}"),
        };
        let remedy = "It is judged again sooner if the node's pods change.";
        let reason = Reason::new(ReasonCode::NoRoomElsewhere, message).with_remedy(remedy);
        Err(reason.until(until).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_bound_the_oldest_rests_give_way() {
        let (cluster, mut memory) = (Cluster::default(), Memory::default());
        let last = MOST_RESTS as u64 + 9;
        for key in 0..=last {
            memory.strike(&cluster, Subject::Move(key), Strike::new(key as i64, ""));
        }
        let rests = |key| memory.check_move(&cluster, key, last as i64).is_err();
        assert_eq!([9, 10, last].map(rests), [false, true, true]);
    }
}
