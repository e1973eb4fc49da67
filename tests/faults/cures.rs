//! A reason must be true: once its cure is applied, its subject moves, or gets another reason.

use anyhow::ensure;
use plimsoll::whatif::simulate::explanations;
use plimsoll_proto::v1::{Reason, ReasonCode};
use plimsoll_proto::words::short_name;
use plimsoll_sim::{Dice, Kind, Object, Stage, manifest};
use serde_json::json;
use tokio::time::sleep;

use crate::{seat::Actuator, verdict::QUIET, world::World};

/// More nodes than any seed can use.
const PLENTY: usize = 500;

/// What a reason blames.
#[derive(Debug, PartialEq)]
enum Obstacle {
    Minimum(String),
    Maximum(String),
    NodeLimit,
    /// By its id, a pod that says that it is not safe to evict.
    Pod(String),
}

fn obstacles(reason: &Reason) -> Vec<Obstacle> {
    let of = |x: &Reason| {
        let name = |key: &str| x.names.get(key).cloned();
        match x.code() {
            // A schedule's minimum has another cure.
            ReasonCode::GroupAtMin if x.remedy.starts_with("Lower the minimum of") => {
                name("group").map(Obstacle::Minimum)
            }
            ReasonCode::GroupAtMax => name("group").map(Obstacle::Maximum),
            ReasonCode::NodeLimit => Some(Obstacle::NodeLimit),
            ReasonCode::PodNotSafeToEvict => name("pod").map(Obstacle::Pod),
            _ => None,
        }
    };
    [reason]
        .into_iter()
        .chain(&reason.details)
        .filter_map(of)
        .collect()
}

/// Tells whether it could be applied. A flag cannot be changed.
async fn cure(obstacle: &Obstacle, world: &World, stage: &Stage) -> anyhow::Result<bool> {
    match obstacle {
        Obstacle::Minimum(id) | Obstacle::Maximum(id) if world.uses_resources => {
            stage
                .api
                .apply(&manifest::machine_autoscaler(short_name(id), 0, PLENTY))
                .await?;
        }
        Obstacle::Minimum(id) | Obstacle::Maximum(id) => {
            let group =
                stage.look(|view| view.groups().find(|x| x.name() == short_name(id)).cloned());
            let Some(group) = group else { return Ok(false) };
            let bounds = manifest::bounds(world.flavor.of(&group), 0, PLENTY);
            stage
                .api
                .patch(&group.path(), &json!({"metadata": {"annotations": bounds}}))
                .await?;
        }
        Obstacle::NodeLimit if world.uses_resources => {
            let limits = json!({"resourceLimits": {"maxNodesTotal": PLENTY}});
            stage
                .api
                .apply(&manifest::cluster_autoscaler(limits))
                .await?;
        }
        Obstacle::NodeLimit => return Ok(false),
        Obstacle::Pod(id) => {
            let (namespace, name) = id.split_once('/').unwrap_or_default();
            let freed = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "true", "karpenter.sh/do-not-disrupt": null});
            let patch = json!({"metadata": {"annotations": freed}});
            stage
                .api
                .patch(&Kind::POD.path(namespace, name), &patch)
                .await?;
        }
    }
    Ok(true)
}

/// Tries the cure of one reason at rest, and tells whether there was one to try.
pub async fn try_one(
    mut dice: Dice,
    (world, stage): (&World, &Stage),
    mut leader: Actuator,
    reasons: &[(Object, Reason)],
) -> anyhow::Result<bool> {
    let all = reasons
        .iter()
        .flat_map(|(subject, x)| obstacles(x).into_iter().map(move |o| (subject, x, o)));
    let Some((subject, before, obstacle)) = dice.any(all) else {
        return Ok(false);
    };
    tracing::info!("curing {obstacle:?} for {}", subject.name());
    let replicas = stage.look(|view| view.replicas());
    if !cure(&obstacle, world, stage).await? {
        return Ok(false);
    }
    sleep(QUIET / 5).await;
    let after = explanations(&mut leader, stage).await;
    let Some((_, after)) = after.iter().find(|(x, _)| x.uid() == subject.uid()) else {
        return Ok(true);
    };
    let story = format!(
        "{} had {:?}, and after its cure has {:?}",
        subject.name(),
        before.message,
        after.message
    );
    ensure!(!obstacles(after).contains(&obstacle), "{story}");
    // Nothing has grown, so the limit was as full before, and had to be named then.
    let is_withheld = matches!(obstacle, Obstacle::Maximum(_))
        && subject.kind() == Kind::POD
        && replicas == stage.look(|view| view.replicas())
        && obstacles(after).contains(&Obstacle::NodeLimit)
        && !before
            .details
            .iter()
            .any(|x| x.remedy.contains("maxNodesTotal"));
    ensure!(!is_withheld, "{story}");
    Ok(true)
}
