//! Gives the pods of steered nodes a low deletion cost, so that a ReplicaSet which shrinks deletes
//! them first, and takes it off any other pod. Like the sweep, it finds its work in the snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use plimsoll_proto::keys::{self, DELETION_COST, OUR_DELETION_COST};
use plimsoll_proto::rules::namespace_of;
use plimsoll_proto::v1::DeletionCost;
use plimsoll_proto::words::short_name;
use plimsoll_proto::{Cluster, PodRow};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::sweep::Wishes;
use crate::api::{Fault, Object};
use crate::observe::{Notice, Trouble};
use crate::state::Term;

const LOOK_PERIOD: Duration = Duration::from_millis(250);
/// Each write keeps its place for `REST`, so there are at most 20 a second.
const MOST_AT_ONCE: usize = 40;
const REST: Duration = Duration::from_secs(2);
/// A namespace whose webhook hangs must leave places for the others.
const MOST_IN_A_NAMESPACE: usize = 20;
/// After a refusal, nothing is written in that namespace for this long.
const AFTER_REFUSAL: Duration = Duration::from_secs(60);

/// A pod's id, and whether it is to have our cost.
pub(crate) type Change = (String, bool);

/// What must be written, for these steered nodes.
pub(crate) fn changes(cluster: &Cluster, steered: &BTreeSet<String>) -> Vec<Change> {
    let is_on = cluster.scale_down_policy().steer;
    let (ours, others): (Vec<_>, Vec<_>) =
        (cluster.pods_with_a_cost()).partition(|pod| pod.deletion_cost() == DeletionCost::Plimsoll);
    // Our cost on one pod would overrule another's on its sibling.
    let ranked = others.iter().filter_map(|pod| cluster.shape(pod.shape));
    let mut is_steerable = BTreeMap::from_iter(ranked.map(|shape| (shape.workload(), false)));
    let mut is_wanted = |pod: &PodRow| {
        let shape = cluster.shape(pod.shape);
        let shape = shape.filter(|x| x.controller.starts_with("ReplicaSet/"));
        shape
            .filter(|_| is_on && steered.contains(pod.node()))
            .is_some_and(|shape| {
                *(is_steerable.entry(shape.workload()))
                    .or_insert_with(|| has_several_pods(cluster, shape.workload()))
            })
    };
    let there = steered
        .iter()
        .filter(|_| is_on)
        .flat_map(|x| cluster.pods_on(x));
    let bare = there.filter(|pod| pod.deletion_cost() == DeletionCost::Unspecified);
    let pods = bare.chain(ours);
    let change = |pod: &PodRow| {
        let (has, wanted) = (
            pod.deletion_cost() == DeletionCost::Plimsoll,
            is_wanted(pod),
        );
        (has != wanted).then(|| (pod.id.clone(), wanted))
    };
    // A write to a pod that is going, or is about to be evicted, would be wasted.
    let stays = |pod: &&PodRow| {
        let node = cluster.nodes().get(pod.node());
        pod.gone_by_unix_ms().is_none() && !node.is_some_and(|x| x.claimed && x.is_closed())
    };
    pods.filter(stays).filter_map(change).collect()
}

fn has_several_pods(cluster: &Cluster, workload: &str) -> bool {
    let shapes = cluster.shapes_of(workload).iter().copied().collect();
    cluster.pods_of(&shapes).nth(1).is_some()
}

