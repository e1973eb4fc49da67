//! Joins API objects into the snapshot, with work in proportion to each change. It does no I/O.

mod buffers;
mod daemons;
mod departures;
mod devices;
mod fleet;
mod index;
mod local_volumes;
mod pods;
mod policy;
mod pools;
mod ration;
mod requests;
mod rule_room;
mod singles;
mod store;
mod unreadable;
mod version;
mod volumes;
mod waits;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use plimsoll_proto::rules::is_ready;
use plimsoll_proto::v1::{Namespace, Node};
use serde::Deserialize;

use crate::convert::autoscalers::machine_autoscaler;
use crate::convert::node::{NodeSpec, NodeStatus};
use crate::convert::prices::Prices;
use crate::convert::{
    budget, buffer, controller, device_claim, device_rule, device_slice, group, machine, node, pod,
    prices, priorities, quota, request, scaling_policy, storage, storage_pool, template, workload,
};
use crate::decode::{Head, Object, Raw, salvage};
use crate::kinds::apis::Api;
use crate::kinds::feeds::{Feed, Served};
use crate::kinds::spec::{ControllerKind, Kind, Source, surges};
use crate::settings::Settings;
use index::replace;
use pods::ControllerState;
use store::Store;

pub(crate) struct Model {
    pub store: Store,
    settings: Settings,
    apis: Vec<Api>,
    pods: pods::Pods,
    daemons: daemons::Daemons,
    buffers: buffers::Buffers,
    singles: singles::Singles,
    workloads: workloads::Workloads,
    local_volumes: local_volumes::LocalVolumes,
    requests: requests::Requests,
    fleet: fleet::Fleet,
    policy: policy::PolicySources,
    policy_dirty: bool,
    volume_limits: BTreeMap<String, BTreeMap<String, i32>>,
    /// The kind and key of each object that stands in the snapshot as a problem.
    unreadable: BTreeSet<(Kind, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SmallSpec {
    paused: bool,
}

// A new kind must be given a place in each match.
#[deny(clippy::wildcard_enum_match_arm)]
impl Model {
    pub(crate) fn new(settings: Settings) -> Self {
        let mut pods = pods::Pods::default();
        pods.serves_requests = settings.policy.serves_requests;
        Self {
            store: Store::default(),
            apis: Api::all(&settings),
            settings,
            pods,
            requests: Default::default(),
            daemons: Default::default(),
            buffers: Default::default(),
            singles: Default::default(),
            workloads: Default::default(),
            local_volumes: Default::default(),
            fleet: fleet::Fleet::new(),
            policy: Default::default(),
            policy_dirty: true,
            volume_limits: BTreeMap::new(),
            unreadable: BTreeSet::new(),
        }
    }

    /// Takes every controller of this kind to exist.
    pub(crate) fn assume_controllers(&mut self, kind: ControllerKind) {
        self.pods.unlisted.insert(kind);
    }

    /// Takes the place of the prices in the settings.
    pub(crate) fn set_prices(&mut self, prices: Prices) {
        self.settings.policy.prices = prices;
        self.policy_dirty = true;
    }

    pub(crate) fn note_served(&mut self, served: &Served) {
        self.pods.devices.is_too_old = served.has_only_beta_devices();
    }

    pub(crate) fn template_kinds(&self) -> &BTreeSet<Kind> {
        &self.fleet.template_kinds
    }

    /// Adds or replaces an object. The head spares the caller a second reading.
    pub(crate) fn put(&mut self, feed: &Feed, raw: Raw) -> Head {
        // Pods and nodes are most of the input, so each is read only once.
        let head = if feed.source == Source::Pods
            && let Ok(mut object) = raw.decode::<Object<_, _>>()
        {
            let head = object.metadata.take_head();
            // First, since a pod that is declined has a problem of the same id.
            self.clear_unreadable(feed, &head.key);
            self.pods.set(&head.key, pod::pod(object), &mut self.store);
            return head;
        } else if feed.source == Source::Nodes
            && let Ok(mut object) = raw.decode::<Object<_, _>>()
        {
            let head = object.metadata.take_head();
            self.set_node(&head.key, Some(object));
            head
        } else {
            let head = raw.head();
            if let Err(why) = self.set(&feed.source, &head.key, Some(raw)) {
                self.put_unreadable(feed, &head.key, raw, why);
                return head;
            }
            head
        };
        self.clear_unreadable(feed, &head.key);
        head
    }

    pub(crate) fn remove(&mut self, feed: &Feed, key: &str) {
        self.forget(&feed.source, key);
        self.clear_unreadable(feed, key);
    }

    /// Removes the feed's objects that a new list does not have.
    pub(crate) fn retain(&mut self, feed: &Feed, is_listed: impl Fn(&str) -> bool) {
        for key in self.keys(feed, |key| !is_listed(key)) {
            self.remove(feed, &key);
        }
    }

    pub(crate) fn is_empty(&self, feed: &Feed) -> bool {
        self.keys(feed, |_| true).is_empty()
    }

    /// Works out what follows from the objects that were put and removed. Only then is the snapshot whole.
    pub(crate) fn settle(&mut self) {
        if take(&mut self.policy_dirty) {
            self.policy.settle(&self.settings, &mut self.store);
        }
        let mut devices = self.pods.devices.settle(&mut self.store);
        for name in &devices.nodes {
            self.store_node(name, self.store.cluster().nodes().get(name).cloned());
        }
        if devices.declared {
            self.fleet.note_declared_devices(&self.store);
        }
        if devices.future_pods {
            self.note_future_pods();
        }
        let selectors = &mut self.pods.devices.selectors;
        self.fleet
            .settle(&self.settings, selectors, &mut self.store);
        self.pods.settle(&mut devices, &mut self.store);
        for key in self.pods.volumes.take_dirty_templates() {
            self.buffers.note(&key, true);
            self.requests.note_template(&key);
        }
        self.workloads.settle(&mut self.store);
        (self.local_volumes).settle(&mut self.pods.volumes, &mut self.store);
        self.daemons.settle(&self.pods, &mut self.store);
        self.buffers
            .settle(&mut self.pods, &self.daemons, &mut self.store);
        self.singles
            .settle(&self.pods.volumes, &self.buffers.quotas, &mut self.store);
        let templates = self.buffers.workloads.get(buffers::POD_TEMPLATE);
        self.requests.settle(&mut self.store, |key, store| {
            let template = templates?.get(key)?;
            let pod = buffers::pod_of(template, &self.pods, &self.daemons, store);
            Some((pod, template.topology.clone()))
        });
        self.settle_storage();
    }

    fn note_future_pods(&mut self) {
        self.buffers.note_all();
        self.requests.note_all();
    }

    /// Stores again the nodes whose storage may have changed.
    fn settle_storage(&mut self) {
        let pools = &mut self.pods.volumes.pools;
        let dirty = take(&mut pools.dirty);
        if dirty.is_empty() {
            return;
        }
        let has_changed = |node: &&Node| {
            let mut named = dirty.iter();
            named.any(|(key, values)| node.labels.get(key).is_some_and(|x| values.contains(x)))
                && pools.own_room(node) != node.storage
        };
        let nodes = self.store.cluster().nodes().values();
        for node in Vec::from_iter(nodes.filter(has_changed).cloned()) {
            self.store_node(&node.name.clone(), Some(node));
        }
    }

    fn forget(&mut self, source: &Source, key: &str) {
        // Only reading an object can fail.
        let _ = self.set(source, key, None);
    }

    /// `None` removes the object.
    fn set(&mut self, source: &Source, key: &str, raw: Option<Raw>) -> Result<(), String> {
        let (store, volumes) = (&mut self.store, &mut self.pods.volumes);
        let policy = &self.settings.policy;
        match source {
            Source::Buffers if !source.is_heeded(policy) => {
                return ignore(
                    raw,
                    "--capacity-buffer-controller-enabled and --capacity-buffer-pod-injection-enabled",
                );
            }
            Source::Quotas if !source.is_heeded(policy) => {
                return ignore(raw, "--capacity-quotas-enabled");
            }
            Source::ProvisioningRequests if !source.is_heeded(policy) => {
                return ignore(raw, "--enable-provisioning-requests");
            }
            Source::Pods => self.pods.set(key, read(raw, pod::pod)?.flatten(), store),
            Source::Nodes => self.set_node(key, read(raw, |object| object)?),
            Source::Namespaces => {
                let namespace = |x: Object| Namespace {
                    name: x.metadata.name,
                    labels: x.metadata.labels,
                };
                store.set(key, read(raw, namespace)?);
            }
            Source::Budgets => store.set(key, read(raw, budget::budget)?),
            Source::Controllers(kind) => {
                if policy.controls_buffers && *kind != ControllerKind::DaemonSet {
                    let workload = raw.and_then(|raw| workload::workload(raw).ok());
                    self.buffers.set_workload(source.spec().kind, key, workload);
                }
                self.set_controller(*kind, key, raw)?
            }
            Source::Claims => {
                volumes.set_claim(key, read(raw, storage::claim)?);
                self.singles.note_claim(key);
            }
            Source::Volumes => volumes.set_volume(key, read(raw, storage::volume)?),
            Source::StorageClasses => volumes.set_class(key, read(raw, storage::class)?),
            Source::CsiDrivers => {
                volumes.set_driver(key, read(raw, storage_pool::reports_capacity)?)
            }
            Source::StoragePools => volumes.set_pool(key, read(raw, storage_pool::pool)?),
            Source::PriorityClasses => {
                self.daemons.set_class(key, read(raw, |class| class)?);
                self.note_future_pods();
            }
            Source::CsiNodes => {
                replace(
                    &mut self.volume_limits,
                    key,
                    read(raw, storage::volume_limits)?,
                );
                self.store_node(key, self.store.cluster().nodes().get(key).cloned());
            }
            Source::Priorities => {
                let rules = read(raw, priorities::priorities)?.transpose()?;
                self.policy_dirty |= replace(&mut self.policy.priorities, key, rules).is_some();
            }
            Source::Prices => {
                let table = read(raw, prices::in_config_map)?.transpose()?;
                self.policy_dirty |= replace(&mut self.policy.prices, key, table).is_some();
            }
            Source::Infrastructures => {
                let platform = raw.map(|raw| salvage(&raw.value(), "/status/platformStatus/type"));
                self.policy_dirty |= replace(&mut self.policy.platforms, key, platform).is_some();
            }
            Source::Schedulers => {
                let profile = raw.map(|raw| salvage(&raw.value(), "/spec/profile"));
                self.policy_dirty |= replace(&mut self.policy.profiles, key, profile).is_some();
            }
            Source::ClusterAutoscalers => {
                self.policy
                    .set_autoscaler(key, raw, &self.settings, store)?;
                self.policy_dirty = true;
            }
            Source::MachineAutoscalers => {
                self.fleet.set_autoscaler(key, raw.map(machine_autoscaler))
            }
            Source::Machines(api) => self.fleet.set_machine(
                api,
                key,
                raw.map(|raw| machine::machine(raw, api)).transpose()?,
            ),
            Source::Groups(api, kind) => self.fleet.set_group(
                api,
                &kind.id(key),
                raw.map(|raw| group::group(raw, api, *kind)),
            ),
            Source::Clusters(api) => {
                let is_paused = |x: Object<SmallSpec>| {
                    x.spec.paused
                        || api
                            .pause_key()
                            .is_some_and(|key| x.metadata.annotations.contains_key(&key))
                };
                self.fleet.set_cluster(key, read(raw, is_paused)?);
            }
            Source::Templates(kind) => {
                self.fleet
                    .set_template(kind, key, raw.map(template::infrastructure).transpose()?)
            }
            Source::ScalingPolicies => self
                .fleet
                .set_policy(key, raw.map(|raw| scaling_policy::scaling_policy(key, raw))),
            Source::Quotas => {
                let quota = raw.map(|raw| quota::capacity_quota(key, raw));
                let fault = quota.as_ref().filter(|x| !x.invalid.is_empty());
                let fault = fault.map(|x| {
                    format!(
                        "{}, so the groups that it may select do not grow",
                        x.invalid
                    )
                });
                store.set_problem(&format!("CapacityQuota/{key}"), fault);
                store.set(key, quota);
            }
            Source::Buffers => self.buffers.set(
                key,
                raw.and_then(|raw| buffer::buffer(raw, policy.controls_buffers)),
            ),
            Source::ResourceQuotas => {
                self.buffers.set_quota(key, raw.map(quota::resource_quota));
                self.singles.note_quota(key);
            }
            Source::PodAutoscalers => {
                let deployment = read(raw, workload::scaled_deployment)?.flatten();
                self.singles.set_scaler(key, deployment);
            }
            Source::PodTemplates => {
                let template = raw.map(workload::workload).transpose()?;
                volumes.set_template(key, template.as_ref());
                self.buffers
                    .set_workload(buffers::POD_TEMPLATE, key, template);
                self.requests.note_template(key);
            }
            Source::Deployments => {
                let workload = raw
                    .filter(|_| policy.controls_buffers)
                    .map(workload::workload);
                self.buffers
                    .set_workload(source.spec().kind, key, workload.transpose()?);
                let single = raw.filter(|_| surges(policy)).map(workload::single_replica);
                self.singles.set(key, single.transpose()?.flatten());
            }
            Source::ProvisioningRequests => {
                self.pods
                    .set_request(key, raw.is_some_and(|x| !request::has_ended(&x.value())));
                let read = |raw| request::request(key, raw, &policy.request_processor);
                self.requests.set(key, raw.map(read).transpose()?.flatten());
            }
            Source::DeviceClasses => self
                .pods
                .devices
                .set_class(key, read(raw, device_claim::class)?),
            Source::DeviceSlices => self
                .pods
                .devices
                .inventory
                .set_slice(key, read(raw, device_slice::slice)?),
            Source::DeviceClaims => {
                self.pods
                    .devices
                    .set_claim(key, raw.map(device_claim::claim).transpose()?);
                (self.pods.devices.unreadable).remove(&("ResourceClaim", key.into()));
            }
            Source::DeviceTaintRules => {
                (self.pods.devices).set_rule(key, read(raw, device_rule::rule)?.transpose()?);
                (self.pods.devices.unreadable).remove(&("DeviceTaintRule", key.into()));
            }
            Source::DeviceTemplates => self
                .pods
                .devices
                .set_template(key, read(raw, device_claim::template)?),
        }
        Ok(())
    }

    fn set_controller(
        &mut self,
        kind: ControllerKind,
        key: &str,
        raw: Option<Raw>,
    ) -> Result<(), String> {
        let (mut state, id) = (ControllerState::default(), (kind, key.to_owned()));
        if kind == ControllerKind::DaemonSet {
            self.daemons.set(key, read(raw, pod::daemon_set)?);
        } else {
            let mut record = read(raw, |x| controller::controller(kind, x))?.transpose()?;
            if let Some(record) = &mut record {
                state = ControllerState::new(kind, record, &self.settings.policy);
            }
            self.workloads.set(&id, record);
        }
        self.pods.set_controller(id, raw.map(|_| state));
        Ok(())
    }

    fn set_node(&mut self, name: &str, object: Option<Object<NodeSpec, NodeStatus>>) {
        if let Some(object) = &object {
            self.note_version(&object.status.node_info.kubelet_version);
        }
        let (mut node, origin) = object.map(|object| node::node(object, &self.apis)).unzip();
        let cluster = self.store.cluster();
        // A node's conditions do not tell whether it was Ready before.
        if let Some(new) = node.as_mut().filter(|new| !new.ready)
            && let Some(old) = cluster.nodes().get(name).filter(|old| old.uid == new.uid)
        {
            new.broke_down |= old.broke_down || is_ready(cluster.health_policy(), old);
        }
        self.fleet.set_origin(name, origin);
        (self.local_volumes).note_node(name, node.as_ref(), self.store.cluster());
        self.store_node(name, node);
    }

    /// Frees the room that the first lists have left unused.
    pub(crate) fn compact(&mut self) {
        self.fleet.compact();
        self.store.compact();
    }

    fn store_node(&mut self, name: &str, node: Option<Node>) {
        let volume_limits = self.volume_limits.get(name).cloned().unwrap_or_default();
        self.store.set_node(
            name,
            node.map(|mut node| {
                self.pods.devices.equip(&mut node);
                Node {
                    volume_limits,
                    storage: self.pods.volumes.pools.own_room(&node),
                    ..node
                }
            }),
        );
    }

    fn keys(&self, feed: &Feed, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<String> {
        fn of<T>(map: &BTreeMap<String, T>) -> Box<dyn Iterator<Item = &str> + '_> {
            Box::new(map.keys().map(String::as_str))
        }
        let (cluster, fleet, volumes) = (self.store.cluster(), &self.fleet, &self.pods.volumes);
        let workloads = || {
            self.buffers
                .workloads
                .get(&feed.resource.kind)
                .into_iter()
                .flat_map(of)
        };
        let held: Box<dyn Iterator<Item = &str>> = match &feed.source {
            Source::Pods => Box::new(cluster.pods().map(|pod| pod.id.as_str())),
            Source::Nodes => of(cluster.nodes()),
            Source::Namespaces => of(cluster.namespaces()),
            Source::Budgets => of(cluster.budgets()),
            Source::Controllers(kind) => Box::new(
                self.pods
                    .controllers
                    .keys()
                    .filter(move |x| x.0 == *kind)
                    .map(|x| x.1.as_str()),
            ),
            Source::Claims => of(&volumes.claims),
            Source::Volumes => of(&volumes.volumes),
            Source::StorageClasses => of(&volumes.classes),
            Source::CsiDrivers => of(&volumes.pools.drivers),
            Source::StoragePools => of(&volumes.pools.all),
            Source::PriorityClasses => of(&self.daemons.classes),
            Source::CsiNodes => of(&self.volume_limits),
            Source::Priorities => of(&self.policy.priorities),
            Source::Prices => of(&self.policy.prices),
            Source::Infrastructures => of(&self.policy.platforms),
            Source::Schedulers => of(&self.policy.profiles),
            Source::DeviceTaintRules => of(&self.pods.devices.inventory.rules),
            Source::ClusterAutoscalers => of(&self.policy.autoscalers),
            Source::MachineAutoscalers => of(&fleet.autoscalers),
            Source::Machines(api) => Box::new(
                fleet
                    .machines
                    .iter()
                    .filter(|(_, x)| x.api.family() == api.family())
                    .map(|(id, _)| id.as_str()),
            ),
            Source::Groups(api, kind) => {
                let groups = fleet
                    .groups
                    .iter()
                    .filter(move |(_, x)| x.api.family() == api.family() && x.kind == *kind);
                Box::new(groups.filter_map(|(id, _)| Some(id.split_once('/')?.1)))
            }
            Source::Clusters(_) => of(&fleet.clusters),
            Source::ScalingPolicies => of(&fleet.policies),
            Source::Quotas => of(cluster.quotas()),
            Source::Buffers => of(&self.buffers.records),
            Source::ResourceQuotas => of(&self.buffers.quotas),
            Source::PodAutoscalers => of(&self.singles.scaled),
            Source::PodTemplates => Box::new(workloads()),
            Source::Deployments => Box::new(workloads().chain(of(&self.singles.records))),
            Source::ProvisioningRequests => {
                Box::new(self.pods.open_requests.iter().map(String::as_str))
            }
            Source::DeviceClasses => of(&self.pods.devices.classes),
            Source::DeviceSlices => of(&self.pods.devices.inventory.slices),
            Source::DeviceClaims => of(&self.pods.devices.claims),
            Source::DeviceTemplates => of(&self.pods.devices.templates),
            Source::Templates(kind) => Box::new(fleet.templates.get(kind).into_iter().flat_map(of)),
        };
        let name = feed.resource.name();
        let unreadable = self.unreadable.iter().filter(|(kind, _)| *kind == name);
        held.chain(unreadable.map(|(_, key)| key.as_str()))
            .filter(|key| feed.covers(key) && is_wanted(key))
            .map(Into::into)
            .collect()
    }
}

/// The problem of an object whose kind has no effect without these flags.
fn ignore(raw: Option<Raw>, flags: &str) -> Result<(), String> {
    raw.map_or(Ok(()), |_| {
        Err(format!(
            "kind: is heeded only with {flags}, so it is ignored"
        ))
    })
}

fn read<T: serde::de::DeserializeOwned, U>(
    raw: Option<Raw>,
    convert: impl FnOnce(T) -> U,
) -> Result<Option<U>, String> {
    Ok(raw.map(Raw::decode).transpose()?.map(convert))
}
