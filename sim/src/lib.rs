//! A stand-in cluster that can judge an autoscaler.
//!
//! [`Stage`] plays the machine controllers, the cloud and the kubelets through a `kube::Client`.
//! [`Server`] is the rest of a control plane, in memory, for use in paused tokio time.
//! [`Checker`] tests the promises at each write that the server takes.
//! The crate shares no code with the autoscaler, so the two do not share mistakes.

mod api;
mod checker;
mod clock;
mod cloud;
mod control;
mod flavor;
mod kind;
pub mod manifest;
mod mirror;
mod neighbours;
mod object;
mod objects;
pub mod resources;
pub mod scenario;
pub mod selector;
mod server;
mod shape;
mod stage;
mod view;

pub use api::{Api, Error};
pub use checker::{Checker, Promise, Rules, Violation};
pub use clock::Clock;
pub use cloud::Undrained;
pub use flavor::Flavor;
pub use kind::Kind;
pub use object::Object;
pub use objects::Objects;
pub use server::{Ambush, Author, Faults, Link, Role, Server, Write};
pub use shape::{Outcome, Shape};
pub use stage::Stage;
pub use view::View;

/// Locks a mutex. Poison only follows a panic, which is reported where it happened.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poison| poison.into_inner())
}
