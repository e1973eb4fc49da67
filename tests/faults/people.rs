//! What users, administrators and bad luck do to a cluster.

use std::convert::Infallible;

use plimsoll_sim::{
    Dice, Error, Kind, Object, Outcome, Stage,
    manifest::{self, DELETION_COST, DO_NOT_DISRUPT, NAMESPACE},
};
use serde_json::{Value, json};

use crate::{
    habits,
    states::CLOSED,
    world::{self, World},
};

const OLD_AUTOSCALERS_MARK: &str = "2020-04-07 02:15:20.314564427 +0000 UTC m=+702.255500233";

/// Workloads grow, shrink, come and go.
pub async fn change_demand(dice: &mut Dice, world: &World, stage: &Stage) -> Result<(), Error> {
    let (api, name) = (&stage.api, format!("once{}", dice.count(0..=3)));
    match dice.count(0..=10) {
        10 => habits::roll_out(dice, world, stage).await,
        0..=5 => {
            let ((kind, name), replicas) =
                (dice.pick(&world.apps), dice.pick(&[0, 0, 1, 2, 3, 5, 7]));
            if replicas == 3 {
                rank_a_pod(stage, &name).await?;
            }
            api.patch(
                &kind.path("default", &name),
                &json!({"spec": {"replicas": replicas}}),
            )
            .await
            .map(drop)
        }
        6 | 7 => api
            .create(&world.workload(dice, &name, Kind::POD).manifest())
            .await
            .map(drop),
        8 => api
            .create(&world.workload(dice, &name, Kind::JOB).manifest())
            .await
            .map(drop),
        _ => api.delete(&Kind::POD.path("default", &name)).await,
    }
}

/// Someone gives a pod a deletion cost of their own, in place of the autoscaler's if one has that.
async fn rank_a_pod(stage: &Stage, app: &str) -> Result<(), Error> {
    let pod = stage.look(|view| {
        let own = view.pods().filter(|pod| pod.labels()["app"] == app);
        (own.max_by_key(|pod| pod.annotation(DELETION_COST).is_some())).map(Object::path)
    });
    let Some(pod) = pod else { return Ok(()) };
    let cost = json!({"metadata": {"annotations": {DELETION_COST: "0"}}});
    stage.api.patch(&pod, &cost).await.map(drop)
}

/// Someone edits a group, a limit, a Machine or a Node.
pub async fn meddle(dice: &mut Dice, world: &World, stage: &Stage) -> Result<(), Error> {
    let api = &stage.api;
    let group = stage
        .look(|view| dice.any(view.groups().cloned()))
        .expect("there is a group");
    let (object, patch) = match dice.count(0..=12) {
        12 if group["kind"] == "MachineDeployment" => (group, new_version(dice)),
        0 | 1 => (
            group.clone(),
            json!({"spec": {"replicas": (group.replicas() + dice.count(0..=3)).saturating_sub(2)}}),
        ),
        2 | 3 => {
            let (min, max) = world::bounds(dice);
            if world.uses_resources {
                return api
                    .apply(&manifest::machine_autoscaler(group.name(), min, max))
                    .await
                    .map(drop);
            }
            let bounds = manifest::bounds(world.flavor.of(&group), min, max);
            (group, json!({"metadata": {"annotations": bounds}}))
        }
        4 if world.uses_resources => {
            let limits =
                json!({"resourceLimits": {"maxNodesTotal": world.ceiling + dice.count(0..=3) - 1}});
            return api
                .apply(&manifest::cluster_autoscaler(limits))
                .await
                .map(drop);
        }
        4 => {
            return api
                .create(&manifest::control_plane_node("extra"))
                .await
                .map(drop);
        }
        5..=7 => {
            let machine = any_machine(dice, stage)?;
            let key = dice.pick(world.flavor.of(&machine).marks());
            let value = dice.pick(&[json!("yes"), json!(OLD_AUTOSCALERS_MARK), Value::Null]);
            (machine, json!({"metadata": {"annotations": {key: value}}}))
        }
        8 => {
            let machine = any_machine(dice, stage)?;
            let labels = json!({"group": "quarantine", "cluster": "quarantine"});
            (machine, json!({"metadata": {"labels": labels}}))
        }
        _ => {
            let node = any_node(dice, stage)?;
            let patch = edit_of(dice, &node);
            (node, patch)
        }
    };
    api.update(&object, patch).await.map(drop)
}

pub fn new_version(dice: &mut Dice) -> Value {
    let version = format!("v1.34.{}", dice.count(1..=99));
    json!({"spec": {"template": {"spec": {"version": version}}}})
}

