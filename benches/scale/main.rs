//! Measures `plimsoll run` on a large cluster: `cargo bench --bench scale -- NODES`. Linux only.

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

mod cluster;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use plimsoll_collector::{Settings, read_snapshot};
use plimsoll_sim::{Api, Flavor, Kind, Object, manifest::NAMESPACE};
use prost::Message;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, interval, sleep, timeout};

use cluster::{
    GROUPS, create_app, create_pod, in_group, in_parallel, is_light, mark_unschedulable,
};
use support::{Browser, ControlPlane, PATIENCE, Port, Process, plimsoll};

const TRIALS: usize = 9;
const CPU_WINDOW: Duration = Duration::from_secs(30);
const BURST_PODS: usize = 2000;

/// Replicas over all groups, and when they last changed.
type Replicas = watch::Receiver<(i64, Instant)>;

#[tokio::main]
async fn main() -> Result<()> {
    let nodes = std::env::args()
        .find_map(|word| word.parse().ok())
        .unwrap_or(1000_usize);
    ensure!(
        nodes >= GROUPS && nodes.is_multiple_of(GROUPS),
        "NODES must be a multiple of {GROUPS}"
    );
    let plane = ControlPlane::bare().await;
    plane.install(Flavor::MachineApi).await;
    cluster::populate(&plane.api, nodes).await?;
    let (api, replicas) = (&plane.api, follow_replicas(&plane.api));
    let mut probe = Probe {
        api,
        replicas,
        wide: create_app(api, "wide", "15", false).await?,
        made: 0,
    };
    probe.reach(nodes as i64).await?;

    probe.ask().await?;
    let grpc = Port::free();
    let (started, process) = (
        Instant::now(),
        plane.run_plimsoll(
            Flavor::MachineApi,
            &["--leader-elect=false", &format!("--listen={grpc}")],
        ),
    );
    let first_write = probe.reach(nodes as i64 + 1).await? - started;
    println!("{nodes} nodes; start to first write: {first_write:.2?}");
    sleep(Duration::from_secs(5)).await;
    println!(
        "idle: {:.4} cores, reaction {}",
        cores(&process).await?,
        probe.reactions().await?
    );

    dashboard(&plane, &process, &grpc).await?;

    let small = create_app(api, "small", "10m", false).await?;
    let measured = async { anyhow::Ok((cores(&process).await?, probe.reactions().await?)) };
    let (busy, reactions) = tokio::select! {
        measured = measured => measured?,
        failed = churn(api, &small, nodes) => return failed,
    };
    println!("under 100 pod changes a second: {busy:.4} cores, reaction {reactions}");

    let (tail, extra) = probe.burst(nodes / GROUPS).await?;
    println!(
        "burst of {BURST_PODS} pods: final size {tail:.0?} after the last, {extra} nodes beyond need"
    );
    println!("peak memory: {} MiB", process.mebibytes("VmHWM")?);
    let snapshot = read_snapshot(&Settings::default(), api.0.clone(), api.0.clone()).await?;
    let mebibytes = snapshot.encoded_len() as f64 / f64::from(1 << 20);
    println!("full snapshot: {mebibytes:.1} MiB");
    Ok(())
}

struct Probe<'a> {
    api: &'a Api,
    replicas: Replicas,
    /// Each of its pods needs a node of its own.
    wide: Object,
    made: usize,
}

