//! The groups from which a move may buy.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Destination, Pace, Veto, worth_of};
use plimsoll_proto::v1::Operation;
use rustc_hash::{FxHashMap, FxHashSet};

use super::priorities::Ranks;
use crate::buy::Market;
use crate::buy::cheapest::{MOST_SELLERS, Mix, Seller};
use crate::down::homes::{Mover, describe};
use crate::down::rooms::{Rooms, Wanted};
use crate::down::suitable::Needs;
use crate::down::waiting::{check_purchase, check_returnable};
use crate::place::{Claimant, HostId, KindId};
use crate::scene::{Origin, Scene};
use crate::undo::Undo;

/// Of one group, in one move.
pub(super) const MOST_NODES: i32 = 32;

/// The lists go by seller.
#[derive(Default)]
pub(super) struct Stock<'a> {
    pub sellers: Vec<Seller>,
    /// What a new node is like.
    pub fresh: Vec<Destination>,
    /// Empty nodes that would go. They are used before any is bought, and count at their price.
    pub spares: Vec<Vec<HostId>>,
    /// By kind: a bit for each seller whose node takes it.
    pub takers: FxHashMap<KindId, u32>,
    /// The same, of those whose node also meets these needs.
    suits: FxHashMap<(KindId, Needs<'a>), u32>,
}

pub(super) struct Suppliers<'s, 'a> {
    pub cluster: &'a Cluster,
    pub operations: &'a [Operation],
    pub pace: &'s Pace<'a>,
    pub market: &'s mut Market<'a>,
    /// By group.
    pub spares: &'s [Vec<HostId>],
    /// Whether another replacement has bought nodes, and is not done.
    pub is_taken: bool,
    pub rooms: &'s Rooms,
    pub ranks: Ranks<'a>,
}

impl<'a> Suppliers<'_, 'a> {
    /// The groups with such a price that take the pods best.
    pub(super) fn stock(
        &self,
        scene: &mut Scene<'a>,
        (movers, buffers): (&[Mover<'a>], &Wanted),
        estimated: bool,
    ) -> Stock<'a> {
        let pods = movers
            .iter()
            .map(|x| (x.kind, x.needs, Claimant::Pod(x.pod)));
        let kept = (buffers.kinds()).map(|x| (x, Needs::default(), Claimant::Placeholder));
        let mut kinds = Vec::from_iter(pods.chain(kept));
        let mut seen = FxHashSet::default();
        kinds.retain(|(kind, needs, _)| seen.insert((*kind, *needs)));
        let offer = |group: usize| {
            let view = self.market.offers[group].view;
            let price = view
                .price
                .filter(|x| x.estimated == estimated && view.group.bounds.is_some())?;
            scene.trial(|scene| {
                let (host, placement) = (scene.open(Origin::Planned(group))?, &mut scene.placement);
                let takes = kinds
                    .iter()
                    .map(|(kind, _, pod)| placement.check_alone(*kind, *pod, host).is_ok());
                let takes = Vec::from_iter(takes);
                let suits = (kinds.iter().zip(&takes))
                    .map(|((_, needs, _), takes)| *takes && needs.check(placement, host).is_ok());
                let suits = Vec::from_iter(suits);
                let fresh = describe(self.cluster, placement, host);
                let for_sale = self
                    .check_rest(group)
                    .map_or(0, |()| self.market.headroom(group).nodes);
                let most = for_sale
                    .saturating_add(self.spares[group].len() as i32)
                    .min(MOST_NODES);
                let seller = Seller {
                    group,
                    price: price.hourly_micros,
                    room: fresh.free,
                    most,
                };
                takes
                    .contains(&true)
                    .then_some((seller, fresh, suits, takes))
            })
        };
        let mut offers = Vec::from_iter((0..self.market.offers.len()).filter_map(offer));
        offers.sort_by_key(|(x, ..)| {
            let dearness = x.price as f64 / worth_of(x.room[0], x.room[1], 0).max(1) as f64;
            (x.most == 0, (dearness * 1e6) as i64, -x.most)
        });
        // Each kind's best and cheapest seller stay, however many others are better for other pods.
        let mut is_needed = vec![false; offers.len()];
        for kind in 0..kinds.len() {
            let takers = || (0..offers.len()).filter(|x| offers[*x].2[kind]);
            let cheapest = takers().min_by_key(|x| (offers[*x].0.most == 0, offers[*x].0.price));
            takers()
                .take(1)
                .chain(cheapest)
                .for_each(|x| is_needed[x] = true);
        }
        let mut offers = Vec::from_iter(offers.into_iter().zip(is_needed));
        offers.sort_by_key(|(_, is_needed)| !is_needed);
        let mut stock = Stock::default();
        for (place, ((seller, fresh, suits, takes), _)) in
            offers.into_iter().take(MOST_SELLERS).enumerate()
        {
            for ((&(kind, needs, _), suits), takes) in kinds.iter().zip(suits).zip(takes) {
                *stock.takers.entry(kind).or_default() |= u32::from(takes) << place;
                *stock.suits.entry((kind, needs)).or_default() |= u32::from(suits) << place;
            }
            stock.sellers.push(seller);
            stock.fresh.push(fresh);
            stock.spares.push(self.spares[seller.group].clone());
        }
        stock
    }

    fn check_rest(&self, group: usize) -> Result<(), Veto> {
        let view = self.market.offers[group].view;
        check_returnable(view)?;
        check_purchase(view, self.operations, self.is_taken)
    }

    /// Checks that the nodes may be bought together, with the old ones still counted.
    pub(super) fn check(&mut self, stock: &Stock, mix: &Mix) -> Result<(), Veto> {
        stock
            .purchases(mix)
            .try_for_each(|(group, _)| self.check_rest(group))?;
        self.market.trial(|market| {
            stock.purchases(mix).try_for_each(|(group, nodes)| {
                let headroom = market.headroom(group);
                market.buy(group, nodes);
                (nodes <= headroom.nodes)
                    .then_some(())
                    .ok_or(headroom.bound_by.into())
            })
        })
    }
}

impl<'a> Stock<'a> {
    /// A bit for each seller whose node takes the pod, and suits it.
    pub(super) fn suits(&self, mover: &Mover<'a>) -> u32 {
        self.suits
            .get(&(mover.kind, mover.needs))
            .copied()
            .unwrap_or(0)
    }

    /// The groups that must grow for a mix, and by how much.
    pub(super) fn purchases(&self, mix: &Mix) -> impl Iterator<Item = (usize, i32)> {
        let sellers = self.sellers.iter().zip(&self.spares).zip(*mix);
        let missing =
            sellers.map(|((seller, spares), nodes)| (seller.group, nodes - spares.len() as i32));
        missing.filter(|(_, nodes)| *nodes > 0)
    }
}
