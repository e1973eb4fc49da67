//! What the bill would come to if demand stood still.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::bill;
use plimsoll_proto::v1::Bill;

use super::future::Future;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlook {
    pub bill: Bill,
    pub machines: usize,
    /// Each counts once, however often it moves.
    pub moved_pods: usize,
    /// False if the search stopped before it had looked everywhere in vain.
    pub is_final: bool,
}

/// The outlook without consolidation, and with it, after at most `most_moves` moves.
pub fn outlook(cluster: &Cluster, now: i64, most_moves: usize) -> [Outlook; 2] {
    let look = |is_final, future: &Future| {
        let grouped = future.cluster().machines().values();
        Outlook {
            bill: bill(future.cluster()),
            machines: grouped.filter(|x| !x.group.is_empty() && !x.failed).count(),
            moved_pods: future.moved.len(),
            is_final,
        }
    };
    let mut future = Future::timeless(cluster.clone().into(), now);
    let plain = look(future.shrink(), &future);

    [plain, look(future.consolidate(most_moves), &future)]
}
