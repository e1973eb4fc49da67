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

fn tainted_for(time: Duration) -> Shape {
    Shape {
        startup_taint: Some(("example.com/agent-not-ready".into(), time)),
        ..small()
    }
}

#[tokio::test(start_paused = true)]
async fn a_startup_taint_that_no_flag_declares_is_waited_for() {
    let (world, node) = start_with(tainted_for(12 * MINUTE).boot(5 * MINUTE), BRISK).await;
    until_b_boots(&world).await;
    world
        .expect_steady(&[("a", 1), ("b", 1)], 16 * MINUTE)
        .await;
    let words = world.memory().words(SubjectKind::Node, &node).await;
    assert!(words.contains("is still starting"), "{words}");
    world.expect_sizes(&[("a", 0), ("b", 1)], 3 * MINUTE).await;
    assert_eq!(world.memory().resizes(), ["b 0>1", "a 1>0"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_taint_never_lifts_is_given_back_and_not_bought_again() {
    let (world, _) = start_with(tainted_for(999 * HOUR), BRISK).await;
    world.expect_steady(&[("a", 1)], 2 * HOUR).await;
    assert_eq!(world.memory().resizes(), ["b 0>1", "b 1>0"]);
    world.finish().await;
}

/// One node that runs the workload, and whose successors take two minutes to show their devices.
async fn renew(mut world: World, shape: Shape, workload: Workload) {
    world.serve_wishes().await;
    let old = world.add_group(group("a", 1, 1, 3).shape(shape)).await;
    world.run(workload, 1).await;
    world.stage.reshape("a", |x| x.gpu_driver = 2 * MINUTE);
    let policy = manifest::wish(&Kind::SCALING_POLICY, "fresh", json!({"maxNodeAge": "1h"}));
    world.create(policy).await;
    world.start(&[]);
    world.expect_sizes(&[("a", 2)], HOUR + MINUTE).await;
    world.expect_steady(&[("a", 2)], 110 * SECOND).await;
    world.expect_sizes(&[("a", 1)], 2 * MINUTE).await;
    world.expect_running("infer", 1, MINUTE).await;
    assert_ne!(world.hosts("infer"), old);
    assert_eq!(world.memory().resizes(), ["a 1>2", "a 2>1"]);
}

#[tokio::test(start_paused = true)]
async fn a_renewal_waits_for_devices_of_either_kind() {
    let infer = || Workload::new("infer", 1).cpu("100m");
    for workload in [infer().gpus(1), infer()] {
        let world = World::in_memory(Flavor::MachineApi).await;
        renew(world, small().gpus(1), workload).await;
    }
    let world = World::in_memory(Flavor::MachineApi).await;
    world.serve_devices().await;
    let claim = manifest::device_claim(&Kind::DEVICE_TEMPLATE, "one", Some("h100"), 1);
    world.create(claim).await;
    renew(world, small().devices(&["h100"]), infer().claims("one")).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_uses_up_the_budget_while_it_starts_is_waited_for() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let web = Workload::new("web", 2).cpu("500m").ready_time(4 * MINUTE);
    set(&mut world, small().boot(MINUTE), web, 0).await;
    let budget = manifest::budget("web", json!({"maxUnavailable": 1}));
    world.create(budget).await;
    tokio::time::sleep(5 * MINUTE).await;
    briskly(&mut world);
    until_b_boots(&world).await;
    world.scale("web", 3).await;
    world.expect_sizes(&[("a", 0), ("b", 1)], HOUR).await;
    assert_eq!(world.memory().resizes(), ["b 0>1", "a 1>0"]);
    world.finish().await;
}

const WISHES: &[&str] = &[
    "--enable-provisioning-requests",
    "--capacity-quotas-enabled",
    "--capacity-buffer-controller-enabled",
    "--capacity-buffer-pod-injection-enabled",
];

/// A replacement whose Machine of 4 CPUs never joins, and the empty group `c` of 8 CPUs.
async fn stuck_under(limit: &str) -> World {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.serve_wishes().await;
    let lost = Shape {
        outcome: Outcome::NeverJoins,
        ..small()
    };
    set(&mut world, lost, big_pods("web", 1), 1).await;
    world
        .add_group(priced("c", 0, Shape::new(8, 32), "9"))
        .await;
    world.create(big_pods("job", 0).pool("c").template()).await;
    let mut flags = [BRISK, WISHES, &["--consolidate"]].concat();
    if limit == "quota" {
        let spec = json!({"limits": {"resources": {"cpu": 24}}});
        world
            .create(manifest::wish(&Kind::QUOTA, "all", spec))
            .await;
    } else {
        flags.push(limit);
    }
    world.start(&flags);
    until_b_boots(&world).await;
    world
}

#[tokio::test(start_paused = true)]
async fn pods_requests_and_buffers_come_before_a_purchase_under_any_limit() {
    let buffer = json!({"podTemplateRef": {"name": "job"}, "replicas": 1});
    for demand in [
        big_pods("job", 1).pool("c").manifest(),
        manifest::request("job", true, &[("job", 1)]),
        manifest::wish(&Kind::BUFFER, "job", buffer),
    ] {
        for limit in ["--max-nodes-total=2", "--cores-total=0:24", "quota"] {
            println!("{}, {limit}", demand["kind"]);
            let world = stuck_under(limit).await;
            world.create(demand.clone()).await;
            world.expect_sizes(&[("b", 0), ("c", 1)], MINUTE).await;
            world.expect_steady(&[("b", 0), ("c", 1)], 5 * MINUTE).await;
            world.finish().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_purchase_is_kept_if_its_room_would_serve_no_more_pods() {
    for (limit, pool) in [("--cores-total=0:23", "c"), ("--max-nodes-total=2", "b")] {
        let world = stuck_under(limit).await;
        world.create(big_pods("job", 2).pool(pool).manifest()).await;
        world
            .expect_steady(&[("b", 1), ("c", 0)], 10 * MINUTE)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_while_a_request_has_booked_the_new_node() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.serve_wishes().await;
    set(&mut world, small().boot(MINUTE), big_pods("web", 1), 1).await;
    world.create(big_pods("job", 0).pool("b").template()).await;
    world.start(&[BRISK, WISHES, &["--consolidate"]].concat());
    until_b_boots(&world).await;
    world
        .create(manifest::request("job", true, &[("job", 1)]))
        .await;
    world
        .expect_steady(&[("a", 1), ("b", 1)], 10 * MINUTE)
        .await;
    assert_eq!(evictions(&world), 0);
    world.expect_sizes(&[("a", 0), ("b", 1)], 3 * MINUTE).await;
    assert_eq!(world.memory().resizes(), ["b 0>1", "a 1>0"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_booked_node_is_not_given_back_even_for_a_pod() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.serve_wishes().await;
    set(&mut world, small().boot(MINUTE), big_pods("web", 1), 1).await;
    world.add_group(priced("c", 0, small(), "9")).await;
    world.create(big_pods("job", 0).pool("b").template()).await;
    world.start(&[BRISK, WISHES, &["--consolidate", "--max-nodes-total=2"]].concat());
    until_b_boots(&world).await;
    world
        .create(manifest::request("job", true, &[("job", 1)]))
        .await;
    tokio::time::sleep(2 * MINUTE).await;
    world.create(big_pods("late", 1).pool("c").manifest()).await;
    world.expect_steady(&[("b", 1), ("c", 0)], 8 * MINUTE).await;
    world.expect_running("late", 1, 10 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn the_saving_and_the_moved_pods_outlast_a_kill_in_mid_drain() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let web = big_pods("web", 1).stop_time(25 * SECOND);
    let node = set(&mut world, small(), web, 1).await;
    briskly(&mut world);
    while evictions(&world) == 0 {
        tokio::time::sleep(SECOND).await;
    }
    tokio::time::sleep(5 * SECOND).await;
    briskly(&mut world);
    world.expect_sizes(&[("a", 0), ("b", 1)], 5 * MINUTE).await;
    tokio::time::sleep(MINUTE).await;
    let mut entries = world.memory().history().await.entries;
    entries.retain(|x| x.operation().node == node);
    let reasons = Vec::from_iter(
        entries
            .iter()
            .map(|x| x.operation().why.contains("saves 3.00")),
    );
    assert_eq!(reasons, [true, true], "{entries:#?}");
    let words = world.memory().words(SubjectKind::Node, &node).await;
    assert!(
        words.contains("saves 3.00") && words.contains("moved: default/web"),
        "{words}"
    );
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_move_whose_drain_fails_twice_buys_no_third_node() {
    let (world, node) = start_with(small(), BRISK).await;
    world.memory().link().set_faults(Faults {
        refused: 1.0,
        path: "/eviction",
        ..Faults::default()
    });
    world.expect_steady(&[("a", 1)], 2 * HOUR).await;
    assert_eq!(world.memory().resizes(), ["b 0>1", "b 1>0"].repeat(2));
    let words = world.memory().words(SubjectKind::Node, &node).await;
    assert!(words.contains("that was tried, and given up"), "{words}");
}
