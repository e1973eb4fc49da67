//! A snapshot, indexed, and kept current by deltas.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::PodRow;
use super::budget_index::{BudgetIndex, Coverage};
use super::frozen::Frozen;
use super::layout::{Layout, NodeFacts};
use super::machine_index::MachineIndex;
use super::pods::{Count, Pods};
use super::shortages::{Shortage, Shortages};
use super::table::Collections;
use super::workload_index::WorkloadIndex;
use crate::contract::v1::{
    Budget, Delta, DrainPolicy, Group, HealthPolicy, Limits, Machine, Node, Policy, Problem,
    Removed, ScaleDownPolicy, ScaleUpPolicy, ScalingPolicy, Shape, Snapshot,
};

/// Unless it says otherwise, an iterator has an order that depends on the content alone, not on the
/// deltas that led to it.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    policy: Policy,
    sections: PolicySections,
    pub(super) collections: Collections,
    shapes: FxHashMap<u64, Shape>,
    pods: Pods,
    /// Built on first use, and again once a problem has changed.
    frozen: OnceLock<Frozen>,
    shapes_by_workload: WorkloadIndex,
    /// Built on first use, and again after any change.
    shortages: OnceLock<Shortages>,
    machines_by_group: MachineIndex,
    machines_by_node: MachineIndex,
    deleting_by_group: MachineIndex,
    /// Built on first use, and again once a selector has changed.
    budget_index: OnceLock<BudgetIndex>,
    /// By shape. Each is filled on first use, and emptied with that index.
    coverage: FxHashMap<u64, OnceLock<Coverage>>,
    /// Built on first use, and again once a node or a Machine has come, gone, moved or changed its size.
    layout: OnceLock<Layout>,
}

/// The policy's parts, with the absent ones empty.
#[derive(Clone, Debug, Default)]
struct PolicySections {
    limits: Limits,
    scale_up: ScaleUpPolicy,
    scale_down: ScaleDownPolicy,
    drain: DrainPolicy,
    health: HealthPolicy,
}

impl From<Snapshot> for Cluster {
    fn from(snapshot: Snapshot) -> Self {
        let mut cluster = Self::default();
        cluster.insert(snapshot);
        cluster
    }
}

impl Cluster {
    pub fn apply(&mut self, delta: Delta) {
        self.shortages.take();
        self.remove(&delta.removed.unwrap_or_default());
        self.insert(delta.changed.unwrap_or_default());
    }

    /// Changes nothing but the memory that it takes.
    pub fn compact(&mut self) {
        self.collections.compact();
    }

    fn insert(&mut self, mut changed: Snapshot) {
        if let Some(policy) = changed.policy.take() {
            self.sections = PolicySections {
                limits: policy.limits.clone().unwrap_or_default(),
                scale_up: policy.scale_up.clone().unwrap_or_default(),
                scale_down: policy.scale_down.unwrap_or_default(),
                drain: policy.drain.unwrap_or_default(),
                health: policy.health.clone().unwrap_or_default(),
            };
            self.policy = policy;
        }
        if self.layout.get().is_some() && !self.keeps_layout(&changed.nodes, &changed.machines) {
            self.layout.take();
        }
        for shape in take(&mut changed.shapes) {
            self.remove_shape(shape.id);
            self.coverage.insert(shape.id, OnceLock::new());
            self.shapes_by_workload.insert(&shape);
            self.shapes.insert(shape.id, shape);
        }
        let selects_as_before = |new: &Budget| {
            (self.budgets().get(&new.id)).is_some_and(|old| old.selector == new.selector)
        };
        if !changed.budgets.iter().all(selects_as_before) {
            self.forget_coverage();
        }
        if !changed.problems.is_empty() {
            self.frozen.take();
        }
        for pod in take(&mut changed.pods) {
            self.pods.set(pod);
        }
        // An id may come twice, so the indexes are told of the Machine that is kept in the end.
        let machines = Vec::from_iter(changed.machines.iter().map(|x| x.id.clone()));
        machines.iter().for_each(|id| self.unindex_machine(id));
        self.collections.insert(changed);
        machines.iter().for_each(|id| self.index_machine(id));
    }

