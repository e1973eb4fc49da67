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
mod table;
mod workload_index;

pub use cluster::Cluster;
pub use collections::{Changes, Entry};
pub use layout::NodeFacts;
pub use pod_row::PodRow;
pub use pods::Count;
pub use table::rebuild;
pub(crate) use workload_index::Shortage;
