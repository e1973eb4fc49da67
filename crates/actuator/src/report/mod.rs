//! What the actuator shows of itself: traces, metrics, its health, Events and the status ConfigMap.
//! Nothing here changes a decision, and nothing waits for it.

mod census;
mod events;
mod health;
mod metrics;
mod outbox;
mod status_map;
pub(crate) mod trace;
mod writer;

use std::time::Duration;

pub(crate) use health::Pulse;
pub(crate) use metrics::{Exposition, Tally};
pub use trace::Tracers;
pub(crate) use writer::keep_reporting;

#[derive(Clone, Debug)]
pub struct Reporting {
    /// The name of the status ConfigMap, if one is kept.
    pub status_config_map: Option<String>,
    /// Whether there are metrics for each group.
    pub group_metrics: bool,
    /// How long one round may take before the actuator counts as unhealthy.
    pub max_inactivity: Duration,
    /// How long a leader may be unable to decide before it counts as unhealthy.
    pub max_failing_time: Duration,
    pub tracers: Option<Tracers>,
}

impl Default for Reporting {
    fn default() -> Self {
        Self {
            status_config_map: Some("cluster-autoscaler-status".into()),
            group_metrics: false,
            max_inactivity: Duration::from_secs(600),
            max_failing_time: Duration::from_secs(900),
            tracers: None,
        }
    }
}
