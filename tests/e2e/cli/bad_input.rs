//! Each mistake gives one message that names its cause, and stops nothing else.

use std::path::Path;

use plimsoll_sim::{
    Flavor, Kind, Stage, View,
    manifest::{Group, Workload, cluster_autoscaler},
};
use serde_json::json;

use crate::support::{ControlPlane, Folder, PATIENCE, Port, Process, eventually, plimsoll};

const FLAVOR: Flavor = Flavor::MachineApi;

/// The one line with which `plimsoll run` fails.
async fn refusal_of(kubeconfig: &Path) -> String {
    let (folder, mut command) = (Folder::default(), plimsoll());
    command
        .args(["run", "--address=127.0.0.1:0", "--kubeconfig"])
        .arg(kubeconfig);
    let mut process = folder.spawn("plimsoll", &mut command);
    assert_eq!(process.wait().await.code(), Some(1));
    let log = process.log();
    let complaints: Vec<_> = log.lines().filter(|line| !line.contains("INFO")).collect();
    assert_eq!(complaints.len(), 1, "{log}");
    complaints[0].into()
}

#[tokio::test]
async fn a_bad_kubeconfig_is_named_and_not_quoted() {
    let folder = Folder::default();
    for path in [
        folder.path().join("absent"),
        folder.write("empty", ""),
        folder.write("broken", "users:\n- user: {token: hunter2\nclusters: ["),
        folder.write("no-context", "current-context: nowhere"),
    ] {
        let message = refusal_of(&path).await;
        assert!(
            message.contains(&format!("kubeconfig {}", path.display())),
            "{message}"
        );
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn an_unreachable_api_server_is_named() {
    let (folder, closed) = (Folder::default(), Port::free());
    let config = json!({
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": closed.url()}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
    });
    let message = refusal_of(&folder.write("kubeconfig", &config.to_string())).await;
    assert!(
        message.contains(&closed.to_string()) && message.contains("refused"),
        "{message}"
    );
}

/// One process lives through all of these, as each is found and put right in turn.
#[tokio::test]
#[ignore = "needs a control plane"]
async fn faults_in_the_cluster_are_named_and_outlived() {
    let mut plane = ControlPlane::bare().await;
    let message = refusal_of(&plane.kubeconfig_with("stranger")).await;
    assert!(message.contains("rejects the credentials"), "{message}");

    let mut command = plimsoll();
    command
        .args(["run", "--address=127.0.0.1:0", "--kubeconfig"])
        .arg(plane.kubeconfig_with("guest"));
    let mut autoscaler = plane.folder.spawn("plimsoll", &mut command);
    until_said(&autoscaler, &["guest", "cannot list", "nodes"]).await;
    let binding = json!({
        "metadata": {"name": "guest"}, "subjects": [{"kind": "User", "name": "guest"}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
    });
    plane
        .api
        .post(
            "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            &binding,
        )
        .await
        .unwrap();

    until_said(
        &autoscaler,
        &["machine.openshift.io", "no machine API is served"],
    )
    .await;
    plane.install(FLAVOR).await;
    plane.start_scheduler(&[]);
    let stage = plane.stage(FLAVOR).await;
    bad_groups_stop_no_other(&stage, &autoscaler).await;
    an_invalid_limit_is_not_read_as_none(&stage, &autoscaler).await;

    plane.stop_api_server();
    plane.start_api_server().await;
    // The scheduler's own recovery is not on trial.
    plane.stop_controllers();
    plane.start_scheduler(&[]);
    add_pod(&stage, "good", 3).await;
    until(&stage, |view| view.replicas()["good"] == 3).await;

    assert!(autoscaler.terminate().await.success());
    let log = autoscaler.log();
    for group in ["upside-down", "wordy"] {
        assert_eq!(
            log.lines()
                .filter(|line| line.contains(group) && line.contains("-size"))
                .count(),
            1,
            "{group}"
        );
        assert_eq!(stage.look(|view| view.replicas()[group]), 0);
    }
}

async fn bad_groups_stop_no_other(stage: &Stage, autoscaler: &Process) {
    let [_, max_key] = FLAVOR.bound_keys();
    for group in [
        Group::new("upside-down", 0).bounds(8, 2),
        Group::new("wordy", 0)
            .bounds(0, 1)
            .annotation(&max_key, "three"),
        Group::new("good", 0).bounds(0, 5),
    ] {
        stage.add_group(&group).await.unwrap();
        add_pod(stage, &group.name, 1).await;
    }
    until(stage, |view| view.hosts("good-1").len() == 1).await;
    until_said(autoscaler, &["upside-down", "8", "2"]).await;
    until_said(autoscaler, &["wordy", &max_key, "three"]).await;
}

async fn an_invalid_limit_is_not_read_as_none(stage: &Stage, autoscaler: &Process) {
    let limits = |min: u32| json!({"resourceLimits": {"cores": {"min": min, "max": 100}}});
    stage
        .api
        .create(&cluster_autoscaler(limits(200)))
        .await
        .unwrap();
    until_said(autoscaler, &["ClusterAutoscaler", "cores", "200"]).await;
    add_pod(stage, "good", 2).await;
    let is_judged = |view: View<'_>| {
        view.pending_pods()
            .all(|pod| pod.condition("PodScheduled").is_some())
    };
    until(stage, |view| {
        view.pending_pods().count() == 3 && is_judged(view)
    })
    .await;
    stage.settle().await;
    assert_eq!(stage.look(|view| view.replicas()["good"]), 1);
    stage
        .api
        .apply(&cluster_autoscaler(limits(0)))
        .await
        .unwrap();
    until(stage, |view| view.hosts("good-2").len() == 1).await;
}

/// A pod that needs a node of the group to itself.
async fn add_pod(stage: &Stage, group: &str, number: u32) {
    let pod = Workload::new(&format!("{group}-{number}"), 1)
        .kind(Kind::POD)
        .cpu("1500m")
        .pool(group);
    stage.api.create(&pod.manifest()).await.unwrap();
}

async fn until(stage: &Stage, condition: impl FnMut(View<'_>) -> bool) {
    stage
        .until("the autoscaler has acted", PATIENCE, condition)
        .await
        .unwrap();
}

async fn until_said(process: &Process, words: &[&str]) {
    eventually(&format!("one line has all of {words:?}"), async || {
        let has_all = |line: &str| words.iter().all(|word| line.contains(word));
        anyhow::ensure!(process.log().lines().any(has_all), "none has");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_line_break_in_a_name_starts_no_line_of_an_error() {
    let folder = Folder::default();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a\nforged"}, "spec": {"containers": 1}});
    let file = folder.write("in.json", &pod.to_string());
    let (code, text) = crate::support::run(plimsoll(), &["simulate", file.to_str().unwrap()]).await;
    assert!(
        code == 1 && text.contains(r"Pod/a\nforged: spec.containers"),
        "{text}"
    );
}
