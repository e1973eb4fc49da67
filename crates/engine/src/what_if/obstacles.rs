//! All that keeps each node. Scale-down itself stops at the first thing that it finds.

use std::collections::BTreeMap;

use plimsoll_proto::rules::{
    Budgets, Fate, Ledger, MachineState, fate, keeping_policy, own_price, retries_of,
};
use plimsoll_proto::v1::{Machine, Node, ReasonCode};
use plimsoll_proto::{Cluster, PodRow};

use super::cure::{Change, HIGH_THRESHOLD};
use crate::down::usage::Usage;
use crate::round::Round;
use crate::survey::{GroupView, Member, Survey};

/// Each change that a node needs, with the reason that the node is given without it.
pub(super) type Obstacles<'a> = BTreeMap<Change<'a>, ReasonCode>;

pub(super) struct HeldNode<'a> {
    pub hourly_micros: i64,
    pub obstacles: Obstacles<'a>,
}

/// The ready nodes that are kept only by what a person can change.
pub(super) fn held_nodes<'a>(round: &mut Round<'a>) -> Vec<HeldNode<'a>> {
    let (survey, ledger) = Survey::take(round);
    let (budgets, mut held) = (Budgets::new(round.cluster, &[]), Vec::new());
    for view in survey.groups.iter().filter(|x| x.group.bounds.is_some()) {
        for member in view
            .members
            .iter()
            .filter(|x| x.state == MachineState::Ready && !x.leaving)
        {
            let obstacles = obstacles(round, &ledger, &budgets, view, member);
            let price = own_price(round.cluster, view.group, member.machine).or(view.price);
            if let (Some(obstacles), Some(price)) = (obstacles.filter(|x| !x.is_empty()), price) {
                held.push(HeldNode {
                    hourly_micros: price.hourly_micros,
                    obstacles,
                });
            }
        }
    }
    held
}

/// `None` if one of them has no cure.
fn obstacles<'a>(
    round: &Round<'a>,
    ledger: &Ledger,
    budgets: &Budgets,
    view: &GroupView<'a>,
    member: &Member<'a>,
) -> Option<Obstacles<'a>> {
    let (cluster, group, node) = (round.cluster, view.group, member.node?);
    let mut found = Obstacles::from_iter(protections(cluster, member.machine, node));
    let usage = Usage::of(round, &view.policy, node, member.summary.load).0;
    if !usage.is_low() {
        if usage.fraction > HIGH_THRESHOLD || member.summary.load.has_gpus {
            return None;
        }
        let own = group.options.and_then(|x| x.utilization_threshold);
        found.insert(
            Change::Threshold(own.and(Some(&group.id))),
            ReasonCode::Utilized,
        );
    }
    if !cluster.scale_down_policy().enabled {
        found.insert(Change::ScaleDown, ReasonCode::ScaleDownDisabled);
    }
    match ledger
        .check_removal_in_time(member.machine)
        .map_err(|veto| veto.code())
    {
        Ok(()) => None,
        Err(code @ ReasonCode::GroupAtMin) => found.insert(Change::Minimum(&group.id), code),
        Err(code @ ReasonCode::ResourceMinimum) => found.insert(Change::ResourceMinimums, code),
        Err(_) => return None,
    };
    for pod in cluster.pods_on(&node.name) {
        add_pod(round, budgets, pod, &mut found)?;
    }
    Some(found)
}

fn protections<'a>(
    cluster: &'a Cluster,
    machine: &'a Machine,
    node: &'a Node,
) -> impl Iterator<Item = (Change<'a>, ReasonCode)> {
    let annotation = node
        .scale_down_disabled
        .then_some(Change::NodeAnnotation(&node.name));
    let keep = keeping_policy(cluster, machine, node).map(Change::Keep);
    let volume = (!machine.local_volume.is_empty())
        .then_some((Change::LocalVolume(&machine.id), ReasonCode::LocalVolume));
    (annotation.into_iter().chain(keep))
        .map(|x| (x, ReasonCode::NodeProtected))
        .chain(volume)
}

fn add_pod<'a>(
    round: &Round<'a>,
    budgets: &Budgets,
    pod: &'a PodRow,
    found: &mut Obstacles<'a>,
) -> Option<()> {
    let cluster = round.cluster;
    let protection = match fate(cluster, pod, round.now).map_err(|veto| veto.code()) {
        Ok(Fate::Evicted) => retries_of(cluster, pod)
            .and_then(|(job, x)| x.check(&pod.id, job, 1).err())
            .map(|x| x.code()),
        Ok(_) => return Some(()),
        Err(
            code @ (ReasonCode::PodNotSafeToEvict
            | ReasonCode::PodMustComplete
            | ReasonCode::PodNotReplicated
            | ReasonCode::PodLocalStorage),
        ) if pod.gone_by_unix_ms().is_none() => Some(code),
        Err(_) => return None,
    };
    if let Some(code) = protection {
        let change = match cluster.shape(pod.shape)?.workload() {
            "" => Change::Pod(&pod.id),
            id => Change::Workload(id),
        };
        found.insert(change, code);
    }
    let veto = budgets.check(&[pod]).err();
    if let Some(budget) = veto.and_then(|x| cluster.budgets().get(x.names.get("budget")?)) {
        found.insert(Change::Budget(&budget.id), ReasonCode::PodBudget);
    }
    Some(())
}
