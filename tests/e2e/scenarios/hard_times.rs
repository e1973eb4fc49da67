//! The cloud, the API server or the autoscaler's own process keeps failing, and the work gets done.

use plimsoll_sim::{
    Faults, Flavor, Kind, Outcome, Shape,
    manifest::{self, NAMESPACE},
};
use serde_json::json;
use tokio::time::sleep;

use super::{big_pods, group, small_pod};
use crate::world::{MINUTE, SECOND, World};

const SPOT: [&str; 3] = ["spot-a", "spot-b", "spot-c"];

#[tokio::test(start_paused = true)]
async fn each_preferred_group_fails_pods_once_and_is_then_probed_without_them() {
    for outcome in [Outcome::NeverJoins, Outcome::OutOfQuota] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let shape = Shape::new(4, 16).boot(3 * MINUTE);
        for name in SPOT.into_iter().chain(["steady"]) {
            world
                .add_group(group(name, 0, 0, 9).shape(shape.clone()))
                .await;
        }
        for name in SPOT {
            world.stage.reshape(name, |shape| shape.outcome = outcome);
        }
        world.prefer("50: ['.*spot.*']\n10: ['.*']").await;
        world.start(&["--expander=priority"]);
        world.create(big_pods("load", 2).manifest()).await;
        world.expect_running("load", 2, 49 * MINUTE).await;
        let increases = |world: &World| {
            let mut resizes = world.memory().resizes();
            resizes.retain(|resize| resize.contains(" 0>"));
            resizes
        };
        assert_eq!(increases(&world).len(), 4, "{outcome:?}");

        sleep(10 * MINUTE).await;
        for name in SPOT {
            world
                .stage
                .reshape(name, |shape| shape.outcome = Outcome::Joins);
        }
        world.scale("load", 5).await;
        world.expect_running("load", 5, 4 * MINUTE).await;
        assert!(world.memory().resizes().contains(&"steady 2>5".into()));
        let probe = increases(&world).pop().unwrap();
        assert!(
            probe.starts_with("spot") && probe.ends_with("0>1"),
            "{probe}"
        );

        world.scale("load", 8).await;
        world.expect_running("load", 8, 4 * MINUTE).await;
        let last = world.memory().resizes().pop().unwrap();
        assert_eq!(last, probe.replace("0>1", "1>3"));
        world.finish().await;
    }
}

fn bar_writes(world: &World, code: u16, path: &'static str, spared: &'static str) {
    let barred_writes = Some((code, spared));
    world.memory().link().set_faults(Faults {
        barred_writes,
        path,
        ..Faults::default()
    });
}

async fn snug_and_roomy() -> World {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("snug", 0, 0, 5)).await;
    world
        .add_group(group("roomy", 0, 0, 5).shape(Shape::new(16, 64)))
        .await;
    world.start(&[]);
    sleep(10 * SECOND).await;
    world
}

