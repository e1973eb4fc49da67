//! What the actuator shows of itself: its status, reasons, metrics, Events and the status ConfigMap.
//! Nothing here changes a decision, and nothing waits for it.

mod attention;
mod census;
mod events;
pub mod explain;
pub(crate) mod metrics;
mod objects;
mod outbox;
mod requests;
pub(crate) mod status;
mod status_map;
mod writer;

pub(crate) use objects::keep_statuses;
pub(crate) use writer::keep_reporting;
