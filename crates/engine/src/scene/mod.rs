//! The cluster as it will be once what is in flight has happened.

pub(crate) mod buffers;
mod demand;
pub(crate) mod domains;
mod pack;
pub(crate) mod requests;

use std::collections::BTreeSet;

use plimsoll_proto::rules::{MachineState, is_ready, worth_of};
use plimsoll_proto::v1::{Node, PodState};
use plimsoll_proto::{Cluster, PodRow};
use rustc_hash::FxHashMap;

pub(crate) use demand::Demand;
pub(crate) use pack::{Packer, Queue};

use crate::digest::digest;
use crate::place::{
    Basics, HostId, HostTemplate, Placement, Placing, Presence, Room, Site, belongs_to_node,
    never_placed,
};
use crate::round::Round;
use crate::survey::{GroupView, Member, Survey};
use crate::undo::Undo;

/// Where a host comes from. Groups are given by their place in the survey.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Existing,
    Arriving(usize),
    Planned(usize),
}

pub(crate) struct Scene<'a> {
    pub placement: Placement<'a>,
    /// By host.
    pub origins: Vec<Origin>,
    /// By group.
    pub templates: Vec<Option<HostTemplate<'a>>>,
    /// By group, then by member.
    pub member_hosts: Vec<Vec<Option<HostId>>>,
    /// Pods on nodes that are being removed. Each will be pending once it is evicted.
    pub displaced: Vec<&'a PodRow>,
    /// Pods on nodes that the cloud is taking back. Unlike those, they have no room planned.
    pub reclaimed: Vec<&'a PodRow>,
    cluster: &'a Cluster,
    reclaimed_nodes: BTreeSet<&'a str>,
    /// More empty hosts than this in one group would change nothing.
    most_empty_hosts: usize,
}

/// Whether a node was left closed by a removal that has ended, so that the sweep will reopen it.
pub(crate) fn is_reopening(view: &GroupView, node: &Node) -> bool {
    node.is_closed() && !node.updating && (node.claimed || view.group.bounds.is_some())
}

fn has_a_successor(cluster: &Cluster, pod: &PodRow) -> bool {
    cluster
        .shape(pod.shape)
        .is_some_and(|shape| !shape.workload().is_empty())
}

/// Where a pod stands. A nomination for a node that is gone, or that no longer takes the pod, may
/// stay on it for ever, and means nothing.
pub(crate) fn standing(cluster: &Cluster, pod: &PodRow) -> PodState {
    let takes_it = |node: &Node| {
        let admits = |shape| Site::of(node).admits(shape).is_ok();
        node.ready && !node.deleting && cluster.shape(pod.shape).is_none_or(admits)
    };
    match pod.state() {
        PodState::Nominated if !cluster.nodes().get(pod.node()).is_some_and(takes_it) => {
            PodState::Unschedulable
        }
        state => state,
    }
}

impl<'a> Scene<'a> {
    pub(crate) fn new(round: &Round<'a>, survey: &'a Survey<'a>, placing: Placing) -> Self {
        let cluster = round.cluster;
        let mut scene = Self {
            placement: Placement::new(cluster, round.work_limit, placing),
            origins: Vec::new(),
            templates: Vec::new(),
            member_hosts: Vec::new(),
            displaced: Vec::new(),
            reclaimed: Vec::new(),
            reclaimed_nodes: round.reclaimed.clone(),
            cluster,
            most_empty_hosts: cluster.unbound_pods().count()
                + (round.reclaimed.iter())
                    .map(|node| cluster.pods_on(node).count())
                    .sum::<usize>()
                + buffers::wanted(cluster).map(|x| x.1).sum::<usize>()
                + cluster
                    .requests()
                    .values()
                    .map(|x| x.pods() as usize)
                    .sum::<usize>()
                + 1,
        };
        for (node, summary) in &survey.ungrouped {
            let leaving =
                node.deleting || cluster.machine_of(&node.name).is_some_and(|x| x.deleting);
            let site = Site {
                reopened: node.claimed,
                ..Site::of(node)
            };
            if leaving || scene.is_reclaimed(node) {
                scene.add_leaving(node, round.now);
            } else {
                scene.add_existing(site, summary.room, is_ready(cluster.health_policy(), node));
            }
        }
        for (index, view) in survey.groups.iter().enumerate() {
            let template = view.template.as_ref();
            let planned = template.map(|x| {
                scene.placement.template(
                    Site::in_group(&x.node, view.group),
                    &x.daemons,
                    &x.reserved,
                )
            });
            scene.templates.push(planned);
            let members = view.members.iter();
            let hosts = members
                .map(|x| scene.add_member(index, view, x, round.now))
                .collect();
            scene.member_hosts.push(hosts);
            if view.supply.is_proven() {
                scene.add_empty(Origin::Arriving(index), view.coming as usize);
            }
        }
        scene.hold_nominations();
        scene
    }

