//! What an unneeded machine waits for.

use plimsoll_proto::v1::{Group, Machine, Reason, ReasonCode};
use plimsoll_proto::words::duration;

use super::booked::Holds;
use super::candidate::{Candidate, Wait};
use crate::memory::GroupRecord;
use crate::round::{Round, is_scale_up};

/// When each of [`EVENTS`] last ended.
type Events = [Option<i64>; 3];

/// What starts a delay, and the setting for it.
const EVENTS: [(&str, &str); 3] = [
    ("a scale-up", "delayAfterAdd (--scale-down-delay-after-add)"),
    (
        "a removal",
        "delayAfterDelete (--scale-down-delay-after-delete)",
    ),
    (
        "a failed removal",
        "delayAfterFailure (--scale-down-delay-after-failure)",
    ),
];

pub(super) struct Delays<'a> {
    /// In any group.
    latest: Events,
    pub booked: Holds<'a>,
}

fn events(record: &GroupRecord) -> Events {
    [record.grew_at, record.shrank_at, record.removal_failed_at]
}

impl<'a> Delays<'a> {
    pub(super) fn new(round: &Round, booked: Holds<'a>) -> Self {
        let all = round.memory.groups.values().map(events);
        let latest = all.fold([None; 3], |a: Events, b| {
            std::array::from_fn(|i| a[i].max(b[i]))
        });
        Self { latest, booked }
    }

    /// The timer that holds a candidate for longest, if one does. Its own began at `since`.
    pub(crate) fn hold(
        &self,
        round: &Round,
        candidate: &Candidate,
        since: Option<i64>,
    ) -> Option<Reason> {
        let mut timers = vec![resting(round, candidate)];
        let is_given_back =
            candidate.pods.is_empty() && round.memory.is_given_back(candidate.member.machine);
        if !(candidate.skips_timers() || is_given_back) {
            timers.extend(self.delays(round, candidate));
            timers.push(unneeded(round, candidate, since));
        }
        let last = timers
            .into_iter()
            .flatten()
            .max_by_key(|reason| reason.until_unix_ms);
        last.or_else(|| resizing(round, candidate))
            .or_else(|| self.booked.on(candidate))
    }

    fn delays(&self, round: &Round, candidate: &Candidate) -> [Option<Reason>; 3] {
        let policy = round.cluster.scale_down_policy();
        let events = match round.memory.groups.get(&candidate.view.group.id) {
            Some(record) if policy.delays_per_group => events(record),
            _ => self.latest,
        };
        let delays = [
            policy.delay_after_add_ms,
            policy.delay_after_delete_ms,
            policy.delay_after_failure_ms,
        ];
        std::array::from_fn(|index| {
            let (delay, (event, setting)) = (delays[index], EVENTS[index]);
            let until = events[index]?.saturating_add(delay);
            (delay > 0 && round.now < until).then(|| {
                let time = duration(delay);
                let message = format!("it is unneeded, but nothing goes for {time} after {event}");
                Reason::new(ReasonCode::CoolingDown, message)
                    .with_remedy(format!("Shorten {setting}."))
                    .with_number("delay_ms", delay)
                    .until(until)
            })
        })
    }
}

fn unneeded(round: &Round, candidate: &Candidate, since: Option<i64>) -> Option<Reason> {
    let Wait::Timer(timer) = candidate.method.wait else {
        return None;
    };
    let (time, setting) = timer(&candidate.view.policy);
    let until = since.unwrap_or(round.now).saturating_add(time);
    (round.now < until).then(|| {
        let message = format!("it has been unneeded for less than {}", duration(time));
        Reason::new(ReasonCode::WaitingUnneeded, message)
            .with_remedy(format!("Shorten {setting}."))
            .with_number("unneeded_time_ms", time)
            .until(until)
    })
}

/// The longer of the machine's rest and its group's, if one is running.
pub(crate) fn resting(round: &Round, candidate: &Candidate) -> Option<Reason> {
    rest_of(
        round,
        candidate.view.group,
        candidate.member.machine,
        candidate.skips_timers(),
    )
}

pub(crate) fn rest_of(
    round: &Round,
    group: &Group,
    machine: &Machine,
    is_urgent: bool,
) -> Option<Reason> {
    let (cluster, memory, now) = (round.cluster, &round.memory, round.now);
    let rests = [
        memory.rest_from_removal(cluster, &machine.id, is_urgent, now),
        memory.rest_from_shrinking(cluster, group, now),
    ];
    rests
        .into_iter()
        .flatten()
        .max_by_key(|reason| reason.until_unix_ms)
}

/// A resize in flight holds its own group, and starts the delay after a scale-up.
fn resizing(round: &Round, candidate: &Candidate) -> Option<Reason> {
    let policy = round.cluster.scale_down_policy();
    let is_delayed =
        !candidate.skips_timers() && policy.delay_after_add_ms > 0 && !policy.delays_per_group;
    let mut resizes = round.operations.iter().filter(|x| !x.is_removal());
    resizes.find(|x| x.group == candidate.view.group.id || is_delayed && is_scale_up(x))?;
    let reason = Reason::new(
        ReasonCode::CoolingDown,
        "it is unneeded, but a resize is in flight",
    );
    Some(reason.with_remedy("It ends when the resize, and the delay after it, do."))
}
