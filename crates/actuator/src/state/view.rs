//! The actuator's copy of the snapshot, kept current from the collector's stream.

use std::convert::Infallible;
use std::time::Duration;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};
use plimsoll_proto::v1::collector_service_client::CollectorServiceClient;
use plimsoll_proto::v1::{Delta, PodState, Problem, SyncRequest, WatchSnapshotsRequest};
use plimsoll_proto::{Changes, Cluster, MAX_MESSAGE_BYTES};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;
use tonic::transport::Channel;

use super::obeyed::{LastSettings, Obeyed};
use super::request::Request;
use crate::observe::{Observer, Trouble};

/// Four missed heartbeats.
const SILENCE: Duration = Duration::from_secs(20);
const PATIENCE_PER_NODE: Duration = Duration::from_millis(2);
const MOST_PATIENT_NODES: usize = 2500;
/// Past this many changed keys, the engine gets a full snapshot instead.
const MOST_TRACKED: usize = 200_000;

pub(crate) struct View {
    /// Tells this process's revisions from those of others that share the engine.
    nonce: u64,
    state: RwLock<State>,
    news: watch::Sender<News>,
    /// The ids of the latest syncs whose lists the snapshot has.
    synced_ids: watch::Sender<Vec<u64>>,
    /// It changes under the lock of `state`, so nothing is judged on a policy that it has not noted.
    last_settings: watch::Sender<LastSettings>,
}

#[derive(Default)]
struct State {
    cluster: Cluster,
    heard: Option<Instant>,
    stale: String,
    revision: u64,
    /// The revision last given to the engine, and what has changed since.
    sent: Option<(String, Changes)>,
}

/// Changes whenever the snapshot or its freshness does.
#[derive(Clone, Debug, Default)]
pub(crate) struct News {
    /// Counts the updates that brought unschedulable pods.
    pub demand: u64,
    /// When an update last brought a new pod that has no node.
    pub last_creation: Option<Instant>,
    /// Counts the changes that were more than churn: pods that come, go or move on their way to running.
    pub structural_changes: u64,
}

impl View {
    pub(crate) fn new(nonce: u64) -> Self {
        let state = State {
            stale: "the collector has not sent a snapshot yet".into(),
            ..State::default()
        };
        Self {
            nonce,
            state: RwLock::new(state),
            news: watch::Sender::default(),
            synced_ids: watch::Sender::default(),
            last_settings: watch::Sender::default(),
        }
    }

