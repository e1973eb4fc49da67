//! Turns API objects into a compact snapshot, and streams it.
//!
//! `feeds` says what to read, `live` lists and watches it, `decode` and `convert` turn one object
//! into what we keep of it, `model` joins objects into the snapshot, and `stream` serves readers.

mod apis;
mod collector;
mod convert;
mod decode;
mod duration;
mod feeds;
mod live;
mod model;
mod offline;
pub mod quantity;
mod settings;
mod state;
mod stream;

pub use collector::{Collector, Error};
pub use duration::{DurationError, parse_duration};
pub use live::read_snapshot;
pub use offline::{ignored_objects, snapshot_of};
pub use settings::{AutoDiscovery, AutoDiscoveryError, CloudProvider, Settings};
