//! Traces, metrics, Events and the status ConfigMap, as the programs that read them see them.

mod events;
mod jaeger;
mod metrics;
mod traces;

use anyhow::{Context, ensure};
use plimsoll_sim::{
    Flavor, Kind, Stage,
    manifest::{Group, Workload},
};
use serde_json::{Value, json};

use crate::support::{ControlPlane, PATIENCE, Port, eventually};

/// A ceiling that stops one node short of the demand, and removals without a wait.
const POLICY: [&str; 4] = [
    "--max-nodes-total=5",
    "--scale-down-unneeded-time=1s",
    "--scale-down-delay-after-add=0s",
    "--node-delete-delay-after-taint=200ms",
];

/// Two groups of one node each.
async fn small_cluster() -> (ControlPlane, Stage) {
    let plane = ControlPlane::start(Flavor::MachineApi).await;
    let stage = plane.stage(Flavor::MachineApi).await;
    stage.hurry(true);
    for (name, max) in [("worker-a", 2), ("worker-b", 5)] {
        stage
            .add_group(&Group::new(name, 1).bounds(1, max))
            .await
            .unwrap();
    }
    let joined = stage.until("both nodes are ready", PATIENCE, |view| {
        view.ready_nodes("worker-a") + view.ready_nodes("worker-b") == 2
    });
    joined.await.unwrap();
    (plane, stage)
}

/// Six pods that need a node each.
async fn add_demand(stage: &Stage) {
    let web = Workload::new("web", 6).cpu("1500m").manifest();
    stage.api.create(&web).await.unwrap();
}

async fn until_at_ceiling(stage: &Stage) {
    let full = stage.until("five pods run", PATIENCE, |view| {
        view.hosts("web").len() == 5
    });
    full.await.unwrap();
}

async fn end_demand(stage: &Stage) {
    let (path, none) = (
        Kind::DEPLOYMENT.path("default", "web"),
        json!({"spec": {"replicas": 0}}),
    );
    stage.api.patch(&path, &none).await.unwrap();
}

async fn until_at_minimum(stage: &Stage) {
    let shrunk = stage.until("two nodes are left", PATIENCE, |view| {
        view.nodes().count() == 2
    });
    shrunk.await.unwrap();
}

/// Changes a node in a way that matters to no decision, until the engine has been asked anew.
async fn cause_idle_rounds(stage: &Stage, metrics: &Port) {
    let calls = async || {
        let series = r#"cluster_autoscaler_function_duration_seconds_count{function="scaleUp"}"#;
        sample(&get(metrics, "/metrics").await?, series)
    };
    let before = eventually("the engine has answered", calls).await;
    let node = stage.look(|view| view.nodes().next().unwrap().path());
    let mut turn = 0;
    eventually("the engine is asked three more times", async || {
        turn += 1;
        let label = json!({"metadata": {"labels": {"turn": turn.to_string()}}});
        stage.api.patch(&node, &label).await?;
        ensure!(calls().await? >= before + 3.0, "not yet");
        Ok(())
    })
    .await;
}

fn sample(metrics: &str, series: &str) -> anyhow::Result<f64> {
    let mut values = metrics
        .lines()
        .filter_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    Ok(values
        .next()
        .with_context(|| format!("there is no {series}"))?
        .parse()?)
}

async fn get(port: &Port, path: &str) -> anyhow::Result<String> {
    port.send(http::Request::get(path).body(Vec::new())?).await
}

/// The `data` of a reply of Jaeger's or Prometheus's API.
async fn get_data(port: &Port, path: &str) -> anyhow::Result<Value> {
    Ok(serde_json::from_str::<Value>(&get(port, path).await?)?["data"].take())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
