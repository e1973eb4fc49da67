//! Promised capacity and group bounds: how far a group may grow, and whether a machine may go.

mod headroom;
mod reasons;
mod spot_share;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::amounts::{assumed_size, with_declared};
use super::{Amounts, Fleet, QuotaUse, Scheduled, Veto, scheduled};
use crate::contract::operation::OperationKind;
use crate::contract::v1::{
    Bounds, DeleteMark, Group, Machine, Node, Operation, Phase, Range, Reason, ReasonCode,
};
use crate::contract::words;
use crate::snapshot::Cluster;
pub use headroom::Headroom;
use reasons::{at_bound, below_minimum};
use spot_share::SpotShare;

/// A snapshot's capacity with the operations in flight, to which steps can be added one by one.
#[derive(Clone, Debug)]
pub struct Ledger<'a> {
    cluster: &'a Cluster,
    limits: Vec<(String, Range)>,
    promised: Amounts,
    /// Nodes that exist and are not on their way out. Minimums are held on these.
    staying: Amounts,
    accounts: BTreeMap<&'a str, Account>,
    leaving: FxHashSet<&'a str>,
    /// A group that expects a node of which nothing tells the size.
    unmeasured: Option<&'a Group>,
    quotas: Vec<QuotaUse<'a>>,
    spot_shares: Vec<SpotShare<'a>>,
    /// By group id.
    scheduled: Rc<BTreeMap<&'a str, Scheduled>>,
}

/// One group's entry.
#[derive(Clone, Debug, Default)]
pub struct Account {
    /// Replicas once the resizes in flight have landed: the `from` of the next one.
    pub size: i32,
    /// Replicas once the removals in flight have landed, and no increase has.
    pub least: i32,
    /// The most replicas that the group may have, whatever the fate of the writes in flight.
    pub most: i32,
    /// Machines that are not deleting.
    pub alive: i32,
    /// Whether a write's fate is unknown.
    pub unsettled: bool,
    /// What one more node may bring, if that is known.
    pub node_size: Option<Amounts>,
    decrementing: bool,
    /// The most replicas that the group has or is being raised to.
    raised: i32,
    /// Of `alive`, those whose decrement has landed, or may have.
    released: i32,
    /// Whether a machine that a person has marked is being removed.
    loses_marked: bool,
}

impl<'a> Ledger<'a> {
    pub fn new(cluster: &'a Cluster, operations: &'a [Operation], now: i64) -> Self {
        Self::assuming(&Fleet::new(cluster), operations, &[], now)
    }

    /// `deleted` are the ids of machines whose deletion has begun, though the snapshot may not show it.
    pub fn assuming(
        fleet: &Fleet<'a>,
        operations: &'a [Operation],
        deleted: &'a [String],
        now: i64,
    ) -> Self {
        let cluster = fleet.cluster;
        let removals = operations.iter().filter(|x| x.is_removal());
        let mut leaving: FxHashSet<&str> = removals.map(|x| x.machine.as_str()).collect();
        leaving.extend(deleted.iter().map(String::as_str));
        let mut ledger = Self {
            cluster,
            limits: cluster.limits().ranges(),
            promised: Amounts::default(),
            staying: Amounts::default(),
            accounts: BTreeMap::new(),
            leaving,
            unmeasured: None,
            quotas: Vec::new(),
            spot_shares: cluster
                .scaling_policies()
                .values()
                .filter_map(SpotShare::of)
                .collect(),
            scheduled: Rc::new(scheduled(cluster, now)),
        };
        let size = |(&(node, machine), facts): (&(&Node, Option<&Machine>), _)| match machine {
            None if node.is_virtual() => Amounts::default(),
            _ => Amounts::of_known(node, facts),
        };
        let sizes: Vec<Amounts> = fleet.nodes.iter().zip(fleet.facts).map(size).collect();
        for group in cluster.groups().values() {
            let (mut alive, mut released, mut largest) = (0, 0, Amounts::default());
            let is_released = |machine: &Machine| {
                let has_landed = |x: &Operation| x.to.is_some_and(|to| group.replicas <= to);
                match ledger.is_leaving(machine) {
                    true => (operations.iter()).any(|x| x.machine == machine.id && has_landed(x)),
                    // If the journal was lost, the mark is the only sign of a decrement.
                    false => machine.mark() == DeleteMark::Plimsoll,
                }
            };
            for member in fleet.members(&group.id) {
                if !member.machine.deleting {
                    alive += 1;
                    released += i32::from(is_released(member.machine));
                }
                if let Some(place) = member.node {
                    largest.raise_to(&sizes[place]);
                }
            }
            let account = Account {
                alive,
                released,
                loses_marked: (fleet.members(&group.id).iter()).any(|member| {
                    member.machine.mark() == DeleteMark::Person && ledger.is_leaving(member.machine)
                }),
                node_size: with_declared(group, largest),
                ..Account::new(group, operations)
            };
            ledger.accounts.insert(&group.id, account);
        }
        ledger.count(fleet, sizes);
        if !ledger.spot_shares.is_empty() {
            ledger.count_spot_shares();
        }
        ledger
    }

