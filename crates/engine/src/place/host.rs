//! One node's pods, and the filters that look at them alone: resources, ports and attach limits.
//! They follow `noderesources/fit.go`, `nodeports/node_ports.go` and `nodevolumelimits/csi.go`.

use std::collections::BTreeMap;

use plimsoll_proto::rules::stands_in;
use plimsoll_proto::v1::{HostPort, Node, Shape};

use super::kinds::{BASIC_NAMES, Basics, PodKind, basics};
use super::{Claimant, KindId, Misfit, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    /// It takes pods.
    Open,
    /// It is not counted on for room, but is a topology domain like any other.
    Shut,
    /// It carries the removal taint.
    Closed,
    /// It is about to vanish, and is no domain.
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Resident<'a> {
    pub kind: KindId,
    pub claimant: Claimant<'a>,
    /// Whether it was placed here by this decision.
    pub guest: bool,
}

impl<'a> Resident<'a> {
    pub(crate) fn guest(kind: KindId, claimant: Claimant<'a>) -> Self {
        Self {
            kind,
            claimant,
            guest: true,
        }
    }

    pub(crate) fn is_terminating(&self) -> bool {
        (self.claimant.pod()).is_some_and(|pod| pod.gone_by_unix_ms().is_some())
    }
}

/// What is known of a node's room before its pods are read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Room {
    pub allocatable: Basics,
    /// No pod that asks for more fits, even if it preempts.
    at_most: Basics,
}

impl Room {
    pub(crate) fn of_empty(node: &Node) -> Self {
        let allocatable = basics(&node.allocatable);
        Self {
            allocatable,
            at_most: allocatable,
        }
    }

    /// Counts a pod that yields to no other.
    pub(crate) fn take(&mut self, requests: &Basics) {
        for (room, request) in self.at_most.iter_mut().zip(requests) {
            *room = room.saturating_sub(*request).max(0);
        }
    }
}

/// An amount in use: by all pods, and by those that do not yield.
type Used<T> = [T; 2];

pub(crate) struct Host<'a> {
    pub site: Site<'a>,
    /// Hosts that are made from one template share this.
    pub site_id: usize,
    pub presence: Presence,
    /// Whether the snapshot's pods on that node are its own.
    pub is_real: bool,
    /// Whether the node's pods have been read. Most decisions never look at most nodes.
    pub loaded: bool,
    pub residents: Vec<Resident<'a>>,
    pub allocatable: Basics,
    /// Its room until it is loaded.
    at_most: Basics,
    free: Used<Basics>,
    extras: BTreeMap<&'a str, Used<i64>>,
    /// The DaemonSets' pods, each with whether a waiting pod outranks it.
    daemons: Vec<(&'a Shape, bool)>,
    /// What the outranked ones take.
    yielding: Basics,
    ports: Vec<&'a HostPort>,
    /// The pods that use each volume, by driver and volume.
    volumes: BTreeMap<&'a str, BTreeMap<&'a str, i64>>,
}

impl<'a> Host<'a> {
    pub(crate) fn new(site: Site<'a>, site_id: usize, room: Room, presence: Presence) -> Self {
        let Room {
            allocatable,
            at_most,
        } = room;
        Self {
            site,
            site_id,
            presence,
            is_real: false,
            loaded: false,
            residents: Vec::new(),
            allocatable,
            at_most,
            free: [allocatable; 2],
            extras: BTreeMap::new(),
            daemons: Vec::new(),
            yielding: [0; 3],
            ports: Vec::new(),
            volumes: BTreeMap::new(),
        }
    }

    /// The free room, with all that may be preempted if `preempting`.
    pub(crate) fn room(&self, preempting: bool) -> Basics {
        match self.presence {
            Presence::Open if !self.loaded => self.at_most,
            Presence::Open if preempting => [0, 1, 2].map(|index| {
                self.free[1][index]
                    .saturating_add(self.yielding[index])
                    .max(0)
            }),
            Presence::Open => self.free[0].map(|free| free.max(0)),
            _ => [0; 3],
        }
    }

    /// Takes room for something that is no resident.
    pub(crate) fn reserve(&mut self, resource: &'a str, amount: i64) {
        match BASIC_NAMES.iter().position(|name| *name == resource) {
            Some(index) => {
                for free in &mut self.free {
                    free[index] = free[index].saturating_sub(amount);
                }
            }
            None => {
                for used in self.extras.entry(resource).or_default() {
                    *used = used.saturating_add(amount);
                }
            }
        }
    }

    pub(crate) fn add(&mut self, kind: &PodKind<'a>, resident: Resident<'a>) {
        self.residents.push(resident);
        self.ports.extend(kind.ports);
        if kind.is_daemon {
            self.daemons.push((kind.shape, kind.is_outranked));
        }
        self.account(kind, resident, 1);
    }

    pub(crate) fn remove(&mut self, kind: &PodKind<'a>, resident: Resident<'a>) {
        let address = |x: &Resident| (x.kind, x.claimant.pod().map(std::ptr::from_ref));
        let found = self
            .residents
            .iter()
            .rposition(|x| address(x) == address(&resident));
        if let Some(index) = found {
            self.residents.remove(index);
        }
        for port in kind.ports {
            if let Some(index) = self.ports.iter().rposition(|taken| *taken == port) {
                self.ports.swap_remove(index);
            }
        }
        if kind.is_daemon
            && let Some(index) = (self.daemons.iter()).rposition(|x| std::ptr::eq(x.0, kind.shape))
        {
            self.daemons.swap_remove(index);
        }
        self.account(kind, resident, -1);
    }

