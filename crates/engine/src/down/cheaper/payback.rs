//! A move must save more, for as long as its saving is likely to last, than it costs to make.

use plimsoll_proto::rules::{Veto, worth_of};
use plimsoll_proto::v1::{Reason, ReasonCode};
use plimsoll_proto::words::duration;

use super::window::Move;
use crate::memory::{Prospect, Tide};
use crate::round::Round;

/// In unneeded times: for how long old and new nodes are both paid, and for how long an average pod
/// could run for what an eviction is taken to cost while demand is restless.
const OVERLAP: f64 = 0.5;
const EVICTION: f64 = 5.0;

/// Notes the level of demand in the memory.
pub(crate) fn watch_demand(round: &mut Round) {
    let (cluster, earlier) = (round.cluster, round.memory.tide.take());
    let policy = cluster.scale_down_policy();
    if !policy.consolidate {
        return;
    }
    let bound = round.summaries.values().map(|x| x.occupants.requests);
    let level = bound.map(|[cpu, memory, _, gpus]| worth_of(cpu, memory, gpus));
    let level = level.fold(0, i64::saturating_add);
    let mut tide = earlier.unwrap_or_else(|| Tide::starting_at(level));
    // Our own evictions and surges are no change of demand.
    if !round.operations.iter().any(|x| x.is_removal()) {
        tide.note(level, round.now, policy.unneeded_time_ms);
    }
    round.memory.tide = Some(tide);
}

#[derive(Clone, Copy)]
pub(super) struct Payback {
    prospect: Option<Prospect>,
    overlap_ms: f64,
    /// What an eviction is taken to cost, in the price of an hour times milliseconds.
    per_eviction: f64,
}

impl Payback {
    /// `pod_price` is what an average pod costs in an hour.
    pub(super) fn new(round: &Round, pod_price: i64) -> Self {
        let unit = round.cluster.scale_down_policy().unneeded_time_ms;
        let prospect = prospect(round);
        let is_restless = prospect.is_some_and(|x| x.is_restless);
        Self {
            prospect,
            overlap_ms: unit as f64 * OVERLAP,
            per_eviction: f64::from(is_restless) * pod_price as f64 * unit as f64 * EVICTION,
        }
    }

    /// The most that the new nodes may cost in an hour.
    pub(super) fn most_to_pay(&self, old_price: i64, evictions: usize) -> i64 {
        let Some(Prospect {
            lasts_ms,
            is_quick_wave,
            ..
        }) = self.prospect
        else {
            return old_price;
        };
        let gain = old_price as f64 * lasts_ms as f64 - self.per_eviction * evictions as f64;
        let most = (gain / (lasts_ms as f64 + self.overlap_ms)).floor() as i64;
        if is_quick_wave { most.min(0) } else { most }
    }

    pub(super) fn check(&self, step: &Move) -> Result<(), Veto> {
        let pays = step.old_price - step.saving <= self.most_to_pay(step.old_price, step.evictions);
        let reason = Reason::new(ReasonCode::NothingCheaper, "that would not pay back");
        match self.prospect.filter(|_| !pays) {
            Some(prospect) => Err(for_now(reason, prospect).into()),
            None => Ok(()),
        }
    }

    /// As it will be once demand has come to rest. `None` if it has.
    pub(super) fn at_rest(mut self) -> Option<Self> {
        self.prospect.take().map(|_| self)
    }

    /// For a search that has found nothing, but would have if demand were at rest.
    pub(super) fn qualify(&self, mut nothing_found: Reason) -> Reason {
        let Some(prospect) = self.prospect else {
            return nothing_found;
        };
        nothing_found.message += " that would pay back";
        for_now(nothing_found, prospect)
    }
}

fn for_now(
    mut reason: Reason,
    Prospect {
        lasts_ms, until, ..
    }: Prospect,
) -> Reason {
    let time = duration(lasts_ms);
    reason.message +=
        &format!(", since demand moves, and a saving is likely to last for only {time}");
    let reason = reason.with_remedy("It is judged again once demand has been steady for longer.");
    reason.with_number("lasts_ms", lasts_ms).until(until)
}

pub(super) fn prospect(round: &Round) -> Option<Prospect> {
    let unit = round.cluster.scale_down_policy().unneeded_time_ms;
    let grew_at = round.memory.groups.values().filter_map(|x| x.grew_at).max();
    round.memory.tide?.prospect(round.now, unit, grew_at)
}
