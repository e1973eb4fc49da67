//! Machines joined with their Nodes in one pass, which is far cheaper than a look-up for each.

use rustc_hash::FxHashMap;

use crate::contract::v1::{Machine, Node};
use crate::snapshot::Cluster;

pub struct Fleet<'a> {
    pub cluster: &'a Cluster,
    /// In the order of their names, each with the first Machine that names it.
    pub nodes: Vec<(&'a Node, Option<&'a Machine>)>,
    by_group: FxHashMap<&'a str, Vec<Member<'a>>>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub machine: &'a Machine,
    /// Its node's place in [`Fleet::nodes`].
    pub node: Option<usize>,
}

impl<'a> Fleet<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let mut nodes: Vec<_> = cluster.nodes().values().map(|node| (node, None)).collect();
        let names = cluster.nodes().keys().map(String::as_str);
        let places: FxHashMap<&str, usize> = names.zip(0..nodes.len()).collect();
        let mut by_group: FxHashMap<&str, Vec<Member>> = FxHashMap::default();
        for machine in cluster.machines().values() {
            let node = places.get(machine.node.as_str()).copied();
            if let Some(place) = node {
                nodes[place].1.get_or_insert(machine);
            }
            let members = by_group.entry(&machine.group).or_default();
            members.push(Member { machine, node });
        }
        Self {
            cluster,
            nodes,
            by_group,
        }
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
