//! A clean-up that cannot have the Lease. It writes nothing, and is done if nothing of ours is left.

use std::time::Duration;

use plimsoll_proto::keys::RETIRING_TAINT;
use plimsoll_proto::v1::DeleteMark;
use plimsoll_proto::v1::DeletionCost;
use tokio::time::Instant;

use crate::settings::Mode;
use crate::state::Process;

/// A holder that still renews after a pod's grace period is not the leader that is being uninstalled.
const OUTGOING_LEADER: Duration = Duration::from_secs(30);

pub(crate) fn may_leave_it_to_the_holder(
    process: &Process,
    started: Instant,
    renewed: Instant,
) -> bool {
    process.settings.mode == Mode::CleanUp
        && renewed >= started + OUTGOING_LEADER
        && marked_objects(process).is_some_and(|objects| objects.is_empty())
}

/// Cluster Autoscaler's own marks and taints do not count: while it leads, they may be in use.
pub(crate) fn marked_objects(process: &Process) -> Option<Vec<String>> {
    if process.view.staleness().is_some() {
        return None;
    }
    let cluster = process.view.cluster();
    let machines = cluster.machines().values().filter(|machine| {
        !machine.deleting
            && [machine.mark(), machine.outweighed_mark()].contains(&DeleteMark::Plimsoll)
    });
    let nodes = cluster.nodes().values().filter(|node| {
        let is_going = cluster.machine_of(&node.name).is_some_and(|x| x.deleting);
        (node.claimed || node.has_taint(RETIRING_TAINT)) && !node.deleting && !is_going
    });
    let machines = machines.map(|machine| format!("Machine {}", machine.id));
    let nodes = nodes.map(|node| format!("node {}", node.name));
    let surged = cluster.single_replicas().values().filter(|x| x.surged);
    let surged = surged.map(|x| format!("Deployment {}", x.id));
    let pods = (cluster.pods_with_a_cost()).filter(|x| x.deletion_cost() == DeletionCost::Plimsoll);
    let pods = pods
        .filter(|x| x.gone_by_unix_ms().is_none())
        .map(|x| format!("pod {}", x.id));
    Some(machines.chain(nodes).chain(surged).chain(pods).collect())
}
