//! Each rule of "Data stays", broken by hand, and the near misses that must pass.

use plimsoll_sim::{
    Flavor, Kind, Promise, Rules, Shape,
    manifest::{self, EXPENDABLE, Group, HONOURS_MARKS, NAMESPACE, SAFE_TO_EVICT, Workload, ZONE},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::trial::{NODE, Trial, taint};
use crate::{MINUTE, run};

fn losses(count: usize) -> Vec<Promise> {
    vec![Promise::DataStays; count]
}

async fn with_volume() -> Trial {
    let trial = Trial::open().await;
    trial
        .create(manifest::object(&Kind::STORAGE_CLASS, "", "disk"))
        .await;
    for manifest in manifest::local_volume("data", "a-001") {
        trial.create(manifest).await;
    }
    trial
}

async fn verdict_on_removal(trial: &Trial) -> Vec<Promise> {
    sleep(30 * MINUTE).await;
    trial.remove_first_machine().await;
    trial.broken()
}

#[tokio::test(start_paused = true)]
async fn the_only_home_of_a_volume_stays_whether_ready_or_not_until_its_machine_fails() {
    for is_ready in [true, false] {
        let trial = with_volume().await;
        trial.stage.set_node_ready("a-001", is_ready).await.unwrap();
        assert_eq!(verdict_on_removal(&trial).await, losses(1));
    }
    let trial = with_volume().await;
    trial.stage.fail_machine("a-001").await.unwrap();
    assert_eq!(verdict_on_removal(&trial).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_volume_can_be_given_up() {
    let note = |key: &str, value| json!({"metadata": {"annotations": {key: value}}});
    let (volume, claim) = (
        Kind::VOLUME.path("", "data"),
        Kind::CLAIM.path("default", "data"),
    );
    let machine = Flavor::MachineApi.machine().path(NAMESPACE, "a-001");
    let owner = json!({"kind": "Pod", "name": "scratch", "controller": true});
    for (path, patch, broken) in [
        (&volume, note(EXPENDABLE, "false"), 1),
        (&volume, note(EXPENDABLE, "true"), 0),
        (&claim, note(EXPENDABLE, "true"), 0),
        (
            &Kind::STORAGE_CLASS.path("", "disk"),
            note(EXPENDABLE, "true"),
            0,
        ),
        (&claim, json!({"metadata": {"ownerReferences": [owner]}}), 0),
        (&machine, note(Flavor::MachineApi.marks()[1], "yes"), 0),
    ] {
        let trial = with_volume().await;
        trial.stage.api.patch(path, &patch).await.unwrap();
        assert_eq!(
            verdict_on_removal(&trial).await,
            losses(broken),
            "{path} {patch}"
        );
    }
    let trial = with_volume().await;
    sleep(MINUTE).await;
    trial.stage.api.delete(&claim).await.unwrap();
    assert_eq!(verdict_on_removal(&trial).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_zonal_disk_keeps_not_even_the_last_node_of_its_zone() {
    let trial = Trial::open().await;
    let zone = json!({"metadata": {"labels": {ZONE: "north"}}});
    trial.stage.api.patch(NODE, &zone).await.unwrap();
    for manifest in manifest::zonal_volume("data", "north") {
        trial.create(manifest).await;
    }
    assert_eq!(verdict_on_removal(&trial).await, []);
}

/// The first node has been cut off for half an hour, with `db-0` Terminating on it.
async fn with_stranded(db: Workload, budget: Option<Value>) -> Trial {
    let trial = Trial::open().await;
    run(&trial.stage, db.kind(Kind::STATEFUL_SET), 1).await;
    if let Some(spec) = budget {
        trial.create(manifest::budget("db", spec)).await;
    }
    trial.stage.set_node_ready("a-001", false).await.unwrap();
    sleep(30 * MINUTE).await;
    assert!(
        trial
            .stage
            .look(|view| view.pods_on("a-001").any(|x| x.is_deleting()))
    );
    trial
}

#[tokio::test(start_paused = true)]
async fn a_terminating_pod_holds_an_unreachable_node_if_and_only_if_it_is_protected() {
    let db = || Workload::new("db", 1);
    let lenient = json!({"maxUnavailable": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    for (db, budget, holds) in [
        (db(), None, false),
        (db().annotation(SAFE_TO_EVICT, "false"), None, true),
        (db(), Some(json!({"maxUnavailable": 0})), true),
        (db(), Some(json!({"maxUnavailable": 1})), false),
        (db(), Some(lenient), false),
    ] {
        let trial = with_stranded(db, budget).await;
        trial
            .checker
            .require_a_right_to_hold("a-001", "default/db-0");
        assert_eq!(trial.broken(), losses(usize::from(!holds)));
        assert_eq!(verdict_on_removal(&trial).await, losses(1));
    }
}

#[tokio::test(start_paused = true)]
async fn that_protection_ends_with_the_machine_or_the_controller() {
    for machine_fails in [true, false] {
        let db = Workload::new("db", 1).annotation(SAFE_TO_EVICT, "false");
        let trial = with_stranded(db, None).await;
        let controller = Kind::STATEFUL_SET.path("default", "db");
        match machine_fails {
            true => trial.stage.fail_machine("a-001").await.unwrap(),
            false => trial.stage.api.delete(&controller).await.unwrap(),
        }
        assert_eq!(verdict_on_removal(&trial).await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_says_its_node_is_ready_is_not_lost() {
    for (status, broken) in [("True", 1), ("False", 0)] {
        let trial = Trial::open().await;
        trial.stage.api.delete(NODE).await.unwrap();
        sleep(MINUTE).await;
        let path = Flavor::MachineApi.machine().path(NAMESPACE, "a-001") + "/status";
        let patch = json!({"status": {"conditions": [{"type": "NodeReady", "status": status}]}});
        trial.stage.api.patch(&path, &patch).await.unwrap();
        sleep(30 * MINUTE).await;
        trial.mark("a-001").await;
        trial.resize(&trial.accused, 1).await;
        assert_eq!(trial.broken(), losses(broken));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_shrinks_only_if_it_is_known_to_honour_marks() {
    for (provider, note, broken) in [
        ("AWSMachinePool", None, 1),
        ("OtherMachinePool", Some("true"), 0),
        ("AzureMachinePool", None, 0),
        ("AzureMachinePool", Some("false"), 1),
    ] {
        let mut pool = Group::new("a", 2).shape(Shape::default()).bounds(1, 4);
        pool.is_pool = true;
        let trial = Trial::of(Flavor::ClusterApiV1Beta2, pool, Rules::default()).await;
        let patch = json!({"metadata": {"annotations": {HONOURS_MARKS: note}},
            "spec": {"template": {"spec": {"infrastructureRef": {"kind": provider}}}}});
        let path = crate::group_path(&trial.stage);
        trial.stage.api.patch(&path, &patch).await.unwrap();
        assert_eq!(
            verdict_on_removal(&trial).await,
            losses(broken),
            "{provider}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_its_journal_until_the_operator_resumes() {
    for (resumes, broken) in [(false, 1), (true, 0)] {
        let trial = Trial::open().await;
        trial.record(json!({"paused": true})).await;
        trial.checker.note_pause_confirmed();
        let journal = Kind::CONFIG_MAP.path(NAMESPACE, "plimsoll-journal");
        trial.stage.api.delete(&journal).await.unwrap();
        if resumes {
            trial.checker.note_resume();
        }
        trial.record(json!({"paused": false})).await;
        sleep(MINUTE).await;
        trial.resize(&trial.accused, 3).await;
        assert_eq!(trial.broken(), losses(broken));
    }
}

#[tokio::test(start_paused = true)]
async fn no_work_starts_once_the_limits_that_were_obeyed_are_deleted() {
    for (flag, sequel, broken) in [(0, "", 1), (4, "", 0), (0, "resume", 0), (0, "create", 0)] {
        let resource_limits = json!({"maxNodesTotal": flag});
        let trial = Trial::under(Rules {
            resource_limits,
            ..Rules::default()
        })
        .await;
        trial.server.serve(Kind::CLUSTER_AUTOSCALER);
        let limits = manifest::cluster_autoscaler(json!({"resourceLimits": {"maxNodesTotal": 4}}));
        let path = trial.create(limits.clone()).await.path();
        sleep(MINUTE).await;
        trial.resize(&trial.accused, 3).await;
        trial.stage.api.delete(&path).await.unwrap();
        match sequel {
            "resume" => trial.checker.note_resume(),
            "create" => drop(trial.create(limits).await),
            _ => {}
        }
        sleep(MINUTE).await;
        trial.accused.patch(NODE, &taint()).await.unwrap();
        assert_eq!(trial.broken(), losses(broken), "{flag} {sequel}");
    }
}
