//! What both decisions start with: the memory, brought up to date with what has happened.

mod answer;
mod vetoes;

use std::collections::BTreeSet;

use plimsoll_proto::rules::{
    Calendar, Delivery, MachineState, Pace, awaited_since, machine_state, provision_time_ms,
};
use plimsoll_proto::v1::{
    Decision, Disruption, Ending, Group, Obstacle, Operation, Outcome, Reason, ReasonCode,
    ReplacementStage, ReplacementStatus, Situation, SubjectKind,
};
use plimsoll_proto::{Cluster, OperationKind, words};
use prost::Message;
use rustc_hash::FxHashSet;

pub(crate) use answer::{Answer, count};

use crate::digest::digest;
use crate::memory::{GroupRecord, Memory, Strike, Subject};
use crate::model::Summaries;
use vetoes::Vetoes;

pub(crate) struct Round<'a> {
    pub cluster: &'a Cluster,
    pub summaries: &'a Summaries,
    pub operations: &'a [Operation],
    pub replacements: &'a [ReplacementStatus],
    pub disruptions: &'a [Disruption],
    pub now: i64,
    pub seed: u64,
    pub work_limit: u64,
    pub memory: Memory,
    pub answer: Answer,
    /// The names of the nodes that the cloud is about to take back.
    pub reclaimed: BTreeSet<&'a str>,
    vetoes: Vetoes<'a>,
}

impl<'a> Round<'a> {
    pub(crate) fn new(
        cluster: &'a Cluster,
        summaries: &'a Summaries,
        situation: &'a Situation,
        work_limit: u64,
    ) -> Self {
        Self {
            cluster,
            summaries,
            operations: &situation.operations,
            replacements: &situation.replacements,
            disruptions: &situation.disruptions,
            now: situation.now_unix_ms,
            seed: situation.seed,
            work_limit,
            memory: Memory::read(cluster, &situation.memory),
            answer: Answer::new(situation.now_unix_ms),
            reclaimed: BTreeSet::new(),
            vetoes: Vetoes::new(&situation.vetoes),
        }
    }

