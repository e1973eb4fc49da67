//! A cluster's second day: drains and aborts, edited templates, termination notices and zones that die.

use std::{convert::Infallible, time::Duration};

use plimsoll_proto::v1::{AbortRequest, DrainRequest};
use plimsoll_sim::{Dice, Error, Kind, Object, Role, Stage, View, Write, manifest};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    people,
    seat::Seat,
    states::{CLOSED, State},
    world::World,
};

const ORDER: &str = "plimsoll.io/drain";
const PATIENCE: Duration = Duration::from_secs(30);

pub fn add(dice: &mut Dice, world: &mut World) {
    world.has_upkeep = dice.chance(35) && !world.is_fair;
    if world.has_upkeep && dice.chance(50) {
        // Its nodes stay until they are replaced, and there is room for that.
        let group = &mut world.groups[0];
        let size = group.replicas.max(2);
        (group.replicas, group.bounds) = (size, Some((size, size + 3)));
        world.ceiling += 4;
    }
    if world.has_upkeep && dice.chance(85) {
        let keep = dice
            .chance(15)
            .then(|| json!({"matchLabels": {"pool": "a"}}));
        let spec = json!({"replaceOutdated": true, "keep": keep});
        world
            .manifests
            .push(manifest::wish(&Kind::SCALING_POLICY, "renewal", spec));
    }
}

pub async fn act(mut dice: Dice, world: &World, seats: &[Seat<'_>], stage: &Stage) -> Infallible {
    if !world.has_upkeep {
        return std::future::pending().await;
    }
    let loses_zones = dice.chance(30);
    for group in &world.groups {
        // Another may have edited it at that moment.
        let _ = edit_template(&mut dice, world, stage, &group.name).await;
    }
    loop {
        sleep(dice.time(1..=20)).await;
        let group = dice.pick(&world.groups).name;
        let result = match dice.count(0..=9) {
            0 | 1 => edit_template(&mut dice, world, stage, &group).await,
            2 => interrupt(&mut dice, stage, &group).await,
            // Each group has a zone of its own name.
            3 | 4 if loses_zones => stage.set_zone_up(&group, dice.chance(30)).await,
            _ => {
                let _ = timeout(PATIENCE, operate(&mut dice, seats, stage)).await;
                continue;
            }
        };
        if let Err(error) = result {
            assert!(
                error.is_race() || matches!(error, Error::Missing(_)),
                "{error}"
            );
        }
    }
}

async fn edit_template(
    dice: &mut Dice,
    world: &World,
    stage: &Stage,
    name: &str,
) -> Result<(), Error> {
    let group = stage.look(|view| view.group(name).cloned());
    let group = group.ok_or_else(|| Error::Missing("group".into()))?;
    let patch = match world.flavor.of(&group).is_cluster_api() {
        true => people::new_version(dice),
        false => {
            json!({"spec": {"template": {"spec": {"providerSpec": {"value": {"ami": {"id": format!("ami-{}", dice.count(1..=9))}}}}}}})
        }
    };
    stage.api.update(&group, patch).await.map(drop)
}

async fn interrupt(dice: &mut Dice, stage: &Stage, group: &str) -> Result<(), Error> {
    stage.reclaim_in(group, dice.count(1..=2)).await?;
    sleep(dice.time(5..=20)).await;
    stage.take_back(Duration::ZERO).await
}

/// A drain, an abort, or a drain that is aborted once a node is closed.
async fn operate(dice: &mut Dice, seats: &[Seat<'_>], stage: &Stage) -> Option<()> {
    let mut actuator = dice.any(seats.iter())?.actuator()?;
    let node = stage.look(|view| {
        // Busy nodes are the likelier.
        let hosts = view.pods().filter_map(Object::node_name);
        dice.any(
            hosts
                .chain(view.nodes().map(Object::name))
                .map(String::from),
        )
    })?;
    if dice.chance(80) {
        let request = DrainRequest {
            nodes: vec![node.clone()],
            force: dice.chance(35),
            dry_run: false,
        };
        let answer = actuator.drain(request).await.ok()?;
        tracing::info!(
            "the operator drains, and is told {:?}",
            answer.get_ref().verdicts
        );
        dice.chance(50).then_some(())?;
        let has_begun = stage.until("a node is closed", dice.time(10..=25), |view| {
            view.objects
                .node(&node)
                .is_some_and(|x| x.has_taint(CLOSED))
        });
        let _ = has_begun.await;
        sleep(dice.time(0..=3)).await;
    }
    let operation = if dice.chance(50) {
        format!("node/{node}")
    } else {
        String::new()
    };
    let answer = actuator.abort(AbortRequest { operation }).await.ok()?;
    tracing::info!(
        "the operator aborts, and is told {:?}",
        answer.get_ref().verdicts
    );
    Some(())
}

pub fn shown_by(write: &Write, view: View<'_>) -> Option<State> {
    let (object, before) = (&write.object, write.before.as_ref()?);
    let is_ours = write.author.role == Role::Autoscaler;
    let host = || view.objects.node(object.node_name()?);
    let grows =
        is_ours && view.group(object.name()).is_some() && object.replicas() > before.replicas();
    let is_dead = |group: &Object| {
        view.members(group.name()).len() > 1
            && view.ready_nodes(group.name()) == 0
            && view
                .nodes()
                .filter(|x| {
                    x.labels()["pool"] == group.name() && x.has_taint(manifest::UNREACHABLE)
                })
                .count()
                > 1
    };
    let states = [
        (
            State::DrainedNodeGone,
            write.is_gone && object.annotation(ORDER).is_some() && object.has_taint(CLOSED),
        ),
        (
            State::ForcedEviction,
            write.is_eviction && host().is_some_and(|x| x.annotation(ORDER) == Some("force")),
        ),
        (
            State::AbortInMidRemoval,
            !write.is_gone
                && before.annotation(ORDER).is_some()
                && object.annotation(ORDER).is_none()
                && before.has_taint(CLOSED),
        ),
        (
            State::OutdatedMachineReplaced,
            object["data"]["journal"].as_str().is_some_and(|x| {
                x.contains("differs from its group") && x.contains("STAGE_REMOVING")
            }),
        ),
        (
            State::PinnedNodeClosed,
            is_ours
                && object.has_taint("plimsoll.io/retiring")
                && object.annotation(ORDER).is_none(),
        ),
        (
            State::GrowthBesideANotice,
            grows && view.nodes().any(|x| x.condition("Terminating").is_some()),
        ),
        (
            State::GrowthBesideADeadZone,
            grows && view.groups().any(is_dead),
        ),
    ];
    states
        .into_iter()
        .rfind(|(_, holds)| *holds)
        .map(|(state, _)| state)
}
