//! Buys the room that CapacityBuffers lack, with what real pods have left, and gives each its reason.

use std::collections::BTreeSet;

use plimsoll_proto::rules::{Ledger, is_expendable, namespace_of, over_share};
use plimsoll_proto::v1::{Buffer, Reason, ReasonCode, SubjectKind};

use super::explain::Explainer;
use crate::buy::{self, Market};
use crate::place::never_placed;
use crate::round::{Round, count};
use crate::scene::{Origin, Scene, buffers};
use crate::survey::Survey;
use crate::undo::Undo;

/// How many limits that keep pods or requests waiting are remembered.
const MOST_STARVING: usize = 64;

/// For each of these groups that other nodes crowd out: the quotas and limits on GPUs that they fill.
pub(super) fn starving_limits(market: &Market, groups: &BTreeSet<String>) -> Vec<String> {
    let limited =
        (market.offers.iter()).filter(|x| x.barred.is_none() && groups.contains(&x.view.group.id));
    let crowded = limited
        .take(MOST_STARVING)
        .filter_map(|x| market.ledger().crowding(x.view.group));
    crowded.map(|limits| limits.join(",")).collect()
}

/// Has the buffers yield under these limits too.
pub(super) fn yield_under(round: &mut Round, more: Vec<String>) {
    let limits = &mut round.memory.starving_limits;
    limits.extend(more);
    limits.sort_unstable();
    limits.dedup();
    limits.truncate(MOST_STARVING);
}

/// Whether pods are being moved, and the buffers have their room until those land. Where they land
/// is the scheduler's choice, so a purchase now would rest on a guess. Call it before any pod is placed.
pub(super) fn can_await_drains(
    round: &Round,
    (survey, ledger): (&Survey, &Ledger),
    scene: &mut Scene,
) -> bool {
    if scene.displaced.is_empty() && !round.operations.iter().any(|x| x.is_removal()) {
        return false;
    }
    scene.trial(|scene| {
        // A surge leaves a pod that is shutting down beside the one that stays.
        for (view, hosts) in survey.groups.iter().zip(&scene.member_hosts) {
            for (member, host) in view.members.iter().zip(hosts) {
                if let Some(host) = host.filter(|_| member.summary.load.has_terminating_pods) {
                    (scene.placement).lift(host, |pod| pod.gone_by_unix_ms().is_some());
                }
            }
        }
        let (mut packer, promised) = (
            buffers::reserve(round, survey, ledger, scene),
            scene.open_hosts(false),
        );
        packer.fill_promised(&mut scene.placement, &promised);
        packer.is_done()
    })
}

pub(super) fn serve(
    round: &mut Round,
    (survey, ledger): (&Survey, &Ledger),
    market: &mut Market,
    scene: &mut Scene,
    explainer: &mut Explainer,
    awaits_drains: bool,
) {
    let mut packer = buffers::reserve(round, survey, ledger, scene);
    for offer in &mut market.offers {
        if buffers::must_yield(round, ledger, offer.view.group) {
            let message = format!(
                "a pod or a request waits for the limit that {} counts toward",
                offer.view.group.name
            );
            offer.barred = Some(
                Reason::new(ReasonCode::RoomReserved, message).with_remedy("Raise that limit."),
            );
        } else if awaits_drains {
            let reason = Reason::new(
                ReasonCode::RoomReserved,
                "pods that are being moved may take the room",
            );
            offer.barred = Some(reason.with_remedy("What they do take is bought again."));
        }
    }
    let suits = market.suitability(scene, &mut packer.demands);
    let promised = scene.open_hosts(false);
    packer.fill_promised(&mut scene.placement, &promised);
    buy::for_leftovers(market, scene, &mut packer, &suits);
    if market.note_spare_room(scene, &packer) {
        let is_bought = |host: &usize| matches!(scene.origins[*host], Origin::Planned(_));
        let short = (packer.demands.iter()).filter(|x| x.homes.iter().any(is_bought));
        let short = Vec::from_iter(short.map(|x| scene.placement.kind(x.kind).shape));
        (round.memory).note_purchase_for_buffers(round.cluster, &short, round.now);
    }
    for (index, ((buffer, pods), demand)) in buffers::wanted(round.cluster)
        .zip(&packer.demands)
        .enumerate()
    {
        let (all, farthest) = (
            count(pods, "pod"),
            demand.homes.iter().map(|x| scene.origins[*x]).max(),
        );
        let reason = match (demand.next(), farthest) {
            (Some(pod), _) => {
                let why =
                    explainer.left_over(market, scene, demand.kind, pod, |x| suits.holds(x, index));
                let message = format!(
                    "there is room for {} of {all}, and {}",
                    demand.homes.len(),
                    why.message
                );
                Reason { message, ..why }
            }
            (None, _) if pods < buffer.replicas as usize => out_of_places(buffer, pods),
            (None, Some(Origin::Planned(_))) => Reason::new(
                ReasonCode::ScalingUp,
                format!("nodes are being added to make room for {all}"),
            ),
            (None, Some(Origin::Arriving(_))) => Reason::new(
                ReasonCode::NodeOnItsWay,
                format!("the room for {all} is on its way"),
            ),
            (None, _) => Reason::new(
                ReasonCode::FitsExistingNode,
                format!("there is room for {all}"),
            ),
        };
        round
            .answer
            .explain(SubjectKind::Buffer, [&buffer.id], reason);
    }
}

fn out_of_places(buffer: &Buffer, pods: usize) -> Reason {
    let why = over_share(
        namespace_of(&buffer.id),
        "the pods that buffers may ask for",
    );
    let message = format!(
        "room is kept for {}, since {}",
        count(pods, "pod"),
        why.message
    );
    Reason { message, ..why }
}

/// Gives their reason to the buffers that keep no room.
pub(super) fn explain_void(round: &mut Round) {
    let cluster = round.cluster;
    let why = |buffer: &Buffer| match &buffer.pod {
        None => Some(
            Reason::new(
                ReasonCode::Unplaceable,
                format!("it is in error: {}", buffer.invalid),
            )
            .with_remedy("Correct the buffer."),
        ),
        _ if !cluster.policy().keeps_buffers => Some(
            Reason::new(ReasonCode::Halted, "no room is kept for buffers")
                .with_remedy("Set --capacity-buffer-pod-injection-enabled."),
        ),
        _ if buffer.replicas <= 0 => Some(Reason::new(
            ReasonCode::FitsExistingNode,
            "it asks for no pod",
        )),
        Some(pod) if is_expendable(cluster, pod) => Some(super::triage::expendable(cluster, pod)),
        Some(pod) => never_placed(pod),
    };
    for buffer in cluster.buffers().values() {
        if let Some(reason) = why(buffer) {
            round
                .answer
                .explain(SubjectKind::Buffer, [&buffer.id], reason);
        }
    }
    for (buffer, pods) in buffers::allotted(cluster).filter(|(_, pods)| *pods == 0) {
        let reason = out_of_places(buffer, pods);
        (round.answer).explain(SubjectKind::Buffer, [&buffer.id], reason);
    }
}
