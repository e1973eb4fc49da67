//! GET requests to an API server.

use std::fmt::Display;
use std::io;
use std::pin::Pin;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncReadExt, TryStreamExt};
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::decode::{protobuf, salvage};
use crate::failure::Failure;
use crate::kinds::spec::Side;

/// The largest reply in JSON that is read: one page of a list, or one watch event.
pub(crate) const MAX_REPLY_BYTES: u64 = 512 << 20;
const MAX_REFUSAL_BYTES: u64 = 1 << 20;
/// The API server itself gives up on a request after 60 s.
pub(crate) const LIST_DEADLINE: Duration = Duration::from_secs(70);
pub(crate) const SHORT_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Clients {
    pub workload: kube::Client,
    pub management: kube::Client,
}

/// A way to read one thing from one API server.
pub(crate) struct Endpoint {
    client: kube::Client,
    side: Side,
    pub what: String,
}

pub(crate) type Body = Pin<Box<dyn AsyncBufRead + Send>>;

impl Endpoint {
    pub(crate) fn new(clients: &Clients, side: Side, what: impl Display) -> Self {
        let client = if side == Side::Workload {
            &clients.workload
        } else {
            &clients.management
        };
        Self {
            client: client.clone(),
            side,
            what: what.to_string(),
        }
    }

    pub(crate) fn failure(&self, code: Option<u16>, detail: impl Display) -> Failure {
        Failure::new(self.side, &self.what, code, detail)
    }

    /// A reply that is not what was asked for.
    pub(crate) fn garbled(&self, error: impl Display) -> Failure {
        self.failure(Some(200), format!("the reply cannot be read: {error}"))
    }

    /// A reply that could not be read to its end.
    pub(crate) fn broken(&self, error: &io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::InvalidData => self.garbled(error),
            _ => self.failure(None, root_cause(error)),
        }
    }

    pub(crate) async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late =
            |_| Err(self.failure(None, format!("no answer within {} s", deadline.as_secs())));
        timeout(deadline, work).await.unwrap_or_else(late)
    }

    pub(crate) async fn open(&self, path: &str, accept: &str) -> Result<Body, Failure> {
        let request = http::Request::get(path)
            .header(http::header::ACCEPT, accept)
            .body(kube::client::Body::empty());
        let request = request.map_err(|error| self.failure(Some(400), error))?;
        // kube reads a refusal only in JSON, and loses the status of any other.
        let response = self.client.send(request).await;
        let response =
            response.map_err(|error| self.failure(None, root_cause(&error)).undelivered())?;
        let status = response.status();
        let retry_after = response.headers().get(http::header::RETRY_AFTER);
        let retry_after = retry_after.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let chunks = response.into_data_stream().map_err(io::Error::other);
        let body: Body = Box::pin(chunks.into_async_read());
        if status.is_success() {
            return Ok(body);
        }
        let mut refusal = Vec::new();
        // The status tells enough, if the rest is lost.
        let _ = body.take(MAX_REFUSAL_BYTES).read_to_end(&mut refusal).await;
        let failure = self.failure(Some(status.as_u16()), message(&refusal));
        Err(failure.with_retry_after(retry_after.unwrap_or(0)))
    }

    pub(crate) async fn read(&self, path: &str, accept: &str) -> Result<String, Failure> {
        self.within(LIST_DEADLINE, async {
            let mut text = String::new();
            let mut body = self.open(path, accept).await?.take(MAX_REPLY_BYTES);
            body.read_to_string(&mut text)
                .await
                .map_err(|error| self.broken(&error))?;
            Ok(text)
        })
        .await
    }
}

/// What a refusal says, whether it is a Status or a proxy's text.
fn message(refusal: &[u8]) -> String {
    match (
        protobuf::status_message(refusal),
        serde_json::from_slice(refusal),
    ) {
        (Some(message), _) => message,
        (None, Ok(status)) => salvage(&status, "/message"),
        (None, Err(_)) => String::from_utf8_lossy(refusal).trim().into(),
    }
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
