//! A few nodes that could go, and the cheapest way to remove any set of them.

use plimsoll_proto::PodRow;
use plimsoll_proto::rules::{
    Budgets, Choice, Destination, Ledger, Veto, forecast, sort_in_a_turn, sort_into_turns,
};
use plimsoll_proto::v1::Machine;
use rustc_hash::FxHashMap;

use super::stock::{MOST_NODES, Stock, Suppliers};
use crate::buy::cheapest::{Fit, Mix, Seller, cheapest, effort, price_of};
use crate::digest::digest;
use crate::down::homes::{self, Mover};
use crate::down::preferences::Preferences;
use crate::down::rooms::Wanted;
use crate::memory::Memory;
use crate::place::{Basics, HostId, KindId};
use crate::scene::{Origin, Scene};
use crate::undo::Undo;
use crate::work::{CHECK, HEADROOM};

/// Mixes of several groups that are tried for one set.
const TRIES: usize = 8;
/// Hosts that are looked at only for the room that they could give to buffers.
const MOST_FOR_BUFFERS: usize = 48;

/// A bit for each of a window's nodes.
pub(super) type Set = u32;

#[derive(Clone, Copy)]
pub(super) struct Old<'a> {
    /// Its place among the candidates.
    pub candidate: usize,
    pub machine: &'a Machine,
    pub host: HostId,
    pub price: i64,
    pub evictions: usize,
    /// Whether it may be drained only later.
    pub is_held: bool,
    /// A digest of the machine and what it runs.
    pub key: u64,
}

/// Old nodes, and those that take their place.
#[derive(Clone, Debug)]
pub(super) struct Move {
    /// Places among the candidates.
    pub candidates: Vec<usize>,
    /// Groups, with their new nodes. Spare nodes are among these.
    pub nodes: Vec<(usize, i32)>,
    /// The part of them that must be bought.
    pub purchases: Vec<(usize, i32)>,
    pub old_price: i64,
    pub saving: i64,
    pub estimated: bool,
    pub evictions: usize,
    pub key: u64,
}

/// Pods are given by their places among the movers.
enum Placed {
    Well,
    AgainstPreference(Veto),
    Unsuitably(usize, Veto),
    Stuck(usize),
    /// A buffer whose pods are of this kind would lose room.
    Crowding(KindId),
}

