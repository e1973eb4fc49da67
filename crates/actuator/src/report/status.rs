//! Groups, limits and problems at a glance.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{
    Ledger, MachineState, Pace, QuotaUse, bill, findings, machine_state, own_price, price_of,
};
use plimsoll_proto::v1::{
    Buffer, BufferStatus, CapacityRequest, GetStatusResponse, Group, GroupStatus, LimitStatus,
    Node, Operation, PodState, QuotaStatus, RequestStatus,
};
use plimsoll_proto::words::short_name;

use crate::observe::Trouble;
use crate::ops::sweep::leftovers;
use crate::settings::Mode;
use crate::state::{Hold, Process, Term};

/// The part of the status that follows from a snapshot and the operations in flight.
pub fn describe(cluster: &Cluster, operations: &[Operation], now: i64) -> GetStatusResponse {
    let ledger = Ledger::new(cluster, operations, now);
    let limits = cluster
        .limits()
        .ranges()
        .into_iter()
        .map(|(resource, range)| LimitStatus {
            promised: ledger.promised().get(&resource),
            resource,
            min: range.min,
            max: range.max,
        });
    GetStatusResponse {
        now_unix_ms: now,
        waiting_for: cluster.policy().halted.clone(),
        groups: cluster
            .groups()
            .values()
            .map(|group| group_status(cluster, &ledger, group, now))
            .collect(),
        limits: limits.collect(),
        operations: operations.to_vec(),
        problems: (cluster.problems().values().cloned())
            .chain(findings(cluster, now).into_iter().map(|x| x.problem))
            .collect(),
        unschedulable_pods: cluster
            .unbound_pods()
            .filter(|pod| pod.state() == PodState::Unschedulable)
            .count() as i32,
        policies: Pace::new(cluster, &[], now).statuses(),
        quotas: ledger.quotas().iter().map(quota_status).collect(),
        buffers: cluster.buffers().values().map(buffer_status).collect(),
        requests: cluster.requests().values().map(request_status).collect(),
        draining_nodes: names(cluster, Node::is_to_be_drained),
        reclaimed_nodes: names(cluster, |node| node.terminating),
        bill: Some(bill(cluster)),
        leftovers: leftovers(cluster, operations).len() as i32,
        ..GetStatusResponse::default()
    }
}

fn names(cluster: &Cluster, test: fn(&Node) -> bool) -> Vec<String> {
    let nodes = cluster.nodes().values().filter(|node| test(node));
    nodes.map(|node| node.name.clone()).collect()
}

fn quota_status(quota: &QuotaUse) -> QuotaStatus {
    let limit = |((resource, max), promised): ((&String, &i64), &i64)| LimitStatus {
        resource: resource.clone(),
        promised: *promised,
        min: 0,
        max: Some(*max),
    };
    QuotaStatus {
        id: quota.quota.id.clone(),
        limits: quota
            .quota
            .limits
            .iter()
            .zip(&quota.promised)
            .map(limit)
            .collect(),
    }
}

fn request_status(request: &CapacityRequest) -> RequestStatus {
    RequestStatus {
        id: request.id.clone(),
        pods: request.pods(),
        booked_until_unix_ms: request.booked_until_unix_ms,
    }
}

fn buffer_status(buffer: &Buffer) -> BufferStatus {
    BufferStatus {
        id: buffer.id.clone(),
        replicas: buffer.replicas,
    }
}

pub(super) fn group_status(
    cluster: &Cluster,
    ledger: &Ledger,
    group: &Group,
    now: i64,
) -> GroupStatus {
    let account = ledger.account(&group.id).cloned().unwrap_or_default();
    let mut status = GroupStatus {
        id: group.id.clone(),
        bounds: group.bounds,
        replicas: group.replicas,
        price: price_of(cluster, group, None),
        spot: group.spot,
        arriving: account.size.saturating_sub(account.alive).max(0),
        note: if group.frozen.is_empty() {
            group.cannot_shrink.clone()
        } else {
            group.frozen.clone()
        },
        ..GroupStatus::default()
    };
    for machine in cluster.members(&group.id) {
        let count = match machine_state(cluster, machine, now) {
            _ if ledger.is_leaving(machine) => &mut status.leaving,
            MachineState::Deleting => &mut status.leaving,
            MachineState::Ready => &mut status.ready,
            MachineState::Booting | MachineState::Starting => &mut status.arriving,
            _ => &mut status.unhealthy,
        };
        *count = count.saturating_add(1);
        status.outdated += i32::from(!(machine.differs_in.is_empty() || machine.deleting));
        if let Some(price) = own_price(cluster, group, machine).filter(|x| Some(*x) != status.price)
        {
            status
                .own_prices
                .insert(short_name(&machine.id).into(), price);
        }
    }
    status
}

pub(crate) fn status(process: &Process, term: Option<&Term>) -> GetStatusResponse {
    let (pause, operations, replacements, disruptions) =
        term.map_or_else(Default::default, |term| {
            term.with_in_flight(|x| {
                (
                    x.pause.clone(),
                    x.operations.clone(),
                    x.replacements(),
                    x.recent_drains.disruptions.clone(),
                )
            })
        });
    let (waiting_for, age) = (waiting_for(process, term), process.view.age());
    let mut status = describe(&process.view.cluster(), &operations, process.now());
    status.policies = Pace::new(&process.view.cluster(), &disruptions, process.now()).statuses();
    status.problems.extend(term.and_then(Term::lost_limits));
    status.problems.extend(process.observer.problems());
    let latest = process.latest.lock();
    GetStatusResponse {
        identity: process.settings.identity.clone(),
        lease_holder: latest.lease_holder.clone(),
        leading: term.is_some(),
        dry_run: process.settings.mode == Mode::DryRun,
        paused: pause.is_some(),
        pause,
        waiting_for: waiting_for.unwrap_or_default(),
        snapshot_age_ms: age.map(|age| age.as_millis() as i64),
        outcomes: latest.outcomes.iter().cloned().collect(),
        replacements: latest.replacements_and(replacements),
        ..status
    }
}

/// Why no new work starts, other than a pause.
pub(crate) fn waiting_for(process: &Process, term: Option<&Term>) -> Option<String> {
    let problem = |about| process.observer.problem(about);
    let Some(term) = term else {
        return process
            .view
            .staleness()
            .or_else(|| problem(Trouble::Takeover))
            .or_else(|| problem(Trouble::Lease))
            .or_else(|| problem(Trouble::OtherAutoscaler))
            .or(Some("this actuator is a standby".into()));
    };
    let halted =
        || Some(process.view.cluster().policy().halted.clone()).filter(|why| !why.is_empty());
    term.not_current()
        .or_else(halted)
        .or_else(|| Some(Hold::LostLimits(term.lost_limits()?).to_string()))
        .or_else(|| problem(Trouble::Engine))
        .or_else(|| problem(Trouble::Journal))
}
