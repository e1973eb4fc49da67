//! Random clusters with DRA: devices, the claims that hold some, and pods whose claims are to be judged.
//!
//! No selector fails on a free device, since that gives an error and no verdict. And a cluster with counters
//! has no taint and no constraint: the scheduler forgets to give counters back when one of those turns a
//! device down, which is not modelled.

use plimsoll_sim::manifest::{self, object};
use plimsoll_sim::{Dice, Kind};
use serde_json::{Value, json};

use super::clusters::{DEVICE, ZONE, ZONES};
use super::oracle::TAINT_RULE;

pub const REFUSALS: [&str; 3] = [
    "cannot allocate all claims",
    "resourceclaim not available on the node",
    "device class missing does not exist",
];

const GPU: &str = "gpu.example.com";
const NIC: &str = "nic.example.com";
/// Only a GPU that no claim holds has this attribute.
const IS_IDLE: &str = "device.attributes['gpu.example.com'].idle";
const ROOT: &str = "resource.kubernetes.io/pcieRoot";
const PROBES: u32 = 40;

/// `$` is the attributes of the GPUs' domain. None fails on any device.
const SELECTORS: [&str; 12] = [
    "$.?model.orValue('') == 'h100'",
    "has($.model) && $.model in ['t4', 'a100']",
    "$.model.startsWith('a') || !has($.model)",
    "'model' in $ && $.model.matches('^[ah]1[0-9]+')",
    "cel.bind(gpu, $, has(gpu.numa) && gpu.numa + 1 > 1)",
    "'gpu.example.com' in device.capacity && device.capacity['gpu.example.com'].memory.compareTo(quantity('40Gi')) >= 0",
    "device.driver != 'gpu.example.com' || device.capacity['gpu.example.com'].memory.isLessThan(quantity('50G'))",
    "has($.firmware) && $.firmware.isGreaterThan(semver('1.2.3'))",
    "has($.firmware) && $.firmware.major() == 1 && $.ecc",
    "size(device.attributes['unknown.example.com']) == 0",
    "$.exists(name, name == 'ecc')",
    "device.driver == 'nic.example.com' ? true : $.model.upperAscii() != 'T4'",
];

pub fn draw(seed: u64) -> Vec<Value> {
    let dice = &mut Dice::new(seed);
    let mut objects = Vec::new();
    for (name, test) in [
        ("gpu", format!("device.driver == '{GPU}'")),
        ("nic", format!("device.driver == '{NIC}'")),
        ("any", "true".into()),
    ] {
        let mut class = object(&Kind::DEVICE_CLASS, "", name);
        class["spec"] = json!({"selectors": [{"cel": {"expression": test}}], "extendedResourceName": (name == "gpu").then_some(DEVICE)});
        objects.push(class);
    }
    let mut slices = Vec::new();
    for index in 0..dice.count(5..=8) {
        let (name, has_plugin) = (format!("node-{index}"), dice.chance(15));
        let mut node = manifest::node(
            &name,
            &plimsoll_sim::Shape::default().label(ZONE, dice.pick(&ZONES)),
        );
        node["spec"]["taints"] = json!([]);
        if has_plugin {
            node["status"]["capacity"][DEVICE] = 1.into();
            node["status"]["allocatable"][DEVICE] = 1.into();
        }
        objects.push(node);
        for (driver, chance) in [(GPU, 90), (NIC, 70)] {
            slices.extend(dice.chance(chance).then(|| slice(dice, &name, driver)));
        }
    }
    if dice.chance(50) {
        let mut fabric = slice(dice, "fabric", NIC);
        fabric["spec"]["nodeName"] = Value::Null;
        match dice.chance(70) {
            true => {
                fabric["spec"]["nodeSelector"] = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [ZONES[0]]}]}]})
            }
            false => fabric["spec"]["allNodes"] = true.into(),
        }
        slices.push(fabric);
    }
    let mut held = Vec::new();
    for slice in &mut slices {
        if dice.chance(50) {
            held.push(format!("held-{}", held.len()));
            objects.push(holder(dice, &held[held.len() - 1], &mut slice["spec"]));
        }
        if dice.chance(10) {
            objects.push(rule(dice, objects.len(), &slice["spec"]));
        }
        if dice.chance(20) {
            let mut outdated = self::slice(
                dice,
                slice["spec"]["pool"]["name"].as_str().unwrap(),
                slice["spec"]["driver"].as_str().unwrap(),
            );
            outdated["metadata"]["name"] = format!("outdated-{}", objects.len()).into();
            outdated["spec"]["pool"]["generation"] = 0.into();
            objects.extend(slice["spec"]["nodeName"].is_string().then_some(outdated));
        }
    }
    objects.extend(slices);
    // Where a device plugin serves the resource, the scheduler of 1.34 still takes DRA devices for it
    // if the pod has a claim too. That is a fault of an alpha feature, and is not modelled.
    let may_mix = objects
        .iter()
        .all(|x| x["status"]["allocatable"][DEVICE].is_null());
    for index in 0..PROBES {
        probe(
            dice,
            &format!("probe-{index}"),
            (&held, may_mix),
            &mut objects,
        );
    }
    if seed % 2 == 1 {
        objects.retain(|x| x["kind"] != "DeviceTaintRule");
        objects.iter_mut().for_each(|x| use_counters(dice, x));
    }
    objects
}

