//! Groups and Machines, joined with each other, with Nodes and with what configures them.
//!
//! An ordinary change is worked out for the one group or Machine. A rare one, which may move
//! Machines between groups or in and out of the cluster, is worked out for all.

mod groups;
mod machines;
mod policies;
mod scope;
mod shrinking;
mod sightings;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::rebuild;
use plimsoll_proto::words::short_name;

use super::devices::Selectors;
use super::index::{Index, replace};
use super::store::Store;
use crate::convert::autoscalers::MachineAutoscaler;
use crate::convert::group::GroupRecord;
use crate::convert::machine::MachineRecord;
use crate::convert::node::Origin;
use crate::convert::scaling_policy::PolicyRecord;
use crate::convert::template::Infrastructure;
use crate::kinds::apis::{Api, GroupKind};
use crate::kinds::spec::Kind;
use crate::settings::Settings;
use sightings::Sightings;

/// The most kinds of infrastructure template that are watched.
const MAX_TEMPLATE_KINDS: usize = 64;
const MOST_SIBLINGS_COMPARED: usize = 8;

#[derive(Default)]
pub(crate) struct Fleet {
    /// By group id. MachineSets that belong to a MachineDeployment are here too.
    pub groups: BTreeMap<String, GroupRecord>,
    pub machines: BTreeMap<String, MachineRecord>,
    pub autoscalers: BTreeMap<String, MachineAutoscaler>,
    pub policies: BTreeMap<String, PolicyRecord>,
    /// Whether each Cluster is paused.
    pub clusters: BTreeMap<String, bool>,
    pub templates: BTreeMap<Kind, BTreeMap<String, Infrastructure>>,
    /// The kinds of infrastructure template that groups have named.
    pub template_kinds: BTreeSet<Kind>,
    origins: BTreeMap<String, Origin>,

    sets_by_deployment: Index,
    machines_by_parent: Index,
    machines_by_cluster: Index,
    machines_by_node_ref: Index,
    /// Each under all that a Node may know it by.
    machines_without_node_ref: Index,
    autoscalers_by_target: Index,
    nodes_by_instance: Index,
    nodes_by_machine: Index,
    nodes_by_cluster: Index,
    /// The instances that stand in the snapshot for each pool that has no Machines.
    instances_by_pool: Index,
    /// The clusters in which auto-discovery selects a group, as `<namespace>/<name>`.
    selected_clusters: BTreeSet<String>,
    sightings: Sightings,

    all_dirty: bool,
    pools_dirty: bool,
    dirty_groups: BTreeSet<String>,
    dirty_machines: BTreeSet<String>,
    dirty_autoscalers: BTreeSet<String>,
    dirty_policies: BTreeSet<String>,
}

impl Fleet {
    /// The first settling looks at everything, since even an empty fleet can be a problem.
    pub(crate) fn new() -> Self {
        Self {
            all_dirty: true,
            ..Self::default()
        }
    }

    pub(crate) fn set_group(&mut self, api: &Api, id: &str, record: Option<GroupRecord>) {
        if self
            .groups
            .get(id)
            .is_some_and(|known| gives_way(api, &known.api, record.is_none()))
        {
            return;
        }
        let Some(old) = replace(&mut self.groups, id, record) else {
            return;
        };
        let new = self.groups.get(id);
        if let Some(parent) = old.as_ref().and_then(|old| old.parent.as_ref()) {
            self.sets_by_deployment.remove(&parent.id, id);
        }
        if let Some(parent) = new.and_then(|new| new.parent.as_ref()) {
            self.sets_by_deployment.insert(&parent.id, id);
            self.dirty_groups.insert(parent.id.clone());
        }
        if self.template_kinds.len() < MAX_TEMPLATE_KINDS {
            self.template_kinds.extend(
                new.and_then(|new| new.template.infrastructure())
                    .map(|(kind, _)| kind),
            );
        }
        fn place(x: &GroupRecord) -> impl PartialEq {
            (
                &x.api,
                &x.metadata.uid,
                &x.metadata.labels,
                &x.parent,
                &x.cluster,
                &x.authority,
                &x.selector,
                x.rolls_on_delete,
                x.parent.as_ref().map(|_| (x.replicas > 0, x.revision())),
                x.template.recipe(),
                (x.template.provider(), &x.stated),
            )
        }
        self.all_dirty |= old.as_ref().map(place) != new.map(place);
        self.dirty_groups.insert(id.into());
    }

