//! What the collector makes of API objects, from files and from a live server.

mod devices;
mod groups;
mod live;
mod local_volumes;
mod machines;
mod pods;
mod policy;
mod properties;
mod providers;
mod scalars;
mod templates;
mod tenants;
mod unseen_nodes;
mod versions;
mod volumes;
mod wishes;
mod workloads;

use plimsoll_collector::{Settings, snapshot_of};
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Group, Shape};
use serde_json::{Value, json};

const MAPI: &str = "machine.openshift.io/v1beta1";
const CAPI1: &str = "cluster.x-k8s.io/v1beta1";
const CAPI2: &str = "cluster.x-k8s.io/v1beta2";
const LEGACY: &str = "cluster.k8s.io/v1alpha1";
const HOME: &str = "openshift-machine-api";
const GIB: i64 = 1 << 30;

fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    cluster_with(objects, &Settings::default())
}

fn cluster_with(objects: impl IntoIterator<Item = Value>, settings: &Settings) -> Cluster {
    snapshot_of(objects, settings).into()
}

trait Edit: Sized {
    /// Merges in a piece of YAML.
    fn with(self, yaml: &str) -> Self;
    fn note(self, key: &str, value: &str) -> Self;
    fn owned_by(self, owner: &Value) -> Self;
}

impl Edit for Value {
    fn with(mut self, yaml: &str) -> Self {
        merge(
            &mut self,
            serde_saphyr::from_str(&format!("{{{yaml}}}")).unwrap(),
        );
        self
    }

    fn note(mut self, key: &str, value: &str) -> Self {
        self["metadata"]["annotations"][key] = value.into();
        self
    }

    fn owned_by(mut self, owner: &Value) -> Self {
        let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
        self["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true}]);
        self
    }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (target, patch) => *target = patch,
    }
}

/// `key` is `<namespace>/<name>`, or the name alone.
fn object(api_version: &str, kind: &str, key: &str) -> Value {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let metadata = json!({"name": name, "namespace": namespace, "uid": format!("{kind}-{name}"), "creationTimestamp": "1970-01-01T00:00:00Z"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

fn api_group(api_version: &str) -> &str {
    api_version.split('/').next().unwrap()
}

/// A group object with 2 replicas, and bounds of 1 and 5.
fn group(api: &str, kind: &str, name: &str) -> Value {
    let stem = format!("{}/cluster-api-autoscaler-node-group", api_group(api));
    object(api, kind, &format!("{HOME}/{name}"))
        .with(&format!(
            "spec: {{replicas: 2, clusterName: lab, selector: {{matchLabels: {{group: {name}}}}}}}"
        ))
        .note(&format!("{stem}-min-size"), "1")
        .note(&format!("{stem}-max-size"), "5")
}

fn machine(name: &str, owner: &Value) -> Value {
    let key = format!(
        "{}/{name}",
        owner["metadata"]["namespace"].as_str().unwrap()
    );
    let mut machine =
        object(owner["apiVersion"].as_str().unwrap(), "Machine", &key).owned_by(owner);
    machine["spec"] = json!({"clusterName": owner["spec"]["clusterName"]});
    machine
}

fn node(name: &str) -> Value {
    object("v1", "Node", name).with(
        "status: {capacity: {cpu: '4', memory: 16Gi}, conditions: [{type: Ready, status: 'True'}]}",
    )
}

fn pod(name: &str, spec: &str) -> Value {
    object("v1", "Pod", &format!("d/{name}")).with(&format!("spec: {{{spec}}}"))
}

#[track_caller]
fn only_group(cluster: &Cluster) -> &Group {
    assert_eq!(cluster.groups().len(), 1, "{:?}", cluster.groups().keys());
    cluster.groups().values().next().unwrap()
}

fn shape<'a>(cluster: &'a Cluster, name: &str) -> &'a Shape {
    cluster
        .shape(cluster.pod(&format!("d/{name}")).unwrap().shape)
        .unwrap()
}

fn problems(cluster: &Cluster) -> Vec<String> {
    cluster
        .problems()
        .values()
        .map(|problem| format!("{}: {}", problem.id, problem.message))
        .collect()
}

fn map<V: Clone, T: From<V>>(pairs: &[(&str, V)]) -> std::collections::BTreeMap<String, T> {
    pairs
        .iter()
        .map(|(key, value)| ((*key).to_owned(), value.clone().into()))
        .collect()
}
