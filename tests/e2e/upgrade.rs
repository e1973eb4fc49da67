//! The release's services beside today's, as in a rolling upgrade and a rollback.

use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use plimsoll_proto::keys::{PRICE_ANNOTATION, REMOVAL_TAINT};
use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::{
    ApplyRequest, GetStatusRequest, GetStatusResponse, Plan, Removal, SetPausedRequest,
};
use plimsoll_sim::manifest::{Group, Workload};
use plimsoll_sim::{Flavor, Kind, Stage, View};
use serde_json::{Value, json};
use tonic::transport::Channel;

use crate::harness::{ControlPlane, PATIENCE, Port, Process, eventually, plimsoll, program};
use crate::world::BRISK;
use Build::{Consolidating, Released, Today};
use Service::{Actuator, Collector, Engine};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Build {
    Released,
    Today,
    /// Today's, with `--consolidate`.
    Consolidating,
}

#[derive(Clone, Copy, Debug)]
enum Service {
    Collector,
    Engine,
    Actuator,
}

#[tokio::test]
#[ignore = "needs a control plane and the released binary"]
async fn every_mix_of_old_and_new_services_scales() {
    let mut cluster = Cluster::start(Flavor::MachineApi, 1).await;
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
async fn each_actuator_takes_over_from_the_other_in_mid_removal() {
    let mut cluster = Cluster::start(Flavor::ClusterApiV1Beta1, 3).await;
    for (successor, size) in [(Today, 2), (Released, 1)] {
        cluster.hold_removals(json!("yes")).await;
        cluster.demand(size).await;
        let is_closed = |view: View<'_>| view.nodes().any(|node| node.has_taint(REMOVAL_TAINT));
        cluster.until("a node is closed", is_closed).await;
        let (mut leader, status) = cluster.leader().await;
        assert_eq!(status.operations.len(), 1, "{status:?}");
        let request = refused_plan(&format!("before {successor:?}"));
        leader.apply(request.clone()).await.unwrap();
        leader
            .set_paused(SetPausedRequest {
                paused: true,
                ..Default::default()
            })
            .await
            .unwrap();

        cluster.replace(Actuator, successor);
        let (mut leader, status) = cluster.leader().await;
        assert!(status.paused, "{successor:?}: {status:?}");
        assert!(leader.apply(request).await.unwrap().into_inner().repeated);
        cluster.hold_removals(Value::Null).await;
        leader
            .set_paused(SetPausedRequest {
                paused: false,
                ..Default::default()
            })
            .await
            .unwrap();
        cluster.until_at_rest(size).await;
    }
    assert_eq!(cluster.stage.undrained(), []);
}

#[tokio::test]
#[ignore = "needs a control plane and the released binary"]
async fn a_rollback_in_mid_replacement_leaves_nothing_behind() {
    let mut cluster = Cluster::start(Flavor::MachineApi, 1).await;
    let priced = |group: Group, price| group.bounds(0, 3).annotation(PRICE_ANNOTATION, price);
    let dear = priced(Group::new("a", 1), "4").manifest(Flavor::MachineApi);
    let path = cluster.stage.look(|view| view.group("a").unwrap().path());
    cluster
        .stage
        .api
        .patch(&path, &json!({"metadata": dear["metadata"]}))
        .await
        .unwrap();
    cluster
        .stage
        .add_group(&priced(Group::new("b", 0), "1"))
        .await
        .unwrap();

    // Once while the new node boots, and once while the old one is closed.
    for is_draining in [false, true] {
        cluster.stage.hurry(false);
        cluster.stage.reshape("b", |shape| {
            shape.boot = Duration::from_secs(if is_draining { 0 } else { 5 })
        });
        cluster
            .hold_removals(json!(is_draining.then_some("yes")))
            .await;
        for service in [Actuator, Engine, Collector] {
            cluster.replace(service, Consolidating);
        }
        let has_begun = |view: View<'_>| match is_draining {
            true => view.nodes().any(|node| node.has_taint(REMOVAL_TAINT)),
            false => view.replicas()["b"] == 1,
        };
        cluster
            .until("the replacement is under way", has_begun)
            .await;
        assert!(
            cluster
                .leader()
                .await
                .1
                .replacements
                .iter()
                .any(|x| x.is_pursued())
        );
        for service in [Actuator, Engine, Collector] {
            cluster.replace(service, Released);
        }
        cluster.hold_removals(Value::Null).await;
        let rests = |view: View<'_>| {
            let sizes = [
                view.replicas().values().sum(),
                view.all_machines().count(),
                view.hosts("load").len(),
            ];
            sizes == [1; 3] && view.leftovers().is_empty()
        };
        cluster.until("one node is left", rests).await;
        assert_eq!(cluster.leader().await.1.operations, []);
    }
    assert_eq!(cluster.stage.undrained(), []);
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
    stage: Stage,
    plane: ControlPlane,
}

impl Cluster {
    /// Starts the release's three services.
    async fn start(flavor: Flavor, size: usize) -> Self {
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
                .args((build == Consolidating).then_some("--consolidate")),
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
