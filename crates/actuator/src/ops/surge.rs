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
use plimsoll_proto::v1::{Ending, SingleReplica};
use serde_json::json;

use super::victim::{Victim, millis};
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

/// Moves all the single replicas of a node. They go first, so that no other pod is evicted in vain
/// if one cannot be moved.
pub(super) async fn move_all(term: &Term, victim: &Victim) -> Result<(), Stop> {
    if victim.surges.is_empty() {
        return Ok(());
    }
    let occupants = victim.occupants(term).await?;
    let moves = (occupants.to_evict.iter())
        .filter_map(|pod| Some(move_pod(term, victim, pod, victim.surges.get(pod.uid())?)));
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

/// If this fails, the Deployment may still stand at two.
pub(super) async fn move_pod(
    term: &Term,
    victim: &Victim,
    pod: &Object,
    single: &SingleReplica,
) -> Result<(), Stop> {
    let surge = Surge {
        term,
        victim,
        pod,
        single,
    };
    let moved = async {
        victim.may_evict(term)?;
        surge.raise().await?;
        surge.evict_once_doubled().await?;
        surge.await_third().await;
        Ok(put_back(term, &single.id).await?)
    };
    let result: Result<(), Stop> = trace::step("move a single replica", moved).await;
    (term.process.observer.tally).surged(if result.is_ok() {
        Ending::Done
    } else {
        Ending::Failed
    });
    result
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

struct Surge<'a> {
    term: &'a Term,
    victim: &'a Victim,
    pod: &'a Object,
    single: &'a SingleReplica,
}

impl Surge<'_> {
    fn failed(&self, why: &str) -> Stop {
        Stop::Failed(format!("Deployment {} {why}", self.single.id))
    }

    async fn raise(&self) -> Result<(), Stop> {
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
                    Ok(deployments.scale_as(Some(SURGE_MANAGER), &live, 2).await?)
                }
                _ => Err(self.failed("has changed since the plan")),
            })
        };
        self.term.api.retry(attempt).await?
    }

    /// The other pods of the same ReplicaSet that are not being deleted.
    async fn siblings(&self) -> Result<Vec<Object>, Fault> {
        let pods = self.term.api.pods(self.pod.metadata.namespace.as_deref());
        let list = || pods.list(ListParams::default().labels(&self.single.pod_selector));
        let mut siblings = self.term.api.retry(list).await?;
        siblings.retain(|x| {
            x.controller() == self.pod.controller() && x.uid() != self.pod.uid() && !x.is_deleting()
        });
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
            let siblings = self.siblings().await?;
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
                return Err(
                    self.failed("had its replicas set by something else, such as an HPA or GitOps")
                );
            }
            self.victim.may_evict(term)?;
            let mut patience = self.victim.eviction_time();
            let obstacle = match (is_doubled, starting) {
                (false, None) => self.failed("had no second pod available on another node in time"),
                (false, Some(second)) => {
                    patience = millis(ready_time_ms(&self.victim.policy));
                    self.failed(&format!(
                        "had no second pod available in time: {} is not",
                        second.id()
                    ))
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
            && self.siblings().await.is_ok_and(|x| x.len() < 2)
        {
            backoff.pause().await;
        }
    }
}
