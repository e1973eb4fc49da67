//! Learns from drains that were undone: by a purchase, or because they stopped for lack of room.
//!
//! A node's pods may fit elsewhere on paper, while the scheduler places them otherwise and leaves one
//! pending. The node bought for it is then as good a candidate as the last, and so on for ever.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{
    Node, Obstacle, Operation, Outcome, Reason, ReasonCode, RemovalCause, Shape,
};
use plimsoll_proto::{Cluster, PodRow};

use super::{Drain, Memory};
use crate::digest::digest;
use crate::place::{Site, belongs_to_node, is_a_nodes_own};

const MOST_DRAINS: usize = 64;
const MOST_SHAPES: usize = 128;
const MEMORY_MS: i64 = 24 * 3_600_000;
/// The load of a drain whose pods took a buffer's room. Any others that can go there would too.
const ANY_LOAD: u64 = 0;
/// A purchase for a buffer is blamed on no drain that ended longer ago than this.
const AFTERMATH_MS: i64 = 60_000;

impl Memory {
    pub(crate) fn note_drains(
        &mut self,
        cluster: &Cluster,
        operations: &[Operation],
        outcomes: &[Outcome],
        now: i64,
    ) {
        let pods = LazyCell::new(|| workload_pods(cluster));
        let stopped = outcomes.iter().filter(|x| x.obstacle() == Obstacle::NoRoom);
        let stopped = Vec::from_iter(stopped.filter_map(|x| x.operation.as_ref()));
        // A drain may start and stop between two decisions, so that only its outcome shows it.
        let seen = operations.iter().chain(stopped.iter().rev().copied());
        let consolidations = seen.filter(|x| match x.cause() {
            RemovalCause::Replaced => {
                cluster.scale_down_policy().consolidate || !cluster.buffers().is_empty()
            }
            cause => cause == RemovalCause::Underutilized,
        });
        for operation in consolidations.take(MOST_DRAINS / 2) {
            let key = key_of(operation);
            if self.drains.iter().all(|drain| drain.operation != key) {
                let together = operations.iter().filter(|x| key_of(x) == key);
                let others = together.flat_map(|x| load_of(cluster, &x.node).1);
                let (load, mut shapes) = load_of(cluster, &operation.node);
                shapes.extend(others);
                self.drains.push(Drain {
                    operation: key,
                    load,
                    owners: owners_of(cluster, &shapes),
                    cluster_pods: *pods,
                    began_at: operation.started_unix_ms,
                    ..Drain::default()
                });
            }
        }
        for drain in self.drains.iter_mut().filter(|x| x.ended_at.is_none()) {
            let is_this = |operation: &Operation| key_of(operation) == drain.operation;
            if !operations.iter().any(is_this) {
                // A restart forgets the outcomes.
                let outcome = outcomes.iter().find(|x| x.operation.iter().any(is_this));
                drain.ended_at = Some(outcome.map_or(drain.began_at, |x| x.ended_unix_ms));
            }
        }
        for key in stopped.iter().copied().map(key_of) {
            if let Some(drain) = self.drains.iter_mut().find(|x| x.operation == key) {
                (drain.was_undone, drain.found_no_room) = (true, true);
            }
        }
        self.drains
            .retain(|drain| drain.ended_at.is_none() || now < drain.forgotten_at());
        if self.drains.len() > MOST_DRAINS {
            let worth = |x: &Drain| (x.ended_at.is_none(), x.was_undone, x.began_at);
            self.drains.sort_by_key(worth);
            self.drains.drain(..self.drains.len() - MOST_DRAINS);
        }
    }

    /// Blames the drains that evicted the pods for which nodes are bought, unless demand has grown.
    pub(crate) fn note_purchase(&mut self, cluster: &Cluster, bought_for: &[&PodRow]) {
        let pods = LazyCell::new(|| workload_pods(cluster));
        for drain in self.drains.iter_mut().filter(|drain| !drain.was_undone) {
            let is_replacement = |pod: &&PodRow| {
                drain.ended_at.is_none_or(|end| pod.created_unix_ms <= end)
                    && cluster
                        .shape(pod.shape)
                        .is_some_and(|x| drain.had_pods_like(x))
            };
            drain.was_undone = bought_for.iter().any(is_replacement) && *pods <= drain.cluster_pods;
        }
    }