    pub(crate) fn set_machine(&mut self, api: &Api, id: &str, mut record: Option<MachineRecord>) {
        record.iter_mut().for_each(|x| self.share_heritage(x));
        if self
            .machines
            .get(id)
            .is_some_and(|known| gives_way(api, &known.api, record.is_none()))
        {
            return;
        }
        let Some(old) = replace(&mut self.machines, id, record) else {
            return;
        };
        if let Some(old) = &old {
            for alias in aliases(old) {
                self.machines_without_node_ref.remove(alias, id);
            }
            self.machines_by_node_ref.remove(&old.machine.node, id);
            self.machines_by_cluster.remove(&old.cluster_key(), id);
            self.machines_by_parent
                .remove(old.parent.as_ref().map_or("", |parent| &parent.id), id);
        }
        let new = self.machines.get(id);
        if let Some(new) = new {
            self.machines_by_node_ref.insert(&new.machine.node, id);
            self.machines_by_cluster.insert(&new.cluster_key(), id);
            self.machines_by_parent
                .insert(new.parent.as_ref().map_or("", |parent| &parent.id), id);
            for alias in aliases(new).filter(|_| new.machine.node.is_empty()) {
                self.machines_without_node_ref.insert(alias, id);
            }
        }
        let node_ref = |record: Option<&MachineRecord>| {
            record.map(|x| x.machine.node.clone()).unwrap_or_default()
        };
        let nodes = [old.as_ref(), new].map(node_ref);
        if nodes[0] != nodes[1] {
            let origins = nodes.iter().filter_map(|node| self.origins.get(node));
            (self.dirty_machines).extend(named_by(origins, &self.machines_without_node_ref));
            self.pools_dirty = true;
        }
        for record in old.iter().chain(new) {
            self.all_dirty |= record.is_unreadable;
            let parent = record.parent.as_ref();
            self.pools_dirty |= parent.is_some_and(|x| x.id.starts_with(GroupKind::Pool.name()));
        }
        self.dirty_machines
            .extend([id.to_owned()].into_iter().chain(scope::mirror_of(id)));
    }

    fn share_heritage(&self, record: &mut MachineRecord) {
        let siblings = record
            .parent
            .iter()
            .flat_map(|x| self.machines_by_parent.get(&x.id));
        let heritages = siblings.filter_map(|id| Some(&self.machines.get(id)?.heritage));
        let same = heritages
            .take(MOST_SIBLINGS_COMPARED)
            .find(|x| **x == record.heritage)
            .cloned();
        if let Some(same) = same {
            record.heritage = same;
        }
    }

    pub(crate) fn compact(&mut self) {
        rebuild(&mut self.machines);
        rebuild(&mut self.origins);
        for index in [
            &mut self.machines_by_parent,
            &mut self.machines_by_cluster,
            &mut self.machines_by_node_ref,
            &mut self.nodes_by_instance,
            &mut self.nodes_by_machine,
            &mut self.nodes_by_cluster,
        ] {
            rebuild(&mut index.0);
        }
    }

    pub(crate) fn set_origin(&mut self, node: &str, origin: Option<Origin>) {
        let is_first = origin
            .as_ref()
            .is_some_and(|new| !new.cluster.is_empty() && !self.nodes_by_cluster.has(&new.cluster));
        let Some(old) = replace(&mut self.origins, node, origin) else {
            return;
        };
        if let Some(old) = &old {
            self.nodes_by_instance.remove(&old.instance, node);
            self.nodes_by_machine.remove(&old.machine, node);
            self.nodes_by_cluster.remove(&old.cluster, node);
        }
        if let Some(new) = self.origins.get(node) {
            self.nodes_by_instance.insert(&new.instance, node);
            self.nodes_by_machine.insert(&new.machine, node);
            self.nodes_by_cluster.insert(&new.cluster, node);
        }
        let origins = old.iter().chain(self.origins.get(node));
        (self.dirty_machines).extend(named_by(origins, &self.machines_without_node_ref));
        let was_last = old
            .is_some_and(|old| !old.cluster.is_empty() && !self.nodes_by_cluster.has(&old.cluster));
        self.all_dirty |= is_first || was_last;
        self.dirty_machines
            .extend(self.machines_by_node_ref.get(node).cloned());
        self.pools_dirty = true;
    }

