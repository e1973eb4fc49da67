//! Kueue's part, for jobs that need more than room: a disk, one zone, and a new node in mid-job.

use plimsoll_sim::manifest::{self, CONSUMES, Workload, ZONE};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::json;

use super::requests::{SERVING, ask, message, next_verdict};
use super::{big_pods, group};
use crate::world::{BRISK, MINUTE, World, on_both_planes};

const PROVISIONED: &str = "Provisioned: CapacityIsProvisioned";
const TOPOLOGY: &str = "kueue.x-k8s.io/podset-required-topology";

/// Groups that are named for their zones, each with its replicas and its maximum. The first is the cheapest.
async fn zones(world: &mut World, sizes: [(usize, usize); 3]) {
    world.create(manifest::control_plane_node("master")).await;
    world.serve_wishes().await;
    for (index, (zone, (replicas, most))) in ["a", "b", "c"].into_iter().zip(sizes).enumerate() {
        let group =
            group(zone, replicas, replicas, most).shape(Shape::new(4, 16).label(ZONE, zone));
        world
            .add_group(group.annotation("plimsoll.io/hourly-price", &format!("1.{index}")))
            .await;
    }
    world.start(&[BRISK, SERVING, &["--expander=price"]].concat());
}

async fn a_job_gets_its_nodes_beside_its_disk_and_another_when_one_fails(world: &mut World) {
    zones(world, [(0, 4); 3]).await;
    let pods = || big_pods("train", 2).mounts("data");
    world.create(pods().template()).await;
    let request = ask(world, "job", true, &[("train", 2)]).await;
    world.expect_steady(&[("a", 0), ("b", 0)], MINUTE).await;
    for object in manifest::zonal_volume("data", "b") {
        world.create(object).await;
    }
    assert_eq!(next_verdict(world, &request, "").await, PROVISIONED);
    world
        .expect_sizes(&[("a", 0), ("b", 2), ("c", 0)], MINUTE)
        .await;
    world.run(pods().annotation(CONSUMES, "job"), 2).await;
    next_verdict(world, &request, "Provisioned").await;

    let lost = world.machines("b").remove(0);
    world.stage.fail_machine(&lost).await.unwrap();
    let has_moved =
        |view: plimsoll_sim::View| view.hosts("train").iter().filter(|x| **x != lost).count() == 2;
    world
        .until("both pods run again", 30 * MINUTE, has_moved)
        .await;
    world
        .expect_sizes(&[("a", 0), ("b", 2), ("c", 0)], 30 * MINUTE)
        .await;
}
on_both_planes!(
    a_job_gets_its_nodes_beside_its_disk_and_another_when_one_fails,
    MachineApi
);

async fn a_required_topology_is_met_in_the_cheapest_zone_that_holds_all(world: &mut World) {
    zones(world, [(0, 2), (0, 4), (0, 4)]).await;
    world
        .create(big_pods("train", 0).annotation(TOPOLOGY, ZONE).template())
        .await;
    let request = ask(world, "job", true, &[("train", 3)]).await;
    assert_eq!(next_verdict(world, &request, "").await, PROVISIONED);
    world
        .expect_steady(&[("a", 0), ("b", 3), ("c", 0)], MINUTE)
        .await;
}
on_both_planes!(
    a_required_topology_is_met_in_the_cheapest_zone_that_holds_all,
    MachineApi
);

fn near_each_other() -> Workload {
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "train"}}});
    big_pods("train", 0).spec(json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
}

#[tokio::test(start_paused = true)]
async fn pods_that_must_share_a_zone_are_tried_in_each() {
    for (before, after) in [
        ([(0, 2), (0, 2), (0, 4)], [0, 0, 3]),
        ([(2, 2), (0, 4), (0, 4)], [2, 3, 0]),
        ([(2, 2), (0, 4), (1, 4)], [2, 0, 3]),
        ([(1, 4), (0, 4), (3, 4)], [1, 0, 3]),
    ] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        zones(&mut world, before).await;
        world.create(near_each_other().template()).await;
        let request = ask(&world, "job", true, &[("train", 3)]).await;
        assert!(
            next_verdict(&world, &request, "")
                .await
                .starts_with("Provisioned"),
            "{before:?}"
        );
        world
            .expect_steady(
                &[("a", after[0]), ("b", after[1]), ("c", after[2])],
                5 * MINUTE,
            )
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_bought_for_a_gang_that_no_zone_holds() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    zones(&mut world, [(0, 2); 3]).await;
    let set = |name| {
        big_pods(name, 0)
            .annotation(TOPOLOGY, ZONE)
            .annotation("kueue.x-k8s.io/podset-group-name", "all")
    };
    for name in ["leader", "worker"] {
        world.create(set(name).template()).await;
    }
    let request = ask(&world, "job", true, &[("leader", 1), ("worker", 2)]).await;
    world
        .expect_steady(&[("a", 0), ("b", 0), ("c", 0)], 5 * MINUTE)
        .await;
    assert!(message(&world, &request).await.contains("2 of 3 pods"));
}

