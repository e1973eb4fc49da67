//! One change of a group's replicas, as data. [`Change::next`] takes the answer to the last
//! request, and gives the next request. It does no I/O, and reads no clock.
//!
//! | Stage | Does | Then |
//! |---|---|---|
//! | `Marking` | Marks the emptied machines, and gives the marks a head start | `Writing` |
//! | `Writing` | Reads the group, takes the last look, journals the version, and writes on that version | `Confirming`, or `Settling` if the reply is unclear |
//! | `Settling` | Makes sure that the write can no longer land, and sees whether it has | `Confirming`, or `Writing` again |
//! | `Confirming` | Waits until the controller has acted, and unmarks the machines that it left | The end |
//!
//! A resize has no machines, so it begins at `Writing` and needs no confirming. A new leader begins
//! at `Settling`, with the versions in the journal. Every failure goes through `Confirming` too.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_proto::v1::{DeleteMark, Group, Machine, Obstacle, Operation, Phase};
use tokio::time::Instant;

use super::choose::{Objection, first_objection};
use super::look::{LiveGroup, Look};
use crate::api::{Cause, Fault, Members, RETRY_TIME};
use crate::ops::times::{
    CONFIRM_PATIENCE, MARK_LEAD, POLL, QUIET, SETTLE_PATIENCE, WRITE_LIFETIME,
};
use crate::state::Stop;

/// This many unclear replies to a resize, with other writes succeeding in between, point to the group.
const SUSPICIOUS_REPLIES: u32 = 4;

/// A request, answered by the [`Event`] that it names.
#[derive(Clone, Debug)]
pub(super) enum Action {
    /// `Waited`.
    Sleep(Duration),
    /// `Waited`, after a backoff.
    Retry(Fault),
    /// `Waited`, once the snapshot shows the machines deleted, or after a moment.
    AwaitDeletions,
    /// `Marked`.
    Mark,
    /// `Current`.
    ReadCurrent,
    /// `LastLook`.
    LastLook,
    /// `Journaled`. A deposed leader fails here, so it can never have more than one write on the
    /// wire, and its successor knows which.
    Journal(LiveGroup),
    /// `Written`. It lands only if the group is still at this version.
    Write(LiveGroup),
    /// `Read`.
    Read,
    /// `Read`. It changes the group's version, if that is still this one.
    Fence(LiveGroup),
    /// `Looked`.
    Look,
    /// `Unmarked`.
    Unmark(Survivors),
    /// With a result for each operation.
    End(Vec<Result<(), Stop>>),
}

#[derive(Clone, Debug)]
pub(super) struct Survivors {
    /// Each with whether it was seen to have a mark of ours.
    pub machines: Vec<(Machine, bool)>,
    /// Whether the decrement has stood, and has taken other machines than ours.
    pub were_passed_over: bool,
}

pub(super) enum Event {
    Waited,
    Marked(Result<(), Fault>),
    Current(Result<(Box<Group>, LiveGroup), Stop>),
    LastLook(Result<Members, Stop>),
    Journaled(Result<(), Fault>),
    Written(Result<(), Fault>),
    /// `None` if the group is gone.
    Read(Result<Option<LiveGroup>, Fault>),
    /// With whether each of our machines is deleted.
    Looked(Result<(Look, Vec<bool>), Fault>),
    Unmarked(Result<(), Fault>),
}

#[derive(Clone, Debug)]
enum Stage {
    Marking,
    Writing,
    Settling(Settling),
    /// With the generation at which the group is at rest, and since when.
    Confirming(Option<(Option<i64>, Instant)>),
}

#[derive(Clone, Debug, Default)]
struct Settling {
    /// On which a write may be on the wire. If the journal was lost, it is the first that is read.
    versions: Vec<String>,
    /// The unclear reply. An earlier leader's write has none.
    reply: Option<Fault>,
    /// Since when the API server has refused the fence for good.
    refused_since: Option<Instant>,
}

