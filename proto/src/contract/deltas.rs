//! How the built-in engine asks for deltas: in a header of its response, and not in its decision.
//!
//! An engine that delegates passes the decision on. If that carried `held_revision`, the outer engine
//! would be sent deltas too, and a rule of its own that reads the snapshot would find nothing there.

use tonic::metadata::{MetadataMap, MetadataValue};

const HOLDS_SNAPSHOT: &str = "plimsoll-holds-snapshot";

/// Tells the direct caller that the engine keeps the snapshot of this request.
pub fn set_holds_snapshot(response: &mut MetadataMap) {
    response.insert(HOLDS_SNAPSHOT, MetadataValue::from_static("true"));
}

/// Whether the response stands for one whose `held_revision` is the request's revision.
pub fn holds_snapshot(response: &MetadataMap) -> bool {
    response.get(HOLDS_SNAPSHOT).is_some_and(|x| x == "true")
}
