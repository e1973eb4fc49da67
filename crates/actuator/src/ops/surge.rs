//! Moving a Deployment's only pod: raise it to two, wait for the second, evict the first, put it back.
//!
//! The API server records the raise's field manager on the Deployment, in the same write. So any
//! leader can tell our two from its owner's, with no journal and no right but to `/scale`.

use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kube::api::ListParams;
use plimsoll_proto::keys::{self, SURGE_MANAGER};
use plimsoll_proto::rules::ready_time_ms;
use plimsoll_proto::v1::{Ending, Obstacle, SingleReplica};
use serde_json::json;

use super::victim::{Victim, controller_id, gone_by, millis};
use crate::api::live::Live;
use crate::api::{Fault, Object};
use crate::observe::trace;
use crate::state::{Stop, Term};

/// How long the ReplicaSet's controller may take to notice the eviction.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(2);

fn names(id: &str) -> (&str, &str) {
    id.split_once('/').unwrap_or_default()
}

fn is_surged(deployment: &Object) -> bool {
    let writers = deployment.metadata.managed_fields.iter().flatten();
    let writers = Vec::from_iter(writers.map(|entry| json!(entry)));
    deployment
        .replicas()
        .is_some_and(|x| keys::is_surged(x, &writers))
}

/// Moves the single replicas among these pods, side by side.
pub(super) async fn move_all(term: &Term, victim: &Victim, pods: &[&Object]) -> Result<(), Stop> {
    let surges = pods.iter().filter_map(|pod| Surge::of(term, victim, pod));
    let moves = surges.map(|mut surge| async move {
        surge.raise().await?;
        surge.finish().await
    });
    join_all(moves).await.into_iter().collect()
}

pub(super) async fn undo_all(term: &Term, victim: &Victim) {
    for single in victim.surges.values() {
        if let Err(fault) = put_back(term, &single.id).await {
            tracing::warn!(
                deployment = single.id,
                "the surge is left for the sweep: {fault}"
            );
        }
    }
}

/// Lowers the Deployment to one, unless someone else has set its count since it was raised.
pub(super) async fn put_back(term: &Term, id: &str) -> Result<(), Fault> {
    let (namespace, name) = names(id);
    let deployments = term.api.deployments(namespace);
    let attempt = || async {
        match deployments.get(name).await?.filter(is_surged) {
            Some(live) => deployments.scale(&live, 1).await,
            None => Ok(()),
        }
    };
    term.api.retry(attempt).await
}

/// The move of one pod. If it fails or is dropped, the Deployment may still stand at two.
pub(super) struct Surge<'a> {
    term: &'a Term,
    victim: &'a Victim,
    pod: Object,
    single: &'a SingleReplica,
    ending: Ending,
}

impl Drop for Surge<'_> {
    fn drop(&mut self) {
        self.term.process.observer.tally.surged(self.ending);
    }
}

impl<'a> Surge<'a> {
    /// `None` if the pod is no single replica.
    pub(super) fn of(term: &'a Term, victim: &'a Victim, pod: &Object) -> Option<Self> {
        Some(Self {
            single: victim.surges.get(pod.uid())?,
            term,
            victim,
            pod: pod.clone(),
            ending: Ending::Failed,
        })
    }

    fn failed(&self, why: &str) -> Stop {
        Stop::Failed(format!("Deployment {} {why}", self.single.id))
    }

    fn defeated(&self, culprit: Option<String>, why: &str) -> Stop {
        culprit.map_or(self.failed(why), |culprit| Stop::Defeated {
            obstacle: Obstacle::NoSecondPod,
            culprit,
            why: self.failed(why).to_string(),
        })
    }

    /// What follows the raise.
    pub(super) async fn finish(&mut self) -> Result<(), Stop> {
        let moved = async {
            self.evict_once_doubled().await?;
            self.await_third().await;
            Ok::<_, Stop>(put_back(self.term, &self.single.id).await?)
        };
        trace::step("move a single replica", moved).await?;
        self.ending = Ending::Done;
        Ok(())
    }

    pub(super) async fn raise(&self) -> Result<(), Stop> {
        self.victim.may_evict(self.term)?;
        let ((namespace, name), origin) = (
            names(&self.single.id),
            self.single.origin.clone().unwrap_or_default(),
        );
        let deployments = self.term.api.deployments(namespace);
        let is_as_planned = |live: &Object| {
            (live.uid(), live.generation(), live.replicas())
                == (&origin.uid, origin.generation, Some(1))
        };
        let attempt = || async {
            Ok(match deployments.get(name).await? {
                Some(live) if is_surged(&live) => Ok(()),
                Some(live)
                    if live
                        .metadata
                        .managed_fields
                        .as_ref()
                        .is_none_or(Vec::is_empty) =>
                {
                    Err(self.failed(
                        "has no managedFields, so a surge could not be told from its owner's count",
                    ))
                }
                Some(live) if is_as_planned(&live) => {
                    Ok(deployments.scale_as(SURGE_MANAGER, &live, 2).await?)
                }
                _ => Err(self.failed("has changed since the plan")),
            })
        };
        self.term.api.retry(attempt).await?
    }

