//! Steering: a node is emptied by the pods that leave it anyway, and no pod is evicted.

use super::{Ledger, Veto, machine_veto};
use crate::contract::v1::{DeleteMark, Machine, Reason, ReasonCode};
use crate::snapshot::Cluster;

/// Only a node that may then be removed is steered. The ledger has those that are steered already,
/// so that no more are emptied than a minimum lets go.
pub fn check_steering(
    cluster: &Cluster,
    ledger: &Ledger,
    machine: &Machine,
    now: i64,
) -> Result<(), Veto> {
    if !cluster.scale_down_policy().enabled {
        return Err(Reason::new(ReasonCode::ScaleDownDisabled, "scale-down is off").into());
    }
    // Marked machines may pass the minimum for a drain, since all are emptied at once and some reopened.
    match machine.mark() {
        DeleteMark::Person => ledger.check_removal_in_time(&Machine {
            mark: 0,
            ..machine.clone()
        })?,
        _ => ledger.check_removal_in_time(machine)?,
    }
    machine_veto(cluster, machine, cluster.node_of(machine), now)
}
