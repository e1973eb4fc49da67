//! The service.

mod stream;
mod sync;

use std::sync::Arc;

use futures::stream::{BoxStream, StreamExt, once, unfold};
use plimsoll_proto::v1::collector_service_server::CollectorService;
use plimsoll_proto::v1::{
    SyncRequest, SyncResponse, WatchSnapshotsRequest, WatchSnapshotsResponse,
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::convert::prices::Prices;
use crate::failure::Error;
use crate::live::{self, Clients};
use crate::settings::Settings;
use crate::state::Shared;
use stream::Reader;

#[derive(Clone)]
pub struct Collector {
    settings: Arc<Settings>,
    clients: Clients,
    shared: Arc<Shared>,
}

impl Collector {
    /// Machines and groups are read from `management`, everything else from `workload`.
    pub fn new(settings: Settings, workload: kube::Client, management: kube::Client) -> Self {
        Self {
            shared: Arc::new(Shared::new(settings.clone())),
            settings: Arc::new(settings),
            clients: Clients {
                workload,
                management,
            },
        }
    }

    /// Watches the cluster until `stop`. Call it once: when it ends or is dropped, so do the streams.
    pub async fn run(&self, stop: CancellationToken) -> Result<(), Error> {
        struct EndStreams<'a>(&'a Shared);
        impl Drop for EndStreams<'_> {
            fn drop(&mut self) {
                self.0.lock().is_stopped = true;
                self.0.news.send_replace(());
            }
        }
        let _end = EndStreams(&self.shared);
        tokio::select! {
            biased;
            () = stop.cancelled() => Ok(()),
            error = live::supervise(&self.settings, &self.clients, &self.shared) => Err(error),
        }
    }

    /// Takes the place of the prices in the settings. An error is a problem, and leaves them as they are.
    pub fn set_prices(&self, prices: Result<Prices, String>) {
        self.shared.update(|state| {
            state
                .model
                .store
                .set_problem("--prices", prices.as_ref().err().cloned());
            prices
                .into_iter()
                .for_each(|prices| state.model.set_prices(prices));
        });
    }

    /// Whether there is a snapshot to serve. It stays true while a watch is broken.
    pub fn is_synced(&self) -> bool {
        self.shared.lock().is_synced
    }

    /// Why there is no snapshot yet, or why it may be out of date.
    pub fn stale(&self) -> Option<String> {
        self.shared.lock().stale()
    }
}

#[tonic::async_trait]
impl CollectorService for Collector {
    type WatchSnapshotsStream = BoxStream<'static, Result<WatchSnapshotsResponse, Status>>;

    async fn watch_snapshots(
        &self,
        _: Request<WatchSnapshotsRequest>,
    ) -> Result<Response<Self::WatchSnapshotsStream>, Status> {
        let updates = unfold(Reader::new(self.shared.clone()), |mut reader| async {
            Some((Ok(reader.next().await?), reader))
        });
        let end = once(async { Err(stopped()) });
        Ok(Response::new(updates.chain(end).boxed()))
    }

    async fn sync(&self, request: Request<SyncRequest>) -> Result<Response<SyncResponse>, Status> {
        let synced = sync::sync(&self.shared, request.into_inner().id).await;
        (synced.map(|()| Response::new(SyncResponse {}))).ok_or_else(stopped)
    }
}

fn stopped() -> Status {
    Status::unavailable("the collector has stopped")
}
