//! What each write request checks before it reaches the store.

use serde_json::{Value, json};

use crate::store::{Store, is_scalable, replicas_set_by};
use crate::{
    Kind, Object,
    control::budgets,
    object::{merged, text},
};

/// The most that etcd takes for one ConfigMap's data.
const CONFIG_MAP_BYTES: usize = 1 << 20;

/// An error status.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    reason: &'static str,
    message: String,
    details: Value,
}

impl Refusal {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        let reason = match code {
            400 => "BadRequest",
            404 => "NotFound",
            405 => "MethodNotAllowed",
            409 => "Conflict",
            410 => "Expired",
            415 => "UnsupportedMediaType",
            422 => "Invalid",
            429 => "TooManyRequests",
            503 => "ServiceUnavailable",
            504 => "Timeout",
            _ => "InternalError",
        };
        Self {
            code,
            reason,
            message: message.into(),
            details: json!({}),
        }
    }

    pub fn status(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "code": self.code,
               "reason": self.reason, "message": self.message, "details": self.details})
    }
}

pub fn create(
    store: &mut Store,
    kind: &Kind,
    namespace: &str,
    body: Value,
) -> Result<Object, Refusal> {
    let name = match (
        text(&body["metadata"]["name"]),
        text(&body["metadata"]["generateName"]),
    ) {
        ("", "") => return Err(Refusal::new(422, "metadata.name is required")),
        ("", stem) => format!("{stem}{}", store.version),
        (name, _) => name.into(),
    };
    if store.objects.get(kind, namespace, &name).is_some() {
        let message = format!("{} {name:?} already exists", kind.plural());
        return Err(Refusal {
            reason: "AlreadyExists",
            ..Refusal::new(409, message)
        });
    }
    validate(kind, &body)?;
    let status = if *kind == Kind::NODE {
        &body["status"]
    } else {
        &Value::Null
    };
    let patch = json!({"status": status, "metadata": {"name": name, "namespace": namespace, "uid": null,
        "generation": null, "creationTimestamp": null, "deletionTimestamp": null}});
    Ok(store.insert(kind, &merged(body, &patch)))
}

/// Writes `new` over an object, or over one of its subresources.
pub fn replace(
    store: &mut Store,
    kind: &Kind,
    old: &Object,
    (subresource, manager): (&str, &str),
    mut new: Value,
) -> Result<Object, Refusal> {
    check_preconditions(old, &new["metadata"])?;
    validate(kind, &new)?;
    let with_status = |mut base: Value, status: Value| {
        if let Some(fields) = base.as_object_mut() {
            fields.remove("status");
            fields.extend((!status.is_null()).then(|| ("status".into(), status)));
        }
        base
    };
    let mut value = match subresource {
        "status" => with_status(
            old.to_value(),
            new.get_mut("status").map(Value::take).unwrap_or_default(),
        ),
        "scale" => merged(
            old.to_value(),
            &json!({"spec": {"replicas": new["spec"]["replicas"].as_u64().unwrap_or(0)}}),
        ),
        _ => {
            let kept = [
                "name",
                "namespace",
                "uid",
                "resourceVersion",
                "generation",
                "creationTimestamp",
                "deletionTimestamp",
                "deletionGracePeriodSeconds",
            ];
            let metadata: Value = kept
                .iter()
                .map(|field| (*field, old["metadata"][field].clone()))
                .collect();
            let identity =
                json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata});
            without_zeroes(
                kind,
                merged(with_status(new, old["status"].clone()), &identity),
            )
        }
    };
    if *kind == Kind::DEPLOYMENT && value["spec"]["replicas"] != old["spec"]["replicas"] {
        let manager = Some(manager)
            .filter(|x| !x.is_empty())
            .unwrap_or(&store.author.name);
        value["metadata"]["managedFields"] = replicas_set_by(manager);
    }
    Ok(store.update(kind, old, value))
}

