//! Evicts the pods that their workloads can spare, judged on live reads.
//!
//! The snapshot will not do for this: a late watch still shows a pod as Ready that we, or an earlier
//! leader, have just evicted.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use kube::api::ListParams;
use parking_lot::Mutex;
use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{self, Veto};
use plimsoll_proto::v1::{Retries, Workload};
use tokio::time::Instant;

use super::{Executor, Victim};
use crate::api::live::Live;
use crate::api::{Cause, Fault, Object};
use crate::state::{Stop, Term};

/// Longer than a request can take to land, and than another drain's list can be out of date.
const ASKED_MEMORY: Duration = Duration::from_secs(120);
/// How long a pod may lack room: the scheduler tries one again within 10 s.
pub(super) const SCHEDULER_PATIENCE: Duration = Duration::from_secs(12);
/// A Job's controller takes this off a pod once it has counted the pod's end.
const JOB_FINALIZER: &str = "batch.kubernetes.io/job-tracking";

/// Why a pod cannot go yet.
pub(super) enum Blocked {
    /// Its workload cannot spare it.
    Workload(String),
    /// The API server turned its eviction away, as it does for a disruption budget.
    Refused(Box<Object>, Fault),
    /// Not all the pods that are left would find a node.
    NoRoom(String),
}

/// What came of trying to evict.
pub(super) enum Attempt<'a> {
    NothingLeft,
    /// At least one pod has gone.
    Evicted,
    /// None could, and this holds one on that machine.
    Blocked(&'a Victim, Blocked),
}

/// By UID: the pods whose eviction a drain of this term has asked for, and when. Two drains may
/// list a workload at the same moment, and each would otherwise count on the pod that the other takes.
#[derive(Default)]
pub(super) struct Asked(Mutex<BTreeMap<String, Instant>>);

/// What an eviction is counted against.
enum Limit {
    Replicas,
    Job(Retries),
}

/// Pods of one workload, each with its limit.
struct Batch<'a> {
    workload: Workload,
    pods: Vec<(&'a Object, Limit)>,
}

/// Evicts as many of these pods as may go now.
pub(super) async fn evict_allowed<'a>(
    executor: &Executor,
    victim: &'a Victim,
    pods: &[&Object],
) -> Result<Attempt<'a>, Stop> {
    if pods.is_empty() {
        return Ok(Attempt::NothingLeft);
    }
    let term = &executor.term;
    let (mut allowed, batches, mut held) = sort(term, victim, pods);
    let readings = join_all(batches.iter().map(|batch| read(term, batch))).await;
    let readings = readings.into_iter().collect::<Result<Vec<_>, Fault>>()?;
    victim.check_still_dead(term).await?;
    victim.may_evict(term)?;
    let were_asked: Vec<bool> = {
        let mut asked = executor.asked.0.lock();
        asked.retain(|_, at| at.elapsed() < ASKED_MEMORY);
        let ask = |asked: &mut BTreeMap<_, _>, pod: &Object| {
            asked.insert(pod.uid().into(), Instant::now()).is_some()
        };
        let mut were_asked = Vec::from_iter(allowed.iter().map(|pod| ask(&mut asked, pod)));
        for (batch, reading) in batches.iter().zip(&readings) {
            for (pod, limit) in &batch.pods {
                match reading.check(&batch.workload, pod, limit, &asked) {
                    Ok(()) => {
                        were_asked.push(ask(&mut asked, pod));
                        allowed.push(pod);
                    }
                    Err(veto) => held = Some(veto.message),
                }
            }
        }
        were_asked
    };
    let results = join_all(allowed.iter().map(|pod| victim.evict(term, pod))).await;
    let (mut blocked, mut has_evicted) = (held.map(Blocked::Workload), false);
    for ((pod, result), was_asked) in allowed.into_iter().zip(results).zip(were_asked) {
        match result {
            Ok(()) => has_evicted = true,
            Err(fault) => {
                if fault.cause != Cause::Unclear && !was_asked {
                    executor.asked.0.lock().remove(pod.uid());
                }
                blocked = Some(Blocked::Refused(pod.clone().into(), fault));
            }
        }
    }
    let blocked = blocked.filter(|_| !has_evicted);
    Ok(blocked.map_or(Attempt::Evicted, |why| Attempt::Blocked(victim, why)))
}

/// Gives the pods that no limit counts, those that need a live read, and why one of the rest must wait.
fn sort<'a>(
    term: &Term,
    victim: &Victim,
    pods: &[&'a Object],
) -> (Vec<&'a Object>, Vec<Batch<'a>>, Option<String>) {
    let (cluster, now) = (term.process.view.cluster(), term.process.now());
    let (mut free, mut batches, mut held) = (Vec::new(), BTreeMap::new(), None);
    for &live in pods {
        match limit_of(&cluster, victim, live, now) {
            Ok(None) => free.push(live),
            Ok(Some((workload, limit))) => {
                let pods = Vec::new();
                let batch = batches.entry(workload.id.clone());
                (batch.or_insert(Batch { workload, pods }).pods).push((live, limit));
            }
            Err(why) => held = Some(why),
        }
    }
    (free, batches.into_values().collect(), held)
}

