//! Marking, and lowering replicas so that the emptied machines go, and no others.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use plimsoll_proto::rules::{Fleet, Ledger, rival_veto};
use plimsoll_proto::v1::{DeleteMark, Group, Machine, Obstacle, Phase};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::confirm::{confirm, note_if_deleted};
use super::{Victim, Workers, marks, replicas};
use crate::api::live::Live;
use crate::api::{Fault, Members};
use crate::state::{Stop, Term};

/// Lets the machines of one plan catch up with the first, so that they share a decrement.
const GATHER: Duration = Duration::from_millis(200);
/// Machines that a person has marked can only go together, and come from different plans.
const GATHER_MARKED: Duration = Duration::from_secs(1);
/// Marks and replicas reach the controller on separate watches. The marks get this head start.
const MARK_LEAD: Duration = Duration::from_secs(1);

/// An emptied machine in the queue for its group's next decrement.
pub(super) struct Ready {
    victim: Arc<Victim>,
    turn: oneshot::Sender<Turn>,
}

#[derive(Clone)]
pub(super) enum Turn {
    /// The machine is going, or it stays and has no mark of ours.
    Ended(Result<(), Stop>),
    /// Nothing was written, for a reason that may pass.
    Later(String),
}

/// Queues a machine. Whoever next gets the group's lock serves all that are queued.
pub(super) async fn join(workers: &Workers, victim: Arc<Victim>) -> Turn {
    let term = &workers.term;
    let gather = if victim.is_marked_by_a_person() {
        GATHER_MARKED
    } else {
        GATHER
    };
    let ((sender, mut turn), group) = (oneshot::channel(), victim.group.clone());
    workers.ready.lock().push(Ready {
        victim,
        turn: sender,
    });
    sleep(gather).await;
    let _lock = term.lock_group(&group.id).await;
    if let Ok(served) = turn.try_recv() {
        return served;
    }
    let mut batch = workers
        .ready
        .lock()
        .extract_if(.., |ready| ready.victim.group.id == group.id)
        .collect();
    let rest = match serve(term, &group, &mut batch).await {
        Ok(()) => Turn::Later("it was passed over".into()),
        Err(turn) => turn,
    };
    batch
        .into_iter()
        .for_each(|ready: Ready| ready.end(rest.clone()));
    turn.try_recv().unwrap_or(rest)
}

impl Ready {
    fn end(self, turn: Turn) {
        // The receiver is gone only if the term is over.
        let _ = self.turn.send(turn);
    }
}

impl From<Stop> for Turn {
    fn from(stop: Stop) -> Self {
        Self::Ended(Err(stop))
    }
}

/// Ends the turn of each machine in the batch, or gives one for all that are left.
async fn serve(term: &Term, planned: &Group, batch: &mut Vec<Ready>) -> Result<(), Turn> {
    let current = replicas::current(term, planned).await?;
    let (group, from) = (current.group, current.live.replicas().unwrap_or(0));
    let members = term.members(&group).await.map_err(Stop::from)?;
    // Otherwise a late watch has the same removal planned and given up again and again.
    for Ready { victim, .. } in batch.iter() {
        (note_if_deleted(term, &group, &members, &victim.machine).await).map_err(Stop::from)?;
    }
    batch.sort_by_key(|ready| !ready.victim.is_marked_by_a_person());
    // Leaving one machine out can make it a rival of the others, so look again after each.
    while let Some((index, turn)) = first_objection(term, &group, from, &members, &victims(batch)) {
        batch.remove(index).end(turn);
    }
    if batch.is_empty() {
        return Ok(());
    }
    let victims = victims(batch);
    let ids: Vec<String> = victims
        .iter()
        .map(|victim| victim.operation.clone())
        .collect();
    term.set_phase(&ids, Phase::Marking);
    term.save().await.map_err(Stop::from)?;

    let to = (from - victims.len() as i32).max(group.bounds.map_or(from, |bounds| bounds.min));
    let written = mark_and_write(term, &group, &ids, (from, to), &victims).await;
    let machines: Vec<Machine> = victims
        .iter()
        .map(|victim| victim.machine.clone())
        .collect();
    let confirmed = confirm(term, &ids, &group, &machines).await;
    let taken = confirmed.gone.iter().filter(|gone| **gone).count() as i32;
    let survived = written.err().unwrap_or_else(|| match confirmed.replicas {
        _ if taken >= from - to => {
            Stop::Abandoned(format!("{} has reached its minimum", group.name))
        }
        Some(replicas) if replicas >= from => Stop::Hindered(
            Obstacle::SecondWriter,
            format!(
                "something else writes the size of {}, and has put it back",
                group.name
            ),
        ),
        _ => Stop::Failed("the controller did not take this machine".into()),
    });
    for (ready, gone) in batch.drain(..).zip(confirmed.gone) {
        ready.end(Turn::Ended(if gone {
            Ok(())
        } else {
            Err(survived.clone())
        }));
    }
    Ok(())
}

