//! Which Events there are, under Cluster Autoscaler's reasons.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{
    Ending, Operation, Outcome, Reason, ReasonCode, RemovalCause, SubjectKind,
};

use super::census::Scene;
use super::outbox::{Event, MOST_WAITING, Reference, Subject};
use super::trace;
use crate::notice::Notice;

const PRIORITY_MAP: &str = "/cluster-autoscaler-priority-expander";

/// Remembers what has been said, so that a state that lasts is told once.
#[derive(Default)]
pub(super) struct Narrator {
    /// By operation: the pods that a resize is for.
    causes: BTreeMap<String, Vec<String>>,
    /// By the UID of a pod that gets no node: the codes of its reason. The words change too often.
    waiting: BTreeMap<String, BTreeSet<i32>>,
    /// The warnings that stand, each by its reason and the id of its subject.
    standing: BTreeSet<(&'static str, String)>,
}

impl Narrator {
    pub fn hear(&mut self, notice: &Notice, cluster: &Cluster) -> Vec<Event> {
        match notice {
            Notice::Judged(decision) => {
                let resizes = decision.plan.iter().flat_map(|plan| &plan.resizes);
                for (resize, verdict) in resizes.zip(&decision.verdicts) {
                    if !verdict.operation.is_empty() {
                        let pods = resize.pods.iter().take(MOST_WAITING).cloned().collect();
                        self.causes.insert(verdict.operation.clone(), pods);
                    }
                }
                Vec::new()
            }
            Notice::Started(operation) if !operation.machine.is_empty() => {
                traced(removal_started(operation, cluster), operation)
            }
            Notice::Ended(outcome) => {
                let Some(operation) = &outcome.operation else {
                    return Vec::new();
                };
                let pods = self.causes.remove(&operation.id).unwrap_or_default();
                let events = match operation.machine.is_empty() {
                    true => resize_ended(operation, outcome, &pods, cluster),
                    false => removal_ended(operation, outcome, cluster),
                };
                traced(events, operation)
            }
            Notice::Evicted {
                pod,
                uid,
                node,
                succeeded,
                trace_id,
            } => {
                let pod = Subject::Object(Reference::new("Pod", pod, uid));
                let event = match succeeded {
                    true => normal(
                        pod,
                        "ScaleDown",
                        format!("deleting pod for node scale down: {node}"),
                    ),
                    false => warning(
                        pod,
                        "ScaleDownFailed",
                        format!("failed to evict the pod from {node}"),
                    ),
                };
                vec![Event {
                    trace_id: trace_id.clone(),
                    ..event
                }]
            }
            Notice::Swept { node: name } => {
                let say = |node| {
                    normal(
                        node,
                        "ClusterAutoscalerCleanup",
                        "removing a leftover taint".into(),
                    )
                };
                node(cluster, name).map(say).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Events for the states that have begun since the last look, at most `room` of them for pods.
    pub fn look(&mut self, scene: &Scene, room: usize) -> Vec<Event> {
        self.causes
            .retain(|id, _| scene.operations.iter().any(|x| x.id == *id));
        let before = std::mem::take(&mut self.standing);
        let mut events = Vec::new();
        for (about, event) in warnings(scene) {
            let key = (event.reason, about);
            events.extend((!before.contains(&key)).then_some(event));
            self.standing.insert(key);
        }
        events.extend(self.newly_stuck(scene, room));
        events
    }

    fn newly_stuck(&mut self, scene: &Scene, room: usize) -> Vec<Event> {
        let (mut before, mut events) = (std::mem::take(&mut self.waiting), Vec::new());
        for reason in scene
            .board
            .scale_up
            .reasons
            .iter()
            .filter(|x| gets_no_node(x))
        {
            let codes: BTreeSet<i32> = reason
                .details
                .iter()
                .chain([reason])
                .map(|x| x.code)
                .collect();
            for pod in reason
                .subjects
                .iter()
                .filter_map(|id| scene.cluster.pod(id))
            {
                let told = before.remove(&pod.uid).is_some_and(|told| told == codes);
                if !told && events.len() >= room {
                    continue;
                }
                self.waiting.insert(pod.uid.clone(), codes.clone());
                if !told {
                    let subject = Subject::Object(Reference::new("Pod", &pod.id, &pod.uid));
                    let message = format!("pod didn't trigger scale-up: {}", reason.message);
                    events.push(normal(subject, "NotTriggerScaleUp", message));
                }
            }
        }
        events
    }
}

fn gets_no_node(reason: &Reason) -> bool {
    use ReasonCode::*;
    let passes = matches!(
        reason.code(),
        Unspecified
            | StoppedEarly
            | ScalingUp
            | NodeOnItsWay
            | FitsExistingNode
            | AwaitingScheduler
            | Gated
            | Expendable
            | PodTooYoung
    );
    reason.kind() == SubjectKind::Pod && !passes
}

/// Each with the id of what it is about.
fn warnings(scene: &Scene) -> Vec<(String, Event)> {
    let ours = [
        (ReasonCode::ClusterUnhealthy, "ClusterUnhealthy"),
        (ReasonCode::NodeLimit, "MaxNodesTotalReached"),
    ];
    let ours = ours.into_iter().filter_map(|(code, reason)| {
        let said = scene.said(code).next()?;
        Some((
            String::new(),
            warning(Subject::Autoscaler, reason, said.message.clone()),
        ))
    });
    let problems = scene.cluster.problems().values().filter_map(|problem| {
        let (kind, id) = problem.id.split_once('/')?;
        let uid = scene
            .cluster
            .groups()
            .get(&problem.id)
            .map_or("", |x| &x.uid);
        let subject = Subject::Object(Reference::new(kind, id, uid));
        let reason = match kind == "ConfigMap" && id.ends_with(PRIORITY_MAP) {
            true => "PriorityConfigMapInvalid",
            false => "FailedValidation",
        };
        Some((
            problem.id.clone(),
            warning(subject, reason, problem.message.clone()),
        ))
    });
    ours.chain(problems.take(MOST_WAITING)).collect()
}

fn resize_ended(
    operation: &Operation,
    outcome: &Outcome,
    pods: &[String],
    cluster: &Cluster,
) -> Vec<Event> {
    // A new leader's fence has no `from`, and changes no size.
    let (Some(from), Some(to), group) = (operation.from, operation.to, &operation.group) else {
        return Vec::new();
    };
    let (us, fault) = (Subject::Autoscaler, &outcome.message);
    let event = match (outcome.ending(), to > from) {
        (Ending::Done, true) => {
            let bounds = cluster.groups().get(group).and_then(|group| group.bounds);
            let max = bounds
                .map(|x| format!(" (max: {})", x.max))
                .unwrap_or_default();
            let message =
                format!("Scale-up: group {group} size set to {to} instead of {from}{max}");
            let triggered = pods.iter().filter_map(|id| cluster.pod(id)).map(|pod| {
                let subject = Subject::Object(Reference::new("Pod", &pod.id, &pod.uid));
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

fn removal_started(operation: &Operation, cluster: &Cluster) -> Vec<Event> {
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

fn removal_ended(operation: &Operation, outcome: &Outcome, cluster: &Cluster) -> Vec<Event> {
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

fn node(cluster: &Cluster, name: &str) -> Option<Subject> {
    let node = cluster.nodes().get(name)?;
    Some(Subject::Object(Reference::new("Node", name, &node.uid)))
}

fn traced(mut events: Vec<Event>, operation: &Operation) -> Vec<Event> {
    for event in &mut events {
        event.trace_id = trace::id_of(&operation.traceparent).map(Into::into);
    }
    events
}

fn normal(subject: Subject, reason: &'static str, message: String) -> Event {
    Event {
        subject,
        warning: false,
        reason,
        message,
        trace_id: None,
    }
}

fn warning(subject: Subject, reason: &'static str, message: String) -> Event {
    Event {
        warning: true,
        ..normal(subject, reason, message)
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{Delta, Pod, Snapshot};

    use super::*;
    use crate::shared::Board;

    #[test]
    fn a_waiting_pod_is_told_once_for_each_reason_as_room_allows() {
        let ids = ["ns/a", "ns/b", "ns/c"];
        let pods = ids.map(|id| Pod {
            id: id.into(),
            uid: id.into(),
            ..Pod::default()
        });
        let mut cluster = Cluster::default();
        let changed = Some(Snapshot {
            pods: pods.into(),
            ..Snapshot::default()
        });
        cluster.apply(Delta {
            changed,
            removed: None,
        });
        let mut narrator = Narrator::default();
        let mut look = |code, words: &str, room| {
            let mut reason =
                Reason::new(ReasonCode::NoGroupFits, words).about(SubjectKind::Pod, ids);
            reason.details.push(Reason::new(code, words));
            let mut board = Board::default();
            board.scale_up.reasons.push(reason);
            let scene = Scene {
                cluster: &cluster,
                operations: &[],
                board: &board,
                now: 0,
            };
            let events = narrator.look(&scene, room);
            events.iter().map(|event| event.reason).collect::<Vec<_>>()
        };
        let (pod, limit) = ("NotTriggerScaleUp", "MaxNodesTotalReached");
        assert_eq!(
            look(ReasonCode::NodeLimit, "10 promised", 2),
            [limit, pod, pod]
        );
        assert_eq!(look(ReasonCode::NodeLimit, "11 promised", 2), [pod]);
        assert_eq!(look(ReasonCode::NodeLimit, "12 promised", 2), [""; 0]);
        assert_eq!(look(ReasonCode::GroupAtMax, "at 3", 9), [pod; 3]);
    }
}
