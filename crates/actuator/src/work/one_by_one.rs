//! Moves the next pod of a replacement's old nodes. The scheduler places the pods, and not the plan,
//! so the hardest pod goes first, and there is a new look at the room after each.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{check_room, check_schedulers_room, pods_to_move};
use plimsoll_proto::v1::{Obstacle, Pod, PodState};
use tokio::time::{Instant, sleep, timeout};

use super::evictions::{Blocked, SCHEDULER_PATIENCE, evict_allowed};
use super::{Victim, Workers, surge};
use crate::api::Object;
use crate::api::live::Live;
use crate::state::{Stop, Term};

/// How long after a pod has gone its controller may take to make another.
const SUCCESSOR_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_LOOK: Duration = Duration::from_millis(20);
const SLOWEST_LOOK: Duration = Duration::from_millis(500);

pub(super) struct OneByOne<'a> {
    pub workers: &'a Workers,
    pub victims: &'a [Arc<Victim>],
    /// The UIDs of the pods that have gone, which a late snapshot may still show.
    pub moved: BTreeSet<String>,
}

/// Moves one of the `live` pods of the victim's node, or tells why none can go.
pub(super) async fn move_next(
    drain: &mut OneByOne<'_>,
    victim: &Victim,
    live: &[Object],
) -> Result<Option<Blocked>, Stop> {
    let (workers, patience) = (drain.workers, victim.eviction_time());
    let term = &workers.term;
    let is_fresh = timeout(patience, term.process.view.until(|_| true)).await;
    is_fresh.map_err(|_| Stop::Hindered(Obstacle::ApiServer, "the snapshot is stale".into()))?;
    let (mut waiting, mut blocked) = (BTreeSet::new(), None);
    loop {
        let looked = look(drain, victim, live, &waiting)?;
        let (pod, object, kin) = match looked {
            Look::Next(pod, object, kin) => (pod, object, kin),
            Look::NoRoom(why) => return Ok(Some(Blocked::NoRoom(why))),
            Look::Nobody if blocked.is_some() => return Ok(blocked),
            // Those that are left are expendable, and need no room.
            Look::Nobody => return evict_allowed(workers, victim, &Vec::from_iter(live)).await,
        };
        if let Some(single) = victim.surges.get(&pod.uid) {
            surge::move_pod(term, victim, object, single).await?;
        } else if let Some(obstacle) = evict_allowed(workers, victim, &[object]).await? {
            blocked.get_or_insert(obstacle);
            waiting.insert(pod.shape);
            continue;
        } else {
            await_successor(term, drain.victims, &pod, kin, patience).await?;
        }
        drain.moved.insert(pod.uid);
        return Ok(None);
    }
}

enum Look<'a> {
    Next(Pod, &'a Object, Kin),
    NoRoom(String),
    Nobody,
}

/// The next pod to evict, if it and all the others that are left still have room. One goes ahead
/// of the `waiting` shapes only if the scheduler would still place those after it.
fn look<'a>(
    drain: &OneByOne,
    victim: &Victim,
    live: &'a [Object],
    waiting: &BTreeSet<u64>,
) -> Result<Look<'a>, Stop> {
    let term = &drain.workers.term;
    let (cluster, node) = (term.process.view.cluster(), &victim.machine.node);
    let nodes = Vec::from_iter(drain.victims.iter().map(|x| x.machine.node.as_str()));
    let pods = pods_to_move(&cluster, &nodes, term.process.now());
    let mut pods = pods.map_err(|veto| Stop::Failed(veto.message))?;
    let object_of = |pod: &Pod| live.iter().find(|object| object.uid() == pod.uid);
    pods.retain(|(pod, _)| {
        !drain.moved.contains(&pod.uid) && (pod.node != *node || object_of(pod).is_some())
    });
    pods.sort_by_key(|(pod, _)| pod.node != *node);
    let Some(place) = (pods.iter()).position(|(pod, _)| !waiting.contains(&pod.shape)) else {
        return Ok(Look::Nobody);
    };
    let (pod, shape) = pods[place];
    let is_dearer = shape.is_stateful() && !pods[0].1.is_stateful();
    let Some(object) = object_of(pod).filter(|_| !is_dearer) else {
        return Ok(Look::Nobody);
    };
    pods[..=place].rotate_right(1);
    let room = match place {
        0 => check_room(&cluster, &nodes, &pods),
        _ => check_schedulers_room(&cluster, &nodes, &pods),
    };
    Ok(match room {
        Ok(()) => Look::Next(pod.clone(), object, Kin::of(&cluster, pod, drain.victims)),
        Err(veto) if place == 0 => Look::NoRoom(veto.message),
        Err(_) => Look::Nobody,
    })
}

/// The pods of one workload that are not on the old nodes. A successor's shape is often another, by
/// the labels that its controller and its binding give it.
struct Kin {
    workload: String,
    bound: usize,
    unschedulable: usize,
}

impl Kin {
    fn of(cluster: &Cluster, pod: &Pod, victims: &[Arc<Victim>]) -> Self {
        let workload = cluster.shape(pod.shape).map_or("", |x| x.workload());
        Self::count(cluster, workload, victims)
    }

    fn count(cluster: &Cluster, workload: &str, victims: &[Arc<Victim>]) -> Self {
        let shapes = cluster.shapes_of(workload);
        let is_elsewhere = |node: &str| victims.iter().all(|victim| victim.machine.node != node);
        let homes = shapes.iter().flat_map(|shape| cluster.homes_of(*shape));
        let homes = homes.filter(|(node, _)| is_elsewhere(node));
        let is_stuck = |x: &&Pod| {
            shapes.binary_search(&x.shape).is_ok()
                && x.gone_by_unix_ms.is_none()
                && x.state() == PodState::Unschedulable
        };
        Self {
            workload: workload.into(),
            bound: homes.map(|(_, count)| count.live as usize).sum(),
            unschedulable: cluster.unbound_pods().filter(is_stuck).count(),
        }
    }
}

/// Waits until one more pod of the evicted one's workload is bound, or none is to be expected.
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
        let kin = Kin::count(&cluster, &before.workload, victims);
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
