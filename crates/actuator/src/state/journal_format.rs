//! The journal as it is stored: JSON under the key `journal` of one ConfigMap.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{Operation, Outcome, Pause, Phase, Verdict};
use plimsoll_proto::words::brief;
use serde::{Deserialize, Serialize};

use super::kept_why::kept_why;
use super::obeyed::Obeyed;
use super::open_replacement::ReplacementRecord;
use super::recent_drains::DrainRecord;

pub(crate) const VERSION: u64 = 1;
pub(crate) const MAX_KEY_BYTES: usize = 128;
pub(crate) const MAX_STEPS: usize = 32;
/// The characters of a pause's reason.
pub(crate) const MAX_REASON: usize = 200;
pub(super) const KEPT_KEYS: usize = 64;
/// The characters of a refusal that the journal keeps.
const KEPT_MESSAGE: usize = 120;
/// The characters of an outcome's message that it keeps.
const KEPT_ENDING: usize = 80;
/// So many operations keep their words, of so many bytes each, which the journal has room for.
const WITH_WHY: usize = 32;
const KEPT_WHY: usize = 240;
const UNKNOWN_WHY: &str = "inherited from an earlier leader";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Contents {
    pub version: u64,
    /// Raised by each new leader.
    pub epoch: u64,
    /// The term that wrote it. It tells two leaders apart even if a lost journal reset the epoch.
    pub term: String,
    pub paused: bool,
    pub operations: Vec<Record>,
    /// The latest idempotency keys, oldest first.
    pub applied: Vec<Applied>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replacements: Vec<ReplacementRecord>,
    /// Narrows `paused`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: PauseTerms,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disruptions: Vec<DrainRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obeyed: Option<Obeyed>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct PauseTerms {
    removals_only: bool,
    reason: String,
    until_unix_ms: Option<i64>,
}

impl From<Pause> for PauseTerms {
    fn from(
        Pause {
            removals_only,
            reason,
            until_unix_ms,
        }: Pause,
    ) -> Self {
        Self {
            removals_only,
            reason,
            until_unix_ms,
        }
    }
}

impl From<PauseTerms> for Pause {
    fn from(
        PauseTerms {
            removals_only,
            reason,
            until_unix_ms,
        }: PauseTerms,
    ) -> Self {
        Self {
            removals_only,
            reason,
            until_unix_ms,
        }
    }
}

/// An operation in flight.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Record {
    pub id: String,
    pub group: String,
    pub machine: String,
    pub node: String,
    pub phase: String,
    pub from: Option<i32>,
    pub to: Option<i32>,
    /// The group's `resourceVersion` on which a replica write may be on the wire.
    pub precondition: Option<String>,
    pub started_unix_ms: i64,
    pub traceparent: String,
    /// A removal's `RemovalCause`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<i32>,
    /// Its words, cut short. Only the first [`WITH_WHY`] records have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

/// What `Apply` answered under one key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Applied {
    pub key: String,
    /// A hash of the plan.
    pub plan: String,
    /// For each step: its refusal, and that refusal's message or else its operation's id.
    pub steps: Vec<(i32, String)>,
    /// By the place of its step: how each operation has ended, if it has.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ended: BTreeMap<usize, Ended>,
}

/// An outcome's ending, obstacle, time and message. It has no names, to keep the journal small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ended(i32, i32, i64, String);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error(
        "the journal has format version {0}, and this build knows only {VERSION}; it is left as it is"
    )]
    Newer(u64),
    #[error("the journal is corrupt: {0}")]
    Corrupt(String),
}

impl Contents {
    pub(crate) fn parse(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let corrupt = |error: serde_json::Error| Unreadable::Corrupt(error.to_string());
        match serde_json::from_str::<Versioned>(text)
            .map_err(corrupt)?
            .version
        {
            newer if newer > VERSION => Err(Unreadable::Newer(newer)),
            _ => serde_json::from_str(text).map_err(corrupt),
        }
    }
}

impl Applied {
    pub(crate) fn new<'a>(
        key: &str,
        plan: &str,
        verdicts: impl Iterator<Item = &'a Verdict>,
    ) -> Self {
        let step = |verdict: &Verdict| match verdict.is_accepted() {
            true => (verdict.refusal, verdict.operation.clone()),
            false => (verdict.refusal, brief(&verdict.message, KEPT_MESSAGE)),
        };
        Self {
            key: key.into(),
            plan: plan.into(),
            steps: verdicts.map(step).collect(),
            ended: BTreeMap::new(),
        }
    }

    /// Keeps the outcome if the operation is one of this plan's, and tells whether it is.
    pub(crate) fn note(&mut self, id: &str, outcome: &Outcome) -> bool {
        let Some(place) = self.steps.iter().position(|(_, text)| text == id) else {
            return false;
        };
        let message = brief(&outcome.message, KEPT_ENDING);
        let ended = Ended(
            outcome.ending,
            outcome.obstacle,
            outcome.ended_unix_ms,
            message,
        );
        self.ended.insert(place, ended);
        true
    }

    /// The outcome of the step at this place, without its operation.
    pub(crate) fn outcome(&self, place: usize) -> Option<Outcome> {
        let Ended(ending, obstacle, ended_unix_ms, message) = self.ended.get(&place)?.clone();
        Some(Outcome {
            operation: None,
            ending,
            ended_unix_ms,
            message,
            obstacle,
            ..Outcome::default()
        })
    }
}

