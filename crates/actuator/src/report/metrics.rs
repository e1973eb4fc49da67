//! Metrics, under Cluster Autoscaler's names and our own. The gauges are worked out at each scrape,
//! and the tally follows them. No label holds the name of a pod, a node or a machine.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_proto::Cluster;
use plimsoll_proto::keys::{CANDIDATE_TAINT, REMOVAL_TAINT, RETIRING_TAINT};
use plimsoll_proto::rules::{Amounts, is_startup_taint};
use plimsoll_proto::v1::{
    GetStatusResponse, LimitStatus, Phase, PodState, ReasonCode, SubjectKind,
};
use prometheus_client::metrics::MetricType;

use super::attention;
use super::census::{Census, GroupCensus, ReportInput};
use super::status::status;
use crate::observe::{MetricsWriter, Trouble};
use crate::state::{Process, Term};

const NAMED_TAINTS: [&str; 12] = [
    RETIRING_TAINT,
    REMOVAL_TAINT,
    CANDIDATE_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
];

pub(crate) fn write(
    process: &Process,
    term: Option<&Term>,
    writer: &mut MetricsWriter,
) -> fmt::Result {
    gauges(process, term, writer)?;
    process.observer.tally.write(writer)
}

fn gauges(process: &Process, term: Option<&Term>, writer: &mut MetricsWriter) -> fmt::Result {
    let (age, failing) = (process.view.age(), process.observer.liveness.failing_for());
    writer.gauge(
        "plimsoll_leading",
        "1 if this actuator is the one that decides.",
        flag(term.is_some()),
    )?;
    writer.gauge(
        "plimsoll_other_autoscaler_leading",
        "1 if Cluster Autoscaler holds the Lease.",
        flag(process.observer.problem(Trouble::OtherAutoscaler).is_some()),
    )?;
    writer.gauge(
        "plimsoll_snapshot_age_seconds",
        "Time since the collector was last heard.",
        age.map(|age| age.as_secs_f64()),
    )?;
    writer.gauge(
        "plimsoll_snapshot_stale",
        "1 if nothing may be planned on the snapshot.",
        flag(process.view.staleness().is_some()),
    )?;
    writer.gauge(
        "plimsoll_failing_seconds",
        "For how long the leader has been unable to decide.",
        failing.unwrap_or_default().as_secs_f64(),
    )?;
    // A standby says nothing of the cluster, so that a sum over actuators counts it once.
    let Some(term) = term else { return Ok(()) };
    let status = status(process, Some(term));
    work(&status, writer)?;
    wishes(&status, writer)?;
    ReportInput::look(term, |input| {
        let census = Census::of(&input);
        process
            .observer
            .tally
            .sample_limits(|code| input.said(code), input.now);
        nodes(input.cluster, &census, writer)?;
        resources(input.cluster, writer)?;
        scaling(&input, &census, writer)?;
        attention::write(&input, &census, &status, writer)?;
        match process.settings.reporting.group_metrics {
            true => groups(&census, writer),
            false => Ok(()),
        }
    })
}

fn work(status: &GetStatusResponse, writer: &mut MetricsWriter) -> fmt::Result {
    writer.gauge(
        "plimsoll_paused",
        "1 if an operator has paused it.",
        flag(status.paused),
    )?;
    writer.gauge(
        "plimsoll_problems",
        "Problems that the status lists.",
        status.problems.len() as f64,
    )?;
    writer.gauge(
        "plimsoll_leftovers",
        "Taints and delete marks that belong to no operation.",
        f64::from(status.leftovers),
    )?;
    let phases = (1..)
        .map_while(|number| Phase::try_from(number).ok())
        .map(|phase| {
            let operations = status.operations.iter().filter(|x| x.phase() == phase);
            (format!("{phase:?}"), operations.count() as i64)
        });
    writer.gauges(
        "plimsoll_operations_in_flight",
        "Operations in flight.",
        "phase",
        phases,
    )?;
    let bill = status.bill.unwrap_or_default();
    let parts = [
        ("given", bill.given_micros),
        ("estimated", bill.estimated_micros),
    ];
    writer.series(
        MetricType::Gauge,
        "plimsoll_hourly_bill",
        "What the groups' machines cost in an hour.",
        parts.map(|(prices, micros)| (vec![("prices", prices.into())], micros as f64 / 1e6)),
    )?;
    let nodes = status.limits.iter().find(|limit| limit.resource == "nodes");
    writer.gauge(
        "plimsoll_promised_nodes",
        "Nodes that exist, are on their way or are shutting down.",
        nodes.map(|x| x.promised as f64),
    )?;
    let used = status.limits.iter().filter_map(|limit| {
        Some((
            vec![("resource", limit.resource.clone())],
            used_ratio(limit)?,
        ))
    });
    writer.series(
        MetricType::Gauge,
        "plimsoll_limit_used_ratio",
        "Promised capacity as a fraction of its limit.",
        used,
    )
}