    /// Adds nodes of a group that have no Machine yet.
    pub(crate) fn add_empty(&mut self, origin: Origin, nodes: usize) {
        for _ in 0..nodes.min(self.most_empty_hosts) {
            if self.placement.work.is_exhausted() || self.open(origin).is_none() {
                break;
            }
        }
    }

    /// Adds one node from a group's template, if it has one.
    pub(crate) fn open(&mut self, origin: Origin) -> Option<HostId> {
        let (Origin::Arriving(group) | Origin::Planned(group)) = origin else {
            return None;
        };
        let host = self.placement.open(self.templates[group]?);
        self.origins.push(origin);
        Some(host)
    }

    /// Adds a node of a group and fills it, unless it would take no pod. Without a queue, all demands
    /// are offered.
    pub(crate) fn fill_new(
        &mut self,
        packer: &mut Packer<'a>,
        group: usize,
        queue: Option<&Queue>,
    ) -> bool {
        let filled = (&mut *self, &mut *packer).attempt(|(scene, packer)| {
            let host = scene.open(Origin::Planned(group)).ok_or(())?;
            let all = packer.queue(&mut scene.placement, host);
            let pods = packer.fill(&mut scene.placement, host, queue.unwrap_or(&all), true);
            (pods > 0).then_some(()).ok_or(())
        });
        if filled.is_ok() {
            packer.settle(&mut self.placement);
        }
        filled.is_ok()
    }

    /// What a new node of the group has for workload.
    pub(crate) fn room_of_new(&mut self, group: usize) -> Option<Basics> {
        self.trial(|scene| {
            let host = scene.open(Origin::Planned(group))?;
            Some(*scene.placement.room(host))
        })
    }

    /// The hosts that take pods, and either exist or do not.
    pub(crate) fn open_hosts(&self, existing: bool) -> Vec<HostId> {
        let hosts = 0..self.origins.len();
        hosts
            .filter(|host| (self.origins[*host] == Origin::Existing) == existing)
            .filter(|host| self.placement.presence(*host) == Presence::Open)
            .collect()
    }

    /// The existing hosts, in the order in which room is kept on them: the emptiest come last, and
    /// so are free to go.
    pub(crate) fn fullest_first(&mut self, survey: &Survey) -> Vec<HostId> {
        let mut may_go = vec![false; self.origins.len()];
        for (view, hosts) in survey.groups.iter().zip(&self.member_hosts) {
            (hosts.iter().flatten()).for_each(|host| may_go[*host] = view.may_shrink());
        }
        let mut hosts = self.open_hosts(true);
        hosts.sort_by_cached_key(|host| {
            self.placement.load(*host);
            let [cpu, memory, _] = *self.placement.room(*host);
            let name = &self.placement.site(*host).node.name;
            (may_go[*host], worth_of(cpu, memory, 0), digest(name))
        });
        hosts
    }

