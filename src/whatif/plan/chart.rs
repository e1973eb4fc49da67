//! A ClusterAutoscaler's settings as values for the Helm chart.

use plimsoll_collector::{Settings, snapshot_of};
use plimsoll_proto::v1::{Policy, Range};
use plimsoll_proto::words::duration;
use plimsoll_proto::{UNLIMITED_CORES, UNLIMITED_GIB};
use serde_json::{Map, Value, json};

use crate::flags::PolicyFlags;
use crate::show::text::{Format, render};

/// The settings in which `policy` differs from the defaults.
pub fn values(policy: &Policy, flags: &PolicyFlags) -> Value {
    let defaults = settings(
        &snapshot_of([], &Settings::default())
            .policy
            .unwrap_or_default(),
    );
    let mut settings = settings(policy);
    for (name, value) in &mut settings {
        if let (Value::Array(items), Some(Value::Array(built_in))) = (value, defaults.get(name)) {
            items.retain(|item| !built_in.contains(item));
            items.sort_by_key(Value::to_string);
            items.dedup();
        }
    }
    settings.retain(|name, value| defaults.get(name) != Some(value) && *value != json!([]));
    // Flags for which a ClusterAutoscaler has no field.
    for (name, text) in flags
        .given()
        .filter(|(name, _)| !defaults.contains_key(*name))
    {
        let repeated: Vec<&str> = flags
            .given()
            .filter(|given| given.0 == name)
            .map(|given| given.1)
            .collect();
        settings.insert(
            name.into(),
            if repeated.len() > 1 {
                json!(repeated)
            } else {
                json!(text)
            },
        );
    }
    json!({"cloudProvider": "openshift", "settings": settings})
}

/// Every text is quoted, because YAML 1.1 tools read `8:32` as a number in base 60.
pub fn yaml(values: &Value) -> anyhow::Result<String> {
    let inline = |value: &Value| {
        let json = render(value, Format::Json)?;
        anyhow::Ok(json.lines().map(str::trim).collect::<String>())
    };
    let mut lines = String::new();
    for (key, value) in values.as_object().into_iter().flatten() {
        let Some(entries) = value.as_object().filter(|map| !map.is_empty()) else {
            lines += &format!("{key}: {}\n", inline(value)?);
            continue;
        };
        lines += &format!("{key}:\n");
        for (name, value) in entries {
            lines += &format!("  {name}: {}\n", inline(value)?);
        }
    }
    Ok(lines)
}

/// The flag for each field of a ClusterAutoscaler.
fn settings(policy: &Policy) -> Map<String, Value> {
    let limits = policy.limits.clone().unwrap_or_default();
    let (up, health) = (
        policy.scale_up.clone().unwrap_or_default(),
        policy.health.clone().unwrap_or_default(),
    );
    let (down, drain) = (
        policy.scale_down.unwrap_or_default(),
        policy.drain.unwrap_or_default(),
    );
    let expander = |name: &str| {
        name.trim_start_matches("EXPANDER_")
            .to_lowercase()
            .replace('_', "-")
    };
    let expanders: Vec<String> = up.expanders().map(|x| expander(x.as_str_name())).collect();
    let gpus: Vec<String> = limits
        .gpus
        .iter()
        .map(|(kind, x)| format!("{kind}:{}", range(Some(*x), 1, i32::MAX.into())))
        .collect();
    let settings = [
        ("max-nodes-total", json!(limits.max_nodes.unwrap_or(0))),
        (
            "cores-total",
            json!(range(limits.cpu_millis, 1000, UNLIMITED_CORES)),
        ),
        (
            "memory-total",
            json!(range(limits.memory_bytes, 1 << 30, UNLIMITED_GIB)),
        ),
        ("gpu-total", json!(gpus)),
        ("scale-down-enabled", json!(down.enabled)),
        ("scale-down-delay-after-add", exact(down.delay_after_add_ms)),
        (
            "scale-down-delay-after-delete",
            exact(down.delay_after_delete_ms),
        ),
        (
            "scale-down-delay-after-failure",
            exact(down.delay_after_failure_ms),
        ),
        ("scale-down-unneeded-time", exact(down.unneeded_time_ms)),
        (
            "scale-down-utilization-threshold",
            json!(down.utilization_threshold.to_string()),
        ),
        ("cordon-node-before-terminating", json!(drain.cordon)),
        ("new-pod-scale-up-delay", exact(up.new_pod_delay_ms)),
        (
            "max-graceful-termination-sec",
            json!(drain.max_grace_seconds),
        ),
        (
            "max-node-provision-time",
            exact(health.max_provision_time_ms),
        ),
        (
            "expendable-pods-priority-cutoff",
            json!(policy.expendable_priority_cutoff),
        ),
        (
            "balance-similar-node-groups",
            json!(up.balance_similar_groups),
        ),
        ("balancing-ignore-label", json!(up.balancing_ignored_labels)),
        (
            "ignore-daemonsets-utilization",
            json!(down.ignore_daemon_set_utilization),
        ),
        (
            "skip-nodes-with-local-storage",
            json!(drain.skip_local_storage),
        ),
        ("v", json!(policy.log_verbosity)),
        ("expander", json!(expanders.join(","))),
        ("enforce-node-group-min-size", json!(up.enforce_min_size)),
        ("startup-taint", json!(health.startup_taints)),
    ];
    settings
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

fn range(range: Option<Range>, unit: i64, unlimited: i64) -> String {
    let range = range.unwrap_or_default();
    format!(
        "{}:{}",
        range.min / unit,
        range.max.map_or(unlimited, |max| max / unit)
    )
}

fn exact(ms: i64) -> Value {
    json!(if ms % 1000 == 0 {
        duration(ms)
    } else {
        format!("{ms}ms")
    })
}
