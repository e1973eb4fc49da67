//! Moves the next pod of a replacement's old nodes. The scheduler places the pods, and not the plan,
//! so the hardest pod goes first, and there is a new look at the room after each.
//!
//! A single replica has its new place once its second pod is bound, so the next pod need not wait for
//! that to start. Such surges are finished together, when no other pod can go before them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use plimsoll_proto::rules::{
    check_room, check_schedulers_room, pods_to_move, sort_in_a_turn, sort_into_turns, waits_for,
};
use plimsoll_proto::v1::{Obstacle, PodState, Shape};
use plimsoll_proto::{Cluster, PodRow};
use tokio::time::{Instant, sleep, timeout};

use super::evictions::{Attempt, Blocked, SCHEDULER_PATIENCE, evict_allowed};
use super::surge::Surge;
use super::{Executor, Victim};
use crate::api::live::Live;
use crate::state::{Stop, Term};

/// How long after a pod has gone its controller may take to make another.
const SUCCESSOR_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_LOOK: Duration = Duration::from_millis(20);
const SLOWEST_LOOK: Duration = Duration::from_millis(500);

pub(super) struct OneByOne<'a> {
    executor: &'a Executor,
    victims: &'a [Arc<Victim>],
    /// The UIDs of the pods that have gone, which a late snapshot may still show, or have a second.
    moved: BTreeSet<String>,
    /// Those that have been raised, and not finished.
    surges: Vec<Surge<'a>>,
}

/// The pod to try next.
struct Next<'a> {
    victim: &'a Victim,
    pod: PodRow,
    /// The error tells which pod would be left without a node.
    kin: Result<Kin, String>,
}

impl<'a> OneByOne<'a> {
    pub(super) fn new(executor: &'a Executor, victims: &'a [Arc<Victim>]) -> Self {
        Self {
            executor,
            victims,
            moved: BTreeSet::new(),
            surges: Vec::new(),
        }
    }

    /// Moves one pod of the nodes whose turn it is.
    pub(super) async fn move_next(&mut self, turn: &[&'a Victim]) -> Result<Attempt<'a>, Stop> {
        let attempt = self.try_next(turn).await?;
        if self.surges.is_empty() || matches!(attempt, Attempt::Evicted) {
            return Ok(attempt);
        }
        self.finish_surges().await?;
        Ok(Attempt::Evicted)
    }

    async fn finish_surges(&mut self) -> Result<(), Stop> {
        let mut surges = std::mem::take(&mut self.surges);
        let endings = join_all(surges.iter_mut().map(Surge::finish)).await;
        endings.into_iter().collect::<Result<(), Stop>>()?;
        let term = &self.executor.term;
        if !self.pods_left(&term.process.view.cluster())?.is_empty() {
            try_join_all(surges.iter().map(Surge::await_the_room_of_the_third)).await?;
        }
        Ok(())
    }

    fn old_nodes(&self) -> Vec<&'a str> {
        Vec::from_iter(self.victims.iter().map(|x| x.machine.node.as_str()))
    }

    fn pods_left<'c>(&self, cluster: &'c Cluster) -> Result<Vec<(&'c PodRow, &'c Shape)>, Stop> {
        let pods = pods_to_move(cluster, &self.old_nodes(), self.executor.term.process.now());
        let mut pods = pods.map_err(|veto| Stop::Failed(veto.message))?;
        pods.retain(|(pod, _)| !self.moved.contains(&pod.uid()));
        Ok(pods)
    }

