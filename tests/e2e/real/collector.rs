//! The collector against a real API server.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use futures::StreamExt;
use plimsoll_collector::{Collector, Settings};
use plimsoll_proto::Cluster;
use plimsoll_proto::quantity::Quantity;
use plimsoll_proto::v1::{WatchSnapshotsRequest, collector_service_server::CollectorService};
use plimsoll_sim::manifest::{self, Group};
use plimsoll_sim::{Flavor, Kind};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::support::{ControlPlane, eventually};

fn pod(name: &str, cpu: &str) -> Value {
    let mut pod = manifest::object(&Kind::POD, "default", name);
    pod["spec"] = json!({"containers": [{"name": "c", "image": "x", "resources": {"requests": {"cpu": cpu}}}]});
    pod
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn quantities_agree_with_the_api_server() {
    let plane = ControlPlane::bare().await;
    let spellings = "0|-0|+1|007|1.|.5|.|+|Ki|e3|1.5Gi|0.1Ki|1.0001Ki|1e3|1E3|1e+3|1e-3|1e-4|1.5e2|12e-1|1E|0.001E|1n|999u|1001u|100m|0.0015|\
        1k|1M|1P|1Ti|1Pi|9007199254740993m|123456789.123456789| 1|1 |1 Gi|1K|1ki|1gi|1GB|1Mib|1mi|1.2.3|1e|1e1.5|1e3Ki|1Kie3|0x10|1_000|1,5|--1|1m1|½|";
    let (mut accepted, mut refused) = (0, 0);
    for text in spellings.split('|') {
        let path = Kind::POD.collection("default") + "?dryRun=All";
        let ours = text.parse::<Quantity>();
        match plane.api.post(&path, &pod("p", text)).await {
            Ok(stored) => {
                let canonical = &stored["spec"]["containers"][0]["resources"]["requests"]["cpu"];
                let canonical = canonical.as_str().unwrap();
                assert_eq!(
                    ours.as_ref().ok(),
                    Some(&canonical.parse().unwrap()),
                    "{text:?} is stored as {canonical}"
                );
                accepted += 1;
            }
            Err(error) => {
                assert_eq!(error.code(), Some(400), "{text:?}: {error}");
                assert!(ours.is_err(), "{text:?}");
                refused += 1;
            }
        }
    }
    assert!(
        accepted > 30 && refused > 15,
        "{accepted} accepted, {refused} refused"
    );
}

#[derive(Default)]
struct Seen {
    cluster: Cluster,
    stale: String,
    removed_pods: Vec<String>,
}

/// Runs a collector, and keeps what a reader of it would hold.
fn follow(client: kube::Client, tasks: &mut JoinSet<()>) -> Arc<Mutex<Seen>> {
    let collector = Collector::new(Settings::default(), client.clone(), client);
    let (seen, runner) = (Arc::new(Mutex::new(Seen::default())), collector.clone());
    let written = seen.clone();
    tasks.spawn(async move { runner.run(CancellationToken::new()).await.unwrap() });
    tasks.spawn(async move {
        let request = tonic::Request::new(WatchSnapshotsRequest {});
        let mut stream = collector
            .watch_snapshots(request)
            .await
            .unwrap()
            .into_inner();
        while let Some(Ok(response)) = stream.next().await {
            let (mut seen, delta) = (written.lock().unwrap(), response.delta.unwrap_or_default());
            seen.removed_pods.extend(
                delta
                    .removed
                    .iter()
                    .flat_map(|removed| removed.pods.clone()),
            );
            seen.cluster.apply(delta);
            seen.stale = response.stale;
        }
    });
    seen
}

async fn until(seen: &Mutex<Seen>, what: &str, holds: impl Fn(&Seen) -> bool) {
    eventually(what, async || {
        let seen = seen.lock().unwrap();
        ensure!(holds(&seen), "stale: {:?}", seen.stale);
        Ok(())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn it_survives_late_crds_a_restart_and_an_expired_watch() {
    let (mut plane, flavor) = (ControlPlane::bare().await, Flavor::MachineApi);
    for name in ["stays", "goes"] {
        plane.api.create(&pod(name, "1")).await.unwrap();
    }
    // While the gate is shut the collector's requests fail, and ours go through.
    let (gate, expire) = (
        Arc::new(AtomicBool::new(true)),
        Arc::new(AtomicBool::new(false)),
    );
    let (inner, is_open, must_expire) = (plane.api.0.clone(), gate.clone(), expire.clone());
    let service = tower::service_fn(move |mut request: http::Request<kube::client::Body>| {
        let (inner, is_open, uri) = (
            inner.clone(),
            is_open.load(SeqCst),
            request.uri().to_string(),
        );
        if is_open && uri.contains("/pods?watch") && must_expire.swap(false, SeqCst) {
            // The server has long forgotten this version, and answers 410 inside the stream.
            *request.uri_mut() = "/api/v1/pods?watch=true&resourceVersion=1".parse().unwrap();
        }
        async move {
            if !is_open {
                return Err(std::io::Error::other("the gate is shut"));
            }
            inner.send(request).await.map_err(std::io::Error::other)
        }
    });
    let mut tasks = JoinSet::new();
    let seen = follow(kube::Client::new(service, "default"), &mut tasks);
    until(&seen, "the pods are seen", |seen| {
        seen.cluster.pods().count() == 2
    })
    .await;

    plane.install(flavor).await;
    plane
        .api
        .apply(&manifest::object(&Kind::NAMESPACE, "", manifest::NAMESPACE))
        .await
        .unwrap();
    plane
        .api
        .create(&Group::new("a", 0).bounds(0, 3).manifest(flavor))
        .await
        .unwrap();
    until(&seen, "the group is seen", |seen| {
        seen.cluster.groups().len() == 1 && seen.stale.is_empty()
    })
    .await;

    gate.store(false, SeqCst);
    plane.stop_api_server();
    until(&seen, "the snapshot is stale", |seen| {
        !seen.stale.is_empty()
    })
    .await;
    plane.start_api_server().await;
    plane
        .api
        .delete(&Kind::POD.path("default", "goes"))
        .await
        .unwrap();
    plane.api.create(&pod("comes", "2")).await.unwrap();
    expire.store(true, SeqCst);
    gate.store(true, SeqCst);
    until(&seen, "the snapshot is fresh", |seen| {
        seen.stale.is_empty() && seen.cluster.pod("default/goes").is_none()
    })
    .await;

    plane.api.create(&pod("later", "3")).await.unwrap();
    until(&seen, "the watch works", |seen| {
        seen.cluster.pod("default/later").is_some()
    })
    .await;
    let seen = seen.lock().unwrap();
    assert_eq!(seen.removed_pods, ["default/goes"]);
    assert_eq!(
        (seen.cluster.pods().count(), seen.cluster.groups().len()),
        (3, 1)
    );
    assert!(!expire.load(SeqCst));
}
