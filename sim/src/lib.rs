//! A stand-in cluster that can judge an autoscaler.
//!
//! [`Stage`] plays the machine controllers, the cloud and the kubelets through a `kube::Client`.
//! [`Server`] is the rest of a control plane, in memory, for use in paused tokio time.
//! [`Checker`] tests the promises at each write that the server takes.
//! The crate shares no code with the autoscaler, so the two do not share mistakes. It is no
//! supported API.
//!
//! A layer imports only from those below it:
//!
//! - `checker`, `scenario`, `neighbours`: the judge, users' timelines, and other controllers
//! - `outages`: termination notices, and zones that die
//! - `stage`: a cluster to act on
//! - `cloud`: machine controllers and kubelets
//! - `mirror`: their cache
//! - `server`: the API server
//! - `control`, `api`: the scheduler and workload controllers, and a client
//! - `startup`: how long a pod takes to be Ready
//! - `store`, `view`: objects with their history, and as a cluster
//! - `manifest`: objects to start from
//! - `coverage`, `labels`, `defaults`: pods by budget and by label, and what a server fills in
//! - `shape`, `flavor`, `objects`: what a machine is, the machine APIs, and a set of objects
//! - `resources`, `selector`: quantities and label selectors
//! - `object`: one object
//! - `kind`, `clock`, `dice`, `lock`, `signal`: kinds, time, chance, locking and waking
#![doc(hidden)]

mod api;
mod checker;
mod clock;
mod cloud;
mod control;
mod coverage;
mod defaults;
mod dice;
mod flavor;
mod kind;
mod labels;
mod lock;
pub mod manifest;
mod mirror;
mod neighbours;
mod object;
mod objects;
mod outages;
pub mod resources;
pub mod scenario;
pub mod selector;
mod server;
mod shape;
mod signal;
mod stage;
mod startup;
mod store;
mod view;

pub use api::{Api, Error};
pub use checker::{Checker, Promise, Rules, Violation};
pub use clock::Clock;
pub use cloud::Undrained;
pub use dice::Dice;
pub use flavor::Flavor;
pub use kind::Kind;
pub use object::Object;
pub use objects::Objects;
pub use server::{Ambush, Faults, Link, Server};
pub use shape::{Outcome, Shape};
pub use stage::Stage;
pub use store::{Author, Role, Write};
pub use view::View;
