//! Nodes bought for seeded mixed workloads, against a lower bound.

use plimsoll_lab::packing::pack;

const SEEDS: u64 = 20;

fn main() {
    println!("largest pod  CPU and memory  bought   bound   over  worst seed");
    for percent in [5, 10, 25, 50] {
        for (opposed, mix) in [(false, "independent"), (true, "opposed")] {
            let runs: Vec<_> = (0..SEEDS)
                .map(|seed| pack(seed, percent, opposed))
                .collect();
            let over = |(bought, bound): (i64, i64)| 100.0 * (bought - bound) as f64 / bound as f64;
            let (bought, bound) = runs.iter().fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1));
            let (mean, worst) = (
                over((bought, bound)),
                runs.into_iter().map(over).fold(0.0, f64::max),
            );
            assert!(bought >= bound);
            println!(
                "{percent:>10}%  {mix:<14}  {bought:>6}  {bound:>6}  {mean:>4.1}%  {worst:>9.1}%"
            );
        }
    }
}
