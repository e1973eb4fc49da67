use std::time::Duration;

use plimsoll_sim::manifest::NAMESPACE;

use super::*;

pub fn status_path() -> String {
    Kind::CONFIG_MAP.path(NAMESPACE, "cluster-autoscaler-status")
}

pub async fn ours(stage: &Stage) -> Vec<Value> {
    let events = stage
        .api
        .get("/api/v1/events?fieldSelector=source%3Dcluster-autoscaler")
        .await;
    items(&events.unwrap()["items"]).cloned().collect()
}

/// The first Event of each kind and reason, once there is one of each.
async fn until_told<const N: usize>(stage: &Stage, wanted: [(&str, &str); N]) -> [Value; N] {
    eventually(&format!("there are the Events {wanted:?}"), async || {
        let events = ours(stage).await;
        let find = |(kind, reason)| {
            events
                .iter()
                .find(|x| x["involvedObject"]["kind"] == kind && x["reason"] == reason)
        };
        let found = wanted.map(|wanted| find(wanted).cloned().unwrap_or_default());
        ensure!(!found.contains(&Value::Null), "there are {events:#?}");
        Ok(found)
    })
    .await
}

async fn until_status(stage: &Stage, ready: usize) -> Value {
    eventually(
        &format!("the status shows {ready} ready nodes at rest"),
        async || {
            let map = stage.api.get(&status_path()).await?;
            let status: Value = serde_saphyr::from_str(text(&map["data"]["status"]))?;
            let (whole, stamp) = (
                &status["clusterWide"],
                &map["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/last-updated"],
            );
            assert_eq!(*stamp, status["time"]);
            let nodes = &whole["health"]["nodeCounts"]["registered"];
            ensure!(
                nodes["ready"] == ready && nodes["total"] == ready,
                "{status:#}"
            );
            ensure!(
                whole["scaleUp"]["status"] == "NoActivity"
                    && whole["scaleDown"]["status"] == "NoCandidates",
                "{status:#}"
            );
            Ok(status)
        },
    )
    .await
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn events_and_status_follow_the_cluster_while_the_trace_backend_hangs() {
    let (plane, stage) = small_cluster().await;
    let (backend, metrics) = (Port::free(), Port::free());
    let _never_answers = std::net::TcpListener::bind(backend.to_string()).unwrap();
    let mut command = plane.plimsoll("run");
    command.args(POLICY).arg(format!("--address={metrics}"));
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url())
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "2000");
    let mut run = plane.folder.spawn("plimsoll", &mut command);

    add_demand(&stage).await;
    until_at_ceiling(&stage).await;
    let growth = [
        ("Pod", "TriggeredScaleUp"),
        ("Pod", "NotTriggerScaleUp"),
        ("ConfigMap", "ScaledUpGroup"),
        ("ConfigMap", "MaxNodesTotalReached"),
    ];
    let [triggered, stuck, grown, _] = until_told(&stage, growth).await;
    let trace_id = text(&grown["metadata"]["annotations"]["plimsoll.io/trace-id"]);
    assert!(
        trace_id.len() == 32 && run.log().contains(trace_id),
        "{grown:#}"
    );
    assert!(
        text(&stuck["message"]).contains("limit of 5 nodes"),
        "{stuck:#}"
    );
    let pod = text(&triggered["involvedObject"]["name"]);
    for (object, reason) in [
        (["pod", pod, "--namespace=default"], "TriggeredScaleUp"),
        (
            [
                "configmap",
                "cluster-autoscaler-status",
                &format!("--namespace={NAMESPACE}"),
            ],
            "ScaledUpGroup",
        ),
    ] {
        let described = plane
            .kubectl()
            .arg("describe")
            .args(object)
            .output()
            .unwrap();
        let described = String::from_utf8_lossy(&described.stdout);
        assert!(described.contains(reason), "{described}");
    }
    let status = until_status(&stage, 5).await;
    let group = &status["nodeGroups"][0];
    assert_eq!(group["name"], format!("MachineSet/{NAMESPACE}/worker-a"));
    assert_eq!(group["health"]["maxSize"], 2);

    // At rest nothing is written, for longer than the writer's pace, though the engine is asked.
    let written = async || {
        let map = stage.api.get(&status_path()).await.unwrap();
        (
            map["metadata"]["resourceVersion"].clone(),
            ours(&stage).await,
        )
    };
    eventually("the writing stops", async || {
        let before = written().await;
        cause_idle_rounds(&stage, &metrics).await;
        tokio::time::sleep(Duration::from_secs(6)).await;
        ensure!(before == written().await, "it goes on");
        Ok(())
    })
    .await;

    end_demand(&stage).await;
    until_at_minimum(&stage).await;
    until_told(
        &stage,
        [("Node", "ScaleDown"), ("ConfigMap", "ScaleDownEmpty")],
    )
    .await;
    until_status(&stage, 2).await;
    run.until_logged("traces are lost").await;
    assert!(run.terminate().await.success());
}
