//! Workloads that have defeated a drain, and would defeat that of any node that they are on.
//!
//! A culprit holds a node only while the cause can still be seen: its pod is still surged, or still
//! tolerates a closed node. What is blamed on a ReplicaSet ends with the next rollout too.

use plimsoll_proto::keys::SURGE_ANNOTATION;
use plimsoll_proto::rules::{Veto, may_return, surge_for};
use plimsoll_proto::v1::{Obstacle, Outcome, Reason, ReasonCode};
use plimsoll_proto::{Cluster, PodRow};

use super::{Memory, Strike, Subject};

impl Memory {
    pub(crate) fn note_culprit(&mut self, cluster: &Cluster, outcome: &Outcome) {
        let (culprit, obstacle) = (&outcome.culprit, outcome.obstacle());
        let Some(operation) = outcome.operation.as_ref().filter(|_| !culprit.is_empty()) else {
            return;
        };
        // The removals of one replacement share their start, and so count as one failure.
        let strike = Strike {
            // A second pod may fail once for a passing cause, such as a registry that is down.
            may_be_chance: obstacle == Obstacle::NoSecondPod && culprit.starts_with("ReplicaSet/"),
            ..Strike::new(operation.started_unix_ms, &outcome.message)
        };
        self.strike(cluster, Subject::Culprit(culprit, obstacle), strike);
    }

    /// Checks that none of these pods is a culprit's.
    pub(crate) fn check_culprits(
        &self,
        cluster: &Cluster,
        pods: &[&PodRow],
        now: i64,
    ) -> Result<(), Veto> {
        if self.rests.is_empty() {
            return Ok(());
        }
        let reason = pods.iter().find_map(|x| self.blame_on(cluster, x, now));
        reason.map_or(Ok(()), |reason| Err(reason.into()))
    }

    fn blame_on(&self, cluster: &Cluster, pod: &PodRow, now: i64) -> Option<Reason> {
        let shape = cluster.shape(pod.shape)?;
        let blame = |culprit: &str, obstacle, code| {
            let subject = Subject::Culprit(culprit, obstacle);
            let (rest, _, until) = self.running(subject, subject.terms(cluster), now)?;
            let message = format!(
                "pod {} could not be moved last time: {}",
                pod.id, rest.cause
            );
            Some(
                Reason::new(code, message)
                    .with_name("pod", &pod.id)
                    .until(until),
            )
        };
        let has_no_second = surge_for(cluster, pod).and_then(|single| {
            let blame = |culprit: &str| blame(culprit, Obstacle::NoSecondPod, ReasonCode::PodSurge);
            let reason = blame(shape.workload()).or_else(|| blame(&shape.controller_id()))?;
            let id = &single.id;
            let remedy = format!(
                "Annotate Deployment {id} {SURGE_ANNOTATION}=false, or move the pod by hand."
            );
            Some(reason.with_remedy(remedy).with_name("deployment", id))
        });
        has_no_second.or_else(|| {
            let runs = || cluster.nodes().get(pod.node()).is_some_and(|x| x.ready);
            let culprit = (may_return(cluster, shape) && runs()).then(|| shape.controller_id())?;
            let reason = blame(&culprit, Obstacle::PodReturned, ReasonCode::NoRoomElsewhere)?;
            Some(reason.with_remedy("Let it tolerate only the taints that it needs to."))
        })
    }
}