#[derive(Clone, Debug)]
pub(super) struct Change {
    pub group: Group,
    /// The emptied machines, as they were planned.
    pub machines: Vec<Machine>,
    /// From and to.
    pub sizes: (i32, i32),
    stage: Stage,
    /// When the stage began.
    since: Instant,
    /// When the first write was journaled. Until then, no decrement can be under way.
    first_write: Option<Instant>,
    unclear_replies: u32,
    /// The read on which the latest write depends.
    read: LiveGroup,
    /// The Machines that were to stay, at the last look.
    others: Vec<Machine>,
    /// Why the replicas were not changed, as far as we know.
    failure: Option<Stop>,
    /// Known once the controller has acted.
    results: Vec<Result<(), Stop>>,
}

impl Change {
    pub(super) fn resize(group: Group, sizes: (i32, i32), now: Instant) -> Self {
        Self {
            group,
            machines: Vec::new(),
            sizes,
            stage: Stage::Writing,
            since: now,
            first_write: None,
            unclear_replies: 0,
            read: LiveGroup::default(),
            others: Vec::new(),
            failure: None,
            results: Vec::new(),
        }
    }

    pub(super) fn decrement(group: Group, from: i32, machines: Vec<Machine>, now: Instant) -> Self {
        let to = (from - machines.len() as i32).max(group.bounds.map_or(from, |x| x.min));
        Self {
            machines,
            stage: Stage::Marking,
            ..Self::resize(group, (from, to), now)
        }
    }

    /// One resize or fence, or removals, as the journal has them. `versions` is by operation.
    pub(super) fn inherited(
        group: Group,
        operations: &[&Operation],
        versions: &BTreeMap<String, String>,
        members: &[Machine],
        now: Instant,
    ) -> Self {
        let machine = |operation: &&Operation| {
            let live = members.iter().find(|x| x.id == operation.machine);
            live.cloned().unwrap_or_else(|| Machine {
                id: operation.machine.clone(),
                ..Machine::default()
            })
        };
        let removals = operations.iter().filter(|x| x.is_removal());
        let sizes = operations.iter().find_map(|x| x.from.zip(x.to));
        let versions = operations.iter().filter_map(|x| versions.get(&x.id));
        let stage = match operations.iter().any(|x| x.to.is_some()) {
            true => Stage::Settling(Settling {
                versions: versions.cloned().collect(),
                ..Settling::default()
            }),
            false => Stage::Confirming(None),
        };
        Self {
            machines: removals.map(machine).collect(),
            stage,
            first_write: sizes.map(|_| now),
            failure: Some(Stop::leader_stopped("its leader stopped")),
            ..Self::resize(group, sizes.unwrap_or_default(), now)
        }
    }

    /// What its operations are to show, unless that is what the journal was last given.
    pub(super) fn phase(&self, now: Instant) -> Option<Phase> {
        let waited = now - self.since;
        match self.stage {
            Stage::Settling(_) if waited >= SETTLE_PATIENCE => Some(Phase::Unsettled),
            Stage::Confirming(_) if waited >= CONFIRM_PATIENCE => Some(Phase::Unsettled),
            Stage::Confirming(_) => Some(Phase::Confirming),
            _ => None,
        }
    }

