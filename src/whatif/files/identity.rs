//! Catches a mistyped `kind`, `apiVersion` or name. Objects of unknown kinds are passed over, so
//! such a slip would otherwise drop the object without a word.

use super::{Document, Error};

const CORE_KINDS: &[&str] = &[
    "ConfigMap",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "ReplicationController",
];
const GROUPED_KINDS: &[&str] = &[
    "CSINode",
    "Cluster",
    "ClusterAutoscaler",
    "DaemonSet",
    "Deployment",
    "Job",
    "Machine",
    "MachineAutoscaler",
    "MachineDeployment",
    "MachinePool",
    "MachineSet",
    "PodDisruptionBudget",
    "PriorityClass",
    "ReplicaSet",
    "StatefulSet",
    "StorageClass",
];

/// An object that has only a `generateName` gets a name that ends in `serial`.
pub fn check(document: &mut Document, serial: usize) -> Result<(), Error> {
    let (kind, api_version) = (document.kind(), document.text("/apiVersion"));
    let known = CORE_KINDS
        .iter()
        .chain(GROUPED_KINDS)
        .chain(&["List"])
        .find(|known| known.eq_ignore_ascii_case(kind));
    if let Some(known) = known.filter(|known| **known != kind) {
        return Err(document.error("kind", format!("must be spelt {known}")));
    }
    if !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(document.error("kind", "may have only ASCII letters and digits"));
    }
    let name = document.text("/metadata/name");
    if kind == "List" || (name.is_empty() && document.value["items"].is_array()) {
        return Err(document.error(
            "items",
            "must be a list, in an object whose kind ends in List",
        ));
    }
    if known.is_none() {
        return Ok(());
    }
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_legal = version.starts_with('v')
        && version.chars().all(is_plain)
        && group.chars().all(|c| is_plain(c) || c == '.' || c == '-');
    if !is_legal || (group.is_empty() && GROUPED_KINDS.contains(&kind)) {
        return Err(document.error(
            "apiVersion",
            format!("{api_version} is not an API version of {kind}"),
        ));
    }
    match (name, document.text("/metadata/generateName")) {
        ("", "") => return Err(document.error("metadata.name", "is missing")),
        ("", prefix) => document.value["metadata"]["name"] = format!("{prefix}{serial}").into(),
        _ => {}
    }
    Ok(())
}
