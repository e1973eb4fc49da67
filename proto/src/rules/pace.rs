//! Whether the ScalingPolicies let a disruption start: their windows, counts and rates.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Calendar, Fate, Veto, fate, is_dead};
use crate::contract::v1::{
    Disruption, Machine, Operation, PolicyStatus, Reason, ReasonCode, ReplacementStage,
    ReplacementStatus, ScalingPolicy,
};
use crate::snapshot::Cluster;

pub const RATE_PERIOD_MS: i64 = 3_600_000;
/// The disruptions that the journal has room for, and so the most in an hour under all policies.
pub const MOST_DISRUPTIONS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Pace<'a> {
    cluster: &'a Cluster,
    now: i64,
    book: Rc<Book<'a>>,
    /// By policy.
    counts: Vec<Count>,
}

/// What no step changes.
#[derive(Debug, Default)]
struct Book<'a> {
    terms: Vec<Terms<'a>>,
    /// By group id: its policies' places, and when they next all allow disruptions.
    groups: FxHashMap<&'a str, (Vec<usize>, OnceCell<Option<i64>>)>,
    /// Up to this time, not all that counts toward a rate is known.
    blind_until: Option<i64>,
    recorded: usize,
}

#[derive(Debug)]
struct Terms<'a> {
    calendar: Calendar<'a>,
    is_open: bool,
    at_once: Option<i64>,
    /// The starts of the last hour, oldest first.
    starts: Vec<i64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Count {
    in_flight: i64,
    /// Those in flight that have no recorded start: steps of this plan, and replacements that wait.
    promised: i64,
}

impl<'a> Pace<'a> {
    /// With nothing in flight.
    pub fn new(cluster: &'a Cluster, disruptions: &[Disruption], now: i64) -> Self {
        let mut book = Book::default();
        for (place, policy) in cluster.scaling_policies().values().enumerate() {
            let calendar = Calendar::new(policy);
            book.terms.push(Terms {
                is_open: calendar.allows_disruptions(now),
                at_once: at_once(cluster, policy),
                starts: Vec::new(),
                calendar,
            });
            for group in &policy.groups {
                book.groups.entry(group).or_default().0.push(place);
            }
        }
        for Disruption {
            group,
            started_unix_ms,
        } in disruptions
        {
            let forgotten_at = started_unix_ms.saturating_add(RATE_PERIOD_MS);
            if forgotten_at <= now {
                continue;
            }
            book.recorded += 1;
            book.blind_until = book
                .blind_until
                .max(group.is_empty().then_some(forgotten_at));
            for place in book.groups.get(group.as_str()).iter().flat_map(|x| &x.0) {
                book.terms[*place].starts.push(*started_unix_ms);
            }
        }
        book.terms.iter_mut().for_each(|x| x.starts.sort_unstable());
        Self {
            cluster,
            now,
            counts: vec![Count::default(); book.terms.len()],
            book: Rc::new(book),
        }
    }

