//! Buys nodes for the pods that are left: each group bids, the expanders choose, and the rest is
//! put up again, until no group can take another pod.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::balance;
use super::cheapest::Seller;
use super::expander::Estimate;
use super::market::{Market, Suitability};
use super::mix::Mixer;
use super::trend::{Expected, may_be_bought_ahead};
use crate::place::{Basics, Claimant};
use crate::scene::{Origin, Packer, Queue, Scene};
use crate::undo::Undo;
use crate::work::{CHECK, HEADROOM};

/// The steps that may go into comparing groups. Past them, a bid is renewed only when it wins.
const COMPARISON_STEPS: u64 = 10_000_000;
/// With no more bidders than this, every bid is always renewed.
const FEW_BIDDERS: usize = 8;
/// Beside a `maxSpotShare`, a winner gets one part in this many of its bid before all bid again.
const RATIONS: i32 = 8;

struct Bid {
    group: usize,
    /// The demands that suit the group.
    queue: Queue,
    /// `None` if its next node would take no pod, as things stood.
    estimate: Option<Estimate>,
    /// Whether nothing has been bought since the estimate.
    is_fresh: bool,
    /// Whether it can never win again.
    is_out: bool,
}

/// Which groups may bid. One on trial has failed, and has given no node since.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Bidders {
    All,
    Proven,
    OnTrial,
}

struct Auction<'s, 'm, 'a> {
    bidders: Bidders,
    market: &'s mut Market<'m>,
    scene: &'s mut Scene<'a>,
    packer: &'s mut Packer<'a>,
    suits: &'s Suitability,
    /// An estimate stops at this many nodes, so that all bids together stay within their steps.
    most_nodes: i32,
    /// Set if the pods are part of a trickle.
    expected: Option<Expected>,
}

pub(crate) fn hold<'a>(
    market: &mut Market,
    scene: &mut Scene<'a>,
    packer: &mut Packer<'a>,
    suits: &Suitability,
    bidders: Bidders,
) {
    let (mut auction, mut bids) = Auction::open(market, scene, packer, suits, bidders);
    let mut steps_left = COMPARISON_STEPS;
    while !auction.packer.is_done() && !auction.scene.placement.work.is_exhausted() {
        if steps_left > 0 || bids.len() <= FEW_BIDDERS || bids.iter().all(|x| x.estimate.is_none())
        {
            let before = auction.scene.placement.work.spent();
            bids.iter_mut().for_each(|bid| auction.renew(bid));
            steps_left = steps_left.saturating_sub(auction.scene.placement.work.spent() - before);
        }
        bids.retain(|bid| !bid.is_out);
        auction.scene.placement.work.charge(bids.len() * CHECK);
        let standing = || {
            bids.iter()
                .filter_map(|bid| Some((bid.group, bid.estimate.as_ref()?)))
        };
        // Taking the oldest failure first gives each group its turn, whatever the expanders prefer.
        let failed_at = |group: usize| auction.market.offers[group].view.supply.failed_at();
        let oldest = standing().map(|(group, _)| failed_at(group)).min();
        let in_turn: Vec<_> = standing()
            .filter(|(group, _)| Some(failed_at(*group)) == oldest)
            .collect();
        // Each other node makes room under a `maxSpotShare`, so those are bought a few at a time.
        let is_rationed = bids.iter().any(|bid| auction.market.rations(bid.group));
        // A mix is the cheapest for these pods alone.
        let sellers = match auction.expected.is_some() || is_rationed {
            true => Vec::new(),
            false => auction.market.for_a_mix(in_turn.clone()),
        };
        if auction.buy_mix(&sellers, &bids) {
            bids.iter_mut().for_each(|bid| bid.is_fresh = false);
            continue;
        }
        let Some(winner) = auction.market.choose(in_turn) else {
            if bids.iter().all(|bid| bid.is_fresh) {
                return;
            }
            continue;
        };
        auction
            .market
            .note_rivals(winner, standing().map(|(group, _)| group));
        let Some(bid) = bids.iter_mut().find(|bid| bid.group == winner) else {
            return;
        };
        auction.renew(bid);
        if let Some(estimate) = &bid.estimate {
            let most = if is_rationed {
                (estimate.nodes / RATIONS).max(1)
            } else {
                i32::MAX
            };
            bid.is_out = !auction.award(bid, most);
            bids.iter_mut().for_each(|bid| bid.is_fresh = false);
        }
    }
}

