//! Which kinds are read, and how each is treated.

pub(crate) mod apis;
pub(crate) mod feeds;
pub(crate) mod spec;
