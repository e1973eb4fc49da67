//! Hosts and their pods, with a log by which changes are taken back.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::rules::Allocator;
use plimsoll_proto::v1::{Node, PodAffinityTerm, Reason};
use plimsoll_proto::{Cluster, PodRow};
use rustc_hash::FxHashMap;

use super::architecture::allows;
use super::host::{Host, Presence, Resident, Room};
use super::kinds::{Basics, Placing, PodKind, PodKinds};
use super::sketch::Sketch;
use super::topology::{Rules, Topology};
use super::{Claimant, HostId, KindId, Misfit, Site};
use crate::undo::Undo;
use crate::work::{CHECK, MATCH, Work, out_of_work, stopped_early};

const FEW_CLASSES: usize = 2;

pub(crate) struct Placement<'a> {
    pub work: Work,
    pub cluster: &'a Cluster,
    pub(super) kinds: PodKinds<'a>,
    pub(super) hosts: Vec<Host<'a>>,
    /// Each host's room with preemption, side by side for quick scans. Until a host is loaded it
    /// may be too large.
    rooms: Vec<Basics>,
    /// Each site's labels, on first use.
    sites: Vec<Option<Sketch>>,
    /// By class of kinds.
    admissions: Vec<Admissions>,
    topology: Topology<'a>,
    pub(super) devices: Allocator<'a>,
    /// By kind, on first use: the nodes on whose devices one of its selectors fails. `None` for pending
    /// pods, which the scheduler has found unschedulable, so it met no failure.
    pub(super) failing: Option<FxHashMap<KindId, Vec<HostId>>>,
    /// By kind, on first use.
    rules: Vec<Option<Box<Rules>>>,
    log: Vec<Change<'a>>,
}

/// A node that is not there yet, or not all there, and the pods that it will bring.
#[derive(Clone, Copy)]
pub(crate) struct HostTemplate<'a> {
    site: Site<'a>,
    site_id: usize,
    room: Room,
    daemons: &'a [KindId],
    reserved: &'a BTreeMap<String, i64>,
}

impl<'a> HostTemplate<'a> {
    pub(crate) fn node(self) -> &'a Node {
        self.site.node
    }
}

/// What the sites say to one class of kinds, as far as they have been asked.
#[derive(Clone, Default)]
struct Admissions {
    needs: Option<Sketch>,
    answers: Vec<Option<Result<(), Misfit>>>,
}

