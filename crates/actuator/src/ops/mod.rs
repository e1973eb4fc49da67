//! Carrying out operations, and cleaning up after them.

mod confirm;
mod decrement;
mod drain;
mod evictions;
mod inherit;
mod marks;
mod one_by_one;
mod removal;
mod replicas;
mod resize;
mod surge;
pub(crate) mod sweep;
mod taints;
mod victim;

pub(crate) use drain::{Gate, drain_together};
pub(crate) use inherit::inherit;
pub(crate) use marks::annotate;
pub(crate) use removal::{remove, reopen};
pub(crate) use resize::resize;
pub(crate) use victim::Victim;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::state::Term;

/// A term, with what its operations share.
#[derive(Clone)]
pub(crate) struct Workers {
    pub term: Arc<Term>,
    /// Emptied machines that wait for their group's next decrement.
    ready: Arc<Mutex<Vec<decrement::Ready>>>,
    asked: Arc<evictions::Asked>,
}

impl Workers {
    pub(crate) fn new(term: Term) -> Self {
        Self {
            term: Arc::new(term),
            ready: Arc::default(),
            asked: Arc::default(),
        }
    }
}
