//! Chooses among the groups that could take pods.

use fastrand::Rng;
use plimsoll_proto::rules::{worth, worth_of};
use plimsoll_proto::v1::{Expander, ScaleUpPolicy};

use super::cheapest::MOST_SELLERS;
use super::offer::Offer;
use crate::place::Basics;
use crate::survey::Template;

/// Scores closer than this are a tie, so that rounding decides nothing.
const TIE: f64 = 1e-9;

/// What a group would buy.
pub(crate) struct Estimate {
    pub nodes: i32,
    pods: usize,
    /// What the pods request, as an estimated price.
    worth: i64,
    /// The unused fraction of CPU plus that of memory.
    waste: f64,
    /// The demands whose pods it would take.
    pub demands: Vec<usize>,
}

impl Estimate {
    pub(crate) fn new(template: &Template, nodes: i32, used: Basics, placed: &[usize]) -> Self {
        let unused = |name: &str, used: i64| {
            let capacity = template.node.capacity.get(name).copied().unwrap_or(0);
            1.0 - used as f64 / (capacity.max(1) as f64 * f64::from(nodes))
        };
        let mut demands = placed.to_vec();
        demands.sort_unstable();
        demands.dedup();
        Self {
            nodes,
            pods: placed.len(),
            worth: worth_of(used[0], used[1], 0) + used[2],
            waste: unused("cpu", used[0]) + unused("memory", used[1]),
            demands,
        }
    }

    /// Over an hour, what pods leave unused of one resource strands the other. So the nodes are worth
    /// their capacity, times the mean of the shares that are used.
    pub(crate) fn for_the_long_run(self, template: &Template) -> Self {
        let capacity = worth(&template.node.capacity) as f64 * f64::from(self.nodes);
        Self {
            worth: (capacity * (1.0 - self.waste / 2.0)) as i64,
            ..self
        }
    }
}

type Bids<'b> = Vec<(usize, &'b Estimate)>;

/// The groups from which the price expander makes its mix, the best first. None, unless the chain
/// comes to that expander with bids that have prices.
pub(crate) fn for_a_mix(
    policy: &ScaleUpPolicy,
    offers: &[Offer],
    random: &mut Rng,
    mut bids: Bids,
) -> Vec<usize> {
    let chain = Vec::from_iter(policy.expanders().take_while(|x| *x != Expander::Random));
    let Some(place) = chain.iter().position(|x| *x == Expander::Price) else {
        return Vec::new();
    };
    narrow(&chain[..place], offers, &mut bids);
    keep_comparable(offers, &mut bids);
    bids.retain(|(group, _)| offers[*group].view.price.is_some());
    let mut best = Vec::new();
    while best.len() < MOST_SELLERS
        && let Some(group) = choose(&chain[place..], offers, random, bids.clone())
    {
        bids.retain(|bid| bid.0 != group);
        best.push(group);
    }
    best
}

/// Given prices go before estimates, and those before groups with neither.
fn keep_comparable(offers: &[Offer], bids: &mut Bids) {
    keep_lowest(bids, |group, _| {
        offers[group].view.price.map_or(2.0, |x| x.estimated.into())
    });
}

/// Each expander in turn keeps the best bids.
fn narrow(chain: &[Expander], offers: &[Offer], bids: &mut Bids) {
    for expander in chain {
        match expander {
            Expander::LeastWaste => keep_lowest(bids, |_, bid| bid.waste),
            Expander::MostPods => keep_lowest(bids, |_, bid| -(bid.pods as f64)),
            Expander::LeastNodes => keep_lowest(bids, |_, bid| bid.nodes.into()),
            Expander::Priority => {
                let highest = bids.iter().map(|(group, _)| offers[*group].priority).max();
                bids.retain(|(group, _)| Some(offers[*group].priority) == highest);
            }
            Expander::Price => {
                keep_comparable(offers, bids);
                keep_lowest(bids, |group, bid| {
                    let price = offers[group].view.price.map_or(0, |x| x.hourly_micros);
                    price as f64 * f64::from(bid.nodes) / bid.worth.max(1) as f64
                });
            }
            Expander::Random => break,
            Expander::Unspecified => {}
        }
    }
}

/// Of the bids that the chain keeps, an ailing group loses, and then the seed decides.
pub(crate) fn choose(
    chain: &[Expander],
    offers: &[Offer],
    random: &mut Rng,
    mut bids: Bids,
) -> Option<usize> {
    narrow(chain, offers, &mut bids);
    keep_lowest(&mut bids, |group, _| offers[group].is_ailing.into());
    // Drawn as a u64, which gives the same on every platform.
    let drawn = random.u64(..).checked_rem(bids.len() as u64)?;
    bids.get(drawn as usize).map(|(group, _)| *group)
}

fn keep_lowest(bids: &mut Bids, score: impl Fn(usize, &Estimate) -> f64) {
    let scores = bids.iter().map(|(group, bid)| score(*group, bid));
    let lowest = scores.fold(f64::INFINITY, f64::min);
    bids.retain(|(group, bid)| score(*group, bid) <= lowest + TIE);
}
