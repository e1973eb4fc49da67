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
/// Entries in one chunk, give or take the pods of one node.
const CHUNK: usize = 500;

pub(crate) struct Reader {
    shared: Arc<Shared>,
    news: watch::Receiver<()>,
    cursor: Cursor,
    heartbeat_at: Instant,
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
            heartbeat_at: Instant::now(),
        }
    }

    /// `None` once the collector has stopped.
    pub(crate) async fn next(&mut self) -> Option<WatchSnapshotsResponse> {
        loop {
            self.news.mark_unchanged();
            let is_due = Instant::now() >= self.heartbeat_at;
            let response = {
                let mut state = self.shared.lock();
                if state.is_stopped {
                    return None;
                }
                let mut response = self.cursor.advance(&mut state, is_due);
                if let Some(update) = response.as_mut().filter(|x| x.delta.is_some()) {
                    update.held_micros = state.changed_at.elapsed().as_micros() as u64;
                }
                response
            };
            if response.is_some() || is_due {
                self.heartbeat_at = Instant::now() + HEARTBEAT;
            }
            if response.is_some() {
                return response;
            }
            let _ = timeout_at(self.heartbeat_at, self.news.changed()).await;
        }
    }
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
        let stale = state.stale().unwrap_or_default();
        let has_news = stale != self.stale || state.synced_ids != self.synced_ids;
        self.stale = stale;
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
