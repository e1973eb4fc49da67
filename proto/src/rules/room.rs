//! Whether the pods of a replacement's old nodes fit on the nodes that really are there.
//!
//! It knows resources, devices, node selectors, taints and the zones of volumes. Rules between pods are for
//! the engine to check.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::forecast::{Choice, Destination, Room, forecast};
use super::{
    Allocator, Fate, Veto, fate, is_expendable, is_ready, sort_in_a_turn, sort_into_turns,
    stands_in, yields_to_an_evicted_pod,
};
use crate::contract::v1::{Node, Reason, ReasonCode, Shape, TaintEffect};
use crate::snapshot::{Cluster, PodRow};

/// The check runs before each eviction. These are tried first, which mostly saves reading every pod.
const NEWEST: usize = 64;

/// The pods of these nodes that need a new home, in the order of their eviction.
pub fn pods_to_move<'a>(
    cluster: &'a Cluster,
    nodes: &[&str],
    now: i64,
) -> Result<Vec<(&'a PodRow, &'a Shape)>, Veto> {
    let mut pods = Vec::new();
    for node in nodes {
        // One that is shutting down needs no home, however long it takes: it may be one of ours.
        for pod in cluster
            .pods_on(node)
            .filter(|pod| pod.gone_by_unix_ms().is_none())
        {
            let is_evicted = fate(cluster, pod, now)? == Fate::Evicted;
            pods.extend(
                cluster
                    .shape(pod.shape)
                    .filter(|_| is_evicted)
                    .map(|shape| (pod, shape)),
            );
        }
    }
    pods.retain(|(_, shape)| !is_expendable(cluster, shape));
    sort_in_a_turn(cluster, &mut pods, |x| *x);
    sort_into_turns(cluster, &mut pods, |&(pod, shape)| {
        (pod.node(), shape.is_dear_to_restart())
    });
    Ok(pods)
}

/// Checks that the pods fit together on nodes other than `old`, as the scheduler would place them
/// or as a person would.
pub fn check_room(cluster: &Cluster, old: &[&str], pods: &[(&PodRow, &Shape)]) -> Result<(), Veto> {
    check(cluster, old, pods, &[Choice::Scheduler, Choice::Fullest])
}

/// As [`check_room`], but only the scheduler's way counts.
pub fn check_schedulers_room(
    cluster: &Cluster,
    old: &[&str],
    pods: &[(&PodRow, &Shape)],
) -> Result<(), Veto> {
    check(cluster, old, pods, &[Choice::Scheduler])
}

fn check(
    cluster: &Cluster,
    old: &[&str],
    pods: &[(&PodRow, &Shape)],
    choices: &[Choice],
) -> Result<(), Veto> {
    let takes_pods = |node: &&Node| {
        let is_going = cluster.machine_of(&node.name).is_some_and(|x| x.deleting);
        is_ready(cluster.health_policy(), node)
            && !(node.cordoned || node.deleting || node.terminating || is_going)
            && !old.contains(&node.name.as_str())
    };
    let mut nodes: Vec<&Node> = cluster.nodes().values().filter(takes_pods).collect();
    nodes.sort_by_key(|node| Reverse(node.created_unix_ms));
    match nodes.get(..NEWEST) {
        Some(newest) if fit(cluster, newest, pods, choices).is_ok() => Ok(()),
        _ => fit(cluster, &nodes, pods, choices),
    }
}

