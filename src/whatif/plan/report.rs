//! One round of the engine and the guard, as a newly started actuator would run it.

use anyhow::anyhow;
use plimsoll_actuator::{Round, Work, describe};
use plimsoll_proto::v1::{Decision, GetStatusResponse, Reason, Savings, Situation, Verdict};
use plimsoll_proto::{Cluster, Step};
use serde_json::{Value, json};

use super::audit::{Finding, audit};
use super::saving::Saving;
use crate::show::text::{self, Headline, Page, Tone, cause, count, json_of, names};
use crate::show::web::Look;
use crate::whatif::engine::{self, Decides, Remote};
use crate::whatif::files::Places;

/// How often an engine that takes steps out of another's plan is asked.
const MOST_CALLS: usize = 20;
const MOST_SHOWN: usize = 20;
const MOST_SAVINGS: usize = 5;

pub struct Report {
    pub status: GetStatusResponse,
    up: Call,
    down: Call,
    pub findings: Vec<Finding>,
    pub saving: Option<Saving>,
    pub savings: Option<Savings>,
    pub notes: Vec<String>,
}

struct Call {
    decision: Decision,
    verdicts: Vec<Verdict>,
}

/// Without an `engine`, ours decides.
async fn decide(
    cluster: &Cluster,
    situation: Situation,
    call: engine::Call,
    engine: Option<&Remote>,
) -> anyhow::Result<Decision> {
    let Some(engine) = engine else {
        return Ok(match call {
            engine::Call::ScaleUp => plimsoll_engine::scale_up(cluster, &situation),
            engine::Call::ScaleDown => plimsoll_engine::scale_down(cluster, &situation),
        });
    };
    let request = Situation {
        snapshot: Some(cluster.snapshot()),
        ..situation
    };
    let answer = engine.decide(call, request).await;
    answer.map_err(|status| anyhow!("the engine failed the {call:?}: {}", cause(&status)))
}

impl Call {
    fn judged(&self) -> impl Iterator<Item = (Step<'_>, &Verdict)> {
        (self.decision.plan.iter()).flat_map(|plan| plan.judged(&self.verdicts))
    }

    /// Each verdict, with the plan's words.
    fn steps(&self) -> impl Iterator<Item = Verdict> {
        self.judged().map(|(step, verdict)| Verdict {
            step: format!("{}: {}", verdict.step, step.why()),
            ..verdict.clone()
        })
    }

    fn data(&self) -> anyhow::Result<Value> {
        let mut data = json_of(&Decision {
            memory: Vec::new(),
            ..self.decision.clone()
        })?;
        data["verdicts"] = self
            .verdicts
            .iter()
            .map(json_of)
            .collect::<Result<_, _>>()?;
        Ok(data)
    }
}

impl Report {
    pub async fn new(
        cluster: &Cluster,
        now: i64,
        engine: Option<&Remote>,
        places: &Places,
        slips: &[(String, String)],
        notes: Vec<String>,
    ) -> anyhow::Result<Self> {
        let (mut round, mut work) = (Round::default(), Work::default());
        let mut ask = async |call| {
            let mut decision = Decision::default();
            for _ in 0..MOST_CALLS {
                decision = decide(cluster, round.request(work.clone(), now), call, engine).await?;
                if !round.hear(cluster, &mut decision, now) {
                    break;
                }
            }
            let verdicts = work.admit(cluster, decision.plan.get_or_insert_default(), now);
            anyhow::Ok(Call { decision, verdicts })
        };
        let up = ask(engine::Call::ScaleUp).await?;
        let down = ask(engine::Call::ScaleDown).await?;
        let status = describe(cluster, &[], now);
        Ok(Self {
            saving: None,
            savings: None,
            findings: audit(cluster, &status.limits, places, slips, now),
            status,
            up,
            down,
            notes,
        })
    }

    pub fn steps(&self) -> impl Iterator<Item = Verdict> {
        self.up.steps().chain(self.down.steps())
    }

    pub fn reasons(&self) -> impl Iterator<Item = &Reason> {
        (self.up.decision.reasons.iter()).chain(&self.down.decision.reasons)
    }

    pub fn look(&self) -> Look {
        Look {
            status: GetStatusResponse {
                // The audit has them.
                problems: Vec::new(),
                ..self.status.clone()
            },
            reasons: self.reasons().cloned().collect(),
        }
    }