pub(crate) async fn keep_written(term: &Term, mut wishes: watch::Receiver<Wishes>) -> Infallible {
    let mut news = term.process.view.news();
    let (mut running, mut busy) = (FuturesUnordered::new(), BTreeSet::new());
    // By namespace: when its rest ends.
    let mut resting: BTreeMap<String, Instant> = BTreeMap::new();
    let mut next_look = Some(Instant::now());
    loop {
        let rest_ends = resting.values().min().copied();
        let wait = tokio::select! {
            biased;
            Some((pod, written)) = running.next() => {
                let (pod, written): (String, Result<(), Fault>) = (pod, written);
                if let Err(fault) = written {
                    resting.insert(namespace_of(&pod).into(), Instant::now() + AFTER_REFUSAL);
                    term.process.observer.set_problem(Trouble::DeletionCosts, fault);
                }
                busy.remove(&pod);
                LOOK_PERIOD
            }
            () = sleep_until(next_look.unwrap_or_else(Instant::now)), if next_look.is_some() => {
                let due = match &*wishes.borrow_and_update() {
                    Some(wishes) => changes(&term.process.view.cluster(), &wishes.steered),
                    None => Vec::new(),
                };
                if due.is_empty() {
                    term.process.observer.clear_problem(Trouble::DeletionCosts);
                }
                for change in in_turn(due, &busy, &resting) {
                    busy.insert(change.0.clone());
                    running.push(write(term, change));
                }
                next_look = None;
                continue;
            }
            () = sleep_until(rest_ends.unwrap_or_else(Instant::now)), if rest_ends.is_some() => {
                resting.retain(|_, end| *end > Instant::now());
                Duration::ZERO
            }
            Ok(()) = wishes.changed() => LOOK_PERIOD,
            // While a look is due, news would only wake this task.
            _ = news.changed(), if next_look.is_none() => term.process.view.patience_by_size(LOOK_PERIOD),
        };
        let at = Instant::now() + wait;
        next_look = Some(next_look.map_or(at, |due| due.min(at)));
    }
}

/// The changes that start now. The namespaces take turns.
fn in_turn(
    due: Vec<Change>,
    busy: &BTreeSet<String>,
    resting: &BTreeMap<String, Instant>,
) -> Vec<Change> {
    let mut places: BTreeMap<&str, usize> = BTreeMap::new();
    let mut turn = |pod| {
        let taken = places.entry(namespace_of(pod)).or_default();
        *taken += 1;
        *taken
    };
    busy.iter().for_each(|pod| _ = turn(pod));
    let is_free = |pod: &String| !busy.contains(pod) && !resting.contains_key(namespace_of(pod));
    let free = due.iter().filter(|(pod, _)| is_free(pod));
    let mut turns = Vec::from_iter(free.map(|change| (turn(&change.0), change)));
    turns.retain(|(turn, _)| *turn <= MOST_IN_A_NAMESPACE);
    turns.sort_unstable();
    let first = turns.into_iter().take(MOST_AT_ONCE - busy.len());
    first.map(|(_, change)| change.clone()).collect()
}

async fn write(term: &Term, (pod, wanted): Change) -> (String, Result<(), Fault>) {
    let change = |live: &Object| {
        let value = live
            .metadata
            .annotations
            .as_ref()
            .and_then(|x| x.get(DELETION_COST));
        let cost = match (keys::deletion_cost(value.map(String::as_str)), wanted) {
            (DeletionCost::Unspecified, true) => Some(OUR_DELETION_COST),
            (DeletionCost::Plimsoll, false) => None,
            _ => return None,
        };
        term.process.observer.tell(Notice::DeletionCostWritten);
        Some(json!({"metadata": {"annotations": {DELETION_COST: cost}}}))
    };
    let pods = term.api.pods(Some(namespace_of(&pod)));
    let written = term.api.edit(&pods, short_name(&pod), change).await;
    // The snapshot may go on showing the pod as it was.
    sleep(REST).await;
    (pod, written.map(drop))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_with_many_changes_leaves_places_for_the_others() {
        let pods = |namespace: &'static str, count| {
            (0..count).map(move |n| (format!("{namespace}/{n}"), true))
        };
        let due = Vec::from_iter(pods("a", 500).chain(pods("refused", 5)).chain(pods("z", 3)));
        let busy = pods("a", 15).map(|(pod, _)| pod).collect();
        let started = in_turn(due, &busy, &[("refused".into(), Instant::now())].into());
        let namespaces = String::from_iter(started.iter().map(|(pod, _)| namespace_of(pod)));
        assert_eq!(namespaces, "zzzaaaaa");
    }
}
