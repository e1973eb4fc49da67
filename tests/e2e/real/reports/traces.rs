use anyhow::{Context, ensure};
use plimsoll_proto::keys::REMOVAL_TAINT;
use plimsoll_proto::v1::{ListDecisionsRequest, actuator_service_client::ActuatorServiceClient};
use plimsoll_sim::{Kind, Stage, manifest::NAMESPACE};
use serde_json::{Value, json};

use super::jaeger::{Jaeger, Link, Trace};
use super::*;
use crate::support::{Process, plimsoll};

const ANY_PORT: &str = "--address=127.0.0.1:0";

#[tokio::test]
#[ignore = "needs a control plane and Jaeger"]
async fn a_decision_is_one_trace_in_jaeger() {
    let (plane, stage) = small_cluster().await;
    let jaeger = Jaeger::start(&plane.folder, Link::Plain).await;
    let [collector, engine, grpc, metrics] = [(); 4].map(|()| Port::free());
    let listen = |port: &Port| format!("--listen={port}");
    let _collector = plane.folder.spawn(
        "collector",
        plane
            .plimsoll("collector")
            .args(POLICY)
            .args([&listen(&collector), ANY_PORT]),
    );
    let _engine = plane.folder.spawn(
        "engine",
        plimsoll().args(["engine", &listen(&engine), ANY_PORT]),
    );
    let start_actuator = || {
        let mut command = plane.plimsoll("actuator");
        command.args([
            "--collector",
            &collector.url(),
            "--engine",
            &engine.url(),
            "--leader-elect=false",
        ]);
        command.args([listen(&grpc), format!("--address={metrics}")]);
        plane
            .folder
            .spawn("actuator", jaeger.receive_from(&mut command))
    };
    let mut actuator = start_actuator();
    cause_idle_rounds(&stage, &metrics).await;

    // Someone's edit of the journal makes the next write of it fail once.
    let journal = Kind::CONFIG_MAP.path(NAMESPACE, "plimsoll-journal");
    let edit = json!({"metadata": {"labels": {"edited": "yes"}}});
    stage.api.patch(&journal, &edit).await.unwrap();
    add_demand(&stage).await;
    until_at_ceiling(&stage).await;
    cause_idle_rounds(&stage, &metrics).await;
    check_scale_up(&jaeger, &actuator, &grpc).await;

    hold_nodes(&stage, json!("yes")).await;
    end_demand(&stage).await;
    let held = stage.until("three nodes are tainted", PATIENCE, |view| {
        let nodes = view.nodes();
        nodes.filter(|node| node.has_taint(REMOVAL_TAINT)).count() == 3
    });
    held.await.unwrap();
    eventually("each decision to remove has been exported", async || {
        let traces = jaeger.traces("plimsoll-actuator").await?;
        let steps = traces.iter().flat_map(|x| x.tags("scale down", "steps"));
        ensure!(
            steps.flat_map(|steps| steps.split(';')).count() >= 3,
            "not yet"
        );
        Ok(())
    })
    .await;
    actuator.kill();
    // As if one of the three had come as far as its mark, and all had begun too long ago to go on.
    let stored = stage.api.get(&journal).await.unwrap();
    let mut further: Value = serde_json::from_str(text(&stored["data"]["journal"])).unwrap();
    further["operations"][0]["phase"] = json!("PHASE_MARKING");
    for operation in further["operations"].as_array_mut().unwrap() {
        operation["startedUnixMs"] = json!(0);
    }
    let further = further.to_string();
    stage
        .api
        .patch(&journal, &json!({"data": {"journal": further}}))
        .await
        .unwrap();
    let _actuator = start_actuator();
    for verb in ["resumes", "gives up"] {
        trace_with(
            &jaeger,
            "plimsoll",
            &[&format!(
                "actuator: scale down > a new leader {verb}: remove"
            )],
        )
        .await;
    }
    hold_nodes(&stage, Value::Null).await;
    until_at_minimum(&stage).await;
    let removal = "actuator: scale down > remove a machine of worker-b";
    let decrement = format!("{removal} > mark and lower replicas > scale machineset");
    trace_with(
        &jaeger,
        "plimsoll",
        &[&format!("{removal} > patch node"), &decrement],
    )
    .await;
}

