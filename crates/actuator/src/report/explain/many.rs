//! The reasons for many subjects at once: all of a kind, or the pods of a workload.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::v1::{Group, Reason, ReasonCode, Shape, SubjectKind};
use plimsoll_proto::words::brief;
use plimsoll_proto::{Cluster, PodRow};
use tonic::Status;

use super::LatestAnswers;

/// A Deployment's ReplicaSet has this label's value at the end of its name.
const TEMPLATE_HASH: &str = "pod-template-hash";
const MOST_FOUND: usize = 100;
/// Of the reasons that a group's nodes have.
const MOST_CODES: usize = 3;

/// `None` if the question is about one subject.
pub(super) fn reasons(
    cluster: &Cluster,
    answers: &LatestAnswers,
    (kind, subject): (SubjectKind, &str),
) -> Result<Option<Vec<Reason>>, Status> {
    let said = answers.reasons.iter().filter(|x| x.kind() == kind);
    Ok(match (kind, subject) {
        (SubjectKind::Workload, _) => Some(of_workload(cluster, answers, subject)?),
        (SubjectKind::Pod, "") => Some(of_pending(answers, cluster.unbound_pods())),
        (SubjectKind::Node, "") => {
            let exists = |node: &str| cluster.nodes().contains_key(node);
            let general = (answers.reasons.iter()).filter(|x| x.kind() == SubjectKind::Unspecified);
            let own = said.filter_map(|reason| narrowed(reason, exists));
            Some(general.map(|x| (*x).clone()).chain(own).collect())
        }
        (SubjectKind::Group, "") => Some(said.map(|x| (*x).clone()).collect()),
        _ => None,
    })
}

pub(super) fn on_its_node(pod: &PodRow) -> Reason {
    Reason::new(
        ReasonCode::Unspecified,
        format!("it is on node {}", pod.node()),
    )
    .with_name("node", pod.node())
    .about(SubjectKind::Pod, [pod.id.as_str()])
}

pub(crate) fn pods_containing(
    cluster: &Cluster,
    answers: &LatestAnswers,
    text: &str,
) -> Vec<Reason> {
    let found = cluster
        .pods()
        .filter(|pod| pod.id.contains(text))
        .take(MOST_FOUND);
    let (bound, pending): (Vec<_>, Vec<_>) = found.partition(|pod| pod.is_bound());
    let mut reasons = of_pending(answers, pending.into_iter());
    reasons.extend(bound.into_iter().map(on_its_node));
    reasons
}

/// The commonest reasons for which the group's nodes stay, but for those that are `said` of the group.
pub(super) fn of_members(
    cluster: &Cluster,
    answers: &LatestAnswers,
    group: &Group,
    said: &[Reason],
) -> Vec<Reason> {
    let is_member = |node: &str| {
        cluster
            .machine_of(node)
            .is_some_and(|x| x.group == group.id)
    };
    let is_news = |x: &Reason| said.iter().all(|said| said.message != x.message);
    let of_nodes = (answers.reasons.iter()).filter(|x| x.kind() == SubjectKind::Node && is_news(x));
    let mut by_code: BTreeMap<ReasonCode, (usize, Reason)> = BTreeMap::new();
    for reason in of_nodes.filter_map(|reason| narrowed(reason, is_member)) {
        let nodes = reason.subjects.len();
        by_code.entry(reason.code()).or_insert((0, reason)).0 += nodes;
    }
    let mut commonest = Vec::from_iter(by_code.into_values());
    commonest.sort_by_key(|(nodes, _)| Reverse(*nodes));
    let in_words = |(nodes, mut reason): (usize, Reason)| {
        let first = reason.subjects.first().map_or("", String::as_str);
        reason.message = match nodes - 1 {
            0 => format!("node {first}: {}", reason.message),
            more => format!("node {first}, and {more} more like it: {}", reason.message),
        };
        reason.subjects.clear();
        reason.about(SubjectKind::Group, [group.id.as_str()])
    };
    commonest
        .into_iter()
        .take(MOST_CODES)
        .map(in_words)
        .collect()
}

fn narrowed(reason: &Reason, is_kept: impl Fn(&str) -> bool) -> Option<Reason> {
    let mut reason = reason.clone();
    reason.subjects.retain(|id| is_kept(id));
    (!reason.subjects.is_empty()).then_some(reason)
}

/// The reason that most pods share comes first.
fn of_pending<'a>(answers: &LatestAnswers, pods: impl Iterator<Item = &'a PodRow>) -> Vec<Reason> {
    let mut pods: BTreeSet<&str> = pods.map(|pod| pod.id.as_str()).collect();
    let said = answers
        .reasons
        .iter()
        .filter(|x| x.kind() == SubjectKind::Pod);
    let mut reasons = Vec::from_iter(said.filter_map(|x| narrowed(x, |id| pods.contains(id))));
    for id in reasons.iter().flat_map(|reason| &reason.subjects) {
        pods.remove(id.as_str());
    }
    reasons.sort_by_key(|reason| Reverse(reason.subjects.len()));
    if !pods.is_empty() {
        reasons.push(answers.general().about(SubjectKind::Pod, pods));
    }
    reasons
}

/// How its pods stand, why some wait, and which nodes they keep.
fn of_workload(
    cluster: &Cluster,
    answers: &LatestAnswers,
    id: &str,
) -> Result<Vec<Reason>, Status> {
    let [kind, namespace, name] = Vec::from_iter(id.splitn(4, '/'))[..] else {
        return Err(Status::invalid_argument(
            "subject: must be <kind>/<namespace>/<name>",
        ));
    };
    let controls = |shape: &&Shape| {
        let controller = match (kind, shape.labels.get(TEMPLATE_HASH)) {
            ("Deployment", Some(hash)) => format!("ReplicaSet/{name}-{hash}"),
            _ => format!("{kind}/{name}"),
        };
        shape.controller == controller
    };
    let neighbours = cluster
        .shapes()
        .filter(|shape| shape.namespace == namespace);
    let shapes: BTreeSet<u64> = neighbours.filter(controls).map(|shape| shape.id).collect();
    let is_own = |pod: &&PodRow| shapes.contains(&pod.shape);
    let (bound, pending): (Vec<_>, Vec<_>) = cluster.pods_of(&shapes).partition(|x| x.is_bound());
    if bound.is_empty() && pending.is_empty() {
        let message = format!("there is no unfinished pod of {}", brief(id, 400));
        return Err(Status::not_found(message));
    }
    let all = bound.len() + pending.len();
    let message = format!("pods that have a node: {} of {all}", bound.len());
    let summary = Reason::new(ReasonCode::Unspecified, message)
        .about(SubjectKind::Workload, [id])
        .with_number("bound", bound.len() as i64)
        .with_number("pending", pending.len() as i64);
    let keeps = |reason: &&&Reason| {
        let pod = reason.names.get("pod").and_then(|id| cluster.pod(id));
        reason.kind() == SubjectKind::Node && pod.as_ref().is_some_and(is_own)
    };
    let kept = answers.reasons.iter().filter(keeps).map(|x| (*x).clone());
    let waiting = of_pending(answers, pending.into_iter());
    Ok([summary].into_iter().chain(waiting).chain(kept).collect())
}
