//! Which of the pods without a node may cause growth.

use std::collections::BTreeMap;

use plimsoll_proto::rules::{Veto, is_expendable};
use plimsoll_proto::v1::{PodState, Reason, ReasonCode, Shape, SubjectKind};
use plimsoll_proto::{Cluster, PodRow, words};

use crate::place::never_placed;
use crate::round::Round;
use crate::scene::standing;

/// How long the snapshot may show the third pod of a surge, and no longer the surge.
const SURGE_AFTERMATH_MS: i64 = 5000;
/// Pods that were made this close together share one reason.
const AGE_STEP_MS: i64 = 10_000;

/// Returns the pods that may, and gives each of the others its reason.
pub(crate) fn waiting_pods<'a>(round: &mut Round<'a>) -> Vec<&'a PodRow> {
    let cluster = round.cluster;
    let mut alike: BTreeMap<(u64, PodState, bool), Vec<&PodRow>> = BTreeMap::new();
    for pod in cluster.unbound_pods() {
        let key = (
            pod.shape,
            standing(cluster, pod),
            pod.gone_by_unix_ms().is_some(),
        );
        alike.entry(key).or_default().push(pod);
    }
    let mut waiting = Vec::new();
    for ((shape, state, is_deleted), pods) in alike {
        let shape = cluster.shape(shape);
        match delay_ms(cluster, shape, state, is_deleted)
            .and_then(|x| Ok(x.max(surge_delay_ms(round, shape)?)))
        {
            Ok(delay) => {
                waiting.extend(pods.into_iter().filter(|x| is_old_enough(round, x, delay)))
            }
            Err(reason)
                if reason.code() == ReasonCode::AwaitingScheduler
                    && state != PodState::Nominated =>
            {
                explain_with_age(round, &pods, &reason)
            }
            Err(reason) => {
                let ids = pods.iter().map(|pod| &pod.id);
                round.answer.explain(SubjectKind::Pod, ids, *reason);
            }
        }
    }
    waiting
}

/// Only its age tells a pod that is passing through from one whose scheduler does not run.
fn explain_with_age(round: &mut Round, pods: &[&PodRow], reason: &Reason) {
    let mut by_age: BTreeMap<i64, Vec<&PodRow>> = BTreeMap::new();
    for pod in pods {
        let step = pod.created_unix_ms / AGE_STEP_MS + 1;
        by_age.entry(step).or_default().push(pod);
    }
    for (step, pods) in by_age {
        let since = step.saturating_mul(AGE_STEP_MS);
        let reason = reason.clone().with_number("since_unix_ms", since);
        (round.answer).explain(SubjectKind::Pod, pods.iter().map(|pod| &pod.id), reason);
    }
}

/// How old such pods must be to cause growth, or why they never do.
fn delay_ms(
    cluster: &Cluster,
    shape: Option<&Shape>,
    state: PodState,
    is_deleted: bool,
) -> Result<i64, Veto> {
    let reason = match (shape, state) {
        _ if is_deleted => Reason::new(ReasonCode::Unplaceable, "the pod is being deleted"),
        (_, PodState::Gated) => {
            Reason::new(ReasonCode::Gated, "a scheduling gate holds the pod back")
                .with_remedy("It ends when spec.schedulingGates is emptied.")
        }
        (_, PodState::Nominated) => Reason::new(
            ReasonCode::AwaitingScheduler,
            "the scheduler has nominated a node, and waits for preempted pods to leave it",
        ),
        (_, state) if state != PodState::Unschedulable => Reason::new(
            ReasonCode::AwaitingScheduler,
            "the scheduler has not found the pod unschedulable",
        )
        .with_remedy(
            "If this lasts, check that the scheduler in the pod's spec.schedulerName runs.",
        ),
        (None, _) => Reason::new(ReasonCode::Unmodelled, "the snapshot lacks the pod's shape"),
        (Some(shape), _) if is_expendable(cluster, shape) => expendable(cluster, shape),
        (Some(shape), _) => {
            let delay = cluster.scale_up_policy().new_pod_delay_ms;
            match never_placed(shape) {
                Some(reason) => reason,
                None => return Ok(delay.max(shape.scale_up_delay_ms)),
            }
        }
    };
    Err(reason.into())
}

/// A surge counts on room that exists, and the pod that its eviction brings goes again at once.
fn surge_delay_ms(round: &Round, shape: Option<&Shape>) -> Result<i64, Veto> {
    let single = shape.and_then(|x| {
        round
            .cluster
            .single_replicas()
            .get(&x.drain.as_ref()?.deployment)
    });
    match single.filter(|x| x.never.is_empty()) {
        Some(single) if single.surged => {
            let message = format!(
                "Deployment {} is raised for a drain, and no node is bought for that",
                single.id
            );
            Err(Reason::new(ReasonCode::PodSurge, message)
                .with_remedy("It ends with the drain.")
                .into())
        }
        Some(_) if round.operations.iter().any(|x| x.is_removal()) => Ok(SURGE_AFTERMATH_MS),
        _ => Ok(0),
    }
}

pub(super) fn expendable(cluster: &Cluster, shape: &Shape) -> Reason {
    let (priority, cutoff) = (shape.priority, cluster.policy().expendable_priority_cutoff);
    let message = format!("the pod's priority of {priority} is below the cutoff of {cutoff}");
    let setting = "podPriorityThreshold (--expendable-pods-priority-cutoff)";
    Reason::new(ReasonCode::Expendable, message)
        .with_remedy(format!("Raise its priority, or lower {setting}."))
        .with_number("priority", priority)
        .with_number("cutoff", cutoff)
}

fn is_old_enough(round: &mut Round, pod: &PodRow, delay_ms: i64) -> bool {
    let old_at = pod.created_unix_ms.saturating_add(delay_ms);
    // Without a delay, a clock that is behind the API server's must not hold a pod back.
    if delay_ms <= 0 || old_at <= round.now {
        return true;
    }
    let delay = words::duration(delay_ms);
    let message = format!("the pod is younger than the scale-up delay of {delay}");
    let setting = "newPodScaleUpDelay (--new-pod-scale-up-delay)";
    let reason = Reason::new(ReasonCode::PodTooYoung, message)
        .with_remedy(format!("Shorten {setting}, or the pod's own delay."))
        .with_number("delay_ms", delay_ms);
    round
        .answer
        .explain(SubjectKind::Pod, [&pod.id], reason.until(old_at));
    false
}
