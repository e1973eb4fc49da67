//! The order of a drain: close the node, move its single replicas, evict the rest.

use futures::future::join_all;

use super::{Victim, surge};
use crate::api::live::Live;
use crate::state::{Stop, Term};

impl Victim {
    pub(super) async fn drain(&self, term: &Term) -> Result<(), Stop> {
        if self.machine.node.is_empty() {
            return Ok(());
        }
        self.close(term).await?;
        if self.machine.failed {
            // Its instance is gone. An eviction only lets the replacement start sooner.
            let occupants = self.occupants(term).await?;
            join_all(occupants.to_evict.iter().map(|pod| self.evict(term, pod))).await;
            return Ok(());
        }
        self.wait_for_the_scheduler(term).await;
        self.move_single_replicas(term).await?;
        self.empty(term).await
    }

    /// They go first, so that no other pod is evicted in vain if one cannot be moved.
    async fn move_single_replicas(&self, term: &Term) -> Result<(), Stop> {
        if self.surges.is_empty() {
            return Ok(());
        }
        let occupants = self.occupants(term).await?;
        let moves = (occupants.to_evict.iter()).filter_map(|pod| {
            Some(surge::move_pod(
                term,
                self,
                pod,
                self.surges.get(pod.uid())?,
            ))
        });
        join_all(moves).await.into_iter().collect()
    }

    pub(super) async fn undo_surges(&self, term: &Term) {
        for single in self.surges.values() {
            if let Err(fault) = surge::put_back(term, &single.id).await {
                tracing::warn!(
                    deployment = single.id,
                    "the surge is left for the sweep: {fault}"
                );
            }
        }
    }
}
