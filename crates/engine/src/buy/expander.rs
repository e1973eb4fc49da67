//! Chooses among the groups that could take pods.

use fastrand::Rng;
use plimsoll_proto::v1::{Expander, ScaleUpPolicy};

use super::offer::Offer;
use crate::place::Basics;
use crate::survey::Template;

/// Scores closer than this are a tie, so that rounding decides nothing.
const TIE: f64 = 1e-9;

/// What a group would buy.
pub(crate) struct Estimate {
    nodes: i32,
    pods: usize,
    /// The unused fraction of CPU plus that of memory.
    waste: f64,
    /// The demands whose pods it would take.
    pub demands: Vec<usize>,
}

impl Estimate {
    pub(crate) fn new(
        template: &Template,
        nodes: i32,
        requests: impl Iterator<Item = Basics>,
        placed: &[usize],
    ) -> Self {
        let used = requests.fold([0.0; 2], |[cpu, memory], x| {
            [cpu + x[0] as f64, memory + x[1] as f64]
        });
        let unused = |name: &str, used: f64| {
            let capacity = template.node.capacity.get(name).copied().unwrap_or(0);
            1.0 - used / (capacity.max(1) as f64 * f64::from(nodes))
        };
        let mut demands = placed.to_vec();
        demands.sort_unstable();
        demands.dedup();
        Self {
            nodes,
            pods: placed.len(),
            waste: unused("cpu", used[0]) + unused("memory", used[1]),
            demands,
        }
    }
}

/// Each expander in turn keeps the best bids. Of those left, an ailing group loses, and then the
/// seed decides.
pub(crate) fn choose(
    policy: &ScaleUpPolicy,
    offers: &[Offer],
    random: &mut Rng,
    mut bids: Vec<(usize, &Estimate)>,
) -> Option<usize> {
    for expander in policy.expanders() {
        match expander {
            Expander::LeastWaste => keep_lowest(&mut bids, |_, bid| bid.waste),
            Expander::MostPods => keep_lowest(&mut bids, |_, bid| -(bid.pods as f64)),
            Expander::LeastNodes => keep_lowest(&mut bids, |_, bid| bid.nodes.into()),
            Expander::Priority => {
                let highest = bids.iter().map(|(group, _)| offers[*group].priority).max();
                bids.retain(|(group, _)| Some(offers[*group].priority) == highest);
            }
            Expander::Random => break,
            Expander::Unspecified => {}
        }
    }
    keep_lowest(&mut bids, |group, _| offers[group].is_ailing.into());
    // Drawn as a u64, which gives the same on every platform.
    let drawn = random.u64(..).checked_rem(bids.len() as u64)?;
    bids.get(drawn as usize).map(|(group, _)| *group)
}

fn keep_lowest(bids: &mut Vec<(usize, &Estimate)>, score: impl Fn(usize, &Estimate) -> f64) {
    let scores = bids.iter().map(|(group, bid)| score(*group, bid));
    let lowest = scores.fold(f64::INFINITY, f64::min);
    bids.retain(|(group, bid)| score(*group, bid) <= lowest + TIE);
}
