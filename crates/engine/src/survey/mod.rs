//! The state of each group: its members, what is on its way, and what a new node would be like.

mod advice;
mod arrival;
mod capacity;
mod claimable;
mod declared;
mod doubts;
mod health;
mod observe;
mod sample;
mod siblings;
mod template;
mod unknown_devices;

use plimsoll_proto::rules::{self, Account, Fleet, GroupPolicy, Ledger, MachineState};
use plimsoll_proto::v1::{Group, Machine, Node, Price, Reason};
use plimsoll_proto::words;

pub(crate) use advice::no_template;
pub(crate) use template::Template;

use crate::memory::{Strike, Supply};
use crate::model::{NO_NODE, NodeSummary};
use crate::round::{Round, count};

pub(crate) struct Survey<'a> {
    /// In the order of their ids.
    pub groups: Vec<GroupView<'a>>,
    /// Nodes that are in no group.
    pub ungrouped: Vec<(&'a Node, &'a NodeSummary)>,
    /// Why the whole cluster may not be scaled.
    pub unhealthy: Option<Reason>,
}

pub(crate) struct GroupView<'a> {
    pub group: &'a Group,
    pub policy: GroupPolicy,
    pub members: Vec<Member<'a>>,
    pub template: Option<Template>,
    pub price: Option<Price>,
    /// Replicas that have no Machine yet, and are expected to get one.
    pub coming: u32,
    /// Replicas that have had no Machine for the provision time.
    pub overdue: u32,
    /// Why the group may not grow.
    pub unhealthy: Option<Reason>,
    pub supply: Supply,
    /// Set if something other than its own failure has put it on trial.
    pub doubt: Option<doubts::Doubt>,
}

impl GroupView<'_> {
    pub(crate) fn may_shrink(&self) -> bool {
        self.group.bounds.is_some_and(|x| x.min < x.max)
    }

    /// Whether the member is booting, and was ordered during its group's trial. Attempts may overlap,
    /// so a later failure does not clear it.
    pub(crate) fn is_a_retry(&self, member: &Member) -> bool {
        let trial = self.supply.trial();
        member.is_coming() && trial.is_some_and(|x| member.machine.created_unix_ms > x.since)
    }

    /// How many nodes are on their way that no pod should wait for, if another group can serve it.
    pub(crate) fn retries(&self) -> usize {
        let booting = self.members.iter().filter(|x| self.is_a_retry(x));
        match self.supply {
            Supply::Proven => 0,
            Supply::OnTrial(_) => booting.count() + self.coming as usize,
        }
    }
}

pub(crate) struct Member<'a> {
    pub machine: &'a Machine,
    pub node: Option<&'a Node>,
    /// Of its node.
    pub summary: &'a NodeSummary,
    pub state: MachineState,
    /// Whether it is being removed, by us or by anyone.
    pub leaving: bool,
    /// Whether its node is within the startup time.
    pub young: bool,
    /// What its node will be like, if that is still on its way.
    pub expected: Option<Box<Node>>,
}

impl Member<'_> {
    /// Whether it has no node yet, and is expected to get one.
    pub(crate) fn is_coming(&self) -> bool {
        self.state == MachineState::Booting && !self.leaving
    }

    pub(crate) fn is_ailing(&self) -> bool {
        match self.state {
            MachineState::Ready | MachineState::Booting | MachineState::Deleting => false,
            MachineState::Starting => self.expected.is_none(),
            _ => true,
        }
    }
}

impl<'a> Survey<'a> {
    pub(crate) fn take(round: &mut Round<'a>) -> (Self, Ledger<'a>) {
        let (cluster, fleet) = (round.cluster, Fleet::new(round.cluster));
        let ledger = Ledger::assuming(&fleet, round.operations, &[], round.now);
        let mut unclaimed = Vec::from_iter(round.summaries.values().map(Some));
        let hints = declared::Hints::new(cluster);
        let requests = capacity::SpecialRequests::new(cluster);
        let mut groups = Vec::with_capacity(cluster.groups().len());
        for group in cluster.groups().values() {
            let policy = GroupPolicy::of(cluster, Some(group));
            let mut members = members(round, &fleet, &ledger, group, &policy, &mut unclaimed);
            let template = next_node(round, group, &mut members, &hints, &requests);
            health::watch(round, &policy, &members, template.as_ref());
            let (coming, overdue) = match ledger.account(&group.id) {
                Some(account) => unbuilt(round, group, &policy, account, &members),
                None => (0, 0),
            };
            let (record, health) = (round.memory.group(group), cluster.health_policy());
            let ready = members.iter().filter(|x| x.state == MachineState::Ready);
            let supply = record.supply(health, ready.map(|x| x.machine), round.now);
            if let Supply::OnTrial(trial) = supply {
                round.answer.wake_at(trial.ends_at(health));
            }
            groups.push(GroupView {
                group,
                policy,
                supply,
                doubt: None,
                unhealthy: health::of_group(cluster, group, &members),
                price: rules::price_of(cluster, group, template.as_ref().map(|x| &x.node.capacity)),
                members,
                template,
                coming,
                overdue,
            });
        }
        doubts::cast(round, &mut groups);
        let nodes = cluster.nodes().values().zip(unclaimed);
        let ungrouped = Vec::from_iter(nodes.filter_map(|(node, summary)| Some((node, summary?))));
        let survey = Self {
            unhealthy: health::of_cluster(round, &groups, &ungrouped),
            groups,
            ungrouped,
        };
        (survey, ledger)
    }
}

