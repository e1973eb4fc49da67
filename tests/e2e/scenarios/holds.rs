//! What holds new work back, a pause or the limits of a deleted ClusterAutoscaler, is not lost by accident.

use plimsoll_proto::v1::{SetPausedRequest, SubjectKind};
use plimsoll_sim::manifest::{self, NAMESPACE, cluster_autoscaler};
use plimsoll_sim::{Flavor, Kind};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{big_pods, group};
use crate::world::{BRISK, MINUTE, SECOND, World};

const ELECTIONS: [&str; 2] = ["--leader-elect=true", "--leader-elect=false"];

#[derive(Clone, Copy, Debug)]
enum Damage {
    Deleted,
    Corrupt,
}

async fn damage(world: &World, name: &str, damage: Damage) {
    let path = Kind::CONFIG_MAP.path(NAMESPACE, name);
    match damage {
        Damage::Deleted => world.stage.api.delete(&path).await.unwrap(),
        Damage::Corrupt => {
            let junk = json!({"data": {"journal": "{{", "holds": "{{"}});
            world.patch(&path, junk).await;
        }
    }
}

async fn restart(world: &mut World, flags: &[&str]) {
    world.start(flags);
    sleep(MINUTE).await;
    assert!(world.memory().status().await.leading);
}

async fn set_pause(world: &World, request: SetPausedRequest) {
    world.memory().set_paused(request).await;
}

async fn resume(world: &World) {
    set_pause(world, SetPausedRequest::default()).await;
}

fn whole_pause() -> SetPausedRequest {
    SetPausedRequest {
        paused: true,
        reason: "an incident".into(),
        ..Default::default()
    }
}

async fn delete_settings(world: &World) {
    let path = Kind::CLUSTER_AUTOSCALER.path("", "default");
    world.stage.api.delete(&path).await.unwrap();
}

fn ceiling(nodes: i32) -> Value {
    cluster_autoscaler(json!({"resourceLimits": {"maxNodesTotal": nodes}}))
}

/// The group `a` of one node, and pods that want five.
async fn in_need() -> World {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 1, 1, 9)).await;
    world.run(big_pods("load", 5), 1).await;
    world
}

/// A ClusterAutoscaler has stopped the group at three nodes.
async fn at_the_ceiling(flags: &[&str]) -> World {
    let mut world = in_need().await;
    world.create(ceiling(3)).await;
    world.start(flags);
    world.expect_running("load", 3, MINUTE).await;
    world
}

async fn require_held(world: &World, size: usize) {
    world.expect_steady(&[("a", size)], 3 * MINUTE).await;
    let status = world.memory().status().await;
    for words in ["ClusterAutoscaler/default", "plimsoll resume"] {
        assert!(status.waiting_for.contains(words), "{status:?}");
    }
    let mut problems = status.problems.iter();
    assert!(problems.any(|x| x.id == "ClusterAutoscaler/default"));
}

