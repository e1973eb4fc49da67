//! The room that CapacityBuffers keep. Both decisions pack it alike, after all real pods, so that
//! scale-down frees no node that scale-up would buy again.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Ledger, Shares, is_expendable, namespace_of};
use plimsoll_proto::v1::{Buffer, Group};
use rustc_hash::FxHashSet;

use super::{Demand, Packer, Scene};
use crate::place::{Claimant, HostId, never_placed};
use crate::round::Round;
use crate::survey::Survey;

/// The pods that the namespaces' buffers share.
const MOST_PLACES: u64 = 100_000;

/// The buffers that ask for room, each with the number of pods that its namespace's share allows.
pub(crate) fn allotted(cluster: &Cluster) -> impl Iterator<Item = (&Buffer, usize)> {
    let has_effect = |buffer: &&Buffer| {
        let pod = (buffer.pod.as_ref()).filter(|_| cluster.policy().keeps_buffers);
        buffer.replicas > 0
            && pod.is_some_and(|pod| !is_expendable(cluster, pod) && never_placed(pod).is_none())
    };
    let buffers = cluster.buffers().values().filter(has_effect);
    buffers.scan(Shares::new(MOST_PLACES), |places, buffer| {
        let namespace = namespace_of(&buffer.id);
        let pods = places.room(&namespace).min(buffer.replicas as u64);
        places.charge(&namespace, pods);
        Some((buffer, pods as usize))
    })
}

/// Those for which any room is kept.
pub(crate) fn wanted(cluster: &Cluster) -> impl Iterator<Item = (&Buffer, usize)> {
    allotted(cluster).filter(|(_, pods)| *pods > 0)
}

/// Whether a pod or a request waits for limits that the group's nodes all count toward. To yield for fewer
/// would not serve it, and the room would be bought again.
pub(crate) fn must_yield(round: &Round, ledger: &Ledger, group: &Group) -> bool {
    let counts = |id: &str| ledger.counts_toward(group, id);
    (round.memory.starving_limits.iter()).any(|ids| ids.split_terminator(',').all(counts))
}

/// Fills the nodes that exist. The packer has one demand for each of [`wanted`].
pub(crate) fn reserve<'a>(
    round: &Round,
    survey: &Survey,
    ledger: &Ledger,
    scene: &mut Scene<'a>,
) -> Packer<'a> {
    let demand = |(buffer, pods): (&Buffer, usize)| Demand {
        kind: (buffer.pod.as_ref())
            .and_then(|x| scene.placement.kind_of_shape(x.id))
            .unwrap_or_default(),
        claimants: vec![Claimant::Placeholder; pods],
        ..Demand::default()
    };
    let mut packer = Packer::new(wanted(round.cluster).map(demand).collect());
    if packer.is_done() {
        return packer;
    }
    let yielding = yielding_hosts(round, survey, ledger, scene);
    let mut hosts = scene.fullest_first(survey);
    hosts.retain(|host| !yielding.contains(host));
    packer.fill_all(&mut scene.placement, &hosts);
    packer
}

/// The hosts on which no room is kept, because they [`must_yield`].
pub(crate) fn yielding_hosts(
    round: &Round,
    survey: &Survey,
    ledger: &Ledger,
    scene: &Scene,
) -> FxHashSet<HostId> {
    let groups = survey.groups.iter().zip(&scene.member_hosts);
    let yielding =
        groups.filter(|(view, _)| view.may_shrink() && must_yield(round, ledger, view.group));
    yielding
        .flat_map(|(_, hosts)| hosts)
        .flatten()
        .copied()
        .collect()
}
