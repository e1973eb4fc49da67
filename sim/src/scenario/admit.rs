//! Refuses the manifests that the stand-in cluster would otherwise misread.

use serde_json::{Value, json};

use super::{MAX_REPLICAS, field::Field};
use crate::{
    Kind, Objects,
    object::{merged, text},
};

pub fn add(objects: &mut Objects, manifest: &Value) -> Result<(), String> {
    let root = Field::root(manifest);
    let kind = Kind::new(
        &root.required("apiVersion")?.text()?,
        &root.required("kind")?.text()?,
    );
    check(&root)?;
    if kind.name == "Machine" || is_played(manifest) {
        let metadata = root.required("metadata")?;
        metadata.required("name")?.name()?;
        metadata
            .optional("namespace")
            .map(|namespace| namespace.name())
            .transpose()?;
    }
    let namespace = manifest["metadata"]["namespace"]
        .as_str()
        .filter(|name| !name.is_empty());
    let namespace = kind.is_namespaced().then(|| namespace.unwrap_or("default"));
    objects.insert(
        &kind,
        merged(
            manifest.clone(),
            &json!({"metadata": {"namespace": namespace}}),
        )
        .into(),
    );
    Ok(())
}

/// Whether a controller here acts on the object.
fn is_played(manifest: &Value) -> bool {
    match text(&manifest["kind"]) {
        "MachineSet" | "MachineDeployment" => true,
        "Pod" | "Node" => manifest["apiVersion"] == "v1",
        _ => matches!(text(&manifest["apiVersion"]), "apps/v1" | "batch/v1"),
    }
}

/// Checks the counts and quantities of a manifest, or of a patch.
pub fn check(manifest: &Field<'_>) -> Result<(), String> {
    if !manifest.value["kind"].is_null() && !is_played(manifest.value) {
        return Ok(());
    }
    let at = |path: &[&str]| {
        path.iter()
            .try_fold(manifest.clone(), |field, name| field.optional(name))
    };
    for count in [["spec", "replicas"], ["spec", "parallelism"]]
        .iter()
        .filter_map(|path| at(path))
    {
        count.count(MAX_REPLICAS)?;
        if !count.value.is_u64() {
            return count.wrong("must be a number");
        }
    }
    let mut lists: Vec<_> = [["status", "capacity"], ["status", "allocatable"]]
        .iter()
        .filter_map(|path| at(path))
        .collect();
    if let Some(pod) = at(&["spec", "template", "spec"]).or_else(|| at(&["spec"])) {
        for containers in ["containers", "initContainers"]
            .iter()
            .filter_map(|name| pod.optional(name))
        {
            for resources in containers
                .list()?
                .iter()
                .filter_map(|container| container.optional("resources"))
            {
                lists.extend(
                    ["requests", "limits"]
                        .iter()
                        .filter_map(|name| resources.optional(name)),
                );
            }
        }
    }
    for list in lists {
        list.map()?
            .iter()
            .try_for_each(|(_, amount)| amount.quantity().map(drop))?;
    }
    Ok(())
}
