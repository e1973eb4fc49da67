//! How long a pod takes from its start until it is Ready.

use std::time::Duration;

use serde_json::Value;

use crate::{
    Object,
    manifest::{ARCHITECTURE, IMAGE_ARCHITECTURES, NEVER, READY_SECONDS},
    object::items,
};

/// `None` if it never gets there.
pub fn time_to_ready(pod: &Object, node: &Object) -> Option<Duration> {
    let built_for = pod.annotation(IMAGE_ARCHITECTURES);
    let is_foreign = |list: &str| {
        let mut architectures = list.split(',').map(str::trim);
        !architectures.any(|x| node.labels()[ARCHITECTURE] == x)
    };
    if built_for.is_some_and(is_foreign) || pod.annotation(READY_SECONDS) == Some(NEVER) {
        return None;
    }
    let stated = seconds(pod, READY_SECONDS);
    Some(stated.or_else(|| slowest_probe(pod)).unwrap_or_default())
}

/// Whether a pod or a template tells, by an annotation or by a probe.
pub fn is_stated(pod: &Value) -> bool {
    pod["metadata"]["annotations"][READY_SECONDS].is_string() || slowest_probe(pod).is_some()
}

/// An annotation that holds a number of seconds.
pub fn seconds(pod: &Object, annotation: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(pod.annotation(annotation)?.parse().ok()?).ok()
}

/// A probe is taken to fail at its first try, and to pass from then on.
fn slowest_probe(pod: &Value) -> Option<Duration> {
    let containers = items(&pod["spec"]["containers"]).iter();
    let probes = containers.flat_map(|x| [&x["startupProbe"], &x["readinessProbe"]]);
    let time = |probe: &Value| {
        let number = |field: &str, default| probe[field].as_u64().unwrap_or(default);
        let tries = number("periodSeconds", 10).saturating_mul(number("successThreshold", 1));
        Duration::from_secs(number("initialDelaySeconds", 0).saturating_add(tries))
    };
    probes.filter(|probe| probe.is_object()).map(time).max()
}
