//! Going on with a removal that an earlier leader began.

use std::time::Duration;

use opentelemetry::context::FutureExt;
use plimsoll_proto::v1::{Operation, PodState, Removal};
use plimsoll_proto::{Cluster, Step};
use tokio::time::{sleep, timeout};

use super::admit::{PlanSource, start};
use crate::guard;
use crate::observe::trace;
use crate::ops::{Executor, reopen};
use crate::state::{InFlight, Stop, Term};

/// How long an inherited removal waits for its group and the snapshot, before it is undone.
const PATIENCE: Duration = Duration::from_secs(10);
/// A removal that began longer ago is for the engine to judge anew.
const MOST_AGE_MS: i64 = 15 * 60_000;

/// Goes on with a removal that was inherited and has no mark, if it is still right, or else undoes it.
pub(crate) async fn take_up(executor: Executor, operation: Operation) {
    let term = &executor.term;
    let restart = async {
        term.has_caught_up.cancelled().await;
        while executor.is_changing(&operation.group) || term.not_current().is_some() {
            sleep(Duration::from_millis(50)).await;
        }
        term.with_state(|in_flight, cluster| readmit(&executor, in_flight, cluster, &operation))
    };
    if timeout(PATIENCE, restart).await != Ok(true) {
        reopen(term, &operation.node).await;
        give_up(term, &operation).await;
    }
}

/// Ends an inherited operation that has left nothing to undo.
pub(crate) async fn give_up(term: &Term, operation: &Operation) {
    let stopped = Err(Stop::leader_stopped("its leader stopped"));
    let context = trace::given_up(&term.process.observer, operation);
    term.finish(&operation.id, stopped)
        .with_context(context)
        .await;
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

/// Puts an inherited removal to the guard, and carries it on if it passes. It keeps its id, and
/// gets a new stamp: writing that on the node fences whatever the earlier leader still has on the wire.
fn readmit(
    executor: &Executor,
    in_flight: &mut InFlight,
    cluster: &Cluster,
    inherited: &Operation,
) -> bool {
    let (term, now) = (&executor.term, executor.term.process.now());
    // A replacement starts its removals anew, since they evict together.
    let is_replaced = (in_flight.open_replacements.iter())
        .any(|x| x.status.machines.contains(&inherited.machine));
    let is_held = term.hold(in_flight).is_some()
        || in_flight.removals_held(cluster).is_some()
        || !in_flight.recent_drains.covers(cluster, inherited, now);
    if is_held || is_replaced || !is_still_due(cluster, inherited, now) {
        return false;
    }
    let mut others = in_flight.operations.clone();
    others.retain(|other| other.id != inherited.id);
    let step = Removal {
        machine: inherited.machine.clone(),
        cause: inherited.cause,
        why: inherited.why.clone(),
    };
    let source = PlanSource {
        name: "takeover",
        from_operator: false,
        demand_seen: None,
        trace: trace::resume(&term.process.observer, inherited),
    };
    if !guard::may_go_on(cluster, &others, &step, now) {
        return false;
    }
    let operation = Step::Removal(&step).operation(
        inherited.id.clone(),
        cluster.machines(),
        inherited.started_unix_ms,
    );
    let Some(operation) =
        operation.and_then(|x| start(executor, cluster, x, term.fresh_id(), &source))
    else {
        return false;
    };
    tracing::info!(
        operation = operation.id,
        machine = step.machine,
        "going on with an inherited removal"
    );
    in_flight.take(&inherited.id);
    in_flight.operations.push(operation);
    true
}
