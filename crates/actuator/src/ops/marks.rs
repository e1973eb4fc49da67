//! Delete marks, and other annotations on Machines. The caller holds the group's lock.

use plimsoll_proto::keys::{EPOCH_ANNOTATION, OWN_MARK_PREFIX};
use plimsoll_proto::v1::{AnnotationChange, DeleteMark, Group, Machine};
use plimsoll_proto::words::short_name;
use serde_json::{Map, Value, json};

use crate::api::live::Live;
use crate::api::{Cause, Fault, Members, Object};
use crate::state::Term;

/// Marks a Machine under each of its API's keys. A person's mark stays as it is.
pub(super) async fn mark(
    term: &Term,
    group: &Group,
    machine: &Machine,
    stamp: &str,
) -> Result<(), Fault> {
    let (api, value) = (
        group.api.clone().unwrap_or_default(),
        format!("{OWN_MARK_PREFIX}{stamp}"),
    );
    let change = |live: &Object| {
        let is_persons = |key: &&String| {
            live.annotation(key)
                .is_some_and(|x| api.mark_author(x) == DeleteMark::Person)
        };
        let keys = api.delete_mark_keys.iter().filter(|key| !is_persons(key));
        set(live, keys.map(|key| (key.as_str(), Some(value.as_str()))))
    };
    edit(term, group, machine, change).await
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

/// A group and its Machines, read live.
pub(super) struct Look {
    /// `None` if it is gone.
    pub group: Option<Object>,
    pub members: Members,
    /// Whether the group has more Machines than replicas, so that its controller is about to choose.
    pub has_surplus: bool,
    /// Whether no decrement is under way at any level, not even one that was undone after a
    /// controller had read it. Until then, taking a mark away could send that to another Machine.
    pub is_at_rest: bool,
}

/// Reads from the top down. A controller reports a generation only when it has passed it on, so
/// whatever it made of an earlier one shows in the next read.
pub(super) async fn look(term: &Term, group: &Group) -> Result<Look, Fault> {
    let read = async || {
        let live = term.api.get(&term.api.groups(group), &group.name).await?;
        Ok::<_, Fault>(live.filter(|live| live.uid() == group.uid))
    };
    let before = read().await?;
    let members = term.members(group).await?;
    let after = read().await?;
    let is_over = (after.as_ref()).is_some_and(|live| Some(members.alive()) > live.replicas());
    let has_passed_on = before.zip(after.as_ref()).is_none_or(|(before, after)| {
        !before.is_unobserved() && before.generation() == after.generation()
    });
    // A rollout's surplus lasts as long as it stalls, and is then taken from Machines that go anyway.
    let reports = |live: &Object| live.observed_generation().is_some();
    let is_settled = has_passed_on && members.sets_are_at_rest;
    let is_surge = is_settled && members.rolling_out && after.as_ref().is_some_and(reports);
    let has_surplus = is_over && !is_surge;
    Ok(Look {
        is_at_rest: is_settled && !has_surplus,
        group: after,
        members,
        has_surplus,
    })
}

/// Carries out an operator's change. A delete mark stands for all of its API's keys.
pub(crate) async fn annotate(
    term: &Term,
    group: &Group,
    machine: &Machine,
    step: &AnnotationChange,
) -> Result<(), Fault> {
    let marks = group
        .api
        .as_ref()
        .map(|api| &api.delete_mark_keys)
        .filter(|keys| keys.contains(&step.key));
    if marks.is_some() && step.value.is_none() && !look(term, group).await?.is_at_rest {
        let why = format!(
            "{} may be about to lose a Machine, so another would go instead",
            group.name
        );
        return Err(Fault::new(Cause::Later, why));
    }
    let keys = marks.map_or(std::slice::from_ref(&step.key), Vec::as_slice);
    edit(term, group, machine, |live| {
        set(
            live,
            keys.iter().map(|key| (key.as_str(), step.value.as_deref())),
        )
    })
    .await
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
