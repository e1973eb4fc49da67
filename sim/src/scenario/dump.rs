//! Fills the gaps in a partial dump, and leaves out what is not played.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Flavor, Kind, Object, Objects, View, manifest,
    object::{entries, items, merged, text},
    selector::selects,
};

/// Only one machine API is played, and no MachinePool.
pub fn leave_out_other_groups(objects: &mut Objects, flavor: Flavor) -> Vec<String> {
    let is_machinery = |kind: &&Kind| {
        matches!(
            &*kind.name,
            "Machine" | "MachineSet" | "MachineDeployment" | "MachinePool"
        )
    };
    let others: Vec<_> = objects
        .kinds()
        .filter(is_machinery)
        .filter(|kind| !flavor.kinds().contains(kind))
        .cloned()
        .collect();
    others.iter().for_each(|kind| objects.remove_kind(kind));
    others
        .iter()
        .map(|kind| {
            format!(
                "{} of {} is not simulated and was left out",
                kind.name, kind.api_version
            )
        })
        .collect()
}

/// Gives each Machine what its controllers would have: a finalizer, an owner and a Node.
pub fn link_machines(objects: &mut Objects, flavor: Flavor) {
    let unnamed: Vec<_> = objects
        .all(&flavor.machine_set())
        .filter(|set| set.uid().is_empty())
        .cloned()
        .collect();
    for set in unnamed {
        let uid = json!({"metadata": {"uid": format!("uid-of-{}", set.name())}});
        objects.insert(&flavor.machine_set(), merged(set.to_value(), &uid).into());
    }
    let before = objects.clone();
    let view = View {
        flavor,
        objects: &before,
    };
    for machine in view.all_machines() {
        let mut patch = json!({"metadata": {"finalizers": [crate::cloud::FINALIZER]}});
        if let Some(set) = view.set_of(machine) {
            patch["metadata"]["ownerReferences"] = set.as_owner();
        } else if machine.owner_kind().is_empty() {
            let adopts = |set: &&Object| {
                set.namespace() == machine.namespace()
                    && selects(&set["spec"]["selector"], machine.labels())
            };
            patch["metadata"]["ownerReferences"] = view
                .sets()
                .find(adopts)
                .map_or(Value::Null, Object::as_owner);
        }
        let id = &machine["spec"]["providerID"];
        if machine.node_name().is_none() && id.is_string() {
            let node = view.nodes().find(|node| node["spec"]["providerID"] == *id);
            patch["status"] = node.map_or(
                json!({}),
                |node| json!({"nodeRef": {"kind": "Node", "name": node.name()}}),
            );
        }
        objects.insert(&flavor.machine(), merged(machine.to_value(), &patch).into());
    }
}

pub fn latest_time(objects: &Objects) -> Option<Timestamp> {
    let times = objects
        .kinds()
        .flat_map(|kind| objects.all(kind))
        .flat_map(|object| {
            let conditions = items(&object["status"]["conditions"]).iter();
            let stamps = conditions.flat_map(|condition| {
                [
                    text(&condition["lastHeartbeatTime"]),
                    text(&condition["lastTransitionTime"]),
                ]
            });
            stamps.chain([object.created()])
        });
    times.filter_map(|time| time.parse().ok()).max()
}

/// A dump of pods without their kind of controller gets controllers that are modelled on the pods.
/// Otherwise no pod could be moved.
pub fn supply_controllers(objects: &mut Objects) -> Vec<String> {
    let (before, mut notes) = (objects.clone(), Vec::new());
    for kind in [
        Kind::REPLICA_SET,
        Kind::STATEFUL_SET,
        Kind::DAEMON_SET,
        Kind::JOB,
    ] {
        let mut families: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for pod in before
            .all(&Kind::POD)
            .filter(|pod| pod.owner_kind() == kind.name && pod.is_active())
        {
            families
                .entry((pod.namespace(), pod.owner_name()))
                .or_default()
                .push(pod);
        }
        if before.count(&kind) > 0 || families.is_empty() {
            continue;
        }
        notes.push(format!(
            "there is no {}, so each is modelled on its pods",
            kind.name
        ));
        for controller in families
            .values()
            .filter_map(|pods| controller_of(&before, &kind, pods))
        {
            objects.insert(&kind, controller.into());
        }
    }
    notes
}

fn controller_of(objects: &Objects, kind: &Kind, pods: &[&Object]) -> Option<Value> {
    let pod = pods.first()?;
    let mut spec = merged(pod["spec"].clone(), &json!({"nodeName": null}));
    if *kind == Kind::DAEMON_SET {
        spec = merged(spec, &json!({"affinity": {"nodeAffinity": null}}));
    }
    let template = json!({"metadata": {"labels": pod.labels(), "annotations": pod["metadata"]["annotations"]}, "spec": spec});
    let selects_pod = |deployment: &&Object| {
        deployment.namespace() == pod.namespace()
            && selects(&deployment["spec"]["selector"], pod.labels())
    };
    let deployment = objects
        .all(&Kind::DEPLOYMENT)
        .find(selects_pod)
        .filter(|_| *kind == Kind::REPLICA_SET);
    let selector = deployment.map_or_else(|| selector_of(pods), |x| x["spec"]["selector"].clone());
    let template = deployment.map_or(template, |deployment| {
        deployment["spec"]["template"].clone()
    });
    let size = if *kind == Kind::JOB {
        "parallelism"
    } else {
        "replicas"
    };
    let owner = items(&pod["metadata"]["ownerReferences"])
        .iter()
        .find(|owner| owner["controller"] == true);
    let metadata = json!({"uid": owner.map(|owner| &owner["uid"]), "ownerReferences": deployment.map(Object::as_owner)});
    let identity = manifest::object(kind, pod.namespace(), pod.owner_name());
    Some(merged(
        identity,
        &json!({"metadata": metadata, "spec": {size: pods.len(), "selector": selector, "template": template}}),
    ))
}

/// By the labels that the pods share, but for those that each gets from its node.
fn selector_of(pods: &[&Object]) -> Value {
    let is_shared = |(key, value): &(&String, &Value)| {
        ![manifest::ZONE, manifest::REGION].contains(&key.as_str())
            && pods.iter().all(|pod| pod.labels()[key.as_str()] == **value)
    };
    let first = pods.iter().take(1).flat_map(|pod| entries(pod.labels()));
    let shared = BTreeMap::from_iter(first.filter(is_shared));
    match shared.is_empty() {
        true => Value::Null,
        false => json!({"matchLabels": shared}),
    }
}