/// In some runs, a MachineDeployment is upgraded just as one of its nodes is first closed.
pub async fn upgrade_in_mid_removal(mut dice: Dice, stage: &Stage) -> Infallible {
    let (mut changes, is_due) = (stage.changes(), dice.chance(25));
    while is_due && changes.changed().await.is_ok() {
        let path = stage.look(|view| {
            let is_closed = |x: &&Object| view.node_of(x).is_some_and(|x| x.has_taint(CLOSED));
            let group = view.group_of(view.all_machines().find(is_closed)?)?;
            (group["kind"] == "MachineDeployment").then(|| group.path())
        });
        if let Some(path) = path {
            stage
                .api
                .patch(&path, &new_version(&mut dice))
                .await
                .unwrap();
            break;
        }
    }
    std::future::pending().await
}

/// In some runs, the ClusterAutoscaler is deleted, which leaves no ceiling.
pub async fn delete_limits(mut dice: Dice, world: &World, stage: &Stage) -> Infallible {
    if world.uses_resources && dice.chance(35) {
        tokio::time::sleep(dice.time(10..=100)).await;
        let path = Kind::CLUSTER_AUTOSCALER.path("", "default");
        stage.api.delete(&path).await.unwrap();
    }
    std::future::pending().await
}

fn edit_of(dice: &mut Dice, node: &Object) -> Value {
    let toggled = |key: &str| {
        let mut taints: Vec<_> = node
            .taints()
            .iter()
            .filter(|taint| taint["key"] != key)
            .cloned()
            .collect();
        taints.extend(
            (!node.has_taint(key))
                .then(|| json!({"key": key, "value": "1586225720", "effect": "NoSchedule"})),
        );
        json!({"spec": {"taints": taints}})
    };
    match dice.count(0..=6) {
        6 => json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}}),
        0..=2 => json!({"spec": {"unschedulable": !node.is_cordoned()}}),
        3 => toggled("example.com/maintenance"),
        4 => toggled("ToBeDeletedByClusterAutoscaler"),
        _ => {
            json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}}})
        }
    }
}

/// Machines fail, vanish or cannot be had.
pub async fn break_machines(dice: &mut Dice, world: &World, stage: &Stage) -> Result<(), Error> {
    match dice.count(0..=7) {
        7 => stage.reclaim(any_node(dice, stage)?.name()).await,
        0 | 1 => stage.fail_machine(any_machine(dice, stage)?.name()).await,
        2 => stage.api.delete(&any_machine(dice, stage)?.path()).await,
        3 | 4 => {
            let is_alive = |machine: &&Object| machine.phase() == "Running";
            let node = stage.look(|view| {
                dice.any(
                    view.all_machines()
                        .filter(is_alive)
                        .filter_map(|machine| view.node_of(machine))
                        .cloned(),
                )
            });
            let node = node.ok_or_else(|| Error::Missing("node".into()))?;
            stage.set_node_ready(node.name(), !node.is_ready()).await
        }
        _ => {
            let outcome = dice.pick(&[Outcome::OutOfQuota, Outcome::NeverJoins, Outcome::Joins]);
            stage.reshape(&dice.pick(&world.groups).name, |shape| {
                shape.outcome = outcome
            });
            Ok(())
        }
    }
}

/// The autoscaler's own records are deleted or overwritten.
pub async fn damage_records(dice: &mut Dice, stage: &Stage) -> Result<(), Error> {
    let name = dice.pick(&["plimsoll-journal", "plimsoll-journal", "plimsoll-memory"]);
    let record = stage
        .api
        .get(&Kind::CONFIG_MAP.path(NAMESPACE, name))
        .await?;
    if dice.chance(50) {
        return stage.api.delete(&record.path()).await;
    }
    // `e3s=` is `{{` in base 64.
    let spoil = |field: &str, junk: &str| -> Value {
        record[field]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| (key.clone(), junk))
            .collect()
    };
    let patch = json!({"data": spoil("data", "{{"), "binaryData": spoil("binaryData", "e3s=")});
    stage.api.update(&record, patch).await.map(drop)
}

fn any_machine(dice: &mut Dice, stage: &Stage) -> Result<Object, Error> {
    stage
        .look(|view| dice.any(view.all_machines().cloned()))
        .ok_or_else(|| Error::Missing("machine".into()))
}

fn any_node(dice: &mut Dice, stage: &Stage) -> Result<Object, Error> {
    stage
        .look(|view| dice.any(view.nodes().cloned()))
        .ok_or_else(|| Error::Missing("node".into()))
}