    pub(crate) fn set_autoscaler(&mut self, key: &str, autoscaler: Option<MachineAutoscaler>) {
        let Some(old) = replace(&mut self.autoscalers, key, autoscaler) else {
            return;
        };
        if let Some(target) = old.and_then(|old| old.target) {
            self.autoscalers_by_target.remove(&target, key);
        }
        if let Some(target) = self
            .autoscalers
            .get(key)
            .and_then(|new| new.target.as_ref())
        {
            self.autoscalers_by_target.insert(target, key);
        }
        self.dirty_autoscalers.insert(key.into());
        self.all_dirty = true;
    }

    pub(crate) fn set_cluster(&mut self, key: &str, paused: Option<bool>) {
        self.all_dirty |= replace(&mut self.clusters, key, paused).is_some();
    }

    pub(crate) fn set_template(
        &mut self,
        kind: &Kind,
        key: &str,
        template: Option<Infrastructure>,
    ) {
        self.all_dirty |= replace(
            self.templates.entry(kind.clone()).or_default(),
            key,
            template,
        )
        .is_some();
    }

    fn pools(&self) -> impl Iterator<Item = &GroupRecord> {
        let from_first = self.groups.range(GroupKind::Pool.id("")..);
        let records = from_first.map(|(_, record)| record);
        records.take_while(|record| record.kind == GroupKind::Pool)
    }

    /// The groups that declare devices must have those judged again.
    pub(crate) fn note_declared_devices(&mut self, store: &Store) {
        let declaring = store
            .cluster()
            .groups()
            .values()
            .filter(|x| !x.devices.is_empty());
        self.dirty_groups.extend(declaring.map(|x| x.id.clone()));
    }

    pub(crate) fn settle(
        &mut self,
        settings: &Settings,
        selectors: &mut Selectors,
        store: &mut Store,
    ) {
        let has_changed = self.all_dirty
            || self.pools_dirty
            || !self.dirty_groups.is_empty()
            || !self.dirty_machines.is_empty();
        if take(&mut self.all_dirty) {
            self.selected_clusters = self.select_clusters(settings);
            store.set_problem("--node-group-auto-discovery", self.void_discovery(settings));
            self.dirty_groups.extend(self.groups.keys().cloned());
            self.dirty_policies.extend(self.policies.keys().cloned());
            self.dirty_machines.extend(self.machines.keys().cloned());
            self.dirty_autoscalers
                .extend(self.autoscalers.keys().cloned());
        }
        if take(&mut self.pools_dirty) {
            let pools: Vec<String> = self.pools().map(GroupRecord::id).collect();
            self.dirty_groups.extend(pools);
        }
        if has_changed {
            self.settle_sightings(settings, store);
        }
        for id in take(&mut self.dirty_groups) {
            let (mut group, faults) = self.group(&id, settings).unzip();
            for device in group.iter_mut().flat_map(|x| &mut x.devices) {
                *device = selectors.judge_declared(take(device));
            }
            store.set_problem(
                &id,
                faults
                    .filter(|faults| !faults.is_empty())
                    .map(|faults| faults.join("; ")),
            );
            self.settle_instances(&id, group.is_some(), store);
            store.set_group(&id, group, (settings.clock)());
        }
        for key in take(&mut self.dirty_policies) {
            self.settle_policy(&key, settings, store);
        }
        // A replacement must find its predecessor gone.
        let (known, new): (Vec<_>, Vec<_>) = (take(&mut self.dirty_machines).into_iter())
            .partition(|id| store.cluster().machines().contains_key(id));
        for id in known.into_iter().chain(new) {
            store.set_machine(&id, self.machine(&id, settings));
        }
        for key in take(&mut self.dirty_autoscalers) {
            store.set_problem(
                &format!("MachineAutoscaler/{key}"),
                self.autoscaler_fault(&key, settings),
            );
        }
    }
}

/// What a Node may know a Machine by.
fn aliases(record: &MachineRecord) -> impl Iterator<Item = &str> {
    let id = &record.machine.id;
    [&record.instance, id, short_name(id)].into_iter()
}

/// The Machines that Nodes of these origins may belong to.
fn named_by<'a>(
    origins: impl Iterator<Item = &'a Origin>,
    by_alias: &'a Index,
) -> impl Iterator<Item = String> {
    let aliases = origins.flat_map(|origin| [&origin.instance, &origin.machine]);
    aliases.flat_map(|alias| by_alias.get(alias)).cloned()
}

/// Two APIs may hold objects with one id. That of the API which is first in the table is kept.
fn gives_way(api: &Api, holder: &Api, is_deletion: bool) -> bool {
    holder.family() < api.family() || (is_deletion && holder.family() != api.family())
}
