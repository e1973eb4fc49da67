//! The generated messages, and what single messages and keys mean.

pub mod defaults;
pub mod deltas;
mod history;
pub mod keys;
pub mod operation;
pub mod quantity;
mod reason;
pub mod requests;
mod selectors;
pub mod step;
pub mod trace;
pub mod words;

/// The generated messages, clients and servers.
pub mod v1 {
    tonic::include_proto!("plimsoll.v1");
}

/// Labels or annotations.
pub type Labels = std::collections::BTreeMap<String, String>;
