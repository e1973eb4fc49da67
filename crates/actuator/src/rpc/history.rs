//! The calls of `HistoryService`.

use std::io;
use std::path::PathBuf;

use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use plimsoll_proto::v1::history_service_server::HistoryService;
use plimsoll_proto::v1::{
    GetHistoryRequest, GetHistoryResponse, ReadRecordingsRequest, ReadRecordingsResponse,
};
use tokio::fs::File;
use tokio_util::io::ReaderStream;
use tonic::{Request, Response, Status};

use crate::actuator::Actuator;
use crate::history::{recording, ring};

const PIECE_BYTES: usize = 1 << 20;

type Pieces = BoxStream<'static, Result<ReadRecordingsResponse, Status>>;

impl Actuator {
    pub(super) async fn history(
        &self,
        request: &GetHistoryRequest,
    ) -> Result<GetHistoryResponse, Status> {
        let read = ring::read(&self.process.api, self.term().as_deref(), request).await;
        read.map_err(|fault| Status::unavailable(fault.to_string()))
    }
}

#[tonic::async_trait]
impl HistoryService for Actuator {
    type ReadRecordingsStream = Pieces;

    async fn get_history(
        &self,
        request: Request<GetHistoryRequest>,
    ) -> Result<Response<GetHistoryResponse>, Status> {
        self.history(request.get_ref()).await.map(Response::new)
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "no run that must replay from a seed records"
    )]
    async fn read_recordings(
        &self,
        _: Request<ReadRecordingsRequest>,
    ) -> Result<Response<Pieces>, Status> {
        let off =
            "it records no decisions: set the chart's recording.enabled, or give --record-dir";
        let settings = self.process.settings.recording.clone();
        let folder = settings
            .ok_or_else(|| Status::failed_precondition(off))?
            .folder;
        let files = tokio::task::spawn_blocking(move || recording::files(&folder)).await;
        let files = files
            .map_err(io::Error::other)
            .flatten()
            .map_err(unreadable)?;
        Ok(Response::new(
            stream::iter(files).then(pieces).flatten().boxed(),
        ))
    }
}

async fn pieces(path: PathBuf) -> Pieces {
    let file = recording::number_of(&path).unwrap_or_default();
    let piece = move |content: prost::bytes::Bytes| ReadRecordingsResponse {
        file,
        content: content.into(),
    };
    match File::open(&path).await {
        Ok(open) => (ReaderStream::with_capacity(open, PIECE_BYTES).map_ok(piece))
            .map_err(unreadable)
            .boxed(),
        // The oldest file may have made room since it was listed.
        Err(error) if error.kind() == io::ErrorKind::NotFound => stream::empty().boxed(),
        Err(error) => stream::iter([Err(unreadable(error))]).boxed(),
    }
}

fn unreadable(error: io::Error) -> Status {
    Status::unavailable(format!("cannot read the recordings: {error}"))
}
