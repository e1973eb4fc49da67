//! Becoming the leader: raise the epoch, fence what may be on the wire, and catch up.

use std::sync::Arc;

use opentelemetry::context::FutureExt;
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Group, Operation, Phase};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::admission::live_check::live_groups;
use crate::admission::{give_up, take_up};
use crate::api::live::Live;
use crate::api::{Api, Cause, Fault};
use crate::observe::{Trouble, trace};
use crate::ops::times::INHERITANCE_PATIENCE;
use crate::ops::{Executor, Job, reopen};
use crate::planner::memory;
use crate::settings::Mode;
use crate::state::holds::Holds;
use crate::state::journal::{Found, Journal};
use crate::state::journal_format::Contents;
use crate::state::{InFlight, Process, Task, Term};

/// `had_leader` tells whether the Lease shows that Plimsoll has led before.
pub(crate) async fn take_over(
    process: &Arc<Process>,
    api: &Api,
    had_leader: bool,
    tasks: &mpsc::UnboundedSender<Task>,
) -> Result<Executor, Fault> {
    process.view.until(|_| true).await;
    let (journal, found) = Journal::open(api).await?;
    let (contents, lost) = match found {
        Found::Intact(contents) => (*contents, false),
        Found::Missing => without_journal(api, had_leader).await?,
        Found::Corrupt => (
            Holds::load(api).await?.unwrap_or_default().into_journal(),
            true,
        ),
    };
    let executor = Executor::new(Term::new(
        process.clone(),
        api.clone(),
        contents.epoch.saturating_add(1),
        Some(journal),
        tasks.clone(),
    ));
    let term = &executor.term;
    let inherited =
        term.with_state(|in_flight, cluster| adopt(term, in_flight, cluster, contents, lost));
    term.save().await?;
    tracing::info!(
        term = term.id,
        inherited = inherited.unsettled.len(),
        "leading"
    );

    let (settling, taking_up) = (TaskTracker::new(), TaskTracker::new());
    for operation in inherited.draining {
        term.spawn(taking_up.track_future(take_up(executor.clone(), operation)));
    }
    for operation in inherited.void {
        let owner = term.clone();
        term.spawn(settling.track_future(async move { give_up(&owner, &operation).await }));
    }
    for (group, operation) in inherited.unsettled {
        term.spawn(settling.track_future(resume(&executor, group, operation, &taking_up)));
    }
    wait_briefly(&settling).await;
    term.memory.send_replace(memory::load(api).await);
    // From here on the term has work in the background, so it must not be given up.
    let mut backoff = api.backoff();
    while let Err(fault) = catch_up(term).await {
        api.observer.set_problem(Trouble::Takeover, fault);
        backoff.pause().await;
    }
    term.has_caught_up.cancel();
    // The engine would buy a node in place of one whose removal is about to be undone.
    wait_briefly(&taking_up).await;
    Ok(executor)
}

/// Gives an operation that may have written to its group to that group's task, at once. A removal
/// that had not come to its write is then taken up, like one that had not come to its mark.
fn resume(
    executor: &Executor,
    group: Group,
    operation: Operation,
    taking_up: &TaskTracker,
) -> impl Future<Output = ()> + use<> {
    let span = tracing::warn_span!("inherit", trace_id = trace::id_of(&operation.traceparent));
    let context = trace::resume(&executor.term.process.observer, &operation);
    let settled = span.in_scope(|| {
        let _traced = context.clone().attach();
        executor.ask(group, Job::Inherited(operation.clone()))
    });
    let (executor, taking_up) = (executor.clone(), taking_up.clone());
    let work = async move {
        let (term, result) = (&executor.term, settled.await);
        if result.is_err() && operation.is_removal() && operation.to.is_none() {
            term.set_phase(std::slice::from_ref(&operation.id), Phase::Draining);
            return term.spawn(taking_up.track_future(take_up(executor.clone(), operation)));
        }
        if result.is_err() {
            reopen(term, &operation.node).await;
        }
        term.finish(&operation.id, result).await;
    };
    work.instrument(span).with_context(context)
}

