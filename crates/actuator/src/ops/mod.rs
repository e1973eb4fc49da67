//! Carrying out operations, and cleaning up after them.
//!
//! Each operation has a task, which drains its node if it has one, and reports its end. Replicas
//! and delete marks are written only by the task of their [`group`].

pub(crate) mod deletion_costs;
mod drain;
mod evictions;
mod group;
mod one_by_one;
mod precedence;
mod removal;
mod resize;
pub(crate) mod retiring;
mod surge;
pub(crate) mod sweep;
pub(crate) mod taints;
pub(crate) mod times;
mod victim;

pub(crate) use drain::Order;
pub(crate) use group::Job;
pub(crate) use removal::{Removal, reopen, start_removals};
pub(crate) use resize::start_resize;
pub(crate) use victim::Victim;

use std::sync::Arc;

use crate::state::Term;

/// A term, with what its operations share.
#[derive(Clone)]
pub(crate) struct Executor {
    pub term: Arc<Term>,
    queues: Arc<group::Queues>,
    asked: Arc<evictions::Asked>,
    precedence: Arc<precedence::Precedence>,
}

impl Executor {
    pub(crate) fn new(term: Term) -> Self {
        Self {
            term: Arc::new(term),
            queues: Arc::default(),
            asked: Arc::default(),
            precedence: Arc::default(),
        }
    }
}
