//! Finishing or undoing what an earlier leader left in flight.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Group, Machine, Operation, Phase, PodState};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::confirm::confirm;
use super::{Stop, removal, replicas};
use crate::api::live::Live;
use crate::term::Term;

/// How long an inherited removal waits for its group and the snapshot, before it is undone.
const PATIENCE: Duration = Duration::from_secs(10);
/// A removal that began longer ago is for the engine to judge anew.
const MOST_AGE_MS: i64 = 15 * 60_000;

/// Takes over one group's operations that had reached a mark or a replica write. A removal whose
/// decrement landed is seen to its end, and one that had not come to the write is taken up. Any other
/// may have landed and been put back, so it is undone.
/// `settled` is dropped at the end.
pub(crate) async fn inherit(
    term: Arc<Term>,
    group: Group,
    operations: Vec<Operation>,
    settled: oneshot::Sender<()>,
) {
    let _lock = term.lock_group(&group.id).await;
    let ids: Vec<String> = operations
        .iter()
        .map(|operation| operation.id.clone())
        .collect();
    let stopped = || Err(Stop::leader_stopped("its leader stopped"));

    let mut replicas = None;
    for operation in operations.iter().filter(|operation| operation.to.is_some()) {
        let precondition = term.book.lock().preconditions.get(&operation.id).cloned();
        let live = replicas::settle(&term, &ids, &group, precondition.as_deref()).await;
        replicas = live.and_then(|live| live.replicas());
    }
    let (resizes, removals): (Vec<_>, Vec<_>) = operations
        .iter()
        .partition(|operation| operation.machine.is_empty());
    for resize in resizes {
        let landed = resize.from.is_some() && resize.to == replicas;
        term.finish(&resize.id, if landed { Ok(()) } else { stopped() })
            .await;
    }
    if removals.is_empty() {
        return;
    }

    let mut backoff = term.api.backoff();
    let members = loop {
        match term.api.members(&group).await {
            Ok(members) => break members.machines,
            Err(_) => backoff.pause().await,
        }
    };
    let machine = |operation: &&Operation| {
        let live = members
            .iter()
            .find(|machine| machine.id == operation.machine)
            .cloned();
        live.unwrap_or_else(|| Machine {
            id: operation.machine.clone(),
            ..Machine::default()
        })
    };
    let machines: Vec<Machine> = removals.iter().map(machine).collect();
    let confirmed = confirm(&term, &ids, &group, &machines).await;
    for (operation, gone) in removals.into_iter().zip(confirmed.gone) {
        if !gone && operation.to.is_none() {
            let id = std::slice::from_ref(&operation.id);
            term.book.lock().set_phase(id, Phase::Draining);
            term.spawn(take_up(term.clone(), operation.clone()));
            continue;
        }
        if !gone {
            removal::reopen(&term, &operation.node).await;
        }
        term.finish(&operation.id, if gone { Ok(()) } else { stopped() })
            .await;
    }
    drop(settled);
}

/// Goes on with a removal that is in the book and has no mark, if it is still right, or else undoes it.
pub(crate) async fn take_up(term: Arc<Term>, operation: Operation) {
    let restart = async {
        term.has_caught_up.cancelled().await;
        let _lock = term.lock_group(&operation.group).await;
        while term.not_current().is_some() {
            sleep(Duration::from_millis(50)).await;
        }
        let now = term.shared().now();
        let is_due = is_still_due(&term.shared().view.cluster(), &operation, now);
        is_due && term.readmit(&operation)
    };
    if timeout(PATIENCE, restart).await != Ok(true) {
        removal::reopen(&term, &operation.node).await;
        let stopped = Stop::leader_stopped("its leader stopped");
        term.finish(&operation.id, Err(stopped)).await;
    }
}

/// What the guard does not ask: the node has stayed closed, and no new pod has found no room since.
fn is_still_due(cluster: &Cluster, operation: &Operation, now: i64) -> bool {
    let began = operation.started_unix_ms;
    let node = cluster.nodes().get(&operation.node);
    let mut waiting = (cluster.unbound_pods()).filter(|pod| pod.state() == PodState::Unschedulable);
    now.saturating_sub(began) < MOST_AGE_MS
        && node.is_some_and(|node| node.claimed)
        && waiting.all(|pod| pod.created_unix_ms < began.saturating_sub(1000))
}
