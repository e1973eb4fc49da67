//! Turns API objects into a compact snapshot, and streams it.
//!
//! Each layer imports only from those below it:
//!
//! - `compat`: public paths outside the supported surface
//! - `rpc`, `offline`: the service and its streams; a snapshot from saved objects
//! - `live`: discovers, lists and watches a cluster
//! - `state`: what the watches write and the streams read
//! - `failure`: why a cluster cannot be read
//! - `model`: joins objects into the snapshot
//! - `convert`: from one object to what is kept of it
//! - `kinds`: which kinds are read, and how each is treated
//! - `decode`, `settings`: from JSON or protobuf to structs; what the command line says

#![warn(unreachable_pub)]

mod compat;
mod convert;
mod decode;
mod failure;
mod kinds;
mod live;
mod model;
mod offline;
mod rpc;
mod settings;
mod state;

#[doc(hidden)]
pub use compat::*;
pub use failure::Error;
pub use offline::device_of;
pub use rpc::Collector;
pub use settings::{AutoDiscovery, AutoDiscoveryError, CloudProvider, Settings};
