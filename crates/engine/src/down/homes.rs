//! Moves the pods of several nodes as the scheduler would, when they are evicted one at a time.

use std::cmp::Reverse;

use plimsoll_proto::rules::{
    Choice, Destination, forecast, pods_to_move, score_of_room, score_to_leave, surge_for, worth_of,
};
use plimsoll_proto::{Cluster, PodRow};

use super::suitable::Needs;
use crate::digest::digest;
use crate::place::{
    Basics, Claimant, HostId, KindId, Placement, Presence, Resident, belongs_to_node,
    never_replaced, within,
};
use crate::undo::Undo;
use crate::work::CHECK;

/// The scheduler prefers empty nodes, so those with less room than this many others are left out.
const MOST_HOMES: usize = 24;

#[derive(Clone, Copy)]
pub(crate) struct Mover<'a> {
    pub pod: &'a PodRow,
    pub kind: KindId,
    pub requests: Basics,
    pub(super) needs: Needs<'a>,
    pub is_dear_to_restart: bool,
    /// The same for pods that the scheduler spreads over hosts unasked.
    pub family: u64,
}

impl<'a> Mover<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        placement: &Placement,
        pod: &'a PodRow,
    ) -> Option<Self> {
        let kind = placement.kind_of(pod)?;
        let shape = placement.kind(kind).shape;
        let is_spread = shape.spread.is_empty() && !shape.is_a_jobs();
        Some(Self {
            pod,
            family: if is_spread {
                pod.shape
            } else {
                digest(&pod.id)
            },
            kind,
            requests: placement.kind(kind).basics,
            needs: (cluster.nodes().get(pod.node()))
                .map_or_else(Needs::default, |node| Needs::of(cluster, node, shape)),
            is_dear_to_restart: shape.is_dear_to_restart(),
        })
    }

    /// Whether the scheduler would put its successor on its own node, rather than on this host.
    fn would_return(&self, placement: &mut Placement, host: HostId) -> bool {
        let shape = placement.kind(self.kind).shape;
        score_to_leave(placement.cluster, self.pod, shape).is_some_and(|own| {
            placement.load(host);
            let room = placement.unreserved_room(host);
            let scoring = placement.cluster.policy().scoring();
            score_of_room(scoring, placement.size(host), &room, &self.requests) < own
        })
    }
}

/// The pods of these nodes, in the order of their eviction. `None` if one cannot be moved.
pub(crate) fn movers<'a>(
    cluster: &'a Cluster,
    placement: &Placement,
    nodes: &[&str],
    now: i64,
) -> Option<Vec<Mover<'a>>> {
    let pods = pods_to_move(cluster, nodes, now).ok()?.into_iter();
    pods.map(|(pod, shape)| {
        Mover::new(cluster, placement, pod).filter(|_| never_replaced(shape).is_none())
    })
    .collect()
}

pub(super) fn describe(cluster: &Cluster, placement: &mut Placement, host: HostId) -> Destination {
    placement.load(host);
    Destination::new(
        cluster,
        placement.site(host).node,
        placement.size(host),
        *placement.room(host),
    )
}

/// The roomiest of the hosts that would take one of the pods.
pub(super) fn roomiest(
    placement: &mut Placement,
    mut hosts: Vec<HostId>,
    movers: &[Mover],
) -> Vec<HostId> {
    let mut kinds = Vec::from_iter(movers.iter().map(|x| (x.kind, x.requests)));
    kinds.sort_unstable();
    kinds.dedup();
    hosts.sort_by_cached_key(|host| {
        placement.load(*host);
        let [cpu, memory, _] = *placement.room(*host);
        Reverse(worth_of(cpu, memory, 0))
    });
    let takes_one = |host: &HostId| {
        let room = *placement.room(*host);
        (kinds.iter()).any(|(kind, requests)| {
            within(requests, &room) && placement.admits(*kind, *host).is_ok()
        })
    };
    hosts
        .into_iter()
        .filter(takes_one)
        .take(MOST_HOMES)
        .collect()
}

