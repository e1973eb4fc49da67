//! What the actuator shows of itself.

use std::time::Duration;

use plimsoll_actuator::Reporting;

use super::values::{self, GoSwitch};

#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct ReportFlags {
    /// Keep the status ConfigMap, and the Events on it
    #[arg(long, go_switch = true, help_heading = "Monitoring")]
    write_status_configmap: bool,
    /// Name of the status ConfigMap
    #[arg(long, value_name = "NAME", default_value = "cluster-autoscaler-status", value_parser = status_name, help_heading = "Monitoring")]
    status_config_map_name: String,
    /// Add metrics for each group
    #[arg(long, go_switch = false, help_heading = "Monitoring")]
    emit_per_nodegroup_metrics: bool,
    /// Fail /health-check when one round lasts this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration, help_heading = "Monitoring")]
    max_inactivity: Duration,
    /// Fail /health-check when the leader has lacked a current snapshot, or been taking over, for this long
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = values::duration, help_heading = "Monitoring")]
    max_failing_time: Duration,
}

/// The status takes the place of whatever the ConfigMap holds.
fn status_name(text: &str) -> Result<String, String> {
    match text {
        "plimsoll-journal"
        | "plimsoll-holds"
        | "plimsoll-memory"
        | "plimsoll-prices"
        | "cluster-autoscaler-priority-expander" => Err("that ConfigMap has another use".into()),
        _ if text.starts_with("plimsoll-history-") => Err("that ConfigMap has another use".into()),
        _ => values::object_name(text),
    }
}

impl ReportFlags {
    pub fn reporting(&self) -> Reporting {
        let name = self.status_config_map_name.clone();
        Reporting {
            status_config_map: self.write_status_configmap.then_some(name),
            group_metrics: self.emit_per_nodegroup_metrics,
            max_inactivity: self.max_inactivity,
            max_failing_time: self.max_failing_time,
            tracers: None,
        }
    }
}
