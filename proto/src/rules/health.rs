//! What state a machine is in.

use super::devices::has_accelerator;
use super::group_policy::{provision_time_ms, startup_time_ms, unready_time_ms};
use crate::contract::keys::ACCELERATOR_LABEL;
use crate::contract::v1::{HealthPolicy, Machine, Node};
use crate::snapshot::Cluster;

const NOT_READY_TAINTS: [&str; 3] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/network-unavailable",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MachineState {
    /// Its deletion has begun.
    Deleting,
    /// It is in phase Failed, and has no Ready node.
    Failed,
    /// It has no node, and is within the provision time.
    Booting,
    /// It never had a node, and is past the provision time.
    NeverJoined,
    /// It names a node that does not exist, and is past the provision time.
    Lost,
    /// Its node is not ready or awaits its accelerator, and is within the startup time.
    Starting,
    /// Its node is not ready, and has been, or is past the startup time.
    Unready,
    Ready,
}

pub fn machine_state(cluster: &Cluster, machine: &Machine, now: i64) -> MachineState {
    state_of(cluster, machine, cluster.node_of(machine), true, now)
}

pub(super) fn state_of(
    cluster: &Cluster,
    machine: &Machine,
    node: Option<&Node>,
    may_lack_gpus: bool,
    now: i64,
) -> MachineState {
    if machine.deleting {
        return MachineState::Deleting;
    }
    if machine.failed {
        return MachineState::Failed;
    }
    let group = || cluster.group_of(machine);
    let within = |start: i64, time: i64| now.saturating_sub(start) < time;
    let is_young = |node: &Node| {
        !node.broke_down && within(node.created_unix_ms, startup_time_ms(cluster, group()))
    };
    match node {
        Some(node) if may_lack_gpus && lacks_accelerator(node) && is_young(node) => {
            MachineState::Starting
        }
        Some(node) if is_ready(cluster.health_policy(), node) => MachineState::Ready,
        Some(node) if is_young(node) => MachineState::Starting,
        Some(_) => MachineState::Unready,
        None if within(awaited_since(machine), provision_time_ms(cluster, group())) => {
            MachineState::Booting
        }
        None if machine.node.is_empty() => MachineState::NeverJoined,
        None => MachineState::Lost,
    }
}

/// When the machine's provision time began. Replacing a machine that has no node does not restart it.
pub fn awaited_since(machine: &Machine) -> i64 {
    let inherited = machine.awaited_since_unix_ms;
    (inherited.filter(|_| machine.node.is_empty())).unwrap_or(machine.created_unix_ms)
}

/// Whether the node can run workload: no bad condition, and no startup taint.
pub fn is_ready(policy: &HealthPolicy, node: &Node) -> bool {
    let holds_back = |key: &str| NOT_READY_TAINTS.contains(&key) || is_startup_taint(policy, key);
    node.ready && !node.taints.iter().any(|taint| holds_back(&taint.key))
}

/// Only a young node is held to its label: one whose driver has broken must not stay unready for ever.
fn lacks_accelerator(node: &Node) -> bool {
    node.labels.contains_key(ACCELERATOR_LABEL) && !has_accelerator(&node.allocatable)
}

pub fn is_startup_taint(policy: &HealthPolicy, key: &str) -> bool {
    policy.startup_taints.iter().any(|listed| listed == key)
        || policy
            .startup_taint_prefixes
            .iter()
            .any(|prefix| key.starts_with(prefix))
}

/// Whether the machine's pods cannot be waited for: it has failed, or its kubelet has been
/// unready for the configured time. A Machine that says otherwise is believed.
pub fn is_dead(cluster: &Cluster, machine: &Machine, now: i64) -> bool {
    let time = unready_time_ms(cluster, cluster.group_of(machine));
    let silent =
        |node: &Node| !node.ready && now.saturating_sub(node.ready_changed_unix_ms) >= time;
    !machine.reports_node_ready && (machine.failed || cluster.node_of(machine).is_some_and(silent))
}
