//! Pods that claim devices through DRA.

use plimsoll_proto::v1::SubjectKind;
use plimsoll_sim::manifest::{self, CAPACITY, DRIVER, Group, Workload};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::json;

use super::group;
use crate::world::{BRISK, MINUTE, SECOND, World, on_both_planes};

fn with_devices(name: &str, sizes: [usize; 3], models: &[&str]) -> Group {
    let mut shape = Shape::new(4, 16).devices(models);
    shape.gpu_driver = 4 * SECOND;
    group(name, sizes[0], sizes[1], sizes[2]).shape(shape)
}

async fn claiming(world: &World, name: &str, replicas: usize, model: Option<&str>) -> Workload {
    world
        .create(manifest::device_claim(
            &Kind::DEVICE_TEMPLATE,
            name,
            model,
            1,
        ))
        .await;
    Workload::new(name, replicas).cpu("100m").claims(name)
}

async fn empty_world() -> World {
    let world = World::in_memory(Flavor::MachineApi).await;
    world.create(manifest::control_plane_node("master")).await;
    world.serve_devices().await;
    world
}

async fn words_on_a_waiting_pod(world: &World) -> String {
    let pod = world
        .stage
        .look(|view| view.pending_pods().next().unwrap().name().to_owned());
    world
        .memory()
        .words(SubjectKind::Pod, &format!("default/{pod}"))
        .await
}

async fn claims_grow_the_group_that_has_their_devices_and_it_shrinks_again(world: &mut World) {
    world.serve_devices().await;
    world
        .add_group(with_devices("old", [1, 1, 5], &["t4", "t4"]))
        .await;
    world
        .add_group(with_devices("new", [1, 1, 5], &["h100", "h100"]))
        .await;
    world
        .run(claiming(world, "train", 5, Some("h100")).await, 2)
        .await;
    world.start(BRISK);
    world.expect_running("train", 5, MINUTE).await;
    world.expect_steady(&[("new", 3), ("old", 1)], MINUTE).await;
    world.scale("train", 2).await;
    world.expect_sizes(&[("new", 1), ("old", 1)], MINUTE).await;
    world.expect_running("train", 2, MINUTE).await;
}
on_both_planes!(
    claims_grow_the_group_that_has_their_devices_and_it_shrinks_again,
    MachineApi
);

