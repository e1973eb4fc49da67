//! One input, played with other flags.

use plimsoll_sim::Promise;
use serde::Serialize;

use super::report::{Judgement, Report, Waiting};
use super::usage::{Bill, Usage};

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub scenario: String,
    /// The longest run's. One that came to rest sooner is counted as resting for the remainder.
    pub seconds: f64,
    /// The first has no added flags.
    pub runs: Vec<Run>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub flags: String,
    #[serde(flatten)]
    pub usage: Usage,
    pub node_hours: f64,
    /// Against the first run, as a fraction. `None` where given prices would meet estimates, or some are unknown.
    pub bill_change: Option<f64>,
    pub waiting: Waiting,
    /// At the end.
    pub pending_pods: usize,
    pub broken_promises: Vec<Promise>,
    /// Those that the first run does not have.
    pub notes: Vec<String>,
}

impl Run {
    pub fn name(&self) -> &str {
        if self.flags.is_empty() {
            "as given"
        } else {
            &self.flags
        }
    }
}

impl Comparison {
    pub fn new(base: &Report, others: &[(String, Report)]) -> Self {
        let seconds = others
            .iter()
            .map(|x| x.1.seconds)
            .fold(base.seconds, f64::max);
        let base_bill = base.meter.usage(seconds).bill;
        let run = |flags: &str, report: &Report| {
            let usage = report.meter.usage(seconds);
            let broken = report
                .promises
                .iter()
                .filter(|x| x.verdict == Judgement::Broken);
            let notes = report
                .notes
                .iter()
                .filter(|note| !base.notes.contains(note));
            Run {
                flags: flags.into(),
                node_hours: report.series(|x| x.nodes).hours(seconds),
                bill_change: change(&base_bill, &usage.bill).filter(|_| !flags.is_empty()),
                usage,
                waiting: report.waiting.clone(),
                pending_pods: report.ending.pending_pods,
                broken_promises: broken.map(|x| x.promise).collect(),
                notes: notes.cloned().collect(),
            }
        };
        let others = others.iter().map(|(flags, report)| run(flags, report));
        Self {
            scenario: base.name.clone(),
            seconds,
            runs: [run("", base)].into_iter().chain(others).collect(),
        }
    }
}

fn change(base: &Bill, other: &Bill) -> Option<f64> {
    let mut groups = base.groups.iter().chain(&other.groups);
    let estimated = base.groups.first()?.estimated;
    let [from, to] = [base, other].map(|bill| bill.given + bill.estimated);
    (groups.all(|x| x.cost.is_some() && x.estimated == estimated) && from > 0.0)
        .then(|| to / from - 1.0)
}
