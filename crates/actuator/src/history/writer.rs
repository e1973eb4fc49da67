//! The leader's task that stores the history. No decision waits for it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::bill_for;
use plimsoll_proto::v1::{Ending, FleetSize, Group, HistoryEntry, Operation, Outcome};
use tokio::time::{Instant, sleep, sleep_until};

use super::page::merged;
use super::ring;
use crate::api::{Cause, Fault};
use crate::observe::Trouble;
use crate::state::Term;

/// Lets an operation's own writes go first, and a quick one end.
const GATHER: Duration = Duration::from_millis(250);
const SPACING: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
/// An earlier leader's last write can land after the takeover, but not this long after.
const SECOND_LOOK: Duration = Duration::from_secs(90);

pub(crate) async fn keep_written(term: &Term) -> Infallible {
    let (observer, mut has_failed) = (&term.process.observer, false);
    term.has_caught_up.cancelled().await;
    let mut second_look = Some(Instant::now() + SECOND_LOOK);
    loop {
        sleep(GATHER).await;
        match write(term).await {
            Ok(()) => {
                has_failed = false;
                observer.clear_problem(Trouble::History);
                sleep(SPACING).await;
                tokio::select! {
                    biased;
                    () = sleep_until(second_look.unwrap_or_else(Instant::now)), if second_look.is_some() => {
                        (second_look, *term.history.head.lock()) = (None, None);
                    }
                    () = term.history.added.notified() => {}
                }
            }
            Err(fault) => {
                // Once may be a conflict with the last write of an earlier leader.
                if std::mem::replace(&mut has_failed, true) || !fault.may_pass() {
                    let message = format!("the history is not being stored: {fault}");
                    observer.set_problem(Trouble::History, message);
                    sleep(AFTER_FAILURE).await;
                }
            }
        }
    }
}

/// Stores all that waits. A repeat after a lost reply adds nothing twice.
pub(crate) async fn write(term: &Term) -> Result<(), Fault> {
    let known = *term.history.head.lock();
    let mut serial = match known {
        Some(serial) => serial,
        None => take_over(term).await?,
    };
    let (mut position, mut entries) = term.history.waiting();
    note_fleet(&term.process.view.cluster(), &mut entries);
    let mut rest = entries.as_slice();
    while !rest.is_empty() {
        let taken = ring::add(&term.api, serial, rest).await?;
        if taken > 0 {
            *term.history.head.lock() = Some(serial);
        }
        (position, rest) = (position + taken, &rest[taken..]);
        term.history.stored(position);
        let full = || {
            Fault::new(
                Cause::Refused,
                "the last page has the highest serial number",
            )
        };
        serial = serial.checked_add(1).ok_or_else(full)?;
    }
    Ok(())
}

/// Finds the newest page, and ends the entries whose leader stopped just before it could.
async fn take_over(term: &Term) -> Result<u64, Fault> {
    let pages = ring::newest(&term.api).await?;
    let head = pages.last().map_or(0, |page| page.serial);
    term.with_state(|in_flight, cluster| {
        let stored = pages.into_iter().flat_map(|page| page.entries);
        for entry in merged(stored.chain(term.history.waiting().1)) {
            let operation = entry.operation();
            if entry.ended_unix_ms.is_none() && !in_flight.has(&operation.id) {
                (term.history).ended(cluster, operation, &inferred(cluster, operation));
            }
        }
    });
    *term.history.head.lock() = Some(head);
    Ok(head)
}

fn inferred(cluster: &Cluster, operation: &Operation) -> Outcome {
    let took_effect = match operation.is_removal() {
        true => (cluster.machines().get(&operation.machine)).is_none_or(|x| x.deleting),
        false => {
            (cluster.groups().get(&operation.group)).is_some_and(|x| x.replicas == operation.to())
        }
    };
    let ending = if took_effect {
        Ending::Done
    } else {
        Ending::Abandoned
    };
    Outcome {
        ending: ending.into(),
        ended_unix_ms: operation.started_unix_ms,
        message: "its leader stopped before it stored the end, so this is read from the cluster"
            .into(),
        ..Outcome::default()
    }
}

/// The snapshot may not show these very operations yet, so their sizes go first.
fn note_fleet(cluster: &Cluster, entries: &mut [HistoryEntry]) {
    let done = entries
        .iter()
        .filter(|entry| entry.ending() == Ending::Done);
    let sizes: BTreeMap<String, i32> = done
        .filter_map(|x| Some((x.operation().group.clone(), x.operation().to?)))
        .collect();
    let size = |group: &Group| sizes.get(&group.id).copied().unwrap_or(group.replicas);
    let fleet = FleetSize {
        replicas: cluster.groups().values().map(|x| i64::from(size(x))).sum(),
        bill: Some(bill_for(cluster, size)),
    };
    for entry in entries.iter_mut().filter(|x| x.ended_unix_ms.is_some()) {
        entry.fleet = Some(fleet);
    }
}
