//! A change of size that names no machine.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::rules::Ledger;
use plimsoll_proto::v1::{Group, Obstacle};
use tokio::time::{Instant, sleep_until, timeout};

use super::{marks, replicas};
use crate::observe::Notice;
use crate::state::{Stop, Term, sync};

/// How long to wait for the group's lock. Past that its controller is stuck, and another group should grow.
const LOCK_PATIENCE: Duration = Duration::from_secs(90);
/// The engine asks again at once if the fault was not the group's, so such an attempt lasts this long.
const LEAST_ATTEMPT: Duration = Duration::from_secs(5);

pub(crate) async fn resize(
    term: Arc<Term>,
    id: String,
    group: Group,
    sizes: (i32, i32),
    demand_seen: Option<Instant>,
) {
    let started = Instant::now();
    let result = match timeout(LOCK_PATIENCE, term.lock_group(&group.id)).await {
        Ok(_lock) => {
            let check = |group| check(&term, group, sizes);
            replicas::write(&term, std::slice::from_ref(&id), &group, sizes, check).await
        }
        Err(_) => Err(Stop::Failed(format!(
            "an earlier write to {} has not ended",
            group.name
        ))),
    };
    if let (Ok(()), Some(seen)) = (&result, demand_seen) {
        term.process.observer.tell(Notice::Reacted(seen.elapsed()));
    }
    if let Err(Stop::Hindered(Obstacle::ApiServer, _)) = result {
        sleep_until(started + LEAST_ATTEMPT).await;
    }
    term.finish(&id, result).await;
}

/// The guard's checks again: limits and bounds may have changed while the operation waited.
async fn check(term: &Term, group: Group, (from, to): (i32, i32)) -> Result<(), Stop> {
    if to < from {
        let allowed =
            group.bounds.is_some_and(|bounds| to >= bounds.min) && group.cannot_shrink.is_empty();
        let look = marks::look(term, &group).await.map_err(Stop::outage)?;
        // The controller's own count guards against a Machine that it counts and we do not.
        let counted = (look.group).and_then(|live| live.data["status"]["replicas"].as_i64());
        let known = look.members.machines.len().max(to.max(0) as usize) as i64;
        let takes_none = allowed && look.members.alive() <= to && counted <= Some(known);
        return takes_none
            .then_some(())
            .ok_or(Stop::Abandoned(format!("{} has changed", group.name)));
    }
    sync::before_growth(term).await.map_err(Stop::Abandoned)?;
    let mut others = term.with_in_flight(|x| x.operations.clone());
    others.retain(|operation| operation.group != group.id);
    let cluster = term.process.view.cluster();
    let ledger = Ledger::new(&cluster, &others, term.process.now());
    (ledger.check_increase(&group, to - from)).map_err(|veto| Stop::Abandoned(veto.message))
}
