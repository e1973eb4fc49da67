//! The chart's whole life, on a real kubelet.

use std::time::Instant;

use anyhow::{Context, ensure};
use plimsoll_sim::manifest::{Group, NAMESPACE, Workload};
use plimsoll_sim::{Kind, Shape, Stage};
use serde_json::json;

use super::node::{Lab, is_isolated};
use super::{CHART, images, output};
use crate::harness::{PATIENCE, eventually, plimsoll, program, run};

#[test]
#[ignore = "needs root, a kubelet and containerd"]
fn the_chart_installs_scales_upgrades_and_uninstalls_needs_root() {
    if is_isolated("helm::install::the_chart_installs_scales_upgrades_and_uninstalls_needs_root") {
        // The stand-in controllers run on the workers while this thread waits for commands.
        tokio::runtime::Runtime::new().unwrap().block_on(life());
    }
}

#[expect(clippy::disallowed_methods, reason = "the kubelet is real")]
async fn life() {
    let start = Instant::now();
    let done = |step: &str| println!("{:>4} s  {step}", start.elapsed().as_secs());
    let mut lab = Lab::start().await;
    images::plimsoll(&lab);
    images::python_engine(&lab);
    lab.await_node().await;
    let stage = lab.stage().await;
    let release = Release { lab, stage };
    release.set_scene().await;
    done("started the node");

    release.deploy("install", &[]);
    done("installed");

    release.grow_to(3).await;
    release.helm(&["test", "plimsoll"]);
    release.assert_the_commands_find_the_leader();
    release.drain_to_one().await;
    release.assert_nothing_was_forbidden();
    done("grew and shrank");

    release.kill_the_leader().await;
    done("changed the leader");

    release.assert_the_history_has_the_drain();

    let secrets = || {
        release.kubectl(&[
            "get",
            "secrets",
            "-l",
            "app.kubernetes.io/name=plimsoll",
            "-o",
            "jsonpath={..data}",
        ])
    };
    let (before, image) = (
        secrets(),
        format!("--set=engine.image={}", images::PYTHON_ENGINE),
    );
    let every_day = r"--set=env.FROZEN_DAYS=Mon\,Tue\,Wed\,Thu\,Fri\,Sat\,Sun";
    release.deploy(
        "upgrade",
        &[
            &image,
            every_day,
            "--set=engine.delegate=true,engine.args={/app/delegate.py}",
        ],
    );
    release.await_only_the_python_engine().await;
    release.grow_to(2).await;
    release.scale("big", 1).await;
    eventually("a node has the delegating engine's reason", async || {
        let answer = run(release.lab.client(plimsoll()), &["explain", "nodes"]).await;
        ensure!(answer.1.contains("no node goes on a"), "{answer:?}");
        Ok(())
    })
    .await;
    release.scale("big", 2).await;
    done("grew and held on the delegating engine");

    release.deploy("upgrade", &[&image, "--set=engine.args={/app/server.py}"]);
    assert!(
        before.contains("tls.key") && before == secrets(),
        "the certificates are kept"
    );
    release.await_only_the_python_engine().await;
    release.grow_to(3).await;
    release.scale("big", 2).await;
    release.settles_at(2).await;
    done("grew and shrank on the Python engine");

    release.stall_a_removal().await;
    release.assert_nothing_was_forbidden();
    release.helm(&["uninstall", "plimsoll", "--wait"]);
    release.settles_at(2).await;
    assert_eq!(release.stage.undrained().len(), 0);
    eventually("nothing of the release remains", async || {
        let kinds = "all,secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,networkpolicies,pdb";
        let left = release.kubectl(&["get", kinds, "-l", "app.kubernetes.io/name=plimsoll", "-o", "name"]);
        ensure!(left.is_empty(), "{left}");
        Ok(())
    })
    .await;
    done("uninstalled");
}

struct Release {
    lab: Lab,
    stage: Stage,
}

impl Release {
    fn helm(&self, args: &[&str]) {
        output(
            self.lab
                .client(program("helm"))
                .args(args)
                .args(["-n", NAMESPACE, "--timeout=4m"]),
        );
    }

    fn kubectl(&self, args: &[&str]) -> String {
        output(self.lab.kubectl().args(["-n", NAMESPACE]).args(args))
    }

    fn deploy(&self, verb: &str, extra: &[&str]) {
        let values = json!({
            "image": {"repository": images::REPOSITORY, "pullPolicy": "Never"},
            "monitoring": {"serviceMonitor": {"enabled": false}, "rules": {"enabled": false}},
            "recording": {"enabled": true}, "commonLabels": {"team": "platform"},
            "settings": {
                "max-nodes-total": 4, "scale-down-unneeded-time": "1s", "scale-down-delay-after-add": "1s",
                "scale-down-delay-after-failure": "1s", "node-delete-delay-after-taint": "1s",
                "node-deletion-delay-timeout": "1h", "leader-elect-lease-duration": "15s",
                "leader-elect-renew-deadline": "10s", "leader-elect-retry-period": "2s",
            },
        });
        let values = self.lab.folder.write("values.json", &values.to_string());
        let ready_made = format!("{CHART}/values-openshift.yaml");
        let args = [
            verb,
            "plimsoll",
            CHART,
            "--wait",
            "-f",
            &ready_made,
            "-f",
            values.to_str().unwrap(),
        ];
        self.helm(&[&args, extra].concat());
    }

