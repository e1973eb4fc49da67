//! Judges the machines one by one, before any pod is moved.

use std::collections::BTreeMap;

use plimsoll_proto::rules::{self, Ledger, MachineState, Parallelism, Veto};
use plimsoll_proto::v1::{DeleteMark, Machine, Reason, ReasonCode, SubjectKind};

use super::candidate::{Candidate, Pods, is_rival, timer_key};
use super::usage::Usage;
use super::{explain_member, methods, short_jobs, waiting};
use crate::memory::{Subject, UndoneDrains};
use crate::round::Round;
use crate::scene::is_reopening;
use crate::survey::{GroupView, Member, Survey};

/// Returns the candidates, and gives every other member its reason.
pub(crate) fn candidates<'r: 'a, 'a>(
    round: &mut Round<'r>,
    survey: &'a Survey<'a>,
    ledger: &Ledger,
) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::new();
    // Most nodes are busy, so their reasons are put into words once.
    let mut busy: BTreeMap<_, (Usage, Vec<&String>)> = BTreeMap::new();
    let undone_drains = UndoneDrains::new(round.cluster, &round.memory);
    for (group, view) in survey.groups.iter().enumerate() {
        let held = group_veto(ledger, view);
        let too_many_marks = too_many_marks(round, view);
        let account = ledger.open_account(view.group);
        let has_idle_newcomer = held.is_none() && has_idle_newcomer(round, view);
        let mut screen = Screen {
            is_being_scouted: view.is_being_scouted(round.cluster),
            has_idle_newcomer,
            round: &mut *round,
            undone_drains: &undone_drains,
            survey,
            group,
            above_max: account.is_ok_and(|(bounds, account)| account.least > bounds.max),
        };
        let mut held_nodes = Vec::new();
        for (index, member) in view.members.iter().enumerate() {
            let is_booting = member.state == MachineState::Booting;
            let verdict = match (&held, member.node) {
                (_, None) if member.leaving || is_booting && !screen.above_max => continue,
                _ if member.leaving => {
                    Err(Reason::new(ReasonCode::Leaving, "it is being removed").into())
                }
                (_, Some(node)) if node.terminating => Err(reclaimed()),
                (Some(_), Some(node)) => {
                    held_nodes.push(&node.name);
                    continue;
                }
                (Some(veto), None) => Err(veto.clone()),
                (None, _) => match too_many_marks
                    .as_ref()
                    .filter(|_| awaits_its_siblings(member))
                {
                    Some(veto) => Err(veto.clone()),
                    None => screen.judge(index, member),
                },
            };
            match verdict {
                Ok(Screened::Candidate(candidate)) => candidates.push(candidate),
                Ok(Screened::Busy(usage, node)) => busy
                    .entry(usage.gist())
                    .or_insert((usage, Vec::new()))
                    .1
                    .push(node),
                Err(veto) => explain_member(&mut screen.round.answer, view, member, *veto),
            }
        }
        if let Some(veto) = held {
            // Scale-up gives the group its other reasons, such as frozen or below its minimum.
            let is_news = match veto.code() {
                ReasonCode::GroupAtMin => view
                    .group
                    .bounds
                    .is_some_and(|x| view.group.replicas == x.min && x.min > 0),
                code => code == ReasonCode::GroupCannotShrink,
            };
            if is_news {
                round.answer.explain_group(view.group, (*veto).clone());
            }
            round.answer.explain(SubjectKind::Node, held_nodes, *veto);
        }
    }
    for (usage, nodes) in busy.into_values() {
        round
            .answer
            .explain(SubjectKind::Node, nodes, usage.too_high());
    }
    candidates
}

fn reclaimed() -> Veto {
    let message = "the cloud is taking it back, so room for its pods is kept or bought elsewhere";
    Reason::new(ReasonCode::Reclaimed, message)
        .with_remedy("It ends when its Machine is deleted.")
        .into()
}

enum Screened<'a> {
    Candidate(Candidate<'a>),
    /// With the name of its node.
    Busy(Usage, &'a String),
}

/// What keeps every machine of a group.
fn group_veto(ledger: &Ledger, view: &GroupView) -> Option<Veto> {
    let machines = || view.members.iter().map(|member| member.machine);
    let is_marked = machines().any(|x| x.mark() == DeleteMark::Person && !ledger.is_leaving(x));
    let anyone = Machine {
        group: view.group.id.clone(),
        in_shrinking_set: machines().any(|x| x.in_shrinking_set),
        mark: if is_marked {
            DeleteMark::Person.into()
        } else {
            0
        },
        ..Machine::default()
    };
    ledger.check_removal_in_time(&anyone).err()
}

fn awaits_its_siblings(member: &Member) -> bool {
    member.machine.mark() == DeleteMark::Person
        && !member.machine.deleting
        && Parallelism::takes_a_turn(member.machine)
}

/// Marked machines share one decrement, so all their removals are in flight at once.
fn too_many_marks(round: &Round, view: &GroupView) -> Option<Veto> {
    let marked = view
        .members
        .iter()
        .filter(|x| awaits_its_siblings(x))
        .count() as i64;
    let most = round.cluster.scale_down_policy().max_parallel_removals;
    (marked > 1 && marked > most.into()).then(|| {
        let message = format!(
            "{marked} machines of {} have a person's delete mark and must go together, but the limit on removals in flight is {most}",
            view.group.name
        );
        let remedy = "Take some marks off, or raise --max-scale-down-parallelism.";
        Reason::new(ReasonCode::RivalMachine, message).with_remedy(remedy).into()
    })
}

/// Whether an OnDelete rollout keeps an idle node. Then only an older one can go in its place.
fn has_idle_newcomer(round: &Round, view: &GroupView) -> bool {
    let ready = |x: &&Member| x.state == MachineState::Ready && !x.leaving;
    let mut newer = (view.members.iter().filter(ready)).filter(|x| !x.machine.in_shrinking_set);
    let is_idle = |member: &Member| {
        let usage = |node| Usage::of(round, &view.policy, node, member.summary.load).0;
        member.node.map(usage).is_some_and(|usage| usage.is_low())
    };
    !view.group.cannot_shrink.is_empty() && newer.any(is_idle)
}

struct Screen<'s, 'r, 'a> {
    is_being_scouted: bool,
    has_idle_newcomer: bool,
    round: &'s mut Round<'r>,
    undone_drains: &'s UndoneDrains,
    survey: &'a Survey<'a>,
    group: usize,
    above_max: bool,
}

