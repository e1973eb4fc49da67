//! `--consolidate`, in situations in which users of other autoscalers met faults. The right outcomes
//! are model-labelled.

use std::time::Duration;

use plimsoll_proto::keys::{PRICE_ANNOTATION, REMOVAL_TAINT, SAFE_TO_EVICT};
use plimsoll_proto::v1::{ReasonCode, ReplacementStage, SubjectKind};
use plimsoll_sim::manifest::{self, Group, Workload};
use plimsoll_sim::{Faults, Flavor, Kind, Outcome, Role, Shape, View};
use serde_json::json;

use super::{big_pods, group};
use crate::world::{BRISK, Kill, MINUTE, SECOND, World, kill_after_each_write, on_both_planes};

const HOUR: Duration = Duration::from_secs(3600);

fn priced(name: &str, replicas: usize, shape: Shape, price: &str) -> Group {
    group(name, replicas, 0, 5)
        .shape(shape)
        .annotation(PRICE_ANNOTATION, price)
}

fn small() -> Shape {
    Shape::new(4, 16)
}

/// One node of 16 CPUs at 4 in `a`, which runs the workload, and the empty group `b` at 1.
async fn set(world: &mut World, b: Shape, workload: Workload, pods: usize) -> String {
    let node = world
        .add_group(priced("a", 1, Shape::new(16, 64), "4"))
        .await
        .remove(0);
    world.add_group(priced("b", 0, b, "1")).await;
    world.run(workload, pods).await;
    node
}

async fn start_with(b: Shape, flags: &[&str]) -> (World, String) {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = set(&mut world, b, big_pods("web", 1), 1).await;
    world.start(&[&["--consolidate"], flags].concat());
    (world, node)
}

fn briskly(world: &mut World) {
    world.start(&[BRISK, &["--consolidate"]].concat());
}

fn evictions(world: &World) -> usize {
    world
        .memory()
        .writes()
        .iter()
        .filter(|x| x.is_eviction && !x.object.is_node_agent())
        .count()
}

/// When the autoscaler raised the group.
fn purchases(world: &World, group: &str) -> Vec<Duration> {
    let writes = world.memory().writes();
    let raises = writes.iter().filter(|x| {
        let grows = x
            .before
            .as_ref()
            .is_some_and(|before| before.replicas() < x.object.replicas());
        x.author.role == Role::Autoscaler && x.object.name() == group && grows
    });
    raises.map(|x| x.at).collect()
}

async fn until_b_boots(world: &World) {
    let boots = |view: View<'_>| !view.members("b").is_empty();
    world.until("b has a Machine", HOUR, boots).await;
}

async fn a_dear_node_is_replaced_by_two_cheap_ones(world: &mut World) {
    set(world, small(), big_pods("web", 2), 2).await;
    briskly(world);
    world.expect_sizes(&[("a", 0), ("b", 2)], 5 * MINUTE).await;
    world.expect_running("web", 2, MINUTE).await;
}
on_both_planes!(a_dear_node_is_replaced_by_two_cheap_ones, ClusterApiV1Beta2);

async fn three_nodes_become_one_though_one_drain_may_run(world: &mut World) {
    world.add_group(priced("a", 3, small(), "1")).await;
    world
        .add_group(priced("b", 0, Shape::new(10, 40), "2"))
        .await;
    world.run(big_pods("web", 3), 3).await;
    world
        .create(manifest::budget("web", json!({"maxUnavailable": 1})))
        .await;
    briskly(world);
    world.expect_sizes(&[("a", 0), ("b", 1)], 5 * MINUTE).await;
    world.expect_running("web", 3, MINUTE).await;
}
on_both_planes!(three_nodes_become_one_though_one_drain_may_run, MachineApi);

