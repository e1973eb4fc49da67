//! What is kept of past decisions.

mod queue;
pub(crate) mod recording;

pub(crate) use queue::RecordingQueue;
