//! Where kube-scheduler will put pods that come one after another.
//!
//! It follows `noderesources/least_allocated.go`, `noderesources/balanced_allocation.go`, and
//! `podtopologyspread/scoring.go` with the default spread of a controller's pods over hosts.

use rustc_hash::FxHashMap;

use crate::contract::v1::Scoring;

/// Millicores, bytes and pods.
pub type Room = [i64; 3];

/// A node, as far as the scheduler's scores look at it.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    pub scoring: Scoring,
    /// Allocatable millicores and bytes.
    pub size: [f64; 2],
    pub free: Room,
    /// Whether it has a taint that asks pods to prefer other nodes.
    pub is_shunned: bool,
    /// Its pods, counted by shape.
    pub shapes: FxHashMap<u64, u32>,
}

/// How one of the destinations that have room is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// By the scheduler's scores.
    Scheduler,
    /// The same, for pods that it does not spread, and with ties broken the other way.
    Emptiest,
    /// As a person would pack them.
    Fullest,
}

/// Places `pods`, each given by its shape's id and its requests. `take` applies the other filters
/// to a pod and a destination, and notes the pod there if they pass. The error is the first pod
/// that finds no place.
pub fn forecast(
    pods: impl IntoIterator<Item = (u64, Room)>,
    destinations: &[&Destination],
    choice: Choice,
    mut take: impl FnMut(usize, usize) -> bool,
) -> Result<(), usize> {
    let mut free: Vec<Room> = destinations.iter().map(|x| x.free).collect();
    // By shape: how many of its pods each destination has.
    let mut kin_by_shape: FxHashMap<u64, Vec<u32>> = FxHashMap::default();
    let mut ranked: Vec<(f64, usize)> = Vec::new();
    // Like pods follow each other, and each changes the score of its own home alone.
    let (mut scores, mut scored_for) = (Vec::new(), None);
    let spreads =
        choice == Choice::Scheduler && destinations.iter().all(|x| x.scoring != Scoring::None);
    for (index, (shape, requests)) in pods.into_iter().enumerate() {
        let kin = kin_by_shape.entry(shape).or_insert_with(|| {
            let count = |x: &&Destination| x.shapes.get(&shape).copied().unwrap_or(0);
            let counted = destinations.iter().filter(|_| choice == Choice::Scheduler);
            counted.map(count).collect()
        });
        let rank = |place: usize, free: &Room| {
            let has_room = (0..3).all(|x| requests[x] <= free[x].max(0));
            has_room.then(|| (score(destinations[place], free, &requests, choice), place))
        };
        if scored_for.replace(requests) != Some(requests) {
            scores.clear();
            scores.extend(
                free.iter()
                    .enumerate()
                    .map(|(place, free)| rank(place, free)),
            );
        }
        ranked.clear();
        ranked.extend(scores.iter().flatten());
        if spreads {
            add_spread(&mut ranked, kin);
        }
        let home = loop {
            let scores = ranked.iter().map(|x| x.0).enumerate();
            let best = match choice {
                Choice::Scheduler => scores.min_by(|a, b| b.1.total_cmp(&a.1)),
                _ => scores.max_by(|a, b| a.1.total_cmp(&b.1)),
            };
            let (_, place) = ranked.swap_remove(best.ok_or(index)?.0);
            if take(index, place) {
                break place;
            }
        };
        free[home] = [0, 1, 2].map(|x| free[home][x].saturating_sub(requests[x]));
        if let Some(count) = kin.get_mut(home) {
            *count += 1;
        }
        scores[home] = rank(home, &free[home]);
    }
    Ok(())
}

fn score(destination: &Destination, free: &Room, requests: &Room, choice: Choice) -> f64 {
    let Destination { scoring, size, .. } = *destination;
    match choice {
        Choice::Fullest => {
            let (emptiness, balance) = emptiness_and_balance(size, free, requests);
            balance - emptiness
        }
        _ if destination.is_shunned && scoring != Scoring::None => {
            score_of_room(scoring, size, free, requests) - 300.0
        }
        _ => score_of_room(scoring, size, free, requests),
    }
}

/// What the scheduler makes of a node of this size and room, by its resources alone.
pub fn score_of_room(scoring: Scoring, size: [f64; 2], free: &Room, requests: &Room) -> f64 {
    let (emptiness, balance) = emptiness_and_balance(size, free, requests);
    match scoring {
        Scoring::Unspecified => whole(emptiness) + whole(balance),
        Scoring::BalanceChange => {
            let (_, before) = emptiness_and_balance(size, free, &[0; 3]);
            whole(emptiness) + 50.0 + whole((50.0 + whole(balance) - whole(before)) / 2.0)
        }
        Scoring::Fullest => 5.0 * whole(100.0 - emptiness),
        Scoring::None => 0.0,
    }
}

fn emptiness_and_balance(size: [f64; 2], free: &Room, requests: &Room) -> (f64, f64) {
    let left = |x: usize| (free[x].saturating_sub(requests[x]) as f64 / size[x]).max(0.0);
    let (cpu, memory) = (left(0), left(1));
    (50.0 * (cpu + memory), 100.0 - 50.0 * (cpu - memory).abs())
}

/// A score without its fraction. On most targets `floor` is a call into the C library.
fn whole(score: f64) -> f64 {
    f64::from(score as i32)
}

fn add_spread(ranked: &mut [(f64, usize)], kin: &[u32]) {
    let counts = ranked.iter().map(|(_, place)| kin[*place]);
    let (fewest, most) = counts.fold((u32::MAX, 0), |(low, high), x| (low.min(x), high.max(x)));
    if fewest >= most {
        return;
    }
    let weight = (ranked.len() as f64 + 2.0).ln();
    let crowding = |count: u32| whole(f64::from(count) * weight + 2.5);
    let (low, high) = (crowding(fewest), crowding(most));
    let bonus = |count: u32| 2.0 * whole(100.0 * (high + low - crowding(count)) / high);
    let common = [0, 1, 2, 3].map(|more| bonus(fewest.saturating_add(more)));
    for (score, place) in ranked {
        let known = common.get((kin[*place] - fewest) as usize);
        *score += known.copied().unwrap_or_else(|| bonus(kin[*place]));
    }
}
