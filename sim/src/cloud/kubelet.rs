//! Nodes finish starting, and start and stop their pods for as long as they are Ready.

use std::time::Duration;

use serde_json::{Value, json};

use super::Cloud;
use crate::view::NOT_READY;
use crate::{
    Clock, Error, Kind, Object, Shape, View,
    manifest::{self, RUN_SECONDS, STOP_SECONDS},
    resources::GPU,
};

/// The status of a Node or a Pod whose readiness has just changed.
pub(crate) fn ready_condition(clock: &Clock, status: &str) -> Value {
    json!({"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": clock.stamp()}]})
}

impl Cloud {
    pub(super) async fn sync_node(&mut self, node: &Object) -> Result<(), Error> {
        if node.is_ready() == node.has_taint(NOT_READY) {
            let mut taints = without(node, NOT_READY);
            taints.extend(
                (!node.is_ready()).then(|| json!({"key": NOT_READY, "effect": "NoSchedule"})),
            );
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
            self.api.apply(&slice).await?;
        }
        if let Some(shape) = self.starting.get_mut(node.name()) {
            shape.devices.clear();
        }
        Ok(())
    }

    pub(super) async fn sync_pod(&mut self, view: View<'_>, pod: &Object) -> Result<(), Error> {
        let Some(host) = pod.node_name() else {
            return Ok(());
        };
        let Some(node) = view.objects.node(host) else {
            // The node may only be missing from the copy.
            return match self.api.get(&Kind::NODE.path("", host)).await {
                Err(error) if error.code() == Some(404) => self.remove(pod).await,
                result => result.map(drop),
            };
        };
        let status = if !node.is_ready() {
            pod.is_ready().then(|| self.pod_status("Running", "False"))
        } else if pod.is_deleting() {
            let grace = Duration::from_secs(
                pod["metadata"]["deletionGracePeriodSeconds"]
                    .as_u64()
                    .unwrap_or(0),
            );
            if self.waited(
                "stop",
                pod,
                seconds(pod, STOP_SECONDS).unwrap_or_default().min(grace),
            ) {
                self.remove(pod).await?;
            }
            None
        } else if pod.is_finished() {
            None
        } else if !pod.is_ready() {
            Some(self.pod_status("Running", "True"))
        } else {
            let ended = seconds(pod, RUN_SECONDS).is_some_and(|time| self.lasted("run", pod, time));
            ended.then(|| self.pod_status("Succeeded", "False"))
        };
        if let Some(status) = status {
            self.api.update_status(pod, status).await?;
        }
        Ok(())
    }

    fn pod_status(&self, phase: &str, ready: &str) -> Value {
        let condition = |name, status| json!({"type": name, "status": status, "lastTransitionTime": self.clock.stamp()});
        json!({"phase": phase, "conditions": [condition("PodScheduled", "True"), condition("Ready", ready)]})
    }

    async fn remove(&self, pod: &Object) -> Result<(), Error> {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        self.api.delete_with(&pod.path(), &options).await
    }
}

fn without(node: &Object, key: &str) -> Vec<Value> {
    node.taints()
        .iter()
        .filter(|taint| taint["key"] != key)
        .cloned()
        .collect()
}

fn seconds(pod: &Object, annotation: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(pod.annotation(annotation)?.parse().ok()?).ok()
}
