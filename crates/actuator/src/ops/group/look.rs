//! A group and its Machines, read live.

use plimsoll_proto::v1::{Group, Machine};
use plimsoll_proto::words::short_name;
use tokio::time::timeout;

use crate::api::live::Live;
use crate::api::{Fault, Members, Object};
use crate::ops::times::SNAPSHOT_PATIENCE;
use crate::state::{Stop, Term};

/// What a change of size depends on in the group's object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct LiveGroup {
    /// Its `resourceVersion`.
    pub version: String,
    pub generation: i64,
    pub replicas: Option<i32>,
    /// The last generation that its controller has reported on. Some never report.
    pub observed: Option<i64>,
    /// How many Machines its controller has counted.
    pub counted: Option<i64>,
}

impl From<&Object> for LiveGroup {
    fn from(live: &Object) -> Self {
        Self {
            version: live.version().into(),
            generation: live.generation(),
            replicas: live.replicas(),
            observed: live.observed_generation(),
            counted: live.data["status"]["replicas"].as_i64(),
        }
    }
}

/// Gives `None` if the group is gone, even if a namesake has taken its place.
pub(super) async fn read(term: &Term, group: &Group) -> Result<Option<Object>, Fault> {
    let live = term.api.groups(group).get(&group.name).await?;
    Ok(live.filter(|live| live.uid() == group.uid))
}

/// Reads the group, and waits for the snapshot to agree, so that bounds and pauses that a late
/// watch has not brought yet are obeyed.
pub(super) async fn current(term: &Term, planned: &Group) -> Result<(Group, LiveGroup), Stop> {
    let gone = || Stop::Abandoned(format!("{} is gone", planned.name));
    let live = term.api.retry(|| read(term, planned)).await;
    let live = live.map_err(Stop::outage)?.filter(|x| !x.is_deleting());
    let live = live.ok_or_else(gone)?;
    let agrees = |seen: &Group| {
        let mut annotations = seen.decisive_annotations.iter();
        seen.generation >= live.generation()
            && annotations.all(|x| live.annotation(&x.key) == x.value.as_deref())
    };
    let view = &term.process.view;
    let caught_up = view.until(|cluster| cluster.groups().get(&planned.id).is_none_or(agrees));
    if timeout(SNAPSHOT_PATIENCE, caught_up).await.is_err() {
        let why = format!("the snapshot does not show {} as it is", planned.name);
        return Err(Stop::Abandoned(why));
    }
    let cluster = view.cluster();
    let group = cluster.groups().get(&planned.id);
    let group = group.filter(|x| x.uid == planned.uid).ok_or_else(gone)?;
    for why in [&cluster.policy().halted, &group.frozen] {
        if !why.is_empty() {
            return Err(Stop::Abandoned(why.clone()));
        }
    }
    Ok((group.clone(), (&live).into()))
}

pub(super) struct Look {
    /// `None` if it is gone.
    pub group: Option<LiveGroup>,
    pub members: Members,
    /// Whether the group has more Machines than replicas, so that its controller is about to choose.
    pub has_surplus: bool,
    /// Whether no decrement is under way at any level, not even one that was undone after a
    /// controller had read it. Until then, taking a mark away could send that to another Machine.
    pub is_at_rest: bool,
}

impl Look {
    /// From three reads in this order. A controller reports a generation only when it has passed it
    /// on, so whatever it made of an earlier one shows in the next read.
    pub(super) fn new(
        before: Option<LiveGroup>,
        members: Members,
        after: Option<LiveGroup>,
    ) -> Self {
        let is_over = (after.as_ref()).is_some_and(|live| Some(members.alive()) > live.replicas);
        let has_passed_on = before.zip(after.as_ref()).is_none_or(|(before, after)| {
            before.observed.is_none_or(|seen| seen >= before.generation)
                && before.generation == after.generation
        });
        // A rollout's surplus lasts as long as it stalls, and is then taken from Machines that go anyway.
        let reports = after.as_ref().is_some_and(|live| live.observed.is_some());
        let is_settled = has_passed_on && members.sets_are_at_rest;
        let has_surplus = is_over && !(is_settled && members.rolling_out && reports);
        Self {
            is_at_rest: is_settled && !has_surplus,
            group: after,
            members,
            has_surplus,
        }
    }

    pub(super) async fn take(term: &Term, group: &Group) -> Result<Self, Fault> {
        let read = async || {
            let live = term.api.retry(|| read(term, group)).await?;
            Ok::<_, Fault>(live.as_ref().map(LiveGroup::from))
        };
        let before = read().await?;
        let members = term.members(group).await?;
        Ok(Self::new(before, members, read().await?))
    }
}

/// For each machine, whether it is deleted, in which case planning waits until the snapshot shows
/// that. One that has only left its group would be waited for in vain.
pub(super) async fn which_are_deleted(
    term: &Term,
    group: &Group,
    members: &Members,
    machines: &[Machine],
) -> Result<Vec<bool>, Fault> {
    let mut deleted = Vec::new();
    for machine in machines {
        let is_deleted = match members.find(machine) {
            Some(live) => live.deleting,
            None => {
                let all = term.api.machines(group);
                let live = term.api.get(&all, short_name(&machine.id)).await?;
                live.is_none_or(|live| live.uid() != machine.uid || live.is_deleting())
            }
        };
        if is_deleted {
            term.with_in_flight(|x| x.expect_deletion(machine));
        }
        deleted.push(is_deleted);
    }
    Ok(deleted)
}