    fn add_member(
        &mut self,
        group: usize,
        view: &'a GroupView,
        member: &'a Member,
        now: i64,
    ) -> Option<HostId> {
        let Some(node) = member.node else {
            let is_coming = member.is_coming() && !view.is_a_retry(member);
            return is_coming
                .then(|| self.open(Origin::Arriving(group)))
                .flatten();
        };
        if member.leaving || self.is_reclaimed(node) {
            return Some(self.add_leaving(node, now));
        }
        if let (Some(expected), Some(template)) = (&member.expected, &view.template)
            && !node.terminating
            && self.cluster.problem_on(&node.name).is_none()
        {
            let finished = self.placement.template(
                Site::in_group(expected, view.group),
                &template.daemons,
                &template.reserved,
            );
            let host = self.placement.open(finished);
            self.origins.push(Origin::Arriving(group));
            for pod in self.cluster.pods_on(&node.name) {
                if !belongs_to_node(self.cluster, pod)
                    && let Some(resident) = self.placement.resident(pod, false)
                {
                    self.placement.place(host, resident);
                }
            }
            return Some(host);
        }
        let site = Site {
            reopened: is_reopening(view, node),
            ..Site::in_group(node, view.group)
        };
        Some(self.add_existing(
            site,
            member.summary.room,
            member.state == MachineState::Ready,
        ))
    }

    fn is_reclaimed(&self, node: &Node) -> bool {
        self.reclaimed_nodes.contains(node.name.as_str())
    }

    fn add_existing(&mut self, site: Site<'a>, room: Room, ready: bool) -> HostId {
        let gives_room = ready
            && !(site.node.terminating || site.node.is_to_be_drained())
            && self.cluster.problem_on(&site.node.name).is_none();
        let presence = if gives_room {
            Presence::Open
        } else {
            Presence::Shut
        };
        self.origins.push(Origin::Existing);
        self.placement.add_node(site, room, presence)
    }

    /// A pod that only an emptied node keeps from spreading needs no new node: that one is about
    /// to vanish. A drain may take hours, so a node with pods still counts as a domain.
    fn add_leaving(&mut self, node: &'a Node, now: i64) -> HostId {
        let host = self
            .placement
            .add_node(Site::of(node), Room::of_empty(node), Presence::Closed);
        self.origins.push(Origin::Existing);
        let lifted = self.placement.lift_workload(host);
        let pods = lifted.iter().filter_map(|resident| resident.claimant.pod());
        if pods
            .clone()
            .all(|pod| pod.gone_by_unix_ms().is_some_and(|gone| gone <= now))
        {
            self.placement.lift(host, |_| true);
            self.placement.set_presence(host, Presence::Gone);
        }
        // The replacement of a terminating pod is in the snapshot already.
        let homeless = pods.filter(|pod| pod.gone_by_unix_ms().is_none());
        let homeless: Vec<&PodRow> = homeless.filter(|pod| self.needs_room(pod)).collect();
        match self.is_reclaimed(node) {
            true => self.reclaimed.extend(
                homeless
                    .into_iter()
                    .filter(|x| has_a_successor(self.cluster, x)),
            ),
            false => self.displaced.extend(homeless),
        }
        host
    }

    /// Whether room must be kept for a pod that has no node, or is about to lose it.
    pub(crate) fn needs_room(&self, pod: &PodRow) -> bool {
        let kind = self
            .placement
            .kind_of(pod)
            .map(|kind| self.placement.kind(kind));
        kind.is_some_and(|kind| !kind.expendable && never_placed(kind.shape).is_none())
    }

    fn hold_nominations(&mut self) {
        let cluster = self.cluster;
        let mut nominated = (cluster.unbound_pods())
            .filter(|pod| standing(cluster, pod) == PodState::Nominated)
            .peekable();
        if nominated.peek().is_none() {
            return;
        }
        let hosts = 0..self.placement.host_count();
        let by_name: FxHashMap<&str, HostId> = hosts
            .map(|host| (self.placement.site(host).node.name.as_str(), host))
            .collect();
        for pod in nominated.filter(|pod| !pod.node().is_empty()) {
            if let (Some(&host), Some(resident)) =
                (by_name.get(pod.node()), self.placement.resident(pod, true))
                && self.needs_room(pod)
            {
                self.placement.place(host, resident);
            }
        }
    }
}

impl Undo for Scene<'_> {
    type Checkpoint = usize;

    fn checkpoint(&self) -> usize {
        self.placement.checkpoint()
    }

    fn roll_back(&mut self, checkpoint: usize) {
        self.placement.roll_back(checkpoint);
        self.origins.truncate(self.placement.host_count());
    }
}
