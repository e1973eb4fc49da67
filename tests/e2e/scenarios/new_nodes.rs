//! New nodes that failed, or were not as Cluster Autoscaler predicted.

use plimsoll_proto::v1::{ReasonCode, SubjectKind};
use plimsoll_sim::{
    Flavor, Kind, Outcome, Shape,
    manifest::{self, Workload},
};
use serde_json::json;

use super::{big_pods, group};
use crate::world::{BRISK, MINUTE, SECOND, World};

/// kubernetes/autoscaler#5417
#[tokio::test(start_paused = true)]
async fn an_exhausted_group_is_abandoned_for_the_next() {
    for (flavor, outcome, within) in [
        (
            Flavor::MachineApi,
            Outcome::NeverJoins,
            15 * MINUTE + 30 * SECOND,
        ),
        (Flavor::MachineApi, Outcome::OutOfQuota, 30 * SECOND),
        (Flavor::ClusterApiV1Beta1, Outcome::OutOfQuota, 30 * SECOND),
        // This version reports no failure.
        (
            Flavor::ClusterApiV1Beta2,
            Outcome::OutOfQuota,
            15 * MINUTE + 30 * SECOND,
        ),
    ] {
        println!("{flavor:?}, {outcome:?}");
        let mut world = World::in_memory(flavor).await;
        world.create(manifest::control_plane_node("master")).await;
        for name in ["spot", "fallback"] {
            world.add_group(group(name, 0, 0, 5)).await;
        }
        world.stage.reshape("spot", |shape| shape.outcome = outcome);
        world.prefer("{10: [fallback], 20: [spot]}").await;
        world.create(big_pods("load", 2).manifest()).await;
        world.start(&["--expander=priority"]);
        world
            .expect_sizes(&[("spot", 0), ("fallback", 2)], within)
            .await;
        assert_eq!(world.memory().resizes()[0], "spot 0>2");
        world.expect_running("load", 2, MINUTE).await;
        let reasons = world.memory().reasons(SubjectKind::Group, "spot").await;
        assert!(reasons.contains(&ReasonCode::GroupBackedOff), "{reasons:?}");
        world.finish().await;
    }
}

/// kubernetes/autoscaler#3845
#[tokio::test(start_paused = true)]
async fn a_zonal_volume_wakes_the_empty_group_in_its_zone() {
    const CSI_ZONE: &str = "topology.ebs.csi.aws.com/zone";
    let in_zone = |zone| Shape::new(4, 16).label("topology.kubernetes.io/zone", zone);
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world
        .add_group(group("a", 1, 1, 3).shape(in_zone("a").label(CSI_ZONE, "a")))
        .await;
    world
        .add_group(group("b", 0, 0, 3).shape(in_zone("b")))
        .await;
    // Only the driver, once it runs on the node, adds its label.
    world
        .stage
        .reshape("b", |shape| *shape = shape.clone().label(CSI_ZONE, "b"));

    let term = json!({"matchExpressions": [{"key": CSI_ZONE, "operator": "In", "values": ["b"]}]});
    let mut volume = manifest::object(&Kind::VOLUME, "", "disk");
    volume["spec"] = json!({
        "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let mut claim = manifest::object(&Kind::CLAIM, "default", "data");
    claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    claim["spec"] = json!({"volumeName": "disk"});
    world.create(volume).await;
    world.create(claim).await;
    world.start(&[]);
    let mount =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    world
        .run(Workload::new("db", 1).cpu("1").spec(mount), 1)
        .await;
    assert_eq!(world.memory().resizes(), ["b 0>1"]);
    world.finish().await;
}

/// kubernetes/autoscaler#6452
#[tokio::test(start_paused = true)]
async fn a_taint_taken_out_of_an_empty_groups_spec_is_forgotten() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.create(manifest::control_plane_node("master")).await;
    let mut tainted = group("a", 1, 0, 3).shape(Shape::new(4, 16).taint("dedicated", "batch"));
    tainted.declares_capacity = true;
    world.add_group(tainted).await;
    // Long enough for the node to count as settled, and be remembered.
    world.start(&["--scale-down-unneeded-time=20m"]);
    world.expect_sizes(&[("a", 0)], 21 * MINUTE).await;
    world
        .create(Workload::new("web", 1).cpu("1").manifest())
        .await;
    world.expect_steady(&[("a", 0)], MINUTE).await;

    world.stage.reshape("a", |shape| shape.taints.clear());
    world
        .patch_group(
            "a",
            json!({"spec": {"template": {"spec": {"taints": null}}}}),
        )
        .await;
    world.expect_running("web", 1, 30 * SECOND).await;
    assert_eq!(world.memory().resizes(), ["a 1>0", "a 0>1"]);
    world.finish().await;
}

/// openshift/cluster-autoscaler-operator#284
#[tokio::test(start_paused = true)]
async fn an_empty_group_has_the_architecture_of_its_cluster() {
    const ARCH: &str = "kubernetes.io/arch";
    let pod = |arch: &str| {
        Workload::new(arch, 1)
            .cpu("1")
            .spec(json!({"nodeSelector": {ARCH: arch}}))
    };
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let mut master = manifest::control_plane_node("master");
    master["metadata"]["labels"][ARCH] = "arm64".into();
    world.create(master).await;
    world.add_group(group("a", 0, 0, 3)).await;
    world
        .stage
        .reshape("a", |shape| *shape = shape.clone().label(ARCH, "arm64"));
    world.start(&[]);
    world.create(pod("amd64").manifest()).await;
    world.expect_steady(&[("a", 0)], 5 * MINUTE).await;
    world.run(pod("arm64"), 1).await;
    assert_eq!(world.memory().resizes(), ["a 0>1"]);
    world.finish().await;
}

/// kubernetes/autoscaler#7841
#[tokio::test(start_paused = true)]
async fn a_daemon_set_takes_its_room_on_a_new_node() {
    for field in ["requests", "limits"] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        world.create(manifest::control_plane_node("master")).await;
        world.add_group(group("small", 0, 0, 5)).await;
        world
            .add_group(group("large", 0, 0, 5).shape(Shape::new(8, 32)))
            .await;
        let container =
            json!({"name": "main", "image": "example/agent", "resources": {field: {"cpu": "1"}}});
        let spec = json!({"containers": [container], "tolerations": [{"operator": "Exists"}]});
        world
            .run(
                Workload::new("agent", 0).kind(Kind::DAEMON_SET).spec(spec),
                1,
            )
            .await;
        world.start(BRISK);
        world.run(Workload::new("web", 1).cpu("3500m"), 1).await;
        world
            .expect_steady(&[("small", 0), ("large", 1)], 10 * MINUTE)
            .await;
        assert_eq!(world.memory().resizes(), ["large 0>1"], "with {field}");
        world.finish().await;
    }
}

