//! One call of Sync: the Machines are listed afresh, and the streams then report its id.

use crate::state::Shared;

/// Several actuators may share a collector, and each must find its own id in its next update.
const KEPT_IDS: usize = 8;

/// `None` if the collector stops first. Calls that come during a list share the next one.
pub(super) async fn sync(shared: &Shared, id: u64) -> Option<()> {
    let (mut news, mut number) = (shared.news.subscribe(), 0);
    shared.syncs.send_modify(|count| {
        *count += 1;
        number = *count;
    });
    loop {
        {
            let mut state = shared.lock();
            if state.is_stopped {
                return None;
            }
            if state.is_synced && state.syncs_served() >= number {
                state.synced_ids.insert(0, id);
                state.synced_ids.truncate(KEPT_IDS);
                shared.news.send_replace(());
                return Some(());
            }
        }
        news.changed().await.ok()?;
    }
}