/// The group on trial that the expanders would choose if it had not failed, provided that it has
/// no retry on its way, and failed before these pods came.
pub(crate) fn worth_a_probe<'a>(
    market: &mut Market,
    scene: &mut Scene<'a>,
    packer: &mut Packer<'a>,
    suits: &Suitability,
) -> Option<usize> {
    let (mut auction, mut bids) = Auction::open(market, scene, packer, suits, Bidders::All);
    bids.retain(|bid| auction.market.offers[bid.group].view.retries() == 0);
    bids.iter_mut().for_each(|bid| auction.renew(bid));
    let standing = || {
        bids.iter()
            .filter_map(|bid| Some((bid.group, bid.estimate.as_ref()?)))
    };
    let favourite = market.choose(standing().collect())?;
    let view = market.offers[favourite].view;
    let is_known = view.doubt.as_ref().is_some_and(|doubt| doubt.is_evident);
    let failed_at = view.supply.failed_at().filter(|_| !is_known)?;
    let (_, estimate) = standing().find(|(group, _)| *group == favourite)?;
    let mut pods = estimate
        .demands
        .iter()
        .filter_map(|x| packer.demands[*x].next());
    pods.all(|pod| pod.created_unix_ms() > failed_at)
        .then_some(favourite)
}

impl<'s, 'm, 'a> Auction<'s, 'm, 'a> {
    fn open(
        market: &'s mut Market<'m>,
        scene: &'s mut Scene<'a>,
        packer: &'s mut Packer<'a>,
        suits: &'s Suitability,
        bidders: Bidders,
    ) -> (Self, Vec<Bid>) {
        let mut auction = Self {
            bidders,
            market,
            scene,
            packer,
            suits,
            most_nodes: 1,
            expected: None,
        };
        let groups = 0..auction.market.offers.len();
        let bids: Vec<Bid> = groups.filter_map(|group| auction.enter(group)).collect();
        let steps_per_node: usize = bids.iter().map(|bid| bid.queue.len() + 100 * CHECK).sum();
        auction.most_nodes = (COMPARISON_STEPS / steps_per_node.max(1) as u64).max(1) as i32;
        let expected = Expected::among(bids.iter().map(|x| auction.market.offers[x.group].trend));
        auction.expected = (auction.pending().filter(|x| expected.outweighs(*x))).map(|_| expected);
        (auction, bids)
    }

    /// What the pods request that are left. `None` for a buffer's or a request's, whose numbers are known.
    fn pending(&self) -> Option<Basics> {
        let mut sum: Basics = [0; 3];
        for demand in &self.packer.demands {
            let left = demand.claimants.len() - demand.homes.len();
            if !matches!(demand.next(), None | Some(Claimant::Pod(_))) {
                return None;
            }
            let each = self.scene.placement.kind(demand.kind).basics;
            sum = [0, 1, 2].map(|x| sum[x].saturating_add(each[x].saturating_mul(left as i64)));
        }
        Some(sum)
    }

    fn may_bid(&self, group: usize) -> bool {
        let is_proven = self.market.offers[group].view.supply.is_proven();
        self.bidders == Bidders::All || is_proven == (self.bidders == Bidders::Proven)
    }

    fn is_wanted(&self, group: usize, demand: usize) -> bool {
        self.suits.holds(group, demand) && self.packer.demands[demand].next().is_some()
    }

    fn enter(&mut self, group: usize) -> Option<Bid> {
        let demands = self.packer.demands.len();
        self.scene.placement.work.charge(2 * demands);
        if !self.may_bid(group) || !(0..demands).any(|demand| self.is_wanted(group, demand)) {
            return None;
        }
        let mut queue = self.scene.trial(|scene| {
            let host = scene.open(Origin::Planned(group))?;
            Some(Queue::clone(&self.packer.queue(&mut scene.placement, host)))
        })?;
        queue.retain(|demand| self.is_wanted(group, demand));
        Some(Bid {
            group,
            queue,
            estimate: None,
            is_fresh: false,
            is_out: false,
        })
    }

    fn headroom(&mut self, group: usize) -> i32 {
        self.scene.placement.work.charge(HEADROOM);
        self.market.headroom(group).nodes
    }

