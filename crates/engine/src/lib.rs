//! Decides which groups grow and which machines go.
//!
//! [`scale_up`] and [`scale_down`] are pure: they do no I/O and read no clock, and the same input
//! gives the same output. Both open a `round` (what the `memory` and the outcomes say), take a
//! `survey` of the groups, and try pods on a `scene` of the nodes that exist or are on their way,
//! by the scheduler's filters in `place`. [`Engine`] serves them over gRPC.

mod answer;
mod backoff;
mod down;
mod drains;
mod memory;
mod pack;
mod place;
mod round;
mod scene;
mod second_writer;
mod service;
mod survey;
mod up;
mod work;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Decision, Situation};

pub use place::fits;
pub use service::Engine;
pub use work::WORK_LIMIT;

/// Which groups grow, and why each pod without a node waits. The situation's own snapshot and
/// delta are not read.
pub fn scale_up(cluster: &Cluster, situation: &Situation) -> Decision {
    scale_up_within(cluster, situation, WORK_LIMIT)
}

/// Which machines go, and why each node stays. The situation's own snapshot and delta are not read.
pub fn scale_down(cluster: &Cluster, situation: &Situation) -> Decision {
    scale_down_within(cluster, situation, WORK_LIMIT)
}

/// [`scale_up`], with another limit than [`WORK_LIMIT`].
pub fn scale_up_within(cluster: &Cluster, situation: &Situation, work_limit: u64) -> Decision {
    round::Round::run(cluster, situation, work_limit, up::decide)
}

/// [`scale_down`], with another limit than [`WORK_LIMIT`].
pub fn scale_down_within(cluster: &Cluster, situation: &Situation, work_limit: u64) -> Decision {
    round::Round::run(cluster, situation, work_limit, down::decide)
}
