//! Nodes finish starting, and are tainted for as long as they are not Ready.

use serde_json::{Value, json};

use super::Cloud;
use crate::manifest::UNREACHABLE;
use crate::view::NOT_READY;
use crate::{Clock, Error, Object, Shape, manifest, resources::GPU};

/// The status of a Node or a Pod whose readiness has just changed.
pub(crate) fn ready_condition(clock: &Clock, status: &str) -> Value {
    json!({"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": clock.stamp()}]})
}

/// The key of the taint that a node's state calls for.
pub(super) fn trouble_of(node: &Object) -> Option<&'static str> {
    match node.condition("Ready") {
        _ if node.is_ready() => None,
        Some(ready) if ready["status"] == "Unknown" => Some(UNREACHABLE),
        _ => Some(NOT_READY),
    }
}

impl Cloud {
    pub(super) async fn sync_node(&mut self, node: &Object) -> Result<(), Error> {
        let (trouble, keys) = (trouble_of(node), [NOT_READY, UNREACHABLE]);
        if (keys.iter()).any(|key| node.has_taint(key) != (trouble == Some(key))) {
            let mut taints = node.taints().to_vec();
            taints.retain(|taint| keys.iter().all(|key| taint["key"] != *key));
            taints.extend(trouble.map(|key| json!({"key": key, "effect": "NoSchedule"})));
            if trouble == Some(UNREACHABLE) {
                taints.push(json!({"key": UNREACHABLE, "effect": "NoExecute", "timeAdded": self.clock.stamp()}));
            }
            return self
                .api
                .update(node, json!({"spec": {"taints": taints}}))
                .await
                .map(drop);
        }
        match self.starting.get(node.name()).cloned() {
            Some(shape) => self.start(node, &shape).await,
            None => Ok(()),
        }
    }

    async fn start(&mut self, node: &Object, shape: &Shape) -> Result<(), Error> {
        let warming = node
            .condition("Ready")
            .is_some_and(|ready| ready["status"] == "False");
        let lacks_gpus = shape.amount(GPU) > 0 && node["status"]["capacity"][GPU].is_null();
        let taint = shape
            .startup_taint
            .as_ref()
            .filter(|(key, _)| node.has_taint(key));
        let warm = warming && self.waited("warm-up", node, shape.warm_up);
        let has_driver = lacks_gpus && self.waited("driver", node, shape.gpu_driver);
        let lifted = taint.filter(|(_, time)| self.waited("taint", node, *time));
        if !shape.devices.is_empty() && self.waited("driver", node, shape.gpu_driver) {
            self.publish(node, shape).await?;
        }
        if has_driver {
            self.api.update_status(node, shape.size(true)).await?;
        } else if warm {
            self.api
                .update_status(node, ready_condition(&self.clock, "True"))
                .await?;
        } else if let Some((key, _)) = lifted {
            self.api
                .update(node, json!({"spec": {"taints": without(node, key)}}))
                .await?;
        } else if !warming && !lacks_gpus && taint.is_none() && shape.devices.is_empty() {
            self.starting.remove(node.name());
        }
        Ok(())
    }

    async fn publish(&mut self, node: &Object, shape: &Shape) -> Result<(), Error> {
        for (driver, devices) in &shape.devices {
            let mut slice = manifest::slice(node.name(), driver, devices);
            slice["metadata"]["ownerReferences"] = node.as_owner();
            if let Some(counters) = shape.counters.get(driver) {
                slice["spec"]["sharedCounters"] = counters.clone().into();
            }
            self.api.apply(&slice).await?;
        }
        if let Some(shape) = self.starting.get_mut(node.name()) {
            shape.devices.clear();
        }
        Ok(())
    }
}

fn without(node: &Object, key: &str) -> Vec<Value> {
    node.taints()
        .iter()
        .filter(|taint| taint["key"] != key)
        .cloned()
        .collect()
}