#[tokio::test(start_paused = true)]
async fn the_saving_shows_before_and_after_and_no_pod_waits() {
    let (world, node) = start_with(small(), &[]).await;
    world.expect_steady(&[("b", 0)], 9 * MINUTE).await;
    let words = world.memory().words(SubjectKind::Node, &node).await;
    assert!(
        words.contains("with 1 of b, which moves 1 pod, would save 3.00 an hour (75%)"),
        "{words}"
    );
    assert_eq!(
        world.memory().status().await.bill.unwrap().given_micros,
        4_000_000
    );

    let runs = |view: View<'_>| {
        view.pending_pods()
            .all(|pod| pod.condition("PodScheduled").is_none())
    };
    world
        .holds("no pod is unschedulable", 10 * MINUTE, runs)
        .await;
    let status = world.memory().status().await;
    assert_eq!(status.bill.unwrap().given_micros, 1_000_000);
    assert_eq!(status.replacements[0].stage(), ReplacementStage::Done);
    assert_eq!(world.memory().resizes(), ["b 0>1", "a 1>0"]);
    let says_why = |x: &plimsoll_sim::Write| {
        x.object["message"]
            .as_str()
            .is_some_and(|x| x.contains("saves 3.00 an hour"))
    };
    assert!(
        world.memory().writes().iter().any(says_why),
        "no Event gives the saving"
    );
    assert_eq!(evictions(&world), 1);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn pods_that_are_slow_to_stop_move_one_by_one() {
    for kind in [Kind::DEPLOYMENT, Kind::STATEFUL_SET] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let slow = big_pods("web", 2)
            .stop_time(8 * MINUTE)
            .spec(json!({"terminationGracePeriodSeconds": 600}));
        set(&mut world, small(), slow.kind(kind), 2).await;
        briskly(&mut world);
        world.expect_sizes(&[("a", 0), ("b", 2)], 18 * MINUTE).await;
        assert_eq!((evictions(&world), world.memory().resizes().len()), (2, 2));
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn like_is_not_replaced_with_like() {
    let mut less_memory = small();
    less_memory
        .capacity
        .entry("memory".into())
        .and_modify(|x| *x = *x / 100_000 * 99_000);
    let alike = [priced("a", 1, small(), "1"), priced("b", 0, small(), "1")];
    let estimated = [group("a", 1, 0, 5), group("b", 0, 0, 5).shape(less_memory)];
    for groups in [alike, estimated] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        for group in groups {
            world.add_group(group).await;
        }
        world.run(Workload::new("web", 1).cpu("1"), 1).await;
        briskly(&mut world);
        world.expect_steady(&[("a", 1), ("b", 0)], HOUR).await;
        assert_eq!(world.memory().deeds(), [""; 0]);
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn pods_do_not_move_for_cents() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = world
        .add_group(priced("a", 1, small(), "1.00"))
        .await
        .remove(0);
    world.add_group(priced("b", 0, small(), "0.98")).await;
    world.run(Workload::new("web", 20).cpu("150m"), 20).await;
    briskly(&mut world);
    world.expect_steady(&[("a", 1), ("b", 0)], HOUR).await;
    let words = world.memory().words(SubjectKind::Node, &node).await;
    assert!(
        words.contains("0.02 an hour (2%), but the least that would do is 0.05 (5%)"),
        "{words}"
    );

    world
        .patch_group(
            "b",
            json!({"metadata": {"annotations": {PRICE_ANNOTATION: "0.94"}}}),
        )
        .await;
    world.expect_sizes(&[("a", 0), ("b", 1)], 5 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_passing_dip_buys_nothing() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    set(&mut world, small(), big_pods("web", 5), 5).await;
    world.start(&["--consolidate"]);
    for _ in 0..8 {
        world.scale("web", 1).await;
        world.expect_steady(&[("b", 0)], 2 * MINUTE).await;
        world.scale("web", 5).await;
        world.expect_steady(&[("b", 0)], MINUTE).await;
    }
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_never_serves_is_given_back_and_evicts_nothing() {
    let (mut lost, mut stuck) = (small(), small());
    lost.outcome = Outcome::NeverJoins;
    stuck.startup_taint = Some((
        "startup-taint.cluster-autoscaler.kubernetes.io/x".into(),
        99 * HOUR,
    ));
    for shape in [lost, stuck] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let node = set(&mut world, shape, big_pods("web", 1), 1).await;
        world
            .add_group(priced("idle", 1, Shape::new(2, 8), "1"))
            .await;
        world
            .run(Workload::new("job", 1).cpu("1").pool("idle"), 1)
            .await;
        world.start(&["--consolidate", "--scale-down-delay-after-add=1s"]);
        until_b_boots(&world).await;
        world.scale("job", 0).await;
        world
            .expect_sizes(&[("idle", 0), ("b", 1)], 12 * MINUTE)
            .await;
        world.expect_sizes(&[("a", 1), ("b", 0)], 6 * MINUTE).await;
        let reasons = world.memory().reasons(SubjectKind::Node, &node).await;
        assert_eq!(
            (evictions(&world), reasons),
            (0, vec![ReasonCode::GroupBackedOff])
        );
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_sold_out_group_is_tried_less_and_less_often_and_is_returned_to() {
    let mut sold_out = small();
    sold_out.outcome = Outcome::OutOfQuota;
    let (mut world, _) = start_with(
        sold_out,
        &[
            "--scale-down-unneeded-time=1s",
            "--scale-down-delay-after-add=1s",
        ],
    )
    .await;
    world
        .add_group(priced("c", 0, Shape::new(16, 64), "4"))
        .await;
    world.expect_steady(&[("a", 1), ("c", 0)], HOUR).await;
    let gaps = Vec::from_iter(purchases(&world, "b").windows(2).map(|x| x[1] - x[0]));
    assert!(
        gaps.len() > 1 && gaps.is_sorted() && gaps[0] >= 5 * MINUTE,
        "{gaps:?}"
    );
    assert_eq!(evictions(&world), 0);

    world
        .stage
        .reshape("b", |shape| shape.outcome = Outcome::Joins);
    world.expect_sizes(&[("a", 0), ("b", 1)], HOUR).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_reclaimed_node_gets_no_pods_and_its_group_is_tried_again_later() {
    let (world, _) = start_with(small(), BRISK).await;
    world
        .until("b has a node", HOUR, |view| view.nodes().count() == 2)
        .await;
    world.stage.reclaim(&world.machines("b")[0]).await.unwrap();
    world.expect_sizes(&[("a", 1), ("b", 0)], MINUTE).await;
    world.expect_steady(&[("b", 0)], 4 * MINUTE).await;
    assert_eq!(evictions(&world), 0);
    world.expect_sizes(&[("a", 0), ("b", 1)], 10 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_new_node_that_another_pod_takes_stays_and_nothing_is_evicted_without_room() {
    let (world, _) = start_with(small().boot(MINUTE), BRISK).await;
    until_b_boots(&world).await;
    world
        .create(big_pods("other", 1).pool("b").manifest())
        .await;
    world.expect_running("other", 1, 2 * MINUTE).await;
    let taken = world.hosts("other");
    world.expect_sizes(&[("a", 0), ("b", 2)], 10 * MINUTE).await;
    assert_eq!((evictions(&world), world.hosts("other")), (1, taken));
    let first = world.memory().status().await.replacements.remove(0);
    assert!(first.message.contains("no room"), "{first:?}");
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_came_early_is_not_unneeded() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    set(&mut world, small(), big_pods("web", 2), 2).await;
    world
        .add_group(priced("c", 0, small().boot(5 * MINUTE), "1.5"))
        .await;
    world
        .patch_group(
            "b",
            json!({"metadata": {"annotations": manifest::bounds(Flavor::MachineApi, 0, 1)}}),
        )
        .await;
    briskly(&mut world);
    world
        .expect_sizes(&[("a", 0), ("b", 1), ("c", 1)], 10 * MINUTE)
        .await;
    assert_eq!(world.memory().resizes().len(), 3);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_smaller_than_declared_is_bought_once() {
    let (world, _) = start_with(small().reserve(1100, 0), BRISK).await;
    world.expect_steady(&[("a", 1)], 30 * HOUR).await;
    assert_eq!(world.memory().resizes(), ["b 0>1", "b 1>0"]);
    assert_eq!(evictions(&world), 0);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn old_and_new_both_count_toward_limits_and_bounds() {
    for (flag, minimum, code) in [
        ("--max-nodes-total=1", 0, ReasonCode::NodeLimit),
        ("--cores-total=0:19", 0, ReasonCode::ResourceLimit),
        ("--cores-total=10:99", 0, ReasonCode::ResourceMinimum),
        ("--max-nodes-total=9", 1, ReasonCode::GroupAtMin),
    ] {
        let (world, node) = start_with(small(), &[flag]).await;
        world.patch_group("a", json!({"metadata": {"annotations": manifest::bounds(Flavor::MachineApi, minimum, 5)}})).await;
        world.expect_steady(&[("a", 1), ("b", 0)], HOUR).await;
        assert_eq!(
            world.memory().reasons(SubjectKind::Node, &node).await,
            [code]
        );
        assert_eq!(world.memory().deeds(), [""; 0]);
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_is_blocked_after_the_purchase_gives_it_back() {
    let protected = Workload::new("db", 1)
        .annotation(SAFE_TO_EVICT, "false")
        .manifest();
    for block in [
        manifest::budget("web", json!({"minAvailable": 1})),
        protected,
    ] {
        let (world, _) = start_with(small().boot(MINUTE), &[]).await;
        until_b_boots(&world).await;
        world.create(block).await;
        world.expect_sizes(&[("a", 1), ("b", 0)], 3 * MINUTE).await;
        world.expect_steady(&[("a", 1), ("b", 0)], 3 * HOUR).await;
        assert_eq!(evictions(&world), 0);
        world.finish().await;
    }
}

fn apart(app: Workload) -> Workload {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}});
    app.spec(
        json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
        {"weight": 100, "podAffinityTerm": term}]}}}),
    )
}

#[tokio::test(start_paused = true)]
async fn replicas_that_prefer_to_be_apart_are_not_put_together() {
    let spread = json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "web"}}}]});
    let app = Workload::new("web", 3).cpu("2500m");
    for (app, size) in [
        (apart(app.clone()), 3),
        (app.clone().spec(spread), 3),
        (app, 0),
    ] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        world.add_group(priced("a", 3, small(), "1")).await;
        world
            .add_group(priced("b", 0, Shape::new(8, 32), "1.5"))
            .await;
        world.run(app, 3).await;
        briskly(&mut world);
        tokio::time::sleep(HOUR).await;
        world.expect_sizes(&[("a", size)], SECOND).await;
        assert_eq!(purchases(&world, "b").len(), usize::from(size == 0));
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_that_are_together_already_may_stay_so() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    set(
        &mut world,
        small(),
        apart(Workload::new("web", 3).cpu("1")),
        3,
    )
    .await;
    briskly(&mut world);
    world.expect_sizes(&[("a", 0), ("b", 1)], 5 * MINUTE).await;
    world.expect_steady(&[("a", 0), ("b", 1)], HOUR).await;
    world.finish().await;
}

