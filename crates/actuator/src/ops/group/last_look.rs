//! The guard's checks again, just before a write: much may have changed while the operation waited.

use std::sync::Arc;

use futures::future::join_all;
use plimsoll_proto::rules::{Fleet, Ledger};
use plimsoll_proto::v1::Group;

use super::look::Look;
use crate::api::Members;
use crate::ops::Victim;
use crate::state::{Stop, Term, sync};

/// Gives the group's Machines if it is to lose these victims. They are listed last, since a new
/// rival can send the decrement to a busy node.
pub(super) async fn last_look(
    term: &Term,
    group: &Group,
    (from, to): (i32, i32),
    victims: &[Arc<Victim>],
) -> Result<Members, Stop> {
    if victims.is_empty() {
        match to < from {
            true => check_lowering(term, group, to).await?,
            false => check_increase(term, group, to - from).await?,
        }
        return Ok(Members::default());
    }
    let emptiness = join_all(victims.iter().map(|victim| victim.check_empty(term))).await;
    emptiness.into_iter().collect::<Result<(), Stop>>()?;
    let members = term.members(group).await?;
    check_minimums(term, victims)?;
    Ok(members)
}

async fn check_increase(term: &Term, group: &Group, nodes: i32) -> Result<(), Stop> {
    sync::before_growth(term).await.map_err(Stop::Abandoned)?;
    let mut others = term.with_in_flight(|x| x.operations.clone());
    others.retain(|operation| operation.group != group.id);
    let cluster = term.process.view.cluster();
    // A spot share may count on purchases in other groups that are yet to be written.
    let ledger = Ledger::new(&cluster, &others, term.process.now()).without_spot_shares();
    (ledger.check_increase(group, nodes)).map_err(|veto| Stop::Abandoned(veto.message))
}

/// Without a mark, only replicas that have no Machine may be taken back.
async fn check_lowering(term: &Term, group: &Group, to: i32) -> Result<(), Stop> {
    let allowed = group.bounds.is_some_and(|x| to >= x.min) && group.cannot_shrink.is_empty();
    let look = Look::take(term, group).await.map_err(Stop::outage)?;
    // The controller's own count guards against a Machine that it counts and we do not.
    let counted = look.group.and_then(|live| live.counted);
    let known = look.members.machines.len().max(to.max(0) as usize) as i64;
    let takes_none = allowed && look.members.alive() <= to && counted <= Some(known);
    (takes_none.then_some(())).ok_or(Stop::Abandoned(format!("{} has changed", group.name)))
}

/// During the drain, other machines may have gone and a schedule may have begun. The group's own
/// state and bounds are judged on the live read.
fn check_minimums(term: &Term, victims: &[Arc<Victim>]) -> Result<(), Stop> {
    let (mut others, unseen) = term.with_in_flight(|x| (x.operations.clone(), x.unseen_removals()));
    others.retain(|other| victims.iter().all(|victim| victim.operation != other.id));
    let cluster = term.process.view.cluster();
    let mut ledger = Ledger::assuming(&Fleet::new(&cluster), &others, &unseen, term.process.now());
    for machine in victims
        .iter()
        .filter_map(|victim| cluster.machines().get(&victim.machine.id))
    {
        (ledger.check_capacity_left(machine)).map_err(|veto| Stop::Abandoned(veto.message))?;
        ledger.remove(machine);
    }
    Ok(())
}
