//! Delete marks, and other annotations on Machines.

use plimsoll_proto::keys::{EPOCH_ANNOTATION, OWN_MARK_PREFIX};
use plimsoll_proto::v1::{AnnotationChange, DeleteMark, Group, Machine};
use plimsoll_proto::words::short_name;
use serde_json::{Map, Value, json};

use super::look::Look;
use crate::api::live::Live;
use crate::api::{Cause, Fault, Object};
use crate::ops::Victim;
use crate::state::{Stop, Term};

/// Marks a Machine under each of its API's keys. A person's mark stays as it is.
pub(super) async fn mark(term: &Term, group: &Group, victim: &Victim) -> Result<(), Fault> {
    let (api, value) = (
        group.api.clone().unwrap_or_default(),
        format!("{OWN_MARK_PREFIX}{}", victim.stamp),
    );
    let change = |live: &Object| {
        let is_persons = |key: &&String| {
            live.annotation(key)
                .is_some_and(|x| api.mark_author(x) == DeleteMark::Person)
        };
        let keys = api.delete_mark_keys.iter().filter(|key| !is_persons(key));
        set(live, keys.map(|key| (key.as_str(), Some(value.as_str()))))
    };
    edit(term, group, &victim.machine, change).await
}

/// Removes autoscalers' marks. That is safe only when no decrement can land and the group is at
/// rest. With a `fence`, the Machine is changed in any case, so that a mark that is still on
/// the wire cannot land afterwards.
pub(super) async fn unmark(
    term: &Term,
    group: &Group,
    machine: &Machine,
    fence: Option<&str>,
) -> Result<(), Fault> {
    let api = group.api.clone().unwrap_or_default();
    let change = |live: &Object| {
        let is_ours = |key: &&String| {
            live.annotation(key)
                .is_some_and(|x| api.mark_author(x).is_an_autoscalers())
        };
        let keys = api.delete_mark_keys.iter().filter(is_ours);
        set(live, keys.map(|key| (key.as_str(), None)))
            .or_else(|| set(live, [(EPOCH_ANNOTATION, Some(fence?))]))
    };
    edit(term, group, machine, change).await
}

/// See [`super::Job::Release`]. It is `Stop::Abandoned` if the machine may be going.
pub(super) async fn release(
    term: &Term,
    group: &Group,
    machine: &Machine,
    fence: bool,
) -> Result<(), Stop> {
    let may_go = || Stop::Abandoned("the machine may be going".into());
    // The snapshot may be behind.
    let (api, machines) = (
        group.api.clone().unwrap_or_default(),
        term.api.machines(group),
    );
    let live = term.api.get(&machines, short_name(&machine.id)).await?;
    let live = live.filter(|live| !live.is_deleting()).ok_or_else(may_go)?;
    let marks = Vec::from_iter(
        api.delete_mark_keys
            .iter()
            .filter_map(|key| live.annotation(key)),
    );
    // A person's mark stays, but may be about to take the machine.
    if !marks.is_empty() && !Look::take(term, group).await?.is_at_rest {
        return Err(may_go());
    }
    if marks
        .iter()
        .any(|mark| api.mark_author(mark).is_an_autoscalers())
    {
        unmark(term, group, machine, None).await?;
        tracing::info!(machine = machine.id, "removed a leftover delete mark");
    } else if fence {
        match unmark(term, group, machine, Some(&term.fresh_id())).await {
            // Whoever may not fence could not have marked either.
            Err(fault) if fault.cause == Cause::Refused => {}
            fenced => fenced?,
        }
    }
    Ok(())
}

/// Carries out an operator's change. A delete mark stands for all of its API's keys.
pub(super) async fn annotate(
    term: &Term,
    group: &Group,
    machine: &Machine,
    step: &AnnotationChange,
) -> Result<(), Stop> {
    let marks = group
        .api
        .as_ref()
        .map(|api| &api.delete_mark_keys)
        .filter(|keys| keys.contains(&step.key));
    if marks.is_some() && step.value.is_none() && !Look::take(term, group).await?.is_at_rest {
        let why = format!(
            "{} may be about to lose a Machine, so another would go instead",
            group.name
        );
        return Err(Stop::Abandoned(why));
    }
    let keys = marks.map_or(std::slice::from_ref(&step.key), Vec::as_slice);
    edit(term, group, machine, |live| {
        set(
            live,
            keys.iter().map(|key| (key.as_str(), step.value.as_deref())),
        )
    })
    .await?;
    Ok(())
}

async fn edit(
    term: &Term,
    group: &Group,
    machine: &Machine,
    change: impl Fn(&Object) -> Option<Value>,
) -> Result<(), Fault> {
    let change =
        |live: &Object| (live.uid() == machine.uid && !live.is_deleting()).then(|| change(live))?;
    term.api
        .edit(&term.api.machines(group), short_name(&machine.id), change)
        .await
        .map(drop)
}

/// The patch that sets or unsets those of these annotations that differ.
fn set<'a>(
    live: &Object,
    wanted: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> Option<Value> {
    let differing = wanted
        .into_iter()
        .filter(|(key, value)| live.annotation(key) != *value);
    let annotations: Map<String, Value> = differing
        .map(|(key, value)| (key.into(), json!(value)))
        .collect();
    (!annotations.is_empty()).then(|| json!({"metadata": {"annotations": annotations}}))
}
