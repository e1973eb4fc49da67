//! The one drain: close the nodes, and then evict from as many at a time as may be drained.
//!
//! A drain has no deadline of its own. It is given up when no pod has been able to go for the
//! eviction time, and that clock stands while a pod that was evicted is still shutting down.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use plimsoll_proto::rules::{
    nodes_in_a_turn, pods_to_move, ready_time_ms, sort_in_a_turn, waits_for,
};
use plimsoll_proto::v1::PodState;
use plimsoll_proto::{Cluster, PodRow};
use tokio::time::Instant;

use super::evictions::{Attempt, Blocked, SCHEDULER_PATIENCE, evict_allowed};
use super::one_by_one::OneByOne;
use super::victim::millis;
use super::{Executor, Victim, surge};
use crate::api::live::Live;
use crate::api::{Backoff, Object};
use crate::observe::trace;
use crate::state::{Stop, Term};

/// How a node's pods are evicted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// As many at a time as their workloads and the order of eviction allow.
    AllAtOnce,
    /// For a replacement, whose room is tight.
    OneByOne,
}

/// Ends once every pod has been evicted. Some may still be shutting down.
pub(super) async fn drain(
    executor: &Executor,
    victims: &[Arc<Victim>],
    order: Order,
) -> Result<(), Stop> {
    let term = &executor.term;
    term.save().await?;
    let closed = join_all(victims.iter().map(|victim| close(term, victim))).await;
    closed.into_iter().collect::<Result<(), Stop>>()?;
    let mut drain = Drain {
        executor,
        victims,
        order,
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
    if victim.machine.failed && !term.holds_evictions() {
        // Its instance is gone. An eviction only lets the successor start sooner.
        join_all(occupants.to_evict.iter().map(|pod| victim.evict(term, pod))).await;
    }
    Ok(())
}

struct Drain<'a> {
    executor: &'a Executor,
    victims: &'a [Arc<Victim>],
    order: Order,
    /// The ids of the workloads that had pods on the nodes whose turn has come.
    workloads: BTreeSet<&'a str>,
}

impl<'a> Drain<'a> {
    async fn empty_nodes(&mut self) -> Result<(), Stop> {
        let (executor, term) = (self.executor, &self.executor.term);
        let running = self.victims.iter().filter(|x| x.has_running_pods());
        let mut waiting = Vec::from_iter(running.map(Arc::as_ref));
        let mut one_by_one = OneByOne::new(executor, self.victims);
        while !waiting.is_empty() {
            let turn = next_turn(
                &term.process.view.cluster(),
                &mut waiting,
                term.process.now(),
            );
            self.workloads
                .extend(turn.iter().flat_map(|x| x.workloads()));
            if self.order == Order::OneByOne {
                let mut clock = Clock::new(term);
                while self
                    .goes_on(one_by_one.move_next(&turn).await?, &mut clock)
                    .await?
                {}
            }
            // In a replacement, only the expendable pods are left for this.
            for victim in &turn {
                let mut clock = Clock::new(term);
                while self
                    .goes_on(evict_all(executor, victim).await?, &mut clock)
                    .await?
                {}
            }
            if !waiting.is_empty() {
                let mut shutdowns = Vec::new();
                for victim in turn {
                    shutdowns.push(victim.await_shutdowns(term, victim.eviction_time()));
                }
                try_join_all(shutdowns).await?;
            }
        }
        Ok(())
    }

    /// Tells whether there is more to evict, after a pause if that is blocked.
    async fn goes_on(&self, attempt: Attempt<'_>, clock: &mut Clock) -> Result<bool, Stop> {
        let term = &self.executor.term;
        (self.victims.iter()).try_for_each(|victim| victim.check_plan(term))?;
        let (victim, blocked) = match attempt {
            Attempt::NothingLeft => return Ok(false),
            Attempt::Evicted => {
                *clock = Clock::new(term);
                return Ok(true);
            }
            Attempt::Blocked(victim, blocked) => (victim, blocked),
        };
        victim.may_evict(term)?;
        let awaited = self.awaited(&term.process.view.cluster());
        let patience = match (&blocked, &awaited) {
            (Blocked::NoRoom(_), _) => Some(SCHEDULER_PATIENCE),
            (_, Awaited::Shutdown) => None,
            (_, Awaited::Start(_)) => Some(millis(ready_time_ms(&victim.policy))),
            (_, Awaited::Room(_) | Awaited::Nothing) => Some(victim.eviction_time()),
        };
        match patience {
            None => clock.since = Instant::now(),
            Some(patience) if clock.since.elapsed() >= patience => {
                return Err(give_up(term, victim, blocked, awaited, patience));
            }
            Some(_) => {}
        }
        clock.backoff.pause().await;
        Ok(true)
    }

