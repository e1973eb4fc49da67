//! Events and problems that need a fault, with the three services on the in-memory API server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kube::client::Body;
use plimsoll::serve::assembly::StandIn;
use plimsoll_proto::v1::{GetStatusRequest, actuator_service_client::ActuatorServiceClient};
use plimsoll_sim::{Clock, Role, Server, manifest, manifest::NAMESPACE};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use super::*;

const A_WHILE: Duration = Duration::from_secs(120);

struct Scene {
    stage: Stage,
    actuator: Channel,
    /// While it is set, the autoscaler lacks the right to patch nodes.
    forbidden: Arc<AtomicBool>,
}

/// Runs `test` beside an autoscaler, on the groups `a` and `b` of one node each.
async fn with_autoscaler(flags: &[&str], test: impl AsyncFnOnce(Scene)) {
    let flavor = Flavor::MachineApi;
    let clock = Clock::starting_at(jiff::Timestamp::constant(1_767_225_600, 0));
    let server = Server::new(clock, flavor.kinds());
    let cloud = server.link("cloud", Role::Controller, 0).client();
    let stage = Stage::start(cloud, flavor, clock).await.unwrap();
    stage.hurry(true);
    for name in ["a", "b"] {
        stage
            .add_group(&Group::new(name, 1).bounds(1, 3))
            .await
            .unwrap();
    }
    stage.settle().await;

    let flags = [&["--leader-elect=false"], flags].concat();
    let stand_in = StandIn::new(&flags, flavor, NAMESPACE, clock).unwrap();
    let forbidden = Arc::new(AtomicBool::new(false));
    let (link, switch) = (
        server.link("plimsoll", Role::Autoscaler, 0),
        forbidden.clone(),
    );
    let gate = tower::service_fn(move |request: http::Request<Body>| {
        let refuses = switch.load(Ordering::Relaxed)
            && request.method() == "PATCH"
            && request.uri().path().contains("/nodes/");
        let client = link.client();
        async move {
            if !refuses {
                return client.send(request).await;
            }
            let status = json!({"status": "Failure", "code": 403, "reason": "Forbidden", "message": "no right"});
            let body = Body::from(status.to_string().into_bytes());
            Ok(http::Response::builder().status(403).body(body).unwrap())
        }
    });
    let client = kube::Client::new(gate, "default");
    let (actuator, running) = stand_in.start("plimsoll", 0, client, None, CancellationToken::new());
    tokio::select! {
        biased;
        ended = running => panic!("the autoscaler stopped: {ended:?}"),
        () = test(Scene { stage, actuator, forbidden }) => {}
    }
}

impl Scene {
    /// After a while, all Events so far on an object, as `<type> <reason>: <message>`, sorted.
    async fn events_on(&self, name: &str) -> Vec<String> {
        sleep(A_WHILE).await;
        let events = self.stage.api.get("/api/v1/events").await.unwrap();
        let words = |x: &Value| {
            format!(
                "{} {}: {}",
                text(&x["type"]),
                text(&x["reason"]),
                text(&x["message"])
            )
        };
        let about = items(&events["items"]).filter(|x| x["involvedObject"]["name"] == name);
        let mut told: Vec<String> = about.map(words).collect();
        told.sort();
        told
    }

    /// Makes the autoscaler decide anew, without changing what it decides.
    async fn nudge(&self, turn: u32) {
        let node = self.stage.look(|view| view.nodes().next().unwrap().path());
        let label = json!({"metadata": {"labels": {"turn": turn.to_string()}}});
        self.stage.api.patch(&node, &label).await.unwrap();
        sleep(A_WHILE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_priority_config_map_is_told_once_of_each_fault() {
    with_autoscaler(&["--expander=priority"], async |scene| {
        let name = "cluster-autoscaler-priority-expander";
        let mut before = Vec::new();
        for (turn, table, expected) in [
            (0, "10: ['.*']", &[][..]),
            (
                1,
                "10: ['/a$']",
                &["NotMatchedGroup: No pattern matches group MachineSet/openshift-machine-api/b,"],
            ),
            (
                2,
                "10: [other]",
                &[
                    "NoGroupMatched: ",
                    "NotMatchedGroup: No pattern matches group MachineSet/openshift-machine-api/a,",
                ],
            ),
            (3, "10: ['(']", &["Invalid: data.priorities: "]),
        ] {
            let mut map = manifest::object(&Kind::CONFIG_MAP, NAMESPACE, name);
            map["data"] = json!({"priorities": table});
            scene.stage.api.apply(&map).await.unwrap();
            sleep(A_WHILE).await;
            scene.nudge(turn).await;
            let all = scene.events_on(name).await;
            assert_eq!(all.len(), before.len() + expected.len(), "{all:#?}");
            for (event, start) in all.iter().filter(|x| !before.contains(*x)).zip(expected) {
                assert!(
                    event.starts_with(&format!("Warning PriorityConfigMap{start}")),
                    "{event}"
                );
            }
            before = all;
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_clean_up_warns_once_while_it_fails_and_tells_when_it_is_done() {
    with_autoscaler(&[], async |scene| {
        scene.forbidden.store(true, Ordering::Relaxed);
        let node = scene
            .stage
            .look(|view| view.nodes().next().unwrap().clone());
        let taint = json!({"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"});
        let patch = json!({"spec": {"taints": [taint]}});
        scene.stage.api.patch(&node.path(), &patch).await.unwrap();
        let failing = scene.events_on(node.name()).await;
        let start = "Warning ClusterAutoscalerCleanup: failed to remove a leftover taint: ";
        assert!(
            failing.len() == 1 && failing[0].starts_with(start),
            "{failing:#?}"
        );

        scene.forbidden.store(false, Ordering::Relaxed);
        assert_eq!(
            scene.events_on(node.name()).await,
            [
                "Normal ClusterAutoscalerCleanup: removed a leftover taint",
                &failing[0]
            ]
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_recording_that_cannot_be_written_is_a_problem_until_it_can() {
    let folder = tempfile::tempdir().unwrap();
    // The recorder takes this for its newest file, and cannot make another after it.
    let obstacle = folder.path().join(format!("decisions-{}.rec", u64::MAX));
    std::fs::write(&obstacle, "in the way").unwrap();
    let flag = format!("--record-dir={}", folder.path().display());
    with_autoscaler(&[&flag], async |scene| {
        let problems = async |turn| {
            scene.nudge(turn).await;
            let mut client = ActuatorServiceClient::new(scene.actuator.clone());
            client
                .get_status(GetStatusRequest {})
                .await
                .unwrap()
                .into_inner()
                .problems
        };
        let found = problems(0).await;
        assert!(
            found.len() == 1
                && found[0]
                    .message
                    .starts_with("decisions are not being recorded in "),
            "{found:?}"
        );
        std::fs::remove_file(&obstacle).unwrap();
        problems(1).await;
        assert_eq!(problems(2).await, []);
    })
    .await;
}
