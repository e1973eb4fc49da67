//! Why a node went.

use plimsoll_proto::v1::{Ending, ExplainResponse, HistoryEntry, Reason, ReasonCode, SubjectKind};
use plimsoll_proto::words::{duration, short_name};

const MOST_NAMED: usize = 10;

/// `past` are the node's entries. A removal that did not take effect is not why it went.
pub(crate) fn gone(node: &str, past: &[HistoryEntry], now: i64) -> Option<ExplainResponse> {
    let took_effect = |x: &&HistoryEntry| matches!(x.ending(), Ending::Done | Ending::Unspecified);
    let entry = past.last().filter(took_effect)?;
    let (operation, at) = (entry.operation(), entry.last_unix_ms());
    let (group, ago) = (
        short_name(&operation.group),
        duration(now.saturating_sub(at)),
    );
    let mut message = format!("it was removed from {group} {ago} ago: {}", operation.why);
    if !entry.pods.is_empty() {
        let named = &entry.pods[..entry.pods.len().min(MOST_NAMED)];
        message += &format!("; moved: {}", named.join(", "));
    }
    if let more @ 1.. = entry.pods.len().saturating_sub(MOST_NAMED) {
        message += &format!(" and {more} more");
    }
    let reason = Reason::new(ReasonCode::Leaving, message)
        .with_name("group", &operation.group)
        .with_number("removed_unix_ms", at);
    Some(ExplainResponse {
        now_unix_ms: now,
        subject: node.into(),
        reasons: vec![reason.about(SubjectKind::Node, [node])],
        gone: true,
        ..ExplainResponse::default()
    })
}
