//! The tables that a terminal and a page both show.

use plimsoll_proto::words;

use super::compare::{Comparison, Run};
use super::report::Waiting;
use super::usage::{Bill, GroupBill};

pub const GROUPS: [&str; 4] = ["GROUP", "NODE-HOURS", "CORE-HOURS", "BILL"];
pub const WORKLOADS: [&str; 3] = ["WORKLOAD", "EVICTIONS", "FEWEST READY"];
pub const RUNS: [&str; 13] = [
    "RUN",
    "BILL",
    "CHANGE",
    "HOURLY AT END",
    "CORE-HOURS",
    "CPU ASKED",
    "SPOT",
    "EVICTIONS",
    "FAILED JOBS",
    "MEAN WAIT",
    "LONGEST",
    "PENDING",
    "PROMISES",
];

pub fn time(seconds: f64) -> String {
    words::duration((seconds.floor() as i64).saturating_mul(1000))
}

pub fn percent(fraction: f64) -> String {
    format!("{:.0}%", fraction * 100.0)
}

fn cost(amount: f64, estimated: bool) -> String {
    format!("{amount:.2}{}", if estimated { " (estimated)" } else { "" })
}

fn sum_in_words(given: f64, estimated: f64) -> String {
    let sums = [(given, false), (estimated, true)].into_iter();
    let sums = Vec::from_iter(sums.filter(|x| x.0 > 0.0).map(|(sum, x)| cost(sum, x)));
    if sums.is_empty() {
        cost(0.0, false)
    } else {
        sums.join(" plus ")
    }
}

impl Bill {
    pub fn in_words(&self) -> String {
        let words = sum_in_words(self.given, self.estimated);
        match self.groups.iter().any(|group| group.cost.is_none()) {
            true => format!("{words}, without groups of unknown price"),
            false => words,
        }
    }
}

impl GroupBill {
    pub fn row(&self) -> [String; 4] {
        [
            self.name.clone(),
            format!("{:.1}", self.node_hours),
            format!("{:.1}", self.core_hours),
            self.cost
                .map_or("unknown".into(), |x| cost(x, self.estimated)),
        ]
    }
}

impl Waiting {
    pub fn mean(&self) -> String {
        time(self.total_seconds / self.pods.max(1) as f64)
    }
}

impl Comparison {
    pub fn rows(&self) -> impl Iterator<Item = [String; 13]> {
        self.runs.iter().map(|run| {
            let Run { usage, waiting, .. } = run;
            [
                run.name().into(),
                usage.bill.in_words(),
                run.bill_change
                    .map_or("-".into(), |x| format!("{:+.1}%", x * 100.0)),
                sum_in_words(usage.bill.given_hourly, usage.bill.estimated_hourly),
                format!("{:.1}", usage.core_hours),
                percent(usage.utilisation.cpu),
                percent(usage.risk.spot_share),
                usage.evictions.to_string(),
                usage.risk.failed_jobs.len().to_string(),
                waiting.mean(),
                time(waiting.longest_seconds),
                run.pending_pods.to_string(),
                if run.broken_promises.is_empty() {
                    "kept"
                } else {
                    "BROKEN"
                }
                .into(),
            ]
        })
    }
}
