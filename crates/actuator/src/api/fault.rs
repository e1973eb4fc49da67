use std::error::Error;

use plimsoll_proto::words::brief;

/// A request that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    pub cause: Cause,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The object does not exist.
    Missing,
    /// A precondition did not hold, or the name is taken.
    Conflict,
    /// Turned away for now, by a rate limit or a disruption budget.
    Later,
    /// Turned away for good.
    Refused,
    /// No answer, or one that leaves it open whether a write has landed or still will.
    Unclear,
}

impl Fault {
    pub fn new(cause: Cause, message: impl AsRef<str>) -> Self {
        Self {
            cause,
            message: brief(message.as_ref(), 500),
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
            410 | 429 => Cause::Later,
            408 => Cause::Unclear,
            400..=499 => Cause::Refused,
            _ => Cause::Unclear,
        };
        Self::new(
            cause,
            format!("cannot {request}: {} ({})", status.message, status.code),
        )
    }

    pub fn may_pass(&self) -> bool {
        matches!(self.cause, Cause::Conflict | Cause::Later | Cause::Unclear)
    }
}
