//! The engine's decisions, on small clusters made by hand and on seeded random ones.
//! The expected outcomes are model-labelled.

mod bills;
mod contract;
mod devices;
mod drains;
mod empty_groups;
mod failures;
mod filters;
mod growth;
mod harm;
mod incremental;
mod lab;
mod memory;
mod packing;
mod prices;
mod properties;
mod random;
mod reasons;
mod removal;
mod service;
mod shapes;
mod storage;
mod templates;
mod tenants;