/// A pod that is surged still counts while its successor is placed.
pub(crate) fn close(cluster: &Cluster, placement: &mut Placement, host: HostId) {
    placement.lift(host, |pod| {
        !belongs_to_node(cluster, pod) && surge_for(cluster, pod).is_none()
    });
    placement.set_presence(host, Presence::Closed);
}

/// Places the pods on hosts that exist or are bought, in any way that works, or changes nothing.
/// It gives the host of each. The error is the pod that is stuck.
pub(crate) fn settle<'a>(
    cluster: &Cluster,
    placement: &mut Placement<'a>,
    movers: &[Mover<'a>],
    (existing, bought): (Vec<HostId>, Vec<HostId>),
) -> Result<Vec<HostId>, usize> {
    let hosts = [roomiest(placement, existing, movers), bought].concat();
    let described = Vec::from_iter(hosts.iter().map(|x| describe(cluster, placement, *x)));
    let destinations = Vec::from_iter(&described);
    let mut by = |choice| {
        let suits =
            |mover: &Mover, placement: &Placement, host| mover.needs.check(placement, host).is_ok();
        placement.attempt(|x| place(x, movers, (&hosts, &destinations), choice, suits))
    };
    by(Choice::Scheduler).or_else(|_| by(Choice::Emptiest))
}

/// Places the pods under all filters and `suits`, and gives the host of each. The error is the pod that is stuck.
pub(super) fn place<'a>(
    placement: &mut Placement<'a>,
    movers: &[Mover<'a>],
    (hosts, destinations): (&[HostId], &[&Destination]),
    choice: Choice,
    suits: impl Fn(&Mover, &Placement, HostId) -> bool,
) -> Result<Vec<HostId>, usize> {
    placement
        .work
        .charge(movers.len() * hosts.len() * CHECK / 4);
    let mut homes = Vec::with_capacity(movers.len());
    let pods = movers.iter().map(|x| (x.family, x.requests));
    forecast(pods, destinations, choice, |pod, place| {
        let (mover, host) = (&movers[pod], hosts[place]);
        let (kind, pod) = (mover.kind, Claimant::Pod(mover.pod));
        let fits = suits(mover, placement, host)
            && !mover.would_return(placement, host)
            && placement.check(kind, pod, host).is_ok();
        if fits {
            placement.place(host, Resident::guest(kind, pod));
            homes.push(host);
        }
        fits
    })?;
    Ok(homes)
}

/// The place of a pod that is dear to restart, and whose room rests on the forecast being exact.
/// It goes last, so one pod that the scheduler put elsewhere than forecast would end the move when most harm is done.
/// Call it with all the movers placed, each on its home.
pub(super) fn without_margin(
    placement: &mut Placement,
    movers: &[Mover],
    (homes, hosts): (&[HostId], &[HostId]),
) -> Option<usize> {
    let lacks_margin = |&index: &usize| {
        let (mover, home) = (&movers[index], homes[index]);
        placement.work.charge(CHECK * (index + hosts.len()));
        let takes_it = |placement: &mut Placement, host: HostId, freed: Basics| {
            let room = [0, 1, 2].map(|x| placement.room(host)[x].saturating_add(freed[x]));
            host != home
                && within(&mover.requests, &room)
                && mover.needs.check(placement, host).is_ok()
                && placement.admits(mover.kind, host).is_ok()
        };
        let mut earlier = movers[..index].iter().zip(homes);
        !hosts.iter().any(|host| takes_it(placement, *host, [0; 3]))
            && earlier.any(|(stray, own)| {
                *own != home
                    && !within(&stray.requests, placement.room(home))
                    && placement.admits(stray.kind, home).is_ok()
                    && !takes_it(placement, *own, stray.requests)
            })
    };
    let mut dear = (0..movers.len()).filter(|x| movers[*x].is_dear_to_restart);
    dear.find(lacks_margin)
}
