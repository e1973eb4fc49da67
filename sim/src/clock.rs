use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// A wall clock that follows tokio's, so that it is virtual when tokio's is paused.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Timestamp,
    started: Instant,
}

impl Clock {
    pub fn starting_at(origin: Timestamp) -> Self {
        Self {
            origin,
            started: Instant::now(),
        }
    }

    /// Agrees with the system's clock, as a real control plane does.
    #[expect(clippy::disallowed_methods, reason = "it is for a real control plane")]
    pub fn system() -> Self {
        Self::starting_at(Timestamp::now())
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn now(&self) -> Timestamp {
        self.origin
            .checked_add(self.elapsed())
            .unwrap_or(Timestamp::MAX)
    }

    /// The time as Kubernetes writes it, in whole seconds.
    pub fn stamp(&self) -> String {
        self.stamp_in(Duration::ZERO)
    }

    pub(crate) fn stamp_in(&self, wait: Duration) -> String {
        let time = self.now().checked_add(wait).unwrap_or(Timestamp::MAX);
        format!("{time:.0}")
    }
}