/// The scheduler prefers the empty node for the smaller pod too.
async fn the_hardest_pod_moves_first(world: &mut World) {
    set(world, small(), big_pods("web", 1), 1).await;
    world.run(Workload::new("a-side", 1).cpu("2"), 1).await;
    world
        .add_group(priced("c", 1, small(), "1").bounds(1, 1))
        .await;
    world
        .run(Workload::new("stays", 1).cpu("2").pool("c"), 1)
        .await;
    briskly(world);
    world.expect_sizes(&[("a", 0), ("b", 1)], 5 * MINUTE).await;
    world.expect_running("web", 1, MINUTE).await;
    world.expect_running("a-side", 1, MINUTE).await;
    assert_eq!(world.hosts("web"), world.machines("b"));
}
on_both_planes!(the_hardest_pod_moves_first, MachineApi);

#[tokio::test(start_paused = true)]
async fn room_that_is_taken_in_mid_drain_stops_it() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = set(&mut world, small(), big_pods("web", 2), 2).await;
    world.start(&["--consolidate"]);
    let is_closed = |view: View<'_>| view.nodes().any(|x| x.has_taint(REMOVAL_TAINT));
    world.until("a node is closed", HOUR, is_closed).await;
    world.run(big_pods("other", 1).pool("b"), 1).await;
    world.expect_sizes(&[("a", 1), ("b", 1)], MINUTE).await;
    assert_eq!((evictions(&world), world.hosts("web")), (0, vec![node; 2]));
    world.expect_sizes(&[("a", 0), ("b", 3)], 25 * HOUR).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_replacement_survives_a_kill_after_each_of_its_writes() {
    for (flavor, loses_journal) in [
        (Flavor::ClusterApiV1Beta2, false),
        (Flavor::MachineApi, true),
    ] {
        let scenario = async |kill: &Kill| replace_with_a_kill(flavor, kill, loses_journal).await;
        kill_after_each_write(8, scenario).await;
    }
}

