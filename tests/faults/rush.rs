//! Demand that comes at the moments when a group's next node is hardest to count.

use std::{collections::BTreeSet, convert::Infallible};

use plimsoll_sim::{Object, Stage, View, manifest::Workload};

use crate::{dice::Dice, states::awaits_gpus, world::World};

/// In some runs, each group gets pods that need new nodes, at its first such moment.
pub async fn at_awkward_moments(mut dice: Dice, world: &World, stage: &Stage) -> Infallible {
    let mut changes = stage.changes();
    let mut groups = Vec::from_iter(world.groups.iter().filter(|_| dice.chance(50)));
    while !groups.is_empty() && changes.changed().await.is_ok() {
        let awkward = stage.look(|view| {
            (groups.iter()).position(|group| is_awkward(view, &group.name, group.declares_capacity))
        });
        if let Some(group) = awkward.map(|place| groups.remove(place)) {
            let rush = Workload::new(&format!("rush-{}", group.name), 3).memory("6Gi");
            let rush = rush.pool(&group.name).manifest();
            stage.api.create(&rush).await.unwrap();
        }
    }
    std::future::pending().await
}

/// It is empty and of unknown size, or rolls out, or has a node whose GPUs do not show yet.
fn is_awkward(view: View<'_>, group: &str, declares_capacity: bool) -> bool {
    let members = view.members(group);
    let sets = BTreeSet::from_iter(members.iter().copied().map(Object::owner_name));
    let mut nodes = members.iter().filter_map(|machine| view.node_of(machine));
    members.is_empty() && !declares_capacity || sets.len() > 1 || nodes.any(awaits_gpus)
}
