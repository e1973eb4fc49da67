//! What a run did to the workloads.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_sim::{Kind, Object, View, Write};
use serde::Serialize;

use crate::show::text::names;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Risk {
    /// Of the groups' core-hours, as a fraction.
    pub spot_share: f64,
    /// `<Kind>/<namespace>/<name>`.
    pub failed_jobs: BTreeSet<String>,
    /// By the same kind of id. DaemonSets are left out.
    pub workloads: BTreeMap<String, WorkloadRisk>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRisk {
    pub evictions: usize,
    /// From when it first had a Ready pod. `None` until then, and for Jobs.
    pub fewest_ready: Option<Readiness>,
    #[serde(skip)]
    now: Readiness,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Readiness {
    pub ready: i64,
    /// The pods that it had at that time.
    pub of: i64,
}

fn id(kind: &str, object: &Object, name: &str) -> String {
    format!("{kind}/{}/{name}", object.namespace())
}

/// A ReplicaSet's pods are its Deployment's.
fn owner(view: View<'_>, pod: &Object) -> String {
    let set = view
        .objects
        .get(&Kind::REPLICA_SET, pod.namespace(), pod.owner_name());
    let owned = set
        .filter(|set| pod.owner_kind() == "ReplicaSet" && !set.owner_name().is_empty())
        .unwrap_or(pod);
    match owned.owner_name() {
        "" => id("Pod", pod, pod.name()),
        name => id(owned.owner_kind(), pod, name),
    }
}

impl WorkloadRisk {
    fn count(&mut self, pod: &Object, sign: i64) {
        if pod.is_active() && !pod.is_deleting() && pod.owner_kind() != "Job" {
            self.now.of += sign;
            self.now.ready += sign * i64::from(pod.is_ready());
        }
    }

    fn look(&mut self) {
        let now = self.now;
        let is_worse = self
            .fewest_ready
            .map_or(now.ready > 0, |x| (now.ready, -now.of) < (x.ready, -x.of));
        if is_worse && now.of > 0 {
            self.fewest_ready = Some(now);
        }
    }
}

impl Risk {
    pub fn begin(view: View<'_>) -> Self {
        let mut risk = Self::default();
        for pod in view.pods().filter(|pod| !pod.is_node_agent()) {
            risk.workloads
                .entry(owner(view, pod))
                .or_default()
                .count(pod, 1);
        }
        risk.workloads.values_mut().for_each(WorkloadRisk::look);
        risk
    }

    pub fn see(&mut self, write: &Write, view: View<'_>) {
        let object = &write.object;
        if write.kind == Kind::POD && !object.is_node_agent() {
            let workload = self.workloads.entry(owner(view, object)).or_default();
            workload.evictions += usize::from(write.is_eviction);
            write
                .before
                .iter()
                .for_each(|before| workload.count(before, -1));
            workload.count(object, i64::from(!write.is_gone));
            workload.look();
        } else if write.kind == Kind::JOB
            && object
                .condition("Failed")
                .is_some_and(|x| x["status"] == "True")
        {
            self.failed_jobs.insert(id("Job", object, object.name()));
        }
    }

    pub fn failed_jobs_in_words(&self) -> String {
        match self.failed_jobs.is_empty() {
            true => "no Job failed".into(),
            false => format!(
                "failed: {}",
                names(self.failed_jobs.iter().map(String::as_str))
            ),
        }
    }

    /// Those that were evicted from or ran short, the most evicted first.
    pub fn rows(&self) -> impl Iterator<Item = [String; 3]> {
        let is_hit =
            |x: &WorkloadRisk| x.evictions > 0 || x.fewest_ready.is_some_and(|x| x.ready < x.of);
        let mut hit = Vec::from_iter(self.workloads.iter().filter(|(_, x)| is_hit(x)));
        hit.sort_by_key(|(_, x)| std::cmp::Reverse(x.evictions));
        hit.into_iter().map(|(id, x)| {
            let ready = x
                .fewest_ready
                .map_or("-".into(), |x| format!("{} of {}", x.ready, x.of));
            [id.clone(), x.evictions.to_string(), ready]
        })
    }
}
