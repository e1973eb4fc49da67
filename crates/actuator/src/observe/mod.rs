//! Where every layer notes what happens. Nothing here changes a decision, or waits.

mod liveness;
mod metrics_writer;
mod notice;
mod problems;
mod tally;
pub(crate) mod trace;

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::broadcast;

pub(crate) use metrics_writer::MetricsWriter;
pub use notice::{Call, Notice};
pub(crate) use problems::Trouble;

use crate::settings::{Clock, Settings, Tracers};
use liveness::Liveness;
use problems::Problems;
use tally::Tally;
use trace::Updates;

pub(crate) const KEPT: usize = 100;

/// Its locks are taken last, so it may be called with any other held.
pub(crate) struct Observer {
    pub notices: broadcast::Sender<Notice>,
    pub tally: Tally,
    pub liveness: Liveness,
    pub tracers: Option<Tracers>,
    /// Kept only for traces.
    pub updates: Option<Mutex<Updates>>,
    problems: Mutex<Problems>,
    clock: Clock,
}

impl Observer {
    pub(crate) fn new(settings: &Settings) -> Self {
        let tracers = settings.reporting.tracers.clone();
        Self {
            notices: broadcast::channel(1024).0,
            tally: Tally::default(),
            liveness: Liveness::default(),
            updates: tracers.is_some().then(Mutex::default),
            tracers,
            problems: Mutex::default(),
            clock: settings.clock.clone(),
        }
    }

    pub(crate) fn now(&self) -> i64 {
        (self.clock)()
    }

    pub(crate) fn tell(&self, notice: Notice) {
        self.tally.count(&notice, self.now());
        match notice {
            Notice::Answered { .. } => self.liveness.succeeded(),
            Notice::EngineFailed { .. } => self.liveness.failed(),
            Notice::Stalled => self.liveness.stalled(),
            // These are only counted. In an outage they would crowd out the notices that make Events.
            Notice::Retried | Notice::Reacted(_) => return,
            _ => {}
        }
        // It is no fault if nobody listens.
        let _ = self.notices.send(notice);
    }
}

pub(crate) fn keep_latest<T>(items: &mut VecDeque<T>, item: T) {
    if items.len() == KEPT {
        items.pop_front();
    }
    items.push_back(item);
}
