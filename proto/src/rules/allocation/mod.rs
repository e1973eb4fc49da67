//! Gives devices to pods' claims, as kube-scheduler's `dynamicresources` plugin does. The rules are
//! those of `structured/` in k8s.io/dynamic-resource-allocation.

mod draws;
mod search;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::contract::v1::{Device, DeviceChoice, DeviceClaim, DevicePattern, Node, Shape};
use crate::snapshot::Cluster;
use draws::{Draw, Meter};
use search::{Request, Search, are_too_many};

/// The place of the devices that are no node's own.
const SHARED: usize = usize::MAX;

/// A place, and a device's index there.
type Slot = (usize, usize);

/// The devices that have been given out beyond those that the snapshot shows as held.
pub struct Allocator<'a> {
    cluster: &'a Cluster,
    taken: FxHashSet<Slot>,
    drawn: FxHashMap<Meter, i64>,
    /// The place of each shared claim that has got devices.
    anchors: FxHashMap<&'a str, usize>,
    grants: Vec<Grant<'a>>,
}

/// What one pod would get.
#[derive(Default)]
pub struct Grant<'a> {
    place: usize,
    slots: Vec<Slot>,
    draws: Vec<Draw>,
    shared_claims: Vec<&'a str>,
}

/// Why a node does not serve a pod's claims.
#[derive(Clone, Copy, Debug)]
pub enum Shortfall<'a> {
    /// The claim has its devices, and this node does not reach them.
    Elsewhere(&'a DeviceClaim),
    /// One request has too few, even by itself.
    TooFew {
        claim: &'a DeviceClaim,
        choice: &'a DeviceChoice,
        matching: usize,
        free: usize,
    },
    /// The devices that match it are not modelled.
    Unmodelled(&'a Device),
    /// A selector fails on a device that the scheduler would try. This says how.
    Fails(&'a DeviceClaim, &'a str),
    /// Each request could be served, but not all together under their constraints.
    Together,
}

/// Whether claims serve this extended resource on this node.
pub fn stands_in(shape: &Shape, node: &Node, resource: &str) -> bool {
    (shape.claims.iter()).any(|claim| claim.resource == resource && applies(claim, node))
}

fn applies(claim: &DeviceClaim, node: &Node) -> bool {
    (node.allocatable.get(&claim.resource)).is_none_or(|amount| *amount <= 0)
}

impl<'a> Allocator<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            taken: FxHashSet::default(),
            drawn: FxHashMap::default(),
            anchors: FxHashMap::default(),
            grants: Vec::new(),
        }
    }

    /// `place` is the caller's number for the node. The work that it took is added to `steps`.
    pub fn find(
        &self,
        shape: &'a Shape,
        (place, node): (usize, &'a Node),
        steps: &mut usize,
    ) -> Result<Grant<'a>, Shortfall<'a>> {
        let mut grant = Grant {
            place,
            ..Grant::default()
        };
        let mut requests = Vec::new();
        for (index, claim) in shape
            .claims
            .iter()
            .enumerate()
            .filter(|x| applies(x.1, node))
        {
            let anchor = self.anchors.get(claim.shared_as.as_str());
            let reaches = claim
                .nodes
                .iter()
                .all(|x| x.matches(&node.name, &node.labels));
            if !reaches || anchor.is_some_and(|at| *at != place) {
                return Err(Shortfall::Elsewhere(claim));
            } else if anchor.is_some() || claim.requests.is_empty() {
                continue;
            }
            grant
                .shared_claims
                .extend(Some(claim.shared_as.as_str()).filter(|x| !x.is_empty()));
            for request in &claim.requests {
                *steps += request.choices.len()
                    * (node.devices.len() + self.cluster.shared_devices().len());
                let (mut options, mut shortfall) = (Vec::new(), None);
                for choice in &request.choices {
                    match self.candidates(claim, choice, (place, node)) {
                        Ok(devices) => options.push((choice, devices)),
                        // The scheduler never gets to the choices after this one.
                        Err(why @ Shortfall::Fails(..)) => {
                            shortfall = Some(why);
                            break;
                        }
                        Err(why) => shortfall = shortfall.or(Some(why)),
                    }
                }
                if options.is_empty() {
                    return Err(shortfall.unwrap_or(Shortfall::Together));
                }
                requests.push(Request {
                    index,
                    claim,
                    options,
                });
            }
        }
        if are_too_many(&requests) {
            return Err(Shortfall::Together);
        }
        let mut search = Search::new(self);
        let is_served = search.serve(&requests);
        *steps += search.steps;
        (grant.slots, grant.draws) = search.into_taken();
        is_served.then_some(grant).ok_or(Shortfall::Together)
    }

    pub fn take(&mut self, grant: Grant<'a>) {
        self.taken.extend(&grant.slots);
        self.meter(&grant.draws, 1);
        (self.anchors).extend(grant.shared_claims.iter().map(|id| (*id, grant.place)));
        self.grants.push(grant);
    }

    /// Undoes the last [`Self::take`].
    pub fn give_back(&mut self) {
        let grant = self.grants.pop().unwrap_or_default();
        grant.slots.iter().for_each(|x| _ = self.taken.remove(x));
        self.meter(&grant.draws, -1);
        (grant.shared_claims.iter()).for_each(|x| _ = self.anchors.remove(x));
    }

    fn meter(&mut self, draws: &[Draw], sign: i64) {
        for draw in draws {
            let sum = self.drawn.entry(draw.meter).or_default();
            *sum = sum.saturating_add(draw.amount.saturating_mul(sign));
        }
    }

    fn is_in_use(&self, slot: Slot, device: &Device) -> bool {
        !device.holder.is_empty() || self.taken.contains(&slot)
    }

    /// The devices that the choice may have, if they are enough.
    fn candidates(
        &self,
        claim: &'a DeviceClaim,
        choice: &'a DeviceChoice,
        (place, node): (usize, &'a Node),
    ) -> Result<Vec<(Slot, &'a Device)>, Shortfall<'a>> {
        let own = (node.devices.iter().enumerate()).map(|(index, x)| ((place, index), x));
        let shared = (self.cluster.shared_devices().values().enumerate())
            .filter(|(_, x)| x.nodes.iter().all(|x| x.matches(&node.name, &node.labels)))
            .filter_map(|(index, x)| Some(((SHARED, index), x.device.as_ref()?)));
        let (mut usable, mut matching, mut unmodelled) = (Vec::new(), 0, None);
        for (slot, device) in own.chain(shared) {
            let is_open = || choice.admin_access || device.shared || !self.is_in_use(slot, device);
            if !choice.selects(device) {
                // The scheduler runs no selector on a device that it could not give anyway.
                match choice.failure_on(device) {
                    Some(why) if !device.partly_known && (choice.count <= 0 || is_open()) => {
                        return Err(Shortfall::Fails(claim, why));
                    }
                    _ => continue,
                }
            }
            let mut draws = device
                .is_metered()
                .then(|| self.draws(choice, (slot, device), false));
            let short = draws
                .iter_mut()
                .flatten()
                .filter(|x| x.amount > x.left)
                .last();
            let is_full = short.is_some_and(|x| matches!(x.meter, Meter::Portion(..)));
            // `All` passes over a shared device that is full.
            if !device.is_large_enough_for(choice) || is_full && choice.count <= 0 {
                continue;
            }
            matching += 1;
            if !device.unmodelled.is_empty() {
                unmodelled = Some(device);
            } else if is_open() && short.is_none() && choice.tolerates(device) {
                usable.push((slot, device));
            }
        }
        let free = usable.len();
        let needed = match choice.count {
            ..=0 => matching.max(1),
            count => count as usize,
        };
        match unmodelled {
            _ if free >= needed => Ok(usable),
            Some(device) => Err(Shortfall::Unmodelled(device)),
            None => Err(Shortfall::TooFew {
                claim,
                choice,
                matching,
                free,
            }),
        }
    }
}

impl DeviceChoice {
    fn selects(&self, device: &Device) -> bool {
        (self.selectors.iter()).all(|x| device.matches.binary_search(&x.id).is_ok())
    }

    /// The failure that its selectors meet, when each is tried in turn until one is false.
    pub fn failure_on<'d>(&self, device: &'d Device) -> Option<&'d str> {
        let mut selectors = self
            .selectors
            .iter()
            .take_while(|_| !device.failures.is_empty());
        let first = selectors.find(|x| device.matches.binary_search(&x.id).is_err())?;
        device.failures.get(&first.id).map(String::as_str)
    }

    fn tolerates(&self, device: &Device) -> bool {
        let tolerates = |taint: &_| self.tolerations.iter().any(|x| x.tolerates(taint));
        device.taints.iter().all(tolerates) && !self.barred.iter().any(|x| x.covers(device))
    }
}

impl DevicePattern {
    pub fn covers(&self, device: &Device) -> bool {
        let is = |wanted: &str, own: &str| wanted.is_empty() || wanted == own;
        is(&self.driver, &device.driver) && is(&self.name, device.short_name())
    }
}

impl Device {
    /// Its name within its pool.
    pub fn short_name(&self) -> &str {
        self.id.rsplit_once('/').map_or(&self.name, |x| x.1)
    }
}
