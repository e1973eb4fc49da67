//! The `plimsoll.v1` contract, and what its services share: applying updates to a snapshot
//! ([`Cluster`]), and the [`rules`] by which the engine plans and the guard checks.
//!
//! A layer imports only from those below it:
//!
//! - `rules`: what the promises allow
//! - `snapshot`: a whole snapshot, indexed
//! - `contract`: single messages and keys

mod contract;
pub mod rules;
mod snapshot;

pub use contract::defaults::{
    UNLIMITED_CORES, UNLIMITED_GIB, UNLIMITED_GRACE_SECONDS, default_policy,
};
pub use contract::operation::OperationKind;
pub use contract::requests::BOOKING_MS;
pub use contract::step::Step;
pub use contract::{Labels, deltas, keys, quantity, trace, v1, words};
pub use snapshot::{Changes, Cluster, Count, Entry, NodeFacts, PodRow, rebuild};

/// The contract as an encoded `FileDescriptorSet`, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest gRPC message that any service sends or accepts.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// The most engine memory that the actuator stores.
pub const MAX_MEMORY_BYTES: usize = 768 << 10;
