//! Sends the requests of a [`Change`], and tells the rest of the actuator what they did.

use std::sync::Arc;

use futures::future::join_all;
use plimsoll_proto::Cluster;
use plimsoll_proto::keys::{EPOCH_ANNOTATION, IGNORES_MARKS_ANNOTATION};
use plimsoll_proto::v1::{Group, Machine, Phase};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::change::{Action, Change, Event, Survivors};
use super::last_look::last_look;
use super::look::{self, LiveGroup, Look};
use super::marks;
use crate::api::live::Live;
use crate::api::{Cause, Fault, Object};
use crate::ops::Victim;
use crate::ops::times::POLL;
use crate::state::{Stop, Term};

/// Gives a result for each of the operations. The victims are those of a decrement that is not inherited.
pub(super) async fn perform(
    term: &Term,
    operations: &[String],
    victims: &[Arc<Victim>],
    mut change: Change,
) -> Vec<Result<(), Stop>> {
    let (mut event, mut shown, mut backoff) = (Event::Waited, None, term.api.backoff());
    let fence = term.fresh_id();
    loop {
        let obstacle = match &event {
            Event::Read(Err(x)) | Event::Looked(Err(x)) | Event::Unmarked(Err(x)) => {
                Some(x.clone())
            }
            _ => None,
        };
        let action = change.next(event, Instant::now());
        let (group, phase) = (&change.group, change.phase(Instant::now()));
        if let Some(phase) = phase.filter(|_| phase != shown) {
            show(term, operations, group, phase, obstacle);
        }
        shown = phase;
        event = match action {
            Action::End(results) => return results,
            Action::Sleep(time) => {
                sleep(time).await;
                Event::Waited
            }
            Action::Retry(fault) => {
                term.api.pause_after(&fault, &mut backoff).await;
                Event::Waited
            }
            Action::AwaitDeletions => {
                await_deletions(term, &change.machines).await;
                Event::Waited
            }
            Action::Mark => {
                let marking = victims.iter().map(|x| marks::mark(term, group, x));
                Event::Marked(join_all(marking).await.into_iter().collect())
            }
            Action::ReadCurrent => {
                let current = look::current(term, group).await;
                Event::Current(current.map(|(group, live)| (group.into(), live)))
            }
            Action::LastLook => {
                Event::LastLook(last_look(term, group, change.sizes, victims).await)
            }
            Action::Journal(read) => {
                term.with_in_flight(|x| x.begin_write(operations, change.sizes, &read.version));
                Event::Journaled(term.save().await)
            }
            Action::Write(read) => Event::Written(write(term, group, &read, change.sizes.1).await),
            Action::Read => note_read(term, group, look::read(term, group).await),
            Action::Fence(read) => {
                let epoch =
                    json!({"metadata": {"annotations": {EPOCH_ANNOTATION: term.fresh_id()}}});
                let (groups, read) = (term.api.groups(group), as_read(group, &read));
                note_read(term, group, groups.patch(&read, epoch).await.map(Some))
            }
            Action::Look => Event::Looked(look_at(term, group, &change.machines).await),
            Action::Unmark(left) => Event::Unmarked(unmark(term, group, left, &fence).await),
        };
    }
}

fn show(term: &Term, operations: &[String], group: &Group, phase: Phase, obstacle: Option<Fault>) {
    term.set_phase(operations, phase);
    if phase == Phase::Unsettled {
        let why = obstacle.map_or("its controller has not acted".into(), |x| x.to_string());
        tracing::warn!(
            group = group.id,
            "a change is not confirmed, so the group counts at its largest and keeps its marks: {why}"
        );
        term.wake.notify_one();
    }
}

/// As much of the group's object as a conditional write needs.
fn as_read(group: &Group, read: &LiveGroup) -> Object {
    Object {
        types: None,
        metadata: kube::api::ObjectMeta {
            name: Some(group.name.clone()),
            uid: Some(group.uid.clone()),
            resource_version: Some(read.version.clone()),
            ..Default::default()
        },
        data: json!({}),
    }
}

async fn write(term: &Term, group: &Group, read: &LiveGroup, to: i32) -> Result<(), Fault> {
    let groups = term.api.groups(group);
    groups.scale(&as_read(group, read), to).await?;
    term.with_in_flight(|x| x.expect_generation(group, read.generation.saturating_add(1)));
    Ok(())
}

/// Planning waits until the snapshot shows whatever an unclear write has done.
fn note_read(term: &Term, group: &Group, read: Result<Option<Object>, Fault>) -> Event {
    if let Ok(Some(live)) = &read {
        term.with_in_flight(|x| x.expect_generation(group, live.generation()));
    }
    Event::Read(read.map(|live| live.as_ref().map(Into::into)))
}

/// It spares the API server the lists of Machines that would find the controller still at work.
async fn await_deletions(term: &Term, machines: &[Machine]) {
    let are_deleted = |cluster: &Cluster| {
        (machines.iter()).all(|x| cluster.machines().get(&x.id).is_none_or(|x| x.deleting))
    };
    let _ = timeout(POLL.1, term.process.view.until(are_deleted)).await;
}

async fn look_at(
    term: &Term,
    group: &Group,
    machines: &[Machine],
) -> Result<(Look, Vec<bool>), Fault> {
    let look = Look::take(term, group).await?;
    let deleted = look::which_are_deleted(term, group, &look.members, machines).await?;
    Ok((look, deleted))
}

async fn unmark(term: &Term, group: &Group, left: Survivors, fence: &str) -> Result<(), Fault> {
    // A set's controller honours marks and drains what it takes. A pool's provider may do neither.
    let is_pool = (group.api.as_ref()).is_some_and(|api| api.resource == "machinepools");
    if is_pool && left.were_passed_over {
        let annotate = |live: &Object| {
            let why = "its provider removed another instance than the marked one";
            let is_new = live.annotation(IGNORES_MARKS_ANNOTATION).is_none();
            is_new.then(|| json!({"metadata": {"annotations": {IGNORES_MARKS_ANNOTATION: why}}}))
        };
        let groups = term.api.groups(group);
        term.api.edit(&groups, &group.name, annotate).await?;
    }
    for (machine, is_marked) in left.machines {
        match marks::unmark(term, group, &machine, Some(fence)).await {
            // Whoever may not unmark could not have marked either.
            Err(fault) if fault.cause == Cause::Refused && !is_marked => {}
            unmarked => unmarked?,
        }
    }
    Ok(())
}