    fn account(&mut self, kind: &PodKind<'a>, resident: Resident<'a>, sign: i64) {
        for view in 0..=usize::from(!kind.yields) {
            for (free, request) in self.free[view].iter_mut().zip(kind.basics) {
                *free = free.saturating_sub(request * sign);
            }
            for &(name, request) in &kind.extras {
                let used = &mut self.extras.entry(name).or_default()[view];
                *used = used.saturating_add(request * sign);
            }
        }
        if kind.is_outranked {
            for (sum, request) in self.yielding.iter_mut().zip(kind.basics) {
                *sum = sum.saturating_add(request * sign);
            }
        }
        for attachment in resident.claimant.attachments() {
            let volumes = self.volumes.entry(&attachment.driver).or_default();
            let users = volumes.entry(&attachment.volume).or_default();
            *users += sign;
            if *users == 0 {
                volumes.remove(attachment.volume.as_str());
            }
        }
    }

    pub(crate) fn check(&self, kind: &PodKind<'a>, pod: Claimant) -> Result<(), Misfit> {
        if self.shortage(kind).is_some() {
            Err(Misfit::Resources)
        } else if self.taken_port(kind).is_some() {
            Err(Misfit::Port)
        } else if self.full_driver(pod).is_some() {
            Err(Misfit::VolumeLimit)
        } else {
            Ok(())
        }
    }

    /// Whether a pod that fits has its room only at the expense of others.
    pub(crate) fn must_preempt(&self, kind: &PodKind<'a>) -> bool {
        let mut basics = kind.basics.iter().zip(self.free[0]);
        let used = |name: &str| self.extras.get(name).map_or(0, |used| used[0]);
        let is_short = |&(name, request): &(&str, i64)| {
            used(name) > 0 && request > self.total(name).saturating_sub(used(name))
        };
        basics.any(|(request, free)| *request > free.max(0)) || kind.extras.iter().any(is_short)
    }

    /// A resource of which there is too little: its name, the request, and what is free.
    pub(crate) fn shortage(&self, kind: &PodKind<'a>) -> Option<(&'a str, i64, i64)> {
        let view = usize::from(kind.preempts);
        let short = |name: &'a str, request: i64, free: i64| {
            (request > free.max(0)
                && request > free.saturating_add(self.preempted(kind, name, request)))
            .then_some((name, request, free.max(0)))
        };
        let basic = |index: usize| {
            short(
                BASIC_NAMES[index],
                kind.basics[index],
                self.free[view][index],
            )
        };
        (0..BASIC_NAMES.len()).find_map(basic).or_else(|| {
            kind.extras.iter().find_map(|&(name, request)| {
                let used = self.extras.get(name).map_or(0, |used| used[view]);
                short(name, request, self.total(name).saturating_sub(used))
                    .filter(|_| !stands_in(kind.shape, self.site.node, name))
            })
        })
    }

    fn total(&self, resource: &str) -> i64 {
        self.site
            .node
            .allocatable
            .get(resource)
            .copied()
            .unwrap_or(0)
    }

    /// What a pod may take from DaemonSets that it outranks. One with a negative priority is there
    /// to yield. Others are wanted on every node, and yield only to a pod that never fits beside them.
    fn preempted(&self, kind: &PodKind, resource: &str, request: i64) -> i64 {
        if !kind.preempts || self.yielding == [0; 3] {
            return 0;
        }
        let taken_below = |priority: Option<i32>| {
            let daemons = self.daemons.iter().filter(|(shape, is_outranked)| {
                priority.is_none_or(|priority| *is_outranked && shape.priority < priority)
            });
            let takes = daemons.map(|(shape, _)| match resource {
                "pods" => 1,
                _ => shape.requests.get(resource).map_or(0, |x| (*x).max(0)),
            });
            takes.fold(0, i64::saturating_add)
        };
        let priority = kind.shape.priority;
        let fits_beside = request <= self.total(resource).saturating_sub(taken_below(None));
        taken_below(Some(if fits_beside {
            priority.min(0)
        } else {
            priority
        }))
    }

    pub(crate) fn port_count(&self) -> usize {
        self.ports.len()
    }

    pub(crate) fn taken_port(&self, kind: &PodKind<'a>) -> Option<&'a HostPort> {
        kind.ports.iter().find(|wanted| {
            self.ports.iter().any(|taken| {
                (taken.port, &taken.protocol) == (wanted.port, &wanted.protocol)
                    && (taken.ip.is_empty() || wanted.ip.is_empty() || taken.ip == wanted.ip)
            })
        })
    }

    /// A driver whose limit the pod's volumes would pass, and that limit.
    pub(crate) fn full_driver<'p>(&self, pod: Claimant<'p>) -> Option<(&'p str, i32)> {
        let wanted = pod.attachments();
        wanted.iter().find_map(|attachment| {
            let driver = attachment.driver.as_str();
            let limit = *self.site.node.volume_limits.get(driver)?;
            let attached = self.volumes.get(driver);
            let is_attached = |volume: &str| attached.is_some_and(|x| x.contains_key(volume));
            let listed = wanted.iter().enumerate();
            let new = listed.filter(|&(index, x)| {
                x.driver == driver && !is_attached(&x.volume) && !wanted[..index].contains(x)
            });
            let new = new.count();
            let total = new + attached.map_or(0, BTreeMap::len);
            (new > 0 && total as i64 > i64::from(limit)).then_some((driver, limit))
        })
    }
}