/// A Node is stored without its empty fields.
fn without_zeroes(kind: &Kind, mut value: Value) -> Value {
    if let Some(spec) = value
        .get_mut("spec")
        .and_then(Value::as_object_mut)
        .filter(|_| *kind == Kind::NODE)
    {
        spec.retain(|_, field| *field != false && *field != json!([]));
    }
    value
}

fn validate(kind: &Kind, body: &Value) -> Result<(), Refusal> {
    let replicas = &body["spec"]["replicas"];
    if is_scalable(kind)
        && !replicas.is_null()
        && replicas
            .as_u64()
            .is_none_or(|count| count > i32::MAX as u64)
    {
        return Err(Refusal::new(
            422,
            "spec.replicas must be a whole number that is not negative",
        ));
    }
    let size = |field: &str| {
        crate::object::entries(&body[field])
            .map(|(_, value)| text(value).len())
            .sum::<usize>()
    };
    if *kind == Kind::CONFIG_MAP && size("data") + size("binaryData") * 3 / 4 > CONFIG_MAP_BYTES {
        return Err(Refusal::new(
            422,
            "a ConfigMap may hold at most 1048576 bytes",
        ));
    }
    Ok(())
}

fn check_preconditions(object: &Object, expected: &Value) -> Result<(), Refusal> {
    for field in ["uid", "resourceVersion"] {
        if !text(&expected[field]).is_empty() && expected[field] != object["metadata"][field] {
            return Err(Refusal::new(
                409,
                format!("{} has been modified: its {field} differs", object.name()),
            ));
        }
    }
    Ok(())
}

pub fn scale_of(object: &Object) -> Value {
    let metadata = json!({"name": object.name(), "namespace": object.namespace(), "uid": object.uid(),
                          "resourceVersion": object.version()});
    // The real Scale leaves out a count of zero.
    let spec = if object.replicas() == 0 {
        json!({})
    } else {
        json!({"replicas": object.replicas()})
    };
    json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": spec,
           "status": {"replicas": object["status"]["replicas"].as_u64().unwrap_or(0)}})
}

pub fn delete(
    store: &mut Store,
    kind: &Kind,
    old: &Object,
    options: &Value,
) -> Result<Object, Refusal> {
    check_preconditions(old, &options["preconditions"])?;
    Ok(store.delete(kind, old, grace_in(options)))
}

/// A negative grace period is taken for one second.
fn grace_in(options: &Value) -> Option<u64> {
    let seconds = options["gracePeriodSeconds"].as_i64();
    seconds.map(|x| u64::try_from(x).unwrap_or(1))
}

pub fn evict(store: &mut Store, pod: &Object, options: &Value) -> Result<(), Refusal> {
    check_preconditions(pod, &options["preconditions"])?;
    if pod.is_active() && pod.phase() != "Pending" {
        check_budget(store, pod)?;
    }
    store.is_evicting = true;
    store.disrupt(pod, "EvictionByEvictionAPI", grace_in(options));
    store.is_evicting = false;
    Ok(())
}

fn check_budget(store: &Store, pod: &Object) -> Result<(), Refusal> {
    let mut covering = budgets::covering(store, pod);
    let Some(budget) = covering.next() else {
        return Ok(());
    };
    if covering.next().is_some() {
        return Err(Refusal::new(
            500,
            "This pod has more than one PodDisruptionBudget",
        ));
    }
    let health = budgets::health(store, budget);
    let lets_unready_go = budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
        || (health.desired > 0 && health.current >= health.desired);
    if health.allowed() > 0 || (!pod.is_ready() && lets_unready_go) {
        return Ok(());
    }
    let cause = json!({"reason": "DisruptionBudget", "message": format!("The disruption budget {} is spent", budget.name())});
    let refusal = Refusal::new(
        429,
        "Cannot evict pod as it would violate the pod's disruption budget.",
    );
    Err(Refusal {
        details: json!({"causes": [cause]}),
        ..refusal
    })
}
