//! Keeps the dashboard's knowledge fresh while a page is open. However many are, the leader is asked
//! at one pace, and not at all without one.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use plimsoll_proto::v1::{
    ExplainRequest, ExplainResponse, GetHistoryRequest, GetSavingsRequest, GetStatusResponse,
    HistoryEntry, Savings,
};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Response, Status};

use crate::ask::client::{Actuator, Target};
use crate::show::web::look::Look;

const PACE: Duration = Duration::from_secs(3);
/// How long a page waits for fresh knowledge, before it shows what there is.
const PAGE_PATIENCE: Duration = Duration::from_secs(1);
const QUESTION_PATIENCE: Duration = Duration::from_secs(5);
const CALL_PATIENCE: Duration = Duration::from_secs(15);
const STALE_AFTER: Duration = Duration::from_secs(10);
const SAVINGS_AGE_MS: i64 = 120_000;
/// An entry has been stored this long after its operation ended.
const STORED_MS: i64 = 10_000;
pub(super) const MONTH_MS: i64 = 30 * 24 * 3_600_000;

#[derive(Clone, Default)]
pub(super) struct Known {
    /// The leader's last, and when it was taken.
    pub look: Option<(Arc<Look>, Instant)>,
    /// Why there is no newer one.
    pub failure: Option<String>,
    /// Since when a newer one has been awaited.
    asked_at: Option<Instant>,
    /// Who gave the last look, for as long as it answers.
    leader: Option<Actuator>,
    /// `None` until it is read. Oldest first.
    pub history: Option<Arc<Vec<HistoryEntry>>>,
    pub history_notes: Vec<String>,
    /// `None` until they are read, and if the engine cannot tell.
    pub savings: Option<Arc<Savings>>,
}

impl Known {
    /// Age alone does not tell: nobody is asked while no page is open.
    pub(super) fn is_stale(&self) -> bool {
        self.failure.is_some() || self.asked_at.is_some_and(|at| at.elapsed() > STALE_AFTER)
    }

    pub(super) fn is_old(&self) -> bool {
        self.look.iter().any(|(_, at)| at.elapsed() > STALE_AFTER)
    }

    /// A question that only one page has. `None` if no leader answers in time.
    pub(super) async fn explain(
        &self,
        request: ExplainRequest,
    ) -> Option<Result<ExplainResponse, Status>> {
        let call = self
            .leader
            .as_ref()?
            .call(async |client| client.explain(request).await);
        timeout(QUESTION_PATIENCE, call).await.ok()
    }
}

#[derive(Default)]
pub(super) struct Feed {
    known: watch::Sender<Known>,
    wanted: Notify,
}

impl Feed {
    pub(super) async fn known(&self) -> Known {
        self.wanted.notify_one();
        self.known.send_if_modified(|known| {
            known.asked_at.get_or_insert_with(Instant::now);
            false
        });
        let mut known = self.known.subscribe();
        let is_settled = |x: &Known| {
            x.failure.is_some() || x.look.iter().any(|(_, at)| at.elapsed() <= 2 * PACE)
        };
        let _ = timeout(PAGE_PATIENCE, known.wait_for(is_settled)).await;
        known.borrow().clone()
    }

    pub(super) async fn keep_fresh(&self, target: Target) -> Infallible {
        let (mut actuator, mut history_read_at) = (None, None);
        loop {
            let refresh = self.refresh(&target, actuator.take());
            match timeout(CALL_PATIENCE, refresh)
                .await
                .context("it does not answer")
                .flatten()
            {
                Ok((leader, look)) => {
                    history_read_at = self.recall(&leader, &look.status, history_read_at).await;
                    self.ask_for_savings(&leader).await;
                    actuator = Some(leader);
                }
                Err(error) => {
                    history_read_at = None;
                    let failure = crate::show::text::describe(error.as_ref());
                    self.known
                        .send_modify(|known| (known.failure, known.leader) = (Some(failure), None));
                }
            }
            sleep(PACE).await;
            self.wanted.notified().await;
        }
    }

    /// A connection that fails is dropped, so that the next turn looks for the leader again.
    async fn refresh(
        &self,
        target: &Target,
        last: Option<Actuator>,
    ) -> anyhow::Result<(Actuator, Arc<Look>)> {
        let actuator = match last {
            Some(actuator) => actuator,
            None => target.connect().await?,
        };
        let look = actuator.call(async |client| Look::take(client).await.map(Response::new));
        let look = Arc::new(look.await.map_err(|status| actuator.failure(&status))?);
        match look.status.lease_holder.as_str() {
            _ if look.status.leading => {}
            "" => bail!("nobody holds the Lease: {}", look.status.waiting_for),
            holder => bail!("{holder} holds the Lease, and only a standby answers"),
        }
        self.known.send_modify(|known| {
            (known.look, known.failure) = (Some((look.clone(), Instant::now())), None);
            (known.leader, known.asked_at) = (Some(actuator.clone()), None);
        });
        Ok((actuator, look))
    }

    async fn ask_for_savings(&self, leader: &Actuator) {
        let request = GetSavingsRequest {
            max_age_ms: SAVINGS_AGE_MS,
        };
        let answer = leader
            .call(async |client| client.get_savings(request).await)
            .await;
        self.known
            .send_modify(|known| known.savings = answer.ok().and_then(|x| x.savings).map(Arc::new));
    }

    /// Reads what may have changed since `read_at`, by the leader's clock, and gives the new such time.
    async fn recall(
        &self,
        leader: &Actuator,
        status: &GetStatusResponse,
        read_at: Option<i64>,
    ) -> Option<i64> {
        let now = status.now_unix_ms;
        let since = read_at.map_or(now.saturating_sub(MONTH_MS), |at| {
            at.saturating_sub(STORED_MS)
        });
        let starts = status.operations.iter().map(|x| x.started_unix_ms);
        let mut changes = starts.chain(status.outcomes.iter().map(|x| x.ended_unix_ms));
        if read_at.is_some() && changes.all(|at| at < since) {
            return Some(now);
        }
        let request = GetHistoryRequest {
            since_unix_ms: since,
            ..GetHistoryRequest::default()
        };
        let answer = leader.history(request).await;
        let is_read = answer.is_ok();
        self.known.send_modify(|known| match answer {
            Ok(answer) => {
                let old = known.history.take().filter(|_| read_at.is_some());
                let all = Arc::unwrap_or_clone(old.unwrap_or_default())
                    .into_iter()
                    .chain(answer.entries);
                let recent = all.filter(|x| x.last_unix_ms() >= now.saturating_sub(MONTH_MS));
                let key =
                    |x: &HistoryEntry| (x.operation().started_unix_ms, x.operation().id.clone());
                let latest = BTreeMap::from_iter(recent.map(|x| (key(&x), x)));
                known.history = Some(Arc::new(latest.into_values().collect()));
                known.history_notes = answer.notes;
            }
            Err(error) => {
                known.history_notes = vec![format!("The history cannot be read: {error:#}")]
            }
        });
        is_read.then_some(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_leader_is_lost_when_it_is_asked_in_vain_and_not_when_nobody_asks() {
        let feed = Feed::default();
        (feed.known).send_modify(|known| known.look = Some((Arc::default(), Instant::now())));
        sleep(2 * STALE_AFTER).await;
        let known = feed.known().await;
        assert!(known.is_old() && !known.is_stale());
        sleep(STALE_AFTER).await;
        assert!(feed.known().await.is_stale());
    }
}
