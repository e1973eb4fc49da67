//! A running collector on the stand-in API server, in paused time.

mod busy;
mod feeds;
mod history;
mod types;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream::BoxStream};
use kube::client::Body;
use plimsoll_collector::{Collector, read_snapshot};
use plimsoll_proto::v1::collector_service_server::CollectorService;
use plimsoll_proto::v1::{SyncRequest, WatchSnapshotsRequest, WatchSnapshotsResponse};
use plimsoll_sim::{Api, Clock, Faults, Flavor, Kind, Link, Role, Server};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    server: Server,
    link: Link,
    collector: Collector,
    running: JoinSet<()>,
    /// Requests whose path contains the text are answered with the status.
    denied: Arc<Mutex<Vec<(&'static str, u16)>>>,
}

struct Reader {
    stream: BoxStream<'static, Result<WatchSnapshotsResponse, tonic::Status>>,
    cluster: Cluster,
    stale: String,
}

fn server(kinds: Vec<Kind>) -> Server {
    Server::new(Clock::starting_at(jiff::Timestamp::UNIX_EPOCH), kinds)
}

impl Rig {
    fn new(kinds: Vec<Kind>, objects: impl IntoIterator<Item = Value>) -> Self {
        let server = server(kinds);
        objects.into_iter().for_each(|object| server.load(object));
        let link = server.link("collector", Role::Person, 1);
        let denied = Arc::new(Mutex::new(Vec::<(&str, u16)>::new()));
        let (inner, rules) = (link.client(), denied.clone());
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let applies = |rule: &(&str, u16)| request.uri().path().contains(rule.0);
            let (inner, rule) = (
                inner.clone(),
                rules.lock().unwrap().iter().copied().find(applies),
            );
            async move {
                match rule {
                    Some((_, status)) => Ok(http::Response::builder()
                        .status(status)
                        .body(Body::empty())
                        .unwrap()),
                    None => inner.send(request).await,
                }
            }
        });
        let client = kube::Client::new(service, "default");
        let collector = Collector::new(Settings::default(), client.clone(), client);
        let (mut running, runner) = (JoinSet::new(), collector.clone());
        running.spawn(async move { runner.run(CancellationToken::new()).await.unwrap() });
        Self {
            server,
            link,
            collector,
            running,
            denied,
        }
    }

    async fn reader(&self) -> Reader {
        let stream = self
            .collector
            .watch_snapshots(tonic::Request::new(WatchSnapshotsRequest {}))
            .await;
        Reader {
            stream: stream.unwrap().into_inner(),
            cluster: Cluster::default(),
            stale: String::new(),
        }
    }

    async fn delete(&self, object: &Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap();
        let path = Kind::new(text("/apiVersion"), text("/kind"))
            .path(text("/metadata/namespace"), text("/metadata/name"));
        let result = Api(self.server.client("admin"))
            .send(
                http::Method::DELETE,
                &path,
                Some(&json!({"gracePeriodSeconds": 0})),
            )
            .await;
        assert!(result.err().is_none_or(|error| error.is_race()));
    }

    /// Checks that the reader has what a collector that started now would give it, but for the
    /// sizes of nodes that have gone, and the waits of Machines that were replaced.
    async fn assert_current(&self, reader: &Reader) {
        let client = self.server.client("fresh");
        let fresh = read_snapshot(&Settings::default(), client.clone(), client)
            .await
            .unwrap();
        let mut held = reader.cluster.snapshot();
        for group in &mut held.groups {
            group.last_node_size = None;
        }
        for machine in &mut held.machines {
            machine.awaited_since_unix_ms = None;
        }
        assert_eq!(reader.stale, "");
        assert_eq!(held.pods, fresh.pods);
        assert_eq!(held.machines, fresh.machines);
        assert_eq!(held.problems, fresh.problems);
        assert_eq!(held, fresh);
    }
}

impl Reader {
    async fn next(&mut self) -> WatchSnapshotsResponse {
        let response = self.stream.next().await.unwrap().unwrap();
        if response.reset {
            self.cluster = Cluster::default();
        }
        self.cluster
            .apply(response.delta.clone().unwrap_or_default());
        self.stale.clone_from(&response.stale);
        response
    }

    async fn read_for(&mut self, time: Duration) -> Vec<WatchSnapshotsResponse> {
        let (end, mut responses) = (Instant::now() + time, Vec::new());
        while let Ok(response) = timeout_at(end, self.next()).await {
            responses.push(response);
        }
        responses
    }
}

