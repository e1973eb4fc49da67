//! ResourceClaims follow their pods, and ResourceSlices their nodes.

use serde_json::{Value, json};

use crate::{
    Kind, Object, Objects,
    object::{items, text},
    store::Store,
};

pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

pub fn sync(store: &mut Store) {
    if Kind::DRA.iter().all(|kind| store.objects.count(kind) == 0) {
        return;
    }
    let objects = store.objects.clone();
    for slice in objects.all(&Kind::SLICE) {
        if slice["spec"]["nodeName"]
            .as_str()
            .is_some_and(|x| objects.node(x).is_none())
        {
            store.delete(&Kind::SLICE, slice, None);
        }
    }
    for claim in objects.all(&Kind::DEVICE_CLAIM) {
        release(store, &objects, claim);
    }
    let has_templates = objects.count(&Kind::DEVICE_TEMPLATE) > 0;
    for pod in objects.all(&Kind::POD).take_while(|_| has_templates) {
        make(store, &objects, pod);
    }
}

/// The name of the claim for an entry of the pod's `spec.resourceClaims`, once there is one.
pub fn name_of<'a>(pod: &'a Object, entry: &'a Value) -> Option<&'a str> {
    let mut made = items(&pod["status"]["resourceClaimStatuses"]).iter();
    made.find(|x| x["name"] == entry["name"]).unwrap_or(entry)["resourceClaimName"].as_str()
}

fn make(store: &mut Store, objects: &Objects, pod: &Object) {
    let known = items(&pod["status"]["resourceClaimStatuses"]);
    let mut made = Vec::new();
    for entry in items(&pod["spec"]["resourceClaims"]) {
        let template = objects.get(
            &Kind::DEVICE_TEMPLATE,
            pod.namespace(),
            text(&entry["resourceClaimTemplateName"]),
        );
        if let Some(template) =
            template.filter(|_| pod.is_active() && name_of(pod, entry).is_none())
        {
            let name = format!("{}-{}-{}", pod.name(), text(&entry["name"]), store.version);
            let metadata = json!({"name": name, "namespace": pod.namespace(), "ownerReferences": pod.as_owner()});
            store.insert(
                &Kind::DEVICE_CLAIM,
                &json!({"metadata": metadata, "spec": template["spec"]["spec"]}),
            );
            made.push(json!({"name": entry["name"], "resourceClaimName": name}));
        }
    }
    if !made.is_empty() {
        store.patch(
            &Kind::POD,
            pod,
            &json!({"status": {"resourceClaimStatuses": ([known, &made].concat())}}),
        );
    }
}

fn release(store: &mut Store, objects: &Objects, claim: &Object) {
    let is_alive = |reference: &Value| {
        let pod = objects.get(&Kind::POD, claim.namespace(), text(&reference["name"]));
        pod.is_some_and(|pod| {
            !pod.is_finished() && reference["uid"].as_str().is_none_or(|x| x == pod.uid())
        })
    };
    let users = items(&claim["status"]["reservedFor"]);
    let staying = Vec::from_iter(
        users
            .iter()
            .filter(|x| x["resource"] != "pods" || is_alive(x)),
    );
    let is_ours = claim.has_finalizer(FINALIZER);
    if staying.is_empty() && is_ours {
        let status = json!({"reservedFor": null, "allocation": null});
        store.patch(
            &Kind::DEVICE_CLAIM,
            claim,
            &json!({"metadata": {"finalizers": null}, "status": status}),
        );
    } else if staying.len() < users.len() {
        store.patch(
            &Kind::DEVICE_CLAIM,
            claim,
            &json!({"status": {"reservedFor": staying}}),
        );
    } else if claim.owner_kind() == "Pod" && !is_alive(&claim["metadata"]["ownerReferences"][0]) {
        store.delete(&Kind::DEVICE_CLAIM, claim, None);
    }
}
