//! Works out from manifests what a group's new machines would be.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::platform::{self, DISK, OS, TYPE};
use crate::{
    Kind, Object, Shape, View,
    manifest::CAPACITY,
    object::{entries, items, merged, text},
    resources::{self, GIB, GPU, UNIT},
};

const BOOT: Duration = Duration::from_secs(180);
const SHUTDOWN: Duration = Duration::from_secs(30);
/// Of one driver on one node, which is the most that a ResourceSlice holds.
pub(super) const MAX_DEVICES: usize = 128;

/// The newest node of each group that has one from its present template, with what that group states.
pub struct Models<'a>(BTreeMap<&'a str, (&'a Object, Shape)>);

impl<'a> Models<'a> {
    pub fn new(view: View<'a>) -> Self {
        let mut models = BTreeMap::new();
        let rank = |node: &'a Object| (node.is_ready(), node.created());
        for machine in view.all_machines() {
            if let (Some(group), Some(node)) = (view.group_of(machine), view.node_of(machine))
                && !is_outdated(view, machine, group)
            {
                let model = models.entry(group.name());
                let (best, _) = model.or_insert_with(|| (node, stated(view, group)));
                if rank(node) >= rank(best) {
                    *best = node;
                }
            }
        }
        Self(models)
    }

    /// The node of a group with the same instance type, or else with the same stated size.
    fn twin(&self, shape: &Shape) -> Option<&(&'a Object, Shape)> {
        let size = |shape: &Shape| ["cpu", "memory"].map(|name| shape.amount(name));
        self.0.values().find(|(node, other)| {
            let kind =
                (node.labels()[TYPE].as_str()).or(other.labels.get(TYPE).map(String::as_str));
            other.labels.get(OS) == shape.labels.get(OS)
                && match (kind, shape.labels.get(TYPE)) {
                    (Some(theirs), Some(own)) => theirs.eq_ignore_ascii_case(own),
                    _ => size(shape) == size(other) && !size(shape).contains(&0),
                }
        })
    }
}

fn is_outdated(view: View<'_>, machine: &Object, group: &Object) -> bool {
    let wanted = &group["spec"]["template"]["spec"];
    let [old, new] =
        [&machine["spec"], wanted].map(|x| platform::identity(&x["providerSpec"]["value"]));
    let template = |spec: &Value| {
        spec["infrastructureRef"]["name"]
            .as_str()
            .map(str::to_owned)
    };
    let built_from = view
        .set_of(machine)
        .and_then(|set| template(&set["spec"]["template"]["spec"]));
    old.iter()
        .any(|(key, value)| new.get(key).is_some_and(|x| x != value))
        || built_from.is_some_and(|name| template(wanted).is_some_and(|x| x != name))
}

/// A member's Node tells most, then what the group states, then the nodes of other groups.
/// CPU and memory are left out if nothing tells.
pub fn infer(view: View<'_>, group: &Object, models: &Models<'_>) -> Shape {
    let mut shape = stated(view, group);
    let is_sized = shape.amount("cpu") > 0 && shape.amount("memory") > 0;
    let any_member = || {
        let members = view.members(group.name()).into_iter();
        members
            .filter(|_| !is_sized)
            .find_map(|machine| view.node_of(machine))
    };
    if let Some(node) = models.0.get(group.name()).map(|x| x.0).or_else(any_member) {
        take_resources(&mut shape, node, |_| true);
        shape.labels.extend(labels(node.labels()));
        take_devices_and_features(&mut shape, view, node);
        return shape;
    }
    let live: Vec<&Object> = models.0.values().map(|(node, _)| *node).collect();
    if let Some((node, other)) = models.twin(&shape) {
        let own = shape.clone();
        let is_same_type = own.labels.contains_key(TYPE);
        take_resources(&mut shape, node, |name| match name {
            "cpu" | "memory" => true,
            "pods" | DISK => own.amount(name) == other.amount(name),
            _ => is_same_type && own.amount(name) == other.amount(name),
        });
        if is_same_type {
            take_devices_and_features(&mut shape, view, node);
        }
        let arch = labels(node.labels()).find(|(key, _)| key == "kubernetes.io/arch");
        if let Some((key, value)) = arch.filter(|_| is_same_type) {
            shape.labels.entry(key).or_insert(value);
        }
    }
    let disk = |node: &&Object| resources::quantity(&node["status"]["capacity"][DISK]);
    let smallest = live
        .iter()
        .copied()
        .filter(|x| disk(x).is_some())
        .min_by_key(disk);
    if let Some(node) = smallest.filter(|_| shape.amount(DISK) == 0) {
        take_resources(&mut shape, node, |name| name == DISK);
    }
    platform::complete(&mut shape.labels, &live, &Vec::from_iter(view.nodes()));
    shape
}

fn labels(map: &Value) -> impl Iterator<Item = (String, String)> {
    entries(map).map(|(key, value)| (key.clone(), text(value).into()))
}

fn take_devices_and_features(shape: &mut Shape, view: View<'_>, node: &Object) {
    let mut devices: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    let mut counters = devices.clone();
    let slices = view.objects.all(&Kind::SLICE).map(|slice| &slice["spec"]);
    for spec in slices.filter(|spec| spec["nodeName"] == node.name()) {
        let sets = items(&spec["sharedCounters"]).iter().cloned();
        counters
            .entry(text(&spec["driver"]).into())
            .or_default()
            .extend(sets);
        let own = devices.entry(text(&spec["driver"]).into()).or_default();
        for device in items(&spec["devices"]) {
            own.push(merged(
                device.clone(),
                &json!({"name": format!("device-{}", own.len()), "taints": null}),
            ));
        }
    }
    shape.devices.extend(devices);
    shape
        .counters
        .extend(counters.into_iter().filter(|(_, sets)| !sets.is_empty()));
    shape.features = (items(&node["status"]["declaredFeatures"]).iter())
        .map(|x| text(x).into())
        .collect();
}

fn take_resources(shape: &mut Shape, node: &Object, is_taken: impl Fn(&str) -> bool) {
    let allocatable = resources::amounts(&node["status"]["allocatable"]);
    for (name, whole) in resources::amounts(&node["status"]["capacity"]) {
        if is_taken(&name) {
            let free = allocatable.get(&name).unwrap_or(&whole);
            shape.reserved.insert(name.clone(), whole - free);
            shape.capacity.insert(name, whole);
        }
    }
}

/// The annotations tell most, then the infrastructure template, then the provider's settings.
fn stated(view: View<'_>, group: &Object) -> Shape {
    let mut shape = Shape {
        boot: BOOT,
        shutdown: SHUTDOWN,
        ..Shape::default()
    };
    shape.capacity.retain(|name, _| name == "pods");
    let template = &group["spec"]["template"];
    let (machine, reference) = (&template["spec"], &template["spec"]["infrastructureRef"]);
    let kinds = view.objects.kinds();
    let infrastructure = kinds
        .filter(|kind| reference["kind"] == *kind.name)
        .find_map(|kind| {
            view.objects
                .get(kind, group.namespace(), text(&reference["name"]))
        });
    shape.taints = items(&machine["taints"]).to_vec();
    let settings = infrastructure.map_or(&machine["providerSpec"]["value"], |x| {
        &x["spec"]["template"]["spec"]
    });
    platform::apply(group, settings, &mut shape);
    let disk = shape.amount(DISK);
    if let Some(status) = infrastructure.map(|template| &template["status"]) {
        shape
            .capacity
            .extend(resources::amounts(&status["capacity"]));
        for (key, field) in [
            (OS, "operatingSystem"),
            ("kubernetes.io/arch", "architecture"),
        ] {
            let value = status["nodeInfo"][field].as_str();
            shape.labels.extend(value.map(|x| (key.into(), x.into())));
        }
    }
    if view.flavor.is_cluster_api() {
        let own = labels(&template["metadata"]["labels"]);
        shape
            .labels
            .extend(own.filter(|(key, _)| reaches_node(key)));
    }
    shape.labels.extend(labels(&machine["metadata"]["labels"]));
    read_annotations(group, &mut shape);
    // The kubelet keeps a tenth of a disk free, which an annotation has allowed for.
    if disk > 0 && disk == shape.amount(DISK) {
        shape.reserved.insert(DISK.into(), disk / 10);
    }
    shape
}

/// Whether Cluster API copies a Machine's label to its Node.
fn reaches_node(key: &str) -> bool {
    let domain = format!(".{}", key.split('/').next().unwrap_or_default());
    domain == ".node-role.kubernetes.io"
        || domain.ends_with(".node-restriction.kubernetes.io")
        || domain.ends_with(".node.cluster.x-k8s.io")
}

fn read_annotations(group: &Object, shape: &mut Shape) {
    let declared = |name: &str| group.annotation(&format!("{CAPACITY}/{name}"));
    let gpu = declared("gpu-type")
        .filter(|name| !name.is_empty())
        .unwrap_or(GPU);
    for (resource, name, legacy, legacy_unit) in [
        ("cpu", "cpu", "vCPU", 1),
        ("memory", "memory", "memoryMb", GIB / 1000 / 1024),
        ("pods", "maxPods", "maxPods", 1),
        ("ephemeral-storage", "ephemeral-disk", "", 1),
        (gpu, "gpu-count", "GPU", 1),
    ] {
        let old = group
            .annotation(&format!("machine.openshift.io/{legacy}"))
            .and_then(resources::parse);
        let amount = declared(name)
            .and_then(resources::parse)
            .or(old.map(|amount| amount * legacy_unit));
        shape.capacity.extend(
            amount
                .filter(|amount| *amount > 0)
                .map(|amount| (resource.to_owned(), amount)),
        );
    }
    if let Some(driver) = declared("dra-driver").filter(|name| !name.is_empty()) {
        let count = shape.capacity.remove(gpu).unwrap_or(0) / UNIT;
        let device = |index| json!({"name": format!("gpu-{index}"), "attributes": {"type": {"string": "gpu"}}});
        (shape.devices).insert(
            driver.into(),
            (0..count.min(MAX_DEVICES as i128)).map(device).collect(),
        );
    }
    let list = |name| declared(name).unwrap_or_default().split(',');
    shape.labels.extend(
        list("labels")
            .filter_map(|label| label.split_once('='))
            .map(|(key, value)| (key.into(), value.into())),
    );
    for (pair, effect) in list("taints").filter_map(|taint| taint.split_once(':')) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        shape
            .taints
            .retain(|taint| taint["key"] != key || taint["effect"] != effect);
        shape
            .taints
            .push(json!({"key": key, "value": value, "effect": effect}));
    }
}
