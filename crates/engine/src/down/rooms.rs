//! The room that CapacityBuffers keep, as scale-down sees it.
//!
//! The scheduler knows of no buffer, and likes its room, which is on the emptiest nodes. So a move
//! is played through with that room free, and the buffers must then fit in what is left.

use std::collections::BTreeSet;
use std::rc::Rc;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{
    Choice, Destination, Ledger, is_expendable, worth_of, yields_to_an_evicted_pod,
};
use plimsoll_proto::v1::Shape;
use rustc_hash::FxHashSet;

use super::homes::{self, Mover};
use crate::place::{Basics, Claimant, HostId, KindId, Placement, Presence, Resident, within};
use crate::round::Round;
use crate::scene::{Demand, Packer, Scene, buffers};
use crate::survey::Survey;
use crate::undo::Undo;

pub(super) struct Rooms {
    /// The placement before any room was kept.
    checkpoint: usize,
    /// By buffer: its kind, and the host of each of its pods that has room.
    kept: Vec<(KindId, Vec<HostId>)>,
    arriving: Vec<HostId>,
    yielding: Rc<FxHashSet<HostId>>,
}

impl Rooms {
    /// Keeps the room, and then shuts the hosts that are on their way.
    pub(super) fn keep(round: &Round, survey: &Survey, ledger: &Ledger, scene: &mut Scene) -> Self {
        let (checkpoint, arriving) = (scene.placement.checkpoint(), scene.open_hosts(false));
        let lifted = lift_expendable(round.cluster, scene);
        let mut packer = buffers::reserve(round, survey, ledger, scene);
        packer.fill_promised(&mut scene.placement, &arriving);
        (lifted.into_iter()).for_each(|(host, pod)| scene.placement.place(host, pod));
        let rooms = Self {
            checkpoint,
            kept: Vec::from_iter(packer.demands.into_iter().map(|x| (x.kind, x.homes))),
            arriving,
            yielding: buffers::yielding_hosts(round, survey, ledger, scene).into(),
        };
        rooms.shut_arriving(&mut scene.placement);
        rooms
    }

    /// An evicted pod must not wait for a node to boot, or for a device to appear.
    fn shut_arriving(&self, placement: &mut Placement) {
        for host in &self.arriving {
            placement.set_presence(*host, Presence::Shut);
        }
    }

    /// Frees the room until [`Self::put_back`]. Nothing else may have been placed since it was kept.
    pub(super) fn set_aside(&self, placement: &mut Placement) {
        placement.roll_back(self.checkpoint);
    }

    pub(super) fn put_back(&self, placement: &mut Placement) {
        for (kind, hosts) in &self.kept {
            for host in hosts {
                placement.place(*host, Resident::guest(*kind, Claimant::Placeholder));
            }
        }
        self.shut_arriving(placement);
    }

    /// What is kept on these hosts.
    pub(super) fn on(&self, hosts: &[HostId]) -> Wanted {
        let hosts = BTreeSet::from_iter(hosts);
        let count = |homes: &[HostId]| homes.iter().filter(|x| hosts.contains(x)).count();
        let counted = self.kept.iter().map(|(kind, homes)| (*kind, count(homes)));
        Wanted {
            pods: counted.filter(|(_, pods)| *pods > 0).collect(),
            yielding: Rc::clone(&self.yielding),
        }
    }
}

/// Takes off the expendable pods that are under a budget. They yield to no evicted pod, but scale-up
/// counts their room as a buffer's. If scale-down did not, it would remove what scale-up then buys again.
fn lift_expendable<'a>(cluster: &Cluster, scene: &mut Scene<'a>) -> Vec<(HostId, Resident<'a>)> {
    if cluster.buffers().is_empty() {
        return Vec::new();
    }
    let holds_on = |x: &&Shape| is_expendable(cluster, x) && !yields_to_an_evicted_pod(cluster, x);
    let shapes = FxHashSet::from_iter(cluster.unsorted_shapes().filter(holds_on).map(|x| x.id));
    let homes = shapes.iter().flat_map(|shape| cluster.homes_of(*shape));
    let nodes = FxHashSet::from_iter(homes.map(|(node, _)| node));
    let mut lifted = Vec::new();
    for host in scene.open_hosts(true) {
        if nodes.contains(scene.placement.site(host).node.name.as_str()) {
            let pods = scene
                .placement
                .lift(host, |pod| shapes.contains(&pod.shape));
            lifted.extend(pods.into_iter().map(|pod| (host, pod)));
        }
    }
    lifted
}

pub(super) struct Wanted {
    /// Kinds of buffers' pods, and how many of each need room.
    pods: Vec<(KindId, usize)>,
    /// Scale-up keeps no room on these hosts, and would buy it again.
    yielding: Rc<FxHashSet<HostId>>,
}

impl Wanted {
    pub(super) fn kinds(&self) -> impl Iterator<Item = KindId> {
        self.pods.iter().map(|(kind, _)| *kind)
    }

    pub(super) fn requests(&self, placement: &Placement) -> Basics {
        self.pods.iter().fold([0; 3], |sum, &(kind, pods)| {
            let each = placement.kind(kind).basics;
            [0, 1, 2].map(|x| sum[x].saturating_add(each[x].saturating_mul(pods as i64)))
        })
    }

    /// Whether the host may have room for one of the pods.
    pub(super) fn may_use(&self, placement: &mut Placement, host: HostId) -> bool {
        self.kinds().any(|kind| {
            within(&placement.kind(kind).basics, placement.room(host))
                && placement.admits(kind, host).is_ok()
        })
    }

    /// Checks that the pods would also fit if the scheduler placed the movers in another order, or
    /// by other scores.
    pub(super) fn check_margin<'a>(
        &self,
        placement: &mut Placement<'a>,
        movers: &[Mover<'a>],
        hosts: (&[HostId], &[&Destination]),
    ) -> Result<(), KindId> {
        if self.pods.is_empty() {
            return Ok(());
        }
        let reversed = Vec::from_iter(movers.iter().rev().copied());
        let ways = [(movers, Choice::Emptiest), (&reversed, Choice::Scheduler)];
        ways.into_iter().try_for_each(|(movers, choice)| {
            placement.trial(|placement| {
                // Whether the movers themselves fit is for the forecast to say.
                _ = homes::place(placement, movers, hosts, choice, |_, _, _| true);
                self.pack(placement, hosts.0)
            })
        })
    }

    /// Packs the pods as the next decision will: the fullest hosts first. The error is a kind that is left over.
    pub(super) fn pack(&self, placement: &mut Placement, hosts: &[HostId]) -> Result<(), KindId> {
        if self.pods.is_empty() {
            return Ok(());
        }
        let mut hosts = hosts.to_vec();
        hosts.retain(|host| !self.yielding.contains(host));
        hosts.sort_by_key(|host| {
            let [cpu, memory, _] = *placement.room(*host);
            worth_of(cpu, memory, 0)
        });
        let demand = |&(kind, pods): &(KindId, usize)| {
            Demand::of_kind(kind, vec![Claimant::Placeholder; pods])
        };
        let mut packer = Packer::new(self.pods.iter().map(demand).collect());
        packer.fill_all(placement, &hosts);
        let short = packer.demands.iter().find(|x| x.next().is_some());
        short.map_or(Ok(()), |demand| Err(demand.kind))
    }
}
