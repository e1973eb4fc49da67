//! Has the collector list the Machines afresh whenever the snapshot may lack some.

use std::convert::Infallible;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::term::Term;
use crate::observe::Trouble;

/// How long an increase waits for a sync. If it is then refused, it is planned again when the sync ends.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
/// The least time between two looks at the groups.
const SPACING: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Syncs as soon as a change shows, so that most increases find it done.
pub(crate) async fn keep_synced(term: &Term) -> Infallible {
    let (view, observer) = (&term.process.view, &term.process.observer);
    let mut news = view.news();
    loop {
        view.until(|_| true).await;
        let seen = news.borrow_and_update().structural_changes;
        let Some(number) = term.with_state(|x, cluster| x.completeness.needs_sync(cluster)) else {
            observer.clear_problem(Trouble::Sync);
            // The sender is the view's, so the channel is never closed.
            let _ = news.wait_for(|news| news.structural_changes != seen).await;
            sleep(SPACING).await;
            continue;
        };
        let synced = view.sync(term.process.collector.clone(), term.api.random());
        let result = synced.await.map_err(|status| cause(&status));
        term.with_in_flight(|x| x.completeness.note_sync(number, result.clone()));
        term.syncs.send_replace(());
        match result {
            Ok(()) => term.wake.notify_one(),
            Err(cause) => {
                observer.set_problem(Trouble::Sync, format!("no group grows: {cause}"));
                sleep(AFTER_FAILURE).await;
            }
        }
    }
}

fn cause(status: &Status) -> String {
    match status.code() {
        Code::Unimplemented => {
            "the collector is too old to list Machines on request, and must be upgraded".into()
        }
        _ => format!(
            "the collector did not list the Machines: {}",
            status.message()
        ),
    }
}

/// Waits briefly for a sync that is due, and tells why no group may grow if that is still so.
pub(crate) async fn before_growth(term: &Term) -> Result<(), String> {
    let held = || term.with_state(|x, cluster| x.completeness.growth_held(cluster));
    let mut syncs = term.syncs.subscribe();
    let synced = async { while held().is_some() && syncs.changed().await.is_ok() {} };
    match timeout(PATIENCE, synced).await {
        Ok(()) => Ok(()),
        Err(_) => held().map_or(Ok(()), Err),
    }
}
