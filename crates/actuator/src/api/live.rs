//! The few facts that the actuator reads from live objects, where a snapshot would be too old.

use kube::api::ListParams;
use plimsoll_proto::v1::{Group, Machine, MachineApi};
use serde_json::Value;

use super::{Api, Fault, Object};

pub(crate) trait Live {
    fn id(&self) -> String;
    fn uid(&self) -> &str;
    fn version(&self) -> &str;
    fn generation(&self) -> i64;
    fn is_deleting(&self) -> bool;
    fn annotation(&self, key: &str) -> Option<&str>;
    /// The kind and UID of its controller.
    fn controller(&self) -> Option<(&str, &str)>;
    fn text(&self, pointer: &str) -> &str;
    fn items(&self, pointer: &str) -> &[Value];
    /// The status of a condition: `True`, `False`, `Unknown`, or none.
    fn condition(&self, kind: &str) -> Option<&str>;
    fn replicas(&self) -> Option<i32>;
}

impl Live for Object {
    fn id(&self) -> String {
        let (namespace, name) = (
            self.metadata.namespace.as_deref(),
            self.metadata.name.as_deref(),
        );
        format!(
            "{}/{}",
            namespace.unwrap_or_default(),
            name.unwrap_or_default()
        )
    }

    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    fn version(&self) -> &str {
        self.metadata
            .resource_version
            .as_deref()
            .unwrap_or_default()
    }

    fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata
            .annotations
            .as_ref()?
            .get(key)
            .map(String::as_str)
    }

    fn controller(&self) -> Option<(&str, &str)> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        let owner = owners.find(|owner| owner.controller == Some(true))?;
        Some((&owner.kind, &owner.uid))
    }

    fn text(&self, pointer: &str) -> &str {
        self.data
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.data
            .pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn condition(&self, kind: &str) -> Option<&str> {
        self.items("/status/conditions")
            .iter()
            .find(|x| x["type"] == kind)?["status"]
            .as_str()
    }

    fn replicas(&self) -> Option<i32> {
        match self.data.pointer("/spec/replicas") {
            Some(replicas) => replicas.as_i64()?.try_into().ok(),
            None => Some(1),
        }
    }
}

/// A group's Machines as the API server has them now.
pub(crate) struct Members {
    pub machines: Vec<Machine>,
    /// Whether they belong to more than one MachineSet, among which the mark does not choose.
    pub rolling_out: bool,
}

impl Members {
    pub fn alive(&self) -> i32 {
        self.machines
            .iter()
            .filter(|machine| !machine.deleting)
            .count() as i32
    }

    pub fn find(&self, machine: &Machine) -> Option<&Machine> {
        self.machines.iter().find(|live| live.uid == machine.uid)
    }
}

impl Api {
    pub async fn members(&self, group: &Group) -> Result<Members, Fault> {
        let (api, machines) = (group.api.clone().unwrap_or_default(), self.machines(group));
        let mut listed = self
            .retry(|| machines.list(ListParams::default().labels(&group.machine_selector)))
            .await?;
        // A rollout makes owners that the snapshot does not know yet, so there the selector decides.
        if !api.rolls_out && !group.machine_owner_uids.is_empty() {
            let ours = |uid: &str| group.machine_owner_uids.iter().any(|owner| owner == uid);
            listed.retain(|machine| machine.controller().is_none_or(|(_, uid)| ours(uid)));
        }
        let mut owners = listed
            .iter()
            .filter(|machine| !machine.is_deleting())
            .filter_map(Live::controller);
        let first = owners.next();
        Ok(Members {
            rolling_out: api.rolls_out && owners.any(|owner| Some(owner) != first),
            machines: listed.iter().map(|object| machine(&api, object)).collect(),
        })
    }

    pub async fn pods_on(&self, node: &str) -> Result<Vec<Object>, Fault> {
        let (pods, selector) = (self.pods(None), format!("spec.nodeName={node}"));
        self.retry(|| pods.list(ListParams::default().fields(&selector)))
            .await
    }
}

fn machine(api: &MachineApi, object: &Object) -> Machine {
    let failed = object.text("/status/phase") == "Failed";
    let has_error = api
        .failure_pointers
        .iter()
        .any(|pointer| !object.text(pointer).is_empty());
    let unhealthy = api
        .health_conditions
        .iter()
        .any(|kind| object.condition(kind) == Some("False"));
    Machine {
        id: object.id(),
        uid: object.uid().into(),
        node: object.text("/status/nodeRef/name").into(),
        deleting: object.is_deleting(),
        failed,
        broken: failed || has_error || unhealthy,
        mark: api.mark(|key| object.annotation(key)).into(),
        ..Machine::default()
    }
}
