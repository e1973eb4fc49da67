//! The chart's whole life, on a real kubelet.

use std::time::Instant;

use anyhow::{Context, ensure};
use plimsoll_sim::Kind;
use plimsoll_sim::manifest::NAMESPACE;

use super::node::{Lab, is_isolated};
use super::release::Release;
use super::{images, output};
use crate::support::{PATIENCE, Port, eventually, plimsoll, program, run};

#[test]
#[ignore = "needs root, a kubelet and containerd"]
fn the_chart_installs_scales_upgrades_and_uninstalls_needs_root() {
    if is_isolated(
        "real::helm::install::the_chart_installs_scales_upgrades_and_uninstalls_needs_root",
    ) {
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
    let has_release = std::env::var_os("PLIMSOLL_TEST_RELEASE").is_some();
    if has_release {
        images::released(&lab);
    }
    images::python_engine(&lab);
    lab.await_node().await;
    let stage = lab.stage().await;
    let release = Release { lab, stage };
    release.set_scene().await;
    done("started the node");

    if has_release {
        release.install_the_released_chart().await;
        done("installed the released chart");
        let wait = release.upgrade_under_demand().await;
        done(&format!("upgraded, and demand waited {wait:.1?} at most"));
    } else {
        release.upgrade(&["--install"]);
        done("installed");
    }

    release.grow_to(3).await;
    release.helm(&["test", "plimsoll"]);
    release.assert_the_commands_find_the_leader();
    release.drain_to_one().await;
    release.assert_nothing_was_forbidden();
    done("grew and shrank");

    release.assert_a_viewer_sees_all_and_changes_nothing().await;
    done("asked as a viewer");

    release.replace_the_keys_and_roll_back().await;
    done("replaced the keys, and rolled back");

    let (before, image) = (
        release.keys(),
        format!("--set=engine.image={}", images::PYTHON_ENGINE),
    );
    release.upgrade(&[
        &image,
        r"--set=env.FROZEN_DAYS=Mon\,Tue\,Wed\,Thu\,Fri\,Sat\,Sun",
        "--set=engine.delegate=true,engine.args={/app/delegate.py}",
        "--set=settings.leader-elect-lease-duration=15s,settings.leader-elect-renew-deadline=10s",
        "--set=settings.leader-elect-retry-period=2s",
    ]);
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

    release.kill_the_leader_under_a_dashboard().await;
    release.assert_the_history_has_the_drain();
    done("changed the leader");

    release.upgrade(&[&image, "--set=engine.args={/app/server.py}"]);
    assert!(before == release.keys(), "the keys are kept");
    release.await_only_the_python_engine().await;
    release.grow_to(3).await;
    release.scale("big", 2).await;
    release.settles_at(2).await;
    done("grew and shrank on the Python engine");

    release.stall_a_removal().await;
    release.assert_nothing_was_forbidden();
    let began = Instant::now();
    release.helm(&["uninstall", "plimsoll", "--wait"]);
    let took = began.elapsed();
    assert!(took.as_secs() < 60, "it waited out the Lease: {took:?}");
    release.settles_at(2).await;
    assert_eq!(release.stage.undrained().len(), 0);
    release.await_nothing_left().await;
    done(&format!("uninstalled in {took:.1?}"));

    release.live_without_helm().await;
    done("applied the rendered chart three times, and deleted it");
}

impl Release {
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

    pub fn leader(&self) -> String {
        self.kubectl(&[
            "get",
            "lease",
            "cluster-autoscaler",
            "-o",
            "jsonpath={.spec.holderIdentity}",
        ])
    }

    /// The dashboard has nothing but a kubeconfig, so it speaks TLS through a forwarded port.
    async fn kill_the_leader_under_a_dashboard(&self) {
        self.await_rollout().await;
        let (port, mut command) = (Port::free(), self.lab.client(plimsoll()));
        command.args(["dashboard", &format!("--listen={port}")]);
        let mut dashboard = self.lab.folder.spawn("dashboard", &mut command);
        let home = dashboard.dashboard_url().await.replace(&port.url(), "");
        let shows_the_leader = async || {
            let page = port
                .send(http::Request::get(&home).body(Vec::new())?)
                .await?;
            let corner = format!("live<small>{}</small>", self.leader());
            ensure!(page.contains(&corner) && page.contains("worker"), "{page}");
            Ok(())
        };
        eventually("the dashboard shows the leader", &shows_the_leader).await;
        self.kill_the_leader().await;
        eventually("the dashboard shows the new leader", &shows_the_leader).await;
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
