//! What a play has to do with the real world, whose time is not its own.

#![expect(clippy::disallowed_methods, reason = "a person watches in real time")]

use std::cell::Cell;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use plimsoll_proto::v1::engine_service_server::EngineService;
use plimsoll_proto::v1::{
    Decision, ScaleDownRequest, ScaleDownResponse, ScaleUpRequest, ScaleUpResponse, Situation,
};
use plimsoll_proto::words::{brief, duration};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tonic::{Code, Request, Response, Status};

use crate::whatif::engine::{Call, Decides, Remote};

const CLEAR_LINE: &str = "\r\u{1b}[K";

/// A line on standard error, if that is a terminal, from a play's first second until it is dropped.
pub struct Progress {
    name: String,
    due: Cell<Option<Instant>>,
}

impl Progress {
    pub fn new(name: &str) -> Self {
        let due = stderr()
            .is_terminal()
            .then(|| Instant::now() + Duration::from_secs(1));
        Self {
            name: brief(name, 30),
            due: due.into(),
        }
    }

    pub fn show(&self, played: Duration, length: Option<Duration>) {
        if self.due.get().is_some_and(|due| due <= Instant::now()) {
            self.due
                .set(Some(Instant::now() + Duration::from_millis(250)));
            let time = |time: Duration| duration(time.as_millis() as i64);
            let whole = length
                .map(|x| format!(" of {}", time(x)))
                .unwrap_or_default();
            // Nowhere is left to report a failure of standard error.
            let _ = write!(
                stderr(),
                "{CLEAR_LINE}{}: played {}{whole}",
                self.name,
                time(played)
            );
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.due.get().is_some() {
            let _ = write!(stderr(), "{CLEAR_LINE}");
        }
    }
}

/// An engine on the network. Each call blocks the play's thread, so that no virtual time passes.
pub struct Elsewhere {
    pub engine: Remote,
    /// The runtime that carries the connection.
    pub runtime: Handle,
    /// A play without its engine would show nothing, so the first failure ends it.
    pub failures: mpsc::UnboundedSender<Status>,
}

impl Elsewhere {
    fn ask(&self, call: Call, situation: Option<Situation>) -> Result<Option<Decision>, Status> {
        let situation = situation.unwrap_or_default();
        let is_delta = situation.snapshot.is_none();
        let ask = || self.runtime.block_on(self.engine.decide(call, situation));
        let answer = std::thread::scope(|scope| scope.spawn(ask).join());
        let answer = answer.unwrap_or_else(|_| Err(Status::internal("the call crashed")));
        answer.map(Some).inspect_err(|status| {
            if !(is_delta && status.code() == Code::FailedPrecondition) {
                let _ = self.failures.send(status.clone());
            }
        })
    }
}

#[tonic::async_trait]
impl EngineService for Elsewhere {
    async fn scale_up(
        &self,
        request: Request<ScaleUpRequest>,
    ) -> tonic::Result<Response<ScaleUpResponse>> {
        let decision = self.ask(Call::ScaleUp, request.into_inner().situation)?;
        Ok(Response::new(ScaleUpResponse { decision }))
    }

    async fn scale_down(
        &self,
        request: Request<ScaleDownRequest>,
    ) -> tonic::Result<Response<ScaleDownResponse>> {
        let decision = self.ask(Call::ScaleDown, request.into_inner().situation)?;
        Ok(Response::new(ScaleDownResponse { decision }))
    }
}
