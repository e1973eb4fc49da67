//! The `plimsoll.v1` contract, and what its services share: applying updates to a snapshot
//! ([`Cluster`]), and the [`rules`] by which the engine plans and the guard checks.

mod budget_index;
mod changes;
mod cluster;
mod defaults;
pub mod keys;
mod pods;
mod reason;
pub mod rules;
mod selectors;
pub mod trace;
pub mod words;

pub use changes::Changes;
pub use cluster::Cluster;
pub use defaults::{UNLIMITED_CORES, UNLIMITED_GIB, default_policy};

/// The generated messages, clients and servers.
pub mod v1 {
    tonic::include_proto!("plimsoll.v1");
}

/// The contract as an encoded `FileDescriptorSet`, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest gRPC message that any service sends or accepts.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// The most engine memory that the actuator stores.
pub const MAX_MEMORY_BYTES: usize = 768 << 10;

/// Labels or annotations.
pub type Labels = std::collections::BTreeMap<String, String>;
