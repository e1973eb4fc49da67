//! A Machine boots into a Node, and takes the Node with it when it is deleted.

use serde_json::{Value, json};

use super::{Cloud, Undrained, ready_condition};
use crate::view::{NODE_CONDITIONS, NOT_READY};
use crate::{
    Error, Flavor, Kind, Object, Outcome, Shape, View, lock::lock, manifest, object::merged,
};

pub(crate) const FINALIZER: &str = "sim.plimsoll.io/instance";

/// The status of a Machine that has failed, on the APIs that report it.
pub(crate) fn failure(flavor: Flavor, message: &str) -> Option<Value> {
    let (reason_field, message_field) = match flavor {
        Flavor::MachineApi | Flavor::Legacy | Flavor::Both => ("errorReason", "errorMessage"),
        Flavor::ClusterApiV1Beta1 => ("failureReason", "failureMessage"),
        Flavor::ClusterApiV1Beta2 => return None,
    };
    Some(json!({"phase": "Failed", reason_field: "InvalidConfiguration", message_field: message}))
}

impl Cloud {
    pub(super) async fn sync_machine(
        &mut self,
        view: View<'_>,
        machine: &Object,
    ) -> Result<(), Error> {
        if machine.is_deleting() {
            return self.shut_down(view, machine).await;
        }
        if machine.node_name().is_some() {
            return self.report_health(view, machine).await;
        }
        if machine.phase() == "Failed" {
            return Ok(());
        }
        let Some(shape) = self.shape_of(view, machine) else {
            return Ok(());
        };
        let booted = self.waited("boot", machine, shape.boot);
        let status = match shape.outcome {
            _ if machine.phase().is_empty() => Some(json!({"phase": "Provisioning"})),
            Outcome::Joins if booted => return self.join(machine, shape).await,
            Outcome::OutOfQuota if booted => failure(self.flavor.of(machine), "quota exceeded"),
            _ => None,
        };
        if let Some(status) = status {
            self.api.update_status(machine, status).await?;
        }
        Ok(())
    }

    fn shape_of(&self, view: View<'_>, machine: &Object) -> Option<Shape> {
        let group = view.group_of(machine)?;
        Some(
            lock(&self.shared)
                .shapes
                .get(group.name())
                .cloned()
                .unwrap_or_default(),
        )
    }

    async fn join(&mut self, machine: &Object, shape: Shape) -> Result<(), Error> {
        let name = machine.name();
        let node = self.new_node(machine, &shape);
        let machine = self
            .api
            .update(
                machine,
                json!({"spec": {"providerID": node["spec"]["providerID"]}}),
            )
            .await?;
        let reports_health = shape.reports_health;
        self.starting.insert(name.into(), shape);
        match self.api.create(&node).await {
            Err(error) if !error.is_race() => return Err(error),
            _ => {}
        }
        let mut status = json!({"phase": "Running", "nodeRef": {"name": name}});
        if self.flavor.of(&machine) != Flavor::ClusterApiV1Beta2 {
            status["nodeRef"]["kind"] = "Node".into();
        }
        if reports_health {
            let unready = |name| json!({"type": name, "status": "False", "lastTransitionTime": self.clock.stamp()});
            status["conditions"] = Value::from_iter(NODE_CONDITIONS.map(unready));
        }
        self.api.update_status(&machine, status).await.map(drop)
    }

    fn new_node(&self, machine: &Object, shape: &Shape) -> Value {
        let (name, namespace) = (machine.name(), machine.namespace());
        let api = self.flavor.of(machine);
        let annotations = if api.is_cluster_api() {
            json!({"cluster.x-k8s.io/machine": name, "cluster.x-k8s.io/cluster-namespace": namespace})
        } else {
            json!({format!("{}/machine", api.api_group()): format!("{namespace}/{name}")})
        };
        let passing = shape
            .startup_taint
            .iter()
            .map(|(key, _)| key.as_str())
            .chain([NOT_READY]);
        let mut taints = shape.taints.clone();
        taints.extend(passing.map(|key| json!({"key": key, "effect": "NoSchedule"})));
        let patch = json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints}});
        let mut node = merged(manifest::node(name, shape), &patch);
        let features = json!({"declaredFeatures": node["status"]["declaredFeatures"]});
        node["status"] = merged(
            merged(shape.size(false), &features),
            &ready_condition(&self.clock, "False"),
        );
        node
    }

    async fn shut_down(&mut self, view: View<'_>, machine: &Object) -> Result<(), Error> {
        let node = view.node_of(machine);
        if !self.since.contains_key(&("deleted", machine.uid().into())) {
            self.record_pods(view, machine).await?;
            self.since.insert(
                ("deleted", machine.uid().into()),
                tokio::time::Instant::now(),
            );
        }
        let shape = self.shape_of(view, machine).unwrap_or_default();
        if self.waited("shutdown", machine, shape.shutdown) {
            let name = machine.node_name().unwrap_or(machine.name());
            self.starting.remove(name);
            self.api.delete(&Kind::NODE.path("", name)).await?;
            self.api
                .update(machine, json!({"metadata": {"finalizers": null}}))
                .await?;
        } else if let Some(node) = node.filter(|node| !node.is_cordoned()) {
            self.api
                .update(node, json!({"spec": {"unschedulable": true}}))
                .await?;
        }
        Ok(())
    }

    async fn record_pods(&self, view: View<'_>, machine: &Object) -> Result<(), Error> {
        let Some(node) = machine.node_name() else {
            return Ok(());
        };
        // Pods and Machines arrive on separate watches, so only a live read can be trusted.
        let live = self
            .api
            .list(
                &Kind::POD,
                "",
                &format!("fieldSelector=spec.nodeName%3D{node}"),
            )
            .await?;
        let workload = live
            .iter()
            .filter(|pod| pod.is_active() && !pod.is_node_agent());
        let pods: Vec<String> = workload.map(|pod| pod.name().into()).collect();
        if !pods.is_empty() {
            let dead = !view.node_of(machine).is_some_and(Object::is_ready);
            lock(&self.shared).undrained.push(Undrained {
                machine: machine.name().into(),
                pods,
                dead,
            });
        }
        Ok(())
    }
}