    /// `sizes` are those of the fleet's nodes.
    fn count(&mut self, fleet: &Fleet<'a>, sizes: Vec<Amounts>) {
        let cluster = self.cluster;
        let mut largest = Amounts {
            nodes: 1,
            ..Amounts::default()
        };
        let declared = self.accounts.values().filter_map(|x| x.node_size.as_ref());
        for size in sizes.iter().chain(declared) {
            largest.raise_to(size);
        }
        let groups = cluster.groups().values().zip(self.accounts.values());
        let assumed: BTreeMap<&str, Amounts> = groups
            .map(|(group, x)| (&*group.id, assumed_size(group, &x.node_size, &largest)))
            .collect();
        largest.gpus.clear();
        let expects_gpus = assumed.values().any(|size| !size.gpus.is_empty());
        for (&(node, machine), mut size) in fleet.nodes.iter().zip(sizes) {
            // A removed node can outlive its Machine in the snapshot, if the watch of nodes is late.
            let is_going =
                machine.map_or_else(|| node.is_closed(), |x| x.deleting || self.is_leaving(x));
            if !is_going {
                self.staying.add(&size, 1);
            }
            if expects_gpus
                && size.gpus.values().all(|count| *count == 0)
                && let Some(expected) = machine.and_then(|x| assumed.get(&*x.group))
            {
                size.gpus.clone_from(&expected.gpus);
            }
            self.promised.add(&size, 1);
        }
        let size_in = |group: &str| assumed.get(group).unwrap_or(&largest);
        let mut coming = Vec::new();
        // A failed Machine brings no node, and only a group would make another in its place.
        let may_bring_one = |x: &&Machine| !x.failed || cluster.group_of(x).is_some();
        for machine in fleet.without_a_node().filter(may_bring_one) {
            coming.push((cluster.group_of(machine), 1, size_in(&machine.group)));
        }
        for (group, account) in cluster.groups().values().zip(self.accounts.values()) {
            let (most, alive) = (i64::from(account.most), i64::from(account.alive));
            let unbuilt = match &group.api {
                Some(api) if api.counts_deleting_machines => {
                    most - cluster.member_count(&group.id) as i64
                }
                // The Machines still to be made. Say a group of 3 is lowered to 2 and raised to 3 again
                // before the controller has deleted one. It will delete that one and make another, so
                // 1 is still to come, though 3 are alive.
                _ => {
                    let going = i64::from(account.released).max(alive - i64::from(group.replicas));
                    (most - alive).max(i64::from(account.raised) - alive + going)
                }
            };
            coming.push((Some(group), unbuilt.max(0), size_in(&group.id)));
            if account.node_size.is_none()
                && group.last_node_size.is_none()
                && expects_a_node(fleet, group, unbuilt)
            {
                self.unmeasured.get_or_insert(group);
            }
        }
        for (_, nodes, size) in &coming {
            self.promised.add(size, *nodes);
        }
        let quotas = cluster.quotas().values();
        self.quotas = quotas.map(|x| QuotaUse::new(x, fleet, &coming)).collect();
    }

