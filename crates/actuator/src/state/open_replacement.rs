//! A replacement in flight, and its form in the journal.

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Ending, Outcome, Purchase, ReplacementStage, ReplacementStatus};
use serde::{Deserialize, Serialize};

use super::kept_why::kept_why;
use crate::guard::Next;

/// The bytes of its words that the journal keeps for each old machine and each purchase. Each of
/// those has the place of an operation, whose record is larger by more than this.
const KEPT_WHY: usize = 200;
const UNKNOWN_WHY: &str = "a replacement that an earlier leader began";

pub(crate) struct OpenReplacement {
    pub status: ReplacementStatus,
    /// How the removals of its latest drain have ended.
    pub outcomes: Vec<Outcome>,
    /// Whether the engine has been asked since its purchase came, or came to nothing.
    pub is_engine_told: bool,
    /// Since when its next step has been refused, in Unix milliseconds.
    pub blocked_since: Option<i64>,
    /// Since when its drain has been put off for something that should pass.
    pub delayed_since: Option<i64>,
}

impl OpenReplacement {
    /// Takes note of an operation's end, if the operation is one of its own.
    pub(super) fn note_end(&mut self, outcome: &Outcome, cluster: &Cluster) {
        let (Some(operation), status) = (&outcome.operation, &mut self.status) else {
            return;
        };
        if status.machines.contains(&operation.machine) {
            self.outcomes.push(outcome.clone());
        } else if operation.replacement == status.id && outcome.ending() != Ending::Done {
            // Whatever Machine the group gets next was bought for something else, and is not given back.
            (status.purchases).retain(|purchase| purchase.group != operation.group);
            if status.is_pursued() {
                let why = format!("its purchase was not made: {}", outcome.message);
                Next::GiveUp(outcome.obstacle(), why).note_in(
                    status,
                    cluster,
                    outcome.ended_unix_ms,
                );
            }
        }
    }
}

impl From<ReplacementStatus> for OpenReplacement {
    fn from(status: ReplacementStatus) -> Self {
        Self {
            status,
            outcomes: Vec::new(),
            is_engine_told: false,
            blocked_since: None,
            delayed_since: None,
        }
    }
}

/// `message` is not stored, to keep the journal small.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ReplacementRecord {
    id: String,
    stage: String,
    machines: Vec<String>,
    /// Each with its group, its nodes, and the time after which they were made.
    purchases: Vec<(String, i32, i64)>,
    started_unix_ms: i64,
    hourly_saving_micros: i64,
    key: u64,
    traceparent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<String>,
}

impl From<&OpenReplacement> for ReplacementRecord {
    fn from(OpenReplacement { status, .. }: &OpenReplacement) -> Self {
        Self {
            id: status.id.clone(),
            stage: status.stage().as_str_name().into(),
            machines: status.machines.clone(),
            purchases: status
                .purchases
                .iter()
                .map(|x| (x.group.clone(), x.nodes, x.after_unix_ms))
                .collect(),
            started_unix_ms: status.started_unix_ms,
            hourly_saving_micros: status.hourly_saving_micros,
            key: status.key,
            traceparent: status.traceparent.clone(),
            why: (status.why != UNKNOWN_WHY).then(|| {
                kept_why(
                    &status.why,
                    KEPT_WHY * (status.machines.len() + status.purchases.len()),
                )
            }),
        }
    }
}

impl From<ReplacementRecord> for OpenReplacement {
    fn from(record: ReplacementRecord) -> Self {
        let purchase = |(group, nodes, after_unix_ms)| Purchase {
            group,
            nodes,
            after_unix_ms,
        };
        let stage = ReplacementStage::from_str_name(&record.stage);
        let mut status = ReplacementStatus {
            id: record.id,
            stage: stage.unwrap_or(ReplacementStage::Returning).into(),
            machines: record.machines,
            purchases: record.purchases.into_iter().map(purchase).collect(),
            started_unix_ms: record.started_unix_ms,
            why: record.why.unwrap_or_else(|| UNKNOWN_WHY.into()),
            hourly_saving_micros: record.hourly_saving_micros,
            key: record.key,
            traceparent: record.traceparent,
            ..ReplacementStatus::default()
        };
        if !status.is_pursued() {
            status.message = "an earlier leader gave it up".into();
        }
        status.into()
    }
}
