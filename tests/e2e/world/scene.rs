//! What people do to a cluster.

use plimsoll_sim::{
    Kind, Object,
    manifest::{Group, NAMESPACE, Workload},
};
use serde_json::{Value, json};

use super::{MINUTE, World};

impl World {
    pub async fn create(&self, manifest: Value) -> Object {
        self.stage.api.create(&manifest).await.unwrap()
    }

    pub async fn patch(&self, path: &str, patch: Value) {
        self.stage.api.patch(path, &patch).await.unwrap();
    }

    /// Creates a group, waits until its nodes are ready, and returns their names.
    pub async fn add_group(&mut self, group: Group) -> Vec<String> {
        let name = &group.name;
        self.shapes.insert(name.clone(), group.shape.clone());
        self.stage.hurry(true);
        self.stage.add_group(&group).await.unwrap();
        self.until(&format!("{name} has booted"), MINUTE, |view| {
            view.group(name).is_some() && view.ready_nodes(name) == group.replicas
        })
        .await;
        self.stage.hurry(false);
        self.machines(name)
    }

    /// Creates a workload, and waits until `count` of its pods run.
    pub async fn run(&self, workload: Workload, count: usize) {
        let created = self.create(workload.manifest()).await;
        self.expect_running(created.name(), count, MINUTE).await;
    }

    /// Runs a workload of one pod on one node, without tying the pod to it.
    pub async fn run_on(&self, node: &str, workload: Workload) {
        let others: Vec<String> = self.stage.look(|view| {
            let names = view.nodes().map(|node| node.name().to_owned());
            names.filter(|name| name != node).collect()
        });
        for other in &others {
            self.cordon(other, true).await;
        }
        // The scheduler learns of the cordons and of the pod on separate watches.
        self.stage.settle().await;
        self.run(workload, 1).await;
        for other in &others {
            self.cordon(other, false).await;
        }
    }

    pub async fn cordon(&self, node: &str, on: bool) {
        let patch = json!({"spec": {"unschedulable": on}});
        self.patch(&Kind::NODE.path("", node), patch).await;
    }

    /// Scales a Deployment.
    pub async fn scale(&self, app: &str, replicas: usize) {
        let path = Kind::DEPLOYMENT.path("default", app);
        self.patch(&path, json!({"spec": {"replicas": replicas}}))
            .await;
    }

    pub async fn delete_job(&self, app: &str) {
        let (path, options) = (
            Kind::JOB.path("default", app),
            json!({"propagationPolicy": "Background"}),
        );
        let deletion = self
            .stage
            .api
            .send(http::Method::DELETE, &path, Some(&options));
        deletion.await.unwrap();
    }

    pub async fn patch_group(&self, group: &str, patch: Value) {
        let path = self
            .stage
            .look(|view| view.group(group).expect("the group exists").path());
        self.patch(&path, patch).await;
    }

    pub async fn resize(&self, group: &str, replicas: usize) {
        self.patch_group(group, json!({"spec": {"replicas": replicas}}))
            .await;
    }

    pub fn machine_path(&self, machine: &str) -> String {
        self.stage.flavor.machine().path(NAMESPACE, machine)
    }

    /// Sets a delete mark, under the oldest key that the API honours.
    pub async fn mark(&self, machine: &str, value: &str) {
        let key = self.stage.flavor.marks().last().expect("a key");
        let patch = json!({"metadata": {"annotations": {*key: value}}});
        self.patch(&self.machine_path(machine), patch).await;
    }

    /// Creates the priority expander's ConfigMap.
    pub async fn prefer(&self, priorities: &str) {
        let name = "cluster-autoscaler-priority-expander";
        let mut map = plimsoll_sim::manifest::object(&Kind::CONFIG_MAP, NAMESPACE, name);
        map["data"] = json!({"priorities": priorities});
        self.create(map).await;
    }
}
