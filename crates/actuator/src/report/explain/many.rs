//! The reasons for many subjects at once: all of a kind, or the pods of a workload.

use std::collections::BTreeSet;

use plimsoll_proto::v1::{Reason, ReasonCode, Shape, SubjectKind};
use plimsoll_proto::words::brief;
use plimsoll_proto::{Cluster, PodRow};
use tonic::Status;

use super::LatestAnswers;

/// A Deployment's ReplicaSet has this label's value at the end of its name.
const TEMPLATE_HASH: &str = "pod-template-hash";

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
    reasons.sort_by_key(|reason| std::cmp::Reverse(reason.subjects.len()));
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
