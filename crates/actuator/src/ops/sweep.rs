//! Undoes taints, cordons, marks and surges that belong to no operation, and keeps the soft taints current.
//! It finds its work in the snapshot, so it needs neither the journal nor the engine.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use plimsoll_proto::Cluster;
use plimsoll_proto::keys::CANDIDATE_TAINT;
use plimsoll_proto::v1::{DeleteMark, Group, Machine, Node, Operation};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::retiring::{self, Closing, Retiring};
use super::{Executor, Job, surge, taints};
use crate::api::{Cause, Fault, Object};
use crate::observe::{Notice, Trouble};
use crate::state::Stop;

const LOOK_PERIOD: Duration = Duration::from_millis(250);
/// The snapshot may go on showing what was just done, and a chore that failed must not spin.
const REST: Duration = Duration::from_secs(2);
const MOST_AT_ONCE: usize = 100;

/// The nodes that new pods should avoid, by their names.
#[derive(Default, PartialEq)]
pub(crate) struct Shunned {
    pub unneeded: BTreeSet<String>,
    pub steered: BTreeSet<String>,
    pub retiring: Retiring,
}

impl Shunned {
    pub(crate) fn for_a_clean_up() -> Self {
        let mut nothing = Self::default();
        nothing.retiring.withdraws_orders = true;
        nothing
    }
}

/// `None` until the engine has said, or cannot say.
pub(crate) type Wishes = Option<Shunned>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Chore {
    /// Unmark a Machine, and then reopen its node. Either name may be empty.
    Release {
        machine: String,
        node: String,
    },
    SoftTaint {
        node: String,
        wanted: bool,
    },
    Retire {
        node: String,
        closing: Closing,
    },
    /// Lower a Deployment that a surge has left at two.
    PutBack {
        deployment: String,
    },
}

/// Marks, taints, cordons and surges that no operation accounts for. Cluster Autoscaler's count only in
/// autoscaled groups: another instance of it may be running the rest.
pub(crate) fn leftovers(cluster: &Cluster, operations: &[Operation]) -> Vec<Chore> {
    let is_autoscaled = |machine: &Machine| {
        cluster
            .group_of(machine)
            .is_some_and(|group| group.bounds.is_some())
    };
    let is_free =
        |machine: &Machine| !machine.deleting && operations.iter().all(|x| x.machine != machine.id);
    let mut chores = BTreeSet::new();
    for machine in cluster.machines().values() {
        let is_ours_to_clear = |mark| match mark {
            DeleteMark::Plimsoll => home_of(cluster, machine).is_some(),
            DeleteMark::ClusterAutoscaler => is_autoscaled(machine),
            _ => false,
        };
        let marks = [machine.mark(), machine.outweighed_mark()];
        if marks.into_iter().any(is_ours_to_clear) && is_free(machine) {
            chores.insert(Chore::Release {
                machine: machine.id.clone(),
                node: machine.node.clone(),
            });
        }
    }
    for node in cluster
        .nodes()
        .values()
        .filter(|node| node.is_closed() && !node.updating && !node.deleting)
    {
        let machine = cluster.machine_of(&node.name);
        if (node.claimed || machine.is_some_and(is_autoscaled)) && machine.is_none_or(is_free) {
            let machine = machine
                .map(|machine| machine.id.clone())
                .unwrap_or_default();
            chores.insert(Chore::Release {
                machine,
                node: node.name.clone(),
            });
        }
    }
    for single in cluster.single_replicas().values().filter(|x| x.surged) {
        let pods = operations.iter().flat_map(|x| cluster.pods_on(&x.node));
        let mut facts = pods.filter_map(|pod| cluster.shape(pod.shape)?.drain.as_ref());
        if !facts.any(|x| x.deployment == single.id) {
            chores.insert(Chore::PutBack {
                deployment: single.id.clone(),
            });
        }
    }
    chores.into_iter().collect()
}

/// A group through whose API the Machine can be reached: its own, or one beside it if it has left that.
fn home_of<'a>(cluster: &'a Cluster, machine: &Machine) -> Option<&'a Group> {
    let namespace = machine.id.split('/').next();
    let beside = || {
        cluster
            .groups()
            .values()
            .find(|x| Some(&*x.namespace) == namespace)
    };
    cluster.group_of(machine).or_else(beside)
}

pub(crate) fn soft_taints(cluster: &Cluster, shunned: &Shunned) -> Vec<Chore> {
    let enabled = cluster.scale_down_policy().max_bulk_soft_taints > 0;
    let chore = |node: &Node| {
        let (has, listed) = (
            node.has_taint(CANDIDATE_TAINT),
            enabled
                && (shunned.unneeded.contains(&node.name) || shunned.steered.contains(&node.name)),
        );
        if !(has || listed) {
            return None;
        }
        let group = cluster
            .machine_of(&node.name)
            .and_then(|machine| cluster.group_of(machine));
        let is_autoscaled = group.is_some_and(|group| group.bounds.is_some());
        // Such a node is about to go, or to be reopened.
        if node.is_closed() && (node.claimed || is_autoscaled) {
            return None;
        }
        let wanted = listed && is_autoscaled;
        (wanted != has).then(|| Chore::SoftTaint {
            node: node.name.clone(),
            wanted,
        })
    };
    cluster.nodes().values().filter_map(chore).collect()
}

