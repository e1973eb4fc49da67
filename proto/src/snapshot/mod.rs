//! A whole snapshot: its indexes, and the deltas that keep it current.

mod budget_index;
mod changes;
mod cluster;
mod pods;

pub use changes::Changes;
pub use cluster::Cluster;