fn fit<'a>(
    cluster: &'a Cluster,
    nodes: &[&'a Node],
    pods: &[(&PodRow, &'a Shape)],
    choices: &[Choice],
) -> Result<(), Veto> {
    let (destinations, free): (Vec<_>, Vec<_>) = nodes.iter().map(|x| survey(cluster, x)).unzip();
    let destinations: Vec<&Destination> = destinations.iter().collect();
    let mut stuck = 0;
    for &choice in choices {
        let mut taken: BTreeMap<(usize, &str), i64> = BTreeMap::new();
        let mut devices = Allocator::new(cluster);
        let take = |pod: usize, place: usize| {
            let (shape, node) = (pods[pod].1, nodes[place]);
            let requests = shape.requests_after_a_move();
            let has = |(name, amount): (&str, i64)| {
                let free = free[place].get(name).map_or(0, |x| x.for_pod(shape));
                let taken = taken.get(&(place, name)).copied().unwrap_or(0);
                amount <= free.saturating_sub(taken).max(0) || stands_in(shape, node, name)
            };
            let fits = admits(node, shape)
                && needs(requests).all(has)
                && (shape.claims.is_empty()
                    || (devices.find(shape, (place, node), &mut 0))
                        .map(|x| devices.take(x))
                        .is_ok());
            for (name, amount) in needs(requests).filter(|_| fits) {
                *taken.entry((place, name)).or_default() += amount.max(0);
            }
            fits
        };
        let requests = pods.iter().map(|(pod, shape)| (pod.shape, room_for(shape)));
        match forecast(requests, &destinations, choice, take) {
            Ok(()) => return Ok(()),
            Err(index) => stuck = index,
        }
    }
    let id = &pods[stuck].0.id;
    let message = format!("pod {id} fits on no other node that stays");
    Err(Reason::new(ReasonCode::NoRoomElsewhere, message)
        .with_name("pod", id)
        .into())
}

fn admits(node: &Node, shape: &Shape) -> bool {
    let mut hard = node.taints.iter().filter(|taint| taint.is_hard());
    // Until all its pods have gone, a shared claim keeps each successor on the old node.
    !shape.shares_devices()
        && shape.selects(node)
        && shape.reaches_its_volumes_from(node)
        && shape.feature_missing_on(node).is_none()
        && hard.all(|x| shape.tolerates(&x.key, &x.value, x.effect()))
}

/// What the successor of such a pod needs.
pub(super) fn room_for(shape: &Shape) -> Room {
    let requests = shape.requests_after_a_move();
    let amount = |name: &str| requests.get(name).map_or(0, |x| (*x).max(0));
    [amount("cpu"), amount("memory"), 1]
}

fn needs(requests: &BTreeMap<String, i64>) -> impl Iterator<Item = (&str, i64)> {
    let requests = requests.iter().map(|(name, x)| (name.as_str(), *x));
    requests.chain([("pods", 1)])
}

pub(super) fn as_destination(cluster: &Cluster, node: &Node) -> Destination {
    survey(cluster, node).0
}

/// Of one resource, on one node.
struct Free {
    /// Once the expendable pods have yielded.
    at_most: i64,
    expendable: i64,
}

impl Free {
    fn for_pod(&self, shape: &Shape) -> i64 {
        match shape.never_preempts {
            true => self.at_most.saturating_sub(self.expendable),
            false => self.at_most,
        }
    }
}

/// The node as a destination, and what it has free of every resource.
fn survey<'a>(cluster: &'a Cluster, node: &'a Node) -> (Destination, BTreeMap<&'a str, Free>) {
    let mut free: BTreeMap<&str, Free> = (node.allocatable.iter())
        .map(|(name, &at_most)| {
            (
                name.as_str(),
                Free {
                    at_most,
                    expendable: 0,
                },
            )
        })
        .collect();
    let amount = |free: &BTreeMap<&str, Free>, name: &str| free.get(name).map_or(0, |x| x.at_most);
    let size = ["cpu", "memory"].map(|name| amount(&free, name).max(1) as f64);
    let shapes = cluster.pods_on(&node.name).map(|pod| pod.shape);
    // Pods of one controller have like names, and so follow each other.
    for run in Vec::from_iter(shapes).chunk_by(u64::eq) {
        let Some(shape) = cluster.shape(run[0]) else {
            continue;
        };
        let yields = yields_to_an_evicted_pod(cluster, shape);
        for (name, request) in needs(&shape.requests) {
            let held = request.saturating_mul(run.len() as i64);
            match free.get_mut(name) {
                Some(free) if yields => free.expendable = free.expendable.saturating_add(held),
                Some(free) => free.at_most = free.at_most.saturating_sub(held),
                None => {}
            }
        }
    }
    let room = ["cpu", "memory", "pods"].map(|name| amount(&free, name));
    (Destination::new(cluster, node, size, room), free)
}

impl Destination {
    pub fn new(cluster: &Cluster, node: &Node, size: [f64; 2], free: Room) -> Self {
        let mut shapes = FxHashMap::default();
        for pod in cluster
            .pods_on(&node.name)
            .filter(|x| x.gone_by_unix_ms().is_none())
        {
            *shapes.entry(pod.shape).or_default() += 1;
        }
        let is_shunned = (node.taints.iter()).any(|x| x.effect() == TaintEffect::PreferNoSchedule);
        Self {
            scoring: cluster.policy().scoring(),
            size,
            free,
            is_shunned,
            shapes,
        }
    }
}