    /// Most changes of a node or a Machine, such as a taint or a mark, leave the layout as it is.
    fn keeps_layout(&self, nodes: &[Node], machines: &[Machine]) -> bool {
        let is_same_size = |new: &Node| {
            (self.nodes().get(&new.name))
                .is_some_and(|old| NodeFacts::of(old) == NodeFacts::of(new))
        };
        let is_in_place = |new: &Machine| {
            (self.machines().get(&new.id))
                .is_some_and(|old| old.group == new.group && old.node == new.node)
        };
        nodes.iter().all(is_same_size) && machines.iter().all(is_in_place)
    }

    fn remove(&mut self, removed: &Removed) {
        if !removed.budgets.is_empty() {
            self.forget_coverage();
        }
        if !(removed.nodes.is_empty() && removed.machines.is_empty()) {
            self.layout.take();
        }
        if !removed.problems.is_empty() {
            self.frozen.take();
        }
        removed.shapes.iter().for_each(|id| self.remove_shape(*id));
        removed.pods.iter().for_each(|id| self.pods.remove(id));
        removed
            .machines
            .iter()
            .for_each(|id| self.unindex_machine(id));
        self.collections.remove(removed);
    }

    fn remove_shape(&mut self, id: u64) {
        if let Some(old) = self.shapes.remove(&id) {
            self.shapes_by_workload.remove(&old);
        }
        self.coverage.remove(&id);
    }

    fn forget_coverage(&mut self) {
        if self.budget_index.take().is_some() {
            self.coverage.values_mut().for_each(|x| drop(x.take()));
        }
    }

    fn index_machine(&mut self, id: &str) {
        if let Some(new) = self.collections.machines.get(id) {
            self.machines_by_group.insert(&new.group, id);
            self.machines_by_node.insert(&new.node, id);
            if new.deleting {
                self.deleting_by_group.insert(&new.group, id);
            }
        }
    }

    fn unindex_machine(&mut self, id: &str) {
        if let Some(old) = self.collections.machines.get(id) {
            self.machines_by_group.remove(&old.group, id);
            self.machines_by_node.remove(&old.node, id);
            self.deleting_by_group.remove(&old.group, id);
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn limits(&self) -> &Limits {
        &self.sections.limits
    }

    pub fn scale_up_policy(&self) -> &ScaleUpPolicy {
        &self.sections.scale_up
    }

    pub fn scale_down_policy(&self) -> &ScaleDownPolicy {
        &self.sections.scale_down
    }

    pub fn drain_policy(&self) -> &DrainPolicy {
        &self.sections.drain
    }

    pub fn health_policy(&self) -> &HealthPolicy {
        &self.sections.health
    }

    pub(crate) fn budget_index(&self) -> &BudgetIndex {
        self.budget_index
            .get_or_init(|| BudgetIndex::new(self.budgets()))
    }

    /// The budgets that select the pods of a shape. `None` if there are no budgets at all.
    pub(crate) fn coverage(&self, shape: u64) -> Option<&Coverage> {
        let known = self
            .coverage
            .get(&shape)
            .filter(|_| !self.budgets().is_empty())?;
        known.get().or_else(|| {
            let shape = self.shape(shape)?;
            Some(known.get_or_init(|| self.budget_index().coverage(shape, self.budgets())))
        })
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.layout
            .get_or_init(|| Layout::new(self.nodes(), self.machines()))
    }

    /// The ids of the shapes of a workload's pods.
    pub fn shapes_of(&self, workload: &str) -> &[u64] {
        self.shapes_by_workload.get(workload)
    }

    /// That of the workload whose pods have this shape, if it has one.
    pub(crate) fn shortage(&self, shape: u64) -> Option<&Shortage> {
        let (workload, index) = (self.shape(shape)?.workload(), &self.shapes_by_workload);
        let shortages = (self.shortages).get_or_init(|| Shortages::new(&self.pods, index));
        let replicas = || self.workloads().get(workload).map(|x| x.replicas);
        shortages.of(index.get(workload), replicas, (&self.pods, self.nodes()))
    }

    pub fn shape(&self, id: u64) -> Option<&Shape> {
        self.shapes.get(&id)
    }

    /// In no particular order.
    pub fn unsorted_shapes(&self) -> impl Iterator<Item = &Shape> {
        self.shapes.values()
    }

    pub fn shapes(&self) -> impl Iterator<Item = &Shape> {
        let mut shapes = Vec::from_iter(self.shapes.iter().map(|(id, shape)| (*id, shape)));
        shapes.sort_unstable_by_key(|(id, _)| *id);
        shapes.into_iter().map(|(_, shape)| shape)
    }

    pub fn pod(&self, id: &str) -> Option<&PodRow> {
        self.pods.get(id)
    }

    /// The unbound pods, then node by node.
    pub fn pods(&self) -> impl Iterator<Item = &PodRow> {
        (self.pods.unbound()).chain(
            self.pods
                .homes()
                .into_iter()
                .flat_map(|home| home.pods.iter()),
        )
    }

    /// The names of the nodes that pods are bound to, whether the snapshot has those nodes or not.
    pub fn hosts(&self) -> impl Iterator<Item = &String> {
        self.pods.homes().into_iter().map(|home| &*home.node)
    }

    /// The nodes that have pods of a shape, in no particular order.
    pub fn homes_of(&self, shape: u64) -> impl Iterator<Item = (&str, Count)> {
        self.pods.homes_of(shape)
    }

    /// The pods of some shapes, in the order of [`Self::pods`].
    pub fn pods_of<'a>(&'a self, shapes: &'a BTreeSet<u64>) -> impl Iterator<Item = &'a PodRow> {
        let homes = shapes.iter().flat_map(|shape| self.homes_of(*shape));
        let nodes = BTreeSet::from_iter(homes.map(|home| home.0));
        (self
            .unbound_pods()
            .chain(nodes.into_iter().flat_map(|node| self.pods_on(node))))
        .filter(|pod| shapes.contains(&pod.shape))
    }

    /// The pods that are bound to a node.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &PodRow> + use<'_> {
        self.pods.on(node).iter()
    }

    /// The pods that have no node, nominated ones included.
    pub fn unbound_pods(&self) -> impl Iterator<Item = &PodRow> {
        self.pods.unbound()
    }

    /// The pods that have a deletion cost, in the order of their ids.
    pub fn pods_with_a_cost(&self) -> impl Iterator<Item = &PodRow> {
        self.pods.with_a_cost()
    }

    /// A group's Machines, deleting ones included. The empty id gives those that have no group.
    pub fn members(&self, group: &str) -> impl Iterator<Item = &Machine> + use<'_> {
        self.machines_by_group
            .get(group)
            .iter()
            .filter_map(|id| self.machines().get(id))
    }

