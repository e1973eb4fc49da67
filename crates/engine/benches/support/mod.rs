//! The tests' builders, shared with the benchmarks.

// Each benchmark uses a few of them.
#![allow(dead_code)]

#[path = "../../tests/engine/bills.rs"]
pub mod bills;
#[path = "../../tests/engine/contract.rs"]
pub mod contract;
#[path = "../../tests/engine/lab.rs"]
pub mod lab;
#[path = "../../tests/engine/packing.rs"]
pub mod packing;
#[path = "../../tests/engine/shapes.rs"]
pub mod shapes;