    /// The other pods of the same ReplicaSet that are not being deleted.
    async fn active_siblings(&self) -> Result<Vec<Object>, Fault> {
        let mut siblings = self.siblings().await?;
        siblings.retain(|x| !x.is_deleting());
        Ok(siblings)
    }

    async fn siblings(&self) -> Result<Vec<Object>, Fault> {
        let pods = self.term.api.pods(self.pod.metadata.namespace.as_deref());
        let list = || pods.list(ListParams::default().labels(&self.single.pod_selector));
        let mut siblings = self.term.api.retry(list).await?;
        siblings.retain(|x| x.controller() == self.pod.controller() && x.uid() != self.pod.uid());
        Ok(siblings)
    }

    fn is_available(&self, pod: &Object) -> bool {
        let mut conditions = pod.items("/status/conditions").iter();
        let ready = conditions.find(|x| x["type"] == "Ready" && x["status"] == "True");
        let since = ready.and_then(|x| x["lastTransitionTime"].as_str()?.parse::<Timestamp>().ok());
        // That time is rounded down to a second.
        let has_lasted = |since: Timestamp| {
            since.as_second() + i64::from(self.single.min_ready_seconds)
                < self.term.process.now() / 1000
        };
        ready.is_some()
            && (self.single.min_ready_seconds <= 0 || since.is_some_and(has_lasted))
            && !self
                .term
                .with_in_flight(|x| x.is_removing_node(pod.text("/spec/nodeName")))
    }

    async fn evict_once_doubled(&self) -> Result<(), Stop> {
        let (term, (namespace, name)) = (self.term, names(&self.single.id));
        let warm_up = Duration::from_secs(self.single.min_ready_seconds.max(0) as u64);
        let mut backoff = term.api.backoff();
        loop {
            let siblings = self.active_siblings().await?;
            let is_doubled = siblings.iter().any(|x| self.is_available(x));
            let starting =
                (siblings.iter()).find(|x| !is_doubled && !x.text("/spec/nodeName").is_empty());
            let occupants = self.victim.occupants(term).await?;
            let Some(pod) = occupants
                .to_evict
                .iter()
                .find(|x| x.uid() == self.pod.uid())
            else {
                return Ok(());
            };
            // Read last: once the count is put back, the second pod may go at any moment.
            let deployment = term.api.get(&term.api.deployments(namespace), name).await?;
            if !deployment.as_ref().is_some_and(is_surged) {
                // Any other count is a change of mind, and leaves no single replica to remember.
                let is_put_back = deployment.is_some_and(|x| x.replicas() == Some(1));
                let culprit = is_put_back.then(|| format!("Deployment/{}", self.single.id));
                let why = "had its replicas set by something else, such as an HPA or GitOps";
                return Err(self.defeated(culprit, why));
            }
            self.victim.may_evict(term)?;
            let mut patience = self.victim.eviction_time();
            let obstacle = match (is_doubled, starting) {
                (false, None) if siblings.is_empty() => self.defeated(
                    controller_id(pod),
                    "got no second pod, which a quota or an admission webhook may have refused",
                ),
                (false, None) => self.defeated(
                    controller_id(pod),
                    "had no second pod available on another node in time",
                ),
                (false, Some(second)) => {
                    patience = millis(ready_time_ms(&self.victim.policy));
                    self.defeated(
                        controller_id(pod),
                        &format!(
                            "had no second pod available in time: {} is not",
                            second.id()
                        ),
                    )
                }
                (true, _) => match self.victim.evict(term, pod).await {
                    Ok(()) => return Ok(()),
                    Err(fault) => fault.into(),
                },
            };
            if backoff.elapsed() >= patience.saturating_add(warm_up) {
                return Err(obstacle);
            }
            backoff.pause().await;
        }
    }

    /// A controller that saw the lower count before the eviction would delete the second pod. A third
    /// shows that it has seen the eviction, and is the one that then goes.
    async fn await_third(&self) {
        let mut backoff = self.term.api.backoff();
        while backoff.elapsed() < CONTROLLER_PATIENCE
            && self.active_siblings().await.is_ok_and(|x| x.len() < 2)
        {
            backoff.pause().await;
        }
    }

    /// The third pod may have got a node, and holds room there until it has shut down.
    pub(super) async fn await_the_room_of_the_third(&self) -> Result<(), Stop> {
        let mut backoff = self.term.api.backoff();
        loop {
            let siblings = self.siblings().await?;
            let (leaving, active): (Vec<_>, Vec<_>) =
                siblings.iter().partition(|x| x.is_deleting());
            let is_to_be_deleted = active.len() > 1 && backoff.elapsed() < CONTROLLER_PATIENCE;
            let is_in_its_grace = |pod: &&Object| Some(self.term.process.now()) < gone_by(pod);
            if !(is_to_be_deleted || leaving.iter().any(is_in_its_grace)) {
                return Ok(());
            }
            self.victim.may_evict(self.term)?;
            backoff.pause().await;
        }
    }
}
