//! Gives an object the types that the API server would store, however its scalars were quoted.

use serde_json::Value;

use super::MAX_DEPTH;

const INTEGERS: &[&str] = &[
    "completions",
    "containerPort",
    "count",
    "currentHealthy",
    "deletionGracePeriodSeconds",
    "desiredHealthy",
    "disruptionsAllowed",
    "expectedPods",
    "generation",
    "hostPort",
    "logVerbosity",
    "max",
    "maxNodesTotal",
    "maxPodGracePeriod",
    "maxReplicas",
    "maxSkew",
    "maxUnavailable",
    "min",
    "minAvailable",
    "minDomains",
    "minReplicas",
    "observedGeneration",
    "parallelism",
    "podPriorityThreshold",
    "priority",
    "replicas",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
];
const SWITCHES: &[&str] = &[
    "balanceSimilarNodeGroups",
    "blockOwnerDeletion",
    "controller",
    "enabled",
    "globalDefault",
    "hostNetwork",
    "ignoreDaemonsetsUtilization",
    "paused",
    "skipNodesWithLocalStorage",
    "suspend",
    "unschedulable",
];
const LABEL_MAPS: &[&str] = &["labels", "matchLabels", "nodeSelector"];
const TEXT_MAPS: &[&str] = &[
    "annotations",
    "data",
    "requests",
    "limits",
    "capacity",
    "allocatable",
    "overhead",
];

/// A field's path, and what is wrong with it.
type Fault = (String, String);

pub fn tidy(object: &mut Value) -> Result<(), Fault> {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    if object["kind"] == "PriorityClass"
        && let Some(value) = object.get_mut("value")
    {
        to_integer(value);
    }
    let part = if object["kind"] == "Timeline" {
        Part::Timeline
    } else {
        Part::Manifest
    };
    walk(object, "", 1, part).map_err(|(path, why)| (path.trim_start_matches('.').into(), why))
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Manifest,
    Timeline,
    /// A step's merge patch, in which null removes a field.
    Patch,
}

/// `name` is the field that holds the value, or that holds its list.
fn walk(value: &mut Value, name: &str, depth: usize, part: Part) -> Result<(), Fault> {
    let under = |step: String| move |(path, why): Fault| (step + &path, why);
    match value {
        Value::Array(_) | Value::Object(_) if depth > MAX_DEPTH => {
            return Err((
                String::new(),
                format!("is nested deeper than the limit of {MAX_DEPTH}"),
            ));
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                if name == "values" {
                    to_text(item);
                }
                walk(item, name, depth + 1, part)
                    .map_err(|fault| under(format!("[{index}]"))(fault))?;
            }
        }
        Value::Object(fields) => {
            // `role:` in a list of labels is an empty label, as it is to kubectl.
            let is_labels = LABEL_MAPS.contains(&name);
            let keeps_nulls = is_labels || name == "annotations" || part == Part::Patch;
            fields.retain(|_, field| !field.is_null() || keeps_nulls);
            for (key, field) in fields {
                let part = match (part, name, key.as_str()) {
                    (Part::Patch, ..) if field.is_null() => continue,
                    (Part::Timeline, "patch", "with") => Part::Patch,
                    _ => part,
                };
                let done =
                    tidy_field(name, key, field).and_then(|()| walk(field, key, depth + 1, part));
                done.map_err(|fault| under(format!(".{key}"))(fault))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn tidy_field(parent: &str, key: &str, field: &mut Value) -> Result<(), Fault> {
    match (parent, key) {
        _ if LABEL_MAPS.contains(&parent) && field.is_f64() => {
            return Err((
                String::new(),
                "reads as a fraction, which may lose digits: put it in quotes".into(),
            ));
        }
        _ if LABEL_MAPS.contains(&parent) || TEXT_MAPS.contains(&parent) => to_text(field),
        ("conditions", "status") if field.is_boolean() => {
            *field = if *field == true { "True" } else { "False" }.into()
        }
        ("taints" | "tolerations", "value")
        | (_, "name" | "namespace" | "uid" | "resourceVersion" | "utilizationThreshold") => {
            to_text(field)
        }
        _ if INTEGERS.contains(&key) => to_integer(field),
        _ if SWITCHES.contains(&key) => {
            match field.as_str().map(str::to_ascii_lowercase).as_deref() {
                Some("true" | "yes" | "on") => *field = true.into(),
                Some("false" | "no" | "off") => *field = false.into(),
                _ => {}
            }
        }
        _ => {}
    }
    Ok(())
}

fn to_text(value: &mut Value) {
    match value {
        Value::Null => *value = "".into(),
        Value::Bool(_) | Value::Number(_) => *value = value.to_string().into(),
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
