//! ScalingPolicies, CapacityQuotas, CapacityBuffers and surges, and people's edits of them.

use std::convert::Infallible;

use plimsoll_sim::{
    Dice, Error, Kind, Stage,
    manifest::{self, NAMESPACE, Workload},
};
use serde_json::{Value, json};

use crate::world::World;

pub const KINDS: [Kind; 3] = [Kind::SCALING_POLICY, Kind::QUOTA, Kind::BUFFER];

pub fn add(dice: &mut Dice, world: &mut World) {
    let drawn = dice.pick(&[0, 0, 0, 1, 1, 2]);
    let least = usize::from(world.has_everything && dice.chance(50));
    for name in &["first", "second"][..drawn.max(least)] {
        world.manifests.push(policy(dice, world, name));
    }
    if dice.chance(world.odds(20)) {
        world.flags.push("--capacity-quotas-enabled".into());
        world.manifests.push(quota(dice, world));
        world.has_maximum = true;
    }
    if dice.chance(world.contested(20)) {
        world.flags.extend(
            ["controller", "pod-injection"].map(|x| format!("--capacity-buffer-{x}-enabled")),
        );
        world
            .manifests
            .push(world.workload(dice, "spare", Kind::DEPLOYMENT).template());
        world.manifests.push(buffer(dice, world));
    }
    if dice.chance(world.odds(35)) {
        world.flags.push("--surge-single-replicas".into());
        for name in &["solo0", "solo1"][..dice.count(1..=2)] {
            let solo = Workload::new(name, 1)
                .cpu("200m")
                .memory("1Gi")
                .ready_time(dice.time(0..=10))
                .stop_time(dice.time(0..=3));
            world.manifests.push(solo.manifest());
            world.manifests.extend(
                dice.chance(60)
                    .then(|| manifest::budget(name, json!({"minAvailable": 1}))),
            );
            world.apps.extend(
                dice.chance(40)
                    .then(|| (Kind::DEPLOYMENT, name.to_string())),
            );
        }
    }
}

/// The clock starts on a Thursday at midnight, UTC, and every window's edge lies within two minutes.
fn policy(dice: &mut Dice, world: &World, name: &str) -> Value {
    let (zone, hour, day) = dice.pick(&[
        ("UTC", 0, "Thu"),
        ("Asia/Tokyo", 9, "Thu"),
        ("America/New_York", 19, "Wed"),
    ]);
    let window = |dice: &mut Dice| {
        let (from, to) = dice.pick(&[(0, 1), (1, 2), (0, 2), (2, 1)]);
        let days = dice.chance(40).then_some([day]);
        json!({"from": format!("{hour:02}:{from:02}"), "to": format!("{hour:02}:{to:02}"), "days": days})
    };
    let mut schedule = window(dice);
    schedule["minReplicas"] = dice.count(1..=4).into();
    let spec = json!({
        "timeZone": if dice.chance(5) { "Nowhere/Land" } else { zone },
        "groups": dice.chance(40).then(|| json!({"names": [dice.pick(&world.groups).name]})),
        "schedules": dice.chance(35).then_some([schedule]),
        "maxNodeAge": dice.chance(35).then(|| format!("{}s", dice.count(20..=90))),
        "disruption": {
            "never": dice.chance(30).then(|| [window(dice)]),
            "only": dice.chance(20).then(|| [window(dice)]),
            "maxAtOnce": dice.chance(40).then(|| dice.pick(&[json!(1), json!(1), json!("30%"), json!(0)])),
            "maxPerHour": dice.chance(40).then(|| dice.count(1..=3)),
        },
    });
    manifest::wish(&Kind::SCALING_POLICY, name, spec)
}

fn quota(dice: &mut Dice, world: &World) -> Value {
    let pools = [dice.pick(&world.groups).name, dice.pick(&world.groups).name];
    let selector =
        json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": pools}]});
    let (key, each) = dice.pick(&[("nodes", 1), ("cpu", 2)]);
    let limits = json!({"resources": {key: each * (dice.count(1..=7) + 4 * usize::from(world.has_everything))}});
    let spec = json!({"selector": dice.chance(80).then_some(selector), "limits": limits});
    manifest::wish(&Kind::QUOTA, "team", spec)
}

fn buffer(dice: &mut Dice, world: &World) -> Value {
    let (kind, name) = dice.pick(&world.apps);
    let spec = match dice.chance(60) {
        true => json!({"podTemplateRef": {"name": "spare"}, "replicas": dice.count(1..=3)}),
        false => {
            json!({"scalableRef": {"apiGroup": "apps", "kind": kind.name, "name": name}, "percentage": 50})
        }
    };
    manifest::wish(&Kind::BUFFER, "spare", spec)
}

/// One of those that the world began with is deleted, or made anew.
pub async fn edit(dice: &mut Dice, world: &World, stage: &Stage) -> Result<(), Error> {
    let wishes = world
        .manifests
        .iter()
        .filter(|x| KINDS.iter().any(|kind| x["kind"] == *kind.name));
    let Some(old) = dice.any(wishes.cloned().map(plimsoll_sim::Object::from)) else {
        return Ok(());
    };
    let new = match old.kind() {
        kind if kind == Kind::QUOTA => quota(dice, world),
        kind if kind == Kind::BUFFER => buffer(dice, world),
        _ => policy(dice, world, old.name()),
    };
    stage.api.delete(&old.path()).await?;
    if dice.chance(80) {
        stage.api.create(&new).await?;
    }
    Ok(())
}

/// In some runs, an owner sets the count of a Deployment that is seen at two, or gives it an HPA that does.
pub async fn overrule_surges(mut dice: Dice, world: &World, stage: &Stage) -> Infallible {
    if !world.flags.iter().any(|x| x == "--surge-single-replicas") || dice.chance(50) {
        return std::future::pending().await;
    }
    let (path, mut changes) = (Kind::DEPLOYMENT.path("default", "solo0"), stage.changes());
    let scaler = (dice.chance(60)).then(|| manifest::pod_autoscaler("solo0", 1, 1));
    loop {
        let _ = changes.changed().await;
        if !stage.api.get(&path).await.is_ok_and(|x| x.replicas() == 2) {
            continue;
        }
        if let Some(scaler) = &scaler {
            stage.api.apply(scaler).await.unwrap();
            return std::future::pending().await;
        } else if dice.chance(40) {
            let count = json!({"spec": {"replicas": dice.pick(&[1, 1, 3])}});
            stage.api.patch(&path, &count).await.unwrap();
        }
    }
}

/// Nodes that keep ageing are demand that has not stopped.
pub async fn end_ageing(stage: &Stage) -> Result<(), Error> {
    for policy in stage.api.list(&Kind::SCALING_POLICY, NAMESPACE, "").await? {
        if policy["spec"]["maxNodeAge"].is_string() {
            stage
                .api
                .patch(&policy.path(), &json!({"spec": {"maxNodeAge": null}}))
                .await?;
        }
    }
    Ok(())
}