    pub(super) fn cluster(&self) -> &'a Cluster {
        self.cluster
    }

    /// A group whose coming node holds up all growth under a limit on cores or memory.
    pub(super) fn unmeasured(&self) -> Option<&'a Group> {
        self.unmeasured
    }

    pub fn quotas(&self) -> &[QuotaUse<'a>] {
        &self.quotas
    }

    /// The minimum that a schedule sets for a group.
    pub fn scheduled(&self, group: &Group) -> Option<&Scheduled> {
        self.scheduled.get(group.id.as_str())
    }

    /// What exists, is on its way, or is still shutting down.
    pub fn promised(&self) -> &Amounts {
        &self.promised
    }

    pub fn account(&self, group: &str) -> Option<&Account> {
        self.accounts.get(group)
    }

    /// Whether an operation, or a step added here, removes the machine.
    pub fn is_leaving(&self, machine: &Machine) -> bool {
        !self.leaving.is_empty() && self.leaving.contains(machine.id.as_str())
    }

    /// The group's bounds and account, if it may be resized at all.
    pub fn open_account(&self, group: &Group) -> Result<(Bounds, &Account), Veto> {
        let veto = |code, why: &str| {
            let reason = Reason::new(code, format!("{} {why}", group.name));
            Box::new(reason.with_name("group", &group.id))
        };
        if !group.frozen.is_empty() {
            let reason = veto(
                ReasonCode::GroupFrozen,
                &format!("is frozen: {}", group.frozen),
            );
            let remedy = format!("{} is resized again once that has ended.", group.name);
            return Err(reason.with_remedy(remedy).into());
        }
        let (Some(bounds), Some(account)) = (group.bounds, self.account(&group.id)) else {
            let reason = veto(ReasonCode::NotAutoscaled, "is not autoscaled");
            let remedy = "Give it a MachineAutoscaler, or the min-size and max-size annotations.";
            return Err(reason.with_remedy(remedy).into());
        };
        if account.unsettled {
            return Err(veto(
                ReasonCode::GroupFrozen,
                "has a write whose fate is not known yet",
            ));
        }
        Ok((bounds, account))
    }

    /// Adds an increase that [`Self::headroom`] allowed.
    pub fn grow(&mut self, group: &Group, nodes: i32) {
        self.set_aside(group, nodes);
        self.add_to_spot_shares(group, nodes);
        if let Some(account) = self.accounts.get_mut(group.id.as_str()) {
            account.size = account.size.saturating_add(nodes);
            account.most = account.most.max(account.size);
        }
    }

    /// Counts nodes of a group toward the limits and quotas, and leaves its size as it is. A negative
    /// number frees their room.
    pub fn set_aside(&mut self, group: &Group, nodes: i32) {
        self.quotas.iter_mut().for_each(|x| x.grow(group, nodes));
        match self
            .accounts
            .get(&*group.id)
            .and_then(|x| x.node_size.as_ref())
        {
            Some(size) => self.promised.add(size, nodes.into()),
            None => self.promised.nodes = self.promised.nodes.saturating_add(nodes.into()),
        }
    }

    /// Lets the minimums count on nodes that will be ready before any other goes.
    pub fn count_on(&mut self, group: &str, nodes: i32) {
        if let Some(account) = self.accounts.get_mut(group) {
            account.least = account.least.saturating_add(nodes);
            (account.node_size.iter()).for_each(|size| self.staying.add(size, nodes.into()));
        }
    }

    /// Checks a removal against the group's state, and against every minimum.
    pub fn check_removal(&self, machine: &Machine) -> Result<(), Veto> {
        self.check_removal_in_time(machine)?;
        let Some((group, account)) = self
            .cluster
            .group_of(machine)
            .zip(self.account(&machine.group))
        else {
            return Ok(());
        };
        if account.alive == group.replicas || account.decrementing {
            return Ok(());
        }
        let message = format!(
            "{} has {} machines for {} replicas, so a decrement might not take this one",
            group.name, account.alive, group.replicas
        );
        let reason = Reason::new(ReasonCode::RivalMachine, message).with_name("group", &group.id);
        Err(reason
            .with_remedy("It ends when the machine controller has caught up.")
            .into())
    }

    /// The same, but for a machine controller that has yet to catch up with the group's replicas.
    pub fn check_removal_in_time(&self, machine: &Machine) -> Result<(), Veto> {
        let Some(group) = self.cluster.group_of(machine) else {
            let message = format!("machine {} is in no group", words::short_name(&machine.id));
            return Err(Reason::new(ReasonCode::NotAutoscaled, message).into());
        };
        let (bounds, account) = self.open_account(group)?;
        if !machine.cannot_go.is_empty() {
            let message = format!(
                "machine {} {}",
                words::short_name(&machine.id),
                machine.cannot_go
            );
            let reason = Reason::new(ReasonCode::NodeProtected, message)
                .with_remedy("It is judged again once that has ended.");
            return Err(reason.with_name("machine", &machine.id).into());
        }
        if !group.cannot_shrink.is_empty() && !machine.in_shrinking_set {
            let message = format!("{} cannot shrink: {}", group.name, group.cannot_shrink);
            let reason = Reason::new(ReasonCode::GroupCannotShrink, message)
                .with_remedy("It is judged again once that has ended.");
            return Err(reason.with_name("group", &group.id).into());
        }
        // Only the minimum matters: above the maximum, every step down is a step toward the range.
        if account.least <= bounds.min && !account.goes_with_the_marked(group, machine) {
            return Err(at_bound(group, ReasonCode::GroupAtMin, account.least, bounds.min).into());
        }
        self.check_capacity_left(machine)
    }

    /// Checks a removal against the minimums that no group object shows: those of schedules, and
    /// those of the cluster's resources.
    pub fn check_capacity_left(&self, machine: &Machine) -> Result<(), Veto> {
        let Some(node) = self.cluster.node_of(machine) else {
            return Ok(());
        };
        // A schedule asks for nodes that work, so it keeps no other.
        if let Some(schedule) = self
            .scheduled
            .get(machine.group.as_str())
            .filter(|_| node.ready)
            && let Some((group, account)) = self
                .cluster
                .group_of(machine)
                .zip(self.account(&machine.group))
            && account.least <= schedule.min
            && !account.goes_with_the_marked(group, machine)
        {
            return Err(schedule.reason(group).into());
        }
        let size = LazyCell::new(|| Amounts::of_node(node));
        for (resource, range) in self.limits.iter().filter(|(_, range)| range.min > 0) {
            let left = self
                .staying
                .get(resource)
                .saturating_sub(size.get(resource));
            if size.get(resource) > 0 && left < range.min {
                return Err(below_minimum(resource, range.min, left).into());
            }
        }
        Ok(())
    }

    /// Adds a removal that [`Self::check_removal`] allowed. It frees no room under the ceiling:
    /// the machine counts until it is gone.
    pub fn remove(&mut self, machine: &'a Machine) {
        self.leaving.insert(&machine.id);
        self.count_in_spot_shares(machine, -1);
        if let Some(account) = self.accounts.get_mut(machine.group.as_str()) {
            account.least = account.least.saturating_sub(1);
            account.loses_marked |= machine.mark() == DeleteMark::Person;
        }
        if let Some(node) = self.cluster.node_of(machine) {
            self.staying.add(&Amounts::of_node(node), -1);
        }
    }

    /// Adds a decrease by replicas that have no Machine.
    pub fn lower(&mut self, group: &Group, replicas: i32) {
        if let Some(account) = self.accounts.get_mut(group.id.as_str()) {
            account.size = account.size.saturating_sub(replicas);
            account.least = account.least.saturating_sub(replicas);
        }
    }
}