    /// Counts the drains under way, and keeps a turn for each replacement that waits for its nodes.
    pub fn with_work<'r>(
        mut self,
        operations: &[Operation],
        disruptions: &[Disruption],
        replacements: impl IntoIterator<Item = &'r ReplacementStatus>,
    ) -> Self {
        let (book, machines) = (Rc::clone(&self.book), self.cluster.machines());
        for operation in operations.iter().filter(|x| x.is_removal()) {
            // It counts until it ends, and not only until its pods have gone.
            let began_as_one = |x: &Disruption| {
                x.started_unix_ms == operation.started_unix_ms && x.group == operation.group
            };
            let places = book.places(&operation.group);
            if !places.is_empty()
                && (disruptions.iter().any(began_as_one)
                    || machines
                        .get(&operation.machine)
                        .is_some_and(|x| self.concerns(x)))
            {
                places.iter().for_each(|x| self.counts[*x].in_flight += 1);
            }
        }
        let waiting = (replacements.into_iter()).filter(|x| x.stage() == ReplacementStage::Waiting);
        for machine in waiting
            .flat_map(|x| &x.machines)
            .filter_map(|id| machines.get(id))
        {
            self.add(machine);
        }
        self
    }

    /// Whether the machine's drain would be a disruption, in a group that has a policy.
    pub fn concerns(&self, machine: &Machine) -> bool {
        let (cluster, now) = (self.cluster, self.now);
        let stays_put = |pod| fate(cluster, pod, now).is_ok_and(|fate| fate != Fate::Evicted);
        let is_empty = || cluster.pods_on(&machine.node).all(stays_put);
        !(self.book.places(&machine.group).is_empty()
            || is_dead(cluster, machine, now)
            || is_empty())
    }

    /// Checks that these machines' drains may start together, now.
    pub fn check(&self, machines: &[&Machine]) -> Result<(), Veto> {
        let mut wanted: Vec<usize> = Vec::new();
        for machine in machines.iter().filter(|x| self.concerns(x)) {
            self.check_windows(&machine.group)?;
            wanted.extend(self.book.places(&machine.group));
        }
        wanted.sort_unstable();
        (wanted.chunk_by(|a, b| a == b)).try_for_each(|same| {
            self.check_rate(same[0], same.len() as i64)?;
            self.check_count(same[0], same.len() as i64)
        })
    }

    /// Adds a drain that [`Self::check`] allowed.
    pub fn add(&mut self, machine: &Machine) {
        if self.concerns(machine) {
            for place in self.book.places(&machine.group) {
                self.counts[*place].in_flight += 1;
                self.counts[*place].promised += 1;
            }
        }
    }

    /// What each policy has in force, taken by itself.
    pub fn statuses(&self) -> Vec<PolicyStatus> {
        let status = |(place, terms): (usize, &Terms)| {
            let (calendar, now) = (&terms.calendar, self.now);
            let state = |at| {
                (
                    calendar.allows_disruptions(at),
                    Vec::from_iter(calendar.schedules(at)),
                )
            };
            let (is_open, schedules) = state(now);
            let opening =
                || Calendar::first(&[calendar], now, |at| calendar.allows_disruptions(at));
            let veto = match is_open {
                true => self
                    .check_rate(place, 1)
                    .and_then(|()| self.check_count(place, 1))
                    .err(),
                false => Some(closed(calendar, opening())),
            };
            let change = Calendar::first(&[calendar], now, |at| {
                state(at) != (is_open, schedules.clone())
            });
            PolicyStatus {
                id: calendar.policy.id.clone(),
                groups: calendar.policy.groups.len() as i32,
                next_change_unix_ms: change
                    .into_iter()
                    .chain(veto.as_ref().and_then(|x| x.until_unix_ms))
                    .min(),
                forbidden: veto.map(|x| x.message).unwrap_or_default(),
                min_replicas: schedules.iter().map(|x| x.min_replicas).max().unwrap_or(0),
                schedules: schedules.iter().map(|x| x.name.clone()).collect(),
                disruptions: terms.starts.len() as i32,
            }
        };
        self.book.terms.iter().enumerate().map(status).collect()
    }

    /// Checks that the windows of the group's policies allow disruptions now.
    pub fn check_windows(&self, group: &str) -> Result<(), Veto> {
        let Some((places, opening)) = self.book.groups.get(group) else {
            return Ok(());
        };
        let terms = || places.iter().map(|x| &self.book.terms[*x]);
        let shut = terms().filter(|x| !x.is_open).map(|x| &x.calendar);
        let Some(calendar) = shut.min_by_key(|x| x.fault().is_none()) else {
            return Ok(());
        };
        let opening = opening.get_or_init(|| {
            let all = Vec::from_iter(terms().map(|x| &x.calendar));
            let are_open = |at| all.iter().all(|x| x.allows_disruptions(at));
            calendar
                .fault()
                .is_none()
                .then(|| Calendar::first(&all, self.now, are_open))?
        });
        Err(closed(calendar, *opening))
    }

    fn check_rate(&self, place: usize, wanted: i64) -> Result<(), Veto> {
        let (
            Terms {
                calendar, starts, ..
            },
            book,
        ) = (&self.book.terms[place], &self.book);
        let Some(most) = calendar.policy.max_per_hour else {
            return Ok(());
        };
        let (promised, limit) = (self.counts[place].promised, format!("{most} in an hour"));
        let excess = starts.len() as i64 + promised + wanted - i64::from(most);
        let (why, until) = match book.blind_until {
            Some(end) => (
                format!("{limit}, and the record of the last hour was lost"),
                Some(end),
            ),
            None if excess > 0 => {
                let last_to_lapse = starts.get(excess as usize - 1);
                (
                    limit,
                    last_to_lapse.map(|at| at.saturating_add(RATE_PERIOD_MS)),
                )
            }
            None if book.recorded as i64 + wanted > MOST_DISRUPTIONS as i64 => (
                format!("{limit}, and the record of the last hour is full"),
                None,
            ),
            None => return Ok(()),
        };
        let next = until.map(|at| format!("; the next may start at {}", calendar.show(at)));
        let words = format!("limits drains to {why}{}", next.unwrap_or_default());
        let reason = veto(calendar, ReasonCode::Pace, &words, "Raise its maxPerHour.");
        Err(Reason {
            until_unix_ms: until,
            ..reason.with_number("max_per_hour", most)
        }
        .into())
    }

    fn check_count(&self, place: usize, wanted: i64) -> Result<(), Veto> {
        let Terms {
            calendar, at_once, ..
        } = &self.book.terms[place];
        let Some(most) = at_once.filter(|most| self.counts[place].in_flight + wanted > *most)
        else {
            return Ok(());
        };
        let words = format!("limits drains to {most} at once");
        let reason = veto(calendar, ReasonCode::Pace, &words, "Raise its maxAtOnce.");
        Err(reason.with_number("max_at_once", most).into())
    }
}