    /// The first event is `Waited`. After `Action::End`, no write of this change can still land.
    pub(super) fn next(&mut self, event: Event, now: Instant) -> Action {
        match event {
            Event::Waited => match self.stage {
                Stage::Marking => Action::Mark,
                Stage::Writing => Action::ReadCurrent,
                Stage::Settling(_) => Action::Read,
                Stage::Confirming(_) => Action::Look,
            },
            Event::Marked(Ok(())) => {
                self.enter(Stage::Writing, now);
                Action::Sleep(MARK_LEAD)
            }
            Event::Current(Ok((group, live))) if live.replicas == Some(self.sizes.0) => {
                (self.group, self.read) = (*group, live);
                Action::LastLook
            }
            Event::Current(Ok(_)) => self.fail(self.changed_by_another(), now),
            Event::LastLook(Ok(members)) => match self.check_members(members) {
                Ok(()) => {
                    self.first_write.get_or_insert(now);
                    Action::Journal(self.read.clone())
                }
                Err(stop) => self.fail(stop, now),
            },
            Event::Journaled(Ok(())) => Action::Write(self.read.clone()),
            Event::Written(Ok(())) => self.landed(now),
            Event::Written(Err(fault)) if fault.cause == Cause::Unclear => {
                self.unclear_replies += 1;
                let settling = Settling {
                    versions: vec![self.read.version.clone()],
                    reply: Some(fault),
                    refused_since: None,
                };
                self.enter(Stage::Settling(settling), now);
                Action::Read
            }
            Event::Written(Err(fault)) => self.write_again(fault, now),
            Event::Read(read) => self.settle(read, now),
            Event::Looked(Ok((look, deleted))) => self.confirm(&look, &deleted, now),
            Event::Unmarked(Ok(())) => Action::End(self.results.clone()),
            Event::Looked(Err(_)) | Event::Unmarked(Err(_)) => self.poll(now),
            Event::Marked(Err(fault)) => self.fail(fault.into(), now),
            Event::Journaled(Err(fault)) => self.fail(Stop::outage(fault), now),
            Event::Current(Err(stop)) | Event::LastLook(Err(stop)) => self.fail(stop, now),
        }
    }

    fn enter(&mut self, stage: Stage, now: Instant) {
        (self.stage, self.since) = (stage, now);
    }

    /// Each pause is as long as all before it.
    fn poll(&self, now: Instant) -> Action {
        Action::Sleep((now - self.since).clamp(POLL.0, POLL.1))
    }

    fn changed_by_another(&self) -> Stop {
        Stop::Abandoned(format!("someone else has changed {}", self.group.name))
    }

    fn landed(&mut self, now: Instant) -> Action {
        self.failure = None;
        if self.machines.is_empty() {
            return Action::End(vec![Ok(())]);
        }
        self.enter(Stage::Confirming(None), now);
        Action::AwaitDeletions
    }

    /// No write of this change may be on the wire.
    fn fail(&mut self, stop: Stop, now: Instant) -> Action {
        let stop = self.failure.get_or_insert(stop).clone();
        if self.machines.is_empty() {
            return Action::End(vec![Err(stop)]);
        }
        self.enter(Stage::Confirming(None), now);
        Action::Look
    }

    fn check_members(&mut self, members: Members) -> Result<(), Stop> {
        if self.machines.is_empty() {
            return Ok(());
        }
        let (group, (from, to)) = (&self.group, self.sizes);
        let changed = || Err(Stop::Abandoned(format!("{} has changed", group.name)));
        let is_marked = |x| (members.find(x)).is_some_and(|x| x.mark() != DeleteMark::Unspecified);
        match first_objection(group, from, &members, &self.machines) {
            Some((_, Objection::Passing(why))) => return Err(Stop::Failed(why)),
            Some(_) => return changed(),
            None if group.bounds.is_none_or(|bounds| to < bounds.min) => return changed(),
            None if self.machines.iter().all(is_marked) => {}
            None => {
                let why = "someone else has removed the delete mark";
                return Err(Stop::Failed(why.into()));
            }
        }
        self.others = members.machines;
        (self.others).retain(|x| !x.deleting && self.machines.iter().all(|y| y.uid != x.uid));
        Ok(())
    }

    /// After a write that is known not to have landed.
    fn write_again(&mut self, fault: Fault, now: Instant) -> Action {
        let stop = match fault {
            _ if !fault.may_pass() => fault.into(),
            _ if self.first_write.is_some_and(|at| now - at < RETRY_TIME) => {
                self.enter(Stage::Writing, now);
                return Action::Retry(fault);
            }
            _ if self.unclear_replies < SUSPICIOUS_REPLIES => Stop::outage(fault),
            _ => Stop::Hindered(Obstacle::Unanswered, fault.to_string()),
        };
        self.fail(stop, now)
    }

