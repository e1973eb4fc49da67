//! When to decide on new demand. Nodes that are bought for a few pods at a time are small, and cost
//! more, so the first pods of a burst are served at once and the others together.

use std::time::Duration;

use plimsoll_proto::v1::PodState;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::state::{News, Process};

/// Demand is decided on once no pod has been found unschedulable for this long.
const FIRST_QUIET: Duration = Duration::from_millis(20);
const QUIET: Duration = Duration::from_millis(80);
/// Demand that follows a decision this closely is part of its burst.
const SAME_BURST: Duration = Duration::from_millis(900);
/// A burst goes on while pods are made with shorter gaps than this, or wait for the scheduler.
const CREATION_GAP: Duration = Duration::from_millis(700);
/// A pod that has waited for longer has a scheduler that is down.
const MOST_QUEUED_MS: i64 = 30_000;
/// The longest wait before a burst's first decision, its second, and each further one.
const LONGEST: [Duration; 3] = [
    Duration::from_millis(400),
    Duration::from_secs(3),
    Duration::from_secs(8),
];

#[derive(Default)]
pub(super) struct Bursts {
    /// When the last wait ended, and how many its burst has had.
    last: Option<(Instant, usize)>,
}

impl Bursts {
    /// Gives the count of demand that has then been seen.
    pub(super) async fn wait_out(
        &mut self,
        process: &Process,
        news: &mut watch::Receiver<News>,
    ) -> u64 {
        let earlier = self
            .last
            .filter(|(at, _)| at.elapsed() < SAME_BURST)
            .map_or(0, |(_, waits)| waits);
        let (started, mut quiet) = (Instant::now(), FIRST_QUIET);
        loop {
            let before = news.borrow().demand;
            sleep(quiet).await;
            let after = news.borrow_and_update().clone();
            let goes_on = after.demand != before || earlier > 0 && is_more_coming(process, &after);
            if !goes_on || started.elapsed() >= LONGEST[earlier.min(LONGEST.len() - 1)] {
                self.last = Some((Instant::now(), earlier + 1));
                return after.demand;
            }
            quiet = QUIET;
        }
    }
}

fn is_more_coming(process: &Process, news: &News) -> bool {
    let since = process.now().saturating_sub(MOST_QUEUED_MS);
    news.last_creation
        .is_some_and(|at| at.elapsed() < CREATION_GAP)
        || (process.view.cluster().unbound_pods())
            .any(|x| x.state() == PodState::Queued && x.created_unix_ms > since)
}
