use std::collections::BTreeMap;

use crate::{Flavor, Kind, Object, Objects, manifest::UNREACHABLE};

/// The taint of a node that an autoscaler is removing.
pub(crate) const REMOVAL_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub(crate) const NOT_READY: &str = "node.kubernetes.io/not-ready";
/// The conditions in which a Machine of Cluster API tells of its Node.
pub(crate) const NODE_CONDITIONS: [&str; 2] = ["NodeReady", "NodeHealthy"];

/// A cluster at one moment, with the questions that tests ask of it.
///
/// A group is a MachineDeployment, or a set that none owns. A set is a MachineSet or a MachinePool.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub flavor: Flavor,
    pub objects: &'a Objects,
}

impl<'a> View<'a> {
    pub fn nodes(self) -> impl Iterator<Item = &'a Object> {
        self.objects.all(&Kind::NODE)
    }

    pub fn pods(self) -> impl Iterator<Item = &'a Object> {
        self.objects.all(&Kind::POD)
    }

    pub fn all_machines(self) -> impl Iterator<Item = &'a Object> {
        (self.flavor.parts().iter()).flat_map(move |api| self.objects.all(&api.machine()))
    }

    pub fn sets(self) -> impl Iterator<Item = &'a Object> {
        let kinds =
            (self.flavor.parts().iter()).flat_map(|api| [api.machine_set(), api.machine_pool()]);
        kinds.flat_map(move |kind| self.objects.all(&kind))
    }

    /// The Machines that a set owns, whether it selects them or not.
    pub(crate) fn owned_by<'s>(
        self,
        set: &'s Object,
    ) -> impl Iterator<Item = &'a Object> + use<'a, 's> {
        self.objects.owned_by(&self.flavor.of(set).machine(), set)
    }

    /// A MachineDeployment's sets, or the group itself.
    pub(crate) fn sets_in(self, group: &'a Object) -> Vec<&'a Object> {
        match group.kind_name() {
            "MachineDeployment" => self
                .objects
                .owned_by(&self.flavor.machine_set(), group)
                .collect(),
            _ => vec![group],
        }
    }

    pub(crate) fn machines_on<'n>(
        self,
        node: &'n str,
    ) -> impl Iterator<Item = &'a Object> + use<'a, 'n> {
        (self.flavor.parts().iter()).flat_map(move |api| self.objects.on_node(&api.machine(), node))
    }

    pub fn pods_on(self, node: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.objects.on_node(&Kind::POD, node)
    }

    pub fn groups(self) -> impl Iterator<Item = &'a Object> {
        let sets = self
            .sets()
            .filter(|set| set.owner_kind() != "MachineDeployment");
        self.objects
            .all(&self.flavor.machine_deployment())
            .chain(sets)
    }

    pub fn group(self, name: &str) -> Option<&'a Object> {
        self.groups().find(|group| group.name() == name)
    }

    pub fn set_of(self, machine: &Object) -> Option<&'a Object> {
        let kind = match machine.owner_kind() {
            "MachinePool" => self.flavor.of(machine).machine_pool(),
            _ => self.flavor.of(machine).machine_set(),
        };
        self.objects
            .get(&kind, machine.namespace(), machine.owner_name())
    }

    pub fn group_of(self, machine: &Object) -> Option<&'a Object> {
        let set = self.set_of(machine)?;
        if set.owner_kind() != "MachineDeployment" {
            return Some(set);
        }
        self.objects.get(
            &self.flavor.machine_deployment(),
            set.namespace(),
            set.owner_name(),
        )
    }

    /// The Machines of a group, deleting ones included.
    pub fn members(self, group: &str) -> Vec<&'a Object> {
        let mut members = Vec::from_iter(self.members_in_any_order(group));
        members.sort_by_key(|machine| machine.key());
        members
    }

    fn members_in_any_order(self, group: &str) -> impl Iterator<Item = &'a Object> {
        let named = self.groups().filter(move |found| found.name() == group);
        let sets = named.flat_map(move |group| self.sets_in(group));
        sets.flat_map(move |set| self.owned_by(set).filter(|x| x.is_counted_by(set)))
    }

    pub(crate) fn is_counted(self, machine: &Object) -> bool {
        self.set_of(machine)
            .is_some_and(|set| machine.is_counted_by(set))
    }

    /// The names of a group's Machines. A Node that the stand-in cloud made has its Machine's name.
    pub fn machines(self, group: &str) -> Vec<String> {
        self.members(group)
            .iter()
            .map(|machine| machine.name().to_owned())
            .collect()
    }

    pub fn node_of(self, machine: &Object) -> Option<&'a Object> {
        self.objects.node(machine.node_name()?)
    }

    /// `spec.replicas` of every group.
    pub fn replicas(self) -> BTreeMap<String, usize> {
        self.groups()
            .map(|group| (group.name().to_owned(), group.replicas()))
            .collect()
    }

    /// How many of a group's nodes are Ready and have lost the taints of a node that is not.
    pub fn ready_nodes(self, group: &str) -> usize {
        let nodes = self
            .members(group)
            .into_iter()
            .filter_map(|machine| self.node_of(machine));
        nodes
            .filter(|node| {
                node.is_ready() && !node.has_taint(NOT_READY) && !node.has_taint(UNREACHABLE)
            })
            .count()
    }

    /// The node of each running pod whose `app` label has this value, sorted.
    pub fn hosts(self, app: &str) -> Vec<String> {
        let running = self
            .pods()
            .filter(|pod| pod.is_active() && pod.phase() == "Running");
        let of_app = running.filter(|pod| pod.labels()["app"] == app);
        let mut hosts: Vec<String> = of_app
            .filter_map(|pod| pod.node_name().map(Into::into))
            .collect();
        hosts.sort();
        hosts
    }

    /// How many pods with this `app` label are Ready, and have not been told to stop.
    pub fn serving(self, app: &str) -> usize {
        let serving = self.pods().filter(|pod| pod.is_active() && pod.is_ready());
        serving.filter(|pod| pod.labels()["app"] == app).count()
    }

    pub fn pending_pods(self) -> impl Iterator<Item = &'a Object> {
        self.pods_on("").filter(|pod| pod.is_active())
    }

    /// The pods that would lose their home if the Machine went now.
    pub fn workload_on(self, machine: &Object) -> Vec<&'a Object> {
        let Some(node) = machine.node_name() else {
            return Vec::new();
        };
        self.pods_on(node)
            .filter(|pod| pod.is_active() && !pod.is_node_agent())
            .collect()
    }

    /// How many machines a group has or will have: those still shutting down count too.
    pub fn promised_in(self, group: &Object) -> usize {
        let (mut members, mut replaced) = (0, 0);
        for machine in self.members_in_any_order(group.name()) {
            members += 1;
            replaced += usize::from(!self.flavor.counts(machine));
        }
        members.max(group.replicas() + replaced)
    }

    /// The nodes that belong to no group, without virtual kubelets, which no limit counts.
    pub fn outside_nodes(self) -> Vec<&'a Object> {
        let grouped = self
            .all_machines()
            .filter(|machine| self.group_of(machine).is_some() && self.is_counted(machine));
        // A node registers a moment before its Machine names it.
        let inside: std::collections::BTreeSet<&str> = grouped
            .map(|machine| machine.node_name().unwrap_or(machine.name()))
            .collect();
        self.nodes()
            .filter(|node| !inside.contains(node.name()))
            .filter(|node| node.labels()["type"] != "virtual-kubelet")
            .collect()
    }

    /// The nodes that exist or that the replica counts will bring into being.
    pub fn promised_nodes(self) -> usize {
        self.groups()
            .map(|group| self.promised_in(group))
            .sum::<usize>()
            + self.outside_nodes().len()
    }

    /// Every delete mark, cordon and removal taint, whoever set it.
    pub fn leftovers(self) -> Vec<String> {
        let marked = self
            .all_machines()
            .filter(|machine| self.flavor.is_marked(machine));
        let closed = self
            .nodes()
            .filter(|node| node.is_cordoned() || node.has_taint(REMOVAL_TAINT));
        let marks = marked.map(|machine| format!("delete mark on {}", machine.name()));
        marks
            .chain(closed.map(|node| format!("taint or cordon on {}", node.name())))
            .collect()
    }
}
