//! A decision, as it is put together.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{Decision, Group, Plan, Reason, SubjectKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::digest::digest;

/// Past this many, a further reason keeps only its code, so that the reply stays within the
/// actuator's limits.
const MOST_REASONS: usize = 20_000;

#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub plan: Plan,
    pub unneeded_nodes: Vec<String>,
    pub withdrawn: BTreeMap<String, String>,
    now: i64,
    wake: Option<i64>,
    /// Each distinct reason, paired with the ids that it applies to.
    reasons: Vec<(Reason, Vec<String>)>,
    latest_by_message: FxHashMap<u64, usize>,
}

impl Answer {
    pub(crate) fn new(now: i64) -> Self {
        Self {
            now,
            ..Self::default()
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
        if self.reasons.len() >= MOST_REASONS && kind != SubjectKind::Unspecified {
            let code = reason.code();
            let message = format!("{code:?}; there are too many reasons to put each into words");
            reason = Reason::new(code, message);
            reason.set_kind(kind);
        }
        let key = digest(&reason.message)
            ^ (reason.until_unix_ms.unwrap_or(0) as u64).rotate_left(8)
            ^ kind as u64;
        match self.latest_by_message.get(&key) {
            Some(&index) if self.reasons[index].0 == reason => {
                self.reasons[index].1.extend(subjects);
            }
            _ => {
                self.latest_by_message.insert(key, self.reasons.len());
                self.reasons.push((reason, subjects.collect()));
            }
        }
    }

    /// Gives these nodes other reasons than they have had so far.
    pub(crate) fn overrule_nodes(&mut self, reasons: Vec<(&String, Reason)>) {
        let nodes: FxHashSet<&String> = reasons.iter().map(|(node, _)| *node).collect();
        self.reasons.retain_mut(|(reason, subjects)| {
            let is_of_nodes = reason.kind() == SubjectKind::Node;
            subjects.retain(|node| !(is_of_nodes && nodes.contains(node)));
            !(is_of_nodes && subjects.is_empty())
        });
        self.latest_by_message.clear();
        for (node, reason) in reasons {
            self.explain(SubjectKind::Node, [node], reason);
        }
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
            withdrawn_replacements: self.withdrawn,
        }
    }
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
    fn past_the_limit_every_subject_still_has_its_code() {
        let mut answer = Answer::new(0);
        for index in 0..2 * MOST_REASONS {
            let reason = Reason::new(ReasonCode::Gated, format!("gate {index}"));
            answer.explain(SubjectKind::Pod, [&index.to_string()], reason);
        }
        let reasons = answer.finish(Vec::new()).reasons;
        let last = &reasons[reasons.len() - 1];
        assert_eq!(
            (reasons.len(), last.code(), last.subjects.len()),
            (MOST_REASONS + 1, ReasonCode::Gated, MOST_REASONS)
        );
    }
}