impl<'r: 'a, 'a> Screen<'_, 'r, 'a> {
    fn judge(&mut self, index: usize, member: &'a Member<'a>) -> Result<Screened<'a>, Veto> {
        let (cluster, now, view) = (
            self.round.cluster,
            self.round.now,
            &self.survey.groups[self.group],
        );
        if member.machine.uid.is_empty() {
            let message = "it has no Machine by which it could be chosen";
            return Err(Reason::new(ReasonCode::GroupCannotShrink, message).into());
        }
        if let Some(node) = member.node {
            if let Some(veto) = self.round.veto_on_node(&node.name) {
                return Err(veto.clone().into());
            }
            if node.updating && !node.ready {
                let time = view.policy.unready_time_ms;
                self.round
                    .answer
                    .wake_at(node.ready_changed_unix_ms.saturating_add(time));
            }
            rules::machine_veto(cluster, member.machine, Some(node), now)?;
            if self.is_being_scouted && member.expected.is_some() && !self.above_max {
                let message = "a claim waits to see its devices, which it has not listed yet";
                let reason = Reason::new(ReasonCode::RoomReserved, message);
                return Err(reason
                    .with_remedy("It ends with --max-node-startup-time at the latest.")
                    .into());
            }
            if is_reopening(view, node) {
                let message = "it is being reopened, after a removal that did not finish";
                return Err(Reason::new(ReasonCode::CoolingDown, message).into());
            }
        } else if cluster.node_of(member.machine).is_some() {
            let message = format!("another machine also names node {}", member.machine.node);
            return Err(Reason::new(ReasonCode::NodeProblem, message).into());
        } else {
            rules::machine_veto(cluster, member.machine, None, now)?;
        }
        waiting::veto(self.round, member)?;
        let (rank, method) = methods::choose(self.round, self.survey, view, member)?;
        let may_be_replaced = cluster.scale_down_policy().consolidate
            && method.pods == Pods::NeedRoom
            && member.state == MachineState::Ready
            && !is_rival(member.machine)
            && view.group.cannot_shrink.is_empty();
        let mut candidate = Candidate {
            view,
            member,
            group: self.group,
            index,
            method,
            rank,
            usage: Usage::default(),
            goes_for_an_idle_node: self.has_idle_newcomer && member.machine.in_shrinking_set,
            price: may_be_replaced
                .then(|| rules::own_price(cluster, view.group, member.machine).or(view.price))
                .flatten(),
            pods: Vec::new(),
            key: 0,
            since: None,
            steered_since: None,
        };
        if let Some(node) = member.node.filter(|_| method.needs_low_usage) {
            let changes_at;
            (candidate.usage, changes_at) =
                Usage::of(self.round, &view.policy, node, member.summary.load);
            self.round.answer.wake_at(changes_at.unwrap_or(now));
            if candidate.is_too_busy(self.above_max || candidate.price.is_some()) {
                return Ok(Screened::Busy(candidate.usage, &node.name));
            }
        }
        candidate.key = timer_key(member);
        let (key, memory) = (candidate.key, &self.round.memory);
        // A timer outlasts a removal only if that was undone because its leader stopped.
        let failed_at = memory.failed_at(Subject::Removal(&member.machine.id));
        let shelved = (memory.shelved_timers.get(&key)).filter(|since| failed_at < Some(**since));
        let since = memory.unneeded_since.get(&key).or(shelved);
        candidate.since = since.map(|since| now.min(*since));
        let counts = cluster.scale_down_policy().steer && member.state == MachineState::Ready;
        let steered = memory.steered_since.get(&key).filter(|_| counts);
        candidate.steered_since = steered.map(|since| now.min(*since));
        if method.pods != Pods::NothingToDrain {
            candidate.pods = short_jobs::pods_to_evict(self.round, &candidate)?;
            (self.round.memory).check_culprits(cluster, &candidate.pods, now)?;
        }
        if method.heeds_undone_drains && !candidate.pods.is_empty() && !self.above_max {
            self.undone_drains.veto(cluster, &member.machine.node)?;
        }
        Ok(Screened::Candidate(candidate))
    }
}
