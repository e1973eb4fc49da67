//! Gives the scalars of a saved object the types that the API server would store, however they were
//! quoted. It goes by the names of fields, because the objects also fill a simulated cluster, which
//! has no structs to go by. What a live server sends never comes here.

use serde_json::Value;

#[rustfmt::skip]
const INTEGERS: &[&str] = &[
    "backoffLimit", "backoffLimitPerIndex", "failed",
    "completions", "containerPort", "count", "currentHealthy", "deletionGracePeriodSeconds",
    "desiredHealthy", "disruptionsAllowed", "expectedPods", "generation", "hostPort",
    "logVerbosity", "max", "maxNodesTotal", "maxPodGracePeriod", "maxReplicas", "maxSkew",
    "maxUnavailable", "min", "minAvailable", "minDomains", "minReplicas", "observedGeneration",
    "maxPerHour", "minReadySeconds", "parallelism", "percentage", "podPriorityThreshold", "priority", "replicas", "terminationGracePeriodSeconds",
    "tolerationSeconds",
];
#[rustfmt::skip]
const SWITCHES: &[&str] = &[
    "balanceSimilarNodeGroups", "blockOwnerDeletion", "controller", "enabled", "globalDefault",
    "hostNetwork", "ignoreDaemonsetsUtilization", "paused", "skipNodesWithLocalStorage",
    "storageCapacity", "suspend", "unschedulable",
];
/// Text, or a list of texts.
#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "accessModes", "architecture", "authoritativeAPI", "balancingIgnoredLabels", "claimName",
    "clusterName", "delayAfterAdd", "delayAfterDelete", "delayAfterFailure", "driver",
    "failureDomain", "failureDomains", "hostIP", "key", "matchLabelKeys", "maxNodeProvisionTime",
    "medium", "mismatchLabelKeys", "name", "names", "namespace", "namespaces", "newPodScaleUpDelay",
    "nodeAffinityPolicy", "nodeName", "nodeTaintsPolicy", "nominatedNodeName", "operatingSystem",
    "operator", "phase", "preemptionPolicy", "priorityClassName", "protocol", "providerID",
    "providerIDList", "provisioner", "reason", "resourceVersion", "restartPolicy", "startupTaints",
    "storageClassName", "topologyKey", "type", "uid", "unhealthyPodEvictionPolicy", "unneededTime",
    "utilizationThreshold", "values", "volumeBindingMode", "volumeHandle", "volumeName",
    "whenUnsatisfiable",
];
#[rustfmt::skip]
const TEXT_MAPS: &[&str] = &[
    "allocatable", "annotations", "capacity", "data", "labels", "limits", "matchLabels",
    "nodeSelector", "overhead", "requests",
];

/// A value that cannot be given its field's type is left as it is, and so is null.
pub fn coerce_scalars(object: &mut Value) {
    coerce("", "", object);
}

/// `name` is the field that holds the value or its list, and `parent` is the field above that.
fn coerce(parent: &str, name: &str, value: &mut Value) {
    match (parent, name, value) {
        (.., Value::Null) => {}
        (.., Value::Array(items)) => items.iter_mut().for_each(|x| coerce(parent, name, x)),
        (.., Value::Object(fields)) => {
            // At any depth, since a Timeline holds whole objects.
            if fields
                .get("kind")
                .is_some_and(|kind| kind == "PriorityClass")
            {
                fields.get_mut("value").into_iter().for_each(to_integer);
            }
            fields.iter_mut().for_each(|(key, x)| coerce(name, key, x));
        }
        ("conditions" | "onPodConditions", "status", value @ Value::Bool(_)) => {
            *value = if *value == true { "True" } else { "False" }.into()
        }
        ("conditions", "status", value) | ("taints" | "tolerations", "value", value) => {
            to_text(value)
        }
        // A CSINode's, which unlike a Node's is no list of resources.
        ("allocatable", "count", value) => to_integer(value),
        // Unlike those of a selector, these are numbers.
        ("onExitCodes", "values", value) => to_integer(value),
        (.., value) if TEXT_MAPS.contains(&parent) || TEXTS.contains(&name) => to_text(value),
        (.., value) if INTEGERS.contains(&name) => to_integer(value),
        (.., value) if SWITCHES.contains(&name) => to_switch(value),
        _ => {}
    }
}

fn to_text(value: &mut Value) {
    if !value.is_string() {
        *value = value.to_string().into();
    }
}

fn to_switch(value: &mut Value) {
    match value.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "on") => *value = true.into(),
        Some("false" | "no" | "off") => *value = false.into(),
        _ => {}
    }
}

fn to_integer(value: &mut Value) {
    let whole = value
        .as_f64()
        .filter(|number| value.is_f64() && number.fract() == 0.0 && number.abs() < 1e15);
    let number = whole
        .map(|number| number as i64)
        .or_else(|| value.as_str()?.trim().parse().ok());
    if let Some(number) = number {
        *value = number.into();
    }
}
