use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    ops::Deref,
    sync::{Arc, OnceLock},
};

use serde_json::{Value, json};

use crate::Kind;

/// An API object, cheap to clone. Missing and mistyped fields read as empty.
#[derive(Clone, Debug)]
pub struct Object(Arc<Parsed>);

/// What many readers need of one version is worked out once.
#[derive(Debug)]
struct Parsed {
    /// This or `json` is always there, and the other is made from it when asked for.
    value: OnceLock<Value>,
    json: OnceLock<String>,
    facts: Facts,
    amounts: OnceLock<BTreeMap<String, i128>>,
    /// A digest of a set's selector.
    selector: OnceLock<u64>,
    /// The first such digest that a Machine was tested against, and whether that selector picks it.
    selected_by: OnceLock<(u64, bool)>,
}

#[derive(Clone, Debug)]
struct Facts {
    /// `NAMESPACE/NAME`.
    key: Arc<str>,
    namespace_length: usize,
    kind: String,
    uid: String,
    owner_kind: String,
    owner_name: String,
    node_name: String,
    phase: String,
    deleting: bool,
    ready: bool,
    is_node_agent: bool,
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

pub(crate) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub(crate) fn key(namespace: &str, name: &str) -> String {
    [namespace, "/", name].concat()
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == name)
}

/// The text of a JSON value, or nothing.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a JSON array, or none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// The entries of a JSON object, or none.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// `value` with a JSON merge patch applied.
pub(crate) fn merged(mut value: Value, patch: &Value) -> Value {
    json_patch::merge(&mut value, patch);
    value
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        let metadata = &value["metadata"];
        let owners = items(&metadata["ownerReferences"]);
        let owner = owners
            .iter()
            .find(|owner| owner["controller"] == true)
            .unwrap_or(&Value::Null);
        let node = value["spec"]["nodeName"]
            .as_str()
            .or(value["status"]["nodeRef"]["name"].as_str());
        let namespace = text(&metadata["namespace"]);
        let annotations = &metadata["annotations"];
        let facts = Facts {
            is_node_agent: owner["kind"] == "DaemonSet"
                || annotations["kubernetes.io/config.mirror"].is_string()
                || annotations["cluster-autoscaler.kubernetes.io/daemonset-pod"] == "true",
            key: key(namespace, text(&metadata["name"])).into(),
            namespace_length: namespace.len(),
            kind: text(&value["kind"]).into(),
            ready: condition(&value, "Ready").is_some_and(|ready| ready["status"] == "True"),
            uid: text(&metadata["uid"]).into(),
            owner_kind: text(&owner["kind"]).into(),
            owner_name: text(&owner["name"]).into(),
            node_name: node.unwrap_or_default().into(),
            phase: text(&value["status"]["phase"]).into(),
            deleting: metadata["deletionTimestamp"].is_string(),
        };
        Self::new(facts, value.into(), OnceLock::new())
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        (self.0.value).get_or_init(|| serde_json::from_str(self.json()).unwrap_or_default())
    }
}

impl Object {
    fn new(facts: Facts, value: OnceLock<Value>, json: OnceLock<String>) -> Self {
        Self(Arc::new(Parsed {
            value,
            json,
            facts,
            amounts: OnceLock::new(),
            selector: OnceLock::new(),
            selected_by: OnceLock::new(),
        }))
    }

    /// The items of a built-in kind's list do not name their kind.
    pub(crate) fn of_kind(kind: &Kind, value: Value) -> Self {
        merged(
            value,
            &json!({"apiVersion": kind.api_version, "kind": kind.name}),
        )
        .into()
    }

    /// The same object in a tenth of the memory, until a field of it is read.
    pub(crate) fn packed(&self) -> Self {
        let json = self.json().to_owned();
        Self::new(self.0.facts.clone(), OnceLock::new(), json.into())
    }

    pub fn to_value(&self) -> Value {
        Value::clone(self)
    }

    pub fn kind(&self) -> Kind {
        Kind::new(text(&self["apiVersion"]), text(&self["kind"]))
    }

    pub fn name(&self) -> &str {
        &self.0.facts.key[self.0.facts.namespace_length + 1..]
    }

    pub fn namespace(&self) -> &str {
        &self.0.facts.key[..self.0.facts.namespace_length]
    }

    pub(crate) fn key(&self) -> &Arc<str> {
        &self.0.facts.key
    }

    pub(crate) fn kind_name(&self) -> &str {
        &self.0.facts.kind
    }

