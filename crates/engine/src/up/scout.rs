//! Buys one node of a group whose devices are not known, to learn whether they serve a claim.

use plimsoll_proto::v1::{Reason, ReasonCode};

use crate::buy::Market;
use crate::place::{Claimant, KindId, Misfit};
use crate::scene::{Origin, Scene};
use crate::survey::Member;
use crate::undo::Undo;
use crate::work::CHECK;

/// For a pod that no group is known to take. Gives its reason, if it has such a node to wait for.
pub(super) fn scout(
    market: &mut Market,
    scene: &mut Scene,
    kind: KindId,
    pod: Claimant,
) -> Option<Reason> {
    let shape = Some(scene.placement.kind(kind).shape).filter(|x| !x.claims.is_empty())?;
    scene.placement.work.charge(market.offers.len() * CHECK);
    let lacks_only_devices = |group: &usize| {
        market.offers[*group].view.may_have_devices_for(shape)
            && scene.trial(|scene| {
                let host = scene.open(Origin::Planned(*group));
                host.is_some_and(|x| {
                    scene.placement.check_alone(kind, pod, x) == Err(Misfit::Devices)
                        && scene.placement.finds_no_match(kind, x)
                })
            })
    };
    let groups = Vec::from_iter((0..market.offers.len()).filter(lacks_only_devices));
    // One at a time: the first may serve the pod, and tells of its twins.
    let is_awaited = |group: &&usize| {
        let offer = &market.offers[**group];
        let is_starting =
            |x: &Member| x.is_coming() || x.young && !x.leaving && !x.summary.runs_workload;
        market.size(**group) > offer.from
            || offer.view.coming > 0
            || offer.view.members.iter().any(is_starting)
    };
    let group = match groups.iter().find(is_awaited) {
        Some(group) => *group,
        None => {
            let open = groups.iter().filter(|x| market.headroom(**x).nodes > 0);
            let view = |group: &&usize| market.offers[**group].view;
            let group = *open.min_by_key(|x| {
                (
                    view(x).supply.failed_at(),
                    view(x).price.map(|x| x.hourly_micros),
                )
            })?;
            market.buy_scout(group);
            group
        }
    };
    let (code, words) = match market.size(group) > market.offers[group].from {
        true => (ReasonCode::ScalingUp, "is being added"),
        false => (ReasonCode::NodeOnItsWay, "is on its way"),
    };
    let group = market.offers[group].view.group;
    let message = format!(
        "the devices of {} are not known, and a node {words} that will tell",
        group.name
    );
    Some(Reason::new(code, message).with_name("group", &group.id))
}
