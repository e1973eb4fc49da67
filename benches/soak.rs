//! Runs `plimsoll run` under churn, while the API server is killed again and again:
//! `cargo bench --bench soak -- MINUTES`. Linux only.

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::time::Duration;

use anyhow::{Result, ensure};
use plimsoll_sim::manifest::{self, Group, Workload};
use plimsoll_sim::{Flavor, Kind, Shape, Stage, View};
use serde_json::json;
use tokio::time::sleep;

use support::{ControlPlane, eventually};

const FLAVOR: Flavor = Flavor::MachineApi;
const APPS: usize = 8;
const GROUPS: usize = 3;
const STEP: Duration = Duration::from_secs(5);
const STEPS_PER_MINUTE: usize = 12;
const MINUTES_PER_RESTART: usize = 3;
const FLAGS: &[&str] = &[
    "--consolidate",
    "--scale-down-unneeded-time=10s",
    "--scale-down-delay-after-add=5s",
    "--scale-down-delay-after-failure=5s",
    "--node-delete-delay-after-taint=1s",
    "--max-nodes-total=40",
];

#[tokio::main]
async fn main() -> Result<()> {
    let minutes = std::env::args().find_map(|word| word.parse().ok());
    let minutes: usize = minutes.unwrap_or(30);
    let mut plane = ControlPlane::start(FLAVOR).await;
    let stage = plane.stage(FLAVOR).await;
    populate(&stage).await?;
    let mut process = plane.run_plimsoll(FLAVOR, FLAGS);
    let mut dice = fastrand::Rng::with_seed(1);
    for minute in 1..=minutes {
        for _ in 0..STEPS_PER_MINUTE {
            // Two minutes of high demand, then two of low, against restarts every three.
            let most = if minute % 4 < 2 { 10 } else { 60 };
            scale(&stage, dice.usize(..APPS), dice.usize(..most)).await;
            sleep(STEP).await;
        }
        if minute % MINUTES_PER_RESTART == 0 {
            plane.stop_api_server();
            sleep(Duration::from_secs(dice.u64(..20))).await;
            plane.start_api_server().await;
        }
        process.assert_running();
        let (nodes, pods) = stage.look(|view| (view.nodes().count(), view.pods().count()));
        let (memory, files) = (process.mebibytes("VmRSS")?, open_files(process.id())?);
        println!("minute {minute}: {memory} MiB, {files} open files, {nodes} nodes, {pods} pods");
    }

    for app in 0..APPS {
        scale(&stage, app, 0).await;
    }
    let is_tidy =
        |view: View<'_>| view.all_machines().count() == GROUPS && view.leftovers().is_empty();
    let what = "each group is at its minimum, with no taint, cordon or mark";
    stage.until(what, Duration::from_secs(600), is_tidy).await?;
    let undrained = stage.undrained();
    ensure!(
        undrained.is_empty(),
        "machines went with pods on them: {undrained:?}"
    );
    ensure!(
        process.terminate().await.success(),
        "SIGTERM gave no clean stop"
    );
    println!("{what}");
    Ok(())
}

async fn populate(stage: &Stage) -> Result<()> {
    for (index, cpus) in [4, 8, 16].into_iter().enumerate().take(GROUPS) {
        let shape = Shape::new(cpus, cpus * 4).boot(STEP);
        let group = Group::new(&format!("g{index}"), 1).bounds(1, 30);
        stage.add_group(&group.shape(shape)).await?;
    }
    for index in 0..APPS {
        let name = format!("app{index}");
        let app = Workload::new(&name, 0).cpu(["250m", "500m", "1"][index % 3]);
        stage.api.create(&app.manifest()).await?;
        let budget = manifest::budget(&name, json!({"maxUnavailable": 2}));
        stage.api.create(&budget).await?;
    }
    Ok(())
}

async fn scale(stage: &Stage, app: usize, replicas: usize) {
    let path = Kind::DEPLOYMENT.path("default", &format!("app{app}"));
    let patch = json!({"spec": {"replicas": replicas}});
    eventually("an app is scaled", async || {
        Ok(stage.api.patch(&path, &patch).await?)
    })
    .await;
}

fn open_files(process: u32) -> Result<usize> {
    Ok(std::fs::read_dir(format!("/proc/{process}/fd"))?.count())
}
