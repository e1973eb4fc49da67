//! A limit on a decision's work. It counts steps, not time, so that it is the same on every run.

use plimsoll_proto::v1::{Reason, ReasonCode};

/// The steps that one decision may take. A step is one comparison of a request with free room.
pub const WORK_LIMIT: u64 = 200_000_000;

/// The steps charged for trying one pod on one host, or for one update of a count.
pub(crate) const CHECK: usize = 12;
/// The steps charged for matching labels or taints.
pub(crate) const MATCH: usize = 40;
/// The steps charged for asking the ledger.
pub(crate) const HEADROOM: usize = 15 * MATCH;

#[derive(Debug)]
pub(crate) struct Work {
    spent: u64,
    limit: u64,
}

impl Work {
    pub(crate) fn new(limit: u64) -> Self {
        Self { spent: 0, limit }
    }

    pub(crate) fn charge(&mut self, steps: usize) {
        self.spent = self.spent.saturating_add(steps as u64);
    }

    pub(crate) fn spent(&self) -> u64 {
        self.spent
    }

    /// Allows `steps` more, counted from now.
    pub(crate) fn allow(&mut self, steps: u64) {
        self.limit = self.spent.saturating_add(steps);
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.spent >= self.limit
    }
}

pub(crate) fn stopped_early() -> Reason {
    Reason::new(
        ReasonCode::StoppedEarly,
        "the decision reached its work limit before it came to this one",
    )
    .with_remedy("It is looked at again as those ahead of it are dealt with.")
}
