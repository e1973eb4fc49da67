//! Which objects belong to this cluster, and which of two mirrored objects counts.

use std::collections::BTreeSet;

use super::Fleet;
use crate::convert::group::GroupRecord;
use crate::decode::key;
use crate::kinds::apis::{Api, Family, GroupKind, MACHINE_API_NAMESPACE, MIRROR_NAMESPACE};
use crate::settings::{AutoDiscovery, Settings};

/// The id of a Machine API Machine's Cluster API mirror.
pub(crate) fn mirror_of(machine: &str) -> Option<String> {
    let (namespace, name) = machine.split_once('/')?;
    (namespace == MACHINE_API_NAMESPACE).then(|| key(MIRROR_NAMESPACE, name))
}

/// Whether auto-discovery lets the group be autoscaled.
pub(crate) fn is_selected(group: &GroupRecord, settings: &Settings) -> bool {
    let (metadata, flags) = (&group.metadata, &settings.auto_discovery);
    group.api.family() == Family::MachineApi
        || flags.is_empty()
        || flags
            .iter()
            .any(|flag| flag.selects(&metadata.namespace, &group.cluster, &metadata.labels))
}

impl Fleet {
    pub(super) fn select_clusters(&self, settings: &Settings) -> BTreeSet<String> {
        let selected = self
            .groups
            .values()
            .filter(|group| is_selected(group, settings));
        selected
            .map(|group| key(&group.metadata.namespace, &group.cluster))
            .collect()
    }

    /// Names the auto-discovery flags that select no group, where there is any that they could.
    pub(super) fn void_discovery(&self, settings: &Settings) -> Option<String> {
        let (moot, groups): (Vec<_>, Vec<_>) =
            (self.groups.values()).partition(|group| group.api.family() == Family::MachineApi);
        let selects = |flag: &AutoDiscovery| {
            (groups.iter())
                .any(|x| flag.selects(&x.metadata.namespace, &x.cluster, &x.metadata.labels))
        };
        let void = settings.auto_discovery.iter().filter(|flag| !selects(flag));
        let void: Vec<String> = void.map(ToString::to_string).collect();
        (!void.is_empty() && (moot.is_empty() || !groups.is_empty()))
            .then(|| format!("no group matches {}", void.join(", or ")))
    }

    /// A management cluster holds the machines of many clusters. Another's would count toward our
    /// limits, and would look lost, because their Nodes are not here.
    pub(super) fn is_ours(
        &self,
        api: &Api,
        namespace: &str,
        cluster: &str,
        settings: &Settings,
    ) -> bool {
        if api.family() == Family::MachineApi {
            return true;
        }
        let (id, flags) = (key(namespace, cluster), &settings.auto_discovery);
        let is_asked_for = flags.is_empty()
            || self.selected_clusters.contains(&id)
            || flags
                .iter()
                .any(|flag| flag.labels.is_empty() && flag.covers(namespace, cluster));
        let named = &self.nodes_by_cluster;
        is_asked_for
            && (named.is_empty() || cluster.is_empty() || named.has(&id) || named.has(cluster))
    }

    /// The same MachineSet in the other API, where OpenShift mirrors it.
    pub(super) fn twin(&self, group: &GroupRecord) -> Option<&GroupRecord> {
        let (namespace, family) = match (
            group.api.family(),
            group.metadata.namespace.as_str(),
            group.kind,
        ) {
            (Family::MachineApi, _, _) => (MIRROR_NAMESPACE, Family::ClusterApi),
            (Family::ClusterApi, MIRROR_NAMESPACE, GroupKind::Set) => {
                (MACHINE_API_NAMESPACE, Family::MachineApi)
            }
            _ => return None,
        };
        let twin = self
            .groups
            .get(&GroupKind::Set.id(&key(namespace, &group.metadata.name)));
        twin.filter(|twin| twin.api.family() == family)
    }

    /// Whether the group's twin stands for both. Cluster API's does once spec and status say so.
    pub(super) fn is_shadowed(&self, group: &GroupRecord) -> bool {
        let has_moved = |group: &GroupRecord| group.authority.iter().all(|api| api == "ClusterAPI");
        self.twin(group)
            .is_some_and(|twin| match group.api.family() {
                Family::MachineApi => has_moved(group),
                _ => !has_moved(twin),
            })
    }
}
