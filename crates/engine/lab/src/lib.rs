//! Made-up clusters, workloads and checks that the engine's tests and benchmarks share.

pub mod bills;
pub mod contract;
pub mod lab;
pub mod packing;
pub mod shapes;
