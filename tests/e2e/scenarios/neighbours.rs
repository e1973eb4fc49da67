//! Other controllers and people act on the same groups, and select, mark and replace their Machines.

use std::{convert::Infallible, time::Duration};

use plimsoll_proto::{keys, v1::SubjectKind};
use plimsoll_sim::{
    Faults, Flavor, Kind, Outcome, Shape,
    manifest::{self, NAMESPACE, Workload},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{big_pods, group, idle, small_pod};
use crate::world::{BRISK, MINUTE, SECOND, World};

const CAPI: Flavor = Flavor::ClusterApiV1Beta2;

async fn beside(neighbour: impl Future<Output = Infallible>, scenario: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = scenario => {}
        never = neighbour => match never {},
    }
}

/// The expander prefers `snug`.
async fn snug_and_roomy(flavor: Flavor) -> World {
    let mut world = World::in_memory(flavor).await;
    world.add_group(group("snug", 0, 0, 5)).await;
    world
        .add_group(group("roomy", 0, 0, 5).shape(Shape::new(16, 64)))
        .await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_health_check_does_not_hide_a_group_that_gives_no_nodes() {
    for flavor in Flavor::ALL {
        let mut world = snug_and_roomy(flavor).await;
        world
            .stage
            .reshape("snug", |shape| shape.outcome = Outcome::NeverJoins);
        world.start(&[]);
        world.create(big_pods("load", 2).manifest()).await;
        beside(world.stage.check_health("snug", 4 * MINUTE), async {
            world.expect_running("load", 2, 16 * MINUTE).await;
            world
                .expect_sizes(&[("snug", 0), ("roomy", 1)], MINUTE)
                .await;
        })
        .await;
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_went_with_its_replica_hands_on_no_wait() {
    let mut world = World::in_memory(CAPI).await;
    let slow = Shape::new(4, 16).boot(10 * MINUTE);
    world.add_group(group("a", 0, 0, 5).shape(slow)).await;
    world.start(&[]);
    for replicas in [1, 0] {
        world.resize("a", replicas).await;
        sleep(9 * MINUTE).await;
    }
    world.create(big_pods("load", 1).manifest()).await;
    world.expect_running("load", 1, 11 * MINUTE).await;
    assert_eq!(world.memory().resizes(), ["a 0>1"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn nor_does_one_that_went_with_a_replica_that_was_put_back() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let slow = Shape::new(4, 16).boot(10 * MINUTE);
    world.add_group(group("a", 0, 0, 5).shape(slow)).await;
    world.start(&[]);
    world.resize("a", 1).await;
    sleep(9 * MINUTE).await;
    world.memory().controllers().set_faults(Faults {
        watch_lag: vec![("MachineSet", 3 * SECOND)],
        ..Faults::default()
    });
    for replicas in [0, 1] {
        let path = Flavor::MachineApi.machine_set().path(NAMESPACE, "a");
        world
            .patch(&path, json!({"spec": {"replicas": replicas}}))
            .await;
        sleep(SECOND).await;
    }
    sleep(11 * MINUTE).await;
    assert_eq!(world.machines("a"), ["a-002"]);
    assert_eq!(world.memory().resizes(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_increases_are_put_back_gives_way_to_another() {
    let mut world = snug_and_roomy(CAPI).await;
    world.start(&[]);
    world.create(big_pods("load", 1).manifest()).await;
    beside(world.stage.hold_size("snug", 0, SECOND / 2), async {
        world.expect_running("load", 1, MINUTE).await;
    })
    .await;
    assert_eq!(world.memory().resizes(), ["snug 0>1", "roomy 0>1"]);
    let id = format!("MachineDeployment/{NAMESPACE}/snug");
    let words = world.memory().words(SubjectKind::Group, &id).await;
    assert!(words.contains("something else writes its size"), "{words}");
    world.finish().await;
}

/// The size is put back before, while and after the decrement travels down to the Machine.
#[tokio::test(start_paused = true)]
async fn a_decrement_that_is_put_back_takes_no_busy_machine_and_is_not_repeated() {
    for delay in [0, 300, 1500, 3500, 8000].map(Duration::from_millis) {
        let mut world = World::in_memory(CAPI).await;
        let nodes = world.add_group(group("a", 2, 1, 5)).await;
        world.run_on(&nodes[0], big_pods("db", 1)).await;
        let watch_lag = vec![
            ("MachineDeployment", 3 * SECOND),
            ("MachineSet", 3 * SECOND),
        ];
        let late = Faults {
            watch_lag,
            ..Faults::default()
        };
        world.memory().controllers().set_faults(late);
        world.start(BRISK);
        beside(world.stage.hold_size("a", 2, delay), sleep(4 * MINUTE)).await;
        assert_eq!(world.memory().resizes(), ["a 2>1"], "{delay:?}");
        let spare = idle(&world.machines("a"), &nodes[..1]).remove(0);
        let words = world.memory().words(SubjectKind::Node, &spare).await;
        assert!(words.contains("something else writes its size"), "{words}");
        world.expect_sizes(&[("a", 1)], 2 * MINUTE).await;
        assert_eq!(world.machines("a"), nodes[..1]);
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn groups_that_select_each_others_machines_shrink_by_their_own() {
    for flavor in Flavor::ALL {
        let mut world = World::in_memory(flavor).await;
        world.add_group(group("a", 3, 1, 5).wide_selector()).await;
        world.add_group(group("b", 2, 2, 5).wide_selector()).await;
        world.run(big_pods("db", 1).pool("a"), 1).await;
        world.start(BRISK);
        world.expect_sizes(&[("a", 1), ("b", 2)], MINUTE).await;
        assert_eq!(world.machines("a"), world.hosts("db"));
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_its_set_no_longer_selects_is_left_alone() {
    for flavor in Flavor::ALL {
        let mut world = World::in_memory(flavor).await;
        let nodes = world.add_group(group("a", 3, 1, 5)).await;
        let quarantine = json!({"metadata": {"labels": {"group": "quarantine"}}});
        world
            .patch(&world.machine_path(&nodes[0]), quarantine)
            .await;
        world.start(BRISK);
        world.expect_sizes(&[("a", 1)], 2 * MINUTE).await;
        let deeds = world.memory().deeds().join("\n");
        assert!(!deeds.contains(&nodes[0]), "{deeds}");
        assert_eq!(world.finish().await.nodes, 2);
    }
}

/// Only one node is drained at a time, and the minimum may let only one go.
#[tokio::test(start_paused = true)]
async fn machines_that_a_person_has_marked_do_not_block_each_other() {
    for min in [1, 2] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let nodes = world.add_group(group("a", 3, min, 5)).await;
        world.run_on(&nodes[2], big_pods("db", 1)).await;
        for (app, node) in ["x", "y"].into_iter().zip(&nodes) {
            world
                .run_on(node, small_pod(app).stop_time(25 * SECOND))
                .await;
            world.mark(node, "true").await;
        }
        world.start(BRISK);
        world.expect_sizes(&[("a", min)], 3 * MINUTE).await;
        let marked = idle(&world.machines("a"), &nodes[2..]);
        assert_eq!(marked.len(), min - 1);
        let marks = marked.iter().map(|name| format!("delete mark on {name}"));
        world.finish_with(&Vec::from_iter(marks)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn more_marked_machines_than_may_go_at_once_are_left_alone() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 0, 5)).await;
    for node in &nodes {
        world.mark(node, "true").await;
    }
    world.start(&[BRISK, &["--max-scale-down-parallelism=1"]].concat());
    world.expect_steady(&[("a", 2)], 10 * MINUTE).await;
    assert_eq!(world.memory().deeds(), [""; 0]);
    world.start(BRISK);
    world.expect_sizes(&[("a", 0)], MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_machine_is_kept_by_its_pods_while_its_node_is_ready() {
    let mut world = World::in_memory(Flavor::ClusterApiV1Beta1).await;
    let nodes = world.add_group(group("a", 1, 0, 5)).await;
    world
        .run(small_pod("db").annotation(keys::SAFE_TO_EVICT, "false"), 1)
        .await;
    let failed = json!({"status": {"phase": "Failed", "failureMessage": "a passing error"}});
    world
        .patch(&(world.machine_path(&nodes[0]) + "/status"), failed)
        .await;
    world.start(BRISK);
    world.expect_steady(&[("a", 1)], 30 * MINUTE).await;
    assert_eq!(world.memory().deeds(), [""; 0]);
    world.stage.set_node_ready(&nodes[0], false).await.unwrap();
    let has_moved = |hosts: Vec<String>| hosts.len() == 1 && hosts != nodes;
    world
        .until("the pod has moved", MINUTE, |view| {
            has_moved(view.hosts("db"))
        })
        .await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_dies_in_a_machine_config_update_goes_once_it_is_dead() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    world.run_on(&nodes[0], big_pods("db", 1)).await;
    let working = json!({"spec": {"unschedulable": true},
        "metadata": {"annotations": {"machineconfiguration.openshift.io/state": "Working"}}});
    world.patch(&Kind::NODE.path("", &nodes[1]), working).await;
    world.stage.set_node_ready(&nodes[1], false).await.unwrap();
    world.start(BRISK);
    world.expect_steady(&[("a", 2)], 19 * MINUTE).await;
    world.expect_sizes(&[("a", 1)], 2 * MINUTE).await;
    assert_eq!(world.machines("a"), nodes[..1]);
    world.finish().await;
}

/// A decrement takes the old, busy Machine, so that is the one to be emptied.
#[tokio::test(start_paused = true)]
async fn under_on_delete_the_oldest_machine_makes_way() {
    let mut world = World::in_memory(CAPI).await;
    let on_delete = json!({"spec": {"rollout": {"strategy": {"type": "OnDelete"}}}});
    let old = world.add_group(group("a", 1, 1, 5).with(on_delete)).await;
    world.run(big_pods("db", 1), 1).await;
    let first = world
        .stage
        .look(|view| view.sets().next().unwrap().to_value());
    let mut second = manifest::object(&CAPI.machine_set(), NAMESPACE, "a-r2");
    second["metadata"]["ownerReferences"] = first["metadata"]["ownerReferences"].clone();
    second["metadata"]["annotations"] =
        json!({"machinedeployment.clusters.x-k8s.io/revision": "2"});
    second["spec"] = first["spec"].clone();
    second["spec"]["replicas"] = 0.into();
    world.create(second).await;
    world.start(BRISK);
    world.run(big_pods("load", 1), 1).await;
    let new = world.hosts("load");
    world.expect_steady(&[("a", 2)], MINUTE).await;
    world.scale("load", 0).await;
    world.expect_sizes(&[("a", 1)], MINUTE).await;
    assert_eq!((world.machines("a"), world.hosts("db")), (new.clone(), new));
    assert_ne!(world.machines("a"), old);
    world.finish().await;
}

/// The test plays a provider that takes another instance than the marked one.
#[tokio::test(start_paused = true)]
async fn a_pool_that_ignores_a_mark_is_not_shrunk_again() {
    let kind = Kind::of(CAPI.api_version(), "MachinePool");
    let mut world = World::in_memory_with(CAPI, std::slice::from_ref(&kind)).await;
    let mut pool = manifest::object(&kind, NAMESPACE, "pool");
    pool["metadata"]["annotations"] = manifest::bounds(CAPI, 0, 3);
    pool["metadata"]["annotations"]["plimsoll.io/honours-delete-marks"] = json!("true");
    pool["spec"] = json!({"clusterName": "lab", "replicas": 2, "template": {"spec": {}}});
    let pool = world.create(pool).await;
    for name in ["busy", "idle"] {
        let mut machine = manifest::object(&CAPI.machine(), NAMESPACE, name);
        machine["metadata"]["labels"] = json!({"cluster.x-k8s.io/pool-name": "pool"});
        let status = world.create(machine).await.path() + "/status";
        world
            .patch(&status, json!({"status": {"nodeRef": {"name": name}}}))
            .await;
        world.create(manifest::node(name, &Shape::new(4, 16))).await;
    }
    world.run_on("busy", Workload::new("db", 1).cpu("3")).await;
    world.start(BRISK);
    world.expect_mark(MINUTE).await;
    sleep(5 * SECOND).await;
    world.scale("db", 0).await;
    for path in [world.machine_path("busy"), Kind::NODE.path("", "busy")] {
        world.stage.api.delete(&path).await.unwrap();
    }
    sleep(60 * MINUTE).await;
    assert_eq!(world.memory().resizes(), ["pool 2>1"]);
    let words = world.memory().words(SubjectKind::Node, "idle").await;
    assert!(words.contains(keys::IGNORES_MARKS_ANNOTATION), "{words}");

    let forgiven =
        json!({"metadata": {"annotations": {keys::IGNORES_MARKS_ANNOTATION: Value::Null}}});
    world.patch(&pool.path(), forgiven).await;
    world.expect_mark(MINUTE).await;
}