    /// The gravest concern, and then the others.
    fn concerns(&self) -> Option<Headline> {
        let found = format!("The audit has {}", count(self.findings.len(), "finding"));
        let audit = (!self.findings.is_empty()).then(|| Headline::new(Tone::Warning, found));
        Headline::of_first(self.look().concerns().into_iter().chain(audit))
    }

    fn deeds(&self) -> Headline {
        let (tone, what) = match self.steps().count() {
            0 => (Tone::Good, "resize no group and remove no machine".into()),
            steps => (Tone::Strong, format!("take {}", count(steps, "step"))),
        };
        let now = text::time(self.status.now_unix_ms);
        Headline::new(tone, format!("At {now}, Plimsoll would {what}"))
    }

    /// The nodes that would go later.
    fn later(&self) -> impl Iterator<Item = String> {
        let Decision {
            unneeded_nodes,
            steered_nodes,
            ..
        } = &self.down.decision;
        let steered = steered_nodes
            .iter()
            .filter(|node| !unneeded_nodes.contains(node));
        let fates = [
            (
                Vec::from_iter(unneeded_nodes),
                "would go in time, and get the soft taint",
            ),
            (
                steered.collect(),
                "would be emptied as pods leave by themselves",
            ),
        ];
        (fates.into_iter().filter(|(nodes, _)| !nodes.is_empty())).map(|(nodes, fate)| {
            let listed = names(nodes.iter().map(|node| node.as_str()));
            format!("{} {fate}: {listed}.", count(nodes.len(), "node"))
        })
    }

    pub fn headline(&self) -> Headline {
        let deeds = self.deeds().with(self.later());
        Headline::of_first(self.concerns().into_iter().chain([deeds.clone()])).unwrap_or(deeds)
    }

    pub fn data(&self) -> anyhow::Result<Value> {
        Ok(json!({
            "headline": self.headline(),
            "status": json_of(&self.status)?,
            "scaleUp": self.up.data()?,
            "scaleDown": self.down.data()?,
            "audit": self.findings,
            "notes": self.notes,
            "savings": self.savings.as_ref().map(json_of).transpose()?,
            "saving": self.saving.as_ref().map(Saving::data).transpose()?,
        }))
    }

    pub fn write(&self, page: &mut Page, all: bool) {
        let (now, most) = (
            self.status.now_unix_ms,
            if all { usize::MAX } else { MOST_SHOWN },
        );
        let (steps, deeds) = (Vec::from_iter(self.steps()), self.deeds());
        let end = if steps.is_empty() { "." } else { ":" };
        page.say(Tone::Strong, &format!("{}{end}", deeds.text));
        page.verdicts(&steps);
        self.later().for_each(|line| page.line(&line));
        self.concerns().iter().for_each(|x| page.headline(x));
        // What the input lacks can make the lines above untrue, so it is said next to them.
        for note in &self.notes {
            page.item(Tone::Warning, "Note: ", note);
        }
        page.groups(&self.status.groups);
        page.bill(&self.status);
        for sentence in self.saving.iter().flat_map(Saving::sentences) {
            page.line(&sentence);
        }
        page.limits(&self.status.limits);
        page.wishes(&self.status);

        for (heading, call) in [("SCALE-UP", &self.up), ("SCALE-DOWN", &self.down)] {
            let reasons: &[Reason] = &call.decision.reasons;
            if !reasons.is_empty() {
                page.heading(heading);
                page.reasons(reasons.iter().take(most), now);
                more(page, reasons.len(), most);
            }
        }
        if let Some(savings) = self.savings.as_ref().filter(|x| !x.rows.is_empty()) {
            page.heading("SAVINGS");
            page.savings(savings, if all { usize::MAX } else { MOST_SAVINGS });
        }
        page.heading("AUDIT");
        if self.findings.is_empty() {
            page.say(Tone::Good, "No stale mark or taint, passed limit, group outside its bounds, or setting that is invalid or has no effect.");
        }
        for Finding {
            object,
            message,
            place,
            ..
        } in self.findings.iter().take(most)
        {
            let place = place
                .as_ref()
                .map(|place| format!("{place}: "))
                .unwrap_or_default();
            page.item(Tone::Bad, "  ! ", &format!("{place}{object}: {message}"));
        }
        more(page, self.findings.len(), most);
    }
}

fn more(page: &mut Page, total: usize, shown: usize) {
    if total > shown {
        page.line(&format!("… and {} more; --all gives them.", total - shown));
    }
}
