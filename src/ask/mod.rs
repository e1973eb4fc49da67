//! The commands that ask a running autoscaler, each in a module of its name.

pub mod abort;
pub(crate) mod client;
pub mod dashboard;
pub mod drain;
pub mod explain;
pub mod history;
pub mod pause;
pub mod recordings;
pub mod status;
mod subject;
