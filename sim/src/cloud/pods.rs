//! Pods start, become Ready and stop, for as long as their node is Ready. Those of a node that is
//! not are marked for deletion after a while, and stay until the node is back or gone.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Cloud, kubelet::trouble_of};
use crate::{
    Error, Kind, Object, View,
    manifest::{RUN_SECONDS, STOP_SECONDS},
    object::items,
    selector::is_tolerated_by,
    startup::{seconds, time_to_ready},
};

/// How long a pod stays on a node that is not Ready, unless a toleration of its own says otherwise.
const TOLERATION: Duration = Duration::from_secs(300);
/// The waits that a pod can have.
const WAITS: [&str; 4] = ["start", "run", "stop", "cut off"];

impl Cloud {
    pub(super) async fn sync_pod(&mut self, view: View<'_>, pod: &Object) -> Result<(), Error> {
        let Some(host) = pod.node_name() else {
            return Ok(());
        };
        let Some(node) = view.objects.node(host) else {
            // The node may only be missing from the copy.
            return match self.api.get(&Kind::NODE.path("", host)).await {
                Err(error) if error.code() == Some(404) => self.collect(pod).await,
                result => result.map(drop),
            };
        };
        if let Some(trouble) = trouble_of(node) {
            return self.strand(pod, trouble).await;
        }
        self.since.remove(&("cut off", pod.uid().into()));
        if pod.is_deleting() {
            self.stop(pod).await
        } else if pod.is_finished() {
            Ok(())
        } else {
            self.run_pod(pod, node).await
        }
    }

    async fn run_pod(&mut self, pod: &Object, node: &Object) -> Result<(), Error> {
        let is_ready = pod.is_ready()
            || time_to_ready(pod, node).is_some_and(|time| self.waited("start", pod, time));
        if pod.phase() != "Running" || is_ready != pod.is_ready() {
            self.set_state(pod, "Running", is_ready).await
        } else if seconds(pod, RUN_SECONDS).is_some_and(|time| self.lasted("run", pod, time)) {
            self.set_state(pod, "Succeeded", false).await
        } else {
            Ok(())
        }
    }

    async fn stop(&mut self, pod: &Object) -> Result<(), Error> {
        let grace = pod["metadata"]["deletionGracePeriodSeconds"].as_u64();
        let needed = seconds(pod, STOP_SECONDS).unwrap_or_default();
        if self.waited(
            "stop",
            pod,
            needed.min(Duration::from_secs(grace.unwrap_or(0))),
        ) {
            self.remove(pod).await?;
        }
        Ok(())
    }

    /// What the node lifecycle and taint eviction controllers do. `trouble` is the node's taint.
    async fn strand(&mut self, pod: &Object, trouble: &str) -> Result<(), Error> {
        if pod.is_ready() {
            return self.set_state(pod, "Running", false).await;
        }
        let patience = patience(pod, trouble).filter(|_| pod.is_active());
        if patience.is_some_and(|time| self.lasted("cut off", pod, time)) {
            self.disrupt(pod, "DeletionByTaintManager").await?;
            let options = json!({"preconditions": {"uid": pod.uid()}});
            self.api.delete_with(&pod.path(), &options).await?;
        }
        Ok(())
    }

    /// What the pod garbage collector does once the Node is gone.
    async fn collect(&mut self, pod: &Object) -> Result<(), Error> {
        if is_awaited(pod) && !pod.holds("DisruptionTarget") {
            let pod = self.disrupt(pod, "DeletionByPodGC").await?;
            return self.remove(&pod).await;
        }
        self.remove(pod).await
    }

    async fn disrupt(&self, pod: &Object, reason: &str) -> Result<Object, Error> {
        let conditions = pod.conditions_as_disrupted(reason, &self.clock.stamp());
        (self
            .api
            .update_status(pod, json!({"conditions": conditions})))
        .await
    }

    async fn set_state(&self, pod: &Object, phase: &str, is_ready: bool) -> Result<(), Error> {
        let ready = if is_ready { "True" } else { "False" };
        let ours = [("PodScheduled", "True"), ("Ready", ready)];
        let mut conditions = items(&pod["status"]["conditions"]).to_vec();
        for (name, status) in ours {
            if pod.condition(name).is_none_or(|x| x["status"] != status) {
                conditions.retain(|x| x["type"] != name);
                conditions.push(json!({"type": name, "status": status, "lastTransitionTime": self.clock.stamp()}));
            }
        }
        let status = json!({"phase": phase, "conditions": conditions});
        self.api.update_status(pod, status).await.map(drop)
    }

    async fn remove(&mut self, pod: &Object) -> Result<(), Error> {
        if is_awaited(pod) {
            self.set_state(pod, "Failed", false).await?;
        }
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
        self.api.delete_with(&pod.path(), &options).await?;
        for wait in WAITS {
            self.since.remove(&(wait, pod.uid().into()));
        }
        Ok(())
    }
}

/// Whether a controller waits to hear how the pod ended. Other pods are spared that last write.
fn is_awaited(pod: &Object) -> bool {
    !pod.is_finished() && pod["metadata"]["finalizers"][0].is_string()
}

/// How long the pod stays on a node with this taint. `None` is for ever.
fn patience(pod: &Object, key: &str) -> Option<Duration> {
    let taint = json!({"key": key, "effect": "NoExecute"});
    let mut tolerations = items(&pod["spec"]["tolerations"]).iter();
    let seconds = |x: &Value| x["tolerationSeconds"].as_i64();
    match tolerations.find(|x| is_tolerated_by(&taint, x)) {
        _ if pod.is_node_agent() => None,
        Some(own) => seconds(own).map(|x| Duration::from_secs(x.max(0).unsigned_abs())),
        None => Some(TOLERATION),
    }
}