pub(super) struct Window<'w, 's, 'a> {
    pub olds: &'w [Old<'a>],
    pub estimated: bool,
    pub scene: &'w mut Scene<'a>,
    suppliers: &'w mut Suppliers<'s, 'a>,
    ledger: &'w Ledger<'a>,
    memory: &'w Memory,
    now: i64,
    /// In the order that they would have in one turn, each with the bit of its node.
    movers: Vec<(Set, Mover<'a>)>,
    /// Each with its bit if it is an old node, or else zero.
    homes: Vec<(Set, HostId, Destination)>,
    /// What the buffers need beyond the homes' room.
    need: Basics,
    /// By old node: what its pods and its lost room add to that if it goes.
    need_by_old: Vec<Basics>,
    /// What buffers keep on the homes, which is packed anew after each move.
    buffers: Wanted,
    stock: Stock<'a>,
    /// By seller: the old nodes whose groups rank above it.
    betters: Vec<Set>,
    preferences: Preferences<'a>,
    /// The movers' pods and those that need no room, each with the bit of its node.
    evicted: Vec<(Set, &'a PodRow)>,
    /// With no drain in flight. A set that these refuse would never get its turn.
    budgets: Budgets<'a>,
}

impl<'w, 's, 'a> Window<'w, 's, 'a> {
    /// `jobs` are the old nodes' short jobs, whose next runs need room too. `others` are the hosts
    /// that may take pods, apart from the old ones.
    pub(super) fn new(
        (olds, estimated): (&'w [Old<'a>], bool),
        (evicted, jobs): (Vec<(Set, &'a PodRow)>, Vec<&'a PodRow>),
        others: Vec<HostId>,
        scene: &'w mut Scene<'a>,
        suppliers: &'w mut Suppliers<'s, 'a>,
        (ledger, memory, now): (&'w Ledger<'a>, &'w Memory, i64),
        preferences: Preferences<'a>,
    ) -> Option<Self> {
        let (cluster, placement) = (suppliers.cluster, &mut scene.placement);
        let nodes = Vec::from_iter(olds.iter().map(|x| x.machine.node.as_str()));
        let pods = evicted.iter().map(|x| x.1).chain(jobs);
        let movers = pods.map(|pod| Mover::new(cluster, placement, pod));
        let mut movers = movers.collect::<Option<Vec<_>>>()?;
        movers.retain(|x| !placement.kind(x.kind).expendable);
        sort_in_a_turn(cluster, &mut movers, |x| {
            (x.pod, placement.kind(x.kind).shape)
        });
        let bits: FxHashMap<&str, Set> = nodes.iter().zip(0..).map(|(x, n)| (*x, 1 << n)).collect();
        let old_hosts = Vec::from_iter(olds.iter().map(|x| x.host));
        let mut hosts = [old_hosts.clone(), others.clone()]
            .map(|hosts| homes::roomiest(placement, hosts, &movers))
            .concat();
        let kept_on = |hosts: &[HostId]| suppliers.rooms.on(&[hosts, &old_hosts].concat());
        let buffers = kept_on(&hosts);
        let further = (old_hosts.iter().chain(&others))
            .filter(|x| buffers.may_use(placement, **x) && !hosts.contains(x));
        hosts.extend(Vec::from_iter(further.take(MOST_FOR_BUFFERS)));
        let buffers = kept_on(&hosts);
        let bit_of = |host| {
            olds.iter()
                .position(|x| x.host == host)
                .map_or(0, |n| 1 << n)
        };
        let homes = hosts
            .into_iter()
            .map(|x| (bit_of(x), x, homes::describe(cluster, placement, x)));
        let homes = Vec::from_iter(homes);
        let (mut need, mut by_old) = (buffers.requests(placement), vec![[0; 3]; olds.len()]);
        let requests = movers.iter().map(|x| (bits[x.pod.node()], x.requests));
        for (bit, amounts) in requests.chain(homes.iter().map(|x| (x.0, x.2.free))) {
            if let Some(old) = by_old.get_mut(bit.trailing_zeros() as usize) {
                *old = plus(*old, amounts);
            }
        }
        for (_, _, home) in &homes {
            need = plus(need, home.free.map(i64::saturating_neg));
        }
        let stock = suppliers.stock(scene, (&movers, &buffers), estimated);
        let betters = |seller: &Seller| {
            let group = &suppliers.market.offers[seller.group].view.group.id;
            set_of(olds, |old| {
                suppliers.ranks.is_below(group, &old.machine.group)
            })
        };
        Some(Self {
            homes,
            need,
            need_by_old: by_old,
            betters: stock.sellers.iter().map(betters).collect(),
            stock,
            buffers,
            preferences,
            evicted,
            budgets: Budgets::new(cluster, &[]),
            movers: movers
                .into_iter()
                .map(|x| (bits[x.pod.node()], x))
                .collect(),
            olds,
            estimated,
            scene,
            suppliers,
            ledger,
            memory,
            now,
        })
    }

    pub(super) fn members(&self, set: Set) -> impl Iterator<Item = &'w Old<'a>> + use<'w, 'a> {
        let olds = self.olds;
        places(set).filter_map(move |n| olds.get(n))
    }

    /// Whether the ScalingPolicies let these nodes be drained together. A move for later is judged then.
    pub(super) fn check_pace(&self, set: Set) -> Result<(), Veto> {
        let has_policies = !self.suppliers.cluster.scaling_policies().is_empty();
        if !has_policies || self.members(set).any(|x| x.is_held) {
            return Ok(());
        }
        (self.suppliers.pace).check(&Vec::from_iter(self.members(set).map(|x| x.machine)))
    }

    /// The cheapest move that removes the set, may be made, and leaves less than `below` to pay.
    pub(super) fn allowed(&mut self, set: Set, below: i64) -> Option<Move> {
        let sellers = self.stock.sellers.clone();
        Some(self.cheapest(set, below, &sellers, true)?.0)
    }

    /// The same if there were no limits, with what stands in its way.
    pub(super) fn without_limits(
        &mut self,
        set: Set,
        below: i64,
    ) -> Option<(Move, Result<(), Veto>)> {
        let unlimited = |seller: &Seller| Seller {
            most: MOST_NODES,
            ..*seller
        };
        let sellers = Vec::from_iter(self.stock.sellers.iter().map(unlimited));
        self.cheapest(set, below, &sellers, false)
    }

    fn cheapest(
        &mut self,
        set: Set,
        below: i64,
        sellers: &[Seller],
        must_be_allowed: bool,
    ) -> Option<(Move, Result<(), Veto>)> {
        self.scene
            .placement
            .work
            .charge(effort(sellers) + 2 * self.movers.len());
        let sellers = &self.not_below(set, sellers);
        let going = places(set).filter_map(|n| self.need_by_old.get(n));
        let need = going.fold(self.need, |need, more| plus(need, *more));
        // Totals rule most sets out before any mix is tried.
        let (mut found, mut movers) = (None, None);
        cheapest(sellers, need, below, TRIES, |mix| {
            let movers = movers.get_or_insert_with(|| self.movers_of(set)).as_deref();
            let Some(movers) = movers.filter(|_| !self.scene.placement.work.is_exhausted()) else {
                return Fit::Useless;
            };
            // More nodes may give room, keep the pods apart, or draw a pod away from one that harms it.
            let (preferred, more_may_help) = match self.fit(set, movers, mix) {
                Placed::Well => (Ok(()), false),
                Placed::AgainstPreference(veto) => (Err(veto), true),
                Placed::Unsuitably(pod, veto) => {
                    (Err(veto), has_any(mix, self.stock.suits(&movers[pod])))
                }
                Placed::Stuck(pod) => {
                    return self.shortfall(movers[pod].kind, self.stock.suits(&movers[pod]), mix);
                }
                Placed::Crowding(kind) => {
                    let takers = self.stock.takers.get(&kind).copied().unwrap_or(0);
                    return self.shortfall(kind, takers, mix);
                }
            };
            let step = self.describe(set, mix);
            let verdict = preferred.and_then(|()| self.check(set, mix, step.key));
            if verdict.is_err() && must_be_allowed {
                return if more_may_help {
                    Fit::TooSmall
                } else {
                    Fit::Useless
                };
            }
            found = Some((step, verdict));
            Fit::Holds
        });
        found
    }

    /// The set's pods in the order of their eviction. `None` if the budgets would never let them all go.
    fn movers_of(&self, set: Set) -> Option<Vec<Mover<'a>>> {
        let evicted = self.evicted.iter().filter(|x| x.0 & set != 0);
        self.budgets
            .check(&Vec::from_iter(evicted.map(|x| x.1)))
            .ok()?;
        let mut movers = Vec::from_iter(self.movers.iter().filter(|x| x.0 & set != 0));
        sort_into_turns(self.suppliers.cluster, &mut movers, |x| {
            (x.0, x.1.is_dear_to_restart)
        });
        Some(movers.into_iter().map(|x| x.1).collect())
    }

    /// The verdict on a mix that has no room for a pod. `takers` has a bit for each seller that would.
    fn shortfall(&self, kind: KindId, takers: u32, mix: &Mix) -> Fit {
        let shape = self.scene.placement.kind(kind).shape;
        let mut resources = shape.requests.keys();
        if !has_any(mix, takers) {
            Fit::Useless
        } else if !shape.claims.is_empty() || resources.any(|name| name.contains('/')) {
            Fit::ShortOfDevices(takers)
        } else {
            Fit::TooSmall
        }
    }

    /// The sellers, of which those that rank below one of the set's groups sell nothing.
    fn not_below(&self, set: Set, sellers: &[Seller]) -> Vec<Seller> {
        let limit = |(seller, betters): (&Seller, &Set)| Seller {
            most: if set & betters == 0 { seller.most } else { 0 },
            ..*seller
        };
        sellers.iter().zip(&self.betters).map(limit).collect()
    }

    /// What comes of the pods where the scheduler would put them.
    fn fit(&mut self, set: Set, movers: &[Mover<'a>], mix: &Mix) -> Placed {
        self.place(set, movers, mix).unwrap_or_else(Placed::Stuck)
    }

    fn place(&mut self, set: Set, movers: &[Mover<'a>], mix: &Mix) -> Result<Placed, usize> {
        let (stock, cluster) = (&self.stock, self.suppliers.cluster);
        let staying = || self.homes.iter().filter(|x| x.0 & set == 0);
        let mut hosts = Vec::from_iter(staying().map(|x| x.1));
        let new = (0..stock.sellers.len()).flat_map(|x| (0..mix[x] as usize).map(move |n| (x, n)));
        let new = Vec::from_iter(new);
        let fresh = new.iter().map(|(seller, _)| &stock.fresh[*seller]);
        let destinations = Vec::from_iter(staying().map(|x| &x.2).chain(fresh));

        // Most mixes fail on room alone, which is quick to see.
        let placement = &mut self.scene.placement;
        placement
            .work
            .charge(movers.len() * destinations.len() * CHECK / 4);
        let pods = movers.iter().map(|x| (x.family, x.requests));
        forecast(
            pods,
            &destinations,
            Choice::Scheduler,
            |pod, place| match place.checked_sub(hosts.len()) {
                None => placement.admits(movers[pod].kind, hosts[place]).is_ok(),
                Some(n) => stock.takers[&movers[pod].kind] >> new[n].0 & 1 == 1,
            },
        )?;
        let olds = self.members(set);
        self.scene.trial(|scene| {
            olds.for_each(|old| homes::close(cluster, &mut scene.placement, old.host));
            for (seller, n) in new {
                let spare = stock.spares[seller].get(n).copied();
                hosts.push(
                    spare
                        .or_else(|| scene.open(Origin::Planned(stock.sellers[seller].group)))
                        .ok_or(0_usize)?,
                );
            }
            // The scheduler knows nothing of what suits a pod, so that is checked once it has chosen.
            let (placement, hosts) = (&mut scene.placement, (&hosts[..], &destinations[..]));
            if self.memory.has_lost_room()
                && let Err(kind) = self.buffers.check_margin(placement, movers, hosts)
            {
                return Ok(Placed::Crowding(kind));
            }
            let homes = homes::place(placement, movers, hosts, Choice::Scheduler, |_, _, _| true)?;
            for (index, (mover, home)) in movers.iter().zip(&homes).enumerate() {
                if let Err(unsuitable) = mover.needs.check(placement, *home) {
                    let reason = unsuitable.reason(mover.pod, placement.kind(mover.kind).shape);
                    return Ok(Placed::Unsuitably(index, reason.into()));
                }
            }
            if let Some(pod) = homes::without_margin(placement, movers, (&homes, hosts.0)) {
                return Err(pod);
            }
            if let Err(kind) = placement.trial(|x| self.buffers.pack(x, hosts.0)) {
                return Ok(Placed::Crowding(kind));
            }
            let moves = movers.iter().map(|x| x.pod).zip(homes);
            for (pod, home) in moves.clone() {
                if let Err(veto) =
                    (self.suppliers.ranks).check(pod, &placement.site(home).node.name)
                {
                    return Ok(Placed::AgainstPreference(veto));
                }
            }
            Ok(match self.preferences.trial(|x| x.make(placement, moves)) {
                Ok(()) => Placed::Well,
                Err(undone) => Placed::AgainstPreference(undone.into()),
            })
        })
    }

    fn check(&mut self, set: Set, mix: &Mix, key: u64) -> Result<(), Veto> {
        self.scene.placement.work.charge(4 * HEADROOM);
        self.suppliers.check(&self.stock, mix)?;
        let offers = &self.suppliers.market.offers;
        let purchases = self
            .stock
            .purchases(mix)
            .map(|(x, nodes)| (offers[x].view.group, nodes));
        (self.ledger).check_spot_shares(purchases, self.members(set).map(|old| old.machine))?;
        let mut ledger = self.ledger.clone();
        for old in self.members(set) {
            ledger.check_removal(old.machine)?;
            ledger.remove(old.machine);
        }
        self.memory
            .check_move(self.suppliers.cluster, key, self.now)
    }

    fn describe(&self, set: Set, mix: &Mix) -> Move {
        let sellers = &self.stock.sellers;
        let nodes = sellers.iter().zip(*mix).map(|(x, nodes)| (x.group, nodes));
        let nodes = Vec::from_iter(nodes.filter(|(_, nodes)| *nodes > 0));
        // With the group's size in it, a plan whose purchase other pods have kept is a new plan.
        let bought = (0..sellers.len()).filter(|x| mix[*x] > 0).map(|x| {
            let group = self.suppliers.market.offers[sellers[x].group].view.group;
            let in_use = i64::from(group.replicas) - self.stock.spares[x].len() as i64;
            digest(format!("{} {in_use} {}", mix[x], group.id))
        });
        let old_price: i64 = self.members(set).map(|old| old.price).sum();
        Move {
            key: self
                .members(set)
                .map(|old| old.key)
                .chain(bought)
                .fold(0, |a, b| a ^ b),
            candidates: self.members(set).map(|old| old.candidate).collect(),
            nodes,
            purchases: self.stock.purchases(mix).collect(),
            old_price,
            saving: old_price - price_of(sellers, mix),
            estimated: self.estimated,
            evictions: self.members(set).map(|old| old.evictions).sum(),
        }
    }
}

/// Those of a window's nodes that pass the test.
pub(super) fn set_of(olds: &[Old], test: impl Fn(&Old) -> bool) -> Set {
    (olds.iter().zip(0..)).fold(0, |set, (old, n)| set | Set::from(test(old)) << n)
}

/// The places of the set's nodes in the window, in order.
fn places(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then_some(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

fn plus(a: Basics, b: Basics) -> Basics {
    [0, 1, 2].map(|x| a[x].saturating_add(b[x]))
}

/// Whether the mix has a node of one of these sellers, which have a bit each.
fn has_any(mix: &Mix, sellers: u32) -> bool {
    (0..mix.len()).any(|x| mix[x] > 0 && sellers >> x & 1 == 1)
}
