//! What the watches write and the readers read, behind one lock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::failure::Failure;
use crate::model::Model;
use crate::settings::Settings;

pub(crate) struct Shared {
    state: Mutex<State>,
    /// Signals that there is something to tell readers.
    pub news: watch::Sender<()>,
    /// Signals that a group names a kind of template that has not been looked for.
    pub new_template_kind: Notify,
    /// Counts the calls of Sync. The watchers of Machines list again when it rises.
    pub syncs: watch::Sender<u64>,
}

pub(crate) struct State {
    pub model: Model,
    /// Whether every watch has been in step at one time.
    pub is_synced: bool,
    pub is_stopped: bool,
    pub next_reader: u64,
    /// When work on the latest change began.
    pub changed_at: Instant,
    /// How many of the model's template kinds discovery has looked for.
    pub template_kinds_sought: usize,
    /// By feed of Machines: the count of Sync calls when its last complete list began.
    pub machine_lists: BTreeMap<String, u64>,
    /// The ids of the latest Sync calls that have been answered.
    pub synced_ids: Vec<u64>,
    /// What is behind, and why.
    behind: BTreeMap<String, String>,
    /// The causes that have been logged since the snapshot was last fresh.
    logged: BTreeSet<String>,
}

/// The name under which discovery is behind.
pub(crate) const DISCOVERY: &str = "API discovery";

impl Shared {
    pub(crate) fn new(settings: Settings) -> Self {
        let state = State {
            model: Model::new(settings),
            is_synced: false,
            is_stopped: false,
            next_reader: 0,
            changed_at: Instant::now(),
            template_kinds_sought: 0,
            machine_lists: BTreeMap::new(),
            synced_ids: Vec::new(),
            behind: [(
                DISCOVERY.into(),
                "the APIs have not been discovered yet".into(),
            )]
            .into(),
            logged: BTreeSet::new(),
        };
        Self {
            state: Mutex::new(state),
            news: watch::Sender::new(()),
            new_template_kind: Notify::new(),
            syncs: watch::Sender::new(0),
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a change, leaves the snapshot whole, and wakes the readers if it concerns them.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let outward = |state: &State| {
            (
                state.model.store.revision(),
                state.stale(),
                state.is_synced,
                state.is_stopped,
                state.syncs_served(),
            )
        };
        let (before, began) = (outward(&state), Instant::now());
        let result = change(&mut state);
        let seeks_templates = state.model.template_kinds().len() > state.template_kinds_sought;
        if seeks_templates {
            self.new_template_kind.notify_one();
        }
        if state.behind.is_empty() && !state.logged.is_empty() {
            state.logged.clear();
            tracing::info!("every watch works again");
        }
        let was_synced = state.is_synced;
        state.is_synced |= state.behind.is_empty() && !seeks_templates;
        if state.is_synced {
            state.model.settle();
        }
        if state.is_synced && !was_synced {
            state.model.compact();
        }
        if outward(&state) != before {
            state.changed_at = began;
            self.news.send_replace(());
        }
        result
    }
}

impl State {
    /// Why the snapshot may be out of date.
    pub(crate) fn stale(&self) -> Option<String> {
        self.behind.values().next().cloned()
    }

    /// How many calls of Sync every feed of Machines has listed for.
    pub(crate) fn syncs_served(&self) -> u64 {
        let least = self.machine_lists.values().min();
        least.copied().unwrap_or(u64::MAX)
    }

    /// An earlier reason stands, because it is the cause.
    pub(crate) fn fall_behind(&mut self, what: &str, why: String) {
        self.behind.entry(what.into()).or_insert(why);
    }

    /// Logs each cause once, however many watches meet it and however often they retry.
    pub(crate) fn fail(&mut self, what: &str, failure: &Failure) {
        if self.logged.insert(failure.cause()) {
            tracing::error!("{failure}; no decision is made until that is mended");
        }
        self.behind.insert(what.into(), failure.to_string());
    }

    pub(crate) fn catch_up(&mut self, what: &str) {
        self.behind.remove(what);
    }
}
