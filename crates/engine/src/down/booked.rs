//! Which drains a ProvisioningRequest holds back.
//!
//! The scheduler knows of no booking, and likes a request's node, which is the emptiest. If the
//! request then has nowhere else to go, its room is bought again and the pod is moved again, for as
//! long as the booking lasts.

use std::collections::BTreeMap;

use plimsoll_proto::PodRow;
use plimsoll_proto::v1::{CapacityRequest, Reason, ReasonCode};
use rustc_hash::FxHashMap;

use super::candidate::Candidate;
use crate::place::{Basics, Claimant, HostId, KindId, Misfit, Placement, within};
use crate::scene::{Demand, Packer};
use crate::undo::Undo;

/// By each candidate's group and its place there.
#[derive(Default)]
pub(super) struct Holds<'a>(FxHashMap<(usize, usize), &'a CapacityRequest>);

/// A host with booked room that no other could give.
struct Scarce<'a> {
    host: HostId,
    room: Basics,
    request: &'a CapacityRequest,
}

impl<'a> Holds<'a> {
    /// `staying` are the hosts that are not unneeded.
    pub(super) fn find(
        placement: &mut Placement<'a>,
        booked: &[Demand<'a>],
        staying: &[HostId],
        candidates: &[Candidate],
    ) -> Self {
        let scarce = scarce_room(placement, booked, staying);
        if scarce.is_empty() {
            return Self::default();
        }
        let mut threats = FxHashMap::default();
        let mut threatened_by = |pod: &&PodRow| {
            let kind = placement.kind_of(pod)?;
            *threats
                .entry(placement.first_alike(kind))
                .or_insert_with(|| {
                    let taken = scarce.iter().find(|x| could_take(placement, kind, x));
                    taken.map(|x| x.request)
                })
        };
        let held = (candidates.iter().filter(|x| !x.skips_timers())).filter_map(|x| {
            Some((
                (x.group, x.index),
                x.pods.iter().find_map(&mut threatened_by)?,
            ))
        });
        Self(held.collect())
    }

    pub(super) fn on(&self, candidate: &Candidate) -> Option<Reason> {
        let id = &self.0.get(&(candidate.group, candidate.index))?.id;
        let message =
            format!("its pods could take room that is booked for ProvisioningRequest {id}");
        let remedy = "It ends when the request's pods arrive, or its booking ends.";
        let reason = Reason::new(ReasonCode::RoomReserved, message).with_remedy(remedy);
        Some(reason.with_name("request", id))
    }
}

fn scarce_room<'a>(
    placement: &mut Placement<'a>,
    booked: &[Demand<'a>],
    staying: &[HostId],
) -> Vec<Scarce<'a>> {
    let mut requests = BTreeMap::new();
    for demand in booked {
        if let Some(Claimant::Booking(request)) = demand.claimants.first()
            && !has_spare_room(placement, demand, staying)
            // A namespace must not hold others' drains by being too costly to judge.
            && placement.serve(demand.kind)
        {
            requests.extend(demand.homes.iter().map(|host| (*host, *request)));
        }
    }
    let scarce = requests.into_iter().map(|(host, request)| Scarce {
        host,
        room: placement.unreserved_room(host),
        request,
    });
    scarce.collect()
}

/// Whether the pods that it has on any one host would also fit elsewhere.
fn has_spare_room<'a>(
    placement: &mut Placement<'a>,
    demand: &Demand<'a>,
    hosts: &[HostId],
) -> bool {
    let mut counts: FxHashMap<HostId, usize> = FxHashMap::default();
    (demand.homes.iter()).for_each(|host| *counts.entry(*host).or_default() += 1);
    let most = counts.into_values().max().unwrap_or(0);
    let mut packer = Packer::new(vec![Demand::of_kind(
        demand.kind,
        demand.claimants[..most].into(),
    )]);
    placement.trial(|placement| packer.fill_all(placement, hosts));
    packer.is_done()
}

fn could_take(placement: &mut Placement, kind: KindId, scarce: &Scarce) -> bool {
    within(&placement.kind(kind).basics, &scarce.room)
        && matches!(
            placement.admits(kind, scarce.host),
            Ok(()) | Err(Misfit::OverShare)
        )
}
