//! Machines of every API.

use std::sync::Arc;

use plimsoll_proto::{Labels, rules::reported_error, v1::Machine, words::brief};
use serde::Deserialize;
use serde_json::{Value, json};

use super::drift::Fingerprint;
use super::group::{Parent, cluster_key, cluster_name};
use super::node::instance;
use super::provider::{Provider, ProviderSpec};
use crate::decode::{Condition, Conditions, Meta, Object, Raw, key, salvage};
use crate::kinds::apis::{Api, GroupKind};

/// The reasons with which Cluster API says that a Machine's Node has been deleted.
const NODE_IS_GONE: [&str; 2] = ["NodeDeleted", "NodeNotFound"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineSpec {
    #[serde(rename = "providerID")]
    provider_id: String,
    cluster_name: String,
    provider_spec: ProviderSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineStatus {
    node_ref: NodeRef,
    phase: String,
    conditions: Conditions,
    /// Where `v1beta1` keeps the conditions of the next version.
    v1beta2: NextStatus,
    #[serde(rename = "authoritativeAPI")]
    authority: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NextStatus {
    conditions: Conditions,
}

impl MachineStatus {
    /// What Cluster API last saw of the Node. Older releases have only `NodeHealthy`.
    fn node_condition(&self) -> Option<&Condition> {
        (self.conditions.get("NodeReady"))
            .or(self.v1beta2.conditions.get("NodeReady"))
            .or(self.conditions.get("NodeHealthy"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeRef {
    name: String,
}

#[derive(PartialEq)]
pub(crate) struct MachineRecord {
    pub api: Api,
    /// Without its group, and with a node only if `nodeRef` names one.
    pub machine: Machine,
    pub parent: Option<Parent>,
    pub cluster: String,
    pub instance: String,
    /// `status.authoritativeAPI`.
    pub authority: String,
    pub heritage: Arc<Heritage>,
    /// Whether its status says that its Node has been deleted.
    pub reports_node_gone: bool,
    pub is_unreadable: bool,
}

/// What a Machine has from its template. Its siblings mostly have the same, and then share it.
#[derive(Clone, PartialEq)]
pub(crate) struct Heritage {
    pub labels: Labels,
    pub provider: Provider,
    pub fingerprint: Fingerprint,
}

pub(crate) fn machine(raw: Raw, api: &Api) -> Result<MachineRecord, String> {
    // Where a failure is reported differs between APIs, and any field may be compared with
    // the template, so both parts are first read whole.
    let Object {
        metadata,
        spec,
        status,
    } = raw.decode::<Object<Value, Value>>()?;
    let whole = json!({ "spec": spec, "status": status });
    let Object { spec, status, .. } =
        Raw::Value(&whole).decode::<Object<MachineSpec, MachineStatus>>()?;
    let failure = reported_error(&whole, api.dialect.failure_pointers);
    let is_unhealthy = api
        .dialect
        .health_conditions
        .iter()
        .any(|kind| status.conditions.is(kind, "False"));
    let mut record = record(metadata, spec, status.node_ref.name.clone(), api);
    if let Some(node) = status.node_condition() {
        record.machine.reports_node_ready = node.status == "True";
        record.reports_node_gone = NODE_IS_GONE.contains(&node.reason.as_str());
    }
    Arc::make_mut(&mut record.heritage).fingerprint = Fingerprint::of(&whole["spec"]);
    record.authority = status.authority;
    record.machine.failed = status.phase == "Failed";
    record.machine.broken = record.machine.failed || failure.is_some() || is_unhealthy;
    record.machine.error = brief(failure.and_then(Value::as_str).unwrap_or_default(), 300);
    Ok(record)
}

/// What can be read of a broken Machine, which must still count toward the limits.
pub(crate) fn salvaged(object: &Value, api: &Api) -> MachineRecord {
    let spec = MachineSpec {
        provider_id: salvage(object, "/spec/providerID"),
        cluster_name: salvage(object, "/spec/clusterName"),
        provider_spec: ProviderSpec::default(),
    };
    let node = salvage(object, "/status/nodeRef/name");
    MachineRecord {
        is_unreadable: true,
        ..record(Meta::salvaged(object), spec, node, api)
    }
}

fn record(metadata: Meta, spec: MachineSpec, node: String, api: &Api) -> MachineRecord {
    // A pool's Machines may be controlled by its infrastructure pool, and name it only in a label.
    let pool = metadata.labels.get(&api.key("G/pool-name"));
    let pool = pool.map(|name| Parent {
        id: GroupKind::Pool.id(&key(&metadata.namespace, name)),
        uid: String::new(),
    });
    let described = api.describe(GroupKind::Set);
    let annotation = |key: &str| metadata.annotation(key);
    MachineRecord {
        api: api.clone(),
        parent: Parent::of(&metadata, GroupKind::Set)
            .or(Parent::of(&metadata, GroupKind::Pool))
            .or(pool),
        cluster: cluster_name(&metadata, spec.cluster_name, api),
        instance: instance(&spec.provider_id),

        reports_node_gone: false,
        is_unreadable: false,
        machine: Machine {
            id: metadata.key(),
            node,
            created_unix_ms: metadata.created_ms(),
            deleting: metadata.is_deleting(),
            mark: described.mark(annotation).into(),
            outweighed_mark: described.outweighed_mark(annotation).into(),
            uid: metadata.uid,
            ..Machine::default()
        },
        heritage: Arc::new(Heritage {
            labels: metadata.labels,
            provider: spec.provider_spec.0,
            fingerprint: Fingerprint::default(),
        }),
        authority: String::new(),
    }
}

impl MachineRecord {
    /// The `<namespace>/<name>` of its Cluster. Empty if it names none.
    pub(crate) fn cluster_key(&self) -> String {
        let namespace = self.machine.id.split_once('/').map_or("", |(x, _)| x);
        cluster_key(namespace, &self.cluster)
    }
}
