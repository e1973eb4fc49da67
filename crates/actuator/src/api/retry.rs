//! The one way in which requests are repeated.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Api, Cause, Fault, Object, Objects};
use crate::observe::{Notice, trace};

/// How long a request is repeated before its fault stands.
pub(crate) const RETRY_TIME: Duration = Duration::from_secs(20);

/// Jittered, growing pauses.
pub(crate) struct Backoff {
    delays: ExponentialBackoff,
    started: Instant,
}

impl Backoff {
    pub(crate) async fn pause(&mut self) {
        sleep(self.delays.next().unwrap_or_default()).await;
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.elapsed() >= RETRY_TIME
    }
}

impl Api {
    pub(crate) fn backoff(&self) -> Backoff {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_secs(2))
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(self.random());
        Backoff {
            delays: delays.build(),
            started: Instant::now(),
        }
    }

    /// Pauses before another attempt, or gives the fault back if there is no point in one.
    pub(crate) async fn after(&self, fault: Fault, backoff: &mut Backoff) -> Result<(), Fault> {
        if !fault.may_pass() || backoff.is_spent() {
            return Err(fault);
        }
        self.pause_after(&fault, backoff).await;
        Ok(())
    }

    pub(crate) async fn pause_after(&self, fault: &Fault, backoff: &mut Backoff) {
        tracing::debug!(%fault, "retrying");
        trace::retrying(fault);
        self.observer.tell(Notice::Retried);
        tokio::join!(backoff.pause(), sleep(fault.retry_after));
    }

    /// Repeats an attempt that is safe to repeat: a read, or a read with a conditional write.
    pub(crate) async fn retry<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut backoff = self.backoff();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(fault) => self.after(fault, &mut backoff).await?,
            }
        }
    }

    pub(crate) async fn get(&self, objects: &Objects, name: &str) -> Result<Option<Object>, Fault> {
        self.retry(|| objects.get(name)).await
    }

    /// Reads an object, and patches it with what `change` finds is still missing. After an unclear
    /// reply the next read shows whether the patch landed, so it takes effect once.
    /// Gives the object as it ends up, or `None` if it is gone.
    pub(crate) async fn edit(
        &self,
        objects: &Objects,
        name: &str,
        change: impl Fn(&Object) -> Option<Value>,
    ) -> Result<Option<Object>, Fault> {
        let attempt = || async {
            let Some(read) = objects.get(name).await? else {
                return Ok(None);
            };
            let Some(patch) = change(&read) else {
                return Ok(Some(read));
            };
            match objects.patch(&read, patch).await {
                Err(fault) if fault.cause == Cause::Missing => Ok(None),
                patched => patched.map(Some),
            }
        };
        self.retry(attempt).await
    }
}
