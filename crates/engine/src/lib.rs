//! Decides which groups grow and which machines go.
//!
//! [`scale_up`] and [`scale_down`] are pure: they do no I/O and read no clock, and the same input
//! gives the same output. A [`Model`] gives the same decisions on a cluster that deltas keep
//! current, and [`Engine`] serves those over gRPC.
//!
//! Each layer imports only from those below it:
//!
//! - `service`, `world`: the gRPC service; and a made-up cluster that carries plans out
//! - `what_if`: savings, drains and bills, tried on a copy of the cluster
//! - `up`, `down`: the two decisions
//! - `buy`: chooses the groups that add nodes for pods
//! - `scene`: the nodes that exist or are on their way, and the packing of pods onto them
//! - `survey`: each group's members and health, and what its next node will be like
//! - `round`: brings the memory up to date, and collects the answer
//! - `memory`: what is carried from one decision to the next
//! - `model`: the snapshot and a summary of each node, which are kept between calls
//! - `place`: the scheduler's filters
//! - `work`, `undo`, `digest`: the limit on a decision's work, trying changes, and hashing

#![warn(unreachable_pub)]

mod buy;
mod digest;
mod down;
mod memory;
mod model;
mod place;
mod round;
mod scene;
mod service;
mod survey;
mod undo;
mod up;
mod what_if;
mod work;
mod world;

pub use down::{scale_down, scale_down_within};
pub use model::Model;
pub use place::fits;
pub use service::Engine;
pub use up::{scale_up, scale_up_within};
pub use what_if::{Outlook, outlook, savings, try_drain};
pub use world::World;