#[tokio::test(start_paused = true)]
async fn a_node_whose_slices_are_late_is_bought_once_even_if_other_pods_run_on_it() {
    let mut world = empty_world().await;
    world
        .add_group(with_devices("a", [1, 0, 9], &["h100", "h100"]))
        .await;
    world
        .stage
        .reshape("a", |shape| shape.gpu_driver = 10 * MINUTE);
    world
        .run(claiming(&world, "train", 3, Some("h100")).await, 2)
        .await;
    world.start(BRISK);
    world.run(Workload::new("web", 2).cpu("3"), 2).await;
    world.expect_running("train", 3, 12 * MINUTE).await;
    assert_eq!(world.memory().resizes().len(), 1);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn an_empty_group_grows_from_memory_for_a_selector_that_is_newer_than_its_last_node() {
    let mut world = empty_world().await;
    world
        .add_group(with_devices("old", [1, 0, 5], &["t4"]))
        .await;
    world
        .add_group(with_devices("new", [1, 0, 5], &["h100", "h100"]))
        .await;
    world.start(BRISK);
    world.expect_sizes(&[("new", 0), ("old", 0)], MINUTE).await;
    world.expect_steady(&[("new", 0), ("old", 0)], MINUTE).await;
    world.start(BRISK);
    world
        .run(claiming(&world, "train", 4, Some("h100")).await, 4)
        .await;
    world.expect_steady(&[("new", 2), ("old", 0)], MINUTE).await;
    world.finish().await;
}

fn declaring(group: Group, count: &str) -> Group {
    (group.annotation(&format!("{CAPACITY}/dra-driver"), DRIVER))
        .annotation(&format!("{CAPACITY}/gpu-count"), count)
}

#[tokio::test(start_paused = true)]
async fn an_empty_group_buys_one_node_to_learn_its_devices_and_then_the_rest() {
    let mut world = empty_world().await;
    for name in ["a", "b"] {
        world
            .add_group(declaring(
                with_devices(name, [0, 0, 5], &["h100", "h100"]),
                "2",
            ))
            .await;
    }
    world.start(BRISK);
    world
        .create(claiming(&world, "picky", 5, Some("h100")).await.manifest())
        .await;
    world.expect_sizes(&[("a", 1), ("b", 0)], MINUTE).await;
    world.expect_running("picky", 5, 2 * MINUTE).await;
    assert_eq!(world.machines("a").len() + world.machines("b").len(), 3);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_devices_turn_out_not_to_match_is_tried_once() {
    let mut world = empty_world().await;
    world
        .add_group(declaring(with_devices("a", [0, 0, 5], &["t4"]), "7"))
        .await;
    world.add_group(group("plain", 0, 0, 5)).await;
    world.start(BRISK);
    world
        .create(claiming(&world, "picky", 3, Some("h100")).await.manifest())
        .await;
    world.expect_sizes(&[("a", 1)], MINUTE).await;
    world.expect_sizes(&[("a", 0)], 30 * MINUTE).await;
    world.expect_steady(&[("a", 0), ("plain", 0)], MINUTE).await;
    world.start(BRISK);
    world
        .expect_steady(&[("a", 0), ("plain", 0)], 24 * 60 * MINUTE)
        .await;
    assert_eq!(world.memory().resizes().len(), 2);
    let words = words_on_a_waiting_pod(&world).await;
    assert!(
        words.contains("a new a node has none that match"),
        "{words}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_that_shows_its_devices_before_it_has_started_is_kept_until_it_is_remembered() {
    let mut world = empty_world().await;
    let mut slow = declaring(with_devices("a", [0, 0, 5], &["t4"]), "7");
    slow.shape.startup_taint = Some(("network.example/starting".into(), MINUTE));
    world.add_group(slow).await;
    world.start(BRISK);
    let picky = claiming(&world, "picky", 1, Some("h100")).await;
    world.create(picky.manifest()).await;
    tokio::time::sleep(60 * MINUTE).await;
    assert_eq!(world.memory().resizes().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_group_grows_though_its_only_device_loses_its_attributes_while_in_use() {
    for was_seen_free in [true, false] {
        let mut world = empty_world().await;
        let nodes = world
            .add_group(with_devices("a", [1, 1, 5], &["nic"]))
            .await;
        if was_seen_free {
            world.start(BRISK);
            world.expect_steady(&[("a", 1)], MINUTE).await;
        }
        world
            .run(claiming(&world, "net", 1, Some("nic")).await, 1)
            .await;
        let slice = Kind::SLICE.path("", &format!("{}-{DRIVER}", nodes[0]));
        world
            .patch(&slice, json!({"spec": {"devices": [{"name": "gpu-0"}]}}))
            .await;
        world.start(BRISK);
        world.scale("net", 3).await;
        world.expect_running("net", 3, 2 * MINUTE).await;
        world.expect_steady(&[("a", 3)], MINUTE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn partitions_and_shares_get_as_many_nodes_as_they_need() {
    let memory = |amount: &str| json!({"memory": {"value": amount}});
    let part = |name: &str| json!({"name": name, "consumesCounters": [{"counterSet": "card", "counters": memory("20Gi")}]});
    let shared = json!({"name": "link", "allowMultipleAllocations": true,
        "capacity": {"rate": {"value": "10", "requestPolicy": {"default": "4"}}}});
    for devices in [Vec::from(["a", "b", "c"].map(part)), vec![shared]] {
        let (mut world, mut gpus) = (empty_world().await, with_devices("a", [1, 1, 9], &[]));
        gpus.shape.devices.insert(DRIVER.into(), devices);
        (gpus.shape.counters).insert(
            DRIVER.into(),
            vec![json!({"name": "card", "counters": memory("40Gi")})],
        );
        world.add_group(gpus).await;
        world.start(BRISK);
        world.run(claiming(&world, "train", 7, None).await, 7).await;
        world.expect_steady(&[("a", 4)], MINUTE).await;
        world.scale("train", 2).await;
        world.expect_sizes(&[("a", 1)], 5 * MINUTE).await;
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_pod_is_moved_to_and_no_node_is_bought_for_a_device_that_a_rule_taints() {
    let mut world = empty_world().await;
    world
        .add_group(with_devices("a", [1, 0, 9], &["t4"; 4]))
        .await;
    world.run(claiming(&world, "train", 1, None).await, 1).await;
    let other = world.add_group(with_devices("b", [1, 1, 1], &["t4"])).await;
    let rule = |name, selector| {
        let spec =
            json!({"deviceSelector": selector, "taint": {"key": "worn", "effect": "NoSchedule"}});
        let mut rule = manifest::object(&Kind::DEVICE_RULE, "", name);
        rule["spec"] = spec;
        rule
    };
    let one = world.create(rule("one", json!({"pool": other[0]}))).await;
    let all = rule("all", json!({"driver": DRIVER}));
    world.start(BRISK);
    world.expect_steady(&[("a", 1)], 5 * MINUTE).await;
    let all = world.create(all).await;
    world.scale("train", 2).await;
    world.expect_steady(&[("a", 1)], 5 * MINUTE).await;
    world.scale("train", 1).await;
    for rule in [one, all] {
        world.stage.api.delete(&rule.path()).await.unwrap();
    }
    world.expect_sizes(&[("a", 0)], 5 * MINUTE).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_stays_while_its_selector_fails_on_a_node_that_its_successor_could_take() {
    let mut world = empty_world().await;
    let own = world
        .add_group(with_devices("a", [1, 0, 1], &["t4"; 4]))
        .await;
    world
        .run(claiming(&world, "train", 1, Some("t4")).await, 1)
        .await;
    world.add_group(with_devices("b", [1, 1, 1], &["t4"])).await;
    let mut odd = with_devices("c", [1, 1, 1], &[]);
    odd.shape
        .devices
        .insert(DRIVER.into(), vec![json!({"name": "bare"})]);
    let odd = world.add_group(odd).await;
    world.start(BRISK);
    world.expect_steady(&[("a", 1)], 5 * MINUTE).await;
    let words = world.memory().words(SubjectKind::Node, &own[0]).await;
    assert!(words.contains("fails on a device"), "{words}");
    world.cordon(&odd[0], true).await;
    world.expect_sizes(&[("a", 0)], 5 * MINUTE).await;
}

#[tokio::test(start_paused = true)]
async fn devices_that_only_an_annotation_declares_buy_no_nodes_in_a_loop() {
    let mut world = empty_world().await;
    world.add_group(declaring(group("a", 0, 0, 9), "2")).await;
    world.start(BRISK);
    world
        .create(claiming(&world, "any", 1, None).await.manifest())
        .await;
    tokio::time::sleep(90 * MINUTE).await;
    world.expect_steady(&[("a", 0)], 60 * MINUTE).await;
    assert!(
        world.memory().resizes().len() <= 4,
        "{:?}",
        world.memory().resizes()
    );
}

#[tokio::test(start_paused = true)]
async fn claimable_gpus_count_toward_the_limit_of_their_type() {
    let mut world = empty_world().await;
    let mut gpus = with_devices("a", [1, 1, 9], &["h100", "h100"]);
    gpus.shape = gpus.shape.label("cluster-api/accelerator", "h100");
    world.add_group(gpus).await;
    world.start(&["--gpu-total=h100:0:5"]);
    world.run(claiming(&world, "train", 9, None).await, 4).await;
    world.expect_steady(&[("a", 2)], 5 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_stays_while_its_devices_are_busy_or_cannot_be_had_elsewhere() {
    let mut world = empty_world().await;
    let busy = world
        .add_group(with_devices("a", [1, 0, 1], &["t4", "t4"]))
        .await;
    let lone = world
        .add_group(with_devices("b", [1, 0, 1], &["h100"; 4]))
        .await;
    world
        .run(claiming(&world, "infer", 2, Some("t4")).await, 2)
        .await;
    world
        .run(claiming(&world, "train", 1, Some("h100")).await, 1)
        .await;
    world
        .add_group(with_devices("c", [1, 1, 1], &["t4"; 4]))
        .await;
    world.start(BRISK);
    world.expect_steady(&[("a", 1), ("b", 1)], 5 * MINUTE).await;
    for (node, expected) in [
        (&busy[0], "100% of its devices"),
        (&lone[0], "with its devices, on no other node"),
    ] {
        let words = world.memory().words(SubjectKind::Node, node).await;
        assert!(words.contains(expected), "{words}");
    }
    world.finish().await;
}

async fn pods_that_share_a_claim_move_together(world: &mut World) {
    world.serve_devices().await;
    world
        .add_group(with_devices("a", [1, 0, 1], &["h100", "h100"]))
        .await;
    world
        .create(manifest::device_claim(
            &Kind::DEVICE_CLAIM,
            "shared",
            None,
            1,
        ))
        .await;
    let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]});
    world
        .run(Workload::new("pair", 2).cpu("100m").spec(claims), 2)
        .await;
    let home = world
        .add_group(with_devices("b", [1, 1, 1], &["h100"]))
        .await;
    world.start(BRISK);
    // That takes both down at once, which only their owner may allow.
    world.expect_steady(&[("a", 1)], MINUTE).await;
    let budget = manifest::budget("pair", json!({"maxUnavailable": 2}));
    world.create(budget).await;
    world.expect_sizes(&[("a", 0)], MINUTE).await;
    world.expect_running("pair", 2, MINUTE).await;
    assert!(world.hosts("pair").iter().all(|host| *host == home[0]));
}
on_both_planes!(pods_that_share_a_claim_move_together, MachineApi);

#[tokio::test(start_paused = true)]
async fn a_half_used_device_node_is_replaced_by_a_cheaper_one() {
    let mut world = empty_world().await;
    let priced = |group: Group, price| group.annotation("plimsoll.io/hourly-price", price);
    world
        .add_group(priced(with_devices("large", [1, 0, 5], &["h100"; 8]), "32"))
        .await;
    world
        .add_group(priced(
            declaring(with_devices("small", [0, 0, 5], &["h100"; 2]), "2"),
            "8",
        ))
        .await;
    world.add_group(priced(group("plain", 0, 0, 5), "1")).await;
    world.run(claiming(&world, "train", 3, None).await, 3).await;
    world.start(&[BRISK, &["--consolidate"]].concat());
    world
        .expect_sizes(&[("large", 0), ("plain", 0), ("small", 2)], 5 * MINUTE)
        .await;
    world.expect_running("train", 3, MINUTE).await;
    world.finish().await;
}
