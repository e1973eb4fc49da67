//! How a clean-up ends: finished, left to whoever holds the Lease, or out of time.

use std::time::Duration;

use anyhow::{bail, ensure};
use plimsoll_actuator::Actuator;
use plimsoll_proto::words::brief;
use tokio_util::sync::CancellationToken;

/// A shorter look at a cluster that another leads could fall between two of its steps.
const SHORTEST_LOOK: Duration = Duration::from_secs(5);

pub(super) async fn clean_within(
    timeout: Duration,
    actuator: Actuator,
    interrupt: CancellationToken,
    identity: String,
) -> anyhow::Result<()> {
    let stop = interrupt.child_token();
    let mut cleaning = Box::pin(actuator.run(stop.clone()));
    let ended = tokio::time::timeout(timeout, &mut cleaning).await;
    let (status, marked) = (actuator.status(), actuator.marked_objects());
    let holder = Some(status.lease_holder).filter(|x| !x.is_empty() && *x != identity);
    if let Ok(ended) = ended {
        ended?;
        ensure!(
            !interrupt.is_cancelled(),
            "interrupted before the clean-up was finished"
        );
    } else {
        stop.cancel();
        // Only to hand the Lease back. If that fails, it expires.
        let _ = tokio::time::timeout(Duration::from_secs(5), cleaning).await;
        let cause = match (&holder, marked) {
            (Some(holder), Some(marked)) if !marked.is_empty() => Some(format!(
                "{holder} holds the Lease, and Plimsoll's marks or taints remain on {}",
                brief(&marked.join(", "), 500)
            )),
            (Some(_), Some(_)) if timeout >= SHORTEST_LOOK => None,
            (Some(holder), Some(_)) => Some(format!("{holder} holds the Lease")),
            _ if !status.waiting_for.is_empty() => Some(status.waiting_for),
            _ => Some(format!(
                "{} leftovers and {} operations remain",
                status.leftovers,
                status.operations.len()
            )),
        };
        if let Some(cause) = cause {
            bail!("the clean-up did not finish within {timeout:?}: {cause}");
        }
    }
    if let Some(holder) = holder {
        tracing::info!("{holder} holds the Lease, and nothing of Plimsoll's is left to clean up");
    }
    Ok(())
}
