//! A Machine's group and Node.

use plimsoll_proto::keys::INSTANCE_TYPE_LABEL;
use plimsoll_proto::v1::Machine;
use plimsoll_proto::words::{brief, short_name};

use super::Fleet;
use crate::convert::group::{GroupRecord, Parent};
use crate::convert::machine::MachineRecord;
use crate::convert::template::provider;
use crate::decode::key;
use crate::kinds::apis::{Family, GroupKind, MACHINE_API_NAMESPACE, MIRROR_NAMESPACE};
use crate::model::store::Store;
use crate::settings::Settings;

impl Fleet {
    /// `None` if the Machine is gone, is another cluster's, or mirrors one that is counted.
    pub(super) fn machine(&self, id: &str, settings: &Settings) -> Option<Machine> {
        let record = self.machines.get(id)?;
        let (namespace, name) = id.split_once('/').unwrap_or(("", id));
        let owner = self.find(record.parent.as_ref());
        let group = match owner {
            Some(set) if set.parent.is_some() => self.find(set.parent.as_ref()),
            other => other,
        };
        let is_hidden = match group {
            Some(group) => {
                self.is_shadowed(group)
                    || !self.is_ours(&group.api, namespace, &group.cluster, settings)
            }
            None => {
                let is_mirror = record.api.family() == Family::ClusterApi
                    && namespace == MIRROR_NAMESPACE
                    && self
                        .machines
                        .contains_key(&key(MACHINE_API_NAMESPACE, name));
                is_mirror || !self.is_ours(&record.api, namespace, &record.cluster, settings)
            }
        };
        if is_hidden {
            return None;
        }
        let group = group.filter(|_| owner.is_some_and(|owner| is_counted_by(owner, record)));
        let node = self.node_of(record).cloned().unwrap_or_default();
        // Old Cluster API releases keep the phase after any passing error of a running instance.
        let is_alive = self.origins.get(&node).is_some_and(|x| x.is_alive);
        let reports_ready = record.machine.reports_node_ready;
        // One of the two is late or wrong, and the node may be running pods that are not seen.
        let dispute = (reports_ready && !is_alive)
            .then(|| "says that its node is Ready, though no such Node is Ready here".into());
        let mut machine = Machine {
            group: group.map(GroupRecord::id).unwrap_or_default(),
            node,
            failed: record.machine.failed && !is_alive && !reports_ready,
            cannot_go: (self.cannot_go(record, namespace, name).or(dispute)).unwrap_or_default(),
            in_shrinking_set: (owner.zip(group))
                .is_some_and(|(set, x)| self.is_shrinking_set(set, x)),
            ..record.machine.clone()
        };
        if let Some((set, group)) = owner.zip(group) {
            self.compare_with_template(&mut machine, record, set, group);
        }
        Some(machine)
    }

    /// Machine API copies its template into each Machine. Cluster API keeps an old one in the
    /// Machine's MachineSet.
    fn compare_with_template(
        &self,
        machine: &mut Machine,
        record: &MachineRecord,
        set: &GroupRecord,
        group: &GroupRecord,
    ) {
        const PARTS: [&str; 3] = ["infrastructureRef", "bootstrap.configRef", "failureDomain"];
        let parts = set
            .template
            .recipe()
            .into_iter()
            .zip(group.template.recipe());
        let mut parts = parts
            .zip(PARTS)
            .filter(|((old, new), _)| old.is_some() && new.is_some() && old != new);
        let part = parts.next().map(|(_, name)| name);
        machine.outdated = part.is_some()
            || record
                .heritage
                .provider
                .contradicts(group.template.provider());
        let mut differs_in =
            part.or_else(|| group.stated.first_difference(&record.heritage.fingerprint));

        let [old, new] =
            [set, group].map(|x| part.map(|_| self.infrastructure(x)).unwrap_or_default());
        let own = if part.is_some() {
            provider(set, &old)
        } else {
            &record.heritage.provider
        };
        let next = provider(group, &new);
        let types = [own, next].map(|x| x.labels.get(INSTANCE_TYPE_LABEL));
        // Without a type, the spec has been left out, and so tells nothing of the market either.
        if let [Some(own_type), Some(next_type)] = types {
            if own_type != next_type {
                machine.own_type.clone_from(own_type);
            }
            if own.is_spot != next.is_spot {
                machine.own_spot = Some(own.is_spot);
                differs_in.get_or_insert("its market");
            }
        }
        machine.differs_in = brief(differs_in.unwrap_or_default(), 120);
    }

    pub(super) fn find(&self, parent: Option<&Parent>) -> Option<&GroupRecord> {
        let parent = parent?;
        let by_label = || {
            let is_hashed = parent.id.contains("/hash_");
            self.pools()
                .take_while(|_| is_hashed)
                .find(|pool| pool.id_in_labels() == parent.id)
        };
        let found = self.groups.get(&parent.id).or_else(by_label);
        found.filter(|group| parent.is(group))
    }

    /// By `nodeRef`, else by provider ID, else by the Node's annotation.
    pub(super) fn node_of<'a>(&'a self, record: &'a MachineRecord) -> Option<&'a String> {
        if !record.machine.node.is_empty() {
            return Some(&record.machine.node);
        }
        let annotated = self
            .nodes_by_machine
            .get(&record.machine.id)
            .chain(self.nodes_by_machine.get(short_name(&record.machine.id)));
        let mut nodes = self
            .nodes_by_instance
            .get(&record.instance)
            .chain(annotated);
        nodes.find(|node| !self.machines_by_node_ref.has(node))
    }

    /// Gives a pool without Machines one stand-in for each instance that has a Node. The other
    /// instances count as replicas on their way.
    pub(super) fn settle_instances(&mut self, id: &str, is_shown: bool, store: &mut Store) {
        let old = self.instances_by_pool.take(id);
        if let Some(pool) = self
            .groups
            .get(id)
            .filter(|pool| is_shown && !self.pool_has_machines(pool))
        {
            for node in pool
                .instances
                .iter()
                .filter_map(|instance| self.nodes_by_instance.get(instance).next())
            {
                // No object's name has a colon.
                let machine = Machine {
                    id: format!("{}:{node}", pool.metadata.key()),
                    group: id.into(),
                    node: node.clone(),
                    created_unix_ms: self.origins.get(node).map_or(0, |origin| origin.created_ms),
                    ..Machine::default()
                };
                self.instances_by_pool.insert(id, &machine.id);
                store.set_machine(&machine.id.clone(), Some(machine));
            }
        }
        let kept: Vec<&String> = self.instances_by_pool.get(id).collect();
        for gone in old
            .iter()
            .filter(|instance| kept.binary_search(instance).is_err())
        {
            store.set_machine(gone, None);
        }
    }
}

/// A set does not count a Machine that its selector misses, though it still owns it. A Machine with
/// no labels at all is from a dump that was cleaned of them.
fn is_counted_by(owner: &GroupRecord, machine: &MachineRecord) -> bool {
    owner.kind != GroupKind::Set
        || machine.heritage.labels.is_empty()
        || owner.selection.matches(&machine.heritage.labels)
}
