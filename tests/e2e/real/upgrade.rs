//! The release's services beside today's, as in a rolling upgrade.

use std::process::Command;

use anyhow::ensure;
use plimsoll_proto::keys::{PRICE_ANNOTATION, REMOVAL_TAINT};
use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::{
    ApplyRequest, GetStatusRequest, GetStatusResponse, Plan, Removal, ReplacementStage,
    ReplacementStatus, SetPausedRequest,
};
use plimsoll_sim::manifest::{Group, Workload};
use plimsoll_sim::{Flavor, Kind, Stage, View};
use serde_json::{Value, json};
use tonic::transport::Channel;

use crate::support::{ControlPlane, PATIENCE, Port, Process, eventually, plimsoll, program};
use crate::world::BRISK;
use Build::{Released, Today};
use Service::{Actuator, Collector, Engine};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Build {
    Released,
    Today,
}

#[derive(Clone, Copy, Debug)]
enum Service {
    Collector,
    Engine,
    Actuator,
}

#[tokio::test]
#[ignore = "needs a control plane and the released binary"]
async fn every_mix_of_old_and_new_services_scales_needs_release() {
    let mut cluster = Cluster::start(Flavor::MachineApi, 1, &[]).await;
    // One service changes at a time, through all six mixes.
    for (service, build) in [
        (Collector, Today),
        (Engine, Today),
        (Collector, Released),
        (Actuator, Today),
        (Engine, Released),
        (Collector, Today),
    ] {
        println!("the {service:?} becomes {build:?}");
        let old = &mut cluster.processes[service as usize];
        assert!(old.terminate().await.success());
        cluster.replace(service, build);
        for size in [2, 1] {
            cluster.demand(size).await;
            cluster.until_at_rest(size).await;
        }
        cluster.leader().await;
    }
    assert_eq!(cluster.stage.undrained(), []);
}

#[tokio::test]
#[ignore = "needs a control plane and the released binary"]
async fn todays_actuator_takes_over_in_mid_removal_needs_release() {
    let mut cluster = Cluster::start(Flavor::ClusterApiV1Beta1, 3, &[]).await;
    cluster.hold_removals(json!("yes")).await;
    cluster.demand(2).await;
    cluster.until("a node is closed", has_a_closed_node).await;
    let (mut leader, status) = cluster.leader().await;
    assert_eq!(status.operations.len(), 1, "{status:?}");
    let request = refused_plan("before the upgrade");
    leader.apply(request.clone()).await.unwrap();
    let pause = |paused| SetPausedRequest {
        paused,
        ..Default::default()
    };
    leader.set_paused(pause(true)).await.unwrap();

    cluster.replace(Actuator, Today);
    let (mut leader, status) = cluster.leader().await;
    assert!(status.paused, "{status:?}");
    assert!(leader.apply(request).await.unwrap().into_inner().repeated);
    cluster.hold_removals(Value::Null).await;
    leader.set_paused(pause(false)).await.unwrap();
    cluster.until_at_rest(2).await;
    assert_eq!(cluster.stage.undrained(), []);
}

#[tokio::test]
#[ignore = "needs a control plane and the released binary"]
async fn todays_services_finish_a_replacement_that_the_release_began_needs_release() {
    let mut cluster = Cluster::start(Flavor::MachineApi, 1, &["--consolidate"]).await;
    cluster.hold_removals(json!("yes")).await;
    let priced = |group: Group, price| group.bounds(0, 3).annotation(PRICE_ANNOTATION, price);
    let dear = priced(Group::new("a", 1), "4").manifest(Flavor::MachineApi);
    let path = cluster.stage.look(|view| view.group("a").unwrap().path());
    let patch = json!({"metadata": dear["metadata"]});
    cluster.stage.api.patch(&path, &patch).await.unwrap();
    let cheap = priced(Group::new("b", 0), "1");
    cluster.stage.add_group(&cheap).await.unwrap();
    cluster
        .until("the old node is closed", has_a_closed_node)
        .await;
    let begun = cluster.leader().await.1.replacements.remove(0);

    for service in [Actuator, Engine, Collector] {
        cluster.replace(service, Today);
    }
    cluster.hold_removals(Value::Null).await;
    eventually("the same replacement is done", async || {
        let ended = cluster.leader().await.1.replacements;
        let is_done =
            |x: &ReplacementStatus| x.id == begun.id && x.stage() == ReplacementStage::Done;
        ensure!(ended.iter().any(is_done), "{ended:?}");
        Ok(())
    })
    .await;
    let rests = |view: View<'_>| {
        [
            view.replicas()["a"],
            view.replicas()["b"],
            view.hosts("load").len(),
        ] == [0, 1, 1]
            && view.leftovers().is_empty()
    };
    cluster.until("the cheap node is left", rests).await;
    assert_eq!(cluster.stage.undrained(), []);
}