/// What is left of a journal that is missing, and whether there ever was one.
async fn without_journal(api: &Api, had_leader: bool) -> Result<(Contents, bool), Fault> {
    // Without leader election there is no Lease to tell of an earlier leader, but it stored the memory.
    let has_memory = !memory::load(api).await.is_empty();
    let holds = match Holds::load(api).await {
        // A first start needs no right to the copy. The term reports that it lacks it.
        Err(fault) if fault.cause == Cause::Refused && !had_leader && !has_memory => None,
        loaded => loaded?,
    };
    let has_traces = has_memory || holds.is_some();
    if has_traces {
        let message = "the earlier leader's journal is missing, and is written anew";
        api.observer.set_problem(Trouble::LostJournal, message);
    }
    Ok((
        holds.unwrap_or_default().into_journal(),
        had_leader || has_traces,
    ))
}

async fn wait_briefly(tasks: &TaskTracker) {
    tasks.close();
    let _ = timeout(INHERITANCE_PATIENCE, tasks.wait()).await;
}

/// An earlier leader's operations, by what has to be done about them.
#[derive(Default)]
struct Inherited {
    /// Those that may have written to their group. Removals come last: their marks may be lifted
    /// only once no other write can land.
    unsettled: Vec<(Group, Operation)>,
    /// Removals that had not come to their mark.
    draining: Vec<Operation>,
    /// Resizes that had not come to their write, and operations whose group is gone.
    void: Vec<Operation>,
}

/// Puts all of the journal's operations in flight.
fn adopt(
    term: &Term,
    in_flight: &mut InFlight,
    cluster: &Cluster,
    contents: Contents,
    lost: bool,
) -> Inherited {
    in_flight.pause = contents.paused.then(|| contents.pause.into());
    (term.process.view).edit_last_settings(|last| last.adopt(contents.obeyed, cluster.policy()));
    in_flight.applied = contents.applied;
    in_flight
        .recent_drains
        .restore(&contents.disruptions, cluster);
    if term.process.settings.mode != Mode::CleanUp {
        in_flight.open_replacements = contents.replacements.into_iter().map(Into::into).collect();
    }
    let mut inherited = Inherited::default();
    let mut operations = Vec::new();
    for record in contents.operations {
        let operation = record.operation();
        let may_have_written = match operation.is_removal() {
            false => record.precondition.is_some() || operation.phase() == Phase::Unsettled,
            true => operation.phase() != Phase::Draining,
        };
        if may_have_written && cluster.groups().contains_key(&operation.group) {
            in_flight
                .preconditions
                .extend(record.precondition.map(|version| (record.id, version)));
            operations.push(operation);
        } else if operation.phase() == Phase::Draining {
            inherited.draining.push(operation);
        } else {
            inherited.void.push(operation);
        }
    }
    in_flight.operations = [&inherited.draining[..], &inherited.void].concat();
    if lost {
        let why = "there is no journal of the earlier leader's writes, so every group is fenced";
        tracing::warn!("{why}");
        in_flight
            .recent_drains
            .note_loss(cluster, term.process.now());
        for group in cluster.groups().values() {
            let to = group.bounds.map(|bounds| bounds.max.max(group.replicas));
            operations.extend(to.map(|_| Operation {
                id: term.fresh_id(),
                group: group.id.clone(),
                to,
                started_unix_ms: term.process.now(),
                why: why.into(),
                ..Operation::default()
            }));
        }
    }
    operations.sort_by_key(Operation::is_removal);
    for mut operation in operations {
        operation.set_phase(Phase::Unsettled);
        in_flight.operations.push(operation.clone());
        let group = cluster.groups().get(&operation.group).cloned();
        inherited.unsettled.extend(group.zip(Some(operation)));
    }
    inherited
}

/// Holds planning until the snapshot has every group as it is now.
async fn catch_up(term: &Term) -> Result<(), Fault> {
    for (group, live) in live_groups(term).await? {
        term.with_in_flight(|x| x.expect_generation(&group, live.generation()));
    }
    Ok(())
}
