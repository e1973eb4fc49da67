//! Finishing or undoing what an earlier leader left in flight.

use plimsoll_proto::OperationKind;
use plimsoll_proto::v1::{Group, Machine, Operation, Phase};

use super::confirm::confirm;
use super::{removal, replicas};
use crate::api::live::Live;
use crate::state::{Stop, Term};

/// Takes over one group's operations that had reached a mark or a replica write. A removal whose
/// decrement landed is seen to its end, and one that had not come to the write is given back, to be
/// taken up. Any other may have landed and been put back, so it is undone.
pub(crate) async fn inherit(
    term: &Term,
    group: Group,
    operations: Vec<Operation>,
) -> Vec<Operation> {
    let _lock = term.lock_group(&group.id).await;
    let ids: Vec<String> = operations
        .iter()
        .map(|operation| operation.id.clone())
        .collect();
    let stopped = || Err(Stop::leader_stopped("its leader stopped"));

    let mut replicas = None;
    for operation in operations.iter().filter(|operation| operation.to.is_some()) {
        let precondition = term.with_in_flight(|x| x.preconditions.get(&operation.id).cloned());
        let live = replicas::settle(term, &ids, &group, precondition.as_deref()).await;
        replicas = live.and_then(|live| live.replicas());
    }
    let (removals, resizes): (Vec<_>, Vec<_>) = operations
        .iter()
        .partition(|operation| operation.is_removal());
    for resize in resizes {
        let landed = resize.kind() != OperationKind::Fence && resize.to == replicas;
        term.finish(&resize.id, if landed { Ok(()) } else { stopped() })
            .await;
    }
    if removals.is_empty() {
        return Vec::new();
    }

    let mut backoff = term.api.backoff();
    let members = loop {
        match term.members(&group).await {
            Ok(members) => break members.machines,
            Err(_) => backoff.pause().await,
        }
    };
    let machine = |operation: &&Operation| {
        let live = members
            .iter()
            .find(|machine| machine.id == operation.machine)
            .cloned();
        live.unwrap_or_else(|| Machine {
            id: operation.machine.clone(),
            ..Machine::default()
        })
    };
    let machines: Vec<Machine> = removals.iter().map(machine).collect();
    let confirmed = confirm(term, &ids, &group, &machines).await;
    let mut unwritten = Vec::new();
    for (operation, gone) in removals.into_iter().zip(confirmed.gone) {
        if !gone && operation.to.is_none() {
            let id = std::slice::from_ref(&operation.id);
            term.set_phase(id, Phase::Draining);
            unwritten.push(operation.clone());
            continue;
        }
        if !gone {
            removal::reopen(term, &operation.node).await;
        }
        term.finish(&operation.id, if gone { Ok(()) } else { stopped() })
            .await;
    }
    unwritten
}
