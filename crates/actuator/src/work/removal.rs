//! A removal from start to end: drain, share a decrement, and reopen the node if it stays.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::decrement::{self, Turn};
use super::{Stop, Victim, taints};
use crate::api::Object;
use crate::report::trace;
use crate::term::Term;

/// How long an emptied node waits for a rival to go, or for the machine controller to catch up.
const RIVAL_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn remove(term: Arc<Term>, victim: Arc<Victim>) {
    let drain = async {
        term.save().await?;
        victim.drain(&term).await
    };
    let mut result = tokio::select! {
        biased;
        () = term.stopping.cancelled() => Err(Stop::Abandoned("the actuator is stopping".into())),
        drained = drain => drained,
    };
    if result.is_ok() {
        result = trace::step("mark and lower replicas", take_turns(&term, &victim)).await;
    }
    if result.is_err() {
        reopen(&term, &victim.machine.node).await;
    }
    term.finish(&victim.operation, result).await;
}

async fn take_turns(term: &Term, victim: &Arc<Victim>) -> Result<(), Stop> {
    let deadline = Instant::now() + RIVAL_PATIENCE;
    loop {
        match decrement::join(term, victim.clone()).await {
            Turn::Ended(result) => return result,
            Turn::Later(why) if Instant::now() >= deadline => return Err(Stop::Failed(why)),
            Turn::Later(_) => sleep(Duration::from_millis(500)).await,
        }
    }
}

pub(super) async fn reopen(term: &Term, node: &str) {
    if !node.is_empty()
        && let Err(fault) = term
            .api
            .edit(&term.api.nodes(), node, |live: &Object| {
                taints::reopen(live)
            })
            .await
    {
        tracing::warn!(node, "the taint is left for the sweep: {fault}");
    }
}
