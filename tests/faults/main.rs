//! Seeded fault simulation: the real services on the stand-in cluster, judged by its checker.
//!
//! `PLIMSOLL_SEEDS=0..10000` chooses the seeds. A single one, `PLIMSOLL_SEEDS=42`, also prints its history.

mod batch;
mod care;
mod cures;
mod disks;
mod engine;
mod greed;
mod habits;
mod history;
mod neighbours;
mod network;
mod operator;
mod people;
mod run;
mod rush;
mod seat;
mod states;
mod upgrade;
mod upkeep;
mod verdict;
mod wishes;
mod world;

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DEFAULT_SEEDS: Range<u64> = 0..200;

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("PLIMSOLL_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("PLIMSOLL_SEEDS is like 42 or 0..1000")
    };
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn the_promises_hold_under_faults() {
    let seeds = chosen_seeds();
    assert!(!seeds.is_empty(), "PLIMSOLL_SEEDS names no seed");
    let (next, failures) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    let reached = Mutex::new(Vec::new());
    let is_replay = seeds.end - seeds.start == 1;
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed))
        {
            let outcome = std::panic::catch_unwind(|| run::run(seed, is_replay));
            let (result, history) =
                outcome.unwrap_or_else(|_| (Err(anyhow::anyhow!("a panic")), String::new()));
            if is_replay {
                println!("{history}");
            }
            match result {
                Ok(states) => reached.lock().unwrap().extend(states),
                Err(error) => {
                    println!("seed {seed}: {error:#}");
                    failures.lock().unwrap().push(seed);
                }
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let failures = failures.into_inner().unwrap();
    if let Some(first) = failures.iter().min() {
        let count = failures.len();
        panic!(
            "{count} of the seeds {seeds:?} failed. Replay one with\n  PLIMSOLL_SEEDS={first} cargo test --test faults promises"
        );
    }
    let reached = reached.into_inner().unwrap();
    // Some states come once in a thousand seeds, so other ranges may well miss one.
    let must_reach_all = seeds.start == DEFAULT_SEEDS.start && seeds.end >= DEFAULT_SEEDS.end;
    let mut missed: Vec<&states::State> = Vec::new();
    for state in states::ALL {
        let count = reached.iter().filter(|x| *x == state).count();
        println!("{count:6} {state:?}");
        missed.extend((count == 0 && must_reach_all).then_some(state));
    }
    assert!(missed.is_empty(), "no seed reached {missed:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 120..135 {
        let (first, second) = (run::run(seed, true).1, run::run(seed, true).1);
        let writes = |history: &str| {
            history
                .lines()
                .filter(|line| line.contains(" wrote "))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let (first, second) = (writes(&first), writes(&second));
        assert!(
            first.iter().any(|line| line.contains("wrote Lease")),
            "seed {seed} did nothing"
        );
        assert_eq!(
            first.iter().zip(&second).find(|(a, b)| a != b),
            None,
            "seed {seed}"
        );
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
}
