//! Demand that comes at the moments when a group's next node is hardest to count.

use std::{collections::BTreeSet, convert::Infallible};

use plimsoll_sim::{
    Dice, Object, Stage, View,
    manifest::{Group, Workload},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{people::new_version, states::awaits_gpus, world::World};

/// Gives the group room to grow, and either slow GPUs or one node of undeclared size.
pub fn prepare(dice: &mut Dice, group: &mut Group) {
    (group.bounds, group.replicas) = (Some((0, 8)), 1);
    group.declares_capacity = dice.chance(60);
    if group.declares_capacity && dice.chance(60) {
        let shape = group.shape.clone().gpus(1);
        group.shape = shape.label("cluster-api/accelerator", "t4");
        group.shape.gpu_driver = dice.time(6..=10);
    }
}

/// Stirs the group that was prepared, and gives it pods that need new nodes at its first such moment.
pub async fn at_an_awkward_moment(mut dice: Dice, world: &World, stage: &Stage) -> Infallible {
    let Some(group) = world.groups.last().filter(|_| world.has_rush) else {
        return std::future::pending().await;
    };
    let (api, mut changes) = (&stage.api, stage.changes());
    let pods = |count| {
        Workload::new("rush", count)
            .memory("6Gi")
            .pool(&group.name)
            .manifest()
    };
    sleep(dice.time(5..=30)).await;
    let live = stage.look(|view| view.group(&group.name).cloned()).unwrap();
    let stirred = if !group.declares_capacity {
        let empty = json!({"spec": {"replicas": 0}});
        api.patch(&live.path(), &empty).await
    } else if live["kind"] == "MachineDeployment" {
        api.patch(&live.path(), &new_version(&mut dice)).await
    } else {
        api.create(&pods(3)).await
    };
    stirred.unwrap();
    while !stage.look(|view| is_awkward(view, &group.name, group.declares_capacity)) {
        changes.changed().await.unwrap();
    }
    api.apply(&pods(6)).await.unwrap();
    std::future::pending().await
}

/// It is empty and of unknown size, or rolls out, or has a node whose GPUs do not show yet.
fn is_awkward(view: View<'_>, group: &str, declares_capacity: bool) -> bool {
    let members = view.members(group);
    let sets = BTreeSet::from_iter(members.iter().copied().map(Object::owner_name));
    let mut nodes = members.iter().filter_map(|machine| view.node_of(machine));
    members.is_empty() && !declares_capacity || sets.len() > 1 || nodes.any(awaits_gpus)
}