#[tokio::test(start_paused = true)]
async fn deleted_settings_hold_new_work_until_a_resume() {
    let mut world = at_the_ceiling(&[]).await;
    delete_settings(&world).await;
    require_held(&world, 3).await;
    let waiting_for = world.memory().status().await.waiting_for;
    assert!(waiting_for.contains("nodes at most 3"), "{waiting_for}");
    let question = plimsoll_proto::v1::ExplainRequest {
        kind: SubjectKind::Group.into(),
        subject: "a".into(),
        ..Default::default()
    };
    let answer = world.memory().actuator().explain(question).await.unwrap();
    assert_eq!(answer.into_inner().waiting_for, waiting_for);

    resume(&world).await;
    world.expect_running("load", 5, MINUTE).await;
    damage(&world, "plimsoll-journal", Damage::Deleted).await;
    restart(&mut world, &[]).await;
    assert_eq!(world.memory().status().await.waiting_for, "");
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn new_settings_end_the_hold() {
    let world = at_the_ceiling(&[]).await;
    delete_settings(&world).await;
    require_held(&world, 3).await;
    world.create(ceiling(4)).await;
    world.expect_running("load", 4, MINUTE).await;
    assert_eq!(world.memory().status().await.problems, []);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn settings_that_are_deleted_while_nothing_runs_hold_too() {
    for election in ELECTIONS {
        for loss in [None, Some(Damage::Deleted), Some(Damage::Corrupt)] {
            let mut world = at_the_ceiling(&[election]).await;
            world.memory().link().kill();
            delete_settings(&world).await;
            for _ in 0..2 {
                if let Some(loss) = loss {
                    damage(&world, "plimsoll-journal", loss).await;
                }
                restart(&mut world, &[election]).await;
                require_held(&world, 3).await;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn settings_that_turn_invalid_before_they_go_hold_too() {
    let world = at_the_ceiling(&[]).await;
    let misspelt = json!({"spec": {"resourceLimits": {"maxNodesTotal": null, "maxNodes": 3}}});
    let path = Kind::CLUSTER_AUTOSCALER.path("", "default");
    world.patch(&path, misspelt).await;
    sleep(10 * SECOND).await;
    resume(&world).await;
    delete_settings(&world).await;
    require_held(&world, 3).await;
}

#[tokio::test(start_paused = true)]
async fn minimums_and_scale_down_being_off_are_limits_too() {
    for spec in [
        json!({"scaleDown": {"enabled": false}}),
        json!({"resourceLimits": {"cores": {"min": 12, "max": 320_000}}}),
        json!({"resourceLimits": {"memory": {"min": 48, "max": 6_400_000}}}),
    ] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        world.add_group(group("a", 3, 1, 9)).await;
        world.create(cluster_autoscaler(spec)).await;
        restart(&mut world, BRISK).await;
        delete_settings(&world).await;
        require_held(&world, 3).await;
        let node = world.machines("a").remove(0);
        let words = world.memory().words(SubjectKind::Node, &node).await;
        assert!(words.contains("it was deleted"), "{words}");
        resume(&world).await;
        world.expect_sizes(&[("a", 1)], MINUTE).await;
        world.finish().await;
    }
}

/// Cluster Autoscaler has the Lease until the ClusterAutoscaler is gone, so Plimsoll has stored nothing.
async fn migrate(flags: &[&str]) -> World {
    let mut world = in_need().await;
    world.create(ceiling(3)).await;
    let mut lease = manifest::object(&Kind::LEASE, NAMESPACE, "cluster-autoscaler");
    lease["spec"] = json!({"holderIdentity": "another", "leaseDurationSeconds": 137});
    world.create(lease).await;
    world.start(flags);
    sleep(10 * SECOND).await;
    delete_settings(&world).await;
    sleep(3 * MINUTE).await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_migration_goes_on_by_itself_only_if_it_carries_the_limits_over() {
    require_held(&migrate(&[]).await, 1).await;

    let mut world = migrate(&["--max-nodes-total=3"]).await;
    world.expect_running("load", 3, MINUTE).await;
    // From here on the flags are the operator's to change.
    world.start(&["--max-nodes-total=4"]);
    world.expect_running("load", 4, 2 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlasts_a_lost_journal() {
    for election in ELECTIONS {
        for loss in [Damage::Deleted, Damage::Corrupt] {
            let mut world = World::in_memory(Flavor::MachineApi).await;
            world.add_group(group("a", 1, 1, 9)).await;
            restart(&mut world, &[election]).await;
            set_pause(&world, whole_pause()).await;
            world.memory().link().kill();
            damage(&world, "plimsoll-journal", loss).await;
            world.run(big_pods("load", 2), 1).await;
            restart(&mut world, &[election]).await;
            damage(&world, "plimsoll-journal", loss).await;
            world.expect_steady(&[("a", 1)], 3 * MINUTE).await;
            let pause = world.memory().status().await.pause;
            assert_eq!(pause.unwrap().reason, "an incident");

            resume(&world).await;
            world.memory().link().kill();
            damage(&world, "plimsoll-journal", loss).await;
            restart(&mut world, &[election]).await;
            world.expect_running("load", 2, MINUTE).await;
            world.finish().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_outlasts_its_journal_keeps_its_terms() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 2, 1, 9)).await;
    restart(&mut world, &[]).await;
    let request = SetPausedRequest {
        removals_only: true,
        duration_ms: 600_000,
        ..whole_pause()
    };
    set_pause(&world, request).await;
    let pause = world.memory().status().await.pause;
    damage(&world, "plimsoll-journal", Damage::Deleted).await;
    restart(&mut world, BRISK).await;
    assert_eq!(world.memory().status().await.pause, pause);
    world.expect_steady(&[("a", 2)], 8 * MINUTE).await;
    world.expect_sizes(&[("a", 1)], 2 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn holds_that_cannot_be_read_at_all_are_taken_for_a_pause() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    restart(&mut world, &[]).await;
    set_pause(&world, whole_pause()).await;
    world.memory().link().kill();
    for name in ["plimsoll-journal", "plimsoll-holds"] {
        damage(&world, name, Damage::Corrupt).await;
    }
    restart(&mut world, &[]).await;
    assert!(world.memory().status().await.paused);
}
