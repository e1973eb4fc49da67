//! The one drain: close the nodes, and then evict from one after another.
//!
//! A drain has no deadline of its own. It is given up when no pod has been able to go for the
//! eviction time, and that clock stands while a pod that was evicted is still shutting down.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use plimsoll_proto::rules::{pods_to_move, ready_time_ms};
use plimsoll_proto::{Cluster, v1::Pod};
use tokio::time::Instant;

use super::evictions::{Blocked, evict_allowed};
use super::one_by_one::{OneByOne, move_next};
use super::victim::millis;
use super::{Victim, Workers, surge};
use crate::api::Object;
use crate::api::live::Live;
use crate::observe::trace;
use crate::state::{Stop, Term};

/// How a node's pods are evicted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// As many at a time as their workloads allow.
    AllAtOnce,
    /// For a replacement, whose room is tight.
    OneByOne,
}

/// The drain of a replacement's old nodes. Each of its removals waits for it.
pub(crate) type Gate = Shared<BoxFuture<'static, Result<(), Stop>>>;

pub(crate) fn drain_together(workers: Workers, victims: Vec<Arc<Victim>>) -> Gate {
    async move { drain(&workers, &victims, Order::OneByOne).await }
        .boxed()
        .shared()
}

/// Ends once every pod has been evicted. Some may still be shutting down.
pub(super) async fn drain(
    workers: &Workers,
    victims: &[Arc<Victim>],
    order: Order,
) -> Result<(), Stop> {
    let term = &workers.term;
    term.save().await?;
    let closed = join_all(victims.iter().map(|victim| close(term, victim))).await;
    closed.into_iter().collect::<Result<(), Stop>>()?;
    let mut drain = Drain {
        workers,
        victims,
        one_by_one: (order == Order::OneByOne).then(|| OneByOne {
            workers,
            victims,
            moved: BTreeSet::new(),
        }),
        workloads: BTreeSet::new(),
    };
    let name = match order {
        Order::AllAtOnce => "evict the pods",
        Order::OneByOne => "move the pods one by one",
    };
    trace::step(name, drain.empty_nodes()).await
}

async fn close(term: &Term, victim: &Victim) -> Result<(), Stop> {
    if victim.machine.node.is_empty() {
        return Ok(());
    }
    victim.close(term).await?;
    if !victim.machine.failed {
        victim.wait_for_the_scheduler(term).await;
    }
    // A pod that the plan did not know stops the drain before any other has been evicted.
    let occupants = victim.occupants(term).await?;
    if victim.machine.failed && !victim.is_paused(term) {
        // Its instance is gone. An eviction only lets the successor start sooner.
        join_all(occupants.to_evict.iter().map(|pod| victim.evict(term, pod))).await;
    }
    Ok(())
}

struct Drain<'a> {
    workers: &'a Workers,
    victims: &'a [Arc<Victim>],
    one_by_one: Option<OneByOne<'a>>,
    /// The ids of the workloads that had pods on the nodes whose turn has come.
    workloads: BTreeSet<&'a str>,
}

impl<'a> Drain<'a> {
    async fn empty_nodes(&mut self) -> Result<(), Stop> {
        let term = &self.workers.term;
        let mut waiting = Vec::from_iter(self.victims.iter().filter(|x| x.has_running_pods()));
        while !waiting.is_empty() {
            let next = next_turn(&term.process.view.cluster(), &waiting, term.process.now());
            let victim: &'a Victim = waiting.remove(next);
            self.workloads.extend(victim.workloads());
            if self.one_by_one.is_none() {
                surge::move_all(term, victim).await?;
            }
            self.evict_from(victim).await?;
            if !waiting.is_empty() {
                victim.await_shutdowns(term, victim.eviction_time()).await?;
            }
        }
        Ok(())
    }