    pub(crate) fn run(
        cluster: &'a Cluster,
        summaries: &'a Summaries,
        situation: &'a Situation,
        work_limit: u64,
        decide: fn(&mut Round<'a>),
    ) -> Decision {
        let mut round = Self::new(cluster, summaries, situation, work_limit);
        if let Some(reason) = halted(cluster) {
            // Nothing is watched while scaling is halted, so no node's time stays unbroken.
            round.memory.unneeded_since.clear();
            round.memory.shelved_timers.clear();
            round.memory.steered_since.clear();
            round.answer.explain_cluster(reason);
        } else {
            round.read_groups();
            for outcome in &situation.outcomes {
                round.read_outcome(outcome);
                round.memory.note_culprit(cluster, outcome);
            }
            for group in cluster.groups().values() {
                round
                    .memory
                    .watch_size(cluster, group, round.operations, round.seed, round.now);
            }
            round.read_machines();
            round.read_notices();
            situation
                .replacements
                .iter()
                .for_each(|x| round.read_replacement(x, &situation.outcomes));
            let (operations, outcomes) = (round.operations, &situation.outcomes);
            round
                .memory
                .note_drains(cluster, operations, outcomes, round.now);
            round.memory.review_bookings(cluster, round.now);
            let calendars = cluster.scaling_policies().values().map(Calendar::new);
            for edge in calendars.filter_map(|x| x.next_edge(situation.now_unix_ms)) {
                round.answer.wake_at(edge);
            }
            decide(&mut round);
        }
        round.answer.finish(round.memory.write(cluster))
    }

    /// Whether any group has, or is being given, more replicas than Machines.
    pub(crate) fn has_unbuilt_replicas(&self) -> bool {
        let alive = |id: &str| self.cluster.alive_count(id) as i32;
        let mut groups = self.cluster.groups().values();
        groups.any(|group| group.replicas > alive(&group.id))
            || self.operations.iter().any(may_grow)
    }

    pub(crate) fn with_work<'p>(&self, pace: &Pace<'p>) -> Pace<'p> {
        (pace.clone()).with_work(self.operations, self.disruptions, self.replacements)
    }

    /// Why the group may not grow for now: a rest, or another engine's veto.
    pub(crate) fn backed_off(&self, group: &Group) -> Option<Reason> {
        let rest = || self.memory.rest_from_growing(self.cluster, group, self.now);
        (self.vetoes.on(SubjectKind::Group, &group.id).cloned()).or_else(rest)
    }

    pub(crate) fn veto_on_node(&self, node: &str) -> Option<&Reason> {
        self.vetoes.on(SubjectKind::Node, node)
    }

    fn read_groups(&mut self) {
        let (cluster, now) = (self.cluster, self.now);
        self.memory.forget_departed_groups(cluster);
        for group in cluster.groups().values() {
            let record = self.memory.group(group);
            note_declaration(record, group, now);

            if !record.failed_machines.is_empty() {
                let members = cluster.members(&group.id);
                let present: FxHashSet<u64> = members.map(|x| digest(&x.id)).collect();
                record.failed_machines.retain(|x| present.contains(x));
            }
        }
    }

    /// An outcome comes in many requests, so each effect depends on its end time alone.
    fn read_outcome(&mut self, outcome: &Outcome) {
        let Some(operation) = &outcome.operation else {
            return;
        };
        let Some(record) = self.memory.groups.get_mut(&operation.group) else {
            return;
        };
        let (at, is_removal) = (outcome.ended_unix_ms, operation.is_removal());
        let (cluster, group) = (self.cluster, &operation.group);

        let (ending, obstacle) = (outcome.ending(), outcome.obstacle());
        if ending == Ending::Done || obstacle == Obstacle::SecondWriter {
            record.note_write(operation, at, self.seed);
        }
        let is_renewal =
            (self.replacements.iter()).any(|x| x.id == operation.replacement && is_renewal(x));
        match ending {
            // Renewals come one after another, so their delays would never end.
            Ending::Done if is_renewal => {}
            Ending::Done if is_removal => record.shrank_at = record.shrank_at.max(Some(at)),
            Ending::Done if is_scale_up(operation) => record.grew_at = record.grew_at.max(Some(at)),
            _ if obstacle == Obstacle::Aborted => self.note_abort(&operation.machine, at),
            Ending::Failed if is_removal => {
                record.removal_failed_at = record.removal_failed_at.max(Some(at));
                self.note_failed_removal(&operation.machine, ending, at);
            }
            Ending::Abandoned if is_removal && !obstacle.is_an_interruption() => {
                self.note_failed_removal(&operation.machine, ending, at);
            }
            Ending::Failed if Some(at) > record.resize_failed_at => {
                record.resize_failed_at = Some(at);
                let cause = format!("a resize failed: {}", outcome.message);
                match obstacle {
                    Obstacle::ApiServer => {}
                    Obstacle::Unanswered => self.memory.put_on_trial(cluster, group, at),
                    _ => self
                        .memory
                        .back_off(cluster, group, Strike::new(at, &cause)),
                }
            }
            _ => {}
        }
    }

    /// A removal is abandoned when the cluster changes under it, which may happen once by chance.
    fn note_failed_removal(&mut self, machine: &str, ending: Ending, at: i64) {
        let strike = Strike {
            may_be_chance: ending == Ending::Abandoned,
            ..Strike::new(at, "")
        };
        (self.memory).strike(self.cluster, Subject::Removal(machine), strike);
    }

    /// Otherwise the next decision would plan the same again.
    fn note_abort(&mut self, machine: &str, at: i64) {
        let strike = Strike::new(at, "an operator aborted its removal");
        (self.memory).strike(self.cluster, Subject::Removal(machine), strike);
    }

    fn read_replacement(&mut self, replacement: &ReplacementStatus, outcomes: &[Outcome]) {
        let (cluster, now) = (self.cluster, self.now);
        if let Some(at) = replacement
            .ended_unix_ms
            .filter(|_| !replacement.message.is_empty())
        {
            for machine in &replacement.machines {
                match replacement.obstacle() {
                    Obstacle::Aborted => self.note_abort(machine, at),
                    _ => self.note_failed_removal(machine, Ending::Abandoned, at),
                }
            }
            // The snapshot shows neither of these causes, so only the memory can prevent the next purchase.
            let found_no_room = replacement.obstacle() == Obstacle::NoRoom;
            let is_its_failed_drain = |x: &Outcome| {
                let is_its = |x: &Operation| x.is_removal() && x.replacement == replacement.id;
                (x.ending(), x.obstacle()) == (Ending::Failed, Obstacle::Unspecified)
                    && x.operation.iter().any(is_its)
            };
            if found_no_room || outcomes.iter().any(is_its_failed_drain) {
                let cause = if found_no_room {
                    ""
                } else {
                    &replacement.message
                };
                let strike = Strike {
                    may_be_chance: !found_no_room,
                    ..Strike::new(at, cause)
                };
                (self.memory).strike(cluster, Subject::Move(replacement.key), strike);
            }
        }
        let is_waiting = replacement.stage() == ReplacementStage::Waiting;
        for purchase in replacement.purchases.iter().filter(|_| is_waiting) {
            // Its nodes are given back before they would count against the group in any other way.
            let started = replacement.started_unix_ms;
            if now.saturating_sub(started) >= purchase.patience_ms(cluster)
                && let Delivery::Failed(why) =
                    purchase.delivery(cluster, self.operations, started, now)
            {
                (self.memory).back_off(cluster, &purchase.group, Strike::new(now, &why));
            }
        }
    }

    /// For a move that must give way to something which was not foreseen when it was planned. Once
    /// may be chance. If it happens again, the same plan would only meet the same end.
    pub(crate) fn note_giving_way(&mut self, replacement: &ReplacementStatus, why: &str) {
        let strike = Strike {
            may_be_chance: true,
            ..Strike::new(replacement.started_unix_ms, why)
        };
        (self.memory).strike(self.cluster, Subject::Move(replacement.key), strike);
    }

    /// A real notice is followed by the node's end within minutes. If one stays, room for its pods would
    /// be paid for without end, so it counts only for the provision time.
    fn read_notices(&mut self) {
        let (cluster, earlier) = (self.cluster, std::mem::take(&mut self.memory.notices));
        for node in cluster.nodes().values().filter(|node| node.terminating) {
            let since = earlier
                .get(&digest(&node.name))
                .copied()
                .unwrap_or(self.now);
            self.memory.notices.insert(digest(&node.name), since);
            let end = since.saturating_add(provision_time_ms(cluster, None));
            if self.now < end {
                self.answer.wake_at(end);
                self.reclaimed.insert(&node.name);
            }
        }
    }

    fn read_machines(&mut self) {
        let cluster = self.cluster;
        for machine in cluster.nodeless_machines().filter(|x| !x.deleting) {
            let Some(group) = cluster.group_of(machine) else {
                continue;
            };
            let time = provision_time_ms(cluster, Some(group));
            let what = match machine_state(cluster, machine, self.now) {
                MachineState::Failed => "failed".to_owned(),
                MachineState::NeverJoined if machine.awaited_since_unix_ms.is_some() => format!(
                    "and those that it replaced had no node after {}",
                    words::duration(time)
                ),
                MachineState::NeverJoined => format!("had no node after {}", words::duration(time)),
                _ => {
                    let deadline = awaited_since(machine).saturating_add(time);
                    self.answer.wake_at(deadline);
                    continue;
                }
            };
            self.memory.back_off_for(cluster, machine, &what, self.now);
        }
    }
}

