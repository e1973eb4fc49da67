//! What a simulation found. This is also the form of `-o json`; times are seconds since the start.

use std::collections::BTreeMap;

use plimsoll_sim::Promise;
use serde::Serialize;

use super::meter::Meter;
use super::usage::Usage;
use crate::show::text::Series;
use crate::show::web::Look;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    pub description: String,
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
}

impl Report {
    pub(super) fn series(&self, value: fn(&Sample) -> usize) -> Series {
        self.samples
            .iter()
            .map(|x| (x.at, value(x) as f64))
            .collect()
    }

    pub fn has_broken_promise(&self) -> bool {
        self.promises
            .iter()
            .any(|verdict| verdict.verdict == Judgement::Broken)
    }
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