pub(crate) async fn keep_swept(
    executor: &Executor,
    mut wishes: watch::Receiver<Wishes>,
) -> Infallible {
    let term = &executor.term;
    let (mut news, mut endings) = (term.process.view.news(), term.endings.subscribe());
    let (mut running, mut busy) = (FuturesUnordered::new(), BTreeSet::new());
    let mut next_look = Some(Instant::now());
    let mut structural_changes = news.borrow().structural_changes;
    loop {
        // Pods matter only to a surge, which is looked at again when its operation ends.
        let is_roused = async {
            let _ = news
                .wait_for(|news| news.structural_changes != structural_changes)
                .await;
        };
        tokio::select! {
            biased;
            Some(chore) = running.next() => drop(busy.remove(&chore)),
            () = sleep_until(next_look.unwrap_or_else(Instant::now)), if next_look.is_some() => {
                let wishes = wishes.borrow_and_update();
                for chore in term.with_state(|x, cluster| due(cluster, &x.operations, &wishes, &busy)) {
                    busy.insert(chore.clone());
                    running.push(run(executor, chore));
                }
                next_look = None;
                continue;
            }
            () = is_roused => {}
            _ = endings.changed() => {}
            Ok(()) = wishes.changed() => {}
        }
        structural_changes = news.borrow().structural_changes;
        next_look.get_or_insert_with(|| Instant::now() + LOOK_PERIOD);
    }
}

fn due(
    cluster: &Cluster,
    operations: &[Operation],
    wishes: &Wishes,
    busy: &BTreeSet<Chore>,
) -> Vec<Chore> {
    let is_new = |chore: &Chore| !busy.contains(chore);
    let soft = wishes
        .as_ref()
        .map(|shunned| soft_taints(cluster, shunned))
        .unwrap_or_default();
    let bulk = match usize::try_from(cluster.scale_down_policy().max_bulk_soft_taints) {
        Ok(bulk) if bulk > 0 => bulk,
        _ => MOST_AT_ONCE,
    };
    let closings = retiring::changes(cluster, wishes.as_ref().map(|x| &x.retiring));
    let closings = closings
        .into_iter()
        .map(|(node, closing)| Chore::Retire { node, closing });
    let hard = leftovers(cluster, operations)
        .into_iter()
        .chain(closings)
        .filter(is_new);
    hard.chain(soft.into_iter().filter(is_new).take(bulk))
        .take(MOST_AT_ONCE.saturating_sub(busy.len()))
        .collect()
}

async fn run(executor: &Executor, chore: Chore) -> Chore {
    let term = &executor.term;
    let done = match &chore {
        Chore::Release { machine, node } => release(executor, machine, node).await,
        Chore::Retire { node, closing } => {
            let change = |live: &Object| closing.patch(live, term.process.now());
            term.api
                .edit(&term.api.nodes(), node, change)
                .await
                .map(drop)
        }
        Chore::PutBack { deployment } => surge::put_back(term, deployment).await,
        Chore::SoftTaint { node, wanted } => {
            let change = |live: &Object| taints::soft_taint(live, *wanted, term.process.now());
            term.api
                .edit(&term.api.nodes(), node, change)
                .await
                .map(drop)
        }
    };
    match done {
        Ok(()) => term.process.observer.clear_problem(Trouble::Sweep),
        Err(fault) => term.process.observer.set_problem(Trouble::Sweep, fault),
    }
    sleep(REST).await;
    chore
}

async fn release(executor: &Executor, machine: &str, node: &str) -> Result<(), Fault> {
    let term = &executor.term;
    let found = {
        let cluster = term.process.view.cluster();
        cluster
            .machines()
            .get(machine)
            .and_then(|machine| Some((machine.clone(), home_of(&cluster, machine)?.clone())))
    };
    if let Some((machine, group)) = found.filter(|(machine, _)| !machine.uid.is_empty()) {
        // A leader closes a node, sends the mark, and dies with its journal. If we only reopened the
        // node, that mark could land later, and send the next decrement to a node that has pods again.
        let live = match node {
            "" => None,
            node => term.api.get(&term.api.nodes(), node).await?,
        };
        let may_get_a_mark = live.is_some_and(|live| taints::state(&live).claimed);
        match executor
            .ask(group, Job::Release(machine, may_get_a_mark))
            .await
        {
            Ok(()) => {}
            Err(Stop::Failed(why)) => return Err(Fault::new(Cause::Later, why)),
            Err(_) => return Ok(()),
        }
    }
    if node.is_empty() {
        return Ok(());
    }
    let was_closed = AtomicBool::new(false);
    let reopen = |live: &Object| {
        let patch =
            taints::reopen(live).filter(|_| !term.with_in_flight(|x| x.is_removing_node(node)))?;
        tracing::info!(node, "lifting a leftover taint");
        was_closed.store(true, Ordering::Relaxed);
        Some(patch)
    };
    let edited = term.api.edit(&term.api.nodes(), node, reopen).await;
    if was_closed.into_inner() {
        let node = node.into();
        term.process
            .observer
            .tell(match edited.as_ref().map_err(Fault::to_string) {
                Ok(_) => Notice::Swept { node },
                Err(fault) => Notice::SweepFailed { node, fault },
            });
    }
    edited.map(drop)
}