    /// The scheduler knows nothing of buffers, and likes the room that they keep. `short` are the
    /// pods of the buffers for which nodes are bought.
    pub(crate) fn note_purchase_for_buffers(
        &mut self,
        cluster: &Cluster,
        short: &[&Shape],
        now: i64,
    ) {
        let pods = LazyCell::new(|| workload_pods(cluster));
        for drain in self.drains.iter_mut().filter(|drain| !drain.was_undone) {
            let is_recent = drain
                .ended_at
                .is_none_or(|end| now.saturating_sub(end) < AFTERMATH_MS);
            if is_recent
                && let Some(node) = drain.room_taken(cluster, short)
                && *pods <= drain.cluster_pods
            {
                (drain.was_undone, drain.load) = (true, ANY_LOAD);
                drain.took_room_in = cluster.machine_of(&node.name).map(|x| digest(&x.group));
            }
        }
    }

    /// When a drain ended that evicted the pod's predecessor, if one did.
    pub(crate) fn moved_at(&self, cluster: &Cluster, pod: &PodRow) -> Option<i64> {
        let made = pod.created_unix_ms;
        // Creation times are rounded down to a second.
        let during = (self.drains.iter())
            .filter(|x| x.began_at < made.saturating_add(1000) && Some(made) <= x.ended_at);
        let mut own =
            during.filter(|x| cluster.shape(pod.shape).is_some_and(|s| x.had_pods_like(s)));
        own.next_back()?.ended_at
    }

    /// Whether drained pods have lately taken a buffer's room, against the forecast.
    pub(crate) fn has_lost_room(&self) -> bool {
        (self.drains.iter()).any(|drain| drain.was_undone && drain.load == ANY_LOAD)
    }
}

/// The removals of one replacement are one drain, so that one mistake is not counted twice.
fn key_of(operation: &Operation) -> u64 {
    match operation.replacement.as_str() {
        "" => digest(&operation.id),
        replacement => digest(replacement),
    }
}

fn owners_of(cluster: &Cluster, shapes: &[u64]) -> Vec<u64> {
    let owner = |shape: &Shape| match shape.workload() {
        "" => shape.id,
        workload => digest(workload),
    };
    let shapes = shapes.iter().filter_map(|id| cluster.shape(*id));
    let owners = BTreeSet::from_iter(shapes.map(owner));
    owners.into_iter().take(MOST_SHAPES).collect()
}

impl Drain {
    fn had_pods_like(&self, shape: &Shape) -> bool {
        let had = |owner: u64| self.owners.binary_search(&owner).is_ok();
        had(shape.id) || had(digest(shape.workload()))
    }

    /// A node that has a successor of one of its pods, and that would take one of these.
    fn room_taken<'a>(&self, cluster: &'a Cluster, spares: &[&Shape]) -> Option<&'a Node> {
        // Creation times are rounded down to a second.
        let is_new = |pod: &&PodRow| pod.created_unix_ms.saturating_add(1000) > self.began_at;
        let shapes = cluster.unsorted_shapes().filter(|x| self.had_pods_like(x));
        let shapes = shapes.map(|shape| shape.id).collect();
        let successors = cluster.pods_of(&shapes).filter(is_new);
        let mut homes = successors.filter_map(|pod| cluster.nodes().get(pod.node()));
        homes.find(|node| spares.iter().any(|x| Site::of(node).admits(x).is_ok()))
    }

    /// Whether a pod of one of these shapes could go where the drain's pods took a buffer's room.
    fn could_recur(&self, cluster: &Cluster, shapes: &[u64]) -> bool {
        let mut groups = cluster.groups().keys();
        let Some(group) = groups.find(|id| Some(digest(id)) == self.took_room_in) else {
            return true;
        };
        let mut nodes = cluster.members(group).filter_map(|x| cluster.node_of(x));
        nodes
            .find(|node| node.ready && !node.is_closed())
            .is_some_and(|node| {
                let mut shapes = shapes.iter().filter_map(|id| cluster.shape(*id));
                shapes.any(|shape| Site::of(node).admits(shape).is_ok())
            })
    }

    fn forgotten_at(&self) -> i64 {
        self.began_at.saturating_add(MEMORY_MS)
    }
}

