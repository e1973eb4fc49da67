//! A large cluster on a real API server. No scheduler runs: pods are made bound, or marked unschedulable.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_sim::manifest::{self, Group, NAMESPACE, Workload};
use plimsoll_sim::{Api, Flavor, Kind, Object, Shape};
use serde_json::{Value, json};

pub const GROUPS: usize = 20;
const PODS_PER_NODE: usize = 30;
const PODS_PER_APP: usize = 100;

/// Whether a group's node at this place has a third of the usual pods, and so is unneeded.
pub fn is_light(place: usize) -> bool {
    place.is_multiple_of(10)
}

/// Nodes have 16 CPUs, of which pods take 12, or 4 on a light one.
pub async fn populate(api: &Api, nodes: usize) -> Result<()> {
    api.create(&manifest::object(&Kind::NAMESPACE, "", NAMESPACE))
        .await?;
    let mut groups = Vec::new();
    for index in 0..GROUPS {
        let group = Group::new(&format!("g{index}"), nodes / GROUPS).bounds(1, nodes + 1000);
        groups.push(api.create(&group.manifest(Flavor::MachineApi)).await?);
    }
    let mut apps = Vec::new();
    for index in 0..(nodes * PODS_PER_NODE).div_ceil(PODS_PER_APP) {
        apps.push(create_app(api, &format!("app{index}"), "400m", index % 5 == 0).await?);
    }
    in_parallel(nodes, async |index| {
        let name = format!("n{index}");
        create_node(api, &groups[index % GROUPS], &name).await?;
        let share = if is_light(index / GROUPS) { 3 } else { 1 };
        for slot in 0..PODS_PER_NODE / share {
            let app = &apps[(index * PODS_PER_NODE + slot) % apps.len()];
            create_pod(
                api,
                app,
                &format!("{name}-{slot}"),
                ("nodeName", json!(name)),
            )
            .await?;
        }
        Ok(())
    })
    .await
}

pub async fn in_parallel(count: usize, each: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    let results = stream::iter(0..count).map(|index| each(index));
    results.buffer_unordered(16).try_collect().await
}

pub async fn create_app(api: &Api, name: &str, cpu: &str, spreads: bool) -> Result<Object> {
    let mut app = Workload::new(name, PODS_PER_APP)
        .kind(Kind::REPLICA_SET)
        .cpu(cpu)
        .memory("512Mi");
    if spreads {
        app = app.spec(json!({"topologySpreadConstraints": [{
            "maxSkew": 2, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": name}},
        }]}));
    }
    Ok(api.create(&app.manifest()).await?)
}

/// `place` is the field of the spec that says where the pod goes.
pub async fn create_pod(api: &Api, app: &Object, name: &str, place: (&str, Value)) -> Result<()> {
    let (template, mut pod) = (
        &app["spec"]["template"],
        manifest::object(&Kind::POD, "default", name),
    );
    pod["metadata"]["labels"] = template["metadata"]["labels"].clone();
    pod["metadata"]["ownerReferences"] = app.as_owner();
    pod["spec"] = template["spec"].clone();
    pod["spec"][place.0] = place.1;
    api.create(&pod).await?;
    Ok(())
}

pub fn in_group(group: usize) -> (&'static str, Value) {
    ("nodeSelector", json!({"pool": format!("g{group}")}))
}

pub async fn mark_unschedulable(api: &Api, pod: &str) -> Result<()> {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let path = format!("{}/status", Kind::POD.path("default", pod));
    api.patch(&path, &json!({"status": {"conditions": [condition]}}))
        .await?;
    Ok(())
}

async fn create_node(api: &Api, group: &Object, name: &str) -> Result<()> {
    let mut machine = manifest::object(&Flavor::MachineApi.machine(), NAMESPACE, name);
    machine["metadata"]["labels"] = json!({"group": group.name()});
    machine["metadata"]["ownerReferences"] = group.as_owner();
    let machine = api.create(&machine).await?;
    api.update_status(
        &machine,
        json!({"phase": "Running", "nodeRef": {"kind": "Node", "name": name}}),
    )
    .await?;
    let node = api
        .create(&manifest::node(
            name,
            &Shape::new(16, 64).label("pool", group.name()),
        ))
        .await?;
    // Admission gives every new node the not-ready taint.
    api.update(&node, json!({"spec": {"taints": null}})).await?;
    Ok(())
}
