//! What a resource's name tells about the device behind it.

use std::collections::{BTreeMap, BTreeSet};

use crate::contract::keys::GPU_RESOURCES;
use crate::contract::v1::Device;
use crate::contract::v1::device_attribute::Value;

/// How the names start under which a GPU is offered in parts.
const GPU_PARTS: [&str; 2] = ["nvidia.com/mig-", "nvidia.com/gpu.shared"];

/// How the names of extended resources start that ordinary nodes have too.
const PLUMBING: [&str; 13] = [
    "bridge.network.kubevirt.io/",
    "compute-domain.nvidia.com/",
    "devices.kubevirt.io/",
    "dra.cpu/",
    "dra.net/",
    "github.com/fuse",
    "intel.com/sriov",
    "kubernetes.io/",
    "management.workload.openshift.io/",
    "openshift.io/",
    "rdma/",
    "smarter-devices/",
    "vpc.amazonaws.com/",
];

/// Follows a DRA driver's name in the resource that counts its devices.
const DRIVER_SUFFIX: &str = "/devices";

pub fn driver_resource(driver: &str) -> String {
    format!("{driver}{DRIVER_SUFFIX}")
}

/// The attributes by which the drivers of NVIDIA and AMD tell of which card a device is a part.
const CARD_ATTRIBUTES: [&str; 3] = ["/parentUUID", "/parentPciAddr", "/pciBusID"];

/// The resources that count these devices. Limits and prices go by cards, so the parts of one GPU count as one.
pub fn driver_resources<'a>(
    devices: impl IntoIterator<Item = &'a Device>,
) -> BTreeMap<String, i64> {
    let (mut cards, mut counters) = (BTreeSet::new(), BTreeSet::new());
    let mut counts: BTreeMap<&str, i64> = BTreeMap::new();
    for device in devices {
        let mut is_known = false;
        if is_gpu_driver(&device.driver) {
            for (name, attribute) in &device.attributes {
                if let Some(Value::Text(card)) = &attribute.value
                    && CARD_ATTRIBUTES.iter().any(|end| name.ends_with(end))
                {
                    is_known |= !cards.insert((name, card));
                }
            }
            (device.counters.iter()).for_each(|x| is_known |= !counters.insert(x.id));
        }
        *counts.entry(&device.driver).or_default() += i64::from(!is_known);
    }
    (counts.into_iter())
        .map(|(driver, count)| (driver_resource(driver), count))
        .collect()
}

/// The DRA drivers among these resources, each with the number of its devices.
pub fn drivers(resources: &BTreeMap<String, i64>) -> impl Iterator<Item = (&str, i64)> {
    (resources.iter()).filter_map(|(name, count)| Some((name.strip_suffix(DRIVER_SUFFIX)?, *count)))
}

/// Such as `gpu.nvidia.com`, `gpu.amd.com` and `gpu.intel.com`.
pub fn is_gpu_driver(driver: &str) -> bool {
    driver.split(['.', '-']).any(|word| word == "gpu")
}

/// The GPUs of any make among these resources. A plugin and a DRA driver may list the same ones.
pub fn gpu_count(resources: &BTreeMap<String, i64>) -> i64 {
    let plugins = GPU_RESOURCES
        .iter()
        .filter_map(|name| resources.get(*name).copied());
    let claimable = drivers(resources).filter(|(driver, _)| is_gpu_driver(driver));
    let claimable = claimable
        .map(|(_, count)| count)
        .fold(0, i64::saturating_add);
    plugins.fold(0, i64::saturating_add).max(claimable)
}

/// The GPUs among these resources, with each slice or share of one counted as one.
pub fn gpu_shares(resources: &BTreeMap<String, i64>) -> i64 {
    let is_part = |name: &str| GPU_PARTS.iter().any(|start| name.starts_with(start));
    let parts = resources.iter().filter(|(name, _)| is_part(name));
    parts.fold(gpu_count(resources), |sum, (_, count)| {
        sum.saturating_add(*count)
    })
}

/// Whether any of these resources may be an accelerator. Vendors and operators choose the names,
/// so every extended resource counts that is not known to be something else.
pub fn has_accelerator(resources: &BTreeMap<String, i64>) -> bool {
    resources.iter().any(|(name, count)| {
        *count > 0 && name.contains('/') && !PLUMBING.iter().any(|start| name.starts_with(start))
    })
}