    /// What the drain's workloads are doing that may let another pod go.
    fn awaited(&self, cluster: &Cluster) -> Awaited {
        let (now, mut awaited) = (self.executor.term.process.now(), Awaited::Nothing);
        let shapes = self.workloads.iter().flat_map(|x| cluster.shapes_of(x));
        for shape in shapes {
            let homes = cluster.homes_of(*shape);
            for (name, _) in homes.filter(|(_, count)| count.serving < count.all) {
                let Some(node) = cluster.nodes().get(name).filter(|node| node.ready) else {
                    continue;
                };
                let is_down = |pod: &&PodRow| pod.shape == *shape && !pod.is_serving();
                for pod in cluster.pods_on(name).filter(is_down) {
                    match pod.gone_by_unix_ms() {
                        Some(end) if node.claimed && now < end => return Awaited::Shutdown,
                        None if !node.claimed => awaited = Awaited::Start(pod.id.clone()),
                        _ => {}
                    }
                }
            }
        }
        let lacks_room = |pod: &&PodRow| {
            let workload = cluster.shape(pod.shape).map_or("", |x| x.workload());
            pod.state() == PodState::Unschedulable && self.workloads.contains(workload)
        };
        match (awaited, cluster.unbound_pods().find(lacks_room)) {
            (Awaited::Nothing, Some(pod)) => Awaited::Room(pod.id.clone()),
            (awaited, _) => awaited,
        }
    }
}

enum Awaited {
    /// A pod on a node that is being removed is within its grace period.
    Shutdown,
    /// The pod with this id has a node, and is not Ready.
    Start(String),
    /// The scheduler finds no node for the pod with this id.
    Room(String),
    Nothing,
}

/// For how long no pod has been able to go.
struct Clock {
    since: Instant,
    backoff: Backoff,
}

impl Clock {
    fn new(term: &Term) -> Self {
        Self {
            since: Instant::now(),
            backoff: term.api.backoff(),
        }
    }
}

/// Takes the nodes whose pods go next.
fn next_turn<'a>(cluster: &Cluster, waiting: &mut Vec<&'a Victim>, now: i64) -> Vec<&'a Victim> {
    let nodes = Vec::from_iter(waiting.iter().map(|x| x.machine.node.as_str()));
    let pods = pods_to_move(cluster, &nodes, now).unwrap_or_default();
    waiting.sort_by_cached_key(|victim| {
        let first = (pods.iter()).position(|(pod, _)| pod.node() == victim.machine.node);
        first.unwrap_or(usize::MAX)
    });
    let most = nodes_in_a_turn(cluster).min(waiting.len());
    waiting.drain(..most).collect()
}

/// Single replicas go first in their wave, so that no other pod is evicted in vain if one cannot be moved.
async fn evict_all<'a>(executor: &Executor, victim: &'a Victim) -> Result<Attempt<'a>, Stop> {
    let term = &executor.term;
    let pods = victim.occupants(term).await?.to_evict;
    let due = due(&term.process.view.cluster(), victim, &pods);
    if due.iter().any(|pod| victim.surges.contains_key(pod.uid())) {
        surge::move_all(term, victim, &due).await?;
        return Ok(Attempt::Evicted);
    }
    evict_allowed(executor, victim, &due).await
}

/// Those of a node's pods that wait for no other. On a dead node none serves, so none waits.
fn due<'p>(cluster: &Cluster, victim: &Victim, pods: &'p [Object]) -> Vec<&'p Object> {
    let (mut due, mut ordered) = (Vec::new(), Vec::new());
    for live in pods {
        let pod = cluster.pod(&live.id()).filter(|_| !victim.dead);
        match pod.and_then(|pod| Some((pod, cluster.shape(pod.shape)?))) {
            Some((pod, shape)) => ordered.push((live, pod, shape)),
            None => due.push(live),
        }
    }
    sort_in_a_turn(cluster, &mut ordered, |&(_, pod, shape)| (pod, shape));
    for (place, &(live, _, shape)) in ordered.iter().enumerate() {
        let mut earlier = ordered[..place].iter();
        due.extend((!earlier.any(|x| waits_for(cluster, shape, x.2))).then_some(live));
    }
    due
}

fn give_up(
    term: &Term,
    victim: &Victim,
    blocked: Blocked,
    awaited: Awaited,
    patience: Duration,
) -> Stop {
    if let Blocked::Refused(pod, _) = &blocked {
        victim.tell(term, pod, false);
    }
    let why = match blocked {
        Blocked::NoRoom(why) => return Stop::no_room(why),
        Blocked::Workload(why) => why,
        Blocked::Refused(pod, fault) => match &awaited {
            Awaited::Start(successor) => {
                let time = plimsoll_proto::words::duration(patience.as_millis() as i64);
                let pod = pod.id();
                format!("pod {successor} was not Ready after {time}, and pod {pod} stays: {fault}")
            }
            _ => fault.to_string(),
        },
    };
    match awaited {
        Awaited::Room(pod) => {
            Stop::no_room(format!("the scheduler finds no node for pod {pod}: {why}"))
        }
        _ => Stop::Failed(why),
    }
}
