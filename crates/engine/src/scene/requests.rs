//! The room that ProvisioningRequests hold. Both decisions pack it alike: after real pods, to which the
//! scheduler would give it, and before buffers.

use plimsoll_proto::rules::unconsumed;
use plimsoll_proto::v1::CapacityRequest;

use super::{Demand, Packer, Scene};
use crate::memory::request_key;
use crate::place::{Claimant, never_placed};
use crate::round::Round;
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
    /// Puts its pods on the nodes that exist, and then on those that are promised.
    pub(crate) fn book(&self, scene: &mut Scene<'a>) -> Packer<'a> {
        let mut demands = Vec::new();
        for (set, &pods) in self.request.pod_sets.iter().zip(&self.pods) {
            let pod = set.pod.as_ref().filter(|pod| never_placed(pod).is_none());
            let kind = pod.and_then(|pod| scene.placement.kind_of_shape(pod.id));
            scene
                .placement
                .work
                .charge(pods.saturating_add(scene.origins.len() * CHECK));
            if let Some(kind) = kind.filter(|_| !scene.placement.work.is_exhausted()) {
                let claimants = vec![Claimant::Booking(self.request); pods];
                demands.push(Demand {
                    kind,
                    claimants,
                    ..Demand::default()
                });
            }
        }
        let mut packer = Packer::new(demands);
        for existing in [true, false] {
            let hosts = scene.open_hosts(existing);
            packer.fill_promised(&mut scene.placement, &hosts);
        }
        packer
    }
}

/// Whether a request holds room that its pods have not taken, and would buy it again if others did.
pub(crate) fn is_room_awaited(round: &mut Round) -> bool {
    open(round).iter().any(|gang| {
        gang.stage <= Stage::Holding && gang.request.may_grow && gang.pods.iter().any(|x| *x > 0)
    })
}

pub(crate) fn reserve<'r: 'a, 'a>(round: &mut Round<'r>, scene: &mut Scene<'a>) {
    for gang in open(round).iter().filter(|x| x.stage <= Stage::Holding) {
        gang.book(scene);
    }
}
