//! A change of size that names no machine.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::rules::Ledger;
use plimsoll_proto::v1::{Group, Operation};
use tokio::time::{Instant, timeout};

use super::{Stop, replicas};
use crate::notice::Notice;
use crate::term::Term;

/// How long to wait for the group's lock. Past that its controller is stuck, and another group should grow.
const LOCK_PATIENCE: Duration = Duration::from_secs(90);

pub(crate) async fn resize(
    term: Arc<Term>,
    id: String,
    group: Group,
    sizes: (i32, i32),
    demand_seen: Option<Instant>,
) {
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
        term.shared().tell(Notice::Reacted(seen.elapsed()));
    }
    term.finish(&id, result).await;
}

/// The guard's checks again: limits and bounds may have changed while the operation waited.
async fn check(term: &Term, group: Group, (from, to): (i32, i32)) -> Result<(), Stop> {
    if to < from {
        let allowed =
            group.bounds.is_some_and(|bounds| to >= bounds.min) && group.cannot_shrink.is_empty();
        let takes_none = allowed && term.api.members(&group).await?.alive() <= to;
        return takes_none
            .then_some(())
            .ok_or(Stop::Abandoned(format!("{} has changed", group.name)));
    }
    let mut others: Vec<Operation> = term.book.lock().operations.clone();
    others.retain(|operation| operation.group != group.id);
    let cluster = term.shared().view.cluster();
    let headroom = Ledger::new(&cluster, &others).headroom(&group);
    if headroom.nodes < to - from {
        return Err(Stop::Abandoned(headroom.bound_by.message));
    }
    Ok(())
}
