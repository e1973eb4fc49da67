//! A release on the real kubelet, and the group that it scales.

use std::process::Command;

use anyhow::ensure;
use plimsoll_sim::manifest::{Group, NAMESPACE, Workload};
use plimsoll_sim::{Kind, Shape, Stage};
use serde_json::json;

use super::node::Lab;
use super::{CHART, images, output};
use crate::support::{PATIENCE, eventually, program};

pub struct Release {
    pub lab: Lab,
    pub stage: Stage,
}

impl Release {
    fn helm_command(&self, args: &[&str]) -> Command {
        let mut command = self.lab.client(program("helm"));
        command.args(args).args(["-n", NAMESPACE]);
        command
    }

    pub fn helm(&self, args: &[&str]) -> String {
        output(&mut self.helm_command(args))
    }

    pub fn kubectl(&self, args: &[&str]) -> String {
        output(self.lab.kubectl().args(["-n", NAMESPACE]).args(args))
    }

    /// `helm VERB` with OpenShift's values, whose Lease lasts 137 s.
    pub fn with_values(&self, verb: &str, chart: &str, extra: &[&str]) -> Command {
        let values = json!({
            "image": {"repository": images::REPOSITORY, "pullPolicy": "Never"},
            "monitoring": {"serviceMonitor": {"enabled": false}, "rules": {"enabled": false}},
            "recording": {"enabled": true}, "commonLabels": {"team": "platform"},
            "settings": {
                "max-nodes-total": 99, "scale-down-unneeded-time": "1s", "scale-down-delay-after-add": "1s",
                "scale-down-delay-after-failure": "1s", "node-delete-delay-after-taint": "1s",
                "node-deletion-delay-timeout": "1h",
            },
        });
        let values = self.lab.folder.write("values.json", &values.to_string());
        let mut command = self.helm_command(&[verb, "plimsoll", chart, "--timeout=4m"]);
        command.arg(format!("--values={chart}/values-openshift.yaml"));
        command.arg("--values").arg(values).args(extra);
        command
    }

    pub fn upgrade(&self, extra: &[&str]) {
        output(
            self.with_values("upgrade", CHART, extra)
                .args(["--wait", "--wait-for-jobs"]),
        );
    }

    /// Until no pod of an earlier revision is left.
    pub async fn await_rollout(&self) {
        self.kubectl(&["rollout", "status", "deployment", "--timeout=2m"]);
        eventually("the old pods are gone", async || {
            let going = self.kubectl(&["get", "pods", "-o=jsonpath={..deletionTimestamp}"]);
            ensure!(going.is_empty(), "{going}");
            Ok(())
        })
        .await;
    }

    pub async fn await_nothing_left(&self) {
        eventually("nothing of the release remains", async || {
            let kinds = "all,secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,networkpolicies,pdb";
            let left = self.kubectl(&["get", kinds, "-l", "app.kubernetes.io/name=plimsoll", "-o", "name"]);
            ensure!(left.is_empty(), "{left}");
            Ok(())
        })
        .await;
    }

    pub async fn set_scene(&self) {
        self.kubectl(&[
            "label",
            "namespace",
            NAMESPACE,
            "pod-security.kubernetes.io/enforce=restricted",
        ]);
        self.stage.hurry(true);
        let group = Group::new("worker", 1)
            .bounds(1, 99)
            .shape(Shape::new(4, 16));
        self.stage.add_group(&group).await.unwrap();
        for (name, cpu) in [("big", "3"), ("small", "100m")] {
            let workload = Workload::new(name, 0).cpu(cpu).pool("worker");
            self.lab.api.create(&workload.manifest()).await.unwrap();
        }
    }

    pub async fn scale(&self, workload: &str, replicas: usize) {
        let patch = json!({"spec": {"replicas": replicas}});
        self.lab
            .api
            .patch(&Kind::DEPLOYMENT.path("default", workload), &patch)
            .await
            .unwrap();
    }

    pub async fn runs(&self, workload: &str, replicas: usize) {
        let what = format!("{replicas} pods of {workload} run");
        self.stage
            .until(&what, PATIENCE, |view| {
                view.hosts(workload).len() == replicas
            })
            .await
            .unwrap();
    }

    pub async fn settles_at(&self, size: usize) {
        let what = format!("the group has {size} machines, and nothing is left over");
        let settled = self.stage.until(&what, PATIENCE, |view| {
            view.replicas()["worker"] == size
                && view.machines("worker").len() == size
                && view.leftovers().is_empty()
        });
        settled.await.unwrap();
    }

    /// Each pod of `big` takes a node.
    pub async fn grow_to(&self, size: usize) {
        self.scale("big", size).await;
        self.runs("big", size).await;
        self.settles_at(size).await;
    }
}