    /// The number of [`Self::members`].
    pub fn member_count(&self, group: &str) -> usize {
        self.machines_by_group.get(group).len()
    }

    /// The number of those that are not deleting.
    pub fn alive_count(&self, group: &str) -> usize {
        self.member_count(group) - self.deleting_by_group.get(group).len()
    }

    /// The Machines that name no node.
    pub fn nodeless_machines(&self) -> impl Iterator<Item = &Machine> {
        self.machines_by_node
            .get("")
            .iter()
            .filter_map(|id| self.machines().get(id))
    }

    pub fn machine_of(&self, node: &str) -> Option<&Machine> {
        let id = self.machines_by_node.get(node).first()?;
        self.machines().get(id).filter(|_| !node.is_empty())
    }

    pub fn node_of(&self, machine: &Machine) -> Option<&Node> {
        self.nodes().get(&machine.node)
    }

    pub fn group_of(&self, machine: &Machine) -> Option<&Group> {
        self.groups().get(&machine.group)
    }

    /// The ScalingPolicies that select a group.
    pub fn policies_of(&self, group: &str) -> impl Iterator<Item = &ScalingPolicy> {
        let policies = self.scaling_policies().values();
        policies.filter(move |policy| policy.groups.iter().any(|id| id == group))
    }

    /// Whether an operator has forced the drain of the pod's node.
    pub(crate) fn is_forced_out(&self, pod: &PodRow) -> bool {
        self.nodes().get(pod.node()).is_some_and(Node::is_forced)
    }

    /// The problem that freezes a node, if there is one.
    pub fn problem_on(&self, node: &str) -> Option<&Problem> {
        self.problems().get(self.frozen().nodes.get(node)?)
    }

    /// The problem that stops evictions in a namespace, if there is one.
    pub fn problem_in(&self, namespace: &str) -> Option<&Problem> {
        self.problems()
            .get(self.frozen().namespaces.get(namespace)?)
    }

    fn frozen(&self) -> &Frozen {
        self.frozen.get_or_init(|| Frozen::by(self.problems()))
    }
}
