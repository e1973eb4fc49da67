//! The three faults that were reported against Cluster Autoscaler on OpenShift.

use plimsoll_sim::{
    Outcome, Shape, View,
    manifest::{Group, cluster_autoscaler, control_plane_node, machine_autoscaler},
};
use serde_json::json;

use super::{STALE_MARK, big_pods, group};
use crate::world::{BRISK, MINUTE, World, on_both_planes};

on_both_planes!(ceiling_holds_while_machines_boot, MachineApi);
on_both_planes!(last_machine_keeps_no_mark, MachineApi);
on_both_planes!(group_above_its_maximum_shrinks, MachineApi);

/// Reported: with `maxNodesTotal: 10`, 3 masters and groups of 1, 2 and 2, each group was raised
/// to 3 while the earlier machines still booted. That made 12 nodes.
async fn ceiling_holds_while_machines_boot(world: &mut World) {
    let groups = [("a", 1), ("b", 2), ("c", 2)];
    for master in ["master-0", "master-1", "master-2"] {
        world.create(control_plane_node(master)).await;
    }
    for (name, replicas) in groups {
        world
            .add_group(Group::new(name, replicas).shape(Shape::new(4, 16)))
            .await;
        world.create(machine_autoscaler(name, 1, 3)).await;
        world
            .run(big_pods(name, replicas).pool(name), replicas)
            .await;
        // However slow the test is, the new machines are still booting when demand rises again.
        world
            .stage
            .reshape(name, |shape| shape.outcome = Outcome::NeverJoins);
    }
    world
        .create(cluster_autoscaler(
            json!({"resourceLimits": {"maxNodesTotal": 10}}),
        ))
        .await;
    world.start_apart(&[]);

    world.scale("a", 3).await;
    world.expect_sizes(&[("a", 3)], MINUTE).await;
    let is_within = |view: View<'_>| view.promised_nodes() <= 10;
    for name in ["b", "c"] {
        world.scale(name, 3).await;
        world
            .holds("at most 10 nodes are promised", MINUTE, is_within)
            .await;
    }
    for (name, _) in groups {
        world
            .stage
            .reshape(name, |shape| shape.outcome = Outcome::Joins);
    }
    world.expect_running("a", 3, MINUTE).await;
    world
        .expect_steady(&[("a", 3), ("b", 2), ("c", 2)], MINUTE)
        .await;
    assert_eq!(world.stage.look(|view| view.nodes().count()), 10);
}

/// Reported: after a scale-down to `minReplicas: 1`, the surviving Machine kept its delete mark,
/// so that the next decrement would take it, busy or not.
async fn last_machine_keeps_no_mark(world: &mut World) {
    world.add_group(group("a", 1, 1, 3)).await;
    world.start(BRISK);
    world.run(big_pods("load", 3), 3).await;
    world.scale("load", 0).await;
    world.expect_sizes(&[("a", 1)], 5 * MINUTE).await;
    let is_clean = |view: View<'_>| view.leftovers().is_empty();
    world
        .until("the survivor is unmarked", MINUTE, is_clean)
        .await;

    // The same end, reached under Cluster Autoscaler.
    let survivor = world.machines("a");
    world.run(big_pods("resident", 1), 1).await;
    world.mark(&survivor[0], STALE_MARK).await;
    // Once the watch has brought this later edit, it has brought the mark.
    let edit = json!({"metadata": {"annotations": {"edited": "later"}}});
    world.patch(&world.machine_path(&survivor[0]), edit).await;
    let is_current = |view: View<'_>| view.members("a")[0].annotation("edited").is_some();
    world
        .until("the stale mark is gone", MINUTE, |view| {
            is_current(view) && is_clean(view)
        })
        .await;

    world.scale("load", 1).await;
    world.expect_running("load", 1, MINUTE).await;
    world.scale("load", 0).await;
    world.expect_sizes(&[("a", 1)], 5 * MINUTE).await;
    assert_eq!(world.machines("a"), survivor);
}

/// Reported: with 15 replicas and `maxReplicas: 1`, the step to 14 was refused for being above 1,
/// so nodes were tainted and untainted forever.
async fn group_above_its_maximum_shrinks(world: &mut World) {
    world
        .add_group(Group::new("a", 15).shape(Shape::new(4, 16)))
        .await;
    world.run(big_pods("load", 3), 3).await;
    let busy = world.hosts("load");
    world.create(machine_autoscaler("a", 1, 1)).await;
    world.start(BRISK);

    world.expect_sizes(&[("a", 3)], 5 * MINUTE).await;
    assert_eq!(world.machines("a"), busy);
    world.expect_steady(&[("a", 3)], MINUTE).await;
    world.scale("load", 1).await;
    world.expect_sizes(&[("a", 1)], 5 * MINUTE).await;
    assert_eq!(world.machines("a"), world.hosts("load"));
}
