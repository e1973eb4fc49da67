//! Whether a restart might help. Only a leader with work to do can be unhealthy.
//!
//! An engine that fails is no ground for one: the leader still has drains to finish and leftovers
//! to sweep, and a restart would undo the one and put off the other.

use std::time::Duration;

use parking_lot::Mutex;
use plimsoll_proto::words::duration;
use tokio::time::Instant;

use crate::settings::Reporting;

/// Its locks are its own, so it answers even if the rest is stuck.
#[derive(Default)]
pub(crate) struct Liveness {
    round_since: Mutex<Option<Instant>>,
    /// Since when there has been no decision.
    failing_since: Mutex<Option<Instant>>,
    /// Since when there has not even been a question to the engine.
    stalled_since: Mutex<Option<Instant>>,
}

/// Stops a clock when dropped.
pub(crate) struct Running<'a>(&'a Mutex<Option<Instant>>);

impl<'a> Running<'a> {
    fn start(since: &'a Mutex<Option<Instant>>) -> Self {
        *since.lock() = Some(Instant::now());
        Self(since)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

impl Liveness {
    /// A new leader counts as failing until its first answer, so a takeover that is stuck shows.
    pub(crate) fn term(&self) -> [Running<'_>; 2] {
        [&self.failing_since, &self.stalled_since].map(Running::start)
    }

    pub(crate) fn round(&self) -> Running<'_> {
        Running::start(&self.round_since)
    }

    /// Leaves a call to the engine, which has its own deadline, out of the round's time.
    pub(crate) async fn while_asking<T>(&self, call: impl Future<Output = T>) -> T {
        *self.stalled_since.lock() = None;
        let was_in_round = self.round_since.lock().take().is_some();
        let answer = call.await;
        *self.round_since.lock() = was_in_round.then(Instant::now);
        answer
    }

    pub(crate) fn stalled(&self) {
        self.failed();
        self.stalled_since.lock().get_or_insert_with(Instant::now);
    }

    pub(crate) fn failed(&self) {
        self.failing_since.lock().get_or_insert_with(Instant::now);
    }

    pub(crate) fn succeeded(&self) {
        *self.failing_since.lock() = None;
    }

    pub(crate) fn failing_for(&self) -> Option<Duration> {
        self.failing_since.lock().map(|since| since.elapsed())
    }

    pub(crate) fn check(&self, limits: &Reporting) -> Result<(), String> {
        let words = |time: Duration| duration(time.as_millis() as i64);
        let round = self.round_since.lock().map(|since| since.elapsed());
        if let Some(time) = round.filter(|time| *time > limits.max_inactivity) {
            return Err(format!(
                "one round has taken {} (--max-inactivity)",
                words(time)
            ));
        }
        match self.stalled_since.lock().map(|since| since.elapsed()) {
            Some(time) if time > limits.max_failing_time => Err(format!(
                "unable to decide for {} (--max-failing-time)",
                words(time)
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn pass(minutes: u64) {
        tokio::time::advance(Duration::from_secs(minutes * 60)).await;
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_stuck_or_failing_leader_is_unhealthy() {
        let (liveness, limits) = (Liveness::default(), Reporting::default());
        pass(60).await;
        assert_eq!(liveness.check(&limits), Ok(()), "a standby");

        let term = liveness.term();
        pass(16).await;
        assert!(liveness.check(&limits).is_err(), "a stuck takeover");
        liveness.while_asking(async {}).await;
        liveness.succeeded();
        pass(60).await;
        assert_eq!(liveness.check(&limits), Ok(()), "an idle leader");

        let round = liveness.round();
        pass(11).await;
        assert!(liveness.check(&limits).unwrap_err().contains("inactivity"));
        drop(round);

        for _ in 0..2 {
            assert_eq!(liveness.check(&limits), Ok(()));
            liveness.stalled();
            pass(8).await;
        }
        assert!(liveness.check(&limits).unwrap_err().contains("failing"));
        drop(term);
        assert_eq!(liveness.check(&limits), Ok(()), "a deposed leader");
    }

    #[tokio::test(start_paused = true)]
    async fn an_engine_that_hangs_or_fails_shows_but_causes_no_restart() {
        let (liveness, limits) = (Liveness::default(), Reporting::default());
        let _term = liveness.term();
        for _ in 0..2 {
            let _round = liveness.round();
            let hanging = async {
                pass(20).await;
                liveness.check(&limits)
            };
            assert_eq!(liveness.while_asking(hanging).await, Ok(()));
            liveness.failed();
            assert_eq!(liveness.check(&limits), Ok(()));
        }
        assert_eq!(liveness.failing_for(), Some(Duration::from_secs(40 * 60)));
    }
}
