//! The engine does not know that its plans are held back, as by a pause, and speaks as if they ran.

use plimsoll_proto::v1::{Reason, ReasonCode, SubjectKind};
use plimsoll_proto::words::short_name;

use crate::state::Hold;

/// What is true instead, if the reason tells of growth that does not happen.
pub(crate) fn held_back(reason: &Reason, hold: &Hold) -> Option<Reason> {
    if reason.code() != ReasonCode::ScalingUp {
        return None;
    }
    let would = match (reason.kind(), reason.names.get("group")) {
        (SubjectKind::Group, _) => "it would grow".into(),
        (_, Some(group)) => format!("a node of {} would be added for it", short_name(group)),
        (_, None) => "a node would be added for it".into(),
    };
    let (code, cause, remedy) = match hold {
        // What would be done is all that a dry run is asked.
        Hold::DryRun => (ReasonCode::ScalingUp, hold.to_string(), ""),
        Hold::Paused => (
            ReasonCode::Halted,
            "Plimsoll is paused".into(),
            "Run `plimsoll resume`.",
        ),
        _ => (
            ReasonCode::Halted,
            hold.to_string(),
            "See `plimsoll status`.",
        ),
    };
    Some(Reason {
        code: code.into(),
        message: format!("{would}, but {cause}"),
        remedy: remedy.into(),
        ..reason.clone()
    })
}
