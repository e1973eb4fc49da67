//! The room that CapacityBuffers keep. Both decisions pack it alike, after all real pods, so that
//! scale-down frees no node that scale-up would buy again.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Ledger, is_expendable, worth_of};
use plimsoll_proto::v1::{Buffer, Group};

use super::{Demand, Packer, Scene};
use crate::digest::digest;
use crate::place::{Claimant, HostId, never_placed};
use crate::round::Round;
use crate::survey::Survey;

/// In all buffers together.
const MOST_PLACES: usize = 100_000;

/// The buffers for which room is kept, each with its number of pods.
pub(crate) fn wanted(cluster: &Cluster) -> impl Iterator<Item = (&Buffer, usize)> {
    let has_effect = |buffer: &&Buffer| {
        let pod = buffer
            .pod
            .as_ref()
            .filter(|_| cluster.policy().keeps_buffers);
        pod.is_some_and(|pod| !is_expendable(cluster, pod) && never_placed(pod).is_none())
    };
    let buffers = cluster.buffers().values().filter(has_effect);
    let counted = buffers.scan(MOST_PLACES, |left, buffer| {
        let pods = usize::try_from(buffer.replicas).unwrap_or(0).min(*left);
        *left -= pods;
        Some((buffer, pods))
    });
    counted.filter(|(_, pods)| *pods > 0)
}

/// Whether a real pod waits for limits that the group's nodes all count toward. To yield for fewer
/// would not serve the pod, and the room would be bought again.
pub(crate) fn must_yield(round: &Round, ledger: &Ledger, group: &Group) -> bool {
    let counts = |id: &str| (ledger.quotas().iter()).any(|x| x.quota.id == id && x.selects(group));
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
    let (mut may_go, mut yields) = (
        vec![false; scene.origins.len()],
        vec![false; scene.origins.len()],
    );
    for (view, hosts) in survey.groups.iter().zip(&scene.member_hosts) {
        let shrinks = view.group.bounds.is_some_and(|x| x.min < x.max);
        let must_yield = shrinks && must_yield(round, ledger, view.group);
        for host in hosts.iter().flatten() {
            (may_go[*host], yields[*host]) = (shrinks, must_yield);
        }
    }
    let mut hosts: Vec<HostId> = scene.open_hosts(true);
    hosts.retain(|host| !yields[*host]);
    // The fullest first, so that the emptiest are free to go.
    hosts.sort_by_cached_key(|host| {
        scene.placement.load(*host);
        let [cpu, memory, _] = *scene.placement.room(*host);
        let name = &scene.placement.site(*host).node.name;
        (may_go[*host], worth_of(cpu, memory, 0), digest(name))
    });
    packer.fill_all(&mut scene.placement, &hosts);
    packer
}
