//! Asks the real kube-scheduler which nodes each pod fits.
//!
//! The scheduler shows an extender the nodes that passed all its filters. Ours notes them and
//! refuses them all. So one cycle judges a pod on every node, the pod needs no extra constraint,
//! and nothing is bound that would change the next pod's answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use anyhow::ensure;
use axum::{Router, extract::State, routing::post};
use http::Method;
use plimsoll_sim::{Kind, Object};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use super::clusters::{self, CSI_NODE, NAMESPACES, STORAGE_CLASS};
use crate::support::{ControlPlane, eventually};

/// The version that Kubernetes 1.34 serves.
pub const TAINT_RULE: Kind = Kind::of("resource.k8s.io/v1alpha3", "DeviceTaintRule");

/// The kinds that differ from one cluster to the next.
const DRAWN: [Kind; 9] = [
    TAINT_RULE,
    Kind::POD,
    Kind::CLAIM,
    Kind::VOLUME,
    CSI_NODE,
    Kind::NODE,
    Kind::DEVICE_CLAIM,
    Kind::SLICE,
    Kind::DEVICE_CLASS,
];

/// Node names, by pod UID.
type Feasible = Arc<Mutex<BTreeMap<String, BTreeSet<String>>>>;

pub struct Oracle {
    feasible: Feasible,
    config_flag: String,
    gates_flag: String,
    _extender: JoinSet<std::io::Result<()>>,
    plane: ControlPlane,
}

impl Oracle {
    pub async fn start() -> Self {
        Self::start_with("").await
    }

    /// `gates` is as for `--feature-gates`.
    pub async fn start_with(gates: &str) -> Self {
        let gates_flag = format!("--feature-gates=DRADeviceTaints=true,{gates}");
        let plane = ControlPlane::bare_with(&[
            &gates_flag,
            "--runtime-config=resource.k8s.io/v1alpha3=true",
        ])
        .await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": plane.kubeconfig, "qps": 500, "burst": 500},
            "percentageOfNodesToScore": 100,
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "2m"}],
        });
        let config = plane.folder.write("scheduler.json", &config.to_string());
        let (feasible, mut extender) = (Feasible::default(), JoinSet::new());
        let routes = Router::new().route("/filter", post(filter));
        extender.spawn(axum::serve(listener, routes.with_state(feasible.clone())).into_future());
        for fixture in clusters::fixtures() {
            plane.api.create(&fixture).await.unwrap();
        }
        let runtimes = "/apis/node.k8s.io/v1/runtimeclasses";
        plane
            .api
            .post(runtimes, &clusters::runtime_class())
            .await
            .unwrap();
        Self {
            feasible,
            config_flag: format!("--config={}", config.display()),
            gates_flag,
            _extender: extender,
            plane,
        }
    }

    /// Replaces the cluster, has every waiting pod judged, and lists the objects as they then are.
    pub async fn judge(&mut self, manifests: &[Value]) -> Vec<Object> {
        self.clear().await;
        for manifest in manifests {
            self.create(manifest).await;
        }
        // Only a scheduler that has just started is sure to have seen every object.
        self.plane
            .start_scheduler(&[&self.config_flag, &self.gates_flag]);
        eventually("the scheduler has judged every pod", async || {
            for pod in self
                .plane
                .api
                .list(&Kind::POD, "", "fieldSelector=spec.nodeName%3D")
                .await?
            {
                let reason = pod
                    .condition("PodScheduled")
                    .and_then(|found| found["reason"].as_str());
                ensure!(
                    matches!(reason, Some("Unschedulable" | "SchedulingGated")),
                    "{}",
                    pod["status"]
                );
            }
            Ok(())
        })
        .await;
        self.plane.stop_controllers();
        let mut objects = Vec::new();
        for kind in DRAWN.iter().chain(&[Kind::NAMESPACE, STORAGE_CLASS]) {
            objects.extend(self.plane.api.list(kind, "", "").await.unwrap());
        }
        objects
    }

    pub fn fits(&self, pod: &Object, node: &str) -> bool {
        let feasible = self.feasible.lock().unwrap();
        feasible
            .get(pod.uid())
            .is_some_and(|nodes| nodes.contains(node))
    }

    async fn create(&self, manifest: &Value) {
        let api = &self.plane.api;
        let created = api.create(manifest).await;
        let created = created.unwrap_or_else(|error| panic!("{error}\n{manifest}"));
        let path = created.path();
        if created.kind() == Kind::NODE {
            // Admission has added the not-ready taint.
            api.patch(&path, &json!({"spec": manifest["spec"]}))
                .await
                .unwrap();
        } else if manifest["status"].is_object() {
            let status = json!({"status": manifest["status"]});
            api.patch(&format!("{path}/status"), &status).await.unwrap();
        }
        if let Some(grace) = manifest["metadata"].get("deletionGracePeriodSeconds") {
            let options = json!({"gracePeriodSeconds": grace});
            api.send(Method::DELETE, &path, Some(&options))
                .await
                .unwrap();
        }
    }

    async fn clear(&self) {
        let at_once = json!({"gracePeriodSeconds": 0});
        for kind in &DRAWN {
            for namespace in NAMESPACES {
                let path = kind.collection(namespace);
                self.plane
                    .api
                    .send(Method::DELETE, &path, Some(&at_once))
                    .await
                    .unwrap();
            }
        }
    }
}

async fn filter(State(feasible): State<Feasible>, request: String) -> String {
    let request: Value = serde_json::from_str(&request).unwrap();
    let uid = request["Pod"]["metadata"]["uid"].as_str().unwrap();
    let nodes: BTreeSet<String> = serde_json::from_value(request["NodeNames"].clone()).unwrap();
    let refused: BTreeMap<_, _> = nodes.iter().map(|node| (node, "fit")).collect();
    let reply = json!({"NodeNames": [], "FailedAndUnresolvableNodes": refused});
    feasible.lock().unwrap().insert(uid.into(), nodes);
    reply.to_string()
}
