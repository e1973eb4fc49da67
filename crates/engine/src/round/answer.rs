//! A decision, as it is put together.

use std::collections::BTreeMap;

use plimsoll_proto::rules::{Shares, namespace_of};
use plimsoll_proto::v1::{Decision, Group, Plan, Reason, SubjectKind};
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::digest::digest;

/// Past its share of these, a namespace's reasons keep only their codes, so that the reply stays
/// within the actuator's limits.
const MOST_REASONS: u64 = 40_000;
/// A reason counts once more for each so many bytes.
const BYTES_OF_A_REASON: usize = 1024;

#[derive(Debug)]
pub(crate) struct Answer {
    pub plan: Plan,
    pub unneeded_nodes: Vec<String>,
    pub steered_nodes: Vec<String>,
    pub retiring_nodes: Vec<String>,
    /// These three are by the id of a replacement, and say why.
    pub withdrawn: BTreeMap<String, String>,
    pub delayed: BTreeMap<String, String>,
    pub outranked: BTreeMap<String, String>,
    now: i64,
    wake: Option<i64>,
    /// Each distinct reason, paired with the ids that it applies to.
    reasons: Vec<(Reason, Vec<String>)>,
    latest_by_message: FxHashMap<u64, usize>,
    /// By the digest of a namespace.
    worded: Shares<u64>,
}

impl Answer {
    pub(crate) fn new(now: i64) -> Self {
        Self {
            plan: Plan::default(),
            unneeded_nodes: Vec::new(),
            steered_nodes: Vec::new(),
            retiring_nodes: Vec::new(),
            withdrawn: BTreeMap::new(),
            delayed: BTreeMap::new(),
            outranked: BTreeMap::new(),
            now,
            wake: None,
            reasons: Vec::new(),
            latest_by_message: FxHashMap::default(),
            worded: Shares::new(MOST_REASONS),
        }
    }

    /// Asks for another decision when a timer ends, unless it has ended.
    pub(crate) fn wake_at(&mut self, unix_ms: i64) {
        if unix_ms > self.now && self.wake.is_none_or(|wake| unix_ms < wake) {
            self.wake = Some(unix_ms);
        }
    }

    /// Gives a reason. Subjects with equal reasons share one entry.
    pub(crate) fn explain<'s>(
        &mut self,
        kind: SubjectKind,
        subjects: impl IntoIterator<Item = &'s String>,
        mut reason: Reason,
    ) {
        let mut subjects = subjects.into_iter().cloned().peekable();
        if kind != SubjectKind::Unspecified && subjects.peek().is_none() {
            return;
        }
        reason.set_kind(kind);
        if let Some(until) = reason.until_unix_ms {
            self.wake_at(until);
        }
        if let Some(subject) = subjects.peek()
            && self.place_of(&reason).is_none()
        {
            let size = 1 + reason.encoded_len() / BYTES_OF_A_REASON;
            if !self
                .worded
                .take(&digest(namespace_of(subject)), size as u64)
            {
                let code = reason.code();
                let message =
                    format!("{code:?}; there are too many reasons to put each into words");
                reason = Reason::new(code, message);
                reason.set_kind(kind);
            }
        }
        match self.place_of(&reason) {
            Some(index) => self.reasons[index].1.extend(subjects),
            None => {
                self.latest_by_message
                    .insert(key(&reason), self.reasons.len());
                self.reasons.push((reason, subjects.collect()));
            }
        }
    }

    fn place_of(&self, reason: &Reason) -> Option<usize> {
        let index = *self.latest_by_message.get(&key(reason))?;
        (self.reasons[index].0 == *reason).then_some(index)
    }

    /// Gives these nodes other reasons than they have had so far.
    pub(crate) fn overrule_nodes(&mut self, reasons: Vec<(&String, Reason)>) {
        self.take_reasons_of(&reasons.iter().map(|(node, _)| *node).collect());
        for (node, reason) in reasons {
            self.explain(SubjectKind::Node, [node], reason);
        }
    }

    /// Edits the reasons of these nodes. Others that share a reason keep it as it is.
    pub(crate) fn add_to_nodes(&mut self, nodes: &FxHashSet<&String>, edit: impl Fn(&mut Reason)) {
        for (mut reason, subjects) in self.take_reasons_of(nodes) {
            edit(&mut reason);
            self.reasons.push((reason, subjects));
        }
    }

    /// Leaves these nodes without a reason, and gives those that they had.
    fn take_reasons_of(&mut self, nodes: &FxHashSet<&String>) -> Vec<(Reason, Vec<String>)> {
        let mut taken = Vec::new();
        if nodes.is_empty() {
            return taken;
        }
        self.reasons.retain_mut(|(reason, subjects)| {
            let is_of_nodes = reason.kind() == SubjectKind::Node;
            let chosen =
                Vec::from_iter(subjects.extract_if(.., |x| is_of_nodes && nodes.contains(&*x)));
            taken.extend((!chosen.is_empty()).then(|| (reason.clone(), chosen)));
            !(is_of_nodes && subjects.is_empty())
        });
        self.latest_by_message.clear();
        taken
    }

    pub(crate) fn explain_cluster(&mut self, reason: Reason) {
        self.explain(SubjectKind::Unspecified, [], reason);
    }

    pub(crate) fn explain_group(&mut self, group: &Group, reason: Reason) {
        self.explain(SubjectKind::Group, [&group.id], reason);
    }

    pub(crate) fn finish(self, memory: Vec<u8>) -> Decision {
        let reasons = self.reasons.into_iter();
        Decision {
            proposed: self.plan.moved().cloned().collect(),
            plan: Some(self.plan),
            reasons: reasons
                .map(|(reason, subjects)| Reason { subjects, ..reason })
                .collect(),
            memory,
            wake_unix_ms: self.wake,
            held_revision: String::new(),
            unneeded_nodes: self.unneeded_nodes,
            steered_nodes: self.steered_nodes,
            retiring_nodes: self.retiring_nodes,
            withdrawn_replacements: self.withdrawn,
            delayed_replacements: self.delayed,
            outranked_replacements: self.outranked,
        }
    }
}

fn key(reason: &Reason) -> u64 {
    let until = reason.until_unix_ms.unwrap_or(0) as u64;
    digest(&reason.message) ^ until.rotate_left(8) ^ reason.kind as u64
}

/// `1 node`, `2 nodes`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::ReasonCode;

    use super::*;

    #[test]
    fn past_its_share_a_namespace_keeps_its_codes_and_another_its_words() {
        let (mut answer, share) = (Answer::new(0), MOST_REASONS as usize / 2);
        let ids = (0..2 * share).map(|index| format!("greedy/{index}"));
        for id in ids.chain(["shop/web".into()]) {
            let reason = Reason::new(ReasonCode::Gated, format!("gate of {id}"));
            answer.explain(SubjectKind::Pod, [&id], reason);
        }
        let reasons = answer.finish(Vec::new()).reasons;
        let [bare, other] = &reasons[share..] else {
            panic!("{} reasons", reasons.len());
        };
        assert_eq!(
            (bare.code(), bare.subjects.len()),
            (ReasonCode::Gated, share)
        );
        assert_eq!(other.message, "gate of shop/web");
    }
}
