//! GET requests to an API server, and what went wrong with them.

use std::fmt::{self, Display};
use std::io;
use std::pin::Pin;
use std::time::Duration;

use futures::{AsyncBufRead, AsyncReadExt, TryStreamExt};
use http_body_util::BodyExt;
use plimsoll_proto::words::brief;
use tokio::time::{sleep, timeout};

use crate::decode::{protobuf, salvage};
use crate::feeds::Side;

/// The largest reply in JSON that is read: one page of a list, or one watch event.
pub const MAX_REPLY_BYTES: u64 = 512 << 20;
const MAX_REFUSAL_BYTES: u64 = 1 << 20;
/// The API server itself gives up on a request after 60 s.
pub const LIST_DEADLINE: Duration = Duration::from_secs(70);
pub const SHORT_DEADLINE: Duration = Duration::from_secs(15);
/// A longer `Retry-After` is cut to this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// How often a page or a look at the APIs is asked for again after a 429.
const MOST_REPEATS: u32 = 5;

#[derive(Clone)]
pub struct Clients {
    pub workload: kube::Client,
    pub management: kube::Client,
}

#[derive(Clone, Debug)]
pub struct Failure {
    side: Side,
    /// What was being read.
    what: String,
    /// The HTTP status. `None` if there was no proper reply.
    pub code: Option<u16>,
    detail: String,
    /// Whether the request failed on its way, with no sign that the server had read it.
    is_undelivered: bool,
    /// How long the server asked us to stay away.
    retry_after: Duration,
}

impl Failure {
    /// Whether the request was not even tried, so that nothing speaks against repeating it as it is.
    pub(super) fn is_turned_away(&self) -> bool {
        self.is_undelivered || matches!(self.code, Some(401 | 429 | 502 | 503))
    }

    pub(super) fn with_retry_after(self, seconds: u64) -> Self {
        Self {
            retry_after: Duration::from_secs(seconds).min(MAX_RETRY_AFTER),
            ..self
        }
    }

    /// The wait after this many failures in a row: 0.1 s, doubling up to 3 s, or the server's wish.
    pub(super) fn pause(&self, failures: u32) -> Duration {
        let backoff = Duration::from_millis(50 << failures.min(6)).min(Duration::from_secs(3));
        backoff.max(self.retry_after)
    }

    /// Pauses before a request that met a 429 is repeated, or gives the failure back.
    pub(super) async fn wait_if_busy(self, repeats: &mut u32) -> Result<(), Self> {
        if self.code != Some(429) || *repeats >= MOST_REPEATS {
            return Err(self);
        }
        *repeats += 1;
        sleep(self.pause(*repeats)).await;
        Ok(())
    }

    /// The same for all failures that one message can explain.
    pub fn cause(&self) -> String {
        match self.code {
            Some(403 | 404) => self.what.clone(),
            code => format!("{:?}", code.map(|code| code == 401)),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { what, detail, .. } = self;
        let server = match self.side {
            Side::Workload => "the API server",
            Side::Management => "the API server that holds the machines",
        };
        match self.code {
            None => write!(out, "cannot reach {server}: {detail}"),
            Some(401) => write!(out, "{server} does not accept our credentials: {detail}"),
            Some(403) => write!(out, "missing the right to list and watch {what}: {detail}"),
            Some(404) => write!(out, "{server} does not serve {what}"),
            Some(code) => write!(out, "cannot read {what}: {server} answers {code}: {detail}"),
        }
    }
}

/// A way to read one thing from one API server.
pub struct Endpoint {
    client: kube::Client,
    side: Side,
    pub what: String,
}

pub type Body = Pin<Box<dyn AsyncBufRead + Send>>;

impl Endpoint {
    pub fn new(clients: &Clients, side: Side, what: impl Display) -> Self {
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

    pub fn failure(&self, code: Option<u16>, detail: impl Display) -> Failure {
        Failure {
            side: self.side,
            what: self.what.clone(),
            code,
            detail: brief(&detail.to_string(), 400),
            is_undelivered: false,
            retry_after: Duration::ZERO,
        }
    }

    /// A reply that is not what was asked for.
    pub fn garbled(&self, error: impl Display) -> Failure {
        self.failure(Some(200), format!("the reply cannot be read: {error}"))
    }

    /// A reply that could not be read to its end.
    pub fn broken(&self, error: &io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::InvalidData => self.garbled(error),
            _ => self.failure(None, root_cause(error)),
        }
    }

    pub async fn within<T>(
        &self,
        deadline: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late =
            |_| Err(self.failure(None, format!("no answer within {} s", deadline.as_secs())));
        timeout(deadline, work).await.unwrap_or_else(late)
    }

    pub async fn open(&self, path: &str, accept: &str) -> Result<Body, Failure> {
        let request = http::Request::get(path)
            .header(http::header::ACCEPT, accept)
            .body(kube::client::Body::empty());
        let request = request.map_err(|error| self.failure(Some(400), error))?;
        // kube reads a refusal only in JSON, and loses the status of any other.
        let response = self.client.send(request).await;
        let response = response.map_err(|error| Failure {
            is_undelivered: true,
            ..self.failure(None, root_cause(&error))
        })?;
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

    pub async fn read(&self, path: &str, accept: &str) -> Result<String, Failure> {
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
