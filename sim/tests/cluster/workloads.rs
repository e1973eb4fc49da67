//! What pods and their controllers do that no real program here can confirm. The end-to-end test
//! `controllers` compares the rest with kube-controller-manager.

use std::time::Duration;

use plimsoll_sim::{
    Api, Flavor, Kind, Object, Role, Shape, Stage,
    manifest::{self, ARCHITECTURE, Group, IMAGE_ARCHITECTURES, REGION, Workload, ZONE},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{MINUTE, cluster, run};

const SECOND: Duration = Duration::from_secs(1);

fn pods(stage: &Stage, app: &str) -> Vec<Object> {
    let is_its = |pod: &&Object| pod.labels()["app"] == app;
    stage.look(|view| view.pods().filter(is_its).cloned().collect())
}

fn probed(probes: Value) -> Workload {
    let mut container = json!({"name": "main"});
    json_patch::merge(&mut container, &probes);
    Workload::new("web", 1).spec(json!({"containers": [container]}))
}

#[tokio::test(start_paused = true)]
async fn a_pod_is_ready_when_its_annotation_or_probes_or_controller_say() {
    let slow_owner = json!({"minReadySeconds": 40});
    let both = json!({"readinessProbe": {}, "startupProbe": {"initialDelaySeconds": 20, "periodSeconds": 5}});
    for (workload, seconds) in [
        (Workload::new("web", 1), 0),
        (Workload::new("web", 1).with(slow_owner.clone()), 40),
        (probed(json!({"readinessProbe": {}})).with(slow_owner), 10),
        (probed(both.clone()), 25),
        (probed(both).ready_time(7 * SECOND), 7),
    ] {
        let (_server, stage) = cluster(Flavor::MachineApi, 1).await;
        let start = stage.clock.elapsed();
        stage.api.create(&workload.manifest()).await.unwrap();
        sleep(SECOND / 2).await;
        assert_eq!(stage.is_waiting(), seconds > 0);
        let ready = stage.until("it is Ready", MINUTE, |view| view.serving("web") == 1);
        ready.await.unwrap();
        assert_eq!((stage.clock.elapsed() - start).as_secs(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_broken_pod_and_one_of_another_architecture_run_but_are_never_ready() {
    let (_server, stage) = cluster(Flavor::MachineApi, 1).await;
    let arm = Group::new("b", 1).shape(Shape::default().label(ARCHITECTURE, "arm64"));
    stage.add_group(&arm).await.unwrap();
    let built_for = |name, list| Workload::new(name, 1).annotation(IMAGE_ARCHITECTURES, list);
    let workloads = [
        Workload::new("broken", 1).never_ready(),
        built_for("foreign", "amd64").pool("b"),
        built_for("native", "amd64").pool("a"),
        built_for("both", "amd64, arm64").pool("b"),
    ];
    for workload in workloads {
        run(&stage, workload, 1).await;
    }
    sleep(60 * MINUTE).await;
    let apps = ["broken", "foreign", "native", "both"];
    assert_eq!(
        stage.look(|view| apps.map(|app| view.serving(app))),
        [0, 0, 1, 1]
    );
    assert!(!stage.is_waiting());
}

#[tokio::test(start_paused = true)]
async fn the_pods_of_an_unreachable_node_stay_terminating_until_it_is_back_or_gone() {
    for comes_back in [true, false] {
        let (_server, stage) = cluster(Flavor::MachineApi, 1).await;
        run(&stage, Workload::new("db", 1).kind(Kind::STATEFUL_SET), 1).await;
        run(&stage, Workload::new("agent", 1).kind(Kind::DAEMON_SET), 1).await;
        let state = |app| {
            let pod = pods(&stage, app).remove(0);
            (pod.is_ready(), pod.is_deleting())
        };
        // A short break does not count toward the next.
        for (is_up, time) in [(false, 4 * MINUTE), (true, MINUTE), (false, 299 * SECOND)] {
            stage.set_node_ready("a-001", is_up).await.unwrap();
            sleep(time).await;
            assert_eq!(state("db"), (is_up, false));
        }
        sleep(2 * SECOND).await;
        assert_eq!(state("db"), (false, true));
        sleep(60 * MINUTE).await;
        assert_eq!(
            [state("db"), state("agent")],
            [(false, true), (false, false)]
        );
        match comes_back {
            true => stage.set_node_ready("a-001", true).await.unwrap(),
            false => stage.api.delete("/api/v1/nodes/a-001").await.unwrap(),
        }
        sleep(MINUTE).await;
        assert_eq!(state("db"), (comes_back, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_bound_pod_gets_its_nodes_zone_and_region() {
    let (_server, stage) = cluster(Flavor::MachineApi, 1).await;
    let shape = Shape::default()
        .label(ZONE, "north-1")
        .label(REGION, "north");
    let group = Group::new("b", 1).shape(shape);
    stage.add_group(&group).await.unwrap();
    run(&stage, Workload::new("web", 1).pool("b"), 1).await;
    let pod = pods(&stage, "web").remove(0);
    assert_eq!(
        [&pod.labels()[ZONE], &pod.labels()[REGION]],
        ["north-1", "north"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_hpa_keeps_a_persons_count_and_writes_back_an_autoscalers() {
    let (server, stage) = cluster(Flavor::MachineApi, 1).await;
    run(&stage, Workload::new("web", 1), 1).await;
    let scaler = manifest::pod_autoscaler("web", 1, 5);
    stage.api.create(&scaler).await.unwrap();
    let autoscaler = Api(server.link("plimsoll", Role::Autoscaler, 0).client());
    let path = Kind::DEPLOYMENT.path("default", "web");
    for (author, count, lasting) in [(&autoscaler, 2, 1), (&stage.api, 3, 3), (&autoscaler, 4, 3)] {
        let patch = json!({"spec": {"replicas": count}});
        author.patch(&path, &patch).await.unwrap();
        sleep(SECOND / 10).await;
        assert!(server.is_waiting());
        sleep(16 * SECOND).await;
        assert_eq!(stage.api.get(&path).await.unwrap().replicas(), lasting);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rollout_waits_until_a_new_pod_has_been_ready_for_long_enough() {
    let (server, stage) = cluster(Flavor::MachineApi, 1).await;
    let web = Workload::new("web", 1).ready_time(Duration::ZERO);
    let web = web.with(json!({"minReadySeconds": 600}));
    run(&stage, web.clone(), 1).await;
    sleep(10 * MINUTE).await;
    stage.api.apply(&web.cpu("1").manifest()).await.unwrap();
    sleep(9 * MINUTE).await;
    assert_eq!((pods(&stage, "web").len(), server.is_waiting()), (2, true));
    sleep(2 * MINUTE).await;
    assert_eq!((pods(&stage, "web").len(), server.is_waiting()), (1, false));
}

#[tokio::test(start_paused = true)]
async fn the_status_that_a_deployment_came_with_follows_its_spec() {
    let (_server, stage) = cluster(Flavor::MachineApi, 1).await;
    run(&stage, Workload::new("web", 1), 1).await;
    let path = "/apis/apps/v1/namespaces/default/deployments/web";
    let dumped = json!({"status": {"observedGeneration": 1}});
    let status_path = format!("{path}/status");
    stage.api.patch(&status_path, &dumped).await.unwrap();
    let doubled = json!({"spec": {"replicas": 2}});
    stage.api.patch(path, &doubled).await.unwrap();
    sleep(MINUTE).await;
    assert_eq!(
        stage.api.get(path).await.unwrap()["status"],
        json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2})
    );
}

#[tokio::test(start_paused = true)]
async fn a_stateful_sets_pod_follows_its_own_claim() {
    let (_server, stage) = cluster(Flavor::MachineApi, 2).await;
    for manifest in manifest::local_volume("data-db-0", "a-002") {
        stage.api.create(&manifest).await.unwrap();
    }
    let claims = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
    run(
        &stage,
        Workload::new("db", 1).kind(Kind::STATEFUL_SET).with(claims),
        1,
    )
    .await;
    assert_eq!(stage.look(|view| view.hosts("db")), ["a-002"]);
}

#[tokio::test(start_paused = true)]
async fn a_machines_conditions_follow_its_node() {
    let (_server, stage) = cluster(Flavor::ClusterApiV1Beta2, 1).await;
    let mut group = Group::new("b", 1);
    group.shape.reports_health = true;
    stage.add_group(&group).await.unwrap();
    let says = async || {
        sleep(MINUTE).await;
        stage.look(|view| view.members("b")[0].condition("NodeReady").unwrap()["status"].clone())
    };
    assert_eq!(says().await, "True");
    stage.set_node_ready("b-002", false).await.unwrap();
    assert_eq!(says().await, "Unknown");
    stage.api.delete("/api/v1/nodes/b-002").await.unwrap();
    assert_eq!(says().await, "False");
}
