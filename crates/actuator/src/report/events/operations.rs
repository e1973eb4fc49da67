//! Events for the start and the end of an operation.

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Ending, Operation, Outcome, RemovalCause};

use super::{node, normal, warning};
use crate::report::outbox::{Event, Reference, Subject};

pub(super) fn resize_ended(
    operation: &Operation,
    outcome: &Outcome,
    pods: &[String],
    cluster: &Cluster,
) -> Vec<Event> {
    let (from, to, group) = (operation.from(), operation.to(), &operation.group);
    let (us, fault) = (Subject::Autoscaler, &outcome.message);
    let event = match (outcome.ending(), to > from) {
        (Ending::Done, true) => {
            let bounds = cluster.groups().get(group).and_then(|group| group.bounds);
            let max = bounds
                .map(|x| format!(" (max: {})", x.max))
                .unwrap_or_default();
            let mut message =
                format!("Scale-up: group {group} size set to {to} instead of {from}{max}");
            if !operation.replacement.is_empty() {
                message = format!("{message}: {}", operation.why);
            }
            let triggered = pods.iter().filter_map(|id| cluster.pod(id)).map(|pod| {
                let subject = Subject::Object(Reference::new("Pod", &pod.id, &pod.uid()));
                let message = format!("pod triggered scale-up: [{{{group} {from}->{to}{max}}}]");
                normal(subject, "TriggeredScaleUp", message)
            });
            return triggered
                .chain([normal(us, "ScaledUpGroup", message)])
                .collect();
        }
        (Ending::Done, false) => {
            let message = format!(
                "Group {group} is lowered from {from} to {to}: {}",
                operation.why
            );
            warning(us, "ScaleUpTimedOut", message)
        }
        (Ending::Failed, true) => warning(
            us,
            "FailedToScaleUpGroup",
            format!("Scale-up failed for group {group}: {fault}"),
        ),
        (Ending::Failed, false) => warning(
            us,
            "FailedToRevertScaleUp",
            format!("Failed to lower group {group}: {fault}"),
        ),
        _ => return Vec::new(),
    };
    vec![event]
}

pub(super) fn removal_started(operation: &Operation, cluster: &Cluster) -> Vec<Event> {
    let Operation {
        group,
        machine,
        why,
        ..
    } = operation;
    let (us, name) = (Subject::Autoscaler, &operation.node);
    let failure = format!("Machine {machine} of group {group} is given up: {why}");
    let ours = match operation.cause() {
        RemovalCause::Failed => warning(us, "ScaleUpFailed", failure),
        RemovalCause::NeverJoined => warning(us, "ScaleUpTimedOut", failure),
        RemovalCause::Empty => normal(
            us,
            "ScaleDownEmpty",
            format!("Scale-down: removing empty node {name}: {why}"),
        ),
        _ if name.is_empty() => normal(
            us,
            "ScaleDown",
            format!("Scale-down: removing machine {machine}: {why}"),
        ),
        _ => normal(
            us,
            "ScaleDown",
            format!("Scale-down: removing node {name}: {why}"),
        ),
    };
    let marked = |node| {
        normal(
            node,
            "ScaleDown",
            format!("the node is being removed: {why}"),
        )
    };
    node(cluster, name)
        .map(marked)
        .into_iter()
        .chain([ours])
        .collect()
}

pub(super) fn removal_ended(
    operation: &Operation,
    outcome: &Outcome,
    cluster: &Cluster,
) -> Vec<Event> {
    let (us, machine, fault) = (Subject::Autoscaler, &operation.machine, &outcome.message);
    let event = match (outcome.ending(), operation.node.as_str()) {
        (Ending::Done, "") => Some(normal(
            us,
            "DeleteUnregistered",
            format!("Removed machine {machine}, which had no node"),
        )),
        (Ending::Failed, "") => Some(warning(
            us,
            "DeleteUnregisteredFailed",
            format!("Failed to remove machine {machine}: {fault}"),
        )),
        (Ending::Done, name) => Some(normal(
            us,
            "ScaleDown",
            format!("Scale-down: node {name} removed"),
        )),
        (_, name) => node(cluster, name)
            .map(|node| warning(node, "ScaleDownFailed", format!("the node stays: {fault}"))),
    };
    event.into_iter().collect()
}
