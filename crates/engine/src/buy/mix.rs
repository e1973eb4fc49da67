//! The price expander: the cheapest mix of groups for the waiting pods.
//!
//! It starts from the better of a greedy mix and each group alone, and then swaps nodes for cheaper
//! ones. A mix is judged by filling its nodes in the order of their groups, as the next decision will
//! once they are on their way, so that one finds that enough was bought.

use std::cmp::Reverse;

use plimsoll_proto::rules::worth_of;

use super::cheapest::{Fit, Mix, Seller, cheapest, effort, price_of, room_of};
use super::market::Market;
use crate::place::Basics;
use crate::scene::{Packer, Queue, Scene};
use crate::undo::Undo;
use crate::work::HEADROOM;

/// The steps that may go into improving on the first mix.
const SEARCH_STEPS: u64 = 4_000_000;
const TRIES: usize = 12;

pub(super) struct Mixer<'s, 'm, 'a> {
    pub market: &'s mut Market<'m>,
    pub scene: &'s mut Scene<'a>,
    pub packer: &'s mut Packer<'a>,
    /// Of equally cheap mixes, one of earlier sellers is kept.
    pub sellers: &'s [Seller],
    /// By seller: the demands that suit it.
    pub queues: &'s [&'s Queue],
}

/// A mix without the nodes that took no pod, and what the others took.
#[derive(Clone, Copy, Default)]
struct Filled {
    mix: Mix,
    used: Basics,
}

impl Mixer<'_, '_, '_> {
    pub(super) fn solve(&mut self) -> Mix {
        let mut best = self.complete(Mix::default());
        let deadline = self.spent().saturating_add(SEARCH_STEPS);
        for (place, seller) in self.sellers.iter().enumerate() {
            if self.spent() < deadline {
                let mut alone = Mix::default();
                alone[place] = seller.most;
                let alone = self.fill(&alone, false).mix;
                let other = self.complete(alone);
                if self.rank(&other) < self.rank(&best) {
                    best = other;
                }
            }
        }
        while let Some(better) = self.improve(&best, deadline) {
            best = better;
        }
        best.mix
    }

    fn spent(&self) -> u64 {
        self.scene.placement.work.spent()
    }

    /// Serving more pods matters most: under a limit, cheap nodes may be too small.
    fn rank(&self, filled: &Filled) -> impl Ord + use<> {
        let nodes: i32 = filled.mix.iter().sum();
        (
            Reverse(filled.used[2]),
            price_of(self.sellers, &filled.mix),
            nodes,
        )
    }

    /// Adds nodes until no pod that could be served is left.
    fn complete(&mut self, mut mix: Mix) -> Filled {
        for _ in 0..4 {
            let more = self.fill(&mix, true).mix;
            if std::mem::replace(&mut mix, more) == more {
                break;
            }
        }
        self.fill(&mix, false)
    }

    /// Gives back all nodes, or any two, and buys the cheapest that make up for them.
    fn improve(&mut self, best: &Filled, deadline: u64) -> Option<Filled> {
        let bought = || (0..best.mix.len()).filter(|place| best.mix[*place] > 0);
        let pairs = bought().flat_map(|a| bought().filter(move |b| a <= *b).map(move |b| [a, b]));
        let without = |pair: [usize; 2]| {
            let mut kept = best.mix;
            pair.into_iter().for_each(|x| kept[x] = 0.max(kept[x] - 1));
            kept
        };
        [Mix::default()]
            .into_iter()
            .chain(pairs.map(without))
            .find_map(|kept| {
                let sellers = self.sellers;
                self.scene.placement.work.charge(effort(sellers));
                let room = room_of(sellers, &kept);
                let need = [0, 1, 2].map(|x| best.used[x].saturating_sub(room[x]));
                let below = price_of(sellers, &best.mix) - price_of(sellers, &kept);
                let mut found = None;
                cheapest(sellers, need, below, TRIES, |more| {
                    if self.spent() >= deadline {
                        return Fit::Useless;
                    }
                    let mix = std::array::from_fn(|x| kept[x] + more[x]);
                    let filled = self.fill(&mix, false);
                    found = Some(filled).filter(|x| x.used[2] >= best.used[2]);
                    match found {
                        Some(_) => Fit::Holds,
                        None if filled.mix == mix => Fit::TooSmall,
                        None => Fit::Useless,
                    }
                });
                found
            })
    }

    /// Fills the mix's nodes, and takes it all back. With `goes_on`, the pods that are left get the
    /// nodes that hold the most for their price.
    fn fill(&mut self, mix: &Mix, goes_on: bool) -> Filled {
        let mut order = Vec::from_iter((0..self.sellers.len()).filter(|x| mix[*x] > 0));
        order.sort_by_key(|place| self.sellers[*place].group);
        self.trial(|mixer| {
            let (before, mut filled) = (mixer.packer.placed.len(), Filled::default());
            for place in order {
                filled.mix[place] = mixer.buy(place, mix[place]);
            }
            while goes_on && let Some(place) = mixer.best_value() {
                // In a large purchase, the sellers are compared less often.
                let nodes = 1 + filled.mix.iter().sum::<i32>() / 16;
                match mixer.buy(place, nodes) {
                    0 => break,
                    bought => filled.mix[place] += bought,
                }
            }
            filled.used = mixer.packer.requests_since(&mixer.scene.placement, before);
            filled
        })
    }

    fn best_value(&mut self) -> Option<usize> {
        let offers = (0..self.sellers.len()).filter_map(|place| {
            let before = self.packer.placed.len();
            let [cpu, memory, pods] = self.trial(|mixer| {
                mixer.buy(place, 1);
                mixer.packer.requests_since(&mixer.scene.placement, before)
            });
            let worth = worth_of(cpu, memory, 0) + pods;
            (pods > 0).then(|| (self.sellers[place].price as f64 / worth as f64, place))
        });
        Some(offers.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    /// Buys up to this many nodes, for as long as each takes a pod.
    fn buy(&mut self, place: usize, nodes: i32) -> i32 {
        if self.packer.is_done() {
            return 0;
        }
        let group = self.sellers[place].group;
        self.scene.placement.work.charge(2 * HEADROOM);
        let (most, mut bought) = (nodes.min(self.market.headroom(group).nodes), 0);
        while bought < most
            && self
                .scene
                .fill_new(self.packer, group, Some(self.queues[place]))
        {
            bought += 1;
        }
        self.market.buy(group, bought);
        bought
    }
}

impl<'m> Undo for Mixer<'_, 'm, '_> {
    type Checkpoint = (<Market<'m> as Undo>::Checkpoint, usize, (usize, usize));

    fn checkpoint(&self) -> Self::Checkpoint {
        (
            self.market.checkpoint(),
            self.scene.checkpoint(),
            self.packer.checkpoint(),
        )
    }

    fn roll_back(&mut self, (market, scene, packer): Self::Checkpoint) {
        self.market.roll_back(market);
        self.scene.roll_back(scene);
        self.packer.roll_back(packer);
    }
}
