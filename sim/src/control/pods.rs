//! Makes a pod from its controller's template.

use serde_json::{Value, json};

use crate::{Kind, Object, manifest::READY_SECONDS, object::merged, startup, store::Store};

/// No pod is created beyond this many, which is the most that Kubernetes supports.
pub const MAX_PODS: usize = 150_000;

/// `additions` are merged into the template. Without a name there, the pod gets a fresh one.
pub fn create(store: &mut Store, owner: &Object, additions: &Value) {
    let name = match additions["metadata"]["name"].as_str() {
        Some(name) => name.into(),
        None => format!("{}-{}", owner.name(), store.version),
    };
    let is_taken = (store.objects.get(&Kind::POD, owner.namespace(), &name)).is_some();
    if is_taken || store.objects.count(&Kind::POD) >= MAX_PODS {
        return;
    }
    let template = &owner["spec"]["template"];
    let mut metadata =
        json!({"name": name, "namespace": owner.namespace(), "ownerReferences": owner.as_owner()});
    // A kubelet sees only the pod, so the owner's hint at how slow it is goes there.
    let hint = owner["spec"]["minReadySeconds"].as_u64().filter(|x| *x > 0);
    if let Some(seconds) = hint.filter(|_| !startup::is_stated(template)) {
        metadata["annotations"] = json!({READY_SECONDS: seconds.to_string()});
    }
    let pod = merged(template.clone(), additions);
    store.insert(&Kind::POD, &merged(pod, &json!({"metadata": metadata})));
}