fn wishes(status: &GetStatusResponse, writer: &mut MetricsWriter) -> fmt::Result {
    writer.gauges(
        "plimsoll_policy_allows_drains",
        "1 if the ScalingPolicy's windows and rate let a drain start.",
        "policy",
        status
            .policies
            .iter()
            .map(|x| (&x.id, x.forbidden.is_empty().into())),
    )?;
    writer.gauges(
        "plimsoll_buffer_pods",
        "Pods for which the CapacityBuffer asks for room.",
        "buffer",
        status.buffers.iter().map(|x| (&x.id, x.replicas.into())),
    )?;
    let booked = status
        .requests
        .iter()
        .filter(|x| x.booked_until_unix_ms.is_some())
        .count();
    writer.gauges(
        "plimsoll_provisioning_requests",
        "ProvisioningRequests that have not ended.",
        "state",
        [
            ("waiting", (status.requests.len() - booked) as i64),
            ("provisioned", booked as i64),
        ],
    )?;
    let used = status.quotas.iter().flat_map(|quota| {
        quota.limits.iter().filter_map(|limit| {
            let labels = vec![
                ("quota", quota.id.clone()),
                (
                    "resource",
                    limit
                        .resource
                        .replace(|c: char| c.is_control() || matches!(c, '"' | '\\'), "_"),
                ),
            ];
            Some((labels, used_ratio(limit)?))
        })
    });
    writer.series(
        MetricType::Gauge,
        "plimsoll_quota_used_ratio",
        "Promised capacity as a fraction of the CapacityQuota's limit.",
        used,
    )
}

fn used_ratio(limit: &LimitStatus) -> Option<f64> {
    Some(limit.promised as f64 / limit.max.filter(|max| *max > 0)? as f64)
}

fn nodes(cluster: &Cluster, census: &Census, writer: &mut MetricsWriter) -> fmt::Result {
    let whole = &census.whole;
    let states = [
        ("ready", whole.ready),
        ("unready", whole.unready),
        ("notStarted", whole.not_started),
        ("suspended", 0),
        ("unregistered", whole.unregistered),
        ("longUnregistered", whole.long_unregistered),
    ];
    writer.gauge(
        "cluster_autoscaler_cluster_safe_to_autoscale",
        "1 unless too many nodes are unready.",
        flag(!whole.unhealthy),
    )?;
    writer.gauges(
        "cluster_autoscaler_nodes_count",
        "Nodes, and machines without one.",
        "state",
        states,
    )?;
    let kinds = [
        ("autoscaled", census.groups.len() as i64),
        ("autoprovisioned", 0),
    ];
    writer.gauges(
        "cluster_autoscaler_node_groups_count",
        "Groups that are autoscaled.",
        "node_group_type",
        kinds,
    )?;
    let policy = cluster.health_policy();
    let taints = cluster.nodes().values().flat_map(|node| &node.taints);
    let types = taints.map(|taint| match taint.key.as_str() {
        key if NAMED_TAINTS.contains(&key) => (key, 1),
        key if is_startup_taint(policy, key) => ("startup-taint", 1),
        _ if policy.status_taints.contains(&taint.key) => ("status-taint", 1),
        _ => ("other", 1),
    });
    writer.gauges(
        "cluster_autoscaler_node_taints_count",
        "Taints on nodes.",
        "type",
        tallied(types),
    )?;
    let own = cluster.nodes().values().flat_map(|node| &node.devices);
    let devices = own.chain(cluster.shared_devices().values().flat_map(|x| &x.device));
    let (free, held): (Vec<_>, Vec<_>) = devices.partition(|x| x.holder.is_empty());
    writer.gauges(
        "plimsoll_devices",
        "DRA devices.",
        "state",
        [("free", free.len() as i64), ("held", held.len() as i64)],
    )
}

