//! Which nodes may be closed so that they can go: on an operator's order, or on an engine's.

use std::collections::BTreeSet;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Ledger, MachineState, ground_to_go, machine_state, machine_veto};
use plimsoll_proto::v1::{DrainOrder, Node, Operation, ReasonCode, Refusal};

use super::{Refused, refuse, require};

/// What keeps the node's pods may pass, so it is no ground for a refusal.
pub fn check_order(
    cluster: &Cluster,
    operations: &[Operation],
    name: &str,
    order: DrainOrder,
    now: i64,
) -> Result<(), Refused> {
    let invalid = |why: &str| (Refusal::Invalid, why.to_owned());
    let mut node = cluster
        .nodes()
        .get(name)
        .ok_or_else(|| invalid("there is no such node"))?
        .clone();
    let machine = cluster.machine_of(name).filter(|x| !x.uid.is_empty());
    let machine = machine.ok_or_else(|| invalid("it has no Machine"))?;
    let group = cluster
        .group_of(machine)
        .ok_or_else(|| invalid("it belongs to no group"))?;
    Ledger::new(cluster, operations, now)
        .open_account(group)
        .map_err(refuse)?;
    let state = machine_state(cluster, machine, now);
    require(state != MachineState::Deleting, Refusal::Busy, || {
        "its Machine is being deleted".into()
    })?;
    require(state == MachineState::Ready, Refusal::Invalid, || {
        "it is not ready, so its pods cannot be moved with care; give its Machine a delete mark, or delete that".into()
    })?;
    node.set_drain_order(order);
    machine_veto(cluster, machine, Some(&node), now).map_err(|veto| {
        let hint = if veto.code() == ReasonCode::NodeProtected {
            " Or force the drain."
        } else {
            ""
        };
        (
            Refusal::Protected,
            format!("{}. {}{hint}", veto.message, veto.remedy),
        )
    })
}

/// Those of an engine's `retiring_nodes` that have a ground to go, and that nothing protects.
pub fn closable(cluster: &Cluster, nodes: &[String], now: i64) -> BTreeSet<String> {
    let is_due = |node: &&Node| {
        cluster.machine_of(&node.name).is_some_and(|machine| {
            cluster.scale_down_policy().enabled
                && cluster
                    .group_of(machine)
                    .is_some_and(|x| x.bounds.is_some())
                && ground_to_go(cluster, machine, node, now).is_some()
                && machine_veto(cluster, machine, Some(node), now).is_ok()
        })
    };
    let known = nodes.iter().filter_map(|name| cluster.nodes().get(name));
    known.filter(is_due).map(|node| node.name.clone()).collect()
}
