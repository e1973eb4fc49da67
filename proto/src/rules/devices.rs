//! What a resource's name tells about the device behind it.

use std::collections::BTreeMap;

use super::gpu_count;

/// How the names start under which a GPU is offered in parts.
const GPU_PARTS: [&str; 2] = ["nvidia.com/mig-", "nvidia.com/gpu.shared"];

/// How the names of extended resources start that ordinary nodes have too.
const PLUMBING: [&str; 10] = [
    "bridge.network.kubevirt.io/",
    "devices.kubevirt.io/",
    "github.com/fuse",
    "intel.com/sriov",
    "kubernetes.io/",
    "management.workload.openshift.io/",
    "openshift.io/",
    "rdma/",
    "smarter-devices/",
    "vpc.amazonaws.com/",
];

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
