//! Random clusters: nodes, the pods on them, and the pods to be judged.

use plimsoll_sim::{Dice, Kind, manifest::object};
use serde_json::{Value, json};

use super::{
    pods,
    volumes::{self, DRIVERS, Storage},
};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONES: [&str; 3] = ["east", "west", "north"];
pub const NAMESPACES: [&str; 2] = ["red", "blue"];
pub const TAINT_KEYS: [&str; 2] = ["dedicated", "spot"];
pub const DEVICE: &str = "example.com/device";
pub const RUNTIME: &str = "sandbox";
pub const STORAGE_CLASS: Kind = Kind::of("storage.k8s.io/v1", "StorageClass");
pub const CSI_NODE: Kind = Kind::of("storage.k8s.io/v1", "CSINode");
const PROBES: u32 = 40;

/// What every cluster has.
pub fn fixtures() -> Vec<Value> {
    let mut objects = volumes::classes();
    for name in NAMESPACES {
        let mut namespace = object(&Kind::NAMESPACE, "", name);
        namespace["metadata"]["labels"] =
            json!({"team": name, "resource.kubernetes.io/admin-access": "true"});
        objects.push(namespace);
    }
    // A preemption would change the cluster under the other probes.
    for (name, value) in [("expendable", -100), ("normal", 0), ("high", 1000)] {
        let mut class = object(&Kind::PRIORITY_CLASS, "", name);
        class["value"] = value.into();
        class["preemptionPolicy"] = "Never".into();
        objects.push(class);
    }
    objects
}

pub fn runtime_class() -> Value {
    let overhead = json!({"podFixed": {"cpu": "250m", "memory": "512Mi"}});
    json!({"metadata": {"name": RUNTIME}, "handler": RUNTIME, "overhead": overhead})
}

/// Manifests with their status. The pods to be judged are named `probe-N`.
pub fn draw(seed: u64) -> Vec<Value> {
    let dice = &mut Dice::new(seed);
    let nodes: Vec<_> = (0..dice.count(4..=8))
        .map(|index| format!("node-{index}"))
        .collect();
    let mut objects = Vec::new();
    for name in &nodes {
        objects.push(node(dice, name));
        objects.extend(dice.chance(85).then(|| attach_limits(dice, name)));
    }
    let has_priorities = dice.chance(50);
    let mut storage = Storage::default();
    let mut finish = |dice: &mut Dice, mut pod: Value, volume_chance| {
        if dice.chance(volume_chance) {
            storage.mount(dice, &mut pod, &nodes);
        }
        if has_priorities {
            pod["spec"]["priorityClassName"] = dice
                .pick(&["expendable", "normal", "normal", "high"])
                .into();
        }
        objects.push(pod);
    };
    for index in 0..dice.count(1..=3) * nodes.len() {
        let pod = bound(dice, &format!("resident-{index}"), &nodes);
        finish(dice, pod, 30);
    }
    for index in 0..if has_priorities { dice.count(1..=2) } else { 0 } {
        let mut pod = pods::resident(dice, &format!("nominated-{index}"));
        pod["status"] = json!({"nominatedNodeName": dice.pick(&nodes)});
        // The scheduler overlooks a nominated pod's anti-affinity unless some other term makes it
        // run that filter. The engine always honours it.
        pod["spec"]["affinity"] = Value::Null;
        finish(dice, pod, 0);
    }
    let mut gated = pods::resident(dice, "gated");
    gated["spec"]["schedulingGates"] = json!([{"name": "example.com/quota"}]);
    finish(dice, gated, 0);
    for index in 0..PROBES {
        let mut pod = pods::probe(dice, &format!("probe-{index}"), &nodes);
        // For an empty spread selector the scheduler counts nominated pods, though no bound ones.
        // The engine counts neither.
        let spreads = pod["spec"]["topologySpreadConstraints"].as_array_mut();
        if let Some(spreads) = spreads.filter(|_| has_priorities) {
            spreads.retain(|spread| spread["labelSelector"] != json!({}));
        }
        finish(dice, pod, 22);
    }
    objects.extend(storage.objects);
    objects
}

fn node(dice: &mut Dice, name: &str) -> Value {
    let mut labels = json!({HOST: name, "kubernetes.io/os": "linux"});
    for (key, chance, values) in [
        (ZONE, 90, &ZONES[..]),
        ("rack", 75, &["r1", "r2"]),
        ("disk", 60, &["ssd", "ssd", "hdd"]),
        ("generation", 85, &["1", "2", "3", "5", "new"]),
    ] {
        if dice.chance(chance) {
            labels[key] = dice.pick(values).into();
        }
    }
    let mut taints = Vec::new();
    for key in TAINT_KEYS {
        let effect = dice.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        let taint = json!({"key": key, "value": dice.pick(&["", "x", "y"]), "effect": effect});
        taints.extend(dice.chance(10).then_some(taint));
    }
    let mut size = json!({
        "cpu": dice.pick(&["4", "5500m", "8", "12"]),
        "memory": dice.pick(&["8Gi", "12G", "16Gi", "24Gi"]),
        "pods": dice.pick(&[2, 4, 110, 110, 110, 110, 110, 110, 110, 110]),
        "ephemeral-storage": dice.pick(&["10Gi", "20Gi"]),
    });
    for (resource, amount) in [(DEVICE, "2"), ("hugepages-2Mi", "1Gi")] {
        if dice.chance(60) {
            size[resource] = amount.into();
        }
    }
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints, "unschedulable": dice.chance(6)},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn attach_limits(dice: &mut Dice, node: &str) -> Value {
    let driver = |name| {
        let limit = dice.maybe(80, |dice| json!({"count": dice.count(1..=3)}));
        json!({"name": name, "nodeID": node, "allocatable": limit})
    };
    let mut limits = object(&CSI_NODE, "", node);
    limits["spec"] = json!({"drivers": DRIVERS.map(driver)});
    limits
}

/// A pod on a node: running, being resized, shutting down or finished.
fn bound(dice: &mut Dice, name: &str, nodes: &[String]) -> Value {
    let mut pod = pods::resident(dice, name);
    pod["spec"]["nodeName"] = dice.pick(nodes).into();
    pod["status"] = json!({"phase": dice.pick(&["Running", "Running", "Pending"])});
    match dice.count(0..=9) {
        0 => pod["status"]["phase"] = dice.pick(&["Succeeded", "Failed"]).into(),
        1 => pod["metadata"]["deletionGracePeriodSeconds"] = 3600.into(),
        2 | 3 => pod["status"] = resizing(dice),
        _ => {}
    }
    pod
}

/// The status of a pod whose main container does not have what its spec asks for.
fn resizing(dice: &mut Dice) -> Value {
    let actual = dice.pick(&[
        json!({"cpu": "2", "memory": "4Gi"}),
        json!({"cpu": "100m", "memory": "64Mi"}),
    ]);
    let container = json!({
        "name": "main", "image": "example/app", "imageID": "", "ready": true, "restartCount": 0,
        "state": {"running": {}}, "resources": {"requests": actual}, "allocatedResources": pods::requests(dice),
    });
    let conditions = dice.maybe(60, |dice| {
        json!([{"type": "PodResizePending", "status": "True", "reason": dice.pick(&["Deferred", "Infeasible"])}])
    });
    json!({"phase": "Running", "containerStatuses": [container], "conditions": conditions})
}
