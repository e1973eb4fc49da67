//! Why a node went.

use std::collections::BTreeSet;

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
    // A replacement starts its removal anew after an interruption, with the pods that are left.
    let is_part = |x: &&HistoryEntry| {
        let other = x.operation();
        other.id == operation.id
            || !other.replacement.is_empty() && other.replacement == operation.replacement
    };
    let pods = past.iter().filter(is_part).flat_map(|x| &x.pods);
    let pods = BTreeSet::from_iter(pods.map(String::as_str));
    if !pods.is_empty() {
        let named = Vec::from_iter(pods.iter().copied().take(MOST_NAMED));
        message += &format!("; moved: {}", named.join(", "));
    }
    if let more @ 1.. = pods.len().saturating_sub(MOST_NAMED) {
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
