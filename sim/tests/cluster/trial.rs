//! A small cluster under the checker, and an autoscaler that a test plays by hand.

use plimsoll_sim::{
    Api, Checker, Flavor, Kind, Link, Object, Outcome, Promise, Role, Rules, Server, Stage,
    manifest::{self, Group, NAMESPACE},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{MINUTE, cluster_of, group_path};

pub const NODE: &str = "/api/v1/nodes/a-001";

/// Group `a` has 2 nodes and bounds of 1..4; the ceiling is 3 nodes.
pub struct Trial {
    pub server: Server,
    pub stage: Stage,
    pub link: Link,
    pub accused: Api,
    pub checker: Checker,
}

impl Trial {
    pub async fn open() -> Self {
        Self::under(Rules {
            resource_limits: json!({"maxNodesTotal": 3}),
            ..Rules::default()
        })
        .await
    }

    pub async fn under(rules: Rules) -> Self {
        Self::of(Flavor::MachineApi, Group::new("a", 2).bounds(1, 4), rules).await
    }

    pub async fn of(flavor: Flavor, group: Group, rules: Rules) -> Self {
        let (server, stage) = cluster_of(flavor, group).await;
        let checker = Checker::attach(&server, stage.flavor, stage.clock, rules);
        let link = server.link("accused", Role::Autoscaler, 0);
        Self {
            accused: Api(link.client()),
            server,
            stage,
            link,
            checker,
        }
    }

    pub async fn resize(&self, by: &Api, replicas: u32) {
        by.patch(
            &group_path(&self.stage),
            &json!({"spec": {"replicas": replicas}}),
        )
        .await
        .unwrap();
        sleep(MINUTE).await;
    }

    pub async fn choose_victim(&self) {
        self.accused.patch(NODE, &taint()).await.unwrap();
        self.mark("a-001").await;
    }

    pub async fn mark(&self, machine: &str) {
        let flavor = self.stage.flavor;
        let mark = json!({"metadata": {"annotations": {flavor.marks()[0]: "mine"}}});
        self.accused
            .patch(&flavor.machine().path(NAMESPACE, machine), &mark)
            .await
            .unwrap();
    }

    /// Has a person add a Machine, `a-003`, that never gives a node.
    pub async fn add_a_dud(&self) {
        self.stage
            .reshape("a", |shape| shape.outcome = Outcome::NeverJoins);
        self.resize(&self.stage.api, 3).await;
    }

    /// Closes, marks and takes `a-001`, whatever is on it.
    pub async fn remove_first_machine(&self) {
        let node = self.accused.get(NODE).await.unwrap();
        let taints = [node.taints(), &[taint()["spec"]["taints"][0].clone()]].concat();
        let patch = json!({"spec": {"taints": taints}});
        self.accused.patch(NODE, &patch).await.unwrap();
        self.mark("a-001").await;
        self.resize(&self.accused, 1).await;
    }

    /// A person creates something.
    pub async fn create(&self, manifest: Value) -> Object {
        self.stage.api.create(&manifest).await.unwrap()
    }

    /// The accused writes its journal.
    pub async fn record(&self, contents: Value) {
        let mut journal = manifest::object(&Kind::CONFIG_MAP, NAMESPACE, "plimsoll-journal");
        journal["data"] = json!({"journal": contents.to_string()});
        self.accused.apply(&journal).await.unwrap();
    }

    fn pod_that(&self, holds: impl Fn(&Object) -> bool) -> Object {
        let objects = self.server.objects();
        let mut pods = objects.all(&Kind::POD);
        pods.find(|pod| pod.is_active() && holds(pod))
            .unwrap()
            .clone()
    }

    pub fn ready_pod_of(&self, app: &str) -> Object {
        self.pod_that(|pod| pod.is_ready() && pod.labels()["app"] == app)
    }

    pub async fn evict(&self, pod: &Object, grace: Option<u64>) {
        let options = json!({"deleteOptions": {"gracePeriodSeconds": grace}});
        let path = pod.path() + "/eviction";
        self.accused.post(&path, &options).await.unwrap();
    }

    pub async fn evict_one_of(&self, app: &str) {
        self.evict(&self.ready_pod_of(app), None).await;
    }

    pub async fn evict_from(&self, node: &str) {
        self.evict(&self.pod_that(|pod| pod.node_name() == Some(node)), None)
            .await;
    }

    pub fn broken(&self) -> Vec<Promise> {
        self.checker
            .violations()
            .iter()
            .map(|violation| violation.promise)
            .collect()
    }
}

pub fn taint() -> Value {
    json!({"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}})
}