impl Record {
    pub(crate) fn new(operation: &Operation, precondition: Option<String>) -> Self {
        Self {
            id: operation.id.clone(),
            group: operation.group.clone(),
            machine: operation.machine.clone(),
            node: operation.node.clone(),
            phase: operation.phase().as_str_name().into(),
            from: operation.from,
            to: operation.to,
            precondition,
            started_unix_ms: operation.started_unix_ms,
            traceparent: operation.traceparent.clone(),
            cause: Some(operation.cause).filter(|cause| *cause != 0),
            why: (operation.why != UNKNOWN_WHY).then(|| kept_why(&operation.why, KEPT_WHY)),
        }
    }

    /// Each operation comes with its precondition.
    pub(super) fn of_all<'a>(
        operations: impl Iterator<Item = (&'a Operation, Option<String>)>,
    ) -> Vec<Self> {
        let mut records =
            Vec::from_iter(operations.map(|(x, precondition)| Self::new(x, precondition)));
        records.iter_mut().skip(WITH_WHY).for_each(|x| x.why = None);
        records
    }

    pub(crate) fn operation(&self) -> Operation {
        Operation {
            id: self.id.clone(),
            group: self.group.clone(),
            machine: self.machine.clone(),
            node: self.node.clone(),
            phase: Phase::from_str_name(&self.phase)
                .unwrap_or(Phase::Unsettled)
                .into(),
            from: self.from,
            to: self.to,
            started_unix_ms: self.started_unix_ms,
            why: self.why.clone().unwrap_or_else(|| UNKNOWN_WHY.into()),
            traceparent: self.traceparent.clone(),
            cause: self.cause.unwrap_or_default(),
            replacement: String::new(),
        }
    }
}

/// For tests and the fuzzer: a journal as a leader that had read it would store it again.
pub fn rewritten_journal(text: &str) -> Option<String> {
    let mut contents = Contents::parse(text).ok()?;
    for record in &mut contents.operations {
        *record = Record::new(&record.operation(), record.precondition.take());
    }
    for record in &mut contents.replacements {
        *record = (&super::OpenReplacement::from(std::mem::take(record))).into();
    }
    serde_json::to_string(&contents).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::MAX_OPERATIONS;

    const FORMAT_1: &str = r#"{"version":1,"epoch":7,"term":"7-ab12","paused":true,"operations":[
        {"id":"7-ab12-3","group":"MachineSet/ns/a","machine":"ns/a-1","node":"a-1","phase":"PHASE_RESIZING",
         "from":1,"to":0,"precondition":"812","startedUnixMs":1700000000000,"traceparent":""}],
        "applied":[{"key":"k","plan":"9f","steps":[[0,"7-ab12-1"]]}]}"#;

    #[test]
    fn format_1_keeps_opening_whole() {
        let contents = Contents::parse(FORMAT_1).unwrap();
        let operation = contents.operations[0].operation();
        assert_eq!(
            (operation.phase(), operation.to),
            (Phase::Resizing, Some(0))
        );
        assert_eq!(
            Record::new(&operation, Some("812".into())),
            contents.operations[0]
        );
        let stored: serde_json::Value = serde_json::from_str(FORMAT_1).unwrap();
        assert_eq!(serde_json::to_value(&contents).unwrap(), stored);
    }

    #[test]
    fn the_fullest_journal_fits_in_a_config_map() {
        let (namespace, name, id) = ("n".repeat(63), "x".repeat(100), "99999-ffffffff-9999999");
        let operation = Operation {
            id: id.into(),
            group: format!("MachineDeployment/{namespace}/{name}"),
            machine: format!("{namespace}/{name}"),
            node: name,
            phase: Phase::Unsettled.into(),
            from: Some(10_000),
            to: Some(10_000),
            cause: 6,
            why: "w".repeat(2 * KEPT_WHY),
            started_unix_ms: 2_000_000_000_000,
            traceparent: "0".repeat(55),
            ..Operation::default()
        };
        let ended = Ended(3, 4, 2_000_000_000_000, "m".repeat(KEPT_ENDING + 3));
        for (step, ended) in [
            ((10, "m".repeat(KEPT_MESSAGE + 3)), None),
            ((0, id.into()), Some(ended)),
        ] {
            let applied = Applied {
                key: "k".repeat(MAX_KEY_BYTES),
                plan: "f".repeat(32),
                steps: vec![step; MAX_STEPS],
                ended: (0..MAX_STEPS)
                    .filter_map(|place| Some((place, ended.clone()?)))
                    .collect(),
            };
            let contents = Contents {
                operations: Record::of_all(
                    [(&operation, Some("9".repeat(12)))]
                        .iter()
                        .cycle()
                        .take(MAX_OPERATIONS)
                        .cloned(),
                ),
                applied: vec![applied; KEPT_KEYS],
                disruptions: vec![
                    (u32::MAX, 2_000_000_000_000);
                    plimsoll_proto::rules::MOST_DISRUPTIONS
                ],
                pause: PauseTerms {
                    reason: "\u{1}".repeat(MAX_REASON),
                    ..PauseTerms::default()
                },
                ..Contents::default()
            };
            let bytes = serde_json::to_vec(&contents).unwrap().len();
            assert!(bytes < 1 << 20, "{bytes}");
        }
    }

    #[test]
    fn a_newer_journal_is_not_mistaken_for_a_corrupt_one() {
        assert_eq!(
            Contents::parse(r#"{"version":2,"epoch":"x"}"#),
            Err(Unreadable::Newer(2))
        );
        for text in ["", "{", r#"{"version":1}"#, "[]"] {
            assert!(
                matches!(Contents::parse(text), Err(Unreadable::Corrupt(_))),
                "{text}"
            );
        }
    }
}
