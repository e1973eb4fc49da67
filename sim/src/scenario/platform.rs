//! What a cloud and its kubelets would make of a group's provider settings.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    Object, Shape,
    manifest::{ARCHITECTURE, REGION, ZONE},
    object::{items, text},
    resources::{self, GIB, UNIT},
};

pub const DISK: &str = "ephemeral-storage";
pub const TYPE: &str = "node.kubernetes.io/instance-type";
pub const OS: &str = "kubernetes.io/os";
const WORKER: &str = "node-role.kubernetes.io/worker";

type Labels = BTreeMap<String, String>;

/// The first of these fields that is set.
fn first<'v>(settings: &'v Value, fields: &[&str]) -> &'v Value {
    let mut values = fields.iter().filter_map(|field| settings.pointer(field));
    let found = values.find(|value| !value.is_null() && **value != "");
    found.unwrap_or(&Value::Null)
}

/// The labels that name the instance type and the place.
pub fn identity(settings: &Value) -> Labels {
    let kind = [
        "/instanceType",
        "/vmSize",
        "/machineType",
        "/flavor",
        "/profile",
    ];
    let region = first(settings, &["/placement/region", "/location", "/region"]);
    let zone = ["/placement/availabilityZone", "/zone", "/availabilityZone"];
    let labels = [
        (TYPE, text(first(settings, &kind)).to_owned()),
        (REGION, text(region).to_lowercase().replace(' ', "")),
        (ZONE, text(first(settings, &zone)).to_owned()),
    ];
    let set = labels.into_iter().filter(|(_, value)| !value.is_empty());
    set.map(|(key, value)| (key.into(), value)).collect()
}

/// Gives a shape what `settings`, of a provider spec or an infrastructure template, say.
pub fn apply(group: &Object, settings: &Value, shape: &mut Shape) {
    let template = &group["spec"]["template"];
    shape.labels.extend(identity(settings));
    if let Some(domain) = template["spec"]["failureDomain"]
        .as_str()
        .filter(|x| !x.is_empty())
    {
        shape.labels.insert(ZONE.into(), domain.into());
    }
    let says = |key: &str, value: &str| {
        let mut places = [template, &template["spec"]].into_iter();
        places.any(|place| text(&place["metadata"]["labels"][key]).eq_ignore_ascii_case(value))
    };
    let has_operator = says("machine.openshift.io/os-id", "windows");
    let os = text(first(settings, &["/osDisk/osType", "/os"]));
    let is_worker = says("machine.openshift.io/cluster-api-machine-role", "worker")
        || text(&settings["userDataSecret"]["name"]).starts_with("worker-user-data");
    let is_spot = !template["spec"]["providerSpec"].is_null()
        && (first(settings, &["/spotMarketOptions", "/spotVMOptions"]).is_object()
            || settings["preemptible"] == true);
    for (applies, key, value) in [
        (
            has_operator || os.eq_ignore_ascii_case("windows"),
            OS,
            "windows",
        ),
        (is_worker, WORKER, ""),
        (is_spot, "machine.openshift.io/interruptible-instance", ""),
    ] {
        shape
            .labels
            .extend(applies.then(|| (key.into(), value.into())));
    }
    if has_operator && shape.taints.iter().all(|taint| taint["key"] != "os") {
        let taint = json!({"key": "os", "value": "Windows", "effect": "NoSchedule"});
        shape.taints.push(taint);
    }
    for (resource, amount) in sizes(settings) {
        if amount > 0 {
            shape.capacity.insert(resource.into(), amount);
        }
    }
}

fn sizes(settings: &Value) -> [(&'static str, i128); 3] {
    let count = |value: &Value| i128::from(value.as_u64().map_or(0, |x| x.min(1 << 32)));
    let field = |name: &str| count(&settings[name]);
    let quantity = |name: &str| resources::quantity(&settings[name]).unwrap_or(0);
    let mut aws = items(&settings["blockDevices"]).iter();
    let aws = aws.find(|device| text(&device["deviceName"]).is_empty());
    let gcp = items(&settings["disks"])
        .iter()
        .find(|disk| disk["boot"] == true);
    let others = [
        "/osDisk/diskSizeGB",
        "/diskGiB",
        "/rootDeviceSize",
        "/rootVolume/size",
        "/rootVolume/sizeGiB",
        "/rootVolume/diskSize",
    ];
    let disk = (aws.map(|device| &device["ebs"]["volumeSize"]))
        .or(gcp.map(|disk| &disk["sizeGb"]))
        .unwrap_or(first(settings, &others));
    let cpus = field("numCPUs").max(field("vcpuSockets") * field("vcpusPerSocket"));
    [
        ("cpu", cpus * UNIT),
        (
            "memory",
            (field("memoryMiB") * (GIB >> 10)).max(quantity("memorySize")),
        ),
        (DISK, (count(disk) * GIB).max(quantity("systemDiskSize"))),
    ]
}

/// Adds the labels that a node gets from its cluster and its kubelet, going by the `live` nodes of
/// other groups.
pub fn complete(labels: &mut Labels, live: &[&Object], all: &[&Object]) {
    let agreed = |nodes: &[&Object], key: &str| {
        let value = nodes.first()?.labels()[key].as_str()?;
        let all_agree = nodes.iter().all(|node| node.labels()[key] == value);
        all_agree.then(|| value.to_owned())
    };
    for (key, default) in [(OS, "linux"), (ARCHITECTURE, "amd64")] {
        let value = agreed(all, key).unwrap_or(default.into());
        labels.entry(key.into()).or_insert(value);
    }
    let has_same_os = |node: &&Object| {
        node.labels()[OS].as_str().or(Some("linux")) == labels.get(OS).map(String::as_str)
    };
    let alike: Vec<&Object> = live.iter().copied().filter(has_same_os).collect();
    for key in [
        REGION,
        WORKER,
        "node.openshift.io/os_id",
        "node.kubernetes.io/windows-build",
    ] {
        if let Some(value) = agreed(&alike, key) {
            labels.entry(key.into()).or_insert(value);
        }
    }
    let is_number = |name: &str| name.parse::<u32>().is_ok();
    if let (Some(region), Some(zone)) = (labels.get(REGION), labels.get(ZONE))
        && is_number(zone)
        && !live
            .iter()
            .any(|node| is_number(text(&node.labels()[ZONE])))
    {
        labels.insert(ZONE.into(), format!("{region}-{zone}"));
    }
    let mut copies = vec![
        (OS, "beta.kubernetes.io/os"),
        (ARCHITECTURE, "beta.kubernetes.io/arch"),
        (TYPE, "beta.kubernetes.io/instance-type"),
        (REGION, "failure-domain.beta.kubernetes.io/region"),
        (ZONE, "failure-domain.beta.kubernetes.io/zone"),
    ];
    for node in live {
        let theirs = crate::object::entries(node.labels());
        let repeats = theirs.filter(|(key, x)| key.ends_with("zone") && **x == node.labels()[ZONE]);
        copies.extend(repeats.map(|(key, _)| (ZONE, key.as_str())));
    }
    for (key, copy) in copies {
        if let Some(value) = labels.get(key).cloned() {
            labels.entry(copy.into()).or_insert(value);
        }
    }
}
