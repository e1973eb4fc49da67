//! The gauges of what a person may have to see to.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_proto::rules::kept_dead_nodes;
use plimsoll_proto::v1::{GetStatusResponse, PodState, Reason, ReasonCode, SubjectKind};
use prometheus_client::metrics::MetricType;

use super::census::{Census, ReportInput};
use crate::observe::MetricsWriter;

pub(super) fn write(
    input: &ReportInput,
    census: &Census,
    status: &GetStatusResponse,
    writer: &mut MetricsWriter,
) -> fmt::Result {
    let failing = census
        .groups
        .values()
        .filter(|x| x.backoff.is_some() || x.part.unhealthy);
    let outdated = status.groups.iter().map(|x| x.outdated as usize);
    for (name, help, count) in [
        (
            "plimsoll_unserved_pods",
            "Unschedulable pods for which no node is coming.",
            unserved_pods(input),
        ),
        (
            "plimsoll_failing_groups",
            "Groups that rest after a failure, or have too many unready nodes.",
            failing.count(),
        ),
        (
            "plimsoll_kept_dead_nodes",
            "Dead nodes that stay for what is on them.",
            kept_dead_nodes(input.cluster, input.now).count(),
        ),
        (
            "plimsoll_outdated_machines",
            "Machines that are not as their group's template is.",
            outdated.sum(),
        ),
        (
            "plimsoll_draining_nodes",
            "Nodes that an operator has asked to drain.",
            status.draining_nodes.len(),
        ),
        (
            "plimsoll_reclaimed_nodes",
            "Nodes that the cloud is taking back.",
            status.reclaimed_nodes.len(),
        ),
    ] {
        writer.gauge(name, help, count as f64)?;
    }
    let held = held_by_namespace(input)
        .into_iter()
        .map(|((namespace, estimated), micros)| {
            let prices = if estimated { "estimated" } else { "given" };
            (
                vec![("namespace", namespace), ("prices", prices.into())],
                micros as f64 / 1e6,
            )
        });
    writer.series(
        MetricType::Gauge,
        "plimsoll_possible_hourly_savings",
        "The most that one cure in the namespace would save in an hour.",
        held,
    )
}

/// Pods that get no node by design are left out.
fn unserved_pods(input: &ReportInput) -> usize {
    let is_unserved = |reason: &&Reason| {
        reason.kind() == SubjectKind::Pod
            && !matches!(
                reason.code(),
                ReasonCode::ScalingUp
                    | ReasonCode::NodeOnItsWay
                    | ReasonCode::Expendable
                    | ReasonCode::PodTooYoung
                    | ReasonCode::Gated
                    | ReasonCode::ConsumesRequest
            )
    };
    let pods = input
        .latest
        .scale_up
        .reasons
        .iter()
        .filter(is_unserved)
        .flat_map(|x| &x.subjects);
    pods.filter(|id| {
        input
            .cluster
            .pod(id)
            .is_some_and(|x| x.state() == PodState::Unschedulable)
    })
    .count()
}

/// Rows do not add up, so each namespace has its largest.
fn held_by_namespace(input: &ReportInput) -> BTreeMap<(String, bool), i64> {
    // With no row, a zero tells that there is an answer.
    let mut held = BTreeMap::from_iter(
        input
            .latest
            .savings
            .iter()
            .map(|_| ((String::new(), false), 0)),
    );
    for row in input.latest.savings.iter().flat_map(|x| &x.rows) {
        let namespace = row.cure.as_ref().map_or("", |x| &x.namespace);
        // It comes from an engine.
        let namespace = namespace.replace(|x: char| !x.is_ascii_alphanumeric() && x != '-', "_");
        let most = held.entry((namespace, row.estimated)).or_insert(0);
        *most = row.hourly_micros.max(*most);
    }
    held
}
