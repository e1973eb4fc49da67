//! The bill at rest over its floor, and the evictions, on seeded workloads.

use plimsoll_lab::bills::{Phase, play};
use plimsoll_lab::lab::Lab;
use plimsoll_proto::v1::Expander;

const SEEDS: u64 = 30;

fn main() {
    let settings = [
        ("default", Expander::LeastWaste, false),
        ("--expander=price", Expander::Price, false),
        ("--consolidate", Expander::Price, true),
    ];
    println!(
        "over the floor, and evictions a seed{:9}peak{:9}night{:10}ramp{:9}shift{:11}all  given up",
        "", "", "", "", ""
    );
    for (flags, expander, consolidate) in settings {
        let policy = |lab: &mut Lab| {
            lab.up_policy().expanders = vec![expander.into()];
            lab.down_policy().consolidate = consolidate;
        };
        let runs = Vec::from_iter((0..SEEDS).map(|seed| play(seed, policy)));
        let cell = |phases: Vec<Phase>| {
            let (bill, floor, evictions) = phases.iter().fold((0, 0, 0), |x, y| {
                (x.0 + y.bill, x.1 + y.floor, x.2 + y.evictions)
            });
            let over = 100.0 * (bill - floor) as f64 / floor as f64;
            format!("{over:>8.1}% {:>4}", evictions / SEEDS as usize)
        };
        let cells = String::from_iter(
            (0..4).map(|phase| cell(runs.iter().map(|run| run[phase]).collect())),
        );
        let given_up: usize = runs.iter().flatten().map(|x| x.given_up).sum();
        println!("{flags:<35}{cells}{}{given_up:>10}", cell(runs.concat()));
    }
}
