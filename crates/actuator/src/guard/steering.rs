//! Which of the nodes that an engine would have emptied may be.

use std::collections::BTreeSet;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Ledger, check_steering};
use plimsoll_proto::v1::Operation;

/// Each node is judged as if the accepted ones before it had gone.
pub fn steerable(
    cluster: &Cluster,
    operations: &[Operation],
    nodes: &[String],
    now: i64,
) -> BTreeSet<String> {
    let mut accepted = BTreeSet::new();
    if nodes.is_empty() {
        return accepted;
    }
    let mut ledger = Ledger::new(cluster, operations, now);
    for node in nodes {
        let Some(machine) = cluster.machine_of(node) else {
            continue;
        };
        if !ledger.is_leaving(machine) && check_steering(cluster, &ledger, machine, now).is_ok() {
            ledger.remove(machine);
            accepted.insert(node.clone());
        }
    }
    accepted
}
