//! What is released, pinned: a later build may add to it, and takes nothing away.
//! docs/releasing.md says how the lists grow.

#[path = "../e2e/support/binary.rs"]
mod binary;
mod flags;
mod json;
mod list;
mod metrics;
mod mid_replacement;
mod scene;
mod stored;
mod values;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
