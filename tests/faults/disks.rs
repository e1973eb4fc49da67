//! Volumes on nodes' own disks and in zones, and partitions that strand the pods on a node.

use std::convert::Infallible;

use plimsoll_sim::{
    Dice, Error, Kind, Object, Stage,
    manifest::{self, EXPENDABLE, SAFE_TO_EVICT, Workload, ZONE},
};
use serde_json::json;
use tokio::time::sleep;

/// In some runs, volumes come and go on nodes, and some have a pod.
pub async fn store_data(mut dice: Dice, stage: &Stage) -> Infallible {
    if dice.chance(25) {
        let mut class = manifest::object(&Kind::STORAGE_CLASS, "", "disk");
        class["provisioner"] = "disk.example.com".into();
        class["metadata"]["annotations"] = json!({EXPENDABLE: dice.chance(10).to_string()});
        stage.api.create(&class).await.unwrap();
        for serial in 0..dice.count(1..=3) {
            add_volume(&mut dice, stage, &format!("data{serial}"))
                .await
                .unwrap();
            sleep(dice.time(0..=50)).await;
        }
        if dice.chance(30) {
            for kind in [Kind::STATEFUL_SET, Kind::CLAIM] {
                stage
                    .api
                    .delete(&kind.path("default", "data0"))
                    .await
                    .unwrap();
            }
        }
    }
    std::future::pending().await
}

async fn add_volume(dice: &mut Dice, stage: &Stage, name: &str) -> Result<(), Error> {
    let is_worker = |node: &&Object| node.labels()[ZONE].is_string();
    let Some(node) = stage.look(|view| dice.any(view.nodes().filter(is_worker).cloned())) else {
        return Ok(());
    };
    let mut pair = match node.labels()[ZONE].as_str().filter(|_| dice.chance(20)) {
        Some(zone) => manifest::zonal_volume(name, zone),
        None => manifest::local_volume(name, node.name()),
    };
    if dice.chance(20) {
        pair[dice.count(0..=1)]["metadata"]["annotations"] = json!({EXPENDABLE: "true"});
    }
    for manifest in pair {
        stage.api.create(&manifest).await?;
    }
    let db = Workload::new(name, dice.count(0..=1)).kind(Kind::STATEFUL_SET);
    let db = db.cpu("100m").mounts(name).leaves_a_lost_node_after(5);
    stage.api.create(&db.manifest()).await.map(drop)
}

/// In some runs, the node of a protected pod is cut off, for a while or for good.
pub async fn cut_off(mut dice: Dice, stage: &Stage) -> Infallible {
    if dice.chance(15) {
        let vault = Workload::new("vault", 1)
            .cpu("100m")
            .leaves_a_lost_node_after(3);
        let vault = vault.kind(dice.pick(&[Kind::STATEFUL_SET, Kind::DEPLOYMENT]));
        let manifests = match dice.chance(50) {
            true => vec![vault.annotation(SAFE_TO_EVICT, "false").manifest()],
            false => vec![
                vault.manifest(),
                manifest::budget("vault", json!({"maxUnavailable": 0})),
            ],
        };
        for manifest in manifests {
            stage.api.create(&manifest).await.unwrap();
        }
        sleep(dice.time(2..=40)).await;
        if let Some(node) = stage.look(|view| view.hosts("vault")).pop() {
            // The node may be gone by either time.
            let _ = stage.set_node_ready(&node, false).await;
            sleep(dice.time(10..=300)).await;
            if stage.look(|view| {
                view.all_machines()
                    .any(|x| x.name() == node && x.phase() == "Running")
            }) {
                let _ = stage.set_node_ready(&node, true).await;
            }
        }
    }
    std::future::pending().await
}