/// The drains that were undone while the cluster had no more pods than now.
pub(crate) struct UndoneDrains(Vec<Drain>);

impl UndoneDrains {
    pub(crate) fn new(cluster: &Cluster, memory: &Memory) -> Self {
        let pods = LazyCell::new(|| workload_pods(cluster));
        let applies = |drain: &&Drain| drain.was_undone && drain.cluster_pods <= *pods;
        Self(memory.drains.iter().filter(applies).cloned().collect())
    }

    /// One purchase may be chance, such as a node that failed meanwhile, so it takes two to keep the
    /// node. A drain that stopped for lack of room has named its cause, and one is enough.
    pub(crate) fn veto(&self, cluster: &Cluster, node: &str) -> Result<(), Veto> {
        let load = LazyCell::new(|| load_of(cluster, node));
        let alike = self.0.iter().filter(|drain| match drain.load {
            ANY_LOAD => drain.could_recur(cluster, &load.1),
            own => own == load.0,
        });
        let mut ends: Vec<i64> = alike.clone().map(Drain::forgotten_at).collect();
        ends.sort_unstable();
        let stopped = alike.clone().filter(|drain| drain.found_no_room);
        let took_room = alike.clone().any(|drain| drain.load == ANY_LOAD);
        // Its moves now leave a margin, and must be free to win back what was bought.
        let may_win_back = took_room && cluster.scale_down_policy().consolidate;
        let (until, what) = match (stopped.map(Drain::forgotten_at).max(), &ends[..]) {
            (Some(until), _) => (
                until,
                "the drain of a node with such pods stopped, because one found no room",
            ),
            (None, [.., until, _, _]) if may_win_back => (
                *until,
                "three times the scheduler put drained pods in the room of a CapacityBuffer, and a node was added",
            ),
            (None, _) if may_win_back => return Ok(()),
            (None, [.., until, _]) if took_room => (
                *until,
                "twice the scheduler put drained pods in the room of a CapacityBuffer, and a node was added",
            ),
            (None, [.., until, _]) => (
                *until,
                "twice a node with such pods was drained, and the scheduler left one pending until a node was added",
            ),
            _ => return Ok(()),
        };
        let message = format!("its pods may fit elsewhere, but {what}");
        let remedy = "It is judged again sooner if the cluster has fewer pods.";
        let reason = Reason::new(ReasonCode::NoRoomElsewhere, message).with_remedy(remedy);
        Err(reason.until(until).into())
    }
}

/// A digest of what a node runs, and the sorted shapes in it.
pub(crate) fn load_of(cluster: &Cluster, node: &str) -> (u64, Vec<u64>) {
    let pods = cluster.pods_on(node);
    let pods = pods.filter(|pod| !belongs_to_node(cluster, pod));
    let mut shapes: Vec<u64> = pods.map(|pod| pod.shape).collect();
    shapes.sort_unstable();
    let bytes: Vec<u8> = shapes.iter().flat_map(|id| id.to_le_bytes()).collect();
    shapes.dedup();
    shapes.truncate(MOST_SHAPES);
    (digest(bytes), shapes)
}

/// A surge's second pod is no new demand.
fn workload_pods(cluster: &Cluster) -> u64 {
    let counts = |pod: &&PodRow| pod.gone_by_unix_ms().is_none() && !belongs_to_node(cluster, pod);
    let shapes = cluster
        .unsorted_shapes()
        .filter(|shape| !is_a_nodes_own(shape));
    let homes = shapes.flat_map(|shape| cluster.homes_of(shape.id));
    let all = homes.map(|(_, count)| count.live as u64).sum::<u64>()
        + cluster.unbound_pods().filter(counts).count() as u64;
    let surged = cluster.single_replicas().values().filter(|x| x.surged);
    all.saturating_sub(surged.count() as u64)
}
