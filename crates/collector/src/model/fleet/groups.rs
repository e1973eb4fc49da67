//! A group's bounds and template, and whether it may be resized.

use plimsoll_proto::v1::{Bounds, Group, ImpliedNode, NodeTemplate, ObservedAnnotation};
use plimsoll_proto::words::{brief, printable};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Fleet, scope::is_selected};
use crate::convert::autoscalers::MachineAutoscaler;
use crate::convert::device_slice::declared;
use crate::convert::group::GroupRecord;
use crate::convert::template::{Infrastructure, implied_node, node_template, provider};
use crate::decode::key;
use crate::kinds::apis::{Api, GroupKind};
use crate::settings::Settings;
use plimsoll_proto::rules::drivers;

/// The annotation by which OpenShift's operator records which MachineAutoscaler came first.
const CLAIMED_BY: &str = "autoscaling.openshift.io/machineautoscaler";

impl Fleet {
    /// The group, and what is wrong with its object. `None` if it is not a group of this cluster.
    pub(super) fn group(&self, id: &str, settings: &Settings) -> Option<(Group, Vec<String>)> {
        let record = self
            .groups
            .get(id)
            .filter(|record| record.parent.is_none() && !self.is_shadowed(record))?;
        let (metadata, api) = (&record.metadata, &record.api);
        if !self.is_ours(api, &metadata.namespace, &record.cluster, settings) {
            return None;
        }
        let sets = self.sets_of(id, record);
        let mut faults: Vec<String> = [record.unreadable.clone()]
            .into_iter()
            .filter(|why| !why.is_empty())
            .collect();
        let mut decisive: Vec<String> = api.pause_key().into_iter().collect();
        let bounds = match self.autoscaler_of(record) {
            _ if !is_selected(record, settings) => Ok(None),
            Some((key, autoscaler)) => autoscaler
                .bounds
                .clone()
                .map(Some)
                .map_err(|why| format!("MachineAutoscaler/{key}: {why}")),
            None => {
                decisive.extend(api.bounds_keys().flatten());
                record
                    .annotated_bounds()
                    .inspect_err(|why| faults.push(why.clone()))
            }
        };
        let infrastructure = self.infrastructure(record);
        let spot = provider(record, &infrastructure).is_spot;
        let (template, implied, template_key) =
            template(record, infrastructure, settings, &mut faults);
        let devices = drivers(&template.capacity)
            .flat_map(|(x, count)| declared(x, count))
            .collect();
        let price = record.price().inspect_err(|why| faults.push(why.clone()));
        let observe = |key: String| ObservedAnnotation {
            value: metadata.annotation(&key).map(Into::into),
            key,
        };
        let group = Group {
            id: id.into(),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            generation: metadata.generation,
            replicas: record.replicas,
            frozen: printable(&self.frozen(id, record, &sets, &bounds).unwrap_or_default()),
            bounds: bounds.unwrap_or_default(),
            cannot_shrink: self.cannot_shrink(record, &sets).unwrap_or_default(),
            template: Some(template),
            implied,
            template_key,
            options: Some(record.options(&mut faults)),
            api: Some(api.describe(record.kind)),
            machine_selector: match record.kind {
                GroupKind::Pool => {
                    format!("{}={}", api.key("G/pool-name"), record.name_in_labels())
                }
                _ => record.selector.clone(),
            },
            machine_owner_uids: match record.kind {
                GroupKind::Set => vec![metadata.uid.clone()],
                _ => sets.iter().map(|set| set.metadata.uid.clone()).collect(),
            },
            decisive_annotations: decisive.into_iter().map(observe).collect(),
            last_node_size: None,
            price_is_unreadable: price.is_err(),
            hourly_price_micros: price.unwrap_or_default(),
            rolls_by_itself: match record.kind {
                GroupKind::Set => false,
                GroupKind::Deployment => !record.rolls_on_delete,
                GroupKind::Pool => true,
            },
            spot,
            devices,
        };
        Some((group, faults))
    }

    pub(super) fn sets_of(&self, id: &str, deployment: &GroupRecord) -> Vec<&GroupRecord> {
        let sets = self
            .sets_by_deployment
            .get(id)
            .filter_map(|set| self.groups.get(set));
        sets.filter(|set| {
            set.parent
                .as_ref()
                .is_some_and(|parent| parent.is(deployment))
        })
        .collect()
    }

    pub(super) fn infrastructure(&self, group: &GroupRecord) -> Infrastructure {
        let reference = group.template.infrastructure();
        let found = reference.and_then(|(kind, name)| {
            self.templates
                .get(&kind)?
                .get(&key(&group.metadata.namespace, name))
        });
        found.cloned().unwrap_or_default()
    }

