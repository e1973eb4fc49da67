//! The engine's decisions, on small clusters made by hand and on seeded random ones.
//! The expected outcomes are model-labelled.

mod checks;
mod devices;
mod drains;
mod empty_groups;
mod failures;
mod filters;
mod growth;
mod harm;
mod incremental;
mod memory;
mod payback;
mod prices;
mod properties;
mod random;
mod reasons;
mod removal;
mod savings;
mod service;
mod steering;
mod storage;
mod successors;
mod templates;
mod tenants;
mod trickle;
mod upkeep;

use plimsoll_lab::{bills, contract, lab, packing, shapes};