/// For a group that has no node. Even a Machine that is overdue may join, and be of any size.
fn expects_a_node(fleet: &Fleet, group: &Group, unbuilt: i64) -> bool {
    let mut machines = fleet.members(&group.id).iter().map(|member| member.machine);
    (unbuilt > 0 && group.bounds.is_some() && group.frozen.is_empty())
        || machines.any(|machine| !machine.failed && !machine.deleting)
}

impl Account {
    /// The controller may take any machine that a person has marked, so all of those are emptied,
    /// even if the minimum lets only some go. The decrement then stops at the minimum.
    fn goes_with_the_marked(&self, group: &Group, machine: &Machine) -> bool {
        machine.mark() == DeleteMark::Person
            && self.loses_marked
            && group
                .bounds
                .is_some_and(|bounds| group.replicas > bounds.min)
    }

    fn new(group: &Group, operations: &[Operation]) -> Self {
        let mut account = Self {
            size: group.replicas,
            least: group.replicas,
            most: group.replicas,
            raised: group.replicas,
            ..Self::default()
        };
        let mut removals = 0;
        for operation in operations
            .iter()
            .filter(|operation| operation.group == group.id)
        {
            account.most = account
                .most
                .max(operation.from.max(operation.to).unwrap_or(0));
            account.unsettled |= operation.phase() == Phase::Unsettled;
            match (operation.kind(), operation.to) {
                (OperationKind::Removal, Some(to)) => {
                    account.decrementing = true;
                    account.least = account.least.min(to);
                }
                (OperationKind::Removal, None) => removals += 1,
                (OperationKind::Grow | OperationKind::Lower | OperationKind::Fence, to) => {
                    account.raised = account.raised.max(to.unwrap_or(0));
                    if let Some(to) = to.filter(|_| operation.phase() != Phase::Unsettled) {
                        account.size = to;
                        account.least = account.least.min(to);
                    }
                }
            }
        }
        account.least = account.least.saturating_sub(removals);
        account
    }
}