fn limit_of(
    cluster: &Cluster,
    victim: &Victim,
    live: &Object,
    now: i64,
) -> Result<Option<(Workload, Limit)>, String> {
    let pod = cluster
        .pod(&live.id())
        .filter(|pod| pod.uid() == live.uid());
    let pod = pod.ok_or_else(|| format!("the snapshot has lost pod {}", live.id()))?;
    if let Some((job, retries)) = rules::retries_of(cluster, pod) {
        let job = cluster.workloads().get(job).cloned();
        return Ok(job.map(|job| (job, Limit::Job(retries))));
    }
    let Some(shape) = rules::counted_shape(cluster, pod, now).filter(|_| is_ready(live)) else {
        return Ok(None);
    };
    // While the snapshot says no, the API server is spared the list.
    rules::check_replicas(cluster, &[pod], now).map_err(|veto| veto.message)?;
    let known = cluster.workloads().get(shape.workload()).cloned();
    let workload = known.unwrap_or_else(|| Workload {
        id: shape.workload().into(),
        replicas: victim.pods_at_start(shape.workload()),
        controllers: controller_of(live).into_iter().collect(),
        ..Workload::default()
    });
    Ok((workload.replicas > 1).then_some((workload, Limit::Replicas)))
}

fn is_ready(pod: &Object) -> bool {
    pod.condition("Ready") == Some("True")
}

/// As `<kind>/<name>`.
fn controller_of(pod: &Object) -> Option<String> {
    let mut owners = pod.metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    Some(format!("{}/{}", owner.kind, owner.name))
}

/// A workload as the API server has it.
struct Reading {
    pods: Vec<Object>,
    /// Of a Job: the failures that its status has.
    failures: i32,
}

/// The pods are read before their Job. A failure that is counted in between then shows twice, and
/// never in neither.
async fn read(term: &Term, batch: &Batch<'_>) -> Result<Reading, Fault> {
    let workload = &batch.workload;
    let mut parts = workload.id.splitn(3, '/').skip(1);
    let (namespace, name) = (parts.next(), parts.next().unwrap_or_default());
    let (api, params) = (&term.api, ListParams::default());
    let mut wanted = params.clone().fields("status.phase!=Succeeded");
    wanted.label_selector = Some(workload.pod_selector.clone()).filter(|x| !x.is_empty());
    let objects = api.pods(namespace);
    let mut pods = api
        .retry(|| objects.list_without_specs(wanted.clone()))
        .await?;
    // Manifests that were typed for a simulation often leave out the labels of their pods.
    let is_listed = |own: &Object| pods.iter().any(|pod| pod.uid() == own.uid());
    if !batch.pods.iter().any(|x| is_listed(x.0)) && wanted.label_selector.take().is_some() {
        pods = api
            .retry(|| objects.list_without_specs(wanted.clone()))
            .await?;
    }
    pods.retain(|pod| controller_of(pod).is_some_and(|x| workload.controllers.contains(&x)));
    let mut failures = 0;
    if workload.retries.is_some() {
        let (jobs, named) = (
            api.jobs(namespace),
            params.fields(&format!("metadata.name={name}")),
        );
        if let Some(job) = api.retry(|| jobs.list(named.clone())).await?.first() {
            let uncounted = job.items("/status/uncountedTerminatedPods/failed").len();
            let counted = job.data["status"]["failed"].as_i64().unwrap_or(0);
            failures = i32::try_from(counted + uncounted as i64).unwrap_or(i32::MAX);
        }
    }
    Ok(Reading { pods, failures })
}

impl Reading {
    fn check(
        &self,
        workload: &Workload,
        pod: &Object,
        limit: &Limit,
        asked: &BTreeMap<String, Instant>,
    ) -> Result<(), Veto> {
        let others = self.pods.iter().filter(|other| other.uid() != pod.uid());
        let is_going = |x: &Object| x.is_deleting() || asked.contains_key(x.uid());
        match *limit {
            Limit::Replicas => {
                let serves = |x: &&Object| is_ready(x) && !is_going(x);
                let (serving, replicas) =
                    (others.clone().filter(serves).count(), workload.replicas);
                if replicas - serving as i32 <= rules::most_out_of_service(replicas) {
                    return Ok(());
                }
                let unready = others.clone().find(|x| !is_ready(x) && !x.is_deleting());
                let (counts, unready) = ((serving as i32 + 1, replicas), unready.map(Live::id));
                let id = pod.id();
                Err(rules::too_few_ready(
                    &id,
                    &workload.id,
                    counts,
                    unready.as_deref(),
                ))
            }
            Limit::Job(mut retries) => {
                let is_uncounted = |x: &&Object| {
                    let mut finalizers = x.metadata.finalizers.iter().flatten();
                    (is_going(x) || x.text("/status/phase") == "Failed")
                        && finalizers.any(|name| name == JOB_FINALIZER)
                };
                let uncounted = others.filter(is_uncounted).count() as i32;
                retries.failures = self.failures.saturating_add(uncounted);
                retries.check(&pod.id(), &workload.id, 1)
            }
        }
    }
}
