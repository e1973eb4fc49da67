//! A pod that runs to its end, may not be evicted, and comes to a node whose timer runs. The node
//! goes once the pod has ended, and its timer runs on: else a CronJob would keep the node for ever.

use plimsoll_proto::PodRow;
use plimsoll_proto::rules::{self, Fate, Veto, fate, retries_of};
use plimsoll_proto::v1::Owner;

use super::candidate::Candidate;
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
