//! Every flag that sets the policy, and its field.

use super::policy_field::Field::*;
use super::policy_field::{Field, Flag};

const fn flag(name: &'static str, field: Field, help: &'static str) -> Flag {
    Flag { name, field, help }
}

macro_rules! at {
    ($part:ident . $field:ident) => {
        |policy| &mut policy.$part.get_or_insert_default().$field
    };
    ($field:ident) => {
        |policy| &mut policy.$field
    };
}

/// The flags, under their headings in the help.
#[rustfmt::skip]
pub(super) static SECTIONS: &[(&str, &[Flag])] = &[
    ("Limits", &[
        flag("max-nodes-total", MaxNodes,
            "Most nodes in the cluster, existing or on the way; 0 means no limit"),
        flag("cores-total", Cores,
            "Fewest and most cores in the cluster"),
        flag("memory-total", Memory,
            "Least and most memory in the cluster, in GiB"),
        flag("gpu-total", Gpus,
            "Fewest and most GPUs of one type; repeatable"),
    ]),
    ("Scale-up", &[
        flag("expander", Expanders,
            "Chain that chooses among groups: least-waste, most-pods, least-nodes, priority, random"),
        flag("new-pod-scale-up-delay", Millis(at!(scale_up.new_pod_delay_ms)),
            "Ignore pods younger than this"),
        flag("expendable-pods-priority-cutoff", Count(i32::MIN, at!(expendable_priority_cutoff)),
            "Pods below this priority cause no growth and need no new home"),
        flag("enforce-node-group-min-size", Switch(at!(scale_up.enforce_min_size)),
            "Grow a group to its minimum without demand"),
        flag("max-nodes-per-scaleup", Count(1, at!(scale_up.max_nodes_per_scale_up)),
            "Most nodes added to a group in one step"),
        flag("scale-up-from-zero", Switch(at!(scale_up.from_empty_cluster)),
            "Act when the cluster has no ready node"),
        flag("balance-similar-node-groups", Switch(at!(scale_up.balance_similar_groups)),
            "Share growth among similar groups"),
        flag("balancing-ignore-label", List(at!(scale_up.balancing_ignored_labels)),
            "Label left out when groups are compared; repeatable"),
        flag("balancing-label", List(at!(scale_up.balancing_labels)),
            "Compare groups by these labels alone; repeatable"),
        flag("memory-difference-ratio", Ratio(1.0, at!(scale_up.memory_difference_ratio)),
            "Tolerance on the memory capacity of similar groups"),
        flag("max-allocatable-difference-ratio", Ratio(1.0, at!(scale_up.allocatable_difference_ratio)),
            "Tolerance on the allocatable amounts of similar groups"),
        flag("max-free-difference-ratio", Ratio(1.0, at!(scale_up.free_difference_ratio)),
            "Tolerance on the free amounts of similar groups"),
    ]),
    ("Scale-down", &[
        flag("scale-down-enabled", Switch(at!(scale_down.enabled)),
            "Remove nodes that are unneeded or unready"),
        flag("scale-down-unneeded-time", Millis(at!(scale_down.unneeded_time_ms)),
            "Unbroken time for which a node must be removable"),
        flag("scale-down-delay-after-add", Millis(at!(scale_down.delay_after_add_ms)),
            "No removal this long after a scale-up"),
        flag("scale-down-delay-after-delete", Millis(at!(scale_down.delay_after_delete_ms)),
            "No removal this long after a removal"),
        flag("scale-down-delay-after-failure", Millis(at!(scale_down.delay_after_failure_ms)),
            "No removal this long after a failed removal"),
        flag("scale-down-delay-type-local", Switch(at!(scale_down.delays_per_group)),
            "Keep the three delays for each group apart"),
        flag("scale-down-unready-enabled", Switch(at!(scale_down.unready_enabled)),
            "Remove unready nodes"),
        flag("scale-down-unready-time", Millis(at!(scale_down.unready_time_ms)),
            "Time for which a node must be unready before it goes"),
        flag("scale-down-utilization-threshold", Ratio(1.0, at!(scale_down.utilization_threshold)),
            "A node that is at most this full may go"),
        flag("scale-down-gpu-utilization-threshold", Ratio(1.0, at!(scale_down.gpu_utilization_threshold)),
            "A node whose GPUs are at most this full may go"),
        flag("ignore-daemonsets-utilization", Switch(at!(scale_down.ignore_daemon_set_utilization)),
            "Leave DaemonSet pods out of utilisation"),
        flag("ignore-mirror-pods-utilization", Switch(at!(scale_down.ignore_mirror_pod_utilization)),
            "Leave mirror pods out of utilisation"),
        flag("max-scale-down-parallelism", Count(0, at!(scale_down.max_parallel_removals)),
            "Most removals in flight"),
        flag("max-drain-parallelism", Count(0, at!(scale_down.max_parallel_drains)),
            "Most removals in flight that have pods to evict"),
        flag("max-bulk-soft-taint-count", Count(0, at!(scale_down.max_bulk_soft_taints)),
            "Most soft taints changed at a time; 0 turns them off"),
    ]),
    ("Draining", &[
        flag("skip-nodes-with-local-storage", Switch(at!(drain.skip_local_storage)),
            "A pod with local storage keeps its node"),
        flag("skip-nodes-with-system-pods", Switch(at!(drain.skip_system_pods)),
            "A kube-system pod without a budget keeps its node"),
        flag("blocking-system-pod-distruption-timeout", Millis(at!(drain.system_pod_timeout_ms)),
            "Age at which such a system pod stops keeping its node"),
        flag("skip-nodes-with-custom-controller-pods", Switch(at!(drain.skip_custom_controller_pods)),
            "A pod with an unknown or missing controller keeps its node"),
        flag("min-replica-count", Count(0, at!(drain.min_replica_count)),
            "A pod whose ReplicaSet has fewer replicas keeps its node"),
        flag("max-graceful-termination-sec", Seconds(at!(drain.max_grace_seconds)),
            "Cap on the grace period of an eviction"),
        flag("max-pod-eviction-time", Millis(at!(drain.max_eviction_time_ms)),
            "How long a refused eviction is retried"),
        flag("node-delete-delay-after-taint", Millis(at!(drain.delay_after_taint_ms)),
            "Wait between tainting a node and evicting its pods"),
        flag("node-deletion-delay-timeout", Millis(at!(drain.deletion_delay_timeout_ms)),
            "Longest wait on delay-deletion annotations"),
        flag("cordon-node-before-terminating", Switch(at!(drain.cordon)),
            "Cordon a node as well as tainting it"),
        flag("daemonset-eviction-for-occupied-nodes", Switch(at!(drain.evict_daemon_sets_from_occupied)),
            "Evict DaemonSet pods from a node that has other pods"),
        flag("daemonset-eviction-for-empty-nodes", Switch(at!(drain.evict_daemon_sets_from_empty)),
            "Evict DaemonSet pods from a node that has no other pods"),
    ]),
    ("Node health", &[
        flag("max-node-provision-time", Millis(at!(health.max_provision_time_ms)),
            "Time allowed from asking for a machine to its node registering"),
        flag("max-node-startup-time", Millis(at!(health.max_startup_time_ms)),
            "Time allowed from registering to Ready"),
        flag("ok-total-unready-count", Count(0, at!(health.ok_unready_count)),
            "This many unready nodes never stop scaling"),
        flag("max-total-unready-percentage", Ratio(100.0, at!(health.max_unready_percentage)),
            "Past that count, scaling stops above this percentage of unready nodes"),
        flag("initial-node-group-backoff-duration", Millis(at!(health.initial_backoff_ms)),
            "First wait after a group fails to grow"),
        flag("max-node-group-backoff-duration", Millis(at!(health.max_backoff_ms)),
            "Longest wait after a group fails to grow"),
        flag("node-group-backoff-reset-timeout", Millis(at!(health.backoff_reset_ms)),
            "Time after which a group's failures are forgotten"),
        flag("startup-taint", List(at!(health.startup_taints)),
            "Taint that means a node is not ready yet; repeatable"),
        flag("ignore-taint", List(at!(health.startup_taints)),
            "Older name of --startup-taint"),
        flag("startup-taint-prefix", List(at!(health.startup_taint_prefixes)),
            "Prefix of such taints; repeatable"),
        flag("status-taint", List(at!(health.status_taints)),
            "Taint that is left out of node templates; repeatable"),
    ]),
    ("Logs", &[
        flag("v", Count(0, at!(log_verbosity)),
            "Log level: 0 warnings, 1 normal, 4 debugging, 6 libraries too"),
    ]),
];
