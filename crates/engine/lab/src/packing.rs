//! A seeded mixed workload, and a lower bound on the nodes that hold it.

use fastrand::Rng;

use super::lab::*;
use super::shapes::*;

const NODE: Size = (16_000, 64 * GI);

/// Nodes bought, and the lower bound. Pods ask for up to `percent` of a node's CPU and memory.
pub fn pack(seed: u64, percent: i64, opposed: bool) -> (i64, i64) {
    let (mut lab, mut rng) = (
        Lab::new().group("a", 0, 0..=100_000, NODE),
        Rng::with_seed(seed),
    );
    lab.up_policy().max_nodes_per_scale_up = i32::MAX;
    let mut totals = [0; 3];
    // The least share of a node that a pod takes, CPU and memory added up, in thousandths of a percent.
    let mut smallest = i64::MAX;
    for _ in 0..100 {
        let (cpu, memory) = (rng.i64(50..=1000), rng.i64(50..=1000));
        let memory = if opposed { 1050 - cpu } else { memory };
        let asks = [
            NODE.0 * percent * cpu / 100_000,
            NODE.1 * percent * memory / 100_000,
            1,
        ];
        smallest = smallest.min(percent * (cpu + memory));
        let pods = rng.i64(1..=80);
        lab.pend(pods as usize, &pod(asks[0]).asks("memory", asks[1]));
        totals = std::array::from_fn(|index| totals[index] + pods * asks[index]);
    }
    let decision = lab.up();
    lab.land(&decision);
    assert_eq!(
        lab.up().resizes(),
        NOTHING,
        "the first purchase was not enough"
    );
    let most_pods = 110.min(200_000 / smallest);
    let needs = totals.into_iter().zip([NODE.0, NODE.1, most_pods]);
    let bound = needs.map(|(total, each)| (total + each - 1) / each).max();
    (lab.replicas()[0].into(), bound.unwrap())
}