fn has_a_closed_node(view: View<'_>) -> bool {
    view.nodes().any(|node| node.has_taint(REMOVAL_TAINT))
}

/// It changes nothing, but its key goes into the journal.
fn refused_plan(key: &str) -> ApplyRequest {
    ApplyRequest {
        idempotency_key: key.into(),
        plan: Some(Plan {
            removals: vec![Removal::default()],
            ..Plan::default()
        }),
    }
}

/// The group `a`, its load, and one process for each [`Service`].
struct Cluster {
    processes: Vec<Process>,
    ports: [Port; 3],
    /// For the collector, besides the usual ones.
    flags: &'static [&'static str],
    stage: Stage,
    plane: ControlPlane,
}

impl Cluster {
    /// Starts the release's three services.
    async fn start(flavor: Flavor, size: usize, flags: &'static [&'static str]) -> Self {
        let plane = ControlPlane::start(flavor).await;
        let stage = plane.stage(flavor).await;
        stage.hurry(true);
        stage
            .add_group(&Group::new("a", size).bounds(1, 3))
            .await
            .unwrap();
        let load = Workload::new("load", size).cpu("1500m").manifest();
        stage.api.create(&load).await.unwrap();
        let mut cluster = Self {
            processes: Vec::new(),
            ports: [(); 3].map(|()| Port::free()),
            flags,
            stage,
            plane,
        };
        cluster.until_at_rest(size).await;
        cluster.processes = [Collector, Engine, Actuator]
            .map(|service| cluster.spawn(service, Released))
            .into();
        cluster.leader().await;
        cluster
    }

    /// Kills the service, unless it has ended, and starts another on its port.
    fn replace(&mut self, service: Service, build: Build) {
        self.processes[service as usize].kill();
        self.processes[service as usize] = self.spawn(service, build);
    }

    fn spawn(&self, service: Service, build: Build) -> Process {
        let name = format!("{service:?}").to_lowercase();
        let mut command = match service {
            Engine => plimsoll(),
            Collector | Actuator => self.plane.plimsoll(&name),
        };
        match service {
            Collector => command
                .args(["--cloud-provider", self.stage.flavor.provider()])
                .args(BRISK)
                .args(self.flags),
            Engine => command.arg(&name),
            Actuator => command.args([
                &format!("--collector={}", self.ports[Collector as usize].url()),
                &format!("--engine={}", self.ports[Engine as usize].url()),
            ]),
        };
        let port = &self.ports[service as usize];
        command.args([&format!("--listen={port}"), "--address=127.0.0.1:0"]);
        if build == Released {
            command = as_released(&command);
        }
        self.plane
            .folder
            .spawn(&format!("{name}-{build:?}"), &mut command)
    }

    /// Waits until the actuator leads. It must have no problem, such as a journal that it cannot read.
    async fn leader(&self) -> (ActuatorServiceClient<Channel>, GetStatusResponse) {
        eventually("the actuator leads, and has no problem", async || {
            let mut client =
                ActuatorServiceClient::connect(self.ports[Actuator as usize].url()).await?;
            let status = client.get_status(GetStatusRequest {}).await?.into_inner();
            ensure!(status.leading && status.problems.is_empty(), "{status:?}");
            Ok((client, status))
        })
        .await
    }

    /// Each pod needs a node of its own.
    async fn demand(&self, pods: usize) {
        let path = Kind::DEPLOYMENT.path("default", "load");
        let patch = json!({"spec": {"replicas": pods}});
        self.stage.api.patch(&path, &patch).await.unwrap();
    }

    /// Stops each removal after its drain, or with null lets it go on.
    async fn hold_removals(&self, value: Value) {
        let key = "delay-deletion.cluster-autoscaler.kubernetes.io/test";
        let patch = json!({"metadata": {"annotations": {key: value}}});
        for node in self.stage.look(|view| view.machines("a")) {
            let path = Kind::NODE.path("", &node);
            self.stage.api.patch(&path, &patch).await.unwrap();
        }
    }

    async fn until_at_rest(&self, size: usize) {
        let rests = |view: View<'_>| {
            let counts = [
                view.ready_nodes("a"),
                view.all_machines().count(),
                view.hosts("load").len(),
            ];
            counts == [size; 3] && view.replicas()["a"] == size && view.leftovers().is_empty()
        };
        self.until(&format!("the group rests at {size}"), rests)
            .await;
    }

    async fn until(&self, what: &str, holds: impl FnMut(View<'_>) -> bool) {
        self.stage.until(what, PATIENCE, holds).await.unwrap();
    }
}

/// The same command line and environment, for the binary that tests/run builds from the release.
fn as_released(today: &Command) -> Command {
    let mut command = program("plimsoll-released");
    let variables = today.get_envs();
    command.env_clear().args(today.get_args());
    command.envs(variables.filter_map(|(name, value)| Some((name, value?))));
    command
}
