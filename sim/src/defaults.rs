//! What the API server fills in on a new object, beyond its identity.

use serde_json::{Value, json};

use crate::{
    Kind,
    object::{entries, merged},
};

/// How many failed pods a Job outlasts, unless it says otherwise.
pub const BACKOFF_LIMIT: u64 = 6;

pub fn complete(kind: &Kind, mut value: Value) -> Value {
    if *kind == Kind::POD {
        request_limits(&mut value);
        value
    } else if *kind == Kind::JOB {
        complete_job(value)
    } else if [Kind::DEPLOYMENT, Kind::REPLICA_SET, Kind::STATEFUL_SET].contains(kind) {
        select_template(value)
    } else {
        value
    }
}

/// A container requests its limit of each resource for which it states no request.
fn request_limits(pod: &mut Value) {
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in pod
            .pointer_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let limits = &container["resources"]["limits"];
            if limits.is_object() {
                *container = merged(json!({"resources": {"requests": limits}}), container);
            }
        }
    }
}

fn complete_job(mut job: Value) -> Value {
    let spec = &job["spec"];
    if spec["backoffLimit"].is_null() {
        let limit = match spec["backoffLimitPerIndex"] {
            Value::Null => BACKOFF_LIMIT,
            _ => i32::MAX as u64,
        };
        job = merged(job, &json!({"spec": {"backoffLimit": limit}}));
    }
    if !job["spec"]["selector"].is_null() {
        return job;
    }
    let (uid, name) = (&job["metadata"]["uid"], &job["metadata"]["name"]);
    let labels = json!({"batch.kubernetes.io/controller-uid": uid, "controller-uid": uid,
                        "batch.kubernetes.io/job-name": name, "job-name": name});
    let spec = json!({"selector": {"matchLabels": {"batch.kubernetes.io/controller-uid": uid}},
                      "template": {"metadata": {"labels": labels}}});
    merged(job, &json!({"spec": spec}))
}

/// A real server refuses a workload without a selector, but a short scenario may leave it out.
fn select_template(workload: Value) -> Value {
    let labels = &workload["spec"]["template"]["metadata"]["labels"];
    if !workload["spec"]["selector"].is_null() || entries(labels).next().is_none() {
        return workload;
    }
    let patch = json!({"spec": {"selector": {"matchLabels": labels}}});
    merged(workload, &patch)
}
