//! A Job counts an eviction as a failure of its pod, and survives only so many.

use rustc_hash::FxHashMap;

use super::Veto;
use crate::contract::keys::SAFE_TO_EVICT;
use crate::contract::v1::{Reason, ReasonCode, Retries, SafeToEvict};
use crate::contract::words::workload_name;
use crate::snapshot::{Cluster, PodRow};

/// The id of the pod's Job and what that survives, unless the pod may be evicted regardless.
pub fn retries_of<'a>(cluster: &'a Cluster, pod: &PodRow) -> Option<(&'a str, Retries)> {
    let shape = cluster.shape(pod.shape).filter(|x| x.is_a_jobs())?;
    let facts = (shape.drain.as_ref()).filter(|x| x.safe_to_evict() != SafeToEvict::Yes)?;
    let retries = cluster.workloads().get(&facts.workload)?.retries;
    let mut retries = retries.filter(|_| !cluster.is_forced_out(pod))?;
    if (retries.backoff_limit_per_index).is_some_and(|limit| facts.index_failures >= limit) {
        retries.backoff_limit = 0;
    }
    Some((&facts.workload, retries))
}

/// The evictions of Jobs' pods that drains have claimed, by Job.
#[derive(Clone, Debug, Default)]
pub(super) struct JobEvictions<'a>(FxHashMap<&'a str, i32>);

impl<'a> JobEvictions<'a> {
    /// Checks that no Job fails if these pods are evicted too.
    pub(super) fn check(&self, cluster: &Cluster, pods: &[&PodRow]) -> Result<(), Veto> {
        let mut wanted: FxHashMap<&str, i32> = FxHashMap::default();
        for pod in pods {
            if let Some((job, retries)) = retries_of(cluster, pod) {
                let claimed = self.0.get(job).copied().unwrap_or(0);
                let evictions = wanted.entry(job).or_insert(claimed);
                *evictions += 1;
                retries.check(&pod.id, job, *evictions)?;
            }
        }
        Ok(())
    }

    pub(super) fn claim(&mut self, cluster: &'a Cluster, pod: &PodRow) {
        if let Some((job, _)) = retries_of(cluster, pod) {
            *self.0.entry(job).or_default() += 1;
        }
    }
}

impl Retries {
    /// Checks that the Job survives this many more evictions, of which `pod` is the last.
    pub fn check(&self, pod: &str, job: &str, evictions: i32) -> Result<(), Veto> {
        let left = self.backoff_limit.saturating_sub(self.failures).max(0);
        if evictions <= left {
            return Ok(());
        }
        let name = workload_name(job);
        let message = match left {
            0 => format!("pod {pod} is the last try of {name}, which its eviction would fail"),
            _ => format!(
                "pod {pod} would be eviction {evictions} of {name}, which survives only {left}"
            ),
        };
        let remedy = format!(
            "It ends when the pod does. Or let the Job's podFailurePolicy ignore DisruptionTarget, or annotate the pod {SAFE_TO_EVICT}=true."
        );
        Err(Reason::new(ReasonCode::PodMustComplete, message)
            .with_remedy(remedy)
            .with_name("pod", pod)
            .with_name("workload", job)
            .with_number("retries_left", left)
            .into())
    }
}
