//! Looks for the set of a window's nodes whose removal is worth most: its saving, less a charge for
//! each eviction.

use fastrand::Rng;
use plimsoll_proto::Cluster;
use plimsoll_proto::rules::Veto;
use rustc_hash::{FxHashMap, FxHashSet};

use super::payback::Payback;
use super::window::{Move, Set, Window, set_of};

/// An eviction is charged this many times the least saving on an average pod.
const EVICTION_FACTOR: i64 = 4;
const MOST_DRAWS: usize = 2000;
/// An estimate supports "half the size", and not "a little less".
const LEAST_ESTIMATED_SAVING: f64 = 0.2;

/// The least that a move must save, as a fraction of the price of what it removes.
pub(super) fn least_share(cluster: &Cluster, estimated: bool) -> f64 {
    let least = cluster.scale_down_policy().consolidation_min_saving;
    let floor = if estimated {
        LEAST_ESTIMATED_SAVING
    } else {
        0.0
    };
    least.max(floor).min(1.0)
}

pub(super) fn least_saving(cluster: &Cluster, old_price: i64, estimated: bool) -> i64 {
    ((old_price as f64 * least_share(cluster, estimated)).round() as i64).max(1)
}

/// Which moves a search is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moves {
    Allowed,
    /// Those that drain more nodes than a ScalingPolicy allows. They serve only to say so.
    PastThePace,
}

struct Search<'x, 'w, 's, 'a> {
    cluster: &'a Cluster,
    window: &'x mut Window<'w, 's, 'a>,
    /// The nodes that may be in a set.
    among: Set,
    moves: Moves,
    per_eviction: i64,
    payback: Payback,
    /// The least saving, were it taken of all those nodes.
    least_of_all: i64,
    seen: FxHashSet<Set>,
    best: Option<(i64, Set, Move)>,
}

/// The best move among these nodes, and its worth. The window's nodes come with the most wasteful first.
pub(super) fn best<'a>(
    cluster: &'a Cluster,
    window: &mut Window<'_, '_, 'a>,
    (among, moves): (Set, Moves),
    payback: Payback,
) -> Option<(i64, Move)> {
    let bits = Vec::from_iter(
        (0..Set::BITS)
            .map(|n| 1 << n)
            .filter(|bit| among & bit != 0),
    );
    let (price, pods) = window.members(among).fold((0, 1), |(price, pods), x| {
        (price + x.price, pods + x.evictions)
    });
    let least_of_all = least_saving(cluster, price, false);
    let mut search = Search {
        cluster,
        among,
        moves,
        per_eviction: EVICTION_FACTOR * least_of_all / pods as i64,
        payback,
        least_of_all,
        window,
        seen: FxHashSet::default(),
        best: None,
    };
    // Each node alone, with all before it, and with those of its own group before it.
    let (mut first_few, mut by_group) = (0, FxHashMap::default());
    for (bit, old) in bits.iter().zip(search.window.members(among)) {
        let alike = by_group.entry(&old.machine.group).or_insert(0);
        (first_few, *alike) = (first_few | bit, *alike | bit);
        [*bit, first_few, *alike]
            .into_iter()
            .for_each(|set| search.consider(set));
    }
    // The same seed in every decision, so that the same cluster gives the same move, and timers run out.
    let mut random = Rng::with_seed(0);
    for _ in 0..MOST_DRAWS.min(8 << bits.len()) {
        if bits.is_empty() || search.window.scene.placement.work.is_exhausted() {
            break;
        }
        // Drawn as u32s, which give the same on every platform.
        let near = search
            .best
            .as_ref()
            .filter(|_| random.u32(..4) > 0)
            .map(|best| best.1);
        let any = |random: &mut Rng| random.u32(..bits.len() as u32) as usize;
        let set = match near {
            Some(best) => (0..random.u32(1..=3)).fold(best, |set, _| set ^ bits[any(&mut random)]),
            None => (0..random.u32(2..=8)).fold(0, |set, _| {
                set | bits[any(&mut random).min(any(&mut random))]
            }),
        };
        search.consider(set);
    }
    search.best.map(|(worth, _, step)| (worth, step))
}

/// The best move that only a ScalingPolicy's pace forbids, and that policy's word.
pub(super) fn past_the_pace<'a>(
    cluster: &'a Cluster,
    window: &mut Window<'_, '_, 'a>,
    (among, steps): (Set, u64),
    payback: Payback,
) -> Option<(Move, Veto)> {
    window.scene.placement.work.allow(steps);
    let (_, step) = best(cluster, window, (among, Moves::PastThePace), payback)?;
    let members = set_of(window.olds, |old| step.candidates.contains(&old.candidate));
    let veto = window.check_pace(members).err()?;
    Some((step, veto))
}

impl Search<'_, '_, '_, '_> {
    fn consider(&mut self, set: Set) {
        let most = self.cluster.scale_down_policy().max_parallel_removals;
        let is_legal = set != 0 && set & !self.among == 0 && set.count_ones() as i32 <= most;
        if !is_legal || !self.seen.insert(set) {
            return;
        }
        if self.window.check_pace(set).is_err() != (self.moves == Moves::PastThePace) {
            return;
        }
        let (price, evictions) = self.window.members(set).fold((0, 0), |(price, pods), x| {
            (price + x.price, pods + x.evictions)
        });
        let charge = self.per_eviction.saturating_mul(evictions as i64);
        let mut below = price - least_saving(self.cluster, price, self.window.estimated) + 1;
        below = below.min(self.payback.most_to_pay(price, evictions).saturating_add(1));
        // Nodes can nearly always be packed a little better. That alone must pay for its evictions.
        if set.count_ones() > 1 {
            below = below.min(price - charge.min(self.least_of_all) + 1);
        }
        if let Some((worth, ..)) = &self.best {
            below = below.min(price.saturating_sub(charge).saturating_sub(*worth));
        }
        if let Some(step) = self.window.allowed(set, below) {
            self.best = Some((step.saving - charge, set, step));
        }
    }
}
