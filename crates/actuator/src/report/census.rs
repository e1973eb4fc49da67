//! The cluster in Cluster Autoscaler's categories, for its metrics and its status ConfigMap.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Ledger, MachineState, is_ready, machine_state, startup_time_ms};
use plimsoll_proto::v1::{Group, Node, Operation, Reason, ReasonCode, SubjectKind};

use crate::state::{Latest, Term, with_details};

/// What the actuator knows at one moment.
#[derive(Clone, Copy)]
pub(super) struct ReportInput<'a> {
    pub cluster: &'a Cluster,
    pub operations: &'a [Operation],
    pub latest: &'a Latest,
    pub now: i64,
}

impl ReportInput<'_> {
    pub(crate) fn look<T>(term: &Term, look: impl FnOnce(ReportInput) -> T) -> T {
        term.with_state(|in_flight, cluster| {
            look(ReportInput {
                cluster,
                operations: &in_flight.operations,
                latest: &term.process.latest.lock(),
                now: term.process.now(),
            })
        })
    }

    /// The engine's latest reasons with this code, details included.
    pub(crate) fn said(&self, code: ReasonCode) -> impl Iterator<Item = &Reason> {
        let (up, down) = (&self.latest.scale_up, &self.latest.scale_down);
        with_details(&up.reasons)
            .chain(with_details(&down.reasons))
            .filter(move |reason| reason.code() == code)
    }

    fn said_of_groups(&self, code: ReasonCode) -> BTreeMap<&str, &Reason> {
        let said = self.said(code).filter(|x| x.kind() == SubjectKind::Group);
        said.flat_map(|reason| reason.subjects.iter().map(move |id| (id.as_str(), reason)))
            .collect()
    }
}

#[derive(Default)]
pub(super) struct Census {
    pub whole: Part,
    /// The autoscaled groups, by id.
    pub groups: BTreeMap<String, GroupCensus>,
}

#[derive(Default)]
pub(super) struct GroupCensus {
    pub part: Part,
    pub min: i32,
    pub max: i32,
    pub target: i32,
    /// Why the group is resting, if it is.
    pub backoff: Option<String>,
}

/// The whole cluster, or one group.
#[derive(Default)]
pub(super) struct Part {
    pub unhealthy: bool,
    pub growing: bool,
    pub candidates: i64,
    pub ready: i64,
    pub not_started: i64,
    pub unready: i64,
    /// Unready nodes whose kubelet is ready.
    pub resource_unready: i64,
    pub being_deleted: i64,
    pub unregistered: i64,
    pub long_unregistered: i64,
}

impl Part {
    pub(crate) fn registered(&self) -> i64 {
        self.ready + self.not_started + self.unready + self.being_deleted
    }

    fn count_node(
        &mut self,
        input: &ReportInput,
        node: &Node,
        group: Option<&Group>,
        leaving: bool,
    ) {
        let age = input.now.saturating_sub(node.created_unix_ms);
        if leaving {
            self.being_deleted += 1;
        } else if is_ready(input.cluster.health_policy(), node) {
            self.ready += 1;
        } else if !node.broke_down && age < startup_time_ms(input.cluster, group) {
            self.not_started += 1;
        } else {
            self.unready += 1;
            self.resource_unready += i64::from(node.ready);
        }
    }
}

impl Census {
    pub(crate) fn of(input: &ReportInput) -> Self {
        let (cluster, mut census) = (input.cluster, Self::default());
        let ledger = Ledger::new(cluster, input.operations, input.now);
        census.whole.unhealthy = input.said(ReasonCode::ClusterUnhealthy).next().is_some();
        census.add_groups(input, &ledger);
        for node in cluster.nodes().values() {
            let machine = cluster.machine_of(&node.name);
            let group = machine.and_then(|machine| cluster.group_of(machine));
            let leaving =
                node.deleting || machine.is_some_and(|x| x.deleting || ledger.is_leaving(x));
            census.count(group, |part| part.count_node(input, node, group, leaving));
        }
        for machine in cluster.machines().values() {
            if !census.groups.contains_key(&machine.group) {
                continue;
            }
            let state = machine_state(cluster, machine, input.now);
            let unregistered =
                state != MachineState::Deleting && cluster.node_of(machine).is_none();
            census.count(cluster.group_of(machine), |part| {
                part.growing |= matches!(state, MachineState::Booting | MachineState::Starting);
                match state {
                    MachineState::NeverJoined | MachineState::Lost => part.long_unregistered += 1,
                    _ => part.unregistered += i64::from(unregistered),
                }
            });
        }
        for node in &input.latest.unneeded {
            let group = cluster.machine_of(node).and_then(|x| cluster.group_of(x));
            census.count(group, |part| part.candidates += 1);
        }
        census
    }

    fn add_groups(&mut self, input: &ReportInput, ledger: &Ledger) {
        let resting = input.said_of_groups(ReasonCode::GroupBackedOff);
        let unhealthy = input.said_of_groups(ReasonCode::GroupUnhealthy);
        for (id, group) in input.cluster.groups() {
            let Some(bounds) = group.bounds else { continue };
            let part = Part {
                unhealthy: unhealthy.contains_key(id.as_str()),
                growing: ledger.account(id).is_some_and(|x| x.size > x.alive),
                ..Part::default()
            };
            self.whole.growing |= part.growing;
            let group = GroupCensus {
                part,
                min: bounds.min,
                max: bounds.max,
                target: group.replicas,
                backoff: resting.get(id.as_str()).map(|x| x.message.clone()),
            };
            self.groups.insert(id.clone(), group);
        }
    }

    fn count(&mut self, group: Option<&Group>, add: impl Fn(&mut Part)) {
        add(&mut self.whole);
        if let Some(group) = group.and_then(|group| self.groups.get_mut(&group.id)) {
            add(&mut group.part);
        }
    }
}