/// A fence counts, since the write of an earlier leader that it settles may have been an increase.
pub(crate) fn may_grow(operation: &Operation) -> bool {
    matches!(operation.kind(), OperationKind::Grow | OperationKind::Fence)
}

/// Whether it starts the delay after a scale-up. A replacement's purchase is no sign of demand.
pub(crate) fn is_scale_up(operation: &Operation) -> bool {
    may_grow(operation) && operation.replacement.is_empty()
}

/// Whether it is for an old, outdated or drained node. Any other replacement saves something.
pub(crate) fn is_renewal(replacement: &ReplacementStatus) -> bool {
    replacement.hourly_saving_micros == 0
}

fn halted(cluster: &Cluster) -> Option<Reason> {
    let why = match cluster.policy() {
        policy if !policy.halted.is_empty() => &policy.halted,
        // Its zeros would make every booting machine look overdue.
        policy if policy.health.is_none() => "the snapshot has no health policy",
        _ => return None,
    };
    let reason = Reason::new(ReasonCode::Halted, format!("scaling is halted: {why}"));
    Some(reason.with_remedy("Scaling resumes as soon as that is put right."))
}

/// What was learned about a group's nodes does not survive an edit.
fn note_declaration(record: &mut GroupRecord, group: &Group, now: i64) {
    let declared = group.template.as_ref().map(Message::encode_to_vec);
    let declaration = digest(declared.unwrap_or_default())
        ^ digest(&group.uid).rotate_left(1)
        ^ group.template_key;
    if record.declaration == declaration {
        return;
    }
    if record.declaration != 0 {
        // Creation times are in whole seconds.
        record.edited_at = Some(now.saturating_sub(now.rem_euclid(1000)));
    }
    (record.declaration, record.renewing_since) = (declaration, None);
    record.sample.clear();
}
