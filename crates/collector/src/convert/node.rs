//! Nodes and taints.

use plimsoll_proto::{keys, v1};
use serde::Deserialize;
use serde_json::Value;

use super::{Resources, amounts};
use crate::decode::{Condition, Conditions, Meta, Object, key, required, salvage};
use crate::kinds::apis::Api;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    #[default]
    #[serde(rename = "")]
    Any,
}

impl Effect {
    pub(crate) fn number(self) -> i32 {
        i32::from(match self {
            Self::NoSchedule => v1::TaintEffect::NoSchedule,
            Self::PreferNoSchedule => v1::TaintEffect::PreferNoSchedule,
            Self::NoExecute => v1::TaintEffect::NoExecute,
            Self::Any => v1::TaintEffect::Unspecified,
        })
    }
}

#[derive(Clone, PartialEq, Deserialize)]
pub(crate) struct Taint {
    #[serde(deserialize_with = "required")]
    pub key: String,
    #[serde(default)]
    pub value: String,
    #[serde(deserialize_with = "required")]
    pub effect: Effect,
}

impl From<Taint> for v1::Taint {
    fn from(taint: Taint) -> Self {
        Self {
            key: taint.key,
            value: taint.value,
            effect: taint.effect.number(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct NodeSpec {
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeStatus {
    capacity: Resources,
    allocatable: Option<Resources>,
    conditions: Conditions,
    declared_features: Vec<String>,
    pub node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NodeInfo {
    pub kubelet_version: String,
}

/// What a Node says about where it came from.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Origin {
    pub created_ms: i64,
    /// In the form of [`instance`].
    pub instance: String,
    /// Its Machine's `<namespace>/<name>`, or the name alone.
    pub machine: String,
    /// Its Cluster's `<namespace>/<name>`, or the name alone.
    pub cluster: String,
    /// Whether its kubelet reports Ready.
    pub is_alive: bool,
}

/// The part of a provider ID that Machines and Nodes spell alike.
pub(crate) fn instance(provider_id: &str) -> String {
    let is_scale_set =
        provider_id.starts_with("azure://") && provider_id.contains("virtualMachineScaleSets");
    match provider_id.rsplit_once('/') {
        Some((_, last)) if !is_scale_set => last.into(),
        _ => provider_id.into(),
    }
}

pub(crate) fn node(
    Object {
        metadata,
        spec,
        status,
    }: Object<NodeSpec, NodeStatus>,
    apis: &[Api],
) -> (v1::Node, Origin) {
    let named_by = |pattern: &str| {
        let name = |api: &Api| {
            let name = metadata
                .annotation(&api.key(pattern))
                .filter(|name| !name.is_empty())?;
            let namespace = metadata
                .annotation(&api.key("G/cluster-namespace"))
                .filter(|_| !name.contains('/'));
            Some(key(namespace.unwrap_or_default(), name))
        };
        apis.iter().find_map(name).unwrap_or_default()
    };
    let origin = Origin {
        created_ms: metadata.created_ms(),
        instance: instance(&spec.provider_id),
        machine: named_by("G/machine"),
        cluster: named_by("G/cluster-name"),
        is_alive: status.conditions.is("Ready", "True"),
    };
    let (ready, changed) = readiness(&status.conditions);
    let node = v1::Node {
        created_unix_ms: metadata.created_ms(),
        taints: spec.taints.into_iter().map(Into::into).collect(),
        allocatable: amounts(
            status
                .allocatable
                .unwrap_or_else(|| status.capacity.clone()),
        ),
        capacity: amounts(status.capacity),
        ready,
        ready_changed_unix_ms: changed.unwrap_or(metadata.created_ms()),
        broke_down: status.conditions.is("Ready", "Unknown"),
        drain_order: keys::drain_order(metadata.annotation(keys::DRAIN_ANNOTATION)).into(),
        cordoned: spec.unschedulable,
        deleting: metadata.is_deleting(),
        terminating: status.conditions.is("Terminating", "True"),
        scale_down_disabled: keys::is_scale_down_disabled(|key| metadata.annotation(key)),
        do_not_disrupt: keys::is_not_to_be_disrupted(|key| metadata.annotation(key)),
        updating: keys::is_updating(|key| metadata.annotation(key)),
        claimed: metadata.annotation(keys::REMOVAL_ANNOTATION).is_some(),
        cordon_is_ours: metadata.annotation(keys::CORDON_ANNOTATION).is_some(),
        volume_limits: Default::default(),
        storage: Default::default(),
        devices: Vec::new(),
        features: status.declared_features,
        name: metadata.name,
        uid: metadata.uid,
        labels: metadata.labels,
    };
    (node, origin)
}

/// Whether the node is ready, and since when that has been so.
fn readiness(conditions: &Conditions) -> (bool, Option<i64>) {
    let relevant = || {
        ["Ready", "DiskPressure", "NetworkUnavailable"]
            .into_iter()
            .filter_map(|kind| conditions.get(kind))
    };
    let is_bad =
        |condition: &&Condition| (condition.kind == "Ready") != (condition.status == "True");
    let since = |condition: &Condition| Some(condition.last_transition_time?.as_millisecond());
    if conditions.get("Ready").is_some() && !relevant().any(|condition| is_bad(&condition)) {
        (true, relevant().filter_map(since).max())
    } else {
        (false, relevant().filter(is_bad).filter_map(since).min())
    }
}

/// What can be read of a broken Node, which must still count toward the limits.
pub(crate) fn salvaged(object: &Value) -> Object<NodeSpec, NodeStatus> {
    let listed = object
        .pointer("/status/capacity")
        .and_then(Value::as_object);
    let capacity = listed
        .into_iter()
        .flatten()
        .map(|(name, amount)| (name.clone(), salvage(amount, "")));
    Object {
        metadata: Meta::salvaged(object),
        spec: NodeSpec {
            provider_id: salvage(object, "/spec/providerID"),
            taints: salvage(object, "/spec/taints"),
            unschedulable: salvage(object, "/spec/unschedulable"),
        },
        status: NodeStatus {
            capacity: capacity.collect(),
            allocatable: salvage(object, "/status/allocatable"),
            conditions: salvage(object, "/status/conditions"),
            ..NodeStatus::default()
        },
    }
}
