//! What makes a workload easy to hurt: slow starts and stops, few tries, one architecture, rollouts.

use plimsoll_sim::{
    Dice, Error, Kind, Stage,
    manifest::{self, ARCHITECTURE, IMAGE_ARCHITECTURES, RUN_SECONDS, Workload},
};
use serde_json::{Value, json};

use crate::world::World;

pub fn give(dice: &mut Dice, mut app: Workload, kind: &Kind) -> Workload {
    app = match dice.count(0..=29) {
        0 => app.never_ready(),
        1..=12 => app.ready_time(dice.time(1..=12)),
        _ => app,
    };
    if dice.chance(10) {
        let grace = json!({"terminationGracePeriodSeconds": 60});
        app = app.spec(grace).stop_time(dice.time(15..=45));
    }
    if dice.chance(60) {
        app = app.leaves_a_lost_node_after(dice.pick(&[3, 10, 20]));
    }
    app = match dice.count(0..=15) {
        0 => app.annotation(IMAGE_ARCHITECTURES, "amd64"),
        1 => app.spec(json!({"nodeSelector": {ARCHITECTURE: dice.pick(&["amd64", "arm64"])}})),
        _ => app,
    };
    match &*kind.name {
        "Job" if dice.chance(30) => app.with(tries(dice)),
        "Job" => (app.with(tries(dice))).annotation(RUN_SECONDS, &dice.count(5..=40).to_string()),
        "Deployment" => app.with(strategy(dice)),
        _ => app,
    }
}

fn tries(dice: &mut Dice) -> Value {
    let action = dice.pick(&["Ignore", "Count", "FailJob"]);
    let rule = json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
    let policy = dice.chance(25).then(|| json!({"rules": [rule]}));
    json!({"backoffLimit": dice.pick(&[0, 0, 1, 1, 2, 6]), "podFailurePolicy": policy})
}

fn strategy(dice: &mut Dice) -> Value {
    match dice.count(0..=9) {
        0 => json!({"strategy": {"type": "Recreate"}}),
        1 => json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}),
        2 => json!({"minReadySeconds": dice.count(1..=5)}),
        _ => json!({}),
    }
}

pub fn add(dice: &mut Dice, world: &mut World) {
    if dice.chance(30) {
        let job = world.workload(dice, "batch", Kind::JOB);
        world.manifests.push(job.manifest());
    }
    if dice.chance(15) {
        let fragile = Workload::new("fragile", 1).kind(Kind::JOB).cpu("100m");
        let fragile = fragile.with(json!({"backoffLimit": dice.count(0..=1)}));
        world.manifests.push(fragile.manifest());
    }
    // Its pods are small, so that they share nodes and can be moved.
    if dice.chance(40) {
        let web = Workload::new("web", dice.pick(&[3, 4, 8])).cpu("100m");
        world
            .manifests
            .push(web.ready_time(dice.time(2..=8)).manifest());
        world.apps.push((Kind::DEPLOYMENT, "web".into()));
    }
    let deployments = world.manifests.iter().filter(|x| x["kind"] == "Deployment");
    let names = deployments.filter_map(|x| x["metadata"]["name"].as_str());
    let scaled = names.filter(|name| dice.chance(if name.starts_with("solo") { 35 } else { 10 }));
    let scalers = Vec::from_iter(scaled.map(|name| manifest::pod_autoscaler(name, 1, 5)));
    world.manifests.extend(scalers);
}

/// A Deployment gets a new version.
pub async fn roll_out(dice: &mut Dice, world: &World, stage: &Stage) -> Result<(), Error> {
    let deployments = world
        .apps
        .iter()
        .filter(|(kind, _)| *kind == Kind::DEPLOYMENT);
    let Some((kind, name)) = dice.any(deployments) else {
        return Ok(());
    };
    let notes = json!({"example.com/version": dice.count(1..=99).to_string()});
    let patch = json!({"spec": {"template": {"metadata": {"annotations": notes}}}});
    stage
        .api
        .patch(&kind.path("default", name), &patch)
        .await
        .map(drop)
}