async fn check_scale_up(jaeger: &Jaeger, actuator: &Process, grpc: &Port) {
    let whole = [
        "collector: scale up > pods are unschedulable",
        "engine: scale up > ask the engine > plan",
        "actuator: scale up > guard: accepted",
        "actuator: scale up > grow worker-b > scale machineset",
    ];
    let trace = trace_with(jaeger, "plimsoll", &whole).await;
    assert!(trace.tags("plan", "groups")[0].contains("worker-b"));
    assert!(actuator.log().contains(trace.id()));

    let mut client = ActuatorServiceClient::connect(grpc.url()).await.unwrap();
    let decisions = client
        .list_decisions(ListDecisionsRequest {})
        .await
        .unwrap();
    let mut decided: Vec<_> = decisions
        .into_inner()
        .decisions
        .into_iter()
        .map(|x| x.trace_id)
        .collect();
    decided.sort();
    for service in ["collector", "engine", "actuator"] {
        eventually(
            "there is a trace for each decision, and no other",
            async || {
                let traces = jaeger.traces(&format!("plimsoll-{service}")).await?;
                let mut ids: Vec<_> = traces.iter().map(Trace::id).collect();
                ids.sort_unstable();
                ensure!(ids == decided, "{ids:?} are not {decided:?}");
                let mut faults = traces
                    .iter()
                    .flat_map(|x| x.tags("update the journal", "otel.status_description"));
                ensure!(
                    faults.any(|fault| fault.contains("409")),
                    "no write was repeated"
                );
                Ok(())
            },
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs a control plane and Jaeger"]
async fn a_dry_run_in_one_process_traces_its_plan_once_and_writes_nothing() {
    let (plane, stage) = small_cluster().await;
    add_demand(&stage).await;
    let judged = stage.until("four pods are unschedulable", PATIENCE, |view| {
        view.pods()
            .filter(|pod| pod["status"].to_string().contains("Unschedulable"))
            .count()
            == 4
    });
    judged.await.unwrap();
    let (jaeger, metrics) = (
        Jaeger::start(&plane.folder, Link::MutualTls).await,
        Port::free(),
    );
    let mut command = plane.plimsoll("run");
    command
        .args(POLICY)
        .args(["--dry-run", &format!("--address={metrics}")])
        .env("OTEL_SERVICE_NAME", "trial");
    let mut run = plane
        .folder
        .spawn("plimsoll", jaeger.receive_from(&mut command));

    let whole = [
        "collector: scale up > full snapshot",
        "engine: scale up > ask the engine > plan, bound by the node limit",
        "actuator: scale up > guard: accepted, in a dry run",
    ];
    let trace = trace_with(&jaeger, "trial", &whole).await;
    assert!(trace.tags("plan", "limit")[0].contains("limit of 5 nodes"));
    cause_idle_rounds(&stage, &metrics).await;
    assert!(run.terminate().await.success());
    assert_eq!(jaeger.traces("trial-actuator").await.unwrap().len(), 1);
    assert_eq!(super::events::ours(&stage).await, [] as [Value; 0]);
    let status = stage.api.get(&super::events::status_path()).await;
    assert_eq!(status.unwrap_err().code(), Some(404));
}

#[tokio::test]
#[ignore = "needs a control plane and Jaeger"]
async fn a_trace_goes_over_http_and_the_history_has_its_id() {
    let (plane, stage) = small_cluster().await;
    let jaeger = Jaeger::start(&plane.folder, Link::Http).await;
    let mut command = plane.plimsoll("run");
    command.args(POLICY).arg(ANY_PORT);
    let _run = plane
        .folder
        .spawn("plimsoll", jaeger.receive_from(&mut command));
    add_demand(&stage).await;
    let trace = trace_with(&jaeger, "plimsoll", &["actuator: scale up > grow"]).await;
    let cluster = format!("--kubeconfig={}", plane.kubeconfig.display());
    crate::support::until(&["history", &cluster], 0, trace.id()).await;
}

/// A trace whose outline has a line that starts with each of these.
async fn trace_with(jaeger: &Jaeger, stem: &str, lines: &[&str]) -> Trace {
    eventually(&format!("a trace has {lines:#?}"), async || {
        let traces = jaeger.traces(&format!("{stem}-actuator")).await?;
        let outlines: Vec<_> = traces.iter().map(Trace::outline).collect();
        let has = |outline: &[String], line| {
            outline
                .iter()
                .any(|x| x.starts_with(&format!("{stem}-{line}")))
        };
        let found = traces
            .into_iter()
            .find(|trace| lines.iter().all(|line| has(&trace.outline(), line)));
        found.with_context(|| format!("there are {outlines:#?}"))
    })
    .await
}

/// While this annotation is on a node, its removal waits.
async fn hold_nodes(stage: &Stage, value: Value) {
    let hold = json!({"metadata": {"annotations": {"delay-deletion.cluster-autoscaler.kubernetes.io/test": value}}});
    for node in stage.look(|view| view.nodes().map(|node| node.path()).collect::<Vec<_>>()) {
        stage.api.patch(&node, &hold).await.unwrap();
    }
}
