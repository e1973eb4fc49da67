//! Goes through mixes of nodes from the cheapest up, until one holds the pods.
//!
//! A mix is up to two nodes of any sellers, and any number of a third's. Totals rule most of them
//! out; the caller's test, which places the pods, decides on the rest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use crate::place::{Basics, within};

pub(crate) const MOST_SELLERS: usize = 16;

/// Nodes, by seller.
pub(crate) type Mix = [i32; MOST_SELLERS];

#[derive(Clone, Copy)]
pub(crate) struct Seller {
    pub group: usize,
    pub price: i64,
    /// What one node has for workload.
    pub room: Basics,
    /// Most nodes.
    pub most: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Holds,
    TooSmall,
    /// It has too few devices, which these sellers have, a bit for each. Totals do not show that, so
    /// it takes no try, and says nothing of smaller mixes.
    ShortOfDevices(u32),
    /// More nodes of the same kinds would not help.
    Useless,
}

pub(crate) fn price_of(sellers: &[Seller], mix: &Mix) -> i64 {
    let prices = sellers
        .iter()
        .zip(mix)
        .map(|(x, nodes)| x.price.saturating_mul((*nodes).into()));
    prices.fold(0, i64::saturating_add)
}

pub(crate) fn room_of(sellers: &[Seller], mix: &Mix) -> Basics {
    let amounts = |x: usize| {
        sellers
            .iter()
            .zip(mix)
            .map(move |(seller, nodes)| seller.room[x].saturating_mul((*nodes).into()))
    };
    [0, 1, 2].map(|x| amounts(x).fold(0, i64::saturating_add))
}

/// The steps that [`cheapest`] takes apart from its tests.
pub(crate) fn effort(sellers: &[Seller]) -> usize {
    (sellers.len() + 2).pow(3)
}

/// The cheapest mix that costs less than `below`, and passes the test. Only `tries` mixes of several
/// sellers are tested; those of one always are, so that awkward pods still get an answer.
pub(crate) fn cheapest(
    sellers: &[Seller],
    need: Basics,
    below: i64,
    mut tries: usize,
    mut test: impl FnMut(&Mix) -> Fit,
) -> Option<Mix> {
    let none = Mix::default();
    if below > 0 && within(&need, &[0; 3]) && test(&none) == Fit::Holds {
        return Some(none);
    }
    let mut heap = BinaryHeap::from(enough_in_total(sellers, need, below));
    let mut seen = FxHashSet::default();
    let mut too_small: Vec<(Basics, i32)> = Vec::new();
    while let Some(Reverse((price, nodes, last, extras, count))) = heap.pop() {
        let is_plain = extras == [None; 2];
        let mut mix = none;
        mix[last] = count;
        extras
            .into_iter()
            .flatten()
            .for_each(|extra| mix[extra] += 1);
        let is_allowed = sellers.iter().zip(&mix).all(|(x, nodes)| *nodes <= x.most);
        if price >= below || !is_allowed || !is_plain && (tries == 0 || !seen.insert(mix)) {
            continue;
        }
        let room = room_of(sellers, &mix);
        if is_plain
            || !too_small
                .iter()
                .any(|x| within(&room, &x.0) && nodes >= x.1)
        {
            let fit = test(&mix);
            match fit {
                Fit::Holds => return Some(mix),
                Fit::ShortOfDevices(givers) if givers >> last & 1 == 1 => {}
                Fit::Useless | Fit::ShortOfDevices(_) => continue,
                Fit::TooSmall => {
                    too_small.push((room, nodes));
                    tries -= usize::from(!is_plain);
                }
            }
        }
        let price = price.saturating_add(sellers[last].price);
        heap.push(Reverse((price, nodes + 1, last, extras, count + 1)));
    }
    None
}

/// The price, the nodes in all, the seller of several, the two single nodes, and that seller's nodes.
type Entry = Reverse<(i64, i32, usize, [Option<usize>; 2], i32)>;

fn enough_in_total(sellers: &[Seller], need: Basics, below: i64) -> Vec<Entry> {
    // No mix gives a resource for less than its cheapest seller does.
    let rate = |x: usize| {
        sellers
            .iter()
            .map(|seller| seller.price as f64 / seller.room[x].max(1) as f64)
            .fold(f64::MAX, f64::min)
    };
    let rates = [0, 1, 2].map(|x| rate(x) * (1.0 - 1e-9));
    let is_too_dear =
        |left: &Basics, budget: i64| (0..3).any(|x| left[x] as f64 * rates[x] >= budget as f64);
    let mut entries = Vec::new();
    if is_too_dear(&need, below) {
        return entries;
    }
    let choices = || [None].into_iter().chain((0..sellers.len()).map(Some));
    let pairs = choices().flat_map(|a| choices().filter(move |b| a <= *b).map(move |b| [a, b]));
    for extras in pairs {
        let (mut left, mut paid) = (need, 0);
        for extra in extras.into_iter().flatten().map(|x| &sellers[x]) {
            left = [0, 1, 2].map(|x| left[x].saturating_sub(extra.room[x]));
            paid += extra.price;
        }
        if paid >= below || is_too_dear(&left, below - paid) {
            continue;
        }
        for (last, seller) in sellers.iter().enumerate() {
            if paid + seller.price >= below || extras.contains(&Some(last)) {
                continue;
            }
            let needed = |x: usize| {
                left[x]
                    .max(1)
                    .unsigned_abs()
                    .div_ceil(seller.room[x].max(1).unsigned_abs())
            };
            let count = i32::try_from(needed(0).max(needed(1)).max(needed(2))).unwrap_or(i32::MAX);
            let price = seller
                .price
                .saturating_mul(count.into())
                .saturating_add(paid);
            if price < below && count <= seller.most {
                let nodes = count.saturating_add(extras.iter().flatten().count() as i32);
                entries.push(Reverse((price, nodes, last, extras, count)));
            }
        }
    }
    entries
}