/// Zone a has most room for the workers, and none for their leader.
#[tokio::test(start_paused = true)]
async fn a_gang_keeps_the_zone_that_holds_all_its_sets() {
    for workers in [2, 3] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        zones(&mut world, [(2, 2), (0, 9), (0, 9)]).await;
        let set = |name| {
            big_pods(name, 0)
                .annotation(TOPOLOGY, ZONE)
                .annotation("kueue.x-k8s.io/podset-group-name", "all")
        };
        let in_b = json!({"nodeSelector": {ZONE: "b"}});
        world.create(set("leader").spec(in_b).template()).await;
        world.create(set("worker").template()).await;
        let request = ask(&world, "job", true, &[("leader", 1), ("worker", workers)]).await;
        assert_eq!(next_verdict(&world, &request, "").await, PROVISIONED);
        let sizes = [("a", 2), ("b", workers + 1), ("c", 0)];
        world.expect_steady(&sizes, 5 * MINUTE).await;
    }
}

/// The guard would refuse the whole increase, and with it the first request's node.
#[tokio::test(start_paused = true)]
async fn a_gang_buys_nothing_past_a_maximum_that_an_earlier_request_has_reached() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    zones(&mut world, [(0, 1), (0, 0), (0, 0)]).await;
    let pods = |name| Workload::new(name, 0).cpu("1500m");
    world.create(pods("one").template()).await;
    world
        .create(pods("train").annotation(TOPOLOGY, ZONE).template())
        .await;
    let first = ask(&world, "first", true, &[("one", 1)]).await;
    let second = ask(&world, "second", true, &[("train", 2)]).await;
    world.expect_sizes(&[("a", 1)], MINUTE).await;
    assert_eq!(next_verdict(&world, &first, "").await, PROVISIONED);
    assert!(message(&world, &second).await.contains("maximum of 1"));
}

#[tokio::test(start_paused = true)]
async fn a_label_that_only_running_jobs_bring_holds_no_request_back() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    zones(&mut world, [(1, 4), (0, 1), (0, 1)]).await;
    world.run(big_pods("running", 1), 1).await;
    let node = Kind::NODE.path("", &world.machines("a")[0]);
    world
        .patch(
            &node,
            json!({"metadata": {"labels": {"example.com/job": "1"}}}),
        )
        .await;
    world
        .create(big_pods("train", 0).pool("a").template())
        .await;
    let (request, start) = (
        ask(&world, "job", true, &[("train", 2)]).await,
        world.stage.clock.elapsed(),
    );
    assert_eq!(next_verdict(&world, &request, "").await, PROVISIONED);
    assert!(world.stage.clock.elapsed() - start < 2 * MINUTE);
}

#[tokio::test(start_paused = true)]
async fn an_ephemeral_volume_keeps_a_request_to_the_zones_of_its_class() {
    let mut world = World::in_memory_with(Flavor::MachineApi, &[Kind::STORAGE_CLASS]).await;
    zones(&mut world, [(0, 4); 3]).await;
    let mut class = manifest::object(&Kind::STORAGE_CLASS, "", "fast");
    class["provisioner"] = "disk.example.com".into();
    class["allowedTopologies"] =
        json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["c"]}]}]);
    world.create(class).await;
    let volume = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}});
    world
        .create(
            big_pods("train", 0)
                .spec(json!({"volumes": [volume]}))
                .template(),
        )
        .await;
    ask(&world, "job", true, &[("train", 1)]).await;
    world.expect_sizes(&[("a", 0), ("c", 1)], MINUTE).await;
}
