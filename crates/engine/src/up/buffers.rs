//! Buys the room that CapacityBuffers lack, with what real pods have left, and gives each its reason.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::rules::{Ledger, is_expendable, namespace_of, over_share};
use plimsoll_proto::v1::{Buffer, Node, Reason, ReasonCode, SubjectKind};
use plimsoll_proto::{Cluster, PodRow};

use super::explain::Explainer;
use super::idle_nodes::without_idle_nodes;
use crate::buy::{self, Market};
use crate::place::{HostId, never_placed};
use crate::round::{Round, count};
use crate::scene::{Demand, Origin, Packer, Scene, buffers};
use crate::survey::Survey;

/// How many limits that keep pods or requests waiting are remembered.
const MOST_STARVING: usize = 64;

/// For each of these groups that other nodes crowd out: the maximum, the quotas and the limits on GPUs that they fill.
pub(super) fn starving_limits(market: &Market, groups: &BTreeSet<String>) -> Vec<String> {
    let limited =
        (market.offers.iter()).filter(|x| x.barred.is_none() && groups.contains(&x.view.group.id));
    let crowded = limited
        .take(MOST_STARVING)
        .filter_map(|x| market.ledger().crowding(x.view.group));
    crowded.map(|limits| limits.join(",")).collect()
}

/// Has the buffers yield under the limits that hold back these groups, where that would let one grow.
pub(super) fn yield_to_pods(
    round: &mut Round,
    survey: &Survey,
    existing: &[HostId],
    (market, scene): (&mut Market, &mut Scene),
    limited: &BTreeSet<String>,
) {
    if limited.is_empty() {
        return;
    }
    let freed = |market: &mut Market, _: &mut Scene| {
        let groups = limited
            .iter()
            .filter_map(|id| market.cluster.groups().get(id));
        let freed = groups.filter(|group| market.ledger().headroom(group).nodes > 0);
        freed.map(|group| group.id.clone()).collect()
    };
    let freed = without_idle_nodes((survey, round.now), existing, (market, scene), freed);
    yield_under(round, starving_limits(market, &freed));
}

/// Has the buffers yield under these limits too.
pub(super) fn yield_under(round: &mut Round, more: Vec<String>) {
    let limits = &mut round.memory.starving_limits;
    limits.extend(more);
    limits.sort_unstable();
    limits.dedup();
    limits.truncate(MOST_STARVING);
}

/// Takes off the pods whose place is only a guess, or that will soon have gone: those that drains
/// are yet to move, and a single replica's further ones. What they do take in the end is bought then.
/// Tells whether one of the further ones has devices, which cannot be freed on paper.
fn lift_passing_pods(cluster: &Cluster, scene: &mut Scene, displaced: &Packer) -> bool {
    for (pod, host) in displaced.demands.iter().flat_map(Demand::placed_pods) {
        scene.placement.lift(host, |x| x.id == pod.id);
    }
    let further = further_pods(cluster);
    let nodes = BTreeSet::from_iter(further.values().map(|pod| pod.node()));
    for host in scene.open_hosts(true) {
        if nodes.contains(scene.placement.site(host).node.name.as_str()) {
            (scene.placement).lift(host, |pod| further.contains_key(pod.id.as_str()));
        }
    }
    let mut shapes = further.values().filter_map(|pod| cluster.shape(pod.shape));
    shapes.any(|shape| !shape.claims.is_empty())
}

/// By id: the bound pods that single replicas have beside the one that stays, as in a surge.
fn further_pods(cluster: &Cluster) -> BTreeMap<&str, &PodRow> {
    let mut further = BTreeMap::new();
    for id in cluster.single_replicas().keys() {
        let shapes = cluster.shapes_of(&format!("Deployment/{id}"));
        let homes = || shapes.iter().flat_map(|shape| cluster.homes_of(*shape));
        if homes().map(|(_, count)| count.all as usize).sum::<usize>() < 2 {
            continue;
        }
        let pods = homes().flat_map(|(node, _)| cluster.pods_on(node));
        let mut pods = Vec::from_iter(pods.filter(|pod| shapes.contains(&pod.shape)));
        pods.sort_by_key(|pod| {
            let is_closed = cluster.nodes().get(pod.node()).is_none_or(Node::is_closed);
            let is_leaving = is_closed || pod.gone_by_unix_ms().is_some();
            (is_leaving, !pod.ready, pod.created_unix_ms)
        });
        let stays = pods.first().map(|pod| &pod.id);
        let others = pods.iter().filter(|pod| Some(&pod.id) != stays);
        further.extend(others.map(|pod| (pod.id.as_str(), *pod)));
    }
    further
}

pub(super) fn serve(
    round: &mut Round,
    (survey, ledger): (&Survey, &Ledger),
    market: &mut Market,
    scene: &mut Scene,
    explainer: &mut Explainer,
    displaced: &Packer,
) {
    let awaits_devices = lift_passing_pods(round.cluster, scene, displaced);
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
        } else if awaits_devices {
            let reason = Reason::new(
                ReasonCode::RoomReserved,
                "a surge holds devices for a moment",
            );
            offer.barred = Some(reason.with_remedy("It is judged again once the surge has ended."));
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
