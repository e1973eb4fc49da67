use std::error::Error;
use std::time::Duration;

use plimsoll_proto::words::brief;

use super::retry_after::MOST_SECONDS;

/// A request that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    pub cause: Cause,
    message: String,
    /// How long the API server asked us to stay away.
    pub(super) retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The object does not exist.
    Missing,
    /// A precondition did not hold, or the name is taken.
    Conflict,
    /// Turned away for now, by a rate limit, a disruption budget, or credentials that are being rotated.
    Later,
    /// Turned away for good.
    Refused,
    /// No answer, or one that leaves it open whether a write has landed or still will.
    Unclear,
}

impl Fault {
    pub(crate) fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        Self {
            cause,
            message: brief(message.as_ref(), 500),
            retry_after: Duration::ZERO,
        }
    }

    pub(super) fn of(request: &str, error: &kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            let mut root: &dyn Error = error;
            while let Some(source) = root.source() {
                root = source;
            }
            return Self::new(Cause::Unclear, format!("cannot {request}: {root}"));
        };
        let cause = match status.code {
            404 => Cause::Missing,
            409 => Cause::Conflict,
            401 | 410 | 429 => Cause::Later,
            408 => Cause::Unclear,
            400..=499 => Cause::Refused,
            _ => Cause::Unclear,
        };
        let message = format!("cannot {request}: {} ({})", status.message, status.code);
        let seconds = status.details.as_ref().map_or(0, |x| x.retry_after_seconds);
        Self {
            retry_after: Duration::from_secs(seconds.min(MOST_SECONDS).into()),
            ..Self::new(cause, message)
        }
    }

    pub(crate) fn may_pass(&self) -> bool {
        matches!(self.cause, Cause::Conflict | Cause::Later | Cause::Unclear)
    }
}