enum Change<'a> {
    Opened,
    Placed(HostId, Resident<'a>),
    Lifted(HostId, Resident<'a>),
    Was(HostId, Presence),
    Granted,
}

impl<'a> Placement<'a> {
    pub(crate) fn new(cluster: &'a Cluster, work_limit: u64, placing: Placing) -> Self {
        let kinds = PodKinds::new(cluster, placing);
        Self {
            work: Work::new(work_limit),
            cluster,
            hosts: Vec::with_capacity(cluster.nodes().len()),
            rooms: Vec::new(),
            sites: Vec::new(),
            admissions: Vec::new(),
            devices: Allocator::new(cluster),
            failing: (!matches!(placing, Placing::Pending)).then(FxHashMap::default),
            topology: Topology::new(cluster, &kinds.all),
            rules: kinds.all.iter().map(|_| None).collect(),
            kinds,
            log: Vec::new(),
        }
    }

    /// Adds a node that exists, with its pods. This is never taken back, and comes before any check.
    pub(crate) fn add_node(&mut self, site: Site<'a>, room: Room, presence: Presence) -> HostId {
        self.sites.push(None);
        let mut host = Host::new(site, self.sites.len() - 1, room, presence);
        host.is_real = true;
        self.push(host)
    }

    /// `daemons` are places among the cluster's DaemonSets.
    pub(crate) fn template(
        &mut self,
        site: Site<'a>,
        daemons: &'a [usize],
        reserved: &'a BTreeMap<String, i64>,
    ) -> HostTemplate<'a> {
        self.sites.push(None);
        HostTemplate {
            site,
            site_id: self.sites.len() - 1,
            room: Room::of_empty(site.node),
            daemons,
            reserved,
        }
    }

    /// Adds a host that has only its own pods.
    pub(crate) fn open(&mut self, template: HostTemplate<'a>) -> HostId {
        let mut host = Host::new(
            template.site,
            template.site_id,
            template.room,
            Presence::Open,
        );
        host.loaded = true;
        for (resource, amount) in template.reserved {
            host.reserve(resource, *amount);
        }
        self.work.charge(2 * MATCH);
        let id = self.push(host);
        self.log.push(Change::Opened);
        for &kind in template.daemons {
            let (claimant, guest) = (Claimant::Placeholder, false);
            self.place(
                id,
                Resident {
                    kind,
                    claimant,
                    guest,
                },
            );
        }
        id
    }

    fn push(&mut self, host: Host<'a>) -> HostId {
        let id = self.hosts.len();
        self.topology.counts.include(id, &host, &mut self.work);
        self.rooms.push(host.room(true));
        self.hosts.push(host);
        id
    }

    pub(crate) fn load(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        if std::mem::replace(&mut host.loaded, true) {
            return;
        }
        let pods = self.cluster.pods_on(&host.site.node.name);
        host.residents.reserve(pods.size_hint().0);
        for pod in pods {
            match self.resident(pod, false) {
                // The counts take these pods from the snapshot.
                Some(resident) => self.hosts[id].add(&self.kinds.all[resident.kind], resident),
                // What a pod without a shape takes is not known, so nothing else fits.
                None => self.hosts[id].reserve("pods", i64::MAX),
            }
        }
        self.rooms[id] = self.hosts[id].room(true);
    }

    pub(crate) fn host_count(&self) -> usize {
        self.hosts.len()
    }

    pub(crate) fn site(&self, host: HostId) -> Site<'a> {
        self.hosts[host].site
    }

    pub(crate) fn presence(&self, host: HostId) -> Presence {
        self.hosts[host].presence
    }

    /// A host's allocatable CPU and memory, each at least 1.
    pub(crate) fn size(&self, host: HostId) -> [f64; 2] {
        let [cpu, memory, _] = self.hosts[host].allocatable;
        [cpu.max(1) as f64, memory.max(1) as f64]
    }

    /// No pod that asks for more than this fits.
    pub(crate) fn room(&self, host: HostId) -> &Basics {
        &self.rooms[host]
    }

    /// A host's room as the scheduler sees it, which knows of no buffer and no booking.
    pub(crate) fn unreserved_room(&self, host: HostId) -> Basics {
        let guests = self.hosts[host].residents.iter();
        let unreal = guests.filter(|x| x.guest && x.claimant.pod().is_none());
        unreal.fold(self.rooms[host], |room, guest| {
            [0, 1, 2].map(|x| room[x].saturating_add(self.kind(guest.kind).basics[x]))
        })
    }

    /// The first claimant that this decision has placed on a host.
    pub(crate) fn guest(&self, host: HostId) -> Option<Claimant<'a>> {
        let mut residents = self.hosts[host].residents.iter();
        Some(residents.find(|resident| resident.guest)?.claimant)
    }

    pub(crate) fn kind(&self, kind: KindId) -> &PodKind<'a> {
        &self.kinds.all[kind]
    }

    /// The kind as which a pod is placed. For one that has a node, that is its successor's.
    pub(crate) fn kind_of(&self, pod: &PodRow) -> Option<KindId> {
        let own = self.kinds.of_shape(pod.shape)?;
        Some(self.kind(own).successor.unwrap_or(own))
    }

    pub(crate) fn kind_of_shape(&self, shape: u64) -> Option<KindId> {
        self.kinds.of_shape(shape)
    }

    /// The ids of the shapes whose pods a term selects, in ascending order.
    pub(crate) fn shapes_selected_by(&mut self, term: &'a PodAffinityTerm) -> Vec<u64> {
        let (kinds, matcher) = (&self.kinds.all, &self.topology.matcher);
        let selects = |shape: &_| matcher.term_matches(term, shape);
        let selected = matcher.select(kinds, term.selector.as_ref(), selects, &mut self.work);
        let ids = BTreeSet::from_iter(selected.into_iter().map(|kind| kinds[kind].shape.id));
        ids.into_iter().collect()
    }

    /// PodKinds of one class are admitted by the same nodes.
    pub(crate) fn class(&mut self, kind: KindId) -> usize {
        self.kinds.class(kind)
    }

    pub(crate) fn first_alike(&mut self, kind: KindId) -> KindId {
        self.kinds.first_alike(kind)
    }

    pub(crate) fn resident(&self, pod: &'a PodRow, guest: bool) -> Option<Resident<'a>> {
        let (kind, claimant) = (self.kinds.of_shape(pod.shape)?, Claimant::Pod(pod));
        Some(Resident {
            kind,
            claimant,
            guest,
        })
    }

    /// Has the kind's namespace pay for the work that follows. Tells whether it still can.
    pub(crate) fn serve(&mut self, kind: KindId) -> bool {
        self.work.serve(self.kinds.tenant(kind))
    }

    /// Why no more work is done for the kind, if none is. A misfit of its then proves nothing.
    pub(crate) fn cut_short(&mut self, kind: KindId) -> Option<Reason> {
        if self.work.is_exhausted() {
            return Some(stopped_early());
        }
        (!self.serve(kind)).then(|| out_of_work(&self.kind(kind).shape.namespace))
    }

    /// The filters on labels and taints.
    pub(crate) fn admits(&mut self, kind: KindId, host: HostId) -> Result<(), Misfit> {
        if !self.serve(kind) {
            return Err(Misfit::OverShare);
        }
        let (class, host) = (self.kinds.class(kind), &self.hosts[host]);
        if self.admissions.len() <= class {
            self.admissions.resize(class + 1, Admissions::default());
        }
        let Admissions { needs, answers } = &mut self.admissions[class];
        let shape = self.kinds.all[kind].shape;
        let needs = needs.get_or_insert_with(|| Sketch::of_needs(shape));
        self.work.charge(4);
        // A sketch of a site pays off only once several classes ask for it.
        if class >= FEW_CLASSES && *needs != Sketch::default() {
            let labels = &host.site.node.labels;
            let has = self.sites[host.site_id].get_or_insert_with(|| Sketch::of_labels(labels));
            if !has.may_cover(needs) {
                return Err(Misfit::NodeSelector);
            }
        }
        if answers.len() <= host.site_id {
            self.work.charge((self.sites.len() - answers.len()) / 4);
            answers.resize(self.sites.len(), None);
        }
        *answers[host.site_id].get_or_insert_with(|| {
            self.work.charge(self.kinds.admission_steps[class]);
            host.site.admits(shape)?;
            match &self.kinds.all[kind].architectures {
                Some(known) if !allows(known, host.site.node) => Err(Misfit::Architecture),
                _ => Ok(()),
            }
        })
    }

    /// The filters that look at this host alone.
    pub(crate) fn check_alone(
        &mut self,
        kind: KindId,
        pod: Claimant,
        host: HostId,
    ) -> Result<(), Misfit> {
        if self.presence(host) != Presence::Open {
            return Err(Misfit::Shut);
        }
        self.admits(kind, host)?;
        self.load(host);
        let (id, kind) = (kind, &self.kinds.all[kind]);
        let ports = kind.ports.len() * (1 + self.hosts[host].port_count() / CHECK);
        let parts = kind.extras.len() + ports + pod.attachments().len().pow(2);
        self.work.charge(CHECK * (1 + parts));
        self.hosts[host].check(kind, pod)?;
        self.check_devices(id, host)
    }

    /// All the filters.
    pub(crate) fn check(
        &mut self,
        kind: KindId,
        pod: Claimant,
        host: HostId,
    ) -> Result<(), Misfit> {
        self.check_alone(kind, pod, host)?;
        if self.rules[kind].is_none() {
            self.rules[kind] = Some(Box::new(self.compile(kind)));
        }
        self.check_topology(kind, host)?;
        let pod = self.kind(kind);
        if pod.shape.affinity.is_empty() || !self.hosts[host].must_preempt(pod) {
            return Ok(());
        }
        // The scheduler preempts only where the pod would fit with every lower pod gone. So a pod
        // never pushes aside those that it must be near (`default_preemption.go`).
        let priority = pod.shape.priority;
        self.trial(|placement| {
            placement.lift_if(host, |other, _| other.shape.priority < priority);
            placement.check_topology(kind, host)
        })
    }

    fn check_topology(&mut self, kind: KindId, host: HostId) -> Result<(), Misfit> {
        self.rules[kind].iter().try_for_each(|rules| {
            self.work.charge(CHECK * rules.len());
            self.topology.check(rules, host)
        })
    }

    fn compile(&mut self, kind: KindId) -> Rules {
        let shape = self.kind(kind).shape;
        if !self.topology.concerns(shape, &mut self.work) {
            return Rules::default();
        }
        if !self.topology.counts.is_started() {
            self.start_counts();
        }
        let (kinds, work) = (&self.kinds.all, &mut self.work);
        self.topology.compile(shape, kinds, &self.hosts, work)
    }

    /// The counts begin with the snapshot, and are told what has been changed so far.
    fn start_counts(&mut self) {
        let counts = &mut self.topology.counts;
        counts.start(self.cluster, self.kinds.pod_shapes(), &self.hosts);
        for change in &self.log {
            match change {
                Change::Placed(host, resident) => _ = counts.count(*host, resident, 1),
                Change::Lifted(host, resident) => _ = counts.count(*host, resident, -1),
                _ => {}
            }
        }
    }

    /// Numbers of which one must rise before a misfit that yields to more pods can be lifted.
    pub(crate) fn levels(&self, kind: KindId) -> impl Iterator<Item = i64> {
        let rules = self.rules[kind].iter();
        rules.flat_map(|rules| self.topology.levels(rules))
    }

    /// Puts a pod on a host, whether it fits or not.
    pub(crate) fn place(&mut self, host: HostId, resident: Resident<'a>) {
        self.load(host);
        self.work.charge(CHECK);
        self.add(host, resident);
        self.log.push(Change::Placed(host, resident));
        // The snapshot shows the devices of the pods that are there already.
        if resident.guest
            && let Some(Ok(grant)) = self.find_devices(resident.kind, host)
        {
            self.devices.take(grant);
            self.log.push(Change::Granted);
        }
    }

    /// Takes the pods that pass a test off a host.
    pub(crate) fn lift(
        &mut self,
        host: HostId,
        test: impl Fn(&PodRow) -> bool,
    ) -> Vec<Resident<'a>> {
        self.lift_if(host, |_, pod| test(pod))
    }

    /// Takes off a host the pods that do not belong to it.
    pub(crate) fn lift_workload(&mut self, host: HostId) -> Vec<Resident<'a>> {
        self.lift_if(host, |kind, _| !kind.is_a_nodes_own)
    }

    fn lift_if(
        &mut self,
        host: HostId,
        test: impl Fn(&PodKind, &PodRow) -> bool,
    ) -> Vec<Resident<'a>> {
        self.load(host);
        let mut lifted = self.hosts[host].residents.clone();
        lifted.retain(|x| {
            x.claimant
                .pod()
                .is_some_and(|pod| test(self.kind(x.kind), pod))
        });
        self.work.charge(CHECK * lifted.len());
        for &resident in lifted.iter().rev() {
            self.remove(host, resident);
            self.log.push(Change::Lifted(host, resident));
        }
        lifted
    }

    pub(crate) fn set_presence(&mut self, host: HostId, presence: Presence) {
        self.log.push(Change::Was(host, self.presence(host)));
        self.switch(host, presence);
    }

    fn add(&mut self, id: HostId, resident: Resident<'a>) {
        self.hosts[id].add(&self.kinds.all[resident.kind], resident);
        self.recount(id, &resident, 1);
    }

    fn remove(&mut self, id: HostId, resident: Resident<'a>) {
        self.hosts[id].remove(&self.kinds.all[resident.kind], resident);
        self.recount(id, &resident, -1);
    }

    fn recount(&mut self, id: HostId, resident: &Resident, sign: i32) {
        self.rooms[id] = self.hosts[id].room(true);
        let counters = self.topology.counts.count(id, resident, sign);
        self.work.charge(CHECK * counters);
    }

    fn switch(&mut self, id: HostId, presence: Presence) {
        let was = std::mem::replace(&mut self.hosts[id].presence, presence);
        if self.topology.counts.heeds(was, presence) {
            self.load(id);
            let (host, counts) = (&self.hosts[id], &mut self.topology.counts);
            let updates: usize = host.residents.iter().map(|x| counts.count(id, x, -1)).sum();
            counts.include(id, host, &mut self.work);
            host.residents
                .iter()
                .for_each(|x| _ = counts.count(id, x, 1));
            self.work.charge(2 * CHECK * updates);
        }
        self.rooms[id] = self.hosts[id].room(true);
    }
}

impl Undo for Placement<'_> {
    type Checkpoint = usize;

    fn checkpoint(&self) -> usize {
        self.log.len()
    }

    fn roll_back(&mut self, checkpoint: usize) {
        while self.log.len() > checkpoint {
            match self.log.pop() {
                Some(Change::Placed(host, resident)) => self.remove(host, resident),
                Some(Change::Lifted(host, resident)) => self.add(host, resident),
                Some(Change::Was(host, presence)) => self.switch(host, presence),
                Some(Change::Granted) => self.devices.give_back(),
                Some(Change::Opened) => {
                    self.switch(self.hosts.len() - 1, Presence::Gone);
                    self.topology.counts.pop_host();
                    self.hosts.pop();
                    self.rooms.pop();
                }
                None => {}
            }
        }
    }
}
