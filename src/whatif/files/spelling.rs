//! Finds misspelt and misplaced fields of autoscalers. Unknown fields are passed over, and in a
//! file no API server has looked at them, so such a slip would otherwise lift a limit in silence.

use plimsoll_proto::words::brief;
use serde_json::Value;

use super::Document;

/// Each map's path, without list indices, and its keys.
type Schema = &'static [(&'static str, &'static [&'static str])];

const CLUSTER_AUTOSCALER: Schema = &[
    ("", &["spec"]),
    (
        "spec.",
        &[
            "balanceSimilarNodeGroups",
            "balancingIgnoredLabels",
            "enforceNodeGroupMinSize",
            "expanders",
            "ignoreDaemonsetsUtilization",
            "logVerbosity",
            "maxNodeProvisionTime",
            "maxPodGracePeriod",
            "podPriorityThreshold",
            "resourceLimits",
            "scaleDown",
            "scaleUp",
            "skipNodesWithLocalStorage",
            "startupTaints",
        ],
    ),
    (
        "spec.resourceLimits.",
        &["cores", "gpus", "maxNodesTotal", "memory"],
    ),
    ("spec.resourceLimits.cores.", &["max", "min"]),
    ("spec.resourceLimits.gpus.", &["max", "min", "type"]),
    ("spec.resourceLimits.memory.", &["max", "min"]),
    (
        "spec.scaleDown.",
        &[
            "cordonNodeBeforeTerminating",
            "delayAfterAdd",
            "delayAfterDelete",
            "delayAfterFailure",
            "enabled",
            "unneededTime",
            "utilizationThreshold",
        ],
    ),
    ("spec.scaleUp.", &["newPodScaleUpDelay"]),
];
const MACHINE_AUTOSCALER: Schema = &[
    ("", &["spec"]),
    ("spec.", &["maxReplicas", "minReplicas", "scaleTargetRef"]),
    ("spec.scaleTargetRef.", &["apiVersion", "kind", "name"]),
];
/// For one object.
const MOST_SLIPS: usize = 20;

/// Each as its object's id and `<field>: <why>`.
pub fn slips(documents: &[Document]) -> Vec<(String, String)> {
    let mut slips = Vec::new();
    for document in documents {
        let schema = match document.kind() {
            "ClusterAutoscaler" => CLUSTER_AUTOSCALER,
            "MachineAutoscaler" => MACHINE_AUTOSCALER,
            _ => continue,
        };
        let mut found = Vec::new();
        walk(&document.value, schema, "", "", &mut found);
        slips.extend(found.into_iter().map(|message| (document.id(), message)));
    }
    slips
}

/// `map` is the value's path in the schema, and `shown` is the same with list indices.
fn walk(value: &Value, schema: Schema, map: &str, shown: &str, found: &mut Vec<String>) {
    let Some((_, known)) = schema.iter().find(|(path, _)| *path == map) else {
        return;
    };
    for (key, value) in value.as_object().into_iter().flatten() {
        if known.contains(&key.as_str()) {
            let map = format!("{map}{key}.");
            walk(value, schema, &map, &format!("{shown}{key}."), found);
            for (index, item) in value.as_array().into_iter().flatten().enumerate() {
                walk(
                    item,
                    schema,
                    &map,
                    &format!("{shown}{key}[{index}]."),
                    found,
                );
            }
        } else if found.len() < MOST_SLIPS
            && !(map.is_empty() && matches!(key.as_str(), "apiVersion" | "kind"))
            && let Some(likely) =
                (nearest(key, known).map(Into::into)).or_else(|| elsewhere(key, schema))
        {
            let key = brief(key, 100);
            found.push(format!(
                "{shown}{key}: is not a known field, and is not read; did you mean {likely}?"
            ));
        }
    }
}

/// Case and separators do not count. Beyond those, one slip in four letters is near, up to three.
fn nearest(key: &str, known: &[&'static str]) -> Option<&'static str> {
    let plain = |key: &str| key.replace(['-', '_', ' '], "").to_lowercase();
    let key = plain(key);
    let near = known.iter().filter_map(|name| {
        let most = (name.len() / 4).clamp(1, 3);
        let is_comparable = key.len().abs_diff(name.len()) <= most;
        let distance = is_comparable.then(|| strsim::osa_distance(&key, &plain(name)))?;
        (distance <= most).then_some((distance, *name))
    });
    near.min().map(|(_, name)| name)
}

/// The path of a field that is indented wrongly, if only one map has such a key.
fn elsewhere(key: &str, schema: Schema) -> Option<String> {
    let mut homes = schema
        .iter()
        .filter_map(|(map, known)| Some(format!("{map}{}", nearest(key, known)?)));
    homes.next().filter(|_| homes.next().is_none())
}