async fn replace_with_a_kill(flavor: Flavor, kill: &Kill, loses_journal: bool) {
    let mut world = World::in_memory(flavor).await;
    set(&mut world, small().boot(5 * SECOND), big_pods("web", 1), 1).await;
    briskly(&mut world);
    kill.strike(&world, world.expect_sizes(&[("a", 0)], 5 * MINUTE))
        .await;
    if loses_journal {
        world.lose_journal().await;
    }
    briskly(&mut world);
    world.expect_sizes(&[("a", 0), ("b", 1)], 5 * MINUTE).await;
    assert_eq!(world.memory().resizes(), ["b 0>1", "a 1>0"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_purchase_that_was_not_made_claims_no_later_machine() {
    let (world, _) = start_with(small(), &[]).await;
    world.memory().link().set_faults(Faults {
        refused: 1.0,
        path: "/scale",
        ..Faults::default()
    });
    while world.memory().status().await.replacements.is_empty() {
        tokio::time::sleep(SECOND).await;
    }
    world.resize("b", 2).await;
    world.expect_steady(&[("a", 1)], 20 * SECOND).await;
    world.memory().link().set_faults(Faults::default());
    let first = world.memory().status().await.replacements.remove(0);
    assert_eq!(first.stage(), ReplacementStage::GivenUp, "{first:?}");
    assert_eq!(first.purchases, []);
    world.expect_steady(&[("b", 2)], 5 * MINUTE).await;
}
