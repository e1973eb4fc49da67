//! The rules behind the promises. The engine plans by them and the guard checks by them, so our
//! own engine's steps are not refused, and no other engine's steps can break a promise.

mod amounts;
mod budgets;
mod devices;
mod disruptions;
mod drain;
mod findings;
mod fleet;
mod group_policy;
mod health;
mod ledger;
mod ledger_reasons;
mod priorities;
mod rivals;
mod rollout;

pub use amounts::{Amounts, gpu_count, node_size};
pub use budgets::Budgets;
pub use devices::{gpu_shares, has_accelerator};
pub use disruptions::Disruptions;
pub use drain::{Fate, fate, is_expendable, machine_veto, node_veto, pods_to_evict};
pub use findings::{Finding, findings};
pub use fleet::{Fleet, Member};
pub use group_policy::{GroupPolicy, provision_time_ms, startup_time_ms, unready_time_ms};
pub use health::{
    MachineState, awaited_since, is_dead, is_ready, is_startup_taint, machine_state,
    state_with_node,
};
pub use ledger::{Account, Assumption, Headroom, Ledger};
pub use priorities::Priorities;
pub use rivals::{reported_error, rival_veto};
pub use rollout::{REVISION_ANNOTATIONS, SetFacts, shrinking_set};

use crate::contract::v1::Reason;

/// Why a step may not be taken. It has no subjects yet.
pub type Veto = Box<Reason>;

/// The released name of [`Member`].
#[doc(hidden)]
pub use Member as Seat;
