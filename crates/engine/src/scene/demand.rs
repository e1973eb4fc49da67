//! What waits for room, sorted into demands that are placed alike.

use std::cmp::Reverse;

use plimsoll_proto::PodRow;
use rustc_hash::FxHashMap;

use crate::place::{Claimant, HostId, KindId, Placement};

#[derive(Clone, Default)]
pub(crate) struct Demand<'a> {
    pub kind: KindId,
    /// Oldest first.
    pub claimants: Vec<Claimant<'a>>,
    /// The hosts of the first claimants.
    pub homes: Vec<HostId>,
    /// How many groups could take a claimant. Demands with the least choice go first.
    pub choices: usize,
    /// Hosts that may take one once more pods are placed elsewhere.
    pub(super) stalled_on: Vec<HostId>,
    /// The lowest of the placement's levels at which one of those hosts was tried.
    pub(super) levels: Vec<i64>,
}

impl<'a> Demand<'a> {
    pub(crate) fn of_kind(kind: KindId, claimants: Vec<Claimant<'a>>) -> Self {
        Self {
            kind,
            claimants,
            ..Self::default()
        }
    }

    /// Sorts claims into demands: the highest priority first, then the oldest.
    pub(crate) fn gather(
        placement: &Placement,
        claims: impl IntoIterator<Item = (KindId, Claimant<'a>)>,
    ) -> Vec<Self> {
        let mut demands: Vec<Self> = Vec::new();
        let mut places = FxHashMap::default();
        for (kind, claimant) in claims {
            let key = (kind, claimant.attachments().len());
            let place = *places.entry(key).or_insert(demands.len());
            if place == demands.len() {
                demands.push(Self {
                    kind,
                    ..Self::default()
                });
            }
            demands[place].claimants.push(claimant);
        }
        for demand in &mut demands {
            demand.claimants.sort_by_key(|x| x.created_unix_ms());
        }
        demands.sort_by_key(|demand| {
            let oldest = demand.next().map(Claimant::created_unix_ms);
            (Reverse(placement.kind(demand.kind).shape.priority), oldest)
        });
        demands
    }

    /// As [`Self::gather`]. A pod whose shape is not known is left out.
    pub(crate) fn of_pods(
        placement: &Placement,
        pods: impl IntoIterator<Item = &'a PodRow>,
    ) -> Vec<Self> {
        let claim = |pod| Some((placement.kind_of(pod)?, Claimant::Pod(pod)));
        Self::gather(placement, pods.into_iter().filter_map(claim))
    }

    /// The first claimant that has no host.
    pub(crate) fn next(&self) -> Option<Claimant<'a>> {
        self.claimants.get(self.homes.len()).copied()
    }

    /// The real pods that have a host, each with it.
    pub(crate) fn placed_pods(&self) -> impl Iterator<Item = (&'a PodRow, HostId)> {
        let placed = self.claimants.iter().zip(&self.homes);
        placed.filter_map(|(claimant, host)| Some((claimant.pod()?, *host)))
    }

    /// The real pods that have none.
    pub(crate) fn unplaced_pods(&self) -> impl Iterator<Item = &'a PodRow> {
        let unplaced = self.claimants.iter().skip(self.homes.len());
        unplaced.filter_map(|claimant| claimant.pod())
    }
}