fn resources(cluster: &Cluster, writer: &mut MetricsWriter) -> fmt::Result {
    let (limits, mut total) = (cluster.limits(), Amounts::default());
    for node in cluster.nodes().values().filter(|node| !node.is_virtual()) {
        total.add(&Amounts::of_node(node), 1);
    }
    writer.gauge(
        "cluster_autoscaler_max_nodes_count",
        "The limit on nodes, or 0 for none.",
        limits.max_nodes.unwrap_or(0) as f64,
    )?;
    writer.gauge(
        "cluster_autoscaler_cluster_cpu_current_cores",
        "CPU capacity of all nodes.",
        total.cpu_millis as f64 / 1e3,
    )?;
    writer.gauge(
        "cluster_autoscaler_cluster_memory_current_bytes",
        "Memory capacity of all nodes.",
        total.memory_bytes as f64,
    )?;
    let ranges = [
        (
            "cluster_autoscaler_cpu_limits_cores",
            limits.cpu_millis,
            1000,
        ),
        (
            "cluster_autoscaler_memory_limits_bytes",
            limits.memory_bytes,
            1,
        ),
    ];
    ranges.into_iter().try_for_each(|(name, range, unit)| {
        let range = range.unwrap_or_default();
        let ends = [("minimum", Some(range.min)), ("maximum", range.max)];
        let ends = ends
            .into_iter()
            .filter_map(|(end, value)| Some((end, value? / unit)));
        writer.gauges(
            name,
            "The limits on the cluster's capacity.",
            "direction",
            ends,
        )
    })
}

fn scaling(input: &ReportInput, census: &Census, writer: &mut MetricsWriter) -> fmt::Result {
    let pods = |state| {
        input
            .cluster
            .unbound_pods()
            .filter(|pod| pod.state() == state)
            .count() as i64
    };
    let pods = [
        ("unschedulable", pods(PodState::Unschedulable)),
        ("scheduler_unprocessed", pods(PodState::Queued)),
    ];
    writer.gauges(
        "cluster_autoscaler_unschedulable_pods_count",
        "Pods without a node.",
        "type",
        pods,
    )?;
    writer.gauge(
        "cluster_autoscaler_unneeded_nodes_count",
        "Nodes that go once their timers end.",
        census.whole.candidates as f64,
    )?;
    writer.gauge(
        "plimsoll_steered_nodes",
        "Nodes that are to empty as their pods leave by themselves.",
        input.latest.steered as f64,
    )?;
    let staying = input.latest.scale_down.reasons.iter();
    let staying =
        staying.filter(|x| x.kind() == SubjectKind::Node && x.code() != ReasonCode::Leaving);
    let staying = tallied(staying.map(|x| (format!("{:?}", x.code()), x.subjects.len() as i64)));
    writer.gauges(
        "cluster_autoscaler_unremovable_nodes_count",
        "Nodes that stay.",
        "reason",
        staying,
    )?;
    let cooling = input.said(ReasonCode::CoolingDown).next().is_some();
    writer.gauge(
        "cluster_autoscaler_scale_down_in_cooldown",
        "1 while a delay holds a removal back.",
        flag(cooling),
    )?;
    let removals = input.operations.iter().filter(|x| x.is_removal());
    writer.gauge(
        "cluster_autoscaler_pending_node_deletions",
        "Removals in flight.",
        removals.count() as f64,
    )
}

fn groups(census: &Census, writer: &mut MetricsWriter) -> fmt::Result {
    let mut each = |name: &str, help: &str, value: fn(&GroupCensus) -> i32| {
        let values = census
            .groups
            .iter()
            .map(|(id, group)| (id, value(group).into()));
        writer.gauges(name, help, "node_group", values)
    };
    each(
        "cluster_autoscaler_node_group_min_count",
        "The group's minimum.",
        |x| x.min,
    )?;
    each(
        "cluster_autoscaler_node_group_max_count",
        "The group's maximum.",
        |x| x.max,
    )?;
    each(
        "cluster_autoscaler_node_group_target_count",
        "The group's replicas.",
        |x| x.target,
    )?;
    each(
        "cluster_autoscaler_node_group_healthiness",
        "1 unless too many of its nodes are unready.",
        |x| (!x.part.unhealthy).into(),
    )?;
    let resting = census.groups.iter().map(|(id, group)| {
        let labels = vec![
            ("node_group", id.clone()),
            ("reason", "GroupBackedOff".into()),
        ];
        (labels, flag(group.backoff.is_some()))
    });
    writer.series(
        MetricType::Gauge,
        "cluster_autoscaler_node_group_backoff_status",
        "1 while the group rests after a failure.",
        resting,
    )
}

fn tallied<K: Ord>(counts: impl Iterator<Item = (K, i64)>) -> BTreeMap<K, i64> {
    let mut sums = BTreeMap::new();
    counts.for_each(|(key, count)| *sums.entry(key).or_default() += count);
    sums
}

fn flag(holds: bool) -> f64 {
    f64::from(u8::from(holds))
}