/// A pod on a node, and the node, without which the stand-in would collect the pod.
fn crowd(pods: usize) -> impl Iterator<Item = Value> {
    let hosts = (0..pods.div_ceil(30)).map(|index| node(&format!("n{index}")));
    hosts.chain(
        (0..pods).map(|index| pod(&format!("p{index}"), &format!("nodeName: n{}", index / 30))),
    )
}

#[tokio::test(start_paused = true)]
async fn only_what_we_keep_is_sent_and_heartbeats_fill_the_silence() {
    let mut rig = Rig::new(Flavor::MachineApi.kinds(), crowd(1));
    let mut reader = rig.reader().await;
    let full = reader.read_for(SECOND).await;
    assert!(full[0].reset && !full.last().unwrap().more && rig.collector.is_synced());

    rig.server
        .load(pod("p0", "nodeName: n0").note("unrelated", "x"));
    let silence = reader.read_for(300 * SECOND).await;
    assert!(
        silence.len() >= 60
            && silence
                .iter()
                .all(|x| x.delta.is_none() && x.stale.is_empty())
    );

    rig.server
        .load(pod("p0", "nodeName: n0").with("status: {phase: Running}"));
    let [update] = &reader.read_for(Duration::from_millis(5)).await[..] else {
        panic!("not one update")
    };
    let changed = update.delta.clone().unwrap().changed.unwrap();
    assert_eq!(
        (
            changed.pods.len(),
            changed.shapes.len(),
            changed.nodes.len()
        ),
        (1, 0, 0)
    );
    assert!(update.revision > full[0].revision);

    rig.running.abort_all();
    assert_eq!(
        reader.stream.next().await.unwrap().unwrap_err().code(),
        tonic::Code::Unavailable
    );
}

#[tokio::test(start_paused = true)]
async fn in_a_large_cluster_churn_is_gathered_and_demand_is_not() {
    let nodes = (0..1000).map(|index| node(&format!("n{index}")));
    let rig = Rig::new(Flavor::MachineApi.kinds(), nodes);
    let mut reader = rig.reader().await;
    reader.read_for(SECOND).await;
    let moment = Duration::from_millis(10);
    let mut updates = 0;
    for index in 0..100 {
        rig.server.load(pod(&format!("p{index}"), "nodeName: n0"));
        updates += reader.read_for(moment).await.len();
    }
    assert!((9..=12).contains(&updates), "{updates}");

    for index in 0..5 {
        let name = format!("more{index}");
        rig.server
            .load(node(&name).with("spec: {unschedulable: true}"));
        reader.read_for(moment).await;
        assert!(reader.cluster.nodes().contains_key(&name));
        rig.server
            .load(pod(&format!("new{index}"), "nodeSelector: {pool: none}"));
        reader.read_for(moment).await;
        assert!(
            reader
                .cluster
                .pods()
                .any(|x| x.id.ends_with(&format!("/new{index}")))
        );
    }
    reader.read_for(SECOND).await;
    rig.assert_current(&reader).await;
}

#[tokio::test(start_paused = true)]
async fn a_sync_is_reported_with_the_machines_that_a_late_watch_hides() {
    let set = group(MAPI, "MachineSet", "a");
    let gone = machine("gone", &set);
    let rig = Rig::new(Flavor::MachineApi.kinds(), [set.clone(), gone.clone()]);
    let mut reader = rig.reader().await;
    reader.read_for(SECOND).await;
    rig.link.set_faults(Faults {
        watch_lag: vec![("Machine", 50 * SECOND)],
        ..Faults::default()
    });
    rig.delete(&gone).await;
    rig.server.load(machine("new", &set));
    assert_eq!(reader.read_for(SECOND).await, []);

    let sync = |id| rig.collector.sync(tonic::Request::new(SyncRequest { id }));
    let began = Instant::now();
    futures::try_join!(sync(7), sync(8)).unwrap();
    let mut update = reader.next().await;
    update.synced_ids.sort_unstable();
    assert_eq!((update.synced_ids, update.more), (vec![7, 8], false));
    assert!(began.elapsed() < SECOND);
    rig.assert_current(&reader).await;
}