    async fn try_next(&mut self, turn: &[&'a Victim]) -> Result<Attempt<'a>, Stop> {
        let term: &'a Term = &self.executor.term;
        let patience = turn.first().map(|x| x.eviction_time()).unwrap_or_default();
        let is_fresh = timeout(patience, term.process.view.until(|_| true)).await;
        is_fresh
            .map_err(|_| Stop::Hindered(Obstacle::ApiServer, "the snapshot is stale".into()))?;
        let (mut waiting, mut blocked) = (BTreeSet::new(), None);
        while let Some(Next { victim, pod, kin }) = self.look(turn, &waiting)? {
            let kin = match kin {
                Ok(kin) => kin,
                Err(why) => {
                    return Ok(blocked.unwrap_or(Attempt::Blocked(victim, Blocked::NoRoom(why))));
                }
            };
            let occupants = victim.occupants(term).await?;
            let live = occupants.to_evict.iter().find(|x| x.uid() == pod.uid());
            if let Some(surge) = live.and_then(|live| Surge::of(term, victim, live)) {
                surge.raise().await?;
                self.surges.push(surge);
                self.moved.insert(pod.uid());
                // The room that is left is not known while a second pod has no node.
                if !await_second(term, self.victims, &kin).await {
                    self.finish_surges().await?;
                }
            } else if let Some(live) = live {
                let attempt = evict_allowed(self.executor, victim, &[live]).await?;
                if let Attempt::Blocked(..) = attempt {
                    blocked.get_or_insert(attempt);
                    waiting.insert(pod.shape);
                    continue;
                }
                await_successor(term, self.victims, &pod, kin, patience).await?;
            }
            self.moved.insert(pod.uid());
            return Ok(Attempt::Evicted);
        }
        Ok(blocked.unwrap_or(Attempt::NothingLeft))
    }

    /// The turn's first pod that is of no `waiting` shape. It goes ahead of those only if the order
    /// allows that, and if the scheduler would still place them after it.
    fn look(&self, turn: &[&'a Victim], waiting: &BTreeSet<u64>) -> Result<Option<Next<'a>>, Stop> {
        let cluster = self.executor.term.process.view.cluster();
        let (nodes, mut pods) = (self.old_nodes(), self.pods_left(&cluster)?);
        sort_in_a_turn(&cluster, &mut pods, |x| *x);
        let victim_of = |pod: &PodRow| turn.iter().copied().find(|x| x.machine.node == pod.node());
        let (mut pods, mut later): (Vec<_>, Vec<_>) = pods
            .into_iter()
            .partition(|(pod, _)| victim_of(pod).is_some());
        let Some(place) = (pods.iter()).position(|(pod, _)| !waiting.contains(&pod.shape)) else {
            return Ok(None);
        };
        let (pod, shape) = pods[place];
        // A surge that has not been finished may yet fail.
        let must_wait = (shape.is_dear_to_restart() && !self.surges.is_empty())
            || (pods[..place].iter()).any(|(_, earlier)| waits_for(&cluster, shape, earlier));
        pods[..=place].rotate_right(1);
        sort_into_turns(&cluster, &mut later, |&(pod, shape)| {
            (pod.node(), shape.is_dear_to_restart())
        });
        pods.append(&mut later);
        let Some(victim) = victim_of(pod).filter(|_| !must_wait) else {
            return Ok(None);
        };
        let room = match place {
            0 => check_room(&cluster, &nodes, &pods),
            _ => check_schedulers_room(&cluster, &nodes, &pods),
        };
        let kin = room.map(|()| Kin::of(&cluster, pod, self.victims));
        Ok(Some(Next {
            victim,
            pod: pod.clone(),
            kin: kin.map_err(|veto| veto.message),
        }))
    }
}

/// The pods of one workload that are not on the old nodes. A successor's shape is often another, by
/// the labels that its controller and its binding give it.
struct Kin {
    workload: String,
    bound: usize,
    unschedulable: usize,
}

impl Kin {
    fn of(cluster: &Cluster, pod: &PodRow, victims: &[Arc<Victim>]) -> Self {
        let workload = cluster.shape(pod.shape).map_or("", |x| x.workload());
        Self::count(cluster, workload, victims)
    }

    fn count(cluster: &Cluster, workload: &str, victims: &[Arc<Victim>]) -> Self {
        let shapes = cluster.shapes_of(workload);
        let is_elsewhere = |node: &str| victims.iter().all(|victim| victim.machine.node != node);
        let homes = shapes.iter().flat_map(|shape| cluster.homes_of(*shape));
        let homes = homes.filter(|(node, _)| is_elsewhere(node));
        let is_stuck = |x: &&PodRow| {
            shapes.binary_search(&x.shape).is_ok()
                && x.gone_by_unix_ms().is_none()
                && x.state() == PodState::Unschedulable
        };
        Self {
            workload: workload.into(),
            bound: homes.map(|(_, count)| count.live as usize).sum(),
            unschedulable: cluster.unbound_pods().filter(is_stuck).count(),
        }
    }
}

/// Tells whether a raised Deployment's second pod has got a node in the time that that takes.
async fn await_second(term: &Term, victims: &[Arc<Victim>], before: &Kin) -> bool {
    let (started, mut pause) = (Instant::now(), FIRST_LOOK);
    while started.elapsed() < SCHEDULER_PATIENCE {
        sleep(pause).await;
        pause = SLOWEST_LOOK.min(pause * 3 / 2);
        if Kin::count(&term.process.view.cluster(), &before.workload, victims).bound > before.bound
        {
            return true;
        }
    }
    false
}

/// Waits until one more pod of the evicted one's workload is bound, or none is to be expected.
async fn await_successor(
    term: &Term,
    victims: &[Arc<Victim>],
    pod: &PodRow,
    before: Kin,
    patience: Duration,
) -> Result<(), Stop> {
    let (started, mut gone_at, mut pause) = (Instant::now(), None, FIRST_LOOK);
    loop {
        sleep(pause).await;
        pause = SLOWEST_LOOK.min(pause * 3 / 2);
        let cluster = term.process.view.cluster();
        let kin = Kin::count(&cluster, &before.workload, victims);
        if kin.bound > before.bound {
            return Ok(());
        }
        match cluster
            .pod(&pod.id)
            .filter(|x| x.uid() == pod.uid())
            .map(|x| x.gone_by_unix_ms())
        {
            Some(None) if started.elapsed() > patience => {
                return Err(Stop::Failed(format!(
                    "the snapshot does not show that pod {} was evicted",
                    pod.id
                )));
            }
            Some(gone_by) if gone_by.is_none_or(|end| term.process.now() < end) => continue,
            _ => {}
        }
        let waited = gone_at.get_or_insert_with(Instant::now).elapsed();
        match kin.unschedulable > before.unschedulable {
            true if waited >= SCHEDULER_PATIENCE => {
                return Err(Stop::no_room(format!(
                    "the scheduler found no node for the successor of pod {}",
                    pod.id
                )));
            }
            false if waited >= SUCCESSOR_PATIENCE => return Ok(()),
            _ => {}
        }
    }
}