#[tokio::test(start_paused = true)]
async fn an_api_server_that_takes_no_writes_counts_against_no_group() {
    for (code, path) in [
        (429, ""),
        (503, ""),
        (403, "/configmaps"),
        (429, "/machinesets"),
    ] {
        let world = snug_and_roomy().await;
        bar_writes(&world, code, path, "/leases");
        world.create(big_pods("load", 1).manifest()).await;
        sleep(90 * SECOND).await;
        world.memory().link().set_faults(Faults::default());
        world.expect_running("load", 1, 15 * SECOND).await;
        assert_eq!(world.memory().resizes(), ["snug 0>1"], "{code} {path}");
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_resizes_alone_fail_gives_way_to_another() {
    for code in [403, 500] {
        let world = snug_and_roomy().await;
        bar_writes(&world, code, "/snug/scale", "/leases");
        world.create(big_pods("load", 1).manifest()).await;
        world.expect_running("load", 1, MINUTE).await;
        assert_eq!(world.memory().resizes(), ["roomy 0>1"]);
        world.finish().await;
    }
}

/// Admission validates the whole group on every change but one of its size.
#[tokio::test(start_paused = true)]
async fn a_group_that_refuses_its_fence_is_fenced_by_time() {
    let mut world = snug_and_roomy().await;
    let journal = Kind::CONFIG_MAP.path(NAMESPACE, "plimsoll-journal");
    world.stage.api.delete(&journal).await.unwrap();
    world.start(&[]);
    bar_writes(&world, 403, "/machinesets/snug", "/scale");
    world
        .create(big_pods("load", 1).pool("snug").manifest())
        .await;
    world.expect_steady(&[("snug", 0)], 70 * SECOND).await;
    world.expect_running("load", 1, MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn taking_the_lease_from_another_autoscaler_fences_nothing() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 1, 1, 5)).await;
    let mut lease = manifest::object(&Kind::LEASE, NAMESPACE, "cluster-autoscaler");
    lease["spec"] = json!({"holderIdentity": "another", "leaseDurationSeconds": 15});
    world.create(lease).await;
    world.start(&[]);
    sleep(MINUTE).await;
    assert!(world.memory().status().await.leading);
    assert_eq!(world.memory().deeds(), [""; 0]);
    world.finish().await;
}

/// No life is as long as the unneeded time, nor as the wait after the taint with the drain.
#[tokio::test(start_paused = true)]
async fn a_crash_loop_still_removes_an_idle_node() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    world.run_on(&nodes[0], big_pods("db", 1)).await;
    world
        .run_on(&nodes[1], small_pod("web").stop_time(20 * SECOND))
        .await;
    for _ in 0..25 {
        world.start(&["--leader-elect=false", "--scale-down-unneeded-time=30s"]);
        sleep(4 * SECOND).await;
    }
    assert_eq!(world.machines("a"), nodes[..1]);
    let closings = (world.memory().writes().into_iter())
        .filter(|x| x.object.is_cordoned() && x.before.as_ref().is_some_and(|x| !x.is_cordoned()));
    assert_eq!(closings.filter(|x| x.at > 20 * SECOND).count(), 1);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_inherited_removal_is_undone_if_a_pod_has_come_that_needs_the_node() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    world.run_on(&nodes[0], big_pods("db", 1)).await;
    let flags = ["--leader-elect=false", "--scale-down-unneeded-time=30s"];
    world.start(&flags);
    world
        .until("a node is closed", MINUTE, |view| {
            !view.leftovers().is_empty()
        })
        .await;
    world.memory().link().kill();
    world.create(big_pods("load", 1).manifest()).await;
    sleep(5 * SECOND).await;
    world.start(&flags);
    world.expect_running("load", 1, 5 * SECOND).await;
    assert_eq!(world.memory().resizes(), [""; 0]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_groups_machine_counts_before_the_watch_has_shown_it() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let slow = Shape::new(4, 16).boot(10 * MINUTE);
    world.add_group(group("a", 0, 0, 5).shape(slow)).await;
    world.add_group(group("b", 0, 0, 5)).await;
    world.start(&["--max-nodes-total=1"]);
    sleep(10 * SECOND).await;
    let watch_lag = vec![("Machine", MINUTE)];
    world.memory().link().set_faults(Faults {
        watch_lag,
        ..Faults::default()
    });
    world
        .create(big_pods("first", 1).pool("a").manifest())
        .await;
    world.expect_sizes(&[("a", 1)], 5 * SECOND).await;
    let path = world.stage.look(|view| view.group("a").unwrap().path());
    // As the garbage collector does for `--cascade=orphan`.
    let orphan = json!({"metadata": {"ownerReferences": null}});
    let machine = world.machine_path(&world.machines("a")[0]);
    world.patch(&machine, orphan).await;
    world.stage.api.delete(&path).await.unwrap();
    world
        .create(big_pods("second", 1).pool("b").manifest())
        .await;
    world.expect_steady(&[("b", 0)], 3 * MINUTE).await;
    assert_eq!(world.stage.look(|view| view.all_machines().count()), 1);
}
