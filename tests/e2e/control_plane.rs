//! The stand-in controllers on a real control plane.

use plimsoll_sim::{
    Flavor,
    manifest::{Group, Workload},
};

use crate::harness::{ControlPlane, PATIENCE};

#[tokio::test]
#[ignore = "needs a control plane"]
async fn pods_run_on_machines_made_after_a_restart() -> anyhow::Result<()> {
    let flavor = Flavor::MachineApi;
    let mut plane = ControlPlane::start(flavor).await;
    let stage = plane.stage(flavor).await;
    plane.stop_api_server();
    plane.start_api_server().await;
    stage.add_group(&Group::new("a", 2)).await?;
    stage
        .api
        .create(&Workload::new("web", 2).cpu("1500m").manifest())
        .await?;
    stage
        .until("both pods run", PATIENCE, |view| {
            view.hosts("web").len() == 2
        })
        .await
        .unwrap();
    Ok(())
}
