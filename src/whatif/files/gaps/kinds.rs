//! Kinds that were not saved, though other objects refer to them.

use std::collections::BTreeSet;

use plimsoll_proto::words::brief;
use serde_json::Value;

use super::{Document, Purpose};

const MACHINE_API: &str = "machine.openshift.io";
const CLUSTER_API: &str = "cluster.x-k8s.io";

/// A kind, the sign that the cluster has it, and the end of the sentence that tells of its absence.
type Gap = (&'static str, fn(&Document) -> bool, &'static str);

const ALWAYS: [Gap; 17] = [
    (
        "PodDisruptionBudget",
        |x| x.kind() == "Pod",
        ", so none is taken into account.",
    ),
    (
        "ClusterAutoscaler",
        |x| x.is(MACHINE_API, "Machine"),
        ", so only flags set limits and delays.",
    ),
    (
        "MachineAutoscaler",
        |x| {
            x.value["metadata"]["annotations"]["autoscaling.openshift.io/machineautoscaler"]
                .is_string()
        },
        ", so only annotations give the groups bounds.",
    ),
    (
        "MachineSet",
        |x| is_owned_by(x, "MachineSet"),
        ", so Machines belong to no group.",
    ),
    (
        "MachineDeployment",
        |x| is_owned_by(x, "MachineDeployment"),
        ", so the MachineSets that have one are not scaled.",
    ),
    (
        "Cluster",
        |x| x.is(CLUSTER_API, "Machine"),
        ", so it is taken not to be paused.",
    ),
    (
        "DaemonSet",
        |x| is_owned_by(x, "DaemonSet"),
        ", so what they take from a new node may be misjudged.",
    ),
    (
        "Namespace",
        |x| affinity_terms(x).any(|term| !term["namespaceSelector"].is_null()),
        ", so pod affinity that selects namespaces may be misjudged.",
    ),
    (
        "PersistentVolumeClaim",
        |x| {
            let mut volumes = pod_spec(x)["volumes"].as_array().into_iter().flatten();
            volumes.any(|x| x["persistentVolumeClaim"].is_object() || x["ephemeral"].is_object())
        },
        ", so a pod that has a claim fits no other node.",
    ),
    (
        "PersistentVolume",
        |x| x.kind() == "PersistentVolumeClaim" && x.has("/spec/volumeName"),
        ", so a pod with a bound claim fits no other node.",
    ),
    (
        "StorageClass",
        |x| x.kind() == "PersistentVolumeClaim" && !x.has("/spec/volumeName"),
        ", so a pod whose claim is not bound yet gets no node.",
    ),
    (
        "CSINode",
        |x| x.kind() == "PersistentVolume" && x.has("/spec/csi"),
        ", so a node may attach any number of volumes.",
    ),
    (
        "DeviceClass",
        |x| x.kind().starts_with("ResourceClaim"),
        ", so a pod that claims devices fits no other node.",
    ),
    (
        "ResourceClaim",
        |x| x.has("/status/resourceClaimStatuses/0") || claims_by(x, "resourceClaimName"),
        ", so a pod that claims devices fits no other node.",
    ),
    (
        "ResourceClaimTemplate",
        |x| claims_by(x, "resourceClaimTemplateName"),
        ", so a pod that claims devices fits no other node.",
    ),
    (
        "ResourceSlice",
        |x| x.kind() == "ResourceClaim" && x.has("/status/allocation"),
        ", so no node has DRA devices.",
    ),
    (
        "PodTemplate",
        |x| x.kind() == "ProvisioningRequest" || x.has("/spec/podTemplateRef"),
        ", so no room is sought for what refers to one.",
    ),
];

const IN_A_PLAN: [Gap; 3] = [
    ("Node", |_| true, "."),
    (
        "Machine",
        |_| true,
        ", so every replica counts as still on its way.",
    ),
    (
        "Pod",
        |_| true,
        ", so every node looks unneeded. `plimsoll simulate` makes pods from Deployments and the like; `plan` does not.",
    ),
];

const IN_A_SIMULATION: [Gap; 2] = [
    (
        "Machine",
        |x| {
            x.value["metadata"]["annotations"]
                .as_object()
                .is_some_and(|all| {
                    all.contains_key("machine.openshift.io/machine")
                        || all.contains_key("cluster.x-k8s.io/machine")
                })
        },
        ", so each replica gets a new node, beside those in the files.",
    ),
    (
        "PriorityClass",
        |x| {
            let (spec, built_in) = (pod_spec(x), "system-");
            let class = spec["priorityClassName"].as_str().unwrap_or(built_in);
            spec["priority"].is_null() && !class.starts_with(built_in)
        },
        ", so new pods have priority 0.",
    ),
];

pub fn missing(documents: &[Document], purpose: Purpose) -> Vec<String> {
    // One of OpenShift's settings is a kind named Node.
    let objects = documents
        .iter()
        .filter(|x| !x.is("config.openshift.io", "Node"));
    let held: BTreeSet<&str> = objects.map(Document::kind).collect();
    let own: &[Gap] = match purpose {
        Purpose::Plan => &IN_A_PLAN,
        Purpose::Simulate => &IN_A_SIMULATION,
    };
    let gaps = own.iter().chain(&ALWAYS);
    let gaps = gaps.filter(|(kind, sign, _)| !held.contains(kind) && documents.iter().any(sign));
    let mut notes: Vec<_> = gaps
        .map(|(kind, _, ending)| format!("The files hold no {kind}{ending}"))
        .collect();

    let groups = documents.iter().filter(|x| x.group() == CLUSTER_API);
    let templates: BTreeSet<&str> = groups
        .filter(|x| x.value["spec"]["replicas"] == 0)
        .map(|x| x.text("/spec/template/spec/infrastructureRef/kind"))
        .filter(|kind| !kind.is_empty() && !held.contains(kind))
        .collect();
    notes.extend(templates.into_iter().map(|kind| {
        let kind = brief(kind, 80);
        format!("The files hold no {kind}, so only annotations tell the size of an empty group.")
    }));
    notes
}

fn is_owned_by(document: &Document, kind: &str) -> bool {
    let owners = document.items("/metadata/ownerReferences");
    owners.iter().any(|owner| owner["kind"] == kind)
}

/// Of a pod, or of a workload's pods.
fn pod_spec(document: &Document) -> &Value {
    let spec = &document.value["spec"];
    spec.pointer("/template/spec").unwrap_or(spec)
}

fn claims_by(document: &Document, field: &str) -> bool {
    let mut claims = pod_spec(document)["resourceClaims"]
        .as_array()
        .into_iter()
        .flatten();
    claims.any(|claim| claim[field].is_string())
}

fn affinity_terms(document: &Document) -> impl Iterator<Item = &Value> {
    let affinity = &pod_spec(document)["affinity"];
    ["podAffinity", "podAntiAffinity"]
        .into_iter()
        .filter_map(|kind| {
            affinity[kind]["requiredDuringSchedulingIgnoredDuringExecution"].as_array()
        })
        .flatten()
}