#[tokio::test(start_paused = true)]
async fn a_group_keeps_the_size_of_its_last_node_whichever_object_goes_first() {
    let set = group(MAPI, "MachineSet", "a");
    let member = machine("m", &set).with("status: {nodeRef: {name: host}}");
    for order in [[&member, &node("host")], [&node("host"), &member]] {
        let objects = [set.clone(), member.clone(), node("host")];
        let rig = Rig::new(Flavor::MachineApi.kinds(), objects);
        let mut reader = rig.reader().await;
        reader.read_for(SECOND).await;
        for object in order {
            rig.delete(object).await;
            reader.read_for(SECOND).await;
        }
        rig.server.load(set.clone().with("spec: {replicas: 3}"));
        reader.read_for(SECOND).await;
        let group = only_group(&reader.cluster);
        let size = group.last_node_size.as_ref().unwrap();
        assert_eq!(
            (group.replicas, size.cpu_millis, size.memory_bytes),
            (3, 4000, 16 * GIB)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_snapshot_is_whole_though_pods_change_while_it_is_read() {
    let rig = Rig::new(Flavor::MachineApi.kinds(), crowd(1600));
    let mut reader = rig.reader().await;
    let mut chunks = 0;
    while reader.next().await.more {
        chunks += 1;
        for index in [chunks, 1599 - chunks] {
            rig.delete(&pod(&format!("p{index}"), "")).await;
            rig.server.load(pod(
                &format!("new{index}"),
                &format!("nodeName: n{}, priority: {chunks}", index / 30),
            ));
        }
        sleep(Duration::from_millis(10)).await;
    }
    assert!(chunks > 4);
    rig.assert_current(&reader).await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_gets_one_merged_delta() {
    let rig = Rig::new(Flavor::MachineApi.kinds(), crowd(1));
    let mut reader = rig.reader().await;
    reader.read_for(SECOND).await;
    for priority in 0..50 {
        rig.server
            .load(pod("p0", &format!("nodeName: n0, priority: {priority}")));
        sleep(SECOND).await;
    }
    assert_eq!(reader.read_for(SECOND).await.len(), 1);
    rig.assert_current(&reader).await;
}

#[tokio::test(start_paused = true)]
async fn a_relist_is_stale_and_removes_only_what_is_gone() {
    let rig = Rig::new(Flavor::MachineApi.kinds(), crowd(1100));
    let mut reader = rig.reader().await;
    reader.read_for(5 * SECOND).await;
    rig.link.set_faults(Faults {
        refused: 1.0,
        ..Faults::default()
    });
    rig.link.cut_watches(true);
    let mut updates = reader.read_for(SECOND).await;
    rig.delete(&pod("p7", "")).await;
    updates.extend(reader.read_for(100 * SECOND).await);
    assert!(updates.iter().all(|update| !update.stale.is_empty()));

    rig.link.set_faults(Faults::default());
    updates.extend(reader.read_for(4 * SECOND).await);
    let deltas = || updates.iter().filter_map(|update| update.delta.clone());
    assert_eq!(
        deltas()
            .flat_map(|x| x.removed.unwrap().pods)
            .collect::<Vec<_>>(),
        ["d/p7"]
    );
    assert_eq!(deltas().flat_map(|x| x.changed.unwrap().pods).count(), 0);
    rig.assert_current(&reader).await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_before_every_watch_has_synced() {
    let rig = Rig::new(Flavor::MachineApi.kinds(), crowd(1));
    rig.link.set_faults(Faults {
        refused: 1.0,
        path: "poddisruptionbudgets",
        ..Faults::default()
    });
    let mut reader = rig.reader().await;
    assert_eq!(reader.read_for(100 * SECOND).await, []);
    assert!(
        !rig.collector.is_synced()
            && rig
                .collector
                .stale()
                .unwrap()
                .contains("poddisruptionbudgets")
    );
    rig.link.set_faults(Faults::default());
    reader.read_for(4 * SECOND).await;
    rig.assert_current(&reader).await;
}

#[tokio::test(start_paused = true)]
async fn apis_may_appear_later() {
    let rig = Rig::new(vec![], crowd(1));
    let mut reader = rig.reader().await;
    reader.read_for(100 * SECOND).await;
    assert_eq!(
        (reader.cluster.nodes().len(), reader.cluster.groups().len()),
        (1, 0)
    );
    assert!(problems(&reader.cluster)[0].contains("no machine API is served"));
    let set = group(CAPI2, "MachineSet", "a").with("spec: {template: {spec: {infrastructureRef: {apiGroup: infra.example, kind: LabTemplate, name: t}}}}");
    let template = object("infra.example/v1", "LabTemplate", &format!("{HOME}/t"))
        .with("status: {capacity: {cpu: 8}}");
    for object in [
        machine("m", &set),
        set,
        template,
        policy::autoscaler("resourceLimits: {maxNodesTotal: 3}"),
    ] {
        rig.server.load(object);
    }
    reader.read_for(11 * SECOND).await;
    assert_eq!(
        only_group(&reader.cluster)
            .template
            .as_ref()
            .unwrap()
            .capacity["cpu"],
        8000
    );
    assert_eq!(reader.cluster.limits().max_nodes, Some(3));
    rig.assert_current(&reader).await;
}

#[tokio::test(start_paused = true)]
async fn machines_come_from_the_management_cluster_and_nodes_from_the_other() {
    let (workload, management) = (
        server(Flavor::ClusterApiV1Beta2.kinds()),
        server(Flavor::ClusterApiV1Beta2.kinds()),
    );
    for (server, name) in [(&workload, "workload"), (&management, "management")] {
        server.load(node(name));
        server.load(group(CAPI2, "MachineDeployment", name));
    }
    let snapshot = read_snapshot(
        &Settings::default(),
        workload.client("c"),
        management.client("c"),
    )
    .await;
    let cluster = Cluster::from(snapshot.unwrap());
    assert_eq!(only_group(&cluster).name, "management");
    assert_eq!(cluster.nodes().keys().collect::<Vec<_>>(), ["workload"]);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn each_cause_is_logged_once() {
    let (log, bad) = (
        Log::default(),
        "machine.openshift.io/cluster-api-autoscaler-node-group-max-size",
    );
    let writer = log.clone();
    // With a single subscriber, tracing would let other tests' threads switch its call sites off.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing::subscriber::set_default(
        tracing_subscriber::fmt()
            .with_writer(move || writer.clone())
            .finish(),
    );
    let rig = Rig::new(vec![], []);
    sleep(100 * SECOND).await;
    let set = group(MAPI, "MachineSet", "a").note(bad, "many");
    rig.server.load(machine("m", &set));
    for replicas in 1..5 {
        rig.server
            .load(set.clone().with(&format!("spec: {{replicas: {replicas}}}")));
        sleep(20 * SECOND).await;
    }
    rig.link.set_faults(Faults {
        refused: 1.0,
        ..Faults::default()
    });
    rig.link.cut_watches(false);
    sleep(100 * SECOND).await;
    rig.link.set_faults(Faults::default());
    sleep(10 * SECOND).await;
    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    for message in [
        "no machine API is served",
        bad,
        "no decision is made",
        "every watch works again",
    ] {
        assert_eq!(text.matches(message).count(), 1, "{message} in {text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_right_stops_decisions_only_if_it_could_hide_a_limit() {
    let paused = object(CAPI2, "Cluster", &format!("{HOME}/lab")).with("spec: {paused: true}");
    let objects = [
        group(CAPI2, "MachineSet", "a"),
        paused,
        policy::autoscaler(""),
    ];
    let rig = Rig::new(Flavor::ClusterApiV1Beta2.kinds(), objects);
    *rig.denied.lock().unwrap() = vec![
        ("/clusters", 403),
        ("/configmaps", 403),
        ("/clusterautoscalers", 403),
    ];
    let mut reader = rig.reader().await;
    assert_eq!(reader.read_for(100 * SECOND).await, []);
    assert!(
        rig.collector
            .stale()
            .unwrap()
            .starts_with("missing the right to list and watch clusterautoscalers")
    );

    rig.denied.lock().unwrap().pop();
    reader.read_for(4 * SECOND).await;
    assert_eq!(
        (
            only_group(&reader.cluster).frozen.as_str(),
            reader.stale.as_str()
        ),
        ("", "")
    );
    let shown = problems(&reader.cluster);
    assert!(
        matches!(&shown[..], [first, second, third]
            if first.starts_with("Cluster: missing the right to list and watch clusters")
                && second.starts_with("ConfigMap in kube-system: missing the right")
                && third.starts_with("ConfigMap of prices")),
        "{shown:?}"
    );
    rig.denied.lock().unwrap().clear();
    reader.read_for(31 * SECOND).await;
    assert_eq!(problems(&reader.cluster), [""; 0]);
    assert_eq!(
        only_group(&reader.cluster).frozen,
        "its Cluster lab is paused"
    );
}

#[tokio::test(start_paused = true)]
async fn a_limit_outlasts_a_brief_denial_of_its_kind_but_not_its_removal() {
    let rig = Rig::new(
        Flavor::MachineApi.kinds(),
        [policy::autoscaler("resourceLimits: {maxNodesTotal: 3}")],
    );
    let mut reader = rig.reader().await;
    for (seconds, is_stale, limit) in [(20, true, Some(3)), (40, false, None)] {
        reader.read_for(5 * SECOND).await;
        rig.denied
            .lock()
            .unwrap()
            .push(("autoscaling.openshift.io", 404));
        rig.link.cut_watches(false);
        reader.read_for(seconds * SECOND).await;
        assert_eq!(
            (!reader.stale.is_empty(), reader.cluster.limits().max_nodes),
            (is_stale, limit)
        );
        rig.denied.lock().unwrap().clear();
        reader.read_for(11 * SECOND).await;
        rig.assert_current(&reader).await;
    }
}
