//! What the ledger reads of every node and Machine, side by side. The guard builds a ledger for each
//! plan, as the engine does, and this seldom changes, unlike the pods.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::contract::keys::ACCELERATOR_LABEL;
use crate::contract::v1::{Machine, Node};

/// Numbers that would otherwise be looked up by name. None is below zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeFacts {
    /// Millicores and bytes.
    pub capacity: [i64; 2],
    /// Whether it has the label that names the type of its GPUs.
    pub has_gpu_type: bool,
}

impl NodeFacts {
    pub(super) fn of(node: &Node) -> Self {
        let amount = |name: &str| node.capacity.get(name).map_or(0, |x| (*x).max(0));
        Self {
            capacity: ["cpu", "memory"].map(amount),
            has_gpu_type: node.labels.contains_key(ACCELERATOR_LABEL),
        }
    }
}

/// Nodes and Machines are given by their places in the order of their keys.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    /// By node.
    pub facts: Vec<NodeFacts>,
    /// By group: each Machine, with its node.
    pub members: BTreeMap<String, Vec<(usize, Option<usize>)>>,
    /// By node: the first Machine that names it.
    pub owners: Vec<Option<usize>>,
}

impl Layout {
    pub fn new(nodes: &BTreeMap<String, Node>, machines: &BTreeMap<String, Machine>) -> Self {
        let places: FxHashMap<&str, usize> = nodes.keys().map(String::as_str).zip(0..).collect();
        let mut members: FxHashMap<&str, Vec<_>> = FxHashMap::default();
        let mut owners = vec![None; nodes.len()];
        for (index, machine) in machines.values().enumerate() {
            let node = places.get(machine.node.as_str()).copied();
            if let Some(place) = node {
                owners[place].get_or_insert(index);
            }
            members
                .entry(&machine.group)
                .or_default()
                .push((index, node));
        }
        Self {
            facts: nodes.values().map(NodeFacts::of).collect(),
            members: members
                .into_iter()
                .map(|(group, list)| (group.into(), list))
                .collect(),
            owners,
        }
    }
}
