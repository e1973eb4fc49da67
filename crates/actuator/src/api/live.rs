//! The few facts that the actuator reads from live objects, where a snapshot would be too old.

use kube::api::ListParams;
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
    /// The last generation that its controller has reported on. Some never report.
    fn observed_generation(&self) -> Option<i64>;
    /// Whether its controller reports, and has not yet on the present spec.
    fn is_unobserved(&self) -> bool;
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

    fn observed_generation(&self) -> Option<i64> {
        self.data["status"]["observedGeneration"].as_i64()
    }

    fn is_unobserved(&self) -> bool {
        self.observed_generation()
            .is_some_and(|observed| observed < self.generation())
    }
}

impl Api {
    pub(crate) async fn pods_on(&self, node: &str) -> Result<Vec<Object>, Fault> {
        let (pods, selector) = (self.pods(None), format!("spec.nodeName={node}"));
        self.retry(|| pods.list(ListParams::default().fields(&selector)))
            .await
    }
}
