//! Which kinds are read, and how each is treated.

pub mod apis;
pub mod feeds;
pub mod spec;