    pub(crate) fn cluster(&self) -> MappedRwLockReadGuard<'_, Cluster> {
        RwLockReadGuard::map(self.state.read(), |state| &state.cluster)
    }

    pub(crate) fn news(&self) -> watch::Receiver<News> {
        self.news.subscribe()
    }

    pub(crate) fn last_settings(&self) -> watch::Receiver<LastSettings> {
        self.last_settings.subscribe()
    }

    pub(crate) fn obeyed(&self) -> Option<Obeyed> {
        self.last_settings.borrow().obeyed.clone()
    }

    /// Set while a deleted ClusterAutoscaler holds new work back. It may be asked while the snapshot is read.
    pub(crate) fn lost_limits(&self) -> Option<Problem> {
        self.last_settings.borrow().problem()
    }

    pub(crate) fn edit_last_settings(&self, edit: impl FnOnce(&mut LastSettings)) {
        self.last_settings.send_if_modified(|last| {
            let before = last.clone();
            edit(last);
            *last != before
        });
    }

    /// How long a change that is not pressing may wait to be looked at, if others wait `usually`. The
    /// looks then take the same share of a core in a cluster of any size.
    pub(crate) fn patience_by_size(&self, usually: Duration) -> Duration {
        let nodes = self.cluster().nodes().len().min(MOST_PATIENT_NODES);
        usually.max(PATIENCE_PER_NODE * nodes as u32)
    }

    pub(crate) fn age(&self) -> Option<Duration> {
        self.state.read().heard.map(|heard| heard.elapsed())
    }

    /// Why nothing may be planned on the snapshot, if that is so.
    pub(crate) fn staleness(&self) -> Option<String> {
        let state = self.state.read();
        if !state.stale.is_empty() {
            return Some(state.stale.clone());
        }
        let silent = state.heard.is_none_or(|heard| heard.elapsed() > SILENCE);
        silent.then(|| "the collector is silent".into())
    }

    /// Waits for a fresh snapshot that passes the test.
    pub(crate) async fn until(&self, test: impl Fn(&Cluster) -> bool) {
        let mut news = self.news();
        while self.staleness().is_some() || !test(&self.cluster()) {
            // The sender is ours, so the channel is never closed.
            let _ = news.changed().await;
        }
    }

    /// Returns once the snapshot has every Machine as it is now, or later. The answer to the call is
    /// not enough: the stream may be behind it, or come from another collector.
    pub(crate) async fn sync(&self, collector: Channel, id: u64) -> Result<(), Status> {
        let mut synced_ids = self.synced_ids.subscribe();
        let mut client = CollectorServiceClient::new(collector);
        client.sync(SyncRequest { id }).await?;
        match timeout(SILENCE, synced_ids.wait_for(|ids| ids.contains(&id))).await {
            Ok(_) => Ok(()),
            Err(_) => Err(Status::deadline_exceeded(
                "its stream does not show the list",
            )),
        }
    }

    /// The snapshot's part of a request: a delta if the engine holds what it was last sent.
    pub(crate) fn request(&self, held: &str) -> Request {
        let mut state = self.state.write();
        let revision = format!("{:x}-{}", self.nonce, state.revision);
        let sent = state.sent.replace((revision.clone(), Changes::default()));
        let mut request = Request::default();
        request.situation.revision = revision;
        match sent.filter(|(base, _)| base == held) {
            Some((base, changes)) => {
                request.situation.base_revision = base;
                request.situation.delta = Some(changes.delta(&state.cluster));
            }
            None => request.snapshot = Some(state.cluster.encoded_snapshot()),
        }
        request
    }

    /// Follows the collector for as long as it is polled.
    pub(crate) async fn follow(&self, collector: Channel, observer: &Observer) -> Infallible {
        let mut client =
            CollectorServiceClient::new(collector).max_decoding_message_size(MAX_MESSAGE_BYTES);
        loop {
            let Err(status) = self.read_stream(&mut client, observer).await;
            let why = format!("no snapshots from the collector: {}", status.message());
            observer.set_problem(Trouble::Collector, &why);
            self.state.write().stale = why;
            self.news.send_modify(|news| news.structural_changes += 1);
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn read_stream(
        &self,
        client: &mut CollectorServiceClient<Channel>,
        observer: &Observer,
    ) -> Result<Infallible, Status> {
        let mut stream = client
            .watch_snapshots(WatchSnapshotsRequest {})
            .await?
            .into_inner();
        let (mut synced, mut replacement, mut deltas) = (false, None::<Cluster>, Vec::new());
        loop {
            // Before its first snapshot the collector may list for a long time, and sends nothing.
            let patience = if synced {
                SILENCE
            } else {
                Duration::from_secs(600)
            };
            let chunk = timeout(patience, stream.message()).await;
            let chunk = chunk.map_err(|_| Status::deadline_exceeded("it is silent"))??;
            let chunk = chunk.ok_or_else(|| Status::unavailable("it ended the stream"))?;
            if let Some(updates) = &observer.updates {
                updates.lock().hear(&chunk);
            }
            if chunk.reset {
                replacement = Some(Cluster::default());
                deltas.clear();
            }
            match (&mut replacement, chunk.delta) {
                (Some(cluster), Some(delta)) => cluster.apply(delta),
                (None, _) if !synced => {
                    return Err(Status::data_loss("it began without a full snapshot"));
                }
                (_, delta) => deltas.extend(delta),
            }
            if !chunk.more {
                synced = true;
                observer.clear_problem(Trouble::Collector);
                self.update(replacement.take(), std::mem::take(&mut deltas), chunk.stale);
                self.synced_ids.send_replace(chunk.synced_ids);
            }
        }
    }

    fn update(&self, replacement: Option<Cluster>, deltas: Vec<Delta>, stale: String) {
        let was_stale = self.staleness();
        let changed = replacement.is_some() || !deltas.is_empty();
        let pods = deltas
            .iter()
            .flat_map(|delta| &delta.changed)
            .flat_map(|changed| &changed.pods);
        let demand = (pods.clone()).any(|pod| pod.state() == PodState::Unschedulable);
        let is_churn = replacement.is_none() && deltas.iter().all(Delta::has_only_pods);
        let has_new =
            (pods.filter(|pod| !pod.is_bound())).any(|pod| self.cluster().pod(&pod.id).is_none());
        {
            let mut state = self.state.write();
            if let Some(cluster) = replacement {
                (state.cluster, state.sent) = (cluster, None);
            }
            for delta in deltas {
                if let Some((_, changes)) = &mut state.sent {
                    changes.note(&delta);
                }
                state.cluster.apply(delta);
            }
            if !is_churn {
                self.edit_last_settings(|last| last.note(state.cluster.policy()));
            }
            state
                .sent
                .take_if(|(_, changes)| changes.len() > MOST_TRACKED);
            state.revision += u64::from(changed);
            (state.heard, state.stale) = (Some(Instant::now()), stale);
        }
        let has_turned = was_stale != self.staleness();
        if changed || has_turned {
            self.news.send_modify(|news| {
                news.structural_changes += u64::from(has_turned || !is_churn);
                news.demand += u64::from(demand);
                news.last_creation = news.last_creation.max(has_new.then(Instant::now));
            });
        }
    }
}
