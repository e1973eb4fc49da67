//! A pod that runs to its end, may not be evicted, and comes to a node whose timer runs. The node
//! goes once the pod has ended, and its timer runs on: else a CronJob would keep the node for ever.

use plimsoll_proto::rules::{self, Fate, Veto, fate, is_expendable, retries_of};
use plimsoll_proto::v1::Owner;
use plimsoll_proto::{Cluster, PodRow};

use super::candidate::Candidate;
use super::homes::Mover;
use super::suitable::Needs;
use crate::place::{Placement, never_replaced};
use crate::round::Round;

/// The pods that a drain would evict once the short jobs have ended.
pub(super) fn pods_to_evict<'a>(
    round: &mut Round<'a>,
    candidate: &Candidate,
) -> Result<Vec<&'a PodRow>, Veto> {
    let (cluster, node) = (round.cluster, &candidate.member.machine.node);
    if on(round, candidate).next().is_none() {
        return rules::pods_to_evict(cluster, node, round.now);
    }
    let mut evicted = Vec::new();
    for pod in cluster.pods_on(node) {
        if wait_for(round, candidate, pod).is_some() {
            round.answer.wake_at(short_until(candidate, pod));
        } else if fate(cluster, pod, round.now)? == Fate::Evicted {
            evicted.push(pod);
        }
    }
    Ok(evicted)
}

/// The short jobs on a candidate.
pub(super) fn on<'a>(round: &Round<'a>, candidate: &Candidate) -> impl Iterator<Item = &'a PodRow> {
    let has_timer = candidate.since.is_some() && !candidate.skips_timers();
    let pods = has_timer.then(|| round.cluster.pods_on(&candidate.member.machine.node));
    (pods.into_iter().flatten()).filter(move |pod| wait_for(round, candidate, pod).is_some())
}

/// Why the candidate does not go now, if a short job is on it.
pub(super) fn hold(round: &Round, candidate: &Candidate) -> Option<Veto> {
    wait_for(round, candidate, on(round, candidate).next()?)
}

fn short_until(candidate: &Candidate, pod: &PodRow) -> i64 {
    (pod.created_unix_ms).saturating_add(candidate.view.policy.unneeded_time_ms)
}

/// What keeps the pod from being evicted, if it is a short job.
fn wait_for(round: &Round, candidate: &Candidate, pod: &PodRow) -> Option<Veto> {
    if round.now >= short_until(candidate, pod) {
        return None;
    }
    let (cluster, shape) = (round.cluster, round.cluster.shape(pod.shape)?);
    // Workflow engines and CI runners make their pods without a Job.
    let owner = shape.drain.as_ref()?.owner();
    if !(shape.is_a_jobs() || matches!(owner, Owner::Unspecified | Owner::Custom)) {
        return None;
    }
    match fate(cluster, pod, round.now) {
        Ok(Fate::Evicted) => {
            let (job, retries) = retries_of(cluster, pod)?;
            retries.check(&pod.id, job, 1).err()
        }
        other => other.err(),
    }
}

/// Those of the pods that need a new home. `None` if one cannot be moved.
pub(super) fn movers<'a>(
    cluster: &'a Cluster,
    placement: &Placement,
    pods: impl Iterator<Item = &'a PodRow>,
) -> Option<Vec<Mover<'a>>> {
    let pods = pods.filter_map(|pod| Some((pod, cluster.shape(pod.shape)?)));
    let pods = pods.filter(|(_, shape)| !is_expendable(cluster, shape));
    pods.map(|(pod, shape)| {
        let kind = placement
            .kind_of(pod)
            .filter(|_| never_replaced(shape).is_none())?;
        Some(Mover {
            pod,
            kind,
            requests: placement.kind(kind).basics,
            is_stateful: shape.is_stateful(),
            needs: (cluster.nodes().get(pod.node()))
                .map_or_else(Needs::default, |node| Needs::of(cluster, node, shape)),
        })
    })
    .collect()
}