    /// As it goes on the wire.
    pub(crate) fn json(&self) -> &str {
        (self.0.json).get_or_init(|| serde_json::to_string(&**self).unwrap_or_default())
    }

    /// A Pod's requests or a Node's capacity, which `read` is asked for only once.
    pub(crate) fn amounts(
        &self,
        read: impl FnOnce() -> BTreeMap<String, i128>,
    ) -> &BTreeMap<String, i128> {
        self.0.amounts.get_or_init(read)
    }

    pub fn uid(&self) -> &str {
        &self.0.facts.uid
    }

    pub fn version(&self) -> &str {
        text(&self["metadata"]["resourceVersion"])
    }

    pub fn created(&self) -> &str {
        text(&self["metadata"]["creationTimestamp"])
    }

    pub fn path(&self) -> String {
        self.kind().path(self.namespace(), self.name())
    }

    pub fn labels(&self) -> &Value {
        &self["metadata"]["labels"]
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn is_deleting(&self) -> bool {
        self.0.facts.deleting
    }

    pub fn phase(&self) -> &str {
        &self.0.facts.phase
    }

    /// The kind of the object's controller; empty if it has none.
    pub fn owner_kind(&self) -> &str {
        &self.0.facts.owner_kind
    }

    pub fn owner_name(&self) -> &str {
        &self.0.facts.owner_name
    }

    pub fn is_owned_by(&self, owner: &Object) -> bool {
        self.owner_name() == owner.name()
            && self.namespace() == owner.namespace()
            && owner.kind_name() == self.owner_kind()
    }

    /// Whether a set's selector picks this object, which `test` is mostly asked only once.
    pub(crate) fn is_picked_by(&self, set: &Object, test: impl Fn() -> bool) -> bool {
        let selector = *(set.0.selector).get_or_init(|| digest(&set["spec"]["selector"]));
        match *self.0.selected_by.get_or_init(|| (selector, test())) {
            (tested, verdict) if tested == selector => verdict,
            _ => test(),
        }
    }

    /// The `ownerReferences` of something that this object controls.
    pub fn as_owner(&self) -> Value {
        json!([{"apiVersion": self["apiVersion"], "kind": self["kind"], "name": self.name(),
                "uid": self.uid(), "controller": true}])
    }

    pub fn replicas(&self) -> usize {
        let replicas = self["spec"]["replicas"].as_u64().unwrap_or(1);
        replicas.min(i32::MAX as u64) as usize
    }

    /// The Node of a Pod or a Machine.
    pub fn node_name(&self) -> Option<&str> {
        Some(self.0.facts.node_name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn condition(&self, name: &str) -> Option<&Value> {
        condition(self, name)
    }

    /// Whether the object has this condition, and it is true.
    pub fn holds(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|x| x["status"] == "True")
    }

    /// The object's conditions, with this one in place of any of its type.
    pub(crate) fn conditions_with(&self, new: Value) -> Value {
        let mut all = items(&self["status"]["conditions"]).to_vec();
        all.retain(|old| old["type"] != new["type"]);
        all.push(new);
        all.into()
    }

    /// A Pod's conditions, with the one that says that the cluster ends it, and not its own fault.
    pub(crate) fn conditions_as_disrupted(&self, reason: &str, stamp: &str) -> Value {
        self.conditions_with(json!({"type": "DisruptionTarget", "status": "True",
            "reason": reason, "lastTransitionTime": stamp}))
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        items(&self["metadata"]["finalizers"])
            .iter()
            .any(|x| x == name)
    }

    /// Whether a Node or a Pod is Ready.
    pub fn is_ready(&self) -> bool {
        self.0.facts.ready
    }

    /// Of a Pod.
    pub(crate) fn priority(&self) -> i64 {
        self["spec"]["priority"].as_i64().unwrap_or(0)
    }

    pub fn taints(&self) -> &[Value] {
        items(&self["spec"]["taints"])
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints().iter().any(|taint| taint["key"] == key)
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"] == true
    }

    /// Whether a Pod has run to its end.
    pub fn is_finished(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// Whether a Pod runs, or waits to, and has not been told to stop.
    pub fn is_active(&self) -> bool {
        !self.is_deleting() && !self.is_finished()
    }

    /// Whether a Pod belongs to its node, and needs no other home when the node goes.
    pub fn is_node_agent(&self) -> bool {
        self.0.facts.is_node_agent
    }
}
