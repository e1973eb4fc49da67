//! Whether a Cluster's Nodes are in the cluster that the collector watches.
//!
//! A management cluster that Cluster API did not make has no Node that names a Cluster, so nothing
//! else tells another's groups from ours. Their Machines would look lost, and our pods would grow them.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::words::short_name;

use super::Fleet;
use crate::convert::group::GroupRecord;
use crate::convert::machine::MachineRecord;
use crate::kinds::apis::Family;
use crate::model::store::Store;
use crate::settings::Settings;

/// Clusters, each as `<namespace>/<name>`. One that has no Nodes yet is in neither set.
#[derive(Default)]
pub(super) struct Sightings {
    /// A Node of each has been here since the collector started.
    seen: BTreeSet<String>,
    /// Each has Nodes, and none has been here.
    elsewhere: BTreeSet<String>,
}

impl Sightings {
    pub(super) fn is_elsewhere(&self, group: &GroupRecord) -> bool {
        self.elsewhere.contains(&group.cluster_key())
    }
}

impl Fleet {
    /// Marks as dirty the groups of each Cluster that is frozen or thawed.
    pub(super) fn settle_sightings(&mut self, settings: &Settings, store: &mut Store) {
        let mut clusters: BTreeMap<String, Vec<&GroupRecord>> = BTreeMap::new();
        for group in self.groups.values() {
            if group.api.family() != Family::MachineApi
                && !group.cluster.is_empty()
                && self.is_ours(
                    &group.api,
                    &group.metadata.namespace,
                    &group.cluster,
                    settings,
                )
            {
                clusters.entry(group.cluster_key()).or_default().push(group);
            }
        }
        let mut now = Sightings::default();
        for (cluster, groups) in clusters {
            if self.sightings.seen.contains(&cluster) || self.has_a_node_here(&cluster, &groups) {
                now.seen.insert(cluster);
            } else if groups.iter().any(|pool| pool.has_nodes)
                || self.machines_of(&cluster).any(has_a_node)
            {
                now.elsewhere.insert(cluster);
            }
        }
        for cluster in now
            .elsewhere
            .symmetric_difference(&self.sightings.elsewhere)
        {
            let problem = now.elsewhere.contains(cluster).then(|| problem(cluster));
            store.set_problem(&format!("Cluster/{cluster}"), problem);
            let groups = self
                .groups
                .iter()
                .filter(|(_, x)| x.cluster_key() == *cluster);
            self.dirty_groups.extend(groups.map(|(id, _)| id.clone()));
        }
        self.sightings = now;
    }

    fn machines_of<'a>(&'a self, cluster: &str) -> impl Iterator<Item = &'a MachineRecord> {
        let ids = self.machines_by_cluster.get(cluster);
        ids.filter_map(|id| self.machines.get(id))
    }

    fn has_a_node_here(&self, cluster: &str, groups: &[&GroupRecord]) -> bool {
        let is_named = |name: &str| self.nodes_by_cluster.has(name);
        let mut instances = groups.iter().flat_map(|pool| &pool.instances);
        is_named(cluster)
            || groups.iter().any(|group| is_named(&group.cluster))
            || instances.any(|instance| self.nodes_by_instance.has(instance))
            || self.machines_of(cluster).any(|x| self.has_its_node_here(x))
    }

    /// Nodes of two clusters can share a name, such as `ip-10-0-0-1`, but not a provider ID.
    fn has_its_node_here(&self, machine: &MachineRecord) -> bool {
        let origin = self
            .node_of(machine)
            .and_then(|node| self.origins.get(node));
        origin.is_some_and(|origin| {
            origin.instance.is_empty()
                || machine.instance.is_empty()
                || origin.instance.eq_ignore_ascii_case(&machine.instance)
        })
    }
}

/// A Machine keeps its `nodeRef` when the Node is gone. After a restart, only the rest of its status
/// tells a Node that was deleted from one that is elsewhere.
fn has_a_node(record: &MachineRecord) -> bool {
    let machine = &record.machine;
    let has_lost_it = record.reports_node_gone || (machine.failed && !machine.reports_node_ready);
    !machine.node.is_empty() && !machine.deleting && !has_lost_it
}

fn problem(cluster: &str) -> String {
    let name = short_name(cluster);
    format!(
        "the Machines of {name} have Nodes, and none of those was ever seen here, so its groups are frozen. \
        If {name} is another cluster, name this one in --node-group-auto-discovery, or give the kubeconfig of {name}. \
        If its Nodes were deleted, delete their Machines"
    )
}
