//! What is already wrong with a cluster, whatever the plan.

use plimsoll_proto::v1::{DeleteMark, Group, LimitStatus, Machine, Node};
use plimsoll_proto::words::amount;
use plimsoll_proto::{Cluster, rules};
use serde::Serialize;

use crate::whatif::files::Places;

#[derive(Serialize)]
pub struct Finding {
    /// For programs, such as `stale-delete-mark`.
    pub code: &'static str,
    /// `<Kind>/<namespace>/<name>`, or `cluster`.
    pub object: String,
    pub message: String,
    /// `<file>:<line>`, if the object came from a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

fn finding(code: &'static str, object: impl Into<String>, message: impl Into<String>) -> Finding {
    Finding {
        code,
        object: object.into(),
        message: message.into(),
        place: None,
    }
}

pub fn audit(
    cluster: &Cluster,
    limits: &[LimitStatus],
    places: &Places,
    slips: &[(String, String)],
    now: i64,
) -> Vec<Finding> {
    let problems = cluster
        .problems()
        .values()
        .map(|problem| finding("invalid", &problem.id, &problem.message));
    let void = rules::findings(cluster, now).into_iter();
    let void = void.map(|x| finding(x.code, x.problem.id, x.problem.message));
    let slips = slips
        .iter()
        .map(|(object, message)| finding("misspelt-field", object, message));
    let mut findings: Vec<Finding> = slips
        .chain(problems)
        .chain(void)
        .chain(limits.iter().filter_map(passed_limit))
        .chain(
            cluster
                .groups()
                .values()
                .filter_map(|group| outside_bounds(cluster, group)),
        )
        .chain(cluster.machines().values().filter_map(delete_mark))
        .chain(
            cluster
                .nodes()
                .values()
                .filter_map(|node| closed_node(cluster, node)),
        )
        .collect();
    for finding in &mut findings {
        finding.place = places.find(&finding.object, &finding.message);
    }
    findings
}

fn passed_limit(limit: &LimitStatus) -> Option<Finding> {
    let max = limit.max.filter(|max| limit.promised > *max)?;
    let resource = &limit.resource;
    let (promised, max) = (amount(resource, limit.promised), amount(resource, max));
    let message =
        format!("the limit on {resource} is already passed: {promised} promised, {max} allowed");
    Some(finding("limit-passed", "cluster", message))
}

fn outside_bounds(cluster: &Cluster, group: &Group) -> Option<Finding> {
    let (bounds, replicas) = (group.bounds?, group.replicas);
    if replicas > bounds.max {
        let message = format!(
            "has {replicas} replicas, above its maximum of {}; it shrinks as its nodes can be emptied",
            bounds.max
        );
        return Some(finding("above-maximum", &group.id, message));
    }
    let growth = if cluster.scale_up_policy().enforce_min_size {
        "it grows to that"
    } else {
        "without --enforce-node-group-min-size it grows only on demand"
    };
    let message = format!(
        "has {replicas} replicas, below its minimum of {}; {growth}",
        bounds.min
    );
    (replicas < bounds.min).then(|| finding("below-minimum", &group.id, message))
}

fn delete_mark(machine: &Machine) -> Option<Finding> {
    let (code, whose) = match machine.mark() {
        _ if machine.deleting => return None,
        DeleteMark::Unspecified => return None,
        DeleteMark::Plimsoll => ("stale-delete-mark", "Plimsoll's"),
        DeleteMark::ClusterAutoscaler => ("stale-delete-mark", "Cluster Autoscaler's"),
        DeleteMark::Person => ("manual-delete-mark", "a person's"),
    };
    let rest = if machine.mark().is_an_autoscalers() {
        "unless a removal is under way, it is stale"
    } else {
        "Plimsoll never removes it"
    };
    let message = format!(
        "has {whose} delete mark, so the next decrement would take it, busy or not; {rest}"
    );
    Some(finding(code, format!("Machine/{}", machine.id), message))
}

fn closed_node(cluster: &Cluster, node: &Node) -> Option<Finding> {
    let is_going = node.deleting
        || cluster
            .machine_of(&node.name)
            .is_some_and(|machine| machine.deleting);
    let message = "is closed to pods for a removal, and its Machine is not being deleted; unless it is being drained, that is stale";
    (node.is_closed() && !is_going)
        .then(|| finding("stale-taint", format!("Node/{}", node.name), message))
}
