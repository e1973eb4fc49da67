//! The tables that a terminal and a page both show.

use plimsoll_proto::words;

use super::compare::Comparison;
use super::report::Waiting;
use super::run::Run;
use super::usage::{Bill, GroupBill};
use crate::show::text::Grid;

pub const GROUPS: [&str; 4] = ["GROUP", "NODE-HOURS", "CORE-HOURS", "BILL"];
pub const WORKLOADS: [&str; 3] = ["WORKLOAD", "EVICTIONS", "FEWEST READY"];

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
        self.qualify(sum_in_words(self.given, self.estimated))
    }

    pub fn hourly_in_words(&self) -> String {
        self.qualify(sum_in_words(self.given_hourly, self.estimated_hourly))
    }

    fn qualify(&self, sum: String) -> String {
        match self
            .groups
            .iter()
            .filter(|group| group.cost.is_none())
            .count()
        {
            0 => sum,
            unknown if unknown == self.groups.len() => "unknown, since no group has a price".into(),
            _ => format!("{sum}, without groups of unknown price"),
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

/// A row's name, and what it shows of a run.
type Measure<'a> = (&'a str, &'a dyn Fn(&Run) -> String);

impl Comparison {
    /// A column for each run, and a row for each measure.
    pub fn grid(&self) -> Grid {
        let change = |x: Option<f64>| x.map_or(String::new(), |x| format!(" ({:+.1}%)", x * 100.0));
        let whole = format!("Bill over {}", time(self.seconds));
        let measures: [Measure; 11] = [
            ("Bill an hour at the end", &|x| {
                x.usage.bill.hourly_in_words() + &change(x.hourly_change)
            }),
            (&whole, &|x| {
                x.usage.bill.in_words() + &change(x.bill_change)
            }),
            ("Core-hours", &|x| format!("{:.1}", x.usage.core_hours)),
            ("CPU requested", &|x| percent(x.usage.utilisation.cpu)),
            ("On spot", &|x| percent(x.usage.risk.spot_share)),
            ("Evictions", &|x| x.usage.evictions.to_string()),
            ("Failed Jobs", &|x| {
                x.usage.risk.failed_jobs.len().to_string()
            }),
            ("Mean wait", &|x| x.waiting.mean()),
            ("Longest wait", &|x| time(x.waiting.longest_seconds)),
            ("Pending at the end", &|x| x.pending_pods.to_string()),
            (
                "Promises",
                &|x| match (x.broken_promises.len(), x.unjudged_promises.len()) {
                    (0, 0) => "kept".into(),
                    (0, _) => "unjudged".into(),
                    _ => "BROKEN".into(),
                },
            ),
        ];
        let row = |(name, cell): Measure| {
            [name.into()]
                .into_iter()
                .chain(self.runs.iter().map(cell))
                .collect()
        };
        Grid {
            header: row(("RUN", &|x| x.name().into())),
            rows: measures.into_iter().map(row).collect(),
        }
    }
}