impl Book<'_> {
    fn places(&self, group: &str) -> &[usize] {
        self.groups.get(group).map_or(&[], |x| &x.0)
    }
}

fn at_once(cluster: &Cluster, policy: &ScalingPolicy) -> Option<i64> {
    let most = u64::try_from(policy.max_at_once?).unwrap_or(0);
    if !policy.max_at_once_is_percentage {
        return Some(most as i64);
    }
    let members = policy.groups.iter().flat_map(|id| cluster.members(id));
    let ready = members.filter(|x| !x.deleting && cluster.node_of(x).is_some_and(|x| x.ready));
    Some((ready.count() as u64 * most).div_ceil(100) as i64)
}

fn veto(calendar: &Calendar, code: ReasonCode, words: &str, remedy: &str) -> Reason {
    let id = &calendar.policy.id;
    Reason::new(code, format!("ScalingPolicy {id} {words}"))
        .with_remedy(remedy)
        .with_name("policy", id)
}

fn closed(calendar: &Calendar, opening: Option<i64>) -> Veto {
    let (words, remedy) = match (calendar.fault(), opening) {
        (Some(why), _) => (
            format!("forbids drains, since it is not understood: {why}"),
            "Correct the policy.",
        ),
        (None, Some(at)) => (
            format!(
                "forbids drains now; the next window opens at {}",
                calendar.show(at)
            ),
            "Wait for the window, or change the policy.",
        ),
        (None, None) => (
            "forbids drains now, and no window opens within a year".into(),
            "Change the windows of the group's policies.",
        ),
    };
    let reason = veto(calendar, ReasonCode::OutsideWindow, &words, remedy);
    Reason {
        until_unix_ms: opening,
        ..reason
    }
    .into()
}
