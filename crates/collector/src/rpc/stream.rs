//! One reader's stream: a full snapshot, then merged deltas and heartbeats.

use std::collections::btree_map::Entry;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::v1::{Delta, Pod, WatchSnapshotsResponse};
use plimsoll_proto::{Changes, Cluster};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::state::{Shared, State};

const HEARTBEAT: Duration = Duration::from_secs(4);
/// Each update wakes the reader, which costs more than the change itself. So churn is gathered for
/// this long for each hundred nodes.
const GATHERING: Duration = Duration::from_millis(10);
const MOST_GATHERING: Duration = Duration::from_millis(250);
/// Entries in one chunk, give or take the pods of one node.
const CHUNK: usize = 500;

pub(crate) struct Reader {
    shared: Arc<Shared>,
    news: watch::Receiver<()>,
    cursor: Cursor,
    /// When the last response was made.
    sent_at: Instant,
}

#[derive(Default)]
struct Cursor {
    id: u64,
    revision: u64,
    stale: String,
    synced_ids: Vec<u64>,
    /// What is left of a full snapshot.
    walk: Option<Walk>,
    /// What is left of a delta.
    unsent: Delta,
}

/// The keys of a full snapshot. Entries are copied only as they are sent, so they are of different
/// ages; the backlog that built up meanwhile goes last, and makes the snapshot whole.
struct Walk {
    keys: Delta,
    /// The nodes whose pods are still to be sent.
    hosts: Vec<String>,
}

impl Reader {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let mut state = shared.lock();
        state.next_reader += 1;
        let cursor = Cursor {
            id: state.next_reader,
            ..Cursor::default()
        };
        drop(state);
        Self {
            news: shared.news.subscribe(),
            shared,
            cursor,
            sent_at: Instant::now(),
        }
    }

    /// `None` once the collector has stopped.
    pub(crate) async fn next(&mut self) -> Option<WatchSnapshotsResponse> {
        loop {
            self.news.mark_unchanged();
            let mut wake_at = self.sent_at + HEARTBEAT;
            let is_heartbeat_due = Instant::now() >= wake_at;
            {
                let mut state = self.shared.lock();
                if state.is_stopped {
                    return None;
                }
                let gathered_at = self.sent_at + gathering(state.model.store.cluster());
                if Instant::now() < gathered_at && self.cursor.lacks_only_churn(&state) {
                    wake_at = gathered_at;
                } else if let Some(mut response) = self.cursor.advance(&mut state, is_heartbeat_due)
                {
                    if response.delta.is_some() {
                        response.held_micros = state.changed_at.elapsed().as_micros() as u64;
                    }
                    self.sent_at = Instant::now();
                    return Some(response);
                } else if is_heartbeat_due {
                    wake_at = Instant::now() + HEARTBEAT;
                }
            }
            let _ = timeout_at(wake_at, self.news.changed()).await;
        }
    }
}

fn gathering(cluster: &Cluster) -> Duration {
    let hundreds = u32::try_from(cluster.nodes().len() / 100).unwrap_or(u32::MAX);
    GATHERING.saturating_mul(hundreds).min(MOST_GATHERING)
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shared
            .lock()
            .model
            .store
            .backlogs
            .remove(&self.cursor.id);
    }
}

impl Cursor {
    fn lacks_only_churn(&self, state: &State) -> bool {
        let store = &state.model.store;
        let is_whole = self.walk.is_none() && self.unsent.is_empty();
        is_whole
            && store.backlogs.contains_key(&self.id)
            && store.has_only_churn_since(self.revision)
            && !self.lacks_news(state)
    }

    /// Of what the delta does not tell.
    fn lacks_news(&self, state: &State) -> bool {
        state.stale().unwrap_or_default() != self.stale || state.synced_ids != self.synced_ids
    }

    fn advance(
        &mut self,
        state: &mut State,
        is_heartbeat_due: bool,
    ) -> Option<WatchSnapshotsResponse> {
        if !state.is_synced {
            return None;
        }
        if let Some(chunk) = self.unsent.take_chunk(CHUNK) {
            return Some(self.response(Some(chunk)));
        }
        let has_news = self.lacks_news(state);
        self.stale = state.stale().unwrap_or_default();
        self.synced_ids.clone_from(&state.synced_ids);
        let store = &mut state.model.store;
        if let Entry::Vacant(backlog) = store.backlogs.entry(self.id) {
            backlog.insert(Changes::default());
            (self.revision, self.walk) = (store.revision(), Some(Walk::new(store.cluster())));
            let mut first = Delta::default();
            first.changed.get_or_insert_default().policy = Some(store.cluster().policy().clone());
            return Some(WatchSnapshotsResponse {
                reset: true,
                ..self.response(Some(first))
            });
        }
        if let Some(chunk) = self
            .walk
            .as_mut()
            .and_then(|walk| walk.next(store.cluster()))
        {
            return Some(self.response(Some(chunk)));
        }
        let ends_walk = self.walk.take().is_some();
        let backlog = store
            .backlogs
            .get_mut(&self.id)
            .map(take)
            .unwrap_or_default();
        if backlog.is_empty() && !ends_walk {
            return (has_news || is_heartbeat_due).then(|| self.response(None));
        }
        if !ends_walk {
            self.revision = store.revision();
        }
        self.unsent = backlog.delta(store.cluster());
        let chunk = self.unsent.take_chunk(CHUNK).unwrap_or_default();
        Some(self.response(Some(chunk)))
    }

    fn response(&self, delta: Option<Delta>) -> WatchSnapshotsResponse {
        WatchSnapshotsResponse {
            revision: self.revision,
            more: self.walk.is_some() || !self.unsent.is_empty(),
            delta,
            stale: self.stale.clone(),
            synced_ids: self.synced_ids.clone(),
            ..WatchSnapshotsResponse::default()
        }
    }
}

impl Walk {
    fn new(cluster: &Cluster) -> Self {
        Self {
            keys: Delta {
                changed: None,
                removed: Some(cluster.keys()),
            },
            hosts: cluster.hosts().cloned().collect(),
        }
    }

    fn next(&mut self, cluster: &Cluster) -> Option<Delta> {
        if let Some(keys) = self.keys.take_chunk(CHUNK) {
            let mut wanted = Changes::default();
            wanted.note(&keys);
            return Some(wanted.delta(cluster));
        }
        let mut chunk = Delta::default();
        let pods = &mut chunk.changed.get_or_insert_default().pods;
        while pods.len() < CHUNK
            && let Some(host) = self.hosts.pop()
        {
            pods.extend(cluster.pods_on(&host).map(Pod::from));
        }
        (!pods.is_empty()).then_some(chunk)
    }
}
