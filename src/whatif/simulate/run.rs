//! One run of a comparison.

use plimsoll_sim::Promise;
use serde::Serialize;

use super::report::Waiting;
use super::usage::Usage;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub flags: String,
    #[serde(flatten)]
    pub usage: Usage,
    pub node_hours: f64,
    /// Against the first run, as a fraction. `None` where given prices would meet estimates, or some are unknown.
    pub bill_change: Option<f64>,
    /// The same for the hourly bill at the end.
    pub hourly_change: Option<f64>,
    /// Up to the common end.
    pub waiting: Waiting,
    /// At the end.
    pub pending_pods: usize,
    pub broken_promises: Vec<Promise>,
    pub unjudged_promises: Vec<Promise>,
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
