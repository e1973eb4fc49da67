//! The same steps have the same ends under the stand-in's controllers and under Kubernetes' own.
//! The kubelets are the stand-in's on both.

use std::{collections::BTreeSet, convert::Infallible, fmt::Debug, time::Duration};

use anyhow::ensure;
use jiff::Timestamp;
use plimsoll_sim::{
    Api, Clock, Flavor, Kind, Object, Role, Server, Shape, Stage,
    manifest::{self, DELETION_COST, DESIRED_REPLICAS, JOB_TRACKING, UNREACHABLE, Workload, ZONE},
    selector::selects,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::{ControlPlane, eventually, program};

const FLAVOR: Flavor = Flavor::MachineApi;
const HOUR: Duration = Duration::from_secs(3600);
/// Long enough for a controller that would go on to do so.
const PAUSE: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn the_stand_ins_controllers_take_these_steps() {
    let clock = Clock::starting_at(Timestamp::UNIX_EPOCH);
    let server = Server::new(clock, FLAVOR.kinds());
    let client = server.link("test", Role::Person, 0).client();
    let stage = Stage::start(client, FLAVOR, clock).await.unwrap();
    play(&Cluster(stage.api.clone()), clock).await;

    let cluster = Cluster(stage.api.clone());
    let pod = cluster.run_a_pod_that_leaves_a_lost_node().await;
    stage.set_node_ready("lost", false).await.unwrap();
    cluster.expect_stranded(&pod).await;
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn the_real_controllers_take_the_same() {
    let plane = ControlPlane::start(FLAVOR).await;
    let (stage, cluster) = (plane.stage(FLAVOR).await, Cluster(plane.api.clone()));
    play(&cluster, stage.clock).await;

    // With the stand-in stopped, no kubelet answers, and only the real controllers act on that.
    let pod = cluster.run_a_pod_that_leaves_a_lost_node().await;
    drop(stage);
    let mut command = program("kube-controller-manager");
    command.arg("--kubeconfig").arg(&plane.kubeconfig).args([
        "--leader-elect=false",
        "--secure-port=0",
        "--controllers=node-lifecycle-controller,taint-eviction-controller",
        "--node-monitor-period=1s",
        "--node-monitor-grace-period=4s",
    ]);
    let _lifecycle = plane.folder.spawn("node-lifecycle", &mut command);
    tokio::select! {
        () = cluster.expect_stranded(&pod) => {}
        never = cluster.keep_alive("plain") => match never {},
    }
}

async fn play(cluster: &Cluster, clock: Clock) {
    cluster.add_node("plain", Shape::new(64, 256)).await;
    tokio::join!(
        a_rollout_keeps_to_its_surge(cluster),
        recreating_waits_for_the_old_pods(cluster),
        a_replica_set_scales_in_by_rank(cluster),
        an_eviction_sets_the_grace(cluster, clock),
        a_job_counts_its_failures(cluster),
        a_failure_policy_judges_an_eviction(cluster),
        a_deleted_job_lets_its_pods_go(cluster),
        a_soft_taint_repels_only_the_intolerant(cluster),
        a_local_volume_draws_its_pod(cluster),
        an_hpa_holds_its_bounds(cluster),
    );
}

async fn a_rollout_keeps_to_its_surge(cluster: &Cluster) {
    let web = Workload::new("roll", 10).pool("plain");
    let leeway = json!({"maxSurge": 3, "maxUnavailable": "29%"});
    let web = web.with(json!({"strategy": {"rollingUpdate": leeway}}));
    cluster.run(&web, 10).await;
    let sets = async || {
        let mut sets = cluster.list(&Kind::REPLICA_SET, "roll").await;
        sets.sort_by_key(|set| set["spec"]["template"]["metadata"]["annotations"].is_object());
        let desired = |set: &Object| set.annotation(DESIRED_REPLICAS)?.parse::<usize>().ok();
        Vec::from_iter(sets.iter().map(|set| (set.replicas(), desired(set))))
    };
    cluster.apply(web.clone().never_ready().manifest()).await;
    expect(
        "a broken rollout stalls",
        &sets,
        vec![(8, Some(10)), (5, Some(10))],
    )
    .await;
    cluster.scale("roll", 15).await;
    expect("both sets grow", &sets, vec![(11, Some(15)), (7, Some(15))]).await;

    let pods = cluster.list(&Kind::POD, "roll").await;
    for set in cluster.list(&Kind::REPLICA_SET, "roll").await {
        let is_selected = |pod: &Object| selects(&set["spec"]["selector"], pod.labels());
        assert!(
            pods.iter()
                .all(|pod| is_selected(pod) == pod.is_owned_by(&set))
        );
    }
    let mended = web.ready_time(PAUSE / 2).with(json!({"replicas": 15}));
    cluster.apply(mended.manifest()).await;
    let sizes = async || {
        let mut sizes = Vec::from_iter(sets().await.into_iter().map(|(size, _)| size));
        sizes.sort();
        sizes
    };
    expect("a sound rollout ends", sizes, vec![0, 0, 15]).await;
}

async fn recreating_waits_for_the_old_pods(cluster: &Cluster) {
    let db = Workload::new("recreate", 2).pool("plain").stop_time(HOUR);
    let db = db.with(json!({"strategy": {"type": "Recreate"}}));
    let old = cluster.run(&db, 2).await;
    cluster.apply(db.cpu("1m").manifest()).await;
    let deleting = async || {
        let pods = cluster.list(&Kind::POD, "recreate").await;
        Vec::from_iter(pods.iter().map(Object::is_deleting))
    };
    expect("only old pods are there", &deleting, vec![true; 2]).await;
    for pod in old {
        cluster.evict(&pod, Some(0)).await;
    }
    expect("new pods follow", &deleting, vec![false; 2]).await;
}

async fn a_replica_set_scales_in_by_rank(cluster: &Cluster) {
    for (name, slots) in [("full", 3), ("sparse", 2)] {
        let shape = Shape::new(slots, 8).label("pool", "rank");
        cluster.add_node(name, shape).await;
    }
    let app = Workload::new("rank", 6).pool("rank").cpu("1");
    let pods = cluster.run(&app, 5).await;
    let cheap = pods.iter().find(|pod| pod.node_name() == Some("sparse"));
    let cost = json!({"metadata": {"annotations": {DELETION_COST: "-1"}}});
    cluster.patch(&cheap.unwrap().path(), cost).await;
    sleep(PAUSE).await;
    // First the pod without a node, then the cheap one, then those of the fuller node.
    for (replicas, hosts) in [
        (5, "full full full sparse sparse"),
        (4, "full full full sparse"),
        (1, "sparse"),
    ] {
        cluster.scale("rank", replicas).await;
        expect(
            "the right pods stay",
            async || cluster.hosts("rank").await,
            hosts.into(),
        )
        .await;
    }
}

async fn an_eviction_sets_the_grace(cluster: &Cluster, clock: Clock) {
    let slow = Workload::new("grace", 1).kind(Kind::POD).pool("plain");
    let slow = (slow.stop_time(HOUR)).spec(json!({"terminationGracePeriodSeconds": 900}));
    let pod = cluster.run(&slow, 1).await.remove(0);
    let start = clock.now().as_second();
    // A second eviction can shorten the grace, and not lengthen it.
    for (asked, given) in [(None, 900), (Some(2000), 900), (Some(600), 600)] {
        cluster.evict(&pod, asked).await;
        let pod = cluster.0.get(&pod.path()).await.unwrap();
        let end = pod["metadata"]["deletionTimestamp"].as_str().unwrap();
        let began = end.parse::<Timestamp>().unwrap().as_second() - given;
        assert_eq!(pod["metadata"]["deletionGracePeriodSeconds"], given);
        assert!((start..=clock.now().as_second()).contains(&began), "{end}");
        assert!(pod.holds("DisruptionTarget"));
    }
}

fn job(name: &str, pods: usize, spec: Value) -> Workload {
    let job = Workload::new(name, pods).kind(Kind::JOB).pool("plain");
    job.with(spec)
}

async fn a_job_counts_its_failures(cluster: &Cluster) {
    let pods = (cluster.run(&job("tries", 2, json!({"backoffLimit": 1})), 2)).await;
    let made = cluster
        .0
        .get(&Kind::JOB.path("default", "tries"))
        .await
        .unwrap();
    assert!(pods[0].has_finalizer(JOB_TRACKING));
    assert!(selects(&made["spec"]["selector"], pods[0].labels()));
    let fate = async || cluster.fate_of_job("tries").await;
    cluster.evict(&pods[0], None).await;
    expect("one failure is borne", &fate, (1, None)).await;
    cluster.evict(&pods[1], None).await;
    // A successor that has been made by then is stopped, and counts too.
    let reason = Some("BackoffLimitExceeded".into());
    expect("the Job fails", async || fate().await.1, reason).await;
    expect(
        "no pod is left",
        async || cluster.hosts("tries").await,
        String::new(),
    )
    .await;
}

async fn a_failure_policy_judges_an_eviction(cluster: &Cluster) {
    for (name, action, limit, fate) in [
        ("ignore", "Ignore", 0, (0, None)),
        ("fail", "FailJob", 6, (1, Some("PodFailurePolicy".into()))),
    ] {
        let rule = json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
        let spec = json!({"backoffLimit": limit, "podFailurePolicy": {"rules": [rule]}});
        let pod = cluster.run(&job(name, 1, spec), 1).await.remove(0);
        cluster.evict(&pod, None).await;
        expect(
            "the pod goes",
            async || cluster.0.get(&pod.path()).await.is_ok(),
            false,
        )
        .await;
        expect(action, async || cluster.fate_of_job(name).await, fate).await;
    }
}

async fn a_deleted_job_lets_its_pods_go(cluster: &Cluster) {
    cluster.run(&job("dropped", 1, json!({})), 1).await;
    let path = Kind::JOB.path("default", "dropped");
    assert_eq!(
        cluster.0.get(&path).await.unwrap()["spec"]["backoffLimit"],
        6
    );
    let options = json!({"propagationPolicy": "Background"});
    let deletion = cluster.0.send(http::Method::DELETE, &path, Some(&options));
    deletion.await.unwrap();
    expect(
        "no pod is left",
        async || cluster.hosts("dropped").await,
        String::new(),
    )
    .await;
}

async fn a_soft_taint_repels_only_the_intolerant(cluster: &Cluster) {
    let mut roomy = Shape::new(64, 256).label("pool", "soft");
    (roomy.taints).push(json!({"key": "spare", "effect": "PreferNoSchedule"}));
    cluster.add_node("roomy", roomy).await;
    (cluster.add_node("tight", Shape::new(2, 8).label("pool", "soft"))).await;
    sleep(PAUSE).await;
    for (name, key, host) in [
        ("tolerant", "spare", "roomy"),
        ("intolerant", "other", "tight"),
    ] {
        let pod = Workload::new(name, 1).pool("soft").cpu("1").memory("4Gi");
        let pod = pod.spec(json!({"tolerations": [{"key": key, "operator": "Exists"}]}));
        assert_eq!(cluster.run(&pod, 1).await[0].node_name(), Some(host));
    }
}

async fn a_local_volume_draws_its_pod(cluster: &Cluster) {
    cluster.add_node("disk", Shape::new(1, 1)).await;
    for manifest in manifest::local_volume("data", "disk") {
        cluster.apply(manifest).await;
    }
    let path = Kind::VOLUME.path("", "data");
    let phase = async || cluster.0.get(&path).await.unwrap().phase().to_owned();
    expect("the volume is bound", &phase, "Bound".into()).await;
    let db = Workload::new("db", 1).cpu("500m").mounts("data");
    assert_eq!(cluster.run(&db, 1).await[0].node_name(), Some("disk"));
    let claim = Kind::CLAIM.path("default", "data");
    cluster.0.delete(&claim).await.unwrap();
    expect("the volume is released", &phase, "Released".into()).await;
}

async fn an_hpa_holds_its_bounds(cluster: &Cluster) {
    cluster
        .run(&Workload::new("held", 1).pool("plain"), 1)
        .await;
    cluster.apply(manifest::pod_autoscaler("held", 2, 3)).await;
    let path = Kind::DEPLOYMENT.path("default", "held");
    let replicas = async || cluster.0.get(&path).await.unwrap().replicas();
    expect("the minimum holds", &replicas, 2).await;
    cluster.scale("held", 5).await;
    expect("the maximum holds", &replicas, 3).await;
}

/// Waits until something is so, and requires that it stays so.
async fn expect<T: PartialEq + Debug>(what: &str, look: impl AsyncFn() -> T, wanted: T) {
    eventually(what, async || {
        let found = look().await;
        ensure!(found == wanted, "found {found:?}, and not {wanted:?}");
        Ok(())
    })
    .await;
    sleep(PAUSE).await;
    assert_eq!(look().await, wanted, "{what}");
}

struct Cluster(Api);

impl Cluster {
    async fn apply(&self, manifest: Value) -> Object {
        self.0.apply(&manifest).await.unwrap()
    }

    async fn patch(&self, path: &str, patch: Value) {
        self.0.patch(path, &patch).await.unwrap();
    }

    /// Unless the shape says otherwise, its pool has its name.
    async fn add_node(&self, name: &str, mut shape: Shape) {
        shape.labels.entry("pool".into()).or_insert(name.into());
        let path = self.apply(manifest::node(name, &shape)).await.path();
        eventually("the node is open", async || {
            let node = self.0.get(&path).await?;
            ensure!(node.taints().len() == shape.taints.len(), "it is tainted");
            Ok(())
        })
        .await;
    }

    async fn list(&self, kind: &Kind, app: &str) -> Vec<Object> {
        let query = format!("labelSelector=app%3D{app}");
        self.0.list(kind, "default", &query).await.unwrap()
    }

    /// Creates a workload, and gives its Ready pods once there are so many.
    async fn run(&self, workload: &Workload, count: usize) -> Vec<Object> {
        let app = self.apply(workload.manifest()).await;
        eventually(&format!("{} is Ready", app.name()), async || {
            let mut pods = self.list(&Kind::POD, app.name()).await;
            pods.retain(Object::is_ready);
            ensure!(pods.len() == count, "{} pods are", pods.len());
            Ok(pods)
        })
        .await
    }

    async fn scale(&self, app: &str, replicas: usize) {
        let path = Kind::DEPLOYMENT.path("default", app);
        self.patch(&path, json!({"spec": {"replicas": replicas}}))
            .await;
    }

    /// The node of each of its pods, in order.
    async fn hosts(&self, app: &str) -> String {
        let pods = self.list(&Kind::POD, app).await;
        let mut hosts = Vec::from_iter(pods.iter().map(|pod| pod.node_name().unwrap_or("none")));
        hosts.sort();
        hosts.join(" ")
    }

    async fn evict(&self, pod: &Object, grace: Option<i64>) {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"name": pod.name()}, "deleteOptions": {"gracePeriodSeconds": grace}});
        let path = pod.path() + "/eviction";
        self.0.post(&path, &eviction).await.unwrap();
    }

    /// How many pods have failed, and why the Job has.
    async fn fate_of_job(&self, name: &str) -> (u64, Option<Value>) {
        let job = self.0.get(&Kind::JOB.path("default", name)).await.unwrap();
        let reason = job.condition("Failed").map(|x| x["reason"].clone());
        (job["status"]["failed"].as_u64().unwrap_or(0), reason)
    }

    /// Kubernetes evicts nothing once every node is lost, so one of them must go on answering.
    async fn keep_alive(&self, node: &str) -> Infallible {
        let (mut lease, clock) = (
            manifest::object(&Kind::LEASE, "kube-node-lease", node),
            Clock::system(),
        );
        loop {
            lease["spec"] = json!({"renewTime": format!("{:.6}", clock.now())});
            self.apply(lease.clone()).await;
            sleep(PAUSE / 2).await;
        }
    }

    async fn run_a_pod_that_leaves_a_lost_node(&self) -> Object {
        self.add_node("lost", Shape::default().label(ZONE, "far"))
            .await;
        let pod = Workload::new("stranded", 1).kind(Kind::POD).pool("lost");
        self.run(&pod.leaves_a_lost_node_after(7), 1)
            .await
            .remove(0)
    }

    async fn expect_stranded(&self, pod: &Object) {
        let state = async || {
            let pod = self.0.get(&pod.path()).await.unwrap();
            let reason = pod
                .condition("DisruptionTarget")
                .map(|x| x["reason"].clone());
            (
                pod["metadata"]["deletionGracePeriodSeconds"].as_u64(),
                reason,
            )
        };
        let effects = async || {
            let node = self.0.get(&Kind::NODE.path("", "lost")).await.unwrap();
            let taints = node.taints().iter().filter(|x| x["key"] == UNREACHABLE);
            BTreeSet::from_iter(taints.map(|x| x["effect"].as_str().unwrap().to_owned()))
        };
        let both = ["NoExecute", "NoSchedule"].map(String::from);
        expect("the node is tainted", effects, both.into()).await;
        let is_ready = async || self.0.get(&pod.path()).await.unwrap().is_ready();
        expect("the pod is not Ready", is_ready, false).await;
        expect("the pod bears it for a while", &state, (None, None)).await;
        let marked = (Some(30), Some("DeletionByTaintManager".into()));
        expect("the pod is marked for deletion", &state, marked).await;
    }
}
