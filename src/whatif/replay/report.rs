//! What a replay found.

use plimsoll_proto::v1::Verdict;
use serde_json::{Value, json};

use super::player::Difference;
use crate::show::text::{Page, Tone, count, json_of, time};
use crate::whatif::engine::Call;

const MOST_RUNS: usize = 1000;

#[derive(Debug, Default)]
pub struct Report {
    pub decisions: u64,
    pub differing: u64,
    /// Files that end within a record.
    pub torn: Vec<String>,
    span: Option<(i64, i64)>,
    runs: Vec<Run>,
    /// For each call, the run that its last decision was part of.
    open: [Option<usize>; 2],
}

/// The recorded cluster does not answer to the replayed plans, so one difference tends to repeat.
#[derive(Debug)]
struct Run {
    call: Call,
    first: i64,
    last: i64,
    decisions: u64,
    difference: Difference,
}

impl Report {
    pub fn note(&mut self, call: Call, time: i64, difference: Option<Difference>) {
        self.decisions += 1;
        self.span = Some((self.span.map_or(time, |(first, _)| first), time));
        let open = &mut self.open[call as usize];
        let Some(difference) = difference else {
            *open = None;
            return;
        };
        self.differing += 1;
        let repeats = |run: &&mut Run| {
            run.difference.recorded == difference.recorded
                && run.difference.replayed == difference.replayed
        };
        if let Some(run) = open
            .and_then(|index| self.runs.get_mut(index))
            .filter(repeats)
        {
            (run.last, run.decisions) = (time, run.decisions + 1);
        } else if self.runs.len() < MOST_RUNS {
            *open = Some(self.runs.len());
            self.runs.push(Run {
                call,
                first: time,
                last: time,
                decisions: 1,
                difference,
            });
        } else {
            *open = None;
        }
    }

    pub fn write(&self, page: &mut Page) {
        let (first, last) = self.span.unwrap_or_default();
        let (tone, verdict) = match self.differing {
            0 => (Tone::Good, "every plan is the same".into()),
            1 => (Tone::Warning, "1 plan differs".into()),
            many => (Tone::Warning, format!("{many} plans differ")),
        };
        let decisions = count(self.decisions, "decision");
        page.say(
            tone,
            &format!(
                "{decisions} from {} to {}: {verdict}.",
                time(first),
                time(last)
            ),
        );
        for file in &self.torn {
            page.line(&format!("{file} ends within a record, which was left out."));
        }
        for run in &self.runs {
            let repeats = match run.decisions {
                1 => String::new(),
                times => format!(", {times} times until {}", time(run.last)),
            };
            page.heading(&format!("{:?} at {}{repeats}", run.call, time(run.first)));
            // The recorded plan was judged under the recorded settings, so only its steps are shown.
            let steps: Vec<&str> = run
                .difference
                .recorded
                .iter()
                .map(|x| x.step.as_str())
                .collect();
            match steps.as_slice() {
                [] => page.line("Recorded: nothing"),
                steps => page.item(Tone::Plain, "Recorded: ", &steps.join("; ")),
            }
            page.line(if run.difference.replayed.is_empty() {
                "Replayed: nothing"
            } else {
                "Replayed:"
            });
            page.verdicts(&run.difference.replayed);
            page.reasons(&run.difference.reasons, run.first);
        }
        let left_out = self.differing - self.runs.iter().map(|run| run.decisions).sum::<u64>();
        if left_out > 0 {
            page.heading(&format!("{left_out} more are not shown."));
        }
    }

    pub fn json(&self) -> anyhow::Result<Value> {
        let mut differences = Vec::new();
        for run in &self.runs {
            let Difference {
                recorded,
                replayed,
                reasons,
            } = &run.difference;
            let step =
                |verdict: &Verdict| json!({"subject": verdict.subject, "step": verdict.step});
            differences.push(json!({
                "call": run.call,
                "first": time(run.first),
                "last": time(run.last),
                "decisions": run.decisions,
                "recorded": recorded.iter().map(step).collect::<Value>(),
                "replayed": replayed.iter().map(json_of).collect::<Result<Value, _>>()?,
                "reasons": reasons.iter().map(json_of).collect::<Result<Value, _>>()?,
            }));
        }
        Ok(json!({
            "decisions": self.decisions,
            "differing": self.differing,
            "tornFiles": self.torn,
            "differences": differences,
        }))
    }
}
