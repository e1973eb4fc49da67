//! One input, played with other flags.

use serde::Serialize;

use super::report::{Judgement, Report};
use super::run::Run;
use super::summary;
use super::usage::Bill;
use crate::show::text::Headline;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub scenario: String,
    pub headline: Headline,
    /// The longest run's. One that came to rest sooner is counted as resting for the remainder.
    pub seconds: f64,
    /// The first has no added flags.
    pub runs: Vec<Run>,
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
            let change = |sum| change(&base_bill, &usage.bill, sum).filter(|_| !flags.is_empty());
            let notes = report
                .notes
                .iter()
                .filter(|note| !base.notes.contains(note));
            Run {
                flags: flags.into(),
                node_hours: report.series(|x| x.nodes).hours(seconds),
                bill_change: change(Bill::total),
                hourly_change: change(Bill::hourly),
                usage,
                waiting: report.waits.until(seconds),
                pending_pods: report.ending.pending_pods,
                broken_promises: report.judged(Judgement::Broken),
                unjudged_promises: report.judged(Judgement::NotJudged),
                notes: notes.cloned().collect(),
            }
        };
        let others = others
            .iter()
            .map(|(flags, report)| (flags.as_str(), report));
        let played = Vec::from_iter([("", base)].into_iter().chain(others));
        let runs = Vec::from_iter(played.iter().map(|(flags, report)| run(flags, report)));
        let verdicts = played.iter().map(|(_, report)| &report.headline);
        Self {
            scenario: base.name.clone(),
            headline: summary::headline(&runs, verdicts, seconds),
            seconds,
            runs,
        }
    }
}

fn change(base: &Bill, other: &Bill, sum: fn(&Bill) -> f64) -> Option<f64> {
    let mut groups = base.groups.iter().chain(&other.groups);
    let estimated = base.groups.first()?.estimated;
    let [from, to] = [base, other].map(sum);
    (groups.all(|x| x.cost.is_some() && x.estimated == estimated) && from > 0.0)
        .then(|| to / from - 1.0)
}

#[cfg(test)]
mod tests {
    use plimsoll_sim::Promise;

    use super::super::report::{Verdict, headline};
    use super::super::{Played, html, play::play, scenario, text};
    use super::*;
    use crate::show::text::{Page, Tone};
    use crate::whatif::files;

    /// The built-in engine breaks no promise, so one is made up.
    #[test]
    fn a_promise_that_only_a_later_run_breaks_leads_every_rendering() {
        let example = include_bytes!("../../../examples/above-max.yaml");
        let scenario = scenario(files::parse("a.yaml", example).unwrap()).unwrap();
        let [report, mut other] = [(); 2].map(|()| play(&scenario, None, None).unwrap());
        other.promises = vec![Verdict {
            promise: Promise::Ceiling,
            verdict: Judgement::Broken,
            details: vec!["11 nodes of 10".into()],
        }];
        other.headline = headline(&other.promises);
        let others = vec![("--wild".into(), other)];
        let played = Played::of(report, others);
        assert_eq!(played.headline().tone, Tone::Bad);
        let mut page = Page::default();
        text::compare(
            &mut page,
            &played.report,
            played.comparison.as_ref().unwrap(),
        );
        let html = html::render(&[played], "a.yaml").0;
        assert!(html.contains("banner bad") && !html.contains("banner good"));
        for shown in [page.into_text(), html] {
            for words in [
                "A promise was broken: Ceiling, in the run --wild",
                "11 nodes of 10",
                "BROKEN",
            ] {
                assert!(shown.contains(words), "{shown}");
            }
        }
    }
}