/// Works out the group's template, and notes which members are still on their way to being like it.
fn next_node<'a>(
    round: &mut Round,
    group: &'a Group,
    members: &mut [Member],
    hints: &declared::Hints<'a>,
    requests: &capacity::SpecialRequests,
) -> Option<Template> {
    let record = round.memory.group(group);
    let mut evidence = observe::observe(group, members, record, hints, requests, round.now);
    let template = template::template(&evidence, members, hints)?;
    for member in members.iter_mut() {
        member.expected = arrival::expected(&evidence, &template, member).map(Box::new);
    }
    // Only the template tells whether a new node has arrived, and such a node then corrects it.
    match evidence.observe_arrival(members, record, hints) {
        true => template::template(&evidence, members, hints),
        false => Some(template),
    }
}

/// Each member takes its node's summary out of `unclaimed`, which is in the order of the nodes.
fn members<'a>(
    round: &Round<'a>,
    fleet: &Fleet<'a>,
    ledger: &Ledger,
    group: &'a Group,
    policy: &GroupPolicy,
    unclaimed: &mut [Option<&'a NodeSummary>],
) -> Vec<Member<'a>> {
    let startup_time = policy.startup_time_ms;
    let member = |listed: &rules::Member<'a>| {
        let (machine, place) = (listed.machine, listed.node);
        let mut node = place.map(|place| fleet.nodes[place].0);
        let mut state = fleet.state(listed, round.now);
        // Of two machines that name one node, only the first stands for it.
        let summary = place.and_then(|place| unclaimed[place].take());
        if node.take_if(|_| summary.is_none()).is_some() && !machine.deleting {
            state = MachineState::Lost;
        }
        Member {
            machine,
            node,
            summary: summary.unwrap_or_else(|| &NO_NODE),
            state,
            leaving: machine.deleting
                || ledger.is_leaving(machine)
                || node.is_some_and(|node| node.deleting),
            young: node.is_some_and(|x| round.now.saturating_sub(x.created_unix_ms) < startup_time),
            expected: None,
        }
    };
    fleet.members(&group.id).iter().map(member).collect()
}

/// The replicas without a Machine: those that are coming, and those that are overdue.
fn unbuilt(
    round: &mut Round,
    group: &Group,
    policy: &GroupPolicy,
    account: &Account,
    members: &[Member],
) -> (u32, u32) {
    let increase = (i64::from(account.size) - i64::from(group.replicas)).max(0);
    let in_flight = |machine: &Machine| round.operations.iter().any(|x| x.machine == machine.id);
    let staying = members
        .iter()
        .filter(|x| !(x.machine.deleting || x.leaving && in_flight(x.machine)));
    let missing = i64::from(account.least) + increase - staying.count() as i64;
    // A paused controller builds nothing, and that is no failure.
    let missing = u32::try_from(missing)
        .ok()
        .filter(|_| group.frozen.is_empty());

    let time = policy.provision_time_ms;
    let record = round.memory.group(group);
    record.count_unbuilt(missing.unwrap_or(0), round.now);
    let (mut coming, mut overdue, mut newly_overdue) = (0, 0, 0);
    for batch in &mut record.unbuilt {
        let deadline = batch.since.saturating_add(time);
        if round.now < deadline {
            round.answer.wake_at(deadline);
            coming += batch.replicas;
        } else {
            overdue += batch.replicas;
            if !std::mem::replace(&mut batch.overdue, true) {
                newly_overdue += batch.replicas;
            }
        }
    }
    if newly_overdue > 0 {
        let replicas = count(newly_overdue as usize, "replica");
        let cause = format!("{replicas} had no Machine after {}", words::duration(time));
        (round.memory).back_off(round.cluster, &group.id, Strike::new(round.now, &cause));
    }
    (coming, overdue)
}
