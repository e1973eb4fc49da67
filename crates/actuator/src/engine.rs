//! Calls to the engine, with deltas if it takes them.

use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::v1::engine_service_client::EngineServiceClient;
use plimsoll_proto::v1::{Decision, ScaleDownRequest, ScaleUpRequest, Situation};
use tokio::time::timeout;
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::notice::Call;
use crate::recording::Recorder;
use crate::report::trace::Round;
use crate::term::Term;

pub(crate) struct Engine {
    client: EngineServiceClient<Channel>,
    /// The revision that the engine last said it holds.
    held: String,
    /// One for the term, so that a random choice does not change from one round to the next.
    seed: u64,
    recorder: Option<Recorder>,
}

impl Engine {
    pub fn new(term: &Term) -> Self {
        let client = EngineServiceClient::new(term.shared().links.engine.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        let recorder = term
            .shared()
            .settings
            .recording
            .as_ref()
            .and_then(|recording| {
                let complain = |error: &_| {
                    let folder = recording.folder.display();
                    term.shared()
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
            seed: term.shared().random(),
        }
    }

    /// Gives `None` if the snapshot lacks the term's latest writes.
    pub async fn ask(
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
            let Some(situation) = self.situation(term) else {
                return Ok(None);
            };
            let was_delta = situation.snapshot.is_none();
            let copy = self.recorder.is_some().then(|| situation.clone());
            match self.send(term, call, situation, trace).await {
                Ok(decision) => {
                    self.held.clone_from(&decision.held_revision);
                    if let (Some(recorder), Some(situation)) = (&mut self.recorder, copy) {
                        recorder.record(call.name(), &situation, &decision);
                        match recorder.fault() {
                            Some(fault) => term.shared().complain("recording", fault),
                            None => term.shared().all_clear("recording"),
                        }
                    }
                    return Ok(Some(decision));
                }
                Err(status) if was_delta && status.code() == Code::FailedPrecondition => {}
                Err(status) => return Err(status),
            }
        }
    }

    fn situation(&mut self, term: &Term) -> Option<Situation> {
        let shared = term.shared();
        // With the book locked, no operation can end between the snapshot and the list of them.
        let (mut book, now) = (term.book.lock(), shared.now());
        if !book.is_shown_by(&shared.view.cluster()) {
            return None;
        }
        book.shortfalls(&shared.view.cluster(), now);
        let snapshot = shared.view.situation(&std::mem::take(&mut self.held));
        Some(Situation {
            now_unix_ms: now,
            operations: book.operations.clone(),
            outcomes: shared.board.lock().outcomes.iter().cloned().collect(),
            memory: term.memory.borrow().clone(),
            seed: self.seed,
            ..snapshot
        })
    }

    async fn send(
        &mut self,
        term: &Term,
        call: Call,
        situation: Situation,
        trace: &mut Round,
    ) -> Result<Decision, Status> {
        let (situation, patience) = (Some(situation), term.shared().settings.engine_timeout);
        let answer = async {
            Ok::<_, Status>(match call {
                Call::ScaleUp => {
                    let request = trace.request(ScaleUpRequest { situation });
                    trace
                        .response(self.client.scale_up(request).await?)
                        .decision
                }
                Call::ScaleDown => {
                    let request = trace.request(ScaleDownRequest { situation });
                    trace
                        .response(self.client.scale_down(request).await?)
                        .decision
                }
            })
        };
        match timeout(patience, answer).await {
            Ok(decision) => Ok(decision?.unwrap_or_default()),
            Err(_) => Err(Status::deadline_exceeded(format!(
                "no answer in {patience:?}"
            ))),
        }
    }
}
