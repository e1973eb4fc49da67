//! A removal from start to end: drain, share a decrement, and reopen the node if it stays.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::v1::DeleteMark;
use tokio::time::{Instant, sleep};

use super::decrement::{self, Turn};
use super::drain::{Order, drain};
use super::{Gate, Victim, Workers, surge, taints};
use crate::api::Object;
use crate::observe::trace;
use crate::state::{Stop, Term};

/// How long an emptied node waits for a rival to go, or for the machine controller to catch up.
const RIVAL_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn remove(workers: Workers, victim: Arc<Victim>, gate: Option<Gate>) {
    let term = &workers.term;
    let drain = async {
        match gate {
            Some(gate) => gate.await?,
            None => drain(&workers, std::slice::from_ref(&victim), Order::AllAtOnce).await?,
        }
        victim.wind_down(term).await
    };
    let mut result = tokio::select! {
        biased;
        () = term.stopping.cancelled() => Err(Stop::leader_stopped("the actuator is stopping")),
        drained = drain => drained,
    };
    if result.is_ok() {
        term.with_in_flight(|x| x.emptied.insert(victim.operation.clone()));
        result = trace::step("mark and lower replicas", take_turns(&workers, &victim)).await;
    }
    if result.is_err() {
        surge::undo_all(term, &victim).await;
        reopen(term, &victim.machine.node).await;
    }
    term.finish(&victim.operation, result).await;
}

async fn take_turns(workers: &Workers, victim: &Arc<Victim>) -> Result<(), Stop> {
    let is_marked = victim.is_marked_by_a_person();
    // A marked sibling's drain may have to wait for a budget before it starts.
    let patience = RIVAL_PATIENCE + victim.eviction_time() * u32::from(is_marked);
    let mut deadline = Instant::now() + patience;
    loop {
        while is_marked && drains_marked_sibling(&workers.term, victim) {
            sleep(Duration::from_millis(500)).await;
            deadline = Instant::now() + patience;
        }
        match decrement::join(workers, victim.clone()).await {
            Turn::Ended(result) => return result,
            Turn::Later(why) if Instant::now() >= deadline => return Err(Stop::Failed(why)),
            // It stays in the queue, so that its siblings find it there.
            Turn::Later(_) if is_marked => {}
            Turn::Later(_) => sleep(Duration::from_millis(500)).await,
        }
    }
}

/// Machines that a person has marked are drained in turn, and wait to share a decrement.
fn drains_marked_sibling(term: &Term, victim: &Victim) -> bool {
    term.with_state(|in_flight, cluster| {
        let siblings = (in_flight.operations.iter())
            .filter(|x| x.group == victim.group.id && !in_flight.emptied.contains(&x.id));
        let mut machines = siblings.filter_map(|x| cluster.machines().get(&x.machine));
        machines.any(|machine| machine.mark() == DeleteMark::Person)
    })
}

pub(crate) async fn reopen(term: &Term, node: &str) {
    if !node.is_empty()
        && let Err(fault) = term
            .api
            .edit(&term.api.nodes(), node, |live: &Object| {
                taints::reopen(live)
            })
            .await
    {
        tracing::warn!(node, "the taint is left for the sweep: {fault}");
    }
}
