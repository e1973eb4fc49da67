//! The room that ProvisioningRequests hold. Both decisions pack it alike: after real pods, to which the
//! scheduler would give it, and before buffers.

use plimsoll_proto::rules::unconsumed;
use plimsoll_proto::v1::CapacityRequest;

use super::{Demand, Packer, Scene};
use crate::memory::request_key;
use crate::place::{Claimant, HostId, KindId, Placement, never_placed};
use crate::round::Round;
use crate::survey::Survey;
use crate::undo::Undo;
use crate::work::CHECK;

/// In the order in which requests are served.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Provisioned,
    /// Its room was found, or is on its way.
    Holding,
    Waiting,
    Failed,
}

pub(crate) struct Gang<'a> {
    pub request: &'a CapacityRequest,
    pub stage: Stage,
    /// By set: the pods that no consumer has stood in for.
    pub pods: Vec<usize>,
}

/// The requests that are in order and have time left, each stage oldest first.
pub(crate) fn open<'a>(round: &mut Round<'a>) -> Vec<Gang<'a>> {
    let (mut left, mut gangs) = (unconsumed(round.cluster), Vec::new());
    for request in round.cluster.requests().values() {
        round.answer.wake_at(request.ends_at());
        let stage = match round.memory.bookings.get(&request_key(request)) {
            _ if request.booked_until_unix_ms.is_some() => Stage::Provisioned,
            Some(booking) if booking.failed_at.is_some() => Stage::Failed,
            Some(_) => Stage::Holding,
            None => Stage::Waiting,
        };
        let pods = left.remove(request.id.as_str()).unwrap_or_default();
        let is_open = request.invalid.is_empty() && round.now < request.ends_at();
        gangs.extend(is_open.then_some(Gang {
            request,
            stage,
            pods,
        }));
    }
    gangs.sort_by_key(|gang| (gang.stage, gang.request.created_unix_ms));
    gangs
}

impl<'a> Gang<'a> {
    /// The kind of one of its pods, which tells who pays for its work.
    pub(crate) fn kind(&self, placement: &Placement) -> Option<KindId> {
        let mut pods = self.request.pod_sets.iter().flat_map(|set| &set.pod);
        placement.kind_of_shape(pods.next()?.id)
    }

    /// Puts its pods on these nodes that exist, and then on those that are promised. If they must share a
    /// domain, that is the first which holds them all, as for a scale-up, or else the one with room for most.
    pub(crate) fn book(&self, scene: &mut Scene<'a>, existing: &[HostId]) -> Packer<'a> {
        let footholds = self.footholds(scene, existing);
        let whole = footholds.iter().find_map(|foothold| {
            let attempt = scene.attempt(|scene| {
                let packer = self.book_around(scene, existing, Some(foothold.host));
                packer.is_done().then_some(packer).ok_or(())
            });
            attempt.ok()
        });
        whole
            .unwrap_or_else(|| self.book_around(scene, existing, footholds.first().map(|x| x.host)))
    }

    /// The first pod of the set that [stays together](Self::core) goes on `anchor`, and affinity takes the
    /// others after it.
    pub(crate) fn book_around(
        &self,
        scene: &mut Scene<'a>,
        existing: &[HostId],
        anchor: Option<HostId>,
    ) -> Packer<'a> {
        let mut demands = Vec::new();
        for (set, &pods) in self.request.pod_sets.iter().zip(&self.pods) {
            let pod = set.pod.as_ref().filter(|pod| never_placed(pod).is_none());
            let placement = &mut scene.placement;
            let kind = pod.and_then(|pod| placement.kind_of_shape(pod.id));
            if let Some(kind) = kind.filter(|kind| placement.cut_short(*kind).is_none()) {
                (placement.work).charge(pods.saturating_add(scene.origins.len() * CHECK));
                demands.push(Demand::of_kind(
                    kind,
                    vec![Claimant::Booking(self.request); pods],
                ));
            }
        }
        let core = self.core(&scene.placement).map(|x| x.kind);
        let core = demands.iter().position(|x| Some(x.kind) == core);
        let mut packer = Packer::new(demands);
        if let Some((demand, host)) = core.zip(anchor) {
            packer.place_one(&mut scene.placement, demand, host);
        }
        if !packer.is_done() {
            packer.fill_promised(&mut scene.placement, existing);
            let promised = scene.open_hosts(false);
            packer.fill_promised(&mut scene.placement, &promised);
        }
        packer
    }
}

/// Books what the requests hold. Gives the demands of those that would buy their room again if
/// others took it.
pub(crate) fn reserve<'r: 'a, 'a>(
    round: &mut Round<'r>,
    survey: &Survey,
    scene: &mut Scene<'a>,
) -> Vec<Demand<'a>> {
    let mut gangs = open(round);
    gangs.retain(|gang| gang.stage <= Stage::Holding);
    if gangs.is_empty() {
        return Vec::new();
    }
    let (existing, mut awaited) = (scene.fullest_first(survey), Vec::new());
    for gang in gangs {
        let demands = gang.book(scene, &existing).demands;
        awaited.extend(demands.into_iter().filter(|_| gang.request.may_grow));
    }
    awaited
}
