//! A whole snapshot: its indexes, and the deltas that keep it current.

mod budget_index;
mod builder;
mod cluster;
mod collections;
mod frozen;
mod layout;
mod machine_index;
mod pod_row;
mod pods;
mod shortages;
mod table;
mod workload_index;

pub use cluster::Cluster;
pub use collections::{Changes, Entry};
pub use layout::NodeFacts;
pub use pod_row::PodRow;
pub use pods::Count;
pub(crate) use shortages::Shortage;
pub use table::rebuild;
