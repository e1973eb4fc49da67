//! Calls to the engine, with deltas if it takes them.

use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::v1::{Decision, Situation};
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use super::reply::Reply;
use crate::admission::Round;
use crate::history::recording::Recorder;
use crate::observe::Call;
use crate::state::{Request, Term};

const SCALE_UP: &str = "/plimsoll.v1.EngineService/ScaleUp";
const SCALE_DOWN: &str = "/plimsoll.v1.EngineService/ScaleDown";

pub(crate) struct Engine {
    client: Grpc<Channel>,
    /// The revision that the engine last said it holds.
    held: String,
    /// One for the term, so that a random choice does not change from one round to the next.
    seed: u64,
    recorder: Option<Recorder>,
}

impl Engine {
    pub(crate) fn new(term: &Term) -> Self {
        let client = Grpc::new(term.shared.engine.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let recorder = term
            .shared
            .settings
            .recording
            .as_ref()
            .and_then(|recording| {
                let complain = |error: &_| {
                    let folder = recording.folder.display();
                    term.shared
                        .observer
                        .complain("recording", format!("cannot record in {folder}: {error}"));
                };
                Recorder::open(&recording.folder, recording.max_bytes)
                    .inspect_err(complain)
                    .ok()
            });
        Self {
            recorder,
            client,
            held: String::new(),
            seed: term.api.random(),
        }
    }

    /// Gives `None` if the snapshot lacks the term's latest writes.
    pub(crate) async fn ask(
        &mut self,
        term: &Term,
        call: Call,
        trace: &mut Round,
    ) -> Result<Option<Decision>, Status> {
        loop {
            if self
                .recorder
                .as_ref()
                .is_some_and(Recorder::wants_full_snapshot)
            {
                self.held.clear();
            }
            let Some(request) = self.request(term) else {
                return Ok(None);
            };
            let was_delta = request.snapshot.is_none();
            let copy = self
                .recorder
                .as_ref()
                .and_then(|_| request.whole_situation());
            match self.send(term, call, request, trace).await {
                Ok(decision) => {
                    self.held.clone_from(&decision.held_revision);
                    if let (Some(recorder), Some(situation)) = (&mut self.recorder, copy) {
                        recorder.record(call.name(), &situation, &decision);
                        match recorder.fault() {
                            Some(fault) => term.shared.observer.complain("recording", fault),
                            None => term.shared.observer.all_clear("recording"),
                        }
                    }
                    return Ok(Some(decision));
                }
                Err(status) if was_delta && status.code() == Code::FailedPrecondition => {}
                Err(status) => return Err(status),
            }
        }
    }

    fn request(&mut self, term: &Term) -> Option<Request> {
        let shared = &term.shared;
        // With the book locked, no operation can end between the snapshot and the list of them.
        let (mut book, now) = (term.book.lock(), shared.now());
        if !book.is_shown_by(&shared.view.cluster()) {
            return None;
        }
        book.shortfalls(&shared.view.cluster(), now);
        let mut request = shared.view.request(&std::mem::take(&mut self.held));
        request.situation = Situation {
            now_unix_ms: now,
            operations: book.operations.clone(),
            outcomes: shared.board.lock().outcomes.iter().cloned().collect(),
            memory: term.memory.borrow().clone(),
            seed: self.seed,
            ..request.situation
        };
        Some(request)
    }

    async fn send(
        &mut self,
        term: &Term,
        call: Call,
        request: Request,
        trace: &mut Round,
    ) -> Result<Decision, Status> {
        let patience = term.shared.settings.engine_timeout;
        let path = match call {
            Call::ScaleUp => SCALE_UP,
            Call::ScaleDown => SCALE_DOWN,
        };
        let answer = timeout(patience, self.call(path, request, trace));
        match term.shared.observer.pulse.while_asking(answer).await {
            Ok(reply) => reply?.decision(),
            Err(_) => Err(Status::deadline_exceeded(format!(
                "no answer in {patience:?}"
            ))),
        }
    }

    async fn call(
        &mut self,
        path: &'static str,
        request: Request,
        trace: &mut Round,
    ) -> Result<Reply, Status> {
        let (path, request) = (PathAndQuery::from_static(path), trace.request(request));
        let ready = self.client.ready().await;
        ready.map_err(|error| Status::unavailable(error.to_string()))?;
        let reply = self.client.unary(request, path, ProstCodec::default());
        Ok(trace.response(reply.await?))
    }
}