fn victims(batch: &[Ready]) -> Vec<Arc<Victim>> {
    batch.iter().map(|ready| ready.victim.clone()).collect()
}

async fn mark_and_write(
    term: &Term,
    group: &Group,
    ids: &[String],
    (from, to): (i32, i32),
    victims: &[Arc<Victim>],
) -> Result<(), Stop> {
    let marking = victims
        .iter()
        .map(|victim| marks::mark(term, group, &victim.machine, &victim.stamp));
    join_all(marking)
        .await
        .into_iter()
        .collect::<Result<(), Fault>>()?;
    sleep(MARK_LEAD).await;
    let last_look = |group: Group| async move {
        let emptiness = victims.iter().map(|victim| victim.check_empty(term));
        join_all(emptiness)
            .await
            .into_iter()
            .collect::<Result<(), Stop>>()?;
        let members = term.members(&group).await?;
        check_minimums(term, victims)?;
        let is_marked = |victim: &Arc<Victim>| {
            members
                .find(&victim.machine)
                .is_some_and(|x| x.mark() != DeleteMark::Unspecified)
        };
        let changed = Stop::Abandoned(format!("{} has changed", group.name));
        match first_objection(term, &group, from, &members, victims) {
            Some((_, Turn::Later(why))) => Err(Stop::Failed(why)),
            Some(_) => Err(changed),
            None if group.bounds.is_none_or(|bounds| to < bounds.min) => Err(changed),
            None if victims.iter().all(is_marked) => Ok(()),
            None => Err(Stop::Failed(
                "someone else has removed the delete mark".into(),
            )),
        }
    };
    replicas::write(term, ids, group, (from, to), last_look).await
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

/// The first of these machines that a decrement by their number would not be sure to take.
fn first_objection(
    term: &Term,
    group: &Group,
    replicas: i32,
    members: &Members,
    victims: &[Arc<Victim>],
) -> Option<(usize, Turn)> {
    let abandon = |why: String| Turn::from(Stop::Abandoned(why));
    let api = group.api.clone().unwrap_or_default();
    // Only the snapshot knows the rollout's strategy.
    let is_in_shrinking_set = |live: &Machine| {
        let cluster = term.process.view.cluster();
        (cluster.machines().get(&live.id)).is_some_and(|seen| seen.in_shrinking_set)
    };
    let staying = || {
        members
            .machines
            .iter()
            .filter(|x| victims.iter().all(|victim| victim.machine.uid != x.uid))
    };
    let object = |index: usize, victim: &Victim| {
        let Some(live) = members.find(&victim.machine).filter(|live| !live.deleting) else {
            return Some(abandon(
                "someone else has deleted the machine, or taken it out of its group".into(),
            ));
        };
        if victim.machine.node.is_empty() && !live.node.is_empty() {
            return Some(abandon("the machine has joined after all".into()));
        }
        let is_in_reach = live.in_shrinking_set && is_in_shrinking_set(live);
        if (members.rolling_out || !group.cannot_shrink.is_empty()) && !is_in_reach {
            return Some(abandon(format!("{} cannot shrink now", group.name)));
        }
        // Those that a person has marked are all emptied, and the controller chooses among them.
        let before = if victim.is_marked_by_a_person() {
            0
        } else {
            index as i64
        };
        if (group.bounds).is_none_or(|bounds| i64::from(replicas) - before <= i64::from(bounds.min))
        {
            return Some(abandon(format!(
                "the bounds of {} no longer allow it",
                group.name
            )));
        }
        // With too many Machines, the controller takes more than ours. With too few, or on Cluster
        // API with one deleting in a replica's place, it takes none.
        if members.alive() != replicas {
            return Some(Turn::Later(format!(
                "{} has {} machines for {replicas} replicas",
                group.name,
                members.alive()
            )));
        }
        if !members.sets_are_at_rest {
            return Some(Turn::Later(format!(
                "the MachineSets of {} have not caught up",
                group.name
            )));
        }
        // Our own mark does not say whether a person's was there first.
        let planned = Machine {
            mark: victim.machine.mark,
            ..live.clone()
        };
        rival_veto(&api, &planned, staying())
            .err()
            .map(|veto| Turn::Later(veto.message))
    };
    victims
        .iter()
        .enumerate()
        .find_map(|(index, victim)| Some((index, object(index, victim)?)))
}
