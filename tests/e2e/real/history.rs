//! The past, as an operator asks for it on a real control plane.

use std::os::unix::fs::MetadataExt;

use plimsoll::connect::{Role, channel};
use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::{ApplyRequest, Plan, Resize};
use plimsoll_sim::manifest::{Group, NAMESPACE, Workload};
use plimsoll_sim::{Flavor, Kind, View};
use serde_json::{Value, json};

use crate::support::{ControlPlane, PATIENCE, Port, until};
use crate::world::BRISK;

#[tokio::test]
#[ignore = "needs a control plane"]
async fn why_a_node_went_is_known_after_its_leader_was_killed() {
    let flavor = Flavor::MachineApi;
    let plane = ControlPlane::start(flavor).await;
    let stage = plane.stage(flavor).await;
    stage.hurry(true);
    let group = Group::new("a", 2)
        .bounds(1, 2)
        .annotation("plimsoll.io/hourly-price", "0.25");
    stage.add_group(&group).await.unwrap();
    // Once a filler runs on each node, the scheduler knows both, and spreads the small pods.
    for (app, pods, cpu) in [("filler", 2, "1700m"), ("web", 4, "100m")] {
        stage
            .api
            .create(&Workload::new(app, pods).cpu(cpu).manifest())
            .await
            .unwrap();
        stage
            .until("they run", PATIENCE, |view| view.hosts(app).len() == pods)
            .await
            .unwrap();
    }
    let none = json!({"spec": {"replicas": 0}});
    stage
        .api
        .patch(&Kind::DEPLOYMENT.path("default", "filler"), &none)
        .await
        .unwrap();
    stage
        .until("only web is left", PATIENCE, |view| {
            view.pods().count() == 4
        })
        .await
        .unwrap();
    let homes = |view: View| {
        Vec::from_iter(
            view.pods()
                .map(|x| (x.name().to_owned(), x.node_name().unwrap().to_owned())),
        )
    };
    let homes = stage.look(homes);
    let cluster = format!("--kubeconfig={}", plane.kubeconfig.display());
    until(
        &["history", &cluster],
        0,
        "no history is stored in any namespace",
    )
    .await;

    let (port, recording) = (Port::free(), plane.folder.path().join("recording"));
    let (listen, at) = (
        format!("--listen={port}"),
        format!("--actuator={}", port.url()),
    );
    let record = format!("--record-dir={}", recording.display());
    let lease = [
        "--leader-elect-lease-duration=4s",
        "--leader-elect-renew-deadline=3s",
        "--leader-elect-retry-period=1s",
    ];
    let flags = [BRISK, &lease, &[&listen, &record]].concat();
    let mut first = plane.run_plimsoll(flavor, &flags);
    stage
        .until("a node is gone", PATIENCE, |view| view.nodes().count() == 1)
        .await
        .unwrap();
    first.kill();
    let left = stage.look(|view| Vec::from_iter(view.nodes().map(|x| x.name().to_owned())));
    let moved = Vec::from_iter(homes.iter().filter(|(_, node)| !left.contains(node)));
    let node = format!("node/{}", moved[0].1);
    let names_them = |text: &str| {
        moved
            .iter()
            .all(|(pod, _)| text.contains(&format!("default/{pod}")))
    };
    let while_down = until(&["history", &node, &cluster], 0, "(underutilized)").await;
    assert!(names_them(&while_down), "{while_down}");

    let _second = plane.run_plimsoll(flavor, &flags);
    let text = until(&["history", &node, &cluster], 0, "saves 0.25 an hour").await;
    assert!(
        text.contains("from a: done") && text.contains("Moved:") && names_them(&text),
        "{text}"
    );
    let text = until(&["explain", &node, &at], 0, "it was removed from a").await;
    assert!(names_them(&text), "{text}");
    let json = until(
        &["history", "group/a", "--since=1d", "-o", "json", &at],
        0,
        "",
    )
    .await;
    let entries = serde_json::from_str::<Value>(&json).unwrap()["entries"].take();
    assert_eq!(entries[0]["hourlyChange"]["hourlyMicros"], "-250000");
    until(
        &["history", "group/b", "-n", NAMESPACE, &cluster],
        0,
        "No operation was found",
    )
    .await;
    until(
        &["history", "--since=1ms", &cluster],
        0,
        "No operation was found",
    )
    .await;
    until(&["history", "deployment/web", &at], 2, "name a node/NAME").await;

    let huge = json!({"spec": {"template": {"spec": {"nodeSelector": {"absent": "true"}}}, "strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}}});
    stage
        .api
        .patch(&Kind::DEPLOYMENT.path("default", "web"), &huge)
        .await
        .unwrap();
    let text = until(&["explain", "deployment/web", &at], 0, "no group can take").await;
    assert!(text.contains("pods that have a node: 4 of"), "{text}");
    until(
        &["explain", "pods", &at],
        0,
        "2 pending pods, for 1 reason.",
    )
    .await;
    until(
        &["explain", "deployment/we", &at],
        3,
        "there is no unfinished pod",
    )
    .await;

    let fetched = plane.folder.path().join("fetched");
    let fetched = fetched.to_str().unwrap();
    until(&["recordings", fetched, &at], 0, "Fetched 2 files").await;
    until(&["replay", fetched], 0, "every plan is the same").await;
    until(&["recordings", fetched, &at], 1, "holds recordings already").await;
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn the_history_says_who_paused_resumed_and_applied() {
    let flavor = Flavor::MachineApi;
    let plane = ControlPlane::start(flavor).await;
    let stage = plane.stage(flavor).await;
    stage
        .add_group(&Group::new("a", 0).bounds(0, 2))
        .await
        .unwrap();
    let port = Port::free();
    let at = format!("--actuator={}", port.url());
    let mut leader = plane.run_plimsoll(flavor, &[&format!("--listen={port}")]);
    until(
        &["pause", &at, "--removals-only", "--reason=migration"],
        0,
        "Paused",
    )
    .await;
    until(&["resume", &at], 0, "Resumed").await;
    let resize = Resize {
        group: format!("MachineSet/{NAMESPACE}/a"),
        from: 0,
        to: 1,
        ..Resize::default()
    };
    let request = ApplyRequest {
        idempotency_key: "once".into(),
        plan: Some(Plan {
            resizes: vec![resize],
            ..Plan::default()
        }),
    };
    let mut client =
        ActuatorServiceClient::new(channel(&port.url(), Role::Actuator, None).unwrap());
    client.apply(request).await.unwrap();

    let cluster = format!("--kubeconfig={}", plane.kubeconfig.display());
    until(&["history", &cluster], 0, "from 0 to 1: done").await;
    leader.kill();
    let text = until(&["history", &cluster], 0, ") paused removals: migration").await;
    let lines = Vec::from_iter(text.lines().filter(|line| line.contains("uid ")));
    assert!(
        lines.len() == 3 && lines[1].ends_with("resumed") && lines[2].contains("By:"),
        "{text}"
    );
    let json = until(&["history", &cluster, "-o", "json"], 0, "").await;
    let json: Value = serde_json::from_str(&json).unwrap();
    let count = |key: &str| json[key].as_array().unwrap().len();
    assert_eq!((count("entries"), count("pauses")), (1, 2));
    let uid = std::fs::metadata(plane.folder.path()).unwrap().uid();
    assert!(
        json["entries"][0]["askedBy"]
            .as_str()
            .unwrap()
            .contains(&format!("uid {uid}")),
        "{json}"
    );
}
