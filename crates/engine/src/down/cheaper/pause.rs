//! A search of a large cluster takes long, and pods there never stop changing. So its findings are
//! kept in the memory, and stand for half the unneeded time. A move is asked for only by a new search.

use std::collections::BTreeSet;

use plimsoll_proto::rules::GroupPolicy;
use prost::Message;

use super::{Consolidation, WINDOW};
use crate::digest::digest;
use crate::down::select::Standing;
use crate::memory::{LastSearch, SearchedNode};
use crate::round::Round;

/// Smaller clusters are searched whole in every decision.
pub(super) const MOST_WITHOUT_A_PAUSE: usize = 2 * WINDOW;

pub(super) fn length_ms(round: &Round) -> i64 {
    let of_groups = round
        .cluster
        .groups()
        .values()
        .filter(|group| group.bounds.is_some());
    let times = of_groups.map(|x| GroupPolicy::of(round.cluster, Some(x)).unneeded_time_ms);
    times.min().unwrap_or(0) / 2
}

/// The settings, the prices, and the replacements in flight.
fn inputs_digest(round: &Round) -> u64 {
    let pursued = round.replacements.iter().filter(|x| x.is_pursued());
    let prices = round
        .cluster
        .groups()
        .values()
        .map(|x| digest(format!("{} {:?}", x.id, x.hourly_price_micros)));
    let parts = pursued.map(|x| digest(&x.id)).chain(prices);
    parts.fold(digest(round.cluster.policy().encode_to_vec()), |a, b| a ^ b)
}

impl Consolidation<'_, '_> {
    /// Gives the nodes what the last search found, unless it is time for another. `movable` are the
    /// candidates that may be in a move.
    pub(super) fn recall(
        &mut self,
        round: &mut Round,
        last: LastSearch,
        movable: &[usize],
    ) -> bool {
        // A search would look at a node before it is drained as underused.
        let is_unseen = |index: &usize| {
            matches!(self.standings[*index], Standing::Goes(_))
                && !last.nodes.contains_key(&self.candidates[*index].key)
        };
        let left = last.until.saturating_sub(round.now);
        if !(1..=length_ms(round)).contains(&left)
            || last.inputs_digest != inputs_digest(round)
            || movable.iter().any(is_unseen)
        {
            return false;
        }
        let spares = (0..self.candidates.len()).filter(|x| self.is_spare(*x));
        for index in Vec::from_iter(movable.iter().copied().chain(spares)) {
            let candidate = &self.candidates[index];
            let Some(searched) = last.nodes.get(&candidate.key) else {
                continue;
            };
            if let Some(reason) = searched.reason.clone().map(Box::new) {
                self.standings[index] = if searched.waits {
                    Standing::Waits(reason)
                } else {
                    Standing::Stays(reason)
                };
            }
            if searched.is_timed {
                (round.memory.unneeded_since)
                    .insert(candidate.key, candidate.since.unwrap_or(round.now));
            }
            if searched.stays {
                round
                    .answer
                    .unneeded_nodes
                    .retain(|node| *node != candidate.member.machine.node);
            }
        }
        round.answer.wake_at(last.until);
        round.memory.last_search = Some(last);
        true
    }

    /// `seen` are the candidates that the search has looked at, and `stay` as in its findings.
    pub(super) fn remember(&self, round: &mut Round, seen: BTreeSet<usize>, stay: &[String]) {
        let mut until = round.now.saturating_add(length_ms(round));
        let searched = |index: usize| {
            let candidate = &self.candidates[index];
            let (reason, waits) = match &self.standings[index] {
                Standing::Goes(_) => (None, false),
                Standing::Waits(reason) => (Some((**reason).clone()), true),
                Standing::Stays(reason) => (Some((**reason).clone()), false),
            };
            let ends = reason.as_ref().and_then(|x| x.until_unix_ms);
            until = ends
                .filter(|x| *x > round.now)
                .map_or(until, |x| x.min(until));
            let searched = SearchedNode {
                reason,
                waits,
                is_timed: round.memory.unneeded_since.contains_key(&candidate.key),
                stays: stay.contains(&candidate.member.machine.node),
            };
            (candidate.key, searched)
        };
        let nodes = seen.into_iter().map(searched).collect();
        round.memory.last_search = Some(LastSearch {
            until,
            inputs_digest: inputs_digest(round),
            nodes,
        });
    }
}
