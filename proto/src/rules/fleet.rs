//! Machines joined with their Nodes, with no look-up for each.

use std::collections::BTreeMap;

use super::health::{MachineState, state_of};

use crate::contract::v1::{Machine, Node};
use crate::snapshot::{Cluster, NodeFacts};

pub struct Fleet<'a> {
    pub cluster: &'a Cluster,
    /// In the order of their names, each with the first Machine that names it.
    pub nodes: Vec<(&'a Node, Option<&'a Machine>)>,
    /// In the same order.
    pub facts: &'a [NodeFacts],
    by_group: BTreeMap<&'a str, Vec<Member<'a>>>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub machine: &'a Machine,
    /// Its node's place in [`Fleet::nodes`].
    pub node: Option<usize>,
}

impl<'a> Fleet<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (layout, machines) = (
            cluster.layout(),
            Vec::from_iter(cluster.machines().values()),
        );
        let owners = layout
            .owners
            .iter()
            .map(|owner| owner.map(|index| machines[index]));
        let member = |&(index, node): &(usize, Option<usize>)| Member {
            machine: machines[index],
            node,
        };
        let by_group = layout
            .members
            .iter()
            .map(|(group, list)| (group.as_str(), list.iter().map(member).collect()));
        Self {
            cluster,
            nodes: cluster.nodes().values().zip(owners).collect(),
            facts: &layout.facts,
            by_group: by_group.collect(),
        }
    }

    /// As [`machine_state`](super::machine_state).
    pub fn state(&self, member: &Member, now: i64) -> MachineState {
        let node = member.node.map(|place| self.nodes[place].0);
        let may_lack_gpus = member
            .node
            .is_some_and(|place| self.facts[place].has_gpu_type);
        state_of(self.cluster, member.machine, node, may_lack_gpus, now)
    }

    /// As [`Cluster::members`].
    pub fn members(&self, group: &str) -> &[Member<'a>] {
        self.by_group.get(group).map_or(&[], Vec::as_slice)
    }

    /// In no particular order.
    pub(super) fn without_a_node(&self) -> impl Iterator<Item = &'a Machine> {
        let members = self.by_group.values().flatten();
        members.filter(|x| x.node.is_none()).map(|x| x.machine)
    }
}
