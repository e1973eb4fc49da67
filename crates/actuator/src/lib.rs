//! Asks the engine, checks its plan, and carries it out. It is the only writer.
//!
//! Each layer imports only from those below it:
//!
//! - `rpc`: the gRPC calls
//! - `actuator`: the service as a whole
//! - `leader`: holds the Lease, takes over, and runs one term after another
//! - `planner`: asks the engine, and keeps its memory
//! - `report`: the status, reasons, metrics, Events and the status ConfigMap
//! - `admission`: puts each plan to the guard, and starts what passes
//! - `ops`: carries out operations, and sweeps up after them
//! - `history`: stores operations, and records decisions
//! - `state`: the snapshot, the operations in flight, and the journal that stores them
//! - `api`: requests to the API server
//! - `observe`: notices, problems, counters, liveness and traces
//! - `guard`, `settings`: checks a plan against the promises; what the actuator is told at its start

#![warn(unreachable_pub)]

mod actuator;
mod admission;
mod api;
pub mod guard;
mod history;
mod leader;
mod observe;
mod ops;
mod planner;
mod report;
mod rpc;
mod settings;
mod state;

pub use actuator::Actuator;
pub use history::{page, recording};
pub use leader::Error;
pub use observe::{Call, Notice};
pub use planner::{reply::Reply, round::Round, round::Work};
pub use report::{explain, status::describe};
pub use rpc::Caller;
pub use settings::{Clock, Election, Links, Mode, Recording, Reporting, Settings, Tracers};
pub use state::journal_format::rewritten_journal;
