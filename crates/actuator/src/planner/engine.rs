//! Calls to the engine, with deltas if it takes them.

use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::deltas::decision_of;
use plimsoll_proto::v1::{Decision, Reason, ReasonCode, Situation, SubjectKind};
use prost::Message;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Channel;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use super::reply::Reply;
use super::round::{Round, Work};
use crate::admission::DecisionTrace;
use crate::history::RecordingQueue;
use crate::observe::Call;
use crate::state::{Hold, InFlight, Request, Term};

const SCALE_UP: &str = "/plimsoll.v1.EngineService/ScaleUp";
const SCALE_DOWN: &str = "/plimsoll.v1.EngineService/ScaleDown";

pub(crate) struct EngineClient<'a> {
    client: Grpc<Channel>,
    /// The revision that the engine last said it holds.
    held: String,
    round: Round,
    recording: Option<&'a RecordingQueue>,
}

impl<'a> EngineClient<'a> {
    pub(crate) fn new(term: &Term, recording: Option<&'a RecordingQueue>) -> Self {
        let client = Grpc::new(term.process.engine.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        Self {
            recording,
            client,
            held: String::new(),
            round: Round::new(term.api.random(), term.memory.borrow().clone()),
        }
    }

    /// Gives `None` if the snapshot lacks the term's latest writes.
    pub(crate) async fn ask(
        &mut self,
        term: &Term,
        call: Call,
        trace: &mut DecisionTrace,
    ) -> Result<Option<Decision>, Status> {
        loop {
            if self
                .recording
                .is_some_and(RecordingQueue::take_wish_for_snapshot)
            {
                self.held.clear();
            }
            let Some(request) = term.with_in_flight(|x| self.request(term, x)) else {
                return Ok(None);
            };
            let (was_delta, outcomes) =
                (request.snapshot.is_none(), request.situation.outcomes.len());
            let copy = self.recording.map(|queue| (queue, request.encode_to_vec()));
            match self.send(term, call, request, trace).await {
                Ok(mut decision) => {
                    self.held.clone_from(&decision.held_revision);
                    if let Some((queue, request)) = copy {
                        queue.push(call, request, decision.clone());
                    }
                    let process = &term.process;
                    process.latest.lock().note_told(outcomes);
                    (self.round).hear(&process.view.cluster(), &mut decision, process.now());
                    return Ok(Some(decision));
                }
                Err(status) if was_delta && status.code() == Code::FailedPrecondition => {}
                Err(status) => return Err(status),
            }
        }
    }

    /// While `in_flight` is held, no operation can end between the snapshot and the list of them.
    fn request(&mut self, term: &Term, in_flight: &mut InFlight) -> Option<Request> {
        let (process, now) = (&term.process, term.process.now());
        if !in_flight.is_shown_by(&process.view.cluster()) {
            return None;
        }
        in_flight.shortfalls(&process.view.cluster(), now);
        let mut request = process.view.request(&std::mem::take(&mut self.held));
        let latest = process.latest.lock();
        let work = Work {
            operations: in_flight.operations.clone(),
            outcomes: latest.outcomes.iter().cloned().collect(),
            replacements: latest.replacements_and(in_flight.replacements()),
            recent_drains: in_flight.recent_drains.clone(),
        };
        let situation = self.round.request(work, now);
        request.situation = Situation {
            revision: request.situation.revision,
            base_revision: request.situation.base_revision,
            delta: request.situation.delta,
            vetoes: [lost_limits(term), situation.vetoes].concat(),
            ..situation
        };
        Some(request)
    }

    async fn send(
        &mut self,
        term: &Term,
        call: Call,
        request: Request,
        trace: &mut DecisionTrace,
    ) -> Result<Decision, Status> {
        let patience = term.process.settings.engine_timeout;
        let path = match call {
            Call::ScaleUp => SCALE_UP,
            Call::ScaleDown => SCALE_DOWN,
        };
        // Unboxed, this is copied into the stack frame of every caller in a debug build.
        let answer = timeout(patience, Box::pin(self.call(path, request, trace)));
        match term.process.observer.liveness.while_asking(answer).await {
            Ok(decision) => decision,
            Err(_) => Err(Status::deadline_exceeded(format!(
                "no answer in {patience:?}"
            ))),
        }
    }

    async fn call(
        &mut self,
        path: &'static str,
        request: Request,
        trace: &mut DecisionTrace,
    ) -> Result<Decision, Status> {
        let revision = request.situation.revision.clone();
        let (path, request) = (PathAndQuery::from_static(path), trace.request(request));
        let ready = self.client.ready().await;
        ready.map_err(|error| Status::unavailable(error.to_string()))?;
        let codec = ProstCodec::<_, Reply>::default();
        let response = self.client.unary(request, path, codec).await?;
        decision_of(response, revision, |x| trace.response(x).decision())
    }
}

/// Vetoes for all nodes and groups, so that the engine gives the hold as its reason, and not a plan
/// under limits that nobody has agreed to.
fn lost_limits(term: &Term) -> Vec<Reason> {
    let Some(hold) = term.lost_limits().map(Hold::LostLimits) else {
        return Vec::new();
    };
    let veto = |kind: SubjectKind| Reason {
        kind: kind.into(),
        ..Reason::new(ReasonCode::Halted, hold.to_string())
    };
    vec![veto(SubjectKind::Node), veto(SubjectKind::Group)]
}