fn use_counters(dice: &mut Dice, object: &mut Value) {
    let counters = |memory: &str, engines: usize| json!({"memory": {"value": memory}, "engines": {"value": engines.to_string()}});
    if object["kind"] == "ResourceClaim" {
        object["spec"]["devices"]["constraints"] = Value::Null;
    } else if object["spec"]["driver"] == GPU {
        let sets =
            ["one", "two"].map(|name| json!({"name": name, "counters": counters("40Gi", 7)}));
        object["spec"]["sharedCounters"] = json!(sets);
        for device in object["spec"]["devices"].as_array_mut().unwrap() {
            let takes = counters(dice.pick(&["10Gi", "20Gi", "40Gi"]), dice.count(1..=4));
            device["consumesCounters"] = dice.maybe(
                90,
                |x| json!([{"counterSet": x.pick(&["one", "two"]), "counters": takes}]),
            );
            device["taints"] = Value::Null;
        }
    }
}

fn slice(dice: &mut Dice, node: &str, driver: &str) -> Value {
    let count = dice.pick(&[1, 2, 4, 4, 6, 8]);
    let device = |index| {
        let mut device = json!({"name": format!("d{index}"), "attributes": {}});
        if dice.chance(85) {
            device["attributes"][ROOT] = json!({"string": dice.pick(&["pci0", "pci1"])});
        }
        if driver == GPU {
            device["attributes"]["idle"] = json!({"bool": true});
            device["capacity"] = json!({"memory": {"value": dice.pick(&["16Gi", "40Gi", "80G"])}});
            device["attributes"]["model"] =
                json!({"string": dice.pick(&["t4", "a100", "h100", "h100"])});
            device["attributes"][format!("{GPU}/numa")] = json!({"int": dice.count(0..=1)});
            device["attributes"]["ecc"] = json!({"bool": dice.chance(70)});
            device["attributes"]["firmware"] =
                json!({"version": dice.pick(&["1.2.3", "1.10.0", "2.0.0-rc.1"])});
        }
        device["taints"] = dice.maybe(
            10,
            |x| json!([{"key": "worn", "effect": x.pick(&["NoSchedule", "NoExecute"])}]),
        );
        device
    };
    manifest::slice(node, driver, &Vec::from_iter((0..count).map(device)))
}

/// A rule for the slice's first device, for its pool, or for the first device of each pool.
fn rule(dice: &mut Dice, serial: usize, slice: &Value) -> Value {
    let (driver, pool) = (&slice["driver"], &slice["pool"]["name"]);
    let selector = dice.pick(&[
        json!({"pool": pool, "device": "d0"}),
        json!({"driver": driver, "pool": pool}),
        json!({"driver": driver, "device": "d0"}),
    ]);
    let mut rule = object(&TAINT_RULE, "", &format!("rule-{serial}"));
    rule["spec"] =
        json!({"deviceSelector": selector, "taint": {"key": "worn", "effect": "NoSchedule"}});
    rule
}

/// A claim that has the slice's first device.
pub fn holder(dice: &mut Dice, name: &str, slice: &mut Value) -> Value {
    let is_admin = dice.chance(20);
    let mut claim = object(&Kind::DEVICE_CLAIM, "red", name);
    claim["spec"] = json!({"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "any", "adminAccess": is_admin}}]}});
    let result = json!({"request": "r", "driver": slice["driver"], "pool": slice["pool"]["name"], "device": "d0", "adminAccess": is_admin});
    if !is_admin {
        slice["devices"][0]["attributes"]
            .as_object_mut()
            .unwrap()
            .remove("idle");
    }
    let nodes = match &slice["nodeName"] {
        Value::Null => slice["nodeSelector"].clone(),
        node => {
            json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]})
        }
    };
    // The scheduler would take the devices back from a claim that is reserved for nobody.
    claim["status"] = json!({"allocation": {"devices": {"results": [result]}, "nodeSelector": nodes},
        "reservedFor": [{"resource": "pods", "name": "other", "uid": "other"}]});
    claim
}

