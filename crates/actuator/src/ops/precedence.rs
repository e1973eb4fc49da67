//! Under the priority expander, groups grow in the order of their priorities. Two groups may draw
//! on one quota of the cloud, which serves whoever asks first.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_proto::Cluster;
use plimsoll_proto::rules::Priorities;
use plimsoll_proto::v1::{Operation, ScaleUpPolicy};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::times::{MACHINE_PATIENCE, PRIORITY_LEAD, PRIORITY_PATIENCE};
use crate::state::{Stop, Term};

/// The increases that still hold back those of a lower priority, whichever plan they came from.
#[derive(Default)]
pub(super) struct Precedence {
    /// With the policy that it was compiled from.
    table: Mutex<(ScaleUpPolicy, Priorities)>,
    /// By priority. Each is cancelled once its increase has had its head start.
    ahead: Mutex<BTreeMap<i64, Vec<CancellationToken>>>,
}

/// An increase's place in the order. Dropping it lets the lower priorities go on.
pub(super) struct Place {
    precedence: Arc<Precedence>,
    /// A group that the table leaves out comes last.
    priority: Option<i64>,
    head_start: CancellationToken,
    _release: DropGuard,
    group: String,
    to: i32,
}

impl Precedence {
    pub(super) fn enter(self: &Arc<Self>, cluster: &Cluster, increase: &Operation) -> Place {
        let (policy, mut table) = (cluster.scale_up_policy(), self.table.lock());
        if table.0 != *policy {
            *table = (policy.clone(), Priorities::new(policy));
        }
        let (priority, head_start) = (table.1.of(&increase.group), CancellationToken::new());
        if let Some(priority) = priority {
            let mut ahead = self.ahead.lock();
            let peers = ahead.entry(priority).or_default();
            peers.retain(|x| !x.is_cancelled());
            peers.push(head_start.clone());
        }
        Place {
            precedence: self.clone(),
            priority,
            _release: head_start.clone().drop_guard(),
            head_start,
            group: increase.group.clone(),
            to: increase.to(),
        }
    }

    fn above(&self, priority: Option<i64>) -> Vec<CancellationToken> {
        let ahead = self.ahead.lock();
        let higher = ahead.iter().filter(|(other, _)| Some(**other) > priority);
        higher.flat_map(|(_, peers)| peers).cloned().collect()
    }
}

impl Place {
    /// Makes the write in its turn. One that fails or hangs holds back no other group for long.
    pub(super) async fn write<F: Future<Output = Result<(), Stop>>>(
        self,
        term: &Arc<Term>,
        write: impl FnOnce() -> F,
    ) -> Result<(), Stop> {
        // A plan starts under this lock, so after it all of the plan's increases have their places.
        for higher in term.with_in_flight(|_| self.precedence.above(self.priority)) {
            higher.cancelled().await;
        }
        let mut write = Box::pin(write());
        let Ok(result) = timeout(PRIORITY_PATIENCE, &mut write).await else {
            self.head_start.cancel();
            return write.await;
        };
        if result.is_ok() && self.priority.is_some() {
            term.spawn(self.keep_ahead(term.clone()));
        }
        result
    }

    /// The head start counts from when the Machines exist, since their controller may be slow.
    async fn keep_ahead(self, term: Arc<Term>) {
        let has_machines = |x: &Cluster| x.alive_count(&self.group) as i64 >= self.to.into();
        let _ = timeout(MACHINE_PATIENCE, term.process.view.until(has_machines)).await;
        sleep(PRIORITY_LEAD).await;
    }
}
