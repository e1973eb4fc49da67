//! Emptying a replacement's old nodes. The scheduler places the pods, and not the plan, so all the
//! nodes are closed first, the hardest pod goes first, and there is a new look after each.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Veto, check_room, machine_veto, pods_to_move};
use plimsoll_proto::v1::{Obstacle, Pod, PodState};
use tokio::time::{Instant, sleep, timeout};

use super::{Victim, surge};
use crate::api::live::Live;
use crate::state::{Stop, Term};

/// How long after a pod has gone its controller may take to make another.
const SUCCESSOR_PATIENCE: Duration = Duration::from_secs(2);
/// The same if that one is unschedulable: the scheduler tries a pod again within 10 s.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(12);
const FIRST_LOOK: Duration = Duration::from_millis(20);
const SLOWEST_LOOK: Duration = Duration::from_millis(500);

/// Ends once the pods have new homes. Every removal of the replacement waits for it.
pub(crate) type Gate = Shared<BoxFuture<'static, Result<(), Stop>>>;

pub(crate) fn empty_together(term: Arc<Term>, victims: Vec<Arc<Victim>>) -> Gate {
    async move { move_pods(&term, &victims).await }
        .boxed()
        .shared()
}

async fn move_pods(term: &Term, victims: &[Arc<Victim>]) -> Result<(), Stop> {
    term.save().await?;
    let close = async |victim: &Victim| {
        victim.close(term).await?;
        victim.wait_for_the_scheduler(term).await;
        victim.occupants(term).await.map(drop)
    };
    let closed = join_all(victims.iter().map(|victim| close(victim))).await;
    closed.into_iter().collect::<Result<(), Stop>>()?;

    let (mut moved, mut backoff) = (BTreeSet::new(), term.api.backoff());
    loop {
        let patience = victims
            .first()
            .map(|x| x.eviction_time())
            .unwrap_or_default();
        let is_fresh = timeout(patience, term.process.view.until(|_| true)).await;
        is_fresh
            .map_err(|_| Stop::Hindered(Obstacle::ApiServer, "the snapshot is stale".into()))?;
        let (pod, before) = {
            let cluster = term.process.view.cluster();
            let Some(pod) = look(&cluster, victims, &moved, term.process.now())? else {
                return Ok(());
            };
            (pod.clone(), Kin::of(&cluster, pod, victims))
        };
        let Some(victim) = victims.iter().find(|x| x.machine.node == pod.node) else {
            return Ok(());
        };
        let occupants = victim.occupants(term).await?;
        let live = occupants.to_evict.iter().find(|live| live.uid() == pod.uid);
        if let Some((live, single)) = live.zip(victim.surges.get(&pod.uid)) {
            surge::move_pod(term, victim, live, single).await?;
        } else if let Some(live) = live {
            match victim.evict(term, live).await {
                Ok(()) => await_successor(term, victims, &pod, before, patience).await?,
                Err(fault) if backoff.elapsed() >= patience => {
                    victim.tell(term, live, false);
                    return Err(fault.into());
                }
                Err(_) => {
                    backoff.pause().await;
                    continue;
                }
            }
        }
        moved.insert(pod.uid);
        backoff = term.api.backoff();
    }
}

/// The next pod to evict, if it and all the others that are left still have room.
fn look<'a>(
    cluster: &'a Cluster,
    victims: &[Arc<Victim>],
    moved: &BTreeSet<String>,
    now: i64,
) -> Result<Option<&'a Pod>, Stop> {
    let failed = |veto: Veto| Stop::Failed(veto.message);
    let nodes = Vec::from_iter(victims.iter().map(|x| x.machine.node.as_str()));
    for Victim { machine, .. } in victims.iter().map(Arc::as_ref) {
        if let Some(node) = cluster.node_of(machine) {
            machine_veto(cluster, machine, node, now).map_err(failed)?;
        }
    }
    let mut pods = pods_to_move(cluster, &nodes, now).map_err(failed)?;
    pods.retain(|(pod, _)| !moved.contains(&pod.uid));
    check_room(cluster, &nodes, &pods)
        .map_err(|veto| Stop::Hindered(Obstacle::NoRoom, veto.message))?;
    Ok(pods.first().map(|(pod, _)| *pod))
}

/// The pods of one shape that are not on the old nodes.
#[derive(Clone, Copy)]
struct Kin {
    bound: usize,
    unschedulable: usize,
}

impl Kin {
    fn of(cluster: &Cluster, pod: &Pod, victims: &[Arc<Victim>]) -> Self {
        let is_elsewhere = |node: &str| victims.iter().all(|victim| victim.machine.node != node);
        let homes = cluster
            .homes_of(pod.shape)
            .filter(|(node, _)| is_elsewhere(node));
        let is_stuck = |x: &&Pod| {
            x.shape == pod.shape
                && x.gone_by_unix_ms.is_none()
                && x.state() == PodState::Unschedulable
                && is_elsewhere(&x.node)
        };
        Self {
            bound: homes.map(|(_, count)| count.live as usize).sum(),
            unschedulable: cluster.unbound_pods().filter(is_stuck).count(),
        }
    }
}

/// Waits until one more pod like the evicted one is bound, or none is to be expected.
async fn await_successor(
    term: &Term,
    victims: &[Arc<Victim>],
    pod: &Pod,
    before: Kin,
    patience: Duration,
) -> Result<(), Stop> {
    let (started, mut gone_at, mut pause) = (Instant::now(), None, FIRST_LOOK);
    loop {
        sleep(pause).await;
        pause = SLOWEST_LOOK.min(pause * 3 / 2);
        let cluster = term.process.view.cluster();
        let (kin, now) = (Kin::of(&cluster, pod, victims), term.process.now());
        if kin.bound > before.bound {
            return Ok(());
        }
        match cluster
            .pod(&pod.id)
            .filter(|x| x.uid == pod.uid)
            .map(|x| x.gone_by_unix_ms)
        {
            Some(None) if started.elapsed() > patience => {
                return Err(Stop::Failed(format!(
                    "the snapshot does not show that pod {} was evicted",
                    pod.id
                )));
            }
            Some(gone_by) if gone_by.is_none_or(|gone_by| now < gone_by) => continue,
            _ => {}
        }
        let waited = gone_at.get_or_insert_with(Instant::now).elapsed();
        match kin.unschedulable > before.unschedulable {
            true if waited >= SCHEDULER_PATIENCE => {
                let why = format!(
                    "the scheduler found no node for the successor of pod {}",
                    pod.id
                );
                return Err(Stop::Hindered(Obstacle::NoRoom, why));
            }
            false if waited >= SUCCESSOR_PATIENCE => return Ok(()),
            _ => {}
        }
    }
}
