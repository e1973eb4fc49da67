//! Plimsoll's command line, and the wiring that makes processes of its three services. The library
//! exists for the binary and its tests, and is no supported API.
//!
//! A layer imports only from those below it:
//!
//! - `cli`: the subcommands' names, and `main`
//! - `savings`: the command that either asks or works it out
//! - `ask`, `whatif`: commands that ask a running autoscaler, and those that work out what would happen
//! - `serve`: the services as processes, or joined in memory
//! - `flags`: shared flags, and the settings that they make
//! - `connect`: connections to API servers and between services, and TLS
//! - `show`: text and web pages
#![doc(hidden)]

pub mod ask;
pub mod cli;
pub mod connect;
pub mod flags;
mod savings;
pub mod serve;
pub mod show;
pub mod whatif;
