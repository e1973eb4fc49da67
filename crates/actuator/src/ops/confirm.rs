//! After the decrement: seeing what the controller took, and unmarking what it left.

use std::time::Duration;

use plimsoll_proto::keys::IGNORES_MARKS_ANNOTATION;
use plimsoll_proto::v1::{Group, Machine, Phase};
use plimsoll_proto::words::short_name;
use serde_json::json;
use tokio::time::Instant;

use super::marks::{self, Look};
use super::replicas::UNSETTLED_AFTER;
use crate::api::live::Live;
use crate::api::{Cause, Fault, Members, Object};
use crate::state::Term;

/// How long a group must stay at rest before a mark is lifted after a decrement. It covers the
/// controllers that do not report which generation they have seen.
const QUIET: Duration = Duration::from_secs(2);

pub(super) struct Confirmed {
    /// For each machine, whether it is going.
    pub gone: Vec<bool>,
    /// The group's size at the end, unless it is gone.
    pub replicas: Option<i32>,
}

struct Watch<'a> {
    term: &'a Term,
    group: &'a Group,
    machines: &'a [Machine],
    /// The sizes before and after the decrement, if one may have been written.
    sizes: Option<(i32, i32)>,
    fence: String,
    /// The generation at which the group is at rest, and since when.
    at_rest: Option<(Option<i64>, Instant)>,
}

/// Waits until the controller has acted, and unmarks the machines that it left. No decrement may
/// still be able to land.
pub(super) async fn confirm(
    term: &Term,
    ids: &[String],
    group: &Group,
    machines: &[Machine],
) -> Confirmed {
    term.set_phase(ids, Phase::Confirming);
    let sizes = term.with_in_flight(|in_flight| {
        let mut ours = in_flight.operations.iter().filter(|x| ids.contains(&x.id));
        ours.find_map(|operation| operation.from.zip(operation.to))
    });
    let mut watch = Watch {
        term,
        group,
        machines,
        sizes,
        fence: term.fresh_id(),
        at_rest: None,
    };
    let (mut backoff, mut overdue) = (term.api.backoff(), false);
    loop {
        let why = match watch.conclude().await {
            Ok(Some(confirmed)) => return confirmed,
            Ok(None) => "the machine controller has not acted".into(),
            Err(fault) => fault.to_string(),
        };
        if !overdue && backoff.elapsed() >= 3 * UNSETTLED_AFTER {
            tracing::warn!(
                group = group.id,
                "a removal is not confirmed, so its marks stay: {why}"
            );
            term.set_phase(ids, Phase::Unsettled);
            term.wake.notify_one();
            overdue = true;
        }
        backoff.pause().await;
    }
}

impl Watch<'_> {
    async fn conclude(&mut self) -> Result<Option<Confirmed>, Fault> {
        let (term, group) = (self.term, self.group);
        let look = marks::look(term, group).await?;
        let is_quiet = self.is_quiet(&look);
        if look.has_surplus {
            return Ok(None);
        }
        let mut gone = Vec::new();
        for machine in self.machines {
            gone.push(note_if_deleted(term, group, &look.members, machine).await?);
        }
        let survivors = self.machines.iter().zip(&gone).filter(|(_, gone)| !**gone);
        let survivors: Vec<&Machine> = survivors.map(|(machine, _)| machine).collect();
        if !survivors.is_empty() && !is_quiet {
            return Ok(None);
        }
        let replicas = look.group.as_ref().and_then(Live::replicas);
        let taken = (gone.len() - survivors.len()) as i32;
        if (self.sizes).is_some_and(|(from, to)| replicas == Some(to) && taken < from - to) {
            self.stop_shrinking_a_pool().await?;
        }
        for machine in survivors {
            let is_marked =
                (look.members.find(machine)).is_some_and(|x| x.mark().is_an_autoscalers());
            match marks::unmark(term, group, machine, Some(&self.fence)).await {
                // Whoever may not unmark could not have marked either.
                Err(fault) if fault.cause == Cause::Refused && !is_marked => {}
                unmarked => unmarked?,
            }
        }
        Ok(Some(Confirmed { gone, replicas }))
    }

    fn is_quiet(&mut self, look: &Look) -> bool {
        let generation = look.group.as_ref().map(Live::generation);
        let known = self.at_rest.filter(|(known, _)| *known == generation);
        self.at_rest = (look.is_at_rest).then(|| known.unwrap_or((generation, Instant::now())));
        (self.at_rest).is_some_and(|(_, since)| self.sizes.is_none() || since.elapsed() >= QUIET)
    }

    /// A set's controller honours marks and drains what it takes. A pool's provider may do neither.
    async fn stop_shrinking_a_pool(&self) -> Result<(), Fault> {
        let (api, group) = (&self.term.api, self.group);
        if group
            .api
            .as_ref()
            .is_none_or(|x| x.resource != "machinepools")
        {
            return Ok(());
        }
        let annotate = |live: &Object| {
            let why = "its provider removed another instance than the marked one";
            let is_new = live.annotation(IGNORES_MARKS_ANNOTATION).is_none();
            is_new.then(|| json!({"metadata": {"annotations": {IGNORES_MARKS_ANNOTATION: why}}}))
        };
        api.edit(&api.groups(group), &group.name, annotate)
            .await
            .map(drop)
    }
}

/// Whether the machine is deleted, in which case planning waits until the snapshot shows that. One
/// that has only left its group would be waited for in vain.
pub(super) async fn note_if_deleted(
    term: &Term,
    group: &Group,
    members: &Members,
    machine: &Machine,
) -> Result<bool, Fault> {
    let is_deleted = match members.find(machine) {
        Some(live) => live.deleting,
        None => {
            let machines = term.api.machines(group);
            let live = term.api.get(&machines, short_name(&machine.id)).await?;
            live.is_none_or(|live| live.uid() != machine.uid || live.is_deleting())
        }
    };
    if is_deleted {
        term.with_in_flight(|x| x.expect_deletion(machine));
    }
    Ok(is_deleted)
}