    fn frozen(
        &self,
        id: &str,
        group: &GroupRecord,
        sets: &[&GroupRecord],
        bounds: &Result<Option<Bounds>, String>,
    ) -> Option<String> {
        let (metadata, [wanted, obeyed]) = (&group.metadata, &group.authority);
        let is_elsewhere = |api: &&String| !api.is_empty() && *api != "MachineAPI";
        let managed_by = group.api.key("G/replicas-managed-by");
        let parents = sets.iter().map(|set| set.id()).chain([id.to_owned()]);
        let mut machines = parents.flat_map(|parent| self.machines_by_parent.get(&parent));
        Some(if !group.unreadable.is_empty() {
            format!("it cannot be read: {}", group.unreadable)
        } else if let Err(why) = bounds {
            format!("its bounds are invalid: {why}")
        } else if metadata.is_deleting() {
            "it is being deleted".into()
        } else if self.sightings.is_elsewhere(group) {
            format!(
                "no Node of its Cluster {} was ever seen here, though its Machines have them",
                group.cluster
            )
        } else if let Some(key) = group.pause() {
            format!("it is annotated {key}")
        } else if group.api.pause_key().is_some()
            && self.clusters.get(&key(&metadata.namespace, &group.cluster)) == Some(&true)
        {
            format!("its Cluster {} is paused", group.cluster)
        } else if let Some(set) = sets
            .iter()
            .find(|set| set.is_active && set.pause().is_some())
        {
            format!("its MachineSet {} is paused", set.metadata.name)
        } else if let Some(set) = sets.iter().find(|set| !set.unreadable.is_empty()) {
            format!(
                "its MachineSet {} cannot be read: {}",
                set.metadata.name, set.unreadable
            )
        } else if let Some(api) = [obeyed, wanted].into_iter().find(is_elsewhere) {
            format!(
                "its authoritativeAPI is {}, and Cluster API has not taken it over",
                brief(api, 40)
            )
        } else if group.kind == GroupKind::Pool
            && metadata
                .annotation(&managed_by)
                .is_some_and(|by| by != "false")
        {
            format!("it is annotated {managed_by}")
        } else {
            let unreadable = machines.find(|id| {
                self.machines
                    .get(*id)
                    .is_some_and(|machine| machine.is_unreadable)
            })?;
            format!("its Machine {unreadable} cannot be read")
        })
    }

    /// Of several, the one that OpenShift's operator let claim the group, else the oldest.
    fn autoscaler_of(&self, group: &GroupRecord) -> Option<(&String, &MachineAutoscaler)> {
        [group]
            .into_iter()
            .chain(self.twin(group))
            .find_map(|target| {
                let claimed = target.metadata.annotation(CLAIMED_BY);
                self.autoscalers_by_target
                    .get(&target.id())
                    .filter_map(|key| self.autoscalers.get_key_value(key))
                    .filter(|(_, x)| x.target_api.is_empty() || *x.target_api == *target.api.group)
                    .min_by_key(|(key, x)| (claimed != Some(key.as_str()), x.created_ms))
            })
    }

    pub(super) fn autoscaler_fault(&self, key: &str, settings: &Settings) -> Option<String> {
        let autoscaler = self.autoscalers.get(key)?;
        if let Err(why) = &autoscaler.bounds {
            return Some(why.clone());
        }
        let Some(target) = &autoscaler.target else {
            return Some(
                "spec.scaleTargetRef.kind: is not a kind of group, such as MachineSet".into(),
            );
        };
        let api = &autoscaler.target_api;
        let why = match self.groups.get(target) {
            // It is the management cluster's own.
            None if !api.is_empty()
                && Api::all(settings).iter().all(|known| *known.group != **api) =>
            {
                return None;
            }
            None => "does not exist".into(),
            Some(group) if group.parent.is_some() => "belongs to a MachineDeployment".into(),
            Some(group) => match self.autoscaler_of(group) {
                Some((first, _)) if first == key => return None,
                Some((first, _)) => format!("already has MachineAutoscaler {first}"),
                None => format!("is not of API group {api}"),
            },
        };
        Some(format!(
            "spec.scaleTargetRef: {target} {why}, so these bounds are not used"
        ))
    }
}

fn template(
    group: &GroupRecord,
    infrastructure: Infrastructure,
    settings: &Settings,
    faults: &mut Vec<String>,
) -> (NodeTemplate, Option<ImpliedNode>, u64) {
    let seed = group.template_hash ^ infrastructure.hash.rotate_left(1);
    let implied = implied_node(group, &infrastructure);
    let template = node_template(group, infrastructure, &settings.default_arch, faults);
    // On Cluster API, annotations are how an edit of labels or taints shows.
    let marks = NodeTemplate {
        labels: template.labels.clone(),
        taints: template.taints.clone(),
        ..NodeTemplate::default()
    };
    (
        template,
        implied,
        xxh3_64_with_seed(&marks.encode_to_vec(), seed),
    )
}
