//! Which Events there are, under Cluster Autoscaler's reasons.

mod operations;
mod priorities;

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::rules::{Shares, namespace_of};
use plimsoll_proto::v1::{Operation, Reason, ReasonCode, SubjectKind};
use plimsoll_proto::{Cluster, OperationKind, Step};

use super::census::ReportInput;
use super::outbox::{Event, MOST_WAITING, Reference, Subject};
use crate::observe::{Notice, trace};
use operations::{removal_ended, removal_started, resize_ended};
use priorities::{Coverage, PRIORITY_MAP};

const CLEAN_UP: &str = "ClusterAutoscalerCleanup";

/// Remembers what has been said, so that a state that lasts is told once.
#[derive(Default)]
pub(super) struct Narrator {
    /// By operation: the pods that a resize is for.
    causes: BTreeMap<String, Vec<String>>,
    /// By the UID of a pod that gets no node: the codes of its reason. The words change too often.
    waiting: BTreeMap<String, BTreeSet<i32>>,
    /// The warnings that stand, each by its reason and the id of its subject.
    standing: BTreeSet<(&'static str, String)>,
    /// The nodes whose leftover taint could not be lifted. The sweep goes on trying.
    unswept: BTreeSet<String>,
    /// Where the priority ConfigMap is.
    namespace: String,
    coverage: Coverage,
    /// Whether the last look left out a pod for lack of room.
    pub has_more_to_tell: bool,
}

impl Narrator {
    pub(crate) fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..Self::default()
        }
    }

    pub(crate) fn hear(&mut self, notice: &Notice, cluster: &Cluster) -> Vec<Event> {
        match notice {
            Notice::Judged(decision) => {
                let plan = decision.plan.iter();
                for (step, verdict) in plan.flat_map(|plan| plan.judged(&decision.verdicts)) {
                    if let Step::Resize(resize) = step
                        && !verdict.operation.is_empty()
                    {
                        let pods = resize.pods.iter().take(MOST_WAITING).cloned().collect();
                        self.causes.insert(verdict.operation.clone(), pods);
                    }
                }
                Vec::new()
            }
            Notice::Started(operation) if operation.is_removal() => {
                traced(removal_started(operation, cluster), operation)
            }
            Notice::Ended(outcome) => {
                let Some(operation) = &outcome.operation else {
                    return Vec::new();
                };
                let pods = self.causes.remove(&operation.id).unwrap_or_default();
                let events = match operation.kind() {
                    OperationKind::Grow | OperationKind::Lower => {
                        resize_ended(operation, outcome, &pods, cluster)
                    }
                    OperationKind::Removal => removal_ended(operation, outcome, cluster),
                    OperationKind::Fence => Vec::new(),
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
                self.unswept.remove(name);
                let say = |node| normal(node, CLEAN_UP, "removed a leftover taint".into());
                node(cluster, name).map(say).into_iter().collect()
            }
            Notice::SweepFailed { node: name, fault } if self.unswept.insert(name.clone()) => {
                let message = format!("failed to remove a leftover taint: {fault}");
                let say = |node| warning(node, CLEAN_UP, message);
                node(cluster, name).map(say).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Events for the states that have begun since the last look. Those for pods fit in `room`.
    pub(crate) fn look(&mut self, input: &ReportInput, room: Shares<String>) -> Vec<Event> {
        self.causes
            .retain(|id, _| input.operations.iter().any(|x| x.id == *id));
        self.unswept.retain(|name| {
            input
                .cluster
                .nodes()
                .get(name)
                .is_some_and(|x| x.is_closed())
        });
        let before = std::mem::take(&mut self.standing);
        let uncovered = self.coverage.warnings(input.cluster, &self.namespace);
        let mut events = Vec::new();
        for (about, event) in warnings(input)
            .into_iter()
            .chain(uncovered)
            .chain(of_buffers(input))
        {
            let key = (event.reason, about);
            events.extend((!before.contains(&key)).then_some(event));
            self.standing.insert(key);
        }
        events.extend(self.newly_stuck(input, room));
        events
    }

    fn newly_stuck(&mut self, input: &ReportInput, mut room: Shares<String>) -> Vec<Event> {
        self.has_more_to_tell = false;
        let (mut before, mut events) = (std::mem::take(&mut self.waiting), Vec::new());
        for reason in input
            .latest
            .scale_up
            .reasons
            .iter()
            .filter(|x| gets_no_node(x))
        {
            let codes = reason.codes();
            for pod in reason
                .subjects
                .iter()
                .filter_map(|id| input.cluster.pod(id))
            {
                let told = before.remove(&pod.uid()).is_some_and(|told| told == codes);
                if !told && !room.take(&namespace_of(&pod.id).into(), 1) {
                    self.has_more_to_tell = true;
                    continue;
                }
                self.waiting.insert(pod.uid(), codes.clone());
                if !told {
                    let subject = Subject::Object(Reference::new("Pod", &pod.id, &pod.uid()));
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
fn warnings(input: &ReportInput) -> Vec<(String, Event)> {
    let ours = [
        (ReasonCode::ClusterUnhealthy, "ClusterUnhealthy"),
        (ReasonCode::NodeLimit, "MaxNodesTotalReached"),
    ];
    let ours = ours.into_iter().filter_map(|(code, reason)| {
        let said = input.said(code).next()?;
        Some((
            String::new(),
            warning(Subject::Autoscaler, reason, said.message.clone()),
        ))
    });
    let problems = input.cluster.problems().values().filter_map(|problem| {
        let (kind, id) = problem.id.split_once('/')?;
        let uid = input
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
    ours.chain(within_shares(problems)).collect()
}

/// Each with the buffer's id.
fn of_buffers<'a>(input: &ReportInput<'a>) -> impl Iterator<Item = (String, Event)> + use<'a> {
    let (cluster, reasons) = (input.cluster, input.latest.scale_up.reasons.iter());
    let said = (reasons.filter(|x| x.kind() == SubjectKind::Buffer))
        .flat_map(|reason| reason.subjects.iter().map(move |id| (reason, id)));
    let events = said.filter_map(|(reason, id)| {
        let what = match reason.code() {
            ReasonCode::ScalingUp | ReasonCode::NodeOnItsWay => "TriggeredScaleUp",
            ReasonCode::NoGroupFits => "NotTriggerScaleUp",
            _ => return None,
        };
        let uid = &cluster.buffers().get(id)?.origin.as_ref()?.uid;
        let subject = Subject::Object(Reference::new("CapacityBuffer", id, uid));
        Some((id.clone(), normal(subject, what, reason.message.clone())))
    });
    within_shares(events)
}

/// No more than the outbox could take.
fn within_shares(
    events: impl Iterator<Item = (String, Event)>,
) -> impl Iterator<Item = (String, Event)> {
    let mut places = Shares::new(MOST_WAITING as u64);
    events.filter(move |(_, event)| places.take(&event.namespace(), 1))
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
mod tests;