    /// Works out what the group would buy, and takes it all back.
    fn renew(&mut self, bid: &mut Bid) {
        if std::mem::replace(&mut bid.is_fresh, true) {
            return;
        }
        self.scene.placement.work.charge(bid.queue.len());
        bid.queue.retain(|demand| self.is_wanted(bid.group, demand));
        let headroom = if bid.queue.len() > 0 {
            self.headroom(bid.group)
        } else {
            0
        };
        bid.is_out |= headroom == 0 && (bid.queue.len() == 0 || !self.market.rations(bid.group));

        let (most, expected) = (headroom.min(self.most_nodes), self.expected);
        let mut state = (&mut *self.market, &mut *self.scene, &mut *self.packer);
        bid.estimate = state.trial(|(market, scene, packer)| {
            let (before, mut nodes) = (packer.placed.len(), 0);
            while nodes < most
                && let Some(host) = scene.open(Origin::Planned(bid.group))
                && packer.fill(&mut scene.placement, host, &bid.queue, false) > 0
            {
                nodes += 1;
            }
            let template = market.offers[bid.group].view.template.as_ref()?;
            let used = packer.requests_since(&scene.placement, before);
            let estimate = |used| Estimate::new(template, nodes, used, &packer.placed[before..]);
            match expected.filter(|_| may_be_bought_ahead(market.offers[bid.group].view)) {
                _ if nodes == 0 => None,
                None => Some(estimate(used)),
                Some(expected) => {
                    let room = (nodes, scene.room_of_new(bid.group)?);
                    Some(estimate(expected.on_top_of(used, room)).for_the_long_run(template))
                }
            }
        });
    }

    /// Buys the cheapest mix of these groups. Returns whether anything was bought.
    fn buy_mix(&mut self, groups: &[usize], bids: &[Bid]) -> bool {
        let offer = |group: &usize| {
            let seller = Seller {
                group: *group,
                price: self.market.offers[*group].view.price?.hourly_micros,
                room: self.scene.room_of_new(*group)?,
                most: self.headroom(*group),
            };
            Some((seller, bids.iter().find(|bid| bid.group == *group)?))
        };
        let (sellers, bids): (Vec<Seller>, Vec<&Bid>) = groups.iter().filter_map(offer).unzip();
        if sellers.is_empty() {
            return false;
        }
        let mut mixer = Mixer {
            market: self.market,
            scene: self.scene,
            packer: self.packer,
            sellers: &sellers,
            queues: &Vec::from_iter(bids.iter().map(|bid| &bid.queue)),
        };
        let orders = bids.iter().zip(mixer.solve());
        let (mut orders, passed_over): (Vec<_>, Vec<_>) = orders.partition(|(_, nodes)| *nodes > 0);
        orders.sort_by_key(|(bid, _)| bid.group);
        let mut has_bought = false;
        for (bid, nodes) in orders {
            self.market
                .note_rivals(bid.group, passed_over.iter().map(|(x, _)| x.group));
            has_bought |= self.award(bid, nodes);
        }
        has_bought
    }

    /// Buys up to `most` nodes for the winner, each in the smallest of its similar groups. Returns
    /// whether anything was bought.
    fn award(&mut self, bid: &Bid, mut most: i32) -> bool {
        let demands = bid
            .estimate
            .as_ref()
            .map_or(&[][..], |estimate| &estimate.demands);
        let (policy, offers) = (self.market.cluster.scale_up_policy(), &self.market.offers);
        let mut peers = balance::peers(policy, offers, bid.group, &mut self.scene.placement.work);
        self.scene
            .placement
            .work
            .charge(peers.len() * demands.len());
        peers.retain(|peer| {
            self.may_bid(*peer)
                && demands
                    .iter()
                    .all(|demand| self.suits.holds(*peer, *demand))
        });
        let turn =
            |market: &Market, group| Reverse((market.size(group), group != bid.group, group));
        let groups = peers.into_iter().chain([bid.group]);
        let mut turns: BinaryHeap<_> = groups.map(|group| turn(self.market, group)).collect();

        let before = self.packer.placed.len();
        while let Some(Reverse((_, _, group))) = turns.pop() {
            if most == 0 || self.packer.is_done() || self.scene.placement.work.is_exhausted() {
                break;
            }
            let is_called_for =
                group == bid.group || demands.iter().any(|x| self.is_wanted(group, *x));
            if is_called_for && self.headroom(group) > 0 && self.buy_one(group, bid) {
                most -= 1;
                turns.push(turn(self.market, group));
            }
        }
        self.packer.placed.len() > before
    }

    fn buy_one(&mut self, group: usize, bid: &Bid) -> bool {
        // A similar group's own pods come first there, as they will once it is on its way.
        let queue = (group == bid.group).then_some(&bid.queue);
        let is_filled = self.scene.fill_new(self.packer, group, queue);
        self.market.buy(group, is_filled.into());
        is_filled
    }
}
