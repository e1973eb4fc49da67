use crate::contract::v1::{
    DrainPolicy, Expander, HealthPolicy, Limits, Policy, ScaleDownPolicy, ScaleUpPolicy,
};

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// Cluster Autoscaler has no way to say "no limit", so its default maximums stand for that.
pub const UNLIMITED_CORES: i64 = 320_000;
pub const UNLIMITED_GIB: i64 = 6_400_000;
/// A cap that no pod's grace period reaches.
pub const UNLIMITED_GRACE_SECONDS: i64 = i32::MAX as i64;

/// Cluster Autoscaler's defaults, so that the same settings give the same policy. Only its cap on
/// grace periods is left out, since it kills pods that asked for longer.
pub fn default_policy() -> Policy {
    Policy {
        scoring: 0,
        halted: String::new(),
        cluster_autoscaler: None,
        limits: Some(Limits::default()),
        scale_up: Some(ScaleUpPolicy {
            expanders: vec![Expander::LeastWaste.into()],
            memory_difference_ratio: 0.015,
            allocatable_difference_ratio: 0.05,
            free_difference_ratio: 0.05,
            max_nodes_per_scale_up: 1000,
            from_empty_cluster: true,
            ..ScaleUpPolicy::default()
        }),
        scale_down: Some(ScaleDownPolicy {
            enabled: true,
            delay_after_add_ms: 10 * MINUTE,
            delay_after_failure_ms: 3 * MINUTE,
            unneeded_time_ms: 10 * MINUTE,
            unready_enabled: true,
            unready_time_ms: 20 * MINUTE,
            utilization_threshold: 0.5,
            gpu_utilization_threshold: 0.5,
            max_parallel_removals: 10,
            max_parallel_drains: 1,
            max_bulk_soft_taints: 10,
            consolidation_min_saving: 0.05,
            ..ScaleDownPolicy::default()
        }),
        drain: Some(DrainPolicy {
            skip_local_storage: true,
            skip_system_pods: true,
            system_pod_timeout_ms: HOUR,
            skip_custom_controller_pods: true,
            min_replica_count: 0,
            max_grace_seconds: UNLIMITED_GRACE_SECONDS,
            max_eviction_time_ms: 2 * MINUTE,
            delay_after_taint_ms: 5 * SECOND,
            deletion_delay_timeout_ms: 2 * MINUTE,
            cordon: true,
            evict_daemon_sets_from_occupied: true,
            evict_daemon_sets_from_empty: false,
            surge_single_replicas: false,
        }),
        health: Some(HealthPolicy {
            max_provision_time_ms: 15 * MINUTE,
            max_startup_time_ms: 15 * MINUTE,
            ok_unready_count: 3,
            max_unready_percentage: 45.0,
            initial_backoff_ms: 5 * MINUTE,
            max_backoff_ms: 30 * MINUTE,
            backoff_reset_ms: 3 * HOUR,
            startup_taint_prefixes: vec![
                "startup-taint.cluster-autoscaler.kubernetes.io/".into(),
                "ignore-taint.cluster-autoscaler.kubernetes.io/".into(),
            ],
            ..HealthPolicy::default()
        }),
        expendable_priority_cutoff: -10,
        log_verbosity: 1,
        prices: Default::default(),
        heeds_quotas: false,
        controls_buffers: false,
        keeps_buffers: false,
        serves_requests: false,
        request_processor: String::new(),
        reads_scaling_policies: true,
    }
}
