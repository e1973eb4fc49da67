//! What a simulation found. This is also the form of `-o json`; times are seconds since the start.

use std::collections::BTreeMap;

use plimsoll_sim::Promise;
use serde::Serialize;

use super::meter::Meter;
use super::usage::Usage;
use crate::show::text::{Headline, Series, Tone, names, sentence};
use crate::show::web::{Axis, Look};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    pub description: String,
    pub headline: Headline,
    /// The autoscaler's, from the Timeline and the command line.
    pub flags: Vec<String>,
    /// What was assumed or left out.
    pub notes: Vec<String>,
    pub events: Vec<Event>,
    /// One for each change. The first is at zero.
    pub samples: Vec<Sample>,
    /// The time that the samples and totals cover.
    pub seconds: f64,
    pub node_hours: f64,
    #[serde(flatten)]
    pub usage: Usage,
    pub waiting: Waiting,
    pub ending: Ending,
    pub reasons: Vec<Explanation>,
    pub promises: Vec<Verdict>,
    #[serde(skip)]
    pub(super) meter: Meter,
    /// The actuator's words at the end.
    #[serde(skip)]
    pub(super) last_look: Look,
    #[serde(skip)]
    pub(super) waits: Waits,
    #[serde(skip)]
    pub(super) axis: Axis,
}

impl Report {
    pub(super) fn series(&self, value: fn(&Sample) -> usize) -> Series {
        self.samples
            .iter()
            .map(|x| (x.at, value(x) as f64))
            .collect()
    }

    pub(super) fn judged(&self, judgement: Judgement) -> Vec<Promise> {
        let alike = self.promises.iter().filter(|x| x.verdict == judgement);
        alike.map(|x| x.promise).collect()
    }
}

/// Names the promises that were broken, or else those that could not be judged.
pub(super) fn headline(promises: &[Verdict]) -> Headline {
    let faults = [
        (Judgement::Broken, Tone::Bad, "A promise was broken"),
        (
            Judgement::NotJudged,
            Tone::Warning,
            "Some promises are unjudged",
        ),
    ];
    let told = faults.into_iter().filter_map(|(judgement, tone, words)| {
        let alike = Vec::from_iter(promises.iter().filter(|x| x.verdict == judgement));
        let named = Vec::from_iter(alike.iter().map(|x| x.promise.to_string())).join(", ");
        let details = |x: &&Verdict| {
            sentence(&format!(
                "{}: {}",
                x.promise,
                names(x.details.iter().map(String::as_str))
            ))
        };
        (!alike.is_empty()).then(|| {
            Headline::new(tone, format!("{words}: {named}")).with(alike.iter().map(details))
        })
    });
    Headline::of_first(told).unwrap_or(Headline::new(Tone::Good, "Every promise was kept"))
}

#[derive(Debug, Serialize)]
pub struct Event {
    pub at: f64,
    pub what: String,
    /// Empty unless the autoscaler decided it.
    pub why: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub at: f64,
    /// Machines in any state, and the nodes that have none.
    pub nodes: usize,
    pub pending_pods: usize,
}

/// Over the pods that waited a second or more for a node.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    pub pods: usize,
    pub total_seconds: f64,
    pub longest_seconds: f64,
}

/// In seconds.
#[derive(Debug)]
pub(super) struct Waits {
    /// How long each pod waited that waits no more.
    pub ended: Vec<f64>,
    /// When each of the others began to wait.
    pub since: Vec<f64>,
}

impl Waits {
    /// A pod that is still pending has waited until `end`.
    pub(super) fn until(&self, end: f64) -> Waiting {
        let unfinished = self.since.iter().map(|since| end - since);
        (self.ended.iter().copied().chain(unfinished))
            .filter(|wait| *wait >= 1.0)
            .fold(Waiting::default(), |sum, wait| Waiting {
                pods: sum.pods + 1,
                total_seconds: sum.total_seconds + wait,
                longest_seconds: sum.longest_seconds.max(wait),
            })
    }
}

/// The state in which a scenario ends. It can be read from any control plane.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub replicas: BTreeMap<String, usize>,
    pub nodes: usize,
    pub running_pods: usize,
    pub pending_pods: usize,
    /// Delete marks, cordons and removal taints, whoever set them.
    pub leftovers: Vec<String>,
}

impl Ending {
    pub fn of(view: plimsoll_sim::View<'_>) -> Self {
        Self {
            replicas: view.replicas(),
            nodes: view.nodes().count(),
            running_pods: view
                .pods()
                .filter(|pod| pod.is_active() && pod.phase() == "Running")
                .count(),
            pending_pods: view.pending_pods().count(),
            leftovers: view.leftovers(),
        }
    }
}

/// Why some pods still wait, or some nodes stay.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// `pod` or `node`.
    pub kind: &'static str,
    pub subjects: Vec<String>,
    pub code: &'static str,
    pub message: String,
    pub details: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub promise: Promise,
    pub verdict: Judgement,
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Judgement {
    Kept,
    Broken,
    /// The scenario ended before the promise fell due.
    NotJudged,
}