    /// It goes on however long it takes, since nothing else may be written to the group meanwhile.
    fn settle(&mut self, read: Result<Option<LiveGroup>, Fault>, now: Instant) -> Action {
        let Stage::Settling(settling) = &mut self.stage else {
            return self.poll(now);
        };
        let live = match read {
            Ok(Some(live)) => live,
            Ok(None) => return self.fail(self.changed_by_another(), now),
            Err(fault) => {
                if !fault.may_pass() {
                    settling.refused_since.get_or_insert(now);
                }
                return self.poll(now);
            }
        };
        if settling.versions.is_empty() {
            settling.versions.push(live.version.clone());
        }
        // Admission may refuse every change of a group but its size. Then only time can fence it.
        let has_expired = (settling.refused_since).is_some_and(|at| now - at >= WRITE_LIFETIME);
        if settling.versions.contains(&live.version) && !has_expired {
            return Action::Fence(live);
        }
        match settling.reply.take() {
            _ if self.first_write.is_some() && live.replicas == Some(self.sizes.1) => {
                self.landed(now)
            }
            Some(fault) if live.generation == self.read.generation => self.write_again(fault, now),
            // It may have landed and been put back. Writing again would apply it twice.
            _ => self.fail(self.changed_by_another(), now),
        }
    }

    fn confirm(&mut self, look: &Look, deleted: &[bool], now: Instant) -> Action {
        let is_quiet = self.is_quiet(look, now);
        if look.has_surplus || (deleted.contains(&false) && !is_quiet) {
            return self.poll(now);
        }
        let ((from, to), replicas) = (self.sizes, look.group.as_ref().and_then(|x| x.replicas));
        let is_short = (deleted.iter().filter(|x| **x).count() as i32) < from - to;
        let stop = (self.failure.clone()).unwrap_or_else(|| self.why_left(look, is_short));
        let result = |is_deleted: &bool| is_deleted.then_some(()).ok_or_else(|| stop.clone());
        self.results = deleted.iter().map(result).collect();
        let left = self.machines.iter().zip(deleted).filter(|(_, x)| !**x);
        let has_mark = |x| (look.members.find(x)).is_some_and(|x| x.mark().is_an_autoscalers());
        Action::Unmark(Survivors {
            machines: left.map(|(x, _)| (x.clone(), has_mark(x))).collect(),
            were_passed_over: self.first_write.is_some() && replicas == Some(to) && is_short,
        })
    }

    fn is_quiet(&mut self, look: &Look, now: Instant) -> bool {
        let Stage::Confirming(at_rest) = &mut self.stage else {
            return false;
        };
        let generation = look.group.as_ref().map(|live| live.generation);
        let known = at_rest.filter(|(known, _)| *known == generation);
        *at_rest = (look.is_at_rest).then(|| known.unwrap_or((generation, now)));
        at_rest.is_some_and(|(_, since)| self.first_write.is_none() || now - since >= QUIET)
    }

    /// Why a decrement that landed has left one of our machines. `is_short` tells whether it took
    /// fewer of them than its size.
    fn why_left(&self, look: &Look, is_short: bool) -> Stop {
        let (name, replicas) = (&self.group.name, look.group.as_ref().map(|x| x.replicas));
        let is_taken = |other: &&Machine| look.members.find(other).is_none_or(|x| x.deleting);
        let taken = Vec::from_iter(self.others.iter().filter(is_taken));
        let ran_nothing = |other: &&Machine| other.failed || other.node.is_empty();
        if !is_short {
            Stop::Abandoned(format!("{name} has reached its minimum"))
        } else if replicas.flatten() >= Some(self.sizes.0) {
            let why = format!("something else writes the size of {name}, and has put it back");
            Stop::Hindered(Obstacle::SecondWriter, why)
        } else if !taken.is_empty() && taken.iter().all(ran_nothing) {
            let why = "the controller took another machine that ran nothing";
            Stop::Hindered(Obstacle::AnotherTaken, why.into())
        } else {
            Stop::Failed("the controller did not take this machine".into())
        }
    }
}

#[cfg(test)]
mod tests;
