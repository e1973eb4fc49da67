//! A whole snapshot: its indexes, and the deltas that keep it current.

mod budget_index;
mod builder;
mod cluster;
mod collections;
mod pods;

pub use cluster::Cluster;
pub use collections::Changes;
