//! Why a cluster cannot be read.

use std::fmt::{self, Display};
use std::time::Duration;

use plimsoll_proto::words::brief;
use tokio::time::sleep;

use crate::kinds::spec::Side;

/// A longer `Retry-After` is cut to this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// How often a page or a look at the APIs is asked for again after a 429.
const MOST_REPEATS: u32 = 5;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The cluster cannot be read. A running collector retries instead.
    #[error("{0}")]
    Read(String),
    #[error("a watch crashed: {0}")]
    Crashed(#[from] tokio::task::JoinError),
}

/// A request to an API server that failed.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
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
    pub(crate) fn new(side: Side, what: &str, code: Option<u16>, detail: impl Display) -> Self {
        Self {
            side,
            what: what.into(),
            code,
            detail: brief(&detail.to_string(), 400),
            is_undelivered: false,
            retry_after: Duration::ZERO,
        }
    }

    pub(crate) fn undelivered(self) -> Self {
        Self {
            is_undelivered: true,
            ..self
        }
    }

    /// Whether the request was not even tried, so that nothing speaks against repeating it as it is.
    pub(crate) fn is_turned_away(&self) -> bool {
        self.is_undelivered || matches!(self.code, Some(401 | 429 | 502 | 503))
    }

    pub(crate) fn with_retry_after(self, seconds: u64) -> Self {
        Self {
            retry_after: Duration::from_secs(seconds).min(MAX_RETRY_AFTER),
            ..self
        }
    }

    /// The wait after this many failures in a row: 0.1 s, doubling up to 3 s, or the server's wish.
    pub(crate) fn pause(&self, failures: u32) -> Duration {
        let backoff = Duration::from_millis(50 << failures.min(6)).min(Duration::from_secs(3));
        backoff.max(self.retry_after)
    }

    /// Pauses before a request that met a 429 is repeated, or gives the failure back.
    pub(crate) async fn wait_if_busy(self, repeats: &mut u32) -> Result<(), Self> {
        if self.code != Some(429) || *repeats >= MOST_REPEATS {
            return Err(self);
        }
        *repeats += 1;
        sleep(self.pause(*repeats)).await;
        Ok(())
    }

    /// The same for all failures that one message can explain.
    pub(crate) fn cause(&self) -> String {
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
