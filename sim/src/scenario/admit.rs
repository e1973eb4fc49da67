//! Refuses the manifests that the stand-in cluster would otherwise misread.

use serde_json::{Value, json};

use super::{
    MAX_REPLICAS,
    field::{Field, is_name},
};
use crate::{
    Flavor, Kind, Objects,
    manifest::{IMAGE_ARCHITECTURES, NAMESPACE, NEVER, READY_SECONDS, RUN_SECONDS, STOP_SECONDS},
    object::{entries, merged, text},
    server::BUILT_IN,
};

const OWN_KEYS: [&str; 4] = [
    RUN_SECONDS,
    STOP_SECONDS,
    READY_SECONDS,
    IMAGE_ARCHITECTURES,
];

pub fn add(objects: &mut Objects, manifest: &Value) -> Result<(), String> {
    let root = Field::root(manifest);
    root.required("apiVersion")?.text()?;
    let kind = root.required("kind")?.text()?;
    let manifest = as_served(manifest);
    let root = Field::root(&manifest);
    check(&root, &kind)?;
    if kind == "Machine" || is_played(&manifest) {
        let metadata = root.required("metadata")?;
        metadata.required("name")?.name()?;
        metadata
            .optional("namespace")
            .map(|namespace| namespace.name())
            .transpose()?;
    }
    let kind = Kind::new(text(&manifest["apiVersion"]), &kind);
    objects.insert(&kind, manifest.into());
    Ok(())
}

/// The manifest in the version that is served here, and in the namespace where it would be read.
pub fn as_served(manifest: &Value) -> Value {
    let given = Kind::new(text(&manifest["apiVersion"]), text(&manifest["kind"]));
    let autoscalers = [
        Kind::CLUSTER_AUTOSCALER,
        Kind::MACHINE_AUTOSCALER,
        Kind::SCALING_POLICY,
        Kind::BUFFER,
        Kind::QUOTA,
        Kind::REQUEST,
    ];
    let is_same = |kind: &&Kind| {
        kind.name == given.name && api_group(&kind.api_version) == api_group(&given.api_version)
    };
    let kind = BUILT_IN.iter().chain(&autoscalers).find(is_same);
    let kind = kind.unwrap_or(&given);
    let is_machine_apis =
        |api_version: &Value| api_group(text(api_version)) == Flavor::MachineApi.api_group();
    let target = &manifest["spec"]["scaleTargetRef"]["apiVersion"];
    let namespace = match text(&manifest["metadata"]["namespace"]) {
        _ if !kind.is_namespaced() => Value::Null,
        "" if is_machine_apis(&manifest["apiVersion"]) => NAMESPACE.into(),
        "" if *kind == Kind::MACHINE_AUTOSCALER
            && (target.is_null() || is_machine_apis(target)) =>
        {
            NAMESPACE.into()
        }
        "" => "default".into(),
        given => given.into(),
    };
    let served = json!({"apiVersion": kind.api_version, "metadata": {"namespace": namespace}});
    merged(manifest.clone(), &served)
}

fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Whether a controller here acts on the object.
fn is_played(manifest: &Value) -> bool {
    match text(&manifest["kind"]) {
        "MachineSet" | "MachineDeployment" => true,
        "Pod" | "Node" => manifest["apiVersion"] == "v1",
        _ => matches!(text(&manifest["apiVersion"]), "apps/v1" | "batch/v1"),
    }
}

/// Refuses a key under `sim.plimsoll.io/` that would have no effect.
fn check_own_keys(object: &Field<'_>, is_pod: bool) -> Result<(), String> {
    let metadata = object.optional("metadata");
    for map in ["labels", "annotations"] {
        let Some(field) = metadata.as_ref().and_then(|x| x.optional(map)) else {
            continue;
        };
        let keys = entries(field.value).map(|(key, _)| key.as_str());
        for key in keys.filter(|key| key.to_lowercase().starts_with("sim.plimsoll.io")) {
            let Some(value) = field.optional(key) else {
                continue;
            };
            if !OWN_KEYS.contains(&key) {
                return value.wrong(&format!("unknown key; expected {}", OWN_KEYS.join(" or ")));
            }
            if !is_pod || map != "annotations" {
                return value.wrong("belongs in the annotations of a pod, or of a pod template");
            }
            match key {
                IMAGE_ARCHITECTURES => check_architectures(&value)?,
                READY_SECONDS if value.value == NEVER => {}
                _ => _ = value.seconds()?,
            }
        }
    }
    Ok(())
}

fn check_architectures(list: &Field<'_>) -> Result<(), String> {
    match list.text()?.split(',').all(|x| is_name(x.trim())) {
        true => Ok(()),
        false => list.wrong("must be a list of architectures, such as \"amd64,arm64\""),
    }
}

/// Checks the counts and quantities of a manifest, or of a patch for an object of this kind.
pub fn check(manifest: &Field<'_>, kind: &str) -> Result<(), String> {
    check_own_keys(manifest, kind == "Pod")?;
    if let Some(template) = manifest
        .optional("spec")
        .and_then(|x| x.optional("template"))
    {
        check_own_keys(&template, !kind.starts_with("Machine"))?;
    }
    if kind == Kind::POD_AUTOSCALER.name {
        let least = manifest
            .optional("spec")
            .and_then(|x| x.optional("minReplicas"));
        least.map(|x| x.count(MAX_REPLICAS)).transpose()?;
    }
    if !manifest.value["kind"].is_null() && !is_played(manifest.value) {
        return Ok(());
    }
    let at = |path: &[&str]| {
        path.iter()
            .try_fold(manifest.clone(), |field, name| field.optional(name))
    };
    let counts = ["replicas", "parallelism"].map(|name| at(&["spec", name]));
    for count in counts.into_iter().flatten() {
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
