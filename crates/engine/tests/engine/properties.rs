//! What holds on every seeded random cluster. `Lab` holds each decision to the contract.

use fastrand::Rng;
use plimsoll_engine::{scale_down, scale_up};

use crate::lab::*;
use crate::{packing, random};

/// Runs a property on each seed, and names the seed that fails. `SEEDS` multiplies their number.
pub fn for_seeds(count: u64, mut property: impl FnMut(&mut Rng)) {
    struct Named(u64);
    impl Drop for Named {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("seed {}", self.0);
            }
        }
    }
    let times: u64 = std::env::var("SEEDS").map_or(1, |times| times.parse().unwrap());
    for seed in 0..count * times {
        let _named = Named(seed);
        property(&mut Rng::with_seed(seed));
    }
}

#[test]
fn plans_pass_the_shared_rules_and_everything_has_a_reason() {
    let (mut resizes, mut removals) = (0, 0);
    for_seeds(300, |rng| {
        let mut lab = random::troubled(rng);
        for _ in 0..3 {
            resizes += lab.up().resizes().len();
            removals += lab.down().removed().len();
            lab.wait(10 * MINUTE);
        }
    });
    assert!(
        resizes > 150 && removals > 150,
        "{resizes} and {removals} show too little"
    );
}

#[test]
fn the_same_input_in_any_order_gives_the_same_output() {
    for_seeds(200, |rng| {
        let mut lab = random::troubled(rng);
        let mut other = lab.clone();
        rng.shuffle(&mut other.snapshot.groups);
        rng.shuffle(&mut other.snapshot.machines);
        rng.shuffle(&mut other.snapshot.nodes);
        rng.shuffle(&mut other.snapshot.shapes);
        rng.shuffle(&mut other.snapshot.pods);
        assert_eq!((lab.up(), lab.down()), (other.up(), other.down()));
    });
}

#[test]
fn nothing_changes_before_the_wake_up_time() {
    let property = |rng: &mut Rng| {
        let mut lab = random::troubled(rng);
        for _ in 0..4 {
            // Scale-down may learn what scale-up then tells, so the first round is not compared.
            let _ = (lab.up(), lab.down());
            let before = [lab.up(), lab.down()];
            assert_eq!(before[0].memory, before[1].memory);
            let wake = before
                .iter()
                .filter_map(|decision| decision.wake_unix_ms)
                .min();
            lab.wait(wake.unwrap_or(i64::MAX).min(lab.now() + HOUR) - lab.now() - 1);
            for (before, after) in before.into_iter().zip([lab.up(), lab.down()]) {
                assert_eq!((before.plan, before.reasons), (after.plan, after.reasons));
                assert_eq!(before.memory, after.memory);
            }
            lab.wait(1);
        }
    };
    for_seeds(300, property);
    // Here the new timers change the order in which pending pods are offered the nodes.
    property(&mut Rng::with_seed(3125));
}

/// Spread and affinity depend on the order of the nodes, so with them it holds only nearly always.
#[test]
fn what_one_decision_buys_is_enough_for_the_next() {
    let (mut bought, mut bought_again) = ([0; 2], [0; 2]);
    for_seeds(1000, |rng| {
        let constrained = rng.bool();
        let mut lab = random::healthy(rng, constrained);
        let decision = lab.up();
        lab.land(&decision);
        bought[usize::from(constrained)] += usize::from(!decision.resizes().is_empty());
        bought_again[usize::from(constrained)] += usize::from(!lab.up().resizes().is_empty());
    });
    println!("without and with constraints, {bought_again:?} of {bought:?} bought again");
    assert!(bought[0] > 200 && bought[1] > 200);
    assert!(bought_again[0] == 0 && bought_again[1] * 100 < bought[1]);
}

#[test]
fn small_pods_are_packed_within_five_percent_of_the_lower_bound() {
    for opposed in [false, true] {
        let runs = (0..5).map(|seed| packing::pack(seed, 10, opposed));
        let (bought, bound) = runs.fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
        println!("opposed: {opposed}, {bought} nodes bought, lower bound {bound}");
        assert!(bound <= bought && bought * 100 <= bound * 105);
    }
}

#[test]
fn a_cluster_left_alone_comes_to_rest() {
    for_seeds(60, |rng| {
        let constrained = rng.bool();
        let mut lab = random::healthy(rng, constrained);
        let policy = lab.down_policy();
        (policy.unneeded_time_ms, policy.delay_after_add_ms) = (MINUTE, MINUTE);
        lab.play(30);
        assert_eq!(lab.play(8), 0);
    });
}

#[test]
fn no_number_and_no_damage_to_the_memory_causes_a_panic() {
    for_seeds(300, |rng| {
        let mut lab = random::troubled(rng);
        let _ = (lab.up(), lab.down());
        let memory = &mut lab.situation.memory;
        let place = rng.u32(..memory.len() as u32) as usize;
        memory[place] = rng.u8(..);
        random::push_to_extremes(&mut lab, rng);
        let cluster = lab.cluster();
        for decide in [scale_up, scale_down] {
            assert!(decide(&cluster, &lab.situation).plan.is_some());
        }
    });
}