/// kubernetes/autoscaler#7268
#[tokio::test(start_paused = true)]
async fn an_undeclared_startup_taint_causes_no_second_node() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.create(manifest::control_plane_node("master")).await;
    let mut shape = Shape::new(4, 16);
    shape.startup_taint = Some(("node.cilium.io/agent-not-ready".into(), MINUTE));
    world.add_group(group("a", 0, 0, 5).shape(shape)).await;
    world.start(BRISK);
    world.create(big_pods("load", 1).manifest()).await;
    world.expect_sizes(&[("a", 1)], 10 * SECOND).await;
    world.expect_steady(&[("a", 1)], 30 * SECOND).await;
    // The only node to learn from still has the taint.
    world.scale("load", 2).await;
    world.expect_sizes(&[("a", 2)], 10 * SECOND).await;
    world.expect_running("load", 2, 2 * MINUTE).await;
    assert_eq!(world.memory().resizes(), ["a 0>1", "a 1>2"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_burst_gets_its_first_node_at_once_and_then_large_ones() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world
        .add_group(group("small", 0, 0, 99).shape(Shape::new(4, 16).reserve(500, 0).boot(MINUTE)))
        .await;
    world
        .add_group(group("large", 0, 0, 99).shape(Shape::new(16, 64).boot(MINUTE)))
        .await;
    world
        .create(
            Workload::new("web", 0)
                .cpu("2500m")
                .memory("10Gi")
                .manifest(),
        )
        .await;
    world.start(&[]);
    tokio::time::sleep(MINUTE).await;
    for replicas in 1..=31 {
        world.scale("web", replicas).await;
        tokio::time::sleep(SECOND / 4).await;
        assert_eq!(world.memory().resizes()[0], "small 0>1");
    }
    world.expect_running("web", 31, 5 * MINUTE).await;
    assert_eq!(world.machines("small").len(), 1);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_gets_and_keeps_a_node_that_declares_its_feature() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let mut new = group("new", 1, 0, 5);
    new.shape.features = vec!["UserNamespacesHostNetworkSupport".into()];
    world.add_group(new).await;
    world.add_group(group("old", 2, 2, 5)).await;
    let uses_it = serde_json::json!({"hostNetwork": true, "hostUsers": false});
    world.start(BRISK);
    world
        .run(big_pods("large", 2).spec(uses_it.clone()), 2)
        .await;
    world.run(super::small_pod("small").spec(uses_it), 1).await;
    world.scale("large", 0).await;
    world.expect_sizes(&[("new", 1)], 5 * MINUTE).await;
    world
        .expect_steady(&[("new", 1), ("old", 2)], 5 * MINUTE)
        .await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_a_declared_taint_keeps_from_an_empty_group_is_told_of_startup_taints() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let taints = "capacity.cluster-autoscaler.kubernetes.io/taints";
    world
        .add_group(group("a", 0, 0, 5).annotation(taints, "agent=late:NoSchedule"))
        .await;
    world.start(BRISK);
    world.create(big_pods("web", 1).manifest()).await;
    world.expect_steady(&[("a", 0)], MINUTE).await;
    let pod = world
        .stage
        .look(|view| format!("default/{}", view.pending_pods().next().unwrap().name()));
    let remedies = world
        .memory()
        .words(plimsoll_proto::v1::SubjectKind::Pod, &pod)
        .await;
    assert!(remedies.contains("--startup-taint"), "{remedies}");
}
