//! Turns API objects into a compact snapshot, and streams it.
//!
//! Each layer imports only from those below it:
//!
//! - `rpc`, `offline`: the service and its streams; a snapshot from saved objects
//! - `live`: discovers, lists and watches a cluster
//! - `state`: what the watches write and the streams read
//! - `failure`: why a cluster cannot be read
//! - `model`: joins objects into the snapshot
//! - `convert`: from one object to what is kept of it
//! - `kinds`: which kinds are read, and how each is treated
//! - `decode`, `settings`: from JSON or protobuf to structs; what the command line says

#![warn(unreachable_pub)]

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

pub use convert::prices::{Prices, overlaid, read_prices};
pub use convert::size::LONGEST_POD_LIST;
pub use decode::duration::{DurationError, parse_duration};
pub use decode::sheet::{Row, Sheet};
pub use failure::Error;
pub use live::page::pods_in_reply;
pub use live::read_snapshot;
pub use offline::{coerce_scalars, device_of, ignored_objects, snapshot_of};
pub use rpc::Collector;
pub use settings::{AutoDiscovery, AutoDiscoveryError, CloudProvider, Settings};
