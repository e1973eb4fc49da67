//! What is kept of past decisions.

pub(crate) mod recording;