fn probe(
    dice: &mut Dice,
    name: &str,
    (held, may_mix): (&[String], bool),
    objects: &mut Vec<Value>,
) {
    let mut claims =
        Vec::from_iter((0..dice.pick(&[0, 1, 1, 1, 1, 2])).map(|index| format!("{name}-{index}")));
    objects.extend(claims.iter().map(|name| claim(dice, name)));
    let limits = dice.maybe(
        if claims.is_empty() {
            100
        } else {
            15 * u8::from(may_mix)
        }
        .into(),
        |dice| json!({DEVICE: dice.count(1..=4)}),
    );
    claims.extend(
        (!held.is_empty() && (may_mix || limits.is_null()) && dice.chance(10))
            .then(|| dice.pick(held)),
    );
    let claims = claims
        .iter()
        .map(|x| json!({"name": x, "resourceClaimName": x}));
    let mut pod = object(&Kind::POD, "red", name);
    pod["spec"] = json!({"resourceClaims": Vec::from_iter(claims), "preemptionPolicy": "Never", "priorityClassName": "normal",
        "containers": [{"name": "main", "image": "none", "resources": {"limits": limits}}]});
    objects.push(pod);
}

fn claim(dice: &mut Dice, name: &str) -> Value {
    let (mut requests, mut names) = (Vec::new(), Vec::new());
    for index in 0..dice.pick(&[1, 1, 2, 3]) {
        let name = format!("r{index}");
        requests.push(if dice.chance(25) {
            let mut alternatives = [choice(dice, false), choice(dice, false)];
            (alternatives[0]["name"], alternatives[1]["name"]) = ("first".into(), "second".into());
            names.push(format!("{name}/first"));
            json!({"name": name, "firstAvailable": alternatives})
        } else {
            let mut exactly = choice(dice, index == 0);
            exactly["adminAccess"] = dice.maybe(10, |_| true);
            let takes_free_gpus = exactly["deviceClassName"] == "gpu"
                && exactly["adminAccess"].is_null()
                && exactly["count"].is_number();
            if takes_free_gpus && dice.chance(25) {
                exactly["selectors"] = json!([{"cel": {"expression": IS_IDLE}}]);
            }
            json!({"name": name, "exactly": exactly})
        });
        names.push(name);
    }
    // With a constraint, that is declined.
    let takes_all = json!(requests).to_string().contains("All");
    let constraints = dice.maybe(if takes_all { 0 } else { 40 }, |dice| {
        json!([{"matchAttribute": dice.pick(&[ROOT, ROOT, "gpu.example.com/numa", "gpu.example.com/firmware"]), "requests": dice.maybe(50, |x| x.some(&names))}])
    });
    let mut claim = object(&Kind::DEVICE_CLAIM, "red", name);
    claim["spec"] = json!({"devices": {"requests": requests, "constraints": constraints}});
    claim
}

fn choice(dice: &mut Dice, may_take_all: bool) -> Value {
    let class = if dice.chance(2) {
        "missing"
    } else {
        dice.pick(&["gpu", "gpu", "gpu", "any", "nic"])
    };
    let selectors = dice.maybe(if class == "nic" { 5 } else { 55 }, |dice| {
        let expression = dice
            .pick(&SELECTORS)
            .replace('$', &format!("device.attributes['{GPU}']"));
        json!([{"cel": {"expression": expression}}])
    });
    let mut choice = json!({"deviceClassName": class, "selectors": selectors,
        "tolerations": dice.maybe(25, |x| json!([{"key": "worn", "operator": "Exists", "effect": x.pick(&["", "NoSchedule"])}]))});
    // Several that take all could pass the 32 devices of a claim, which is an error and no verdict.
    match may_take_all && dice.chance(20) {
        true => choice["allocationMode"] = "All".into(),

        false => choice["count"] = dice.pick(&[1, 1, 1, 2, 2, 3]).into(),
    }
    choice
}