    async fn set_scene(&self) {
        self.kubectl(&[
            "label",
            "namespace",
            NAMESPACE,
            "pod-security.kubernetes.io/enforce=restricted",
        ]);
        self.stage.hurry(true);
        let group = Group::new("worker", 1)
            .bounds(1, 9)
            .shape(Shape::new(4, 16));
        self.stage.add_group(&group).await.unwrap();
        for (name, cpu) in [("big", "3"), ("small", "100m")] {
            let workload = Workload::new(name, 0).cpu(cpu).pool("worker");
            self.lab.api.create(&workload.manifest()).await.unwrap();
        }
    }

    async fn scale(&self, workload: &str, replicas: usize) {
        let patch = json!({"spec": {"replicas": replicas}});
        self.lab
            .api
            .patch(&Kind::DEPLOYMENT.path("default", workload), &patch)
            .await
            .unwrap();
    }

    async fn runs(&self, workload: &str, replicas: usize) {
        let what = format!("{replicas} pods of {workload} run");
        self.stage
            .until(&what, PATIENCE, |view| {
                view.hosts(workload).len() == replicas
            })
            .await
            .unwrap();
    }

    async fn settles_at(&self, size: usize) {
        let what = format!("the group has {size} machines, and nothing is left over");
        let settled = self.stage.until(&what, PATIENCE, |view| {
            view.replicas()["worker"] == size
                && view.machines("worker").len() == size
                && view.leftovers().is_empty()
        });
        settled.await.unwrap();
    }

    /// Each pod of `big` takes a node.
    async fn grow_to(&self, size: usize) {
        self.scale("big", size).await;
        self.runs("big", size).await;
        self.settles_at(size).await;
    }

    /// With a small pod on each node, shrinking takes evictions.
    async fn drain_to_one(&self) {
        self.scale("small", 6).await;
        self.runs("small", 6).await;
        let hosts = self.stage.look(|view| view.hosts("small"));
        assert_ne!(hosts.first(), hosts.last(), "the small pods are spread");
        self.scale("big", 0).await;
        self.settles_at(1).await;
        self.runs("small", 6).await;
        self.scale("small", 0).await;
    }

    /// With nothing but a kubeconfig.
    fn assert_the_commands_find_the_leader(&self) {
        let ask = |args: &[&str]| output(self.lab.client(plimsoll()).args(args));
        let status = || {
            serde_json::from_str::<serde_json::Value>(&ask(&[
                "status", "-n", NAMESPACE, "-o", "json",
            ]))
            .unwrap()
        };
        ask(&["pause"]);
        let paused = status();
        assert!(
            paused["leading"] == true && paused["paused"] == true,
            "{paused}"
        );
        ask(&["resume"]);
        assert_ne!(status()["paused"], true);
        assert!(ask(&["explain", "group/worker"]).contains("worker"));
        let folder = self.lab.folder.path().join("recordings");
        ask(&["recordings", folder.to_str().unwrap()]);
        assert!(ask(&["replay", folder.to_str().unwrap()]).contains("every plan is the same"));
    }

    fn assert_the_history_has_the_drain(&self) {
        let ask = |args: &[&str]| output(self.lab.client(plimsoll()).args(args));
        let history = ask(&["history", "group/worker"]);
        assert!(history.contains("Moved:   default/small-"), "{history}");
    }

    fn leader(&self) -> String {
        self.kubectl(&[
            "get",
            "lease",
            "cluster-autoscaler",
            "-o",
            "jsonpath={.spec.holderIdentity}",
        ])
    }

    async fn kill_the_leader(&self) {
        let leader = self.leader();
        let id = self.kubectl(&[
            "get",
            "pod",
            &leader,
            "-o",
            "jsonpath={.status.containerStatuses[0].containerID}",
        ]);
        output(self.lab.ctr().args([
            "tasks",
            "kill",
            "--signal=SIGKILL",
            id.trim_start_matches("containerd://"),
        ]));
        self.kubectl(&["delete", "pod", &leader, "--wait=false"]);
        eventually("another actuator leads", async || {
            let holder = self.leader();
            ensure!(
                holder.starts_with("plimsoll-actuator-") && holder != leader,
                "{holder:?} leads"
            );
            Ok(())
        })
        .await;
    }

    async fn await_only_the_python_engine(&self) {
        eventually("the built-in engine is gone", async || {
            let pods = self.lab.api.list(&Kind::POD, NAMESPACE, "").await?;
            let mut engines = pods
                .iter()
                .filter(|pod| pod.name().starts_with("plimsoll-engine-"));
            let engine = engines.next().context("there is no engine")?;
            ensure!(
                engines.next().is_none()
                    && engine["spec"]["containers"][0]["image"] == images::PYTHON_ENGINE,
                "it runs"
            );
            assert!(
                !engine["spec"]["volumes"]
                    .to_string()
                    .contains("serviceAccountToken"),
                "the engine has a token"
            );
            Ok(())
        })
        .await;
    }

    /// Leaves a node tainted and cordoned, waiting on an annotation that nobody will remove.
    async fn stall_a_removal(&self) {
        let hold = "delay-deletion.cluster-autoscaler.kubernetes.io/test=true";
        self.kubectl(&["annotate", "nodes", "-l", "pool=worker", hold]);
        self.scale("big", 1).await;
        self.stage
            .until("a removal starts", PATIENCE, |view| {
                !view.leftovers().is_empty()
            })
            .await
            .unwrap();
    }

    /// Also for what is best effort, such as Events, the chart grants every right that is used.
    fn assert_nothing_was_forbidden(&self) {
        // The kubelet may delete a dead pod's log at any moment.
        let logs =
            output(program("sh").args(["-c", "cat /var/log/pods/*plimsoll-[ac]*/*/*.log || true"]));
        assert!(logs.contains("serving gRPC"), "{logs}");
        let refusal = logs
            .lines()
            .find(|line| line.to_lowercase().contains("forbidden"));
        assert_eq!(refusal, None);
    }
}
