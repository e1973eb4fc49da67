//! What lives as long as the process, leading or not.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_proto::v1::{DecisionSummary, Outcome, Reason, Verdict};
use plimsoll_proto::words::printable;
use tokio::sync::broadcast;

use crate::notice::{Call, Notice};
use crate::report::trace::Updates;
use crate::report::{Pulse, Tally};
use crate::term::Term;
use crate::view::View;
use crate::{Links, Settings};

const KEPT: usize = 100;

pub(crate) struct Shared {
    pub settings: Settings,
    pub links: Links,
    pub view: View,
    pub board: Mutex<Board>,
    /// The term in progress, once its takeover is done.
    pub term: Mutex<Option<Arc<Term>>>,
    pub notices: broadcast::Sender<Notice>,
    pub tally: Tally,
    pub pulse: Pulse,
    /// Kept only for traces.
    pub updates: Option<Mutex<Updates>>,
    random: Mutex<fastrand::Rng>,
}

/// The latest word on everything, for those who ask.
#[derive(Default)]
pub(crate) struct Board {
    pub lease_holder: String,
    pub scale_up: Answer,
    pub scale_down: Answer,
    /// The nodes that will go once their timers end.
    pub unneeded: Vec<String>,
    pub decisions: VecDeque<DecisionSummary>,
    pub outcomes: VecDeque<Outcome>,
    /// The actuator's own problems, by what they concern.
    pub problems: BTreeMap<&'static str, String>,
    /// When each problem that has been mended stops being shown, in Unix milliseconds.
    lapses: BTreeMap<&'static str, i64>,
}

/// The engine's latest answer to one of the two calls.
#[derive(Default)]
pub(crate) struct Answer {
    pub reasons: Vec<Reason>,
    pub verdicts: Vec<Verdict>,
}

impl Shared {
    pub fn new(settings: Settings, links: Links) -> Self {
        // Two processes that were given one seed must still not make the same ids.
        let who = xxhash_rust::xxh3::xxh3_64(settings.identity.as_bytes());
        let mut random = fastrand::Rng::with_seed(settings.seed ^ who ^ (settings.clock)() as u64);
        Self {
            view: View::new(random.u64(..)),
            tally: Tally::default(),
            pulse: Pulse::default(),
            updates: settings.reporting.tracers.is_some().then(Mutex::default),
            settings,
            links,
            board: Mutex::default(),
            term: Mutex::default(),
            notices: broadcast::channel(1024).0,
            random: Mutex::new(random),
        }
    }

    pub fn now(&self) -> i64 {
        (self.settings.clock)()
    }

    pub fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }

    pub fn tell(&self, notice: Notice) {
        self.tally.count(&notice, self);
        match notice {
            Notice::Answered { .. } => self.pulse.succeeded(),
            Notice::EngineFailed { .. } => self.pulse.failed(),
            Notice::Stalled => self.pulse.stalled(),
            _ => {}
        }
        // It is no fault if nobody listens.
        let _ = self.notices.send(notice);
    }

    /// Records a problem, and logs it unless it is the one already recorded.
    pub fn complain(&self, about: &'static str, message: impl ToString) {
        let message = printable(&message.to_string());
        let before = {
            let mut board = self.board.lock();
            board.drop_lapsed(self.now());
            board.lapses.remove(about);
            board.problems.insert(about, message.clone())
        };
        if before.as_ref() != Some(&message) {
            tracing::warn!(about, "{message}");
        }
    }

    /// For a problem that is mended at once, but that a person should still get to see.
    pub fn clear_after(&self, about: &'static str, time: Duration) {
        let end = self.now().saturating_add(time.as_millis() as i64);
        let mut board = self.board.lock();
        if board.problems.contains_key(about) {
            board.lapses.entry(about).or_insert(end);
        }
    }

    pub fn all_clear(&self, about: &'static str) {
        if self.board.lock().problems.remove(about).is_some() {
            tracing::info!(about, "working again");
        }
    }
}

pub(crate) fn keep_latest<T>(items: &mut VecDeque<T>, item: T) {
    if items.len() == KEPT {
        items.pop_front();
    }
    items.push_back(item);
}

impl Board {
    pub fn drop_lapsed(&mut self, now: i64) {
        for (about, _) in self.lapses.extract_if(.., |_, end| *end <= now) {
            self.problems.remove(about);
        }
    }

    pub fn answer(&mut self, call: Call) -> &mut Answer {
        match call {
            Call::ScaleUp => &mut self.scale_up,
            Call::ScaleDown => &mut self.scale_down,
        }
    }
}
