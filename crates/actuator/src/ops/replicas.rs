//! Writing a group's replicas exactly once. The caller holds the group's lock.

use std::time::Duration;

use plimsoll_proto::keys::EPOCH_ANNOTATION;
use plimsoll_proto::v1::{Group, Obstacle, Phase};
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::api::live::Live;
use crate::api::{Cause, Fault, Object};
use crate::state::{Stop, Term};

/// How long the snapshot may take to show a group as it is live.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(60);
/// After this long, a write whose fate is unknown stops counting as room on its way.
pub(super) const UNSETTLED_AFTER: Duration = Duration::from_secs(10);
/// An API server gives up on a request after 60 s, and a deposed leader sends none past its Lease.
const WRITE_LIFETIME: Duration = Duration::from_secs(75);
/// This many unclear replies to a resize, with other writes succeeding in between, point to the group.
const SUSPICIOUS_REPLIES: u32 = 4;

/// A group as the API server has it, and as the snapshot has it once it has caught up.
pub(super) struct Current {
    pub live: Object,
    pub group: Group,
}

/// Reads the group, and waits for the snapshot to agree, so that bounds and pauses that a late
/// watch has not brought yet are obeyed.
pub(super) async fn current(term: &Term, planned: &Group) -> Result<Current, Stop> {
    let gone = || Stop::Abandoned(format!("{} is gone", planned.name));
    let live = term
        .api
        .get(&term.api.groups(planned), &planned.name)
        .await
        .map_err(Stop::outage)?;
    let live = live
        .filter(|live| live.uid() == planned.uid && !live.is_deleting())
        .ok_or_else(gone)?;
    let agrees = |seen: &Group| {
        seen.generation >= live.generation()
            && seen
                .decisive_annotations
                .iter()
                .all(|x| live.annotation(&x.key) == x.value.as_deref())
    };
    let view = &term.process.view;
    let caught_up = view.until(|cluster| cluster.groups().get(&planned.id).is_none_or(agrees));
    if timeout(SNAPSHOT_PATIENCE, caught_up).await.is_err() {
        return Err(Stop::Abandoned(format!(
            "the snapshot does not show {} as it is",
            planned.name
        )));
    }
    let cluster = view.cluster();
    let group = cluster
        .groups()
        .get(&planned.id)
        .cloned()
        .ok_or_else(gone)?;
    for why in [&cluster.policy().halted, &group.frozen] {
        if !why.is_empty() {
            return Err(Stop::Abandoned(why.clone()));
        }
    }
    Ok(Current { live, group })
}

/// Takes the group from `from` to `to`, if `check` passes just before the write. On return no
/// write of these operations can still land.
pub(super) async fn write<F>(
    term: &Term,
    ids: &[String],
    planned: &Group,
    (from, to): (i32, i32),
    check: impl Fn(Group) -> F,
) -> Result<(), Stop>
where
    F: Future<Output = Result<(), Stop>>,
{
    let changed = || Stop::Abandoned(format!("someone else has changed {}", planned.name));
    let (mut backoff, mut unclear) = (term.api.backoff(), 0);
    loop {
        let Current { live, group } = current(term, planned).await?;
        if live.replicas() != Some(from) {
            return Err(changed());
        }
        check(group).await?;
        // The journal is written after the precondition is read. A deposed leader fails here, so it
        // can never have more than this one write on the wire, and its successor knows which.
        term.with_in_flight(|x| x.begin_write(ids, (from, to), live.version()));
        term.save().await.map_err(Stop::outage)?;
        let fault = match term.api.groups(planned).scale(&live, to).await {
            Ok(()) => {
                let generation = live.generation().saturating_add(1);
                term.with_in_flight(|x| x.expect_generation(planned, generation));
                return Ok(());
            }
            Err(fault) => fault,
        };
        if fault.cause == Cause::Unclear {
            unclear += 1;
            let after = settle(term, ids, planned, Some(live.version()))
                .await
                .ok_or_else(changed)?;
            if after.replicas() == Some(to) {
                return Ok(());
            }
            // It may have landed and been reverted. Writing again would apply it twice.
            if after.generation() != live.generation() {
                return Err(changed());
            }
        }
        let retried = term.api.after(fault, &mut backoff).await;
        retried.map_err(|fault| match fault {
            _ if !fault.may_pass() => fault.into(),
            _ if unclear < SUSPICIOUS_REPLIES => Stop::outage(fault),
            _ => Stop::Hindered(Obstacle::Unanswered, fault.to_string()),
        })?;
    }
}

/// Makes sure that a write on this precondition can no longer land, however long that takes.
/// Without one, it is whatever version the group has now. Gives the group, unless it is gone.
pub(super) async fn settle(
    term: &Term,
    ids: &[String],
    group: &Group,
    precondition: Option<&str>,
) -> Option<Object> {
    let (mut backoff, mut precondition) = (term.api.backoff(), precondition.map(str::to_owned));
    let (mut overdue, mut refused_since) = (false, None::<Instant>);
    loop {
        // Admission may refuse every change of a group but its size. Then only time can fence it.
        let has_expired = refused_since.is_some_and(|since| since.elapsed() >= WRITE_LIFETIME);
        let fenced = fence(term, group, &mut precondition, has_expired).await;
        if fenced.as_ref().is_err_and(|fault| !fault.may_pass()) {
            refused_since.get_or_insert_with(Instant::now);
        }
        match fenced {
            Ok(live) => {
                let generation = live.as_ref().map_or(0, Live::generation);
                term.with_in_flight(|x| x.expect_generation(group, generation));
                return live;
            }
            Err(fault) if !overdue && backoff.elapsed() >= UNSETTLED_AFTER => {
                tracing::warn!(
                    group = group.id,
                    "a write's fate is unknown, so the group counts at its largest: {fault}"
                );
                term.set_phase(ids, Phase::Unsettled);
                term.wake.notify_one();
                overdue = true;
            }
            Err(_) => {}
        }
        backoff.pause().await;
    }
}

async fn fence(
    term: &Term,
    group: &Group,
    precondition: &mut Option<String>,
    has_expired: bool,
) -> Result<Option<Object>, Fault> {
    let groups = term.api.groups(group);
    let Some(live) = groups
        .get(&group.name)
        .await?
        .filter(|live| live.uid() == group.uid)
    else {
        return Ok(None);
    };
    if has_expired || precondition.get_or_insert_with(|| live.version().into()) != live.version() {
        return Ok(Some(live));
    }
    let change = json!({"metadata": {"annotations": {EPOCH_ANNOTATION: term.fresh_id()}}});
    groups.patch(&live, change).await.map(Some)
}
