//! Works out from manifests what a group's new machines would be.

use std::time::Duration;

use serde_json::json;

use crate::{
    Object, Shape, View,
    manifest::CAPACITY,
    object::{entries, items, text},
    resources::{self, GIB, GPU},
};

const BOOT: Duration = Duration::from_secs(180);
const SHUTDOWN: Duration = Duration::from_secs(30);

/// A member's Node tells most, then the annotations, then the infrastructure template.
/// CPU and memory are left out if nothing tells.
pub fn infer(view: View<'_>, group: &Object) -> Shape {
    let mut shape = Shape {
        boot: BOOT,
        shutdown: SHUTDOWN,
        ..Shape::default()
    };
    shape.capacity.retain(|name, _| name == "pods");
    let machine = &group["spec"]["template"]["spec"];
    let reference = &machine["infrastructureRef"];
    let template_kinds = view
        .objects
        .kinds()
        .filter(|kind| reference["kind"] == *kind.name);
    for template in template_kinds.filter_map(|kind| {
        view.objects
            .get(kind, group.namespace(), text(&reference["name"]))
    }) {
        shape
            .capacity
            .extend(resources::amounts(&template["status"]["capacity"]));
    }
    shape.taints = items(&machine["taints"]).to_vec();
    shape.labels.extend(
        entries(&machine["metadata"]["labels"])
            .map(|(key, value)| (key.clone(), text(value).into())),
    );
    read_annotations(group, &mut shape);
    let nodes = view
        .members(group.name())
        .into_iter()
        .filter_map(|machine| view.node_of(machine));
    if let Some(node) = nodes.max_by_key(|node| (node.is_ready(), node.created())) {
        let allocatable = resources::amounts(&node["status"]["allocatable"]);
        shape
            .capacity
            .extend(resources::amounts(&node["status"]["capacity"]));
        let reserve = |(name, free): (String, i128)| (name.clone(), shape.amount(&name) - free);
        shape.reserved = allocatable.into_iter().map(reserve).collect();
        shape
            .labels
            .extend(entries(node.labels()).map(|(key, value)| (key.clone(), text(value).into())));
    }
    shape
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