impl Probe<'_> {
    /// Makes one pod unschedulable, and tells when.
    async fn ask(&mut self) -> Result<Instant> {
        self.made += 1;
        let name = format!("wide-{}", self.made);
        create_pod(
            self.api,
            &self.wide,
            &name,
            in_group(self.made % (GROUPS - 1)),
        )
        .await?;
        let asked = Instant::now();
        mark_unschedulable(self.api, &name).await?;
        Ok(asked)
    }

    async fn reach(&mut self, total: i64) -> Result<Instant> {
        let reached = timeout(
            PATIENCE,
            self.replicas.wait_for(|(replicas, _)| *replicas >= total),
        )
        .await;
        Ok(reached
            .with_context(|| format!("replicas did not reach {total}"))??
            .1)
    }

    async fn reactions(&mut self) -> Result<String> {
        let (mut times, mut pauses) = (Vec::new(), fastrand::Rng::with_seed(1));
        for _ in 0..TRIALS {
            sleep(Duration::from_millis(pauses.u64(1000..3000))).await;
            let before = self.replicas.borrow().0;
            let asked = self.ask().await?;
            times.push(self.reach(before + 1).await? - asked);
        }
        times.sort();
        Ok(format!(
            "median {:.0?}, worst {:.0?}",
            times[TRIALS / 2],
            times[TRIALS - 1]
        ))
    }

    /// Ten of the burst's pods fill a new node. Two fit each node that the group has, or seven a light one.
    async fn burst(&mut self, group_size: usize) -> Result<(Duration, i64)> {
        let (api, name) = (self.api, |index| format!("burst-{index}"));
        let room = (0..group_size).map(|place| if is_light(place) { 7 } else { 2 });
        let homeless = BURST_PODS.saturating_sub(room.sum());
        let needed = self.replicas.borrow().0 + homeless.div_ceil(10) as i64;
        let app = create_app(api, "burst", "1600m", false).await?;
        in_parallel(BURST_PODS, async |index| {
            create_pod(api, &app, &name(index), in_group(GROUPS - 1)).await
        })
        .await?;
        in_parallel(BURST_PODS, async |index| {
            mark_unschedulable(api, &name(index)).await
        })
        .await?;
        let last_pod = Instant::now();
        let tail = self
            .reach(needed)
            .await?
            .saturating_duration_since(last_pod);
        sleep(Duration::from_secs(10)).await;
        Ok((tail, self.replicas.borrow().0 - needed))
    }
}

/// From the command's start to a page that shows the nodes, and what an open page costs the leader.
async fn dashboard(plane: &ControlPlane, leader: &Process, grpc: &Port) -> Result<()> {
    let (browser, port) = (Browser::start(&plane.folder).await, Port::free());
    let (closed, started) = (cores(leader).await?, Instant::now());
    let flags = [
        "dashboard",
        &format!("--actuator={}", grpc.url()),
        &format!("--listen={port}"),
    ];
    let mut server = plane.folder.spawn("dashboard", plimsoll().args(flags));
    browser.open(&server.dashboard_url().await).await;
    browser.until_shown("In use").await;
    let (usable, open) = (started.elapsed(), cores(leader).await?);
    println!(
        "dashboard: usable in {usable:.2?}; the leader uses {open:.4} cores with it, and {closed:.4} without"
    );
    Ok(())
}

/// Starts 50 pods a second, and deletes as many. It ends only by failing.
async fn churn(api: &Api, app: &Object, nodes: usize) -> Result<()> {
    let mut ticks = interval(Duration::from_millis(20));
    for index in 50_usize.. {
        ticks.tick().await;
        let (name, node) = (
            format!("churn-{index}"),
            json!(format!("n{}", index % nodes)),
        );
        let old = Kind::POD.path(
            "default",
            &format!("churn-{}?gracePeriodSeconds=0", index - 50),
        );
        let deleted = async { Ok(api.send(http::Method::DELETE, &old, None).await.ok()) };
        tokio::try_join!(create_pod(api, app, &name, ("nodeName", node)), deleted)?;
    }
    Ok(())
}

fn follow_replicas(api: &Api) -> Replicas {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(
        "machine.openshift.io",
        "v1beta1",
        "MachineSet",
    ));
    let groups = kube::Api::<DynamicObject>::namespaced_with(api.0.clone(), NAMESPACE, &kind);
    let ((sender, replicas), mut sizes) = (
        watch::channel((0, Instant::now())),
        std::collections::BTreeMap::new(),
    );
    let changes = watcher(groups, watcher::Config::default()).applied_objects();
    tokio::spawn(changes.try_for_each(move |group| {
        sizes.insert(
            group.metadata.name,
            group.data["spec"]["replicas"].as_i64().unwrap_or(0),
        );
        sender.send_replace((sizes.values().sum(), Instant::now()));
        std::future::ready(Ok(()))
    }));
    replicas
}

/// The cores that the process uses over the next window.
async fn cores(process: &Process) -> Result<f64> {
    let used = || {
        let mut nanoseconds = 0.0;
        for thread in std::fs::read_dir(format!("/proc/{}/task", process.id()))? {
            let line = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += line
                .split(' ')
                .next()
                .context("no schedstat")?
                .parse::<f64>()?;
        }
        anyhow::Ok(nanoseconds)
    };
    let before = used()?;
    sleep(CPU_WINDOW).await;
    Ok((used()? - before) / CPU_WINDOW.as_nanos() as f64)
}