    async fn evict_from(&mut self, victim: &Victim) -> Result<(), Stop> {
        let term = &self.workers.term;
        let (mut since, mut backoff) = (Instant::now(), term.api.backoff());
        loop {
            let occupants = victim.occupants(term).await?;
            if occupants.to_evict.is_empty() {
                return Ok(());
            }
            (self.victims.iter()).try_for_each(|victim| victim.check_plan(term))?;
            victim.may_evict(term)?;
            let Some(blocked) = self.evict_some(victim, &occupants.to_evict).await? else {
                (since, backoff) = (Instant::now(), term.api.backoff());
                continue;
            };
            let awaited = self.awaited(&term.process.view.cluster());
            let patience = match &awaited {
                _ if occupants.leaving.is_some() => None,
                Awaited::Shutdown => None,
                Awaited::Start(_) => Some(millis(ready_time_ms(&victim.policy))),
                Awaited::Nothing => Some(victim.eviction_time()),
            };
            match blocked.patience().or(patience) {
                None => since = Instant::now(),
                Some(patience) if since.elapsed() >= patience => {
                    return Err(give_up(term, victim, blocked, awaited, patience));
                }
                Some(_) => {}
            }
            backoff.pause().await;
        }
    }

    /// Tells what stands in the way, if no pod could go.
    async fn evict_some(
        &mut self,
        victim: &Victim,
        pods: &[Object],
    ) -> Result<Option<Blocked>, Stop> {
        match &mut self.one_by_one {
            None => evict_allowed(self.workers, victim, &Vec::from_iter(pods)).await,
            Some(one_by_one) => move_next(one_by_one, victim, pods).await,
        }
    }

    /// What the drain's workloads are doing that may let another pod go.
    fn awaited(&self, cluster: &Cluster) -> Awaited {
        let (now, mut awaited) = (self.workers.term.process.now(), Awaited::Nothing);
        let shapes = self.workloads.iter().flat_map(|x| cluster.shapes_of(x));
        for shape in shapes {
            let homes = cluster.homes_of(*shape);
            for (name, _) in homes.filter(|(_, count)| count.serving < count.all) {
                let Some(node) = cluster.nodes().get(name).filter(|node| node.ready) else {
                    continue;
                };
                let is_down = |pod: &&Pod| pod.shape == *shape && !pod.is_serving();
                for pod in cluster.pods_on(name).filter(is_down) {
                    match pod.gone_by_unix_ms {
                        Some(end) if node.claimed && now < end => return Awaited::Shutdown,
                        None if !node.claimed => awaited = Awaited::Start(pod.id.clone()),
                        _ => {}
                    }
                }
            }
        }
        awaited
    }
}

enum Awaited {
    /// A pod on a node that is being removed is within its grace period.
    Shutdown,
    /// The pod with this id has a node, and is not Ready.
    Start(String),
    Nothing,
}

/// The place of the node whose pods go next.
fn next_turn(cluster: &Cluster, waiting: &[&Arc<Victim>], now: i64) -> usize {
    let nodes = Vec::from_iter(waiting.iter().map(|x| x.machine.node.as_str()));
    let pods = pods_to_move(cluster, &nodes, now).unwrap_or_default();
    let first = pods.first().map(|(pod, _)| pod.node.as_str());
    nodes.iter().position(|x| Some(*x) == first).unwrap_or(0)
}

fn give_up(
    term: &Term,
    victim: &Victim,
    blocked: Blocked,
    awaited: Awaited,
    patience: Duration,
) -> Stop {
    match (blocked, awaited) {
        (Blocked::Refused(pod, fault), awaited) => {
            victim.tell(term, &pod, false);
            let Awaited::Start(successor) = awaited else {
                return fault.into();
            };
            let time = plimsoll_proto::words::duration(patience.as_millis() as i64);
            Stop::Failed(format!(
                "pod {successor} was not Ready after {time}, and pod {} stays: {fault}",
                pod.id()
            ))
        }
        (Blocked::Workload(why), _) => Stop::Failed(why),
        (Blocked::NoRoom(why), _) => Stop::no_room(why),
    }
}
