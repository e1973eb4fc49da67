//! Each machine API, there and back.

use plimsoll_proto::v1::{ReasonCode, SubjectKind};
use plimsoll_sim::{
    Flavor, Kind, Object, Shape,
    manifest::{self, NAMESPACE, budget},
};
use serde_json::{Value, json};

use super::{big_pods, group, small_pod};
use crate::world::{BRISK, MINUTE, World, on_both_planes, play_in_memory};

on_both_planes!(
    a_deployment_grows_and_is_drained_within_its_budget,
    ClusterApiV1Beta2
);
on_both_planes!(a_bare_set_grows_from_zero_and_returns, ClusterApiV1Beta1);

async fn a_deployment_grows_and_is_drained_within_its_budget(world: &mut World) {
    let first = world.add_group(group("a", 1, 1, 4)).await;
    world.run(big_pods("resident", 1), 1).await;
    world
        .create(budget("small", json!({"minAvailable": 1})))
        .await;
    world.start(BRISK);
    world.run(big_pods("load", 1), 1).await;
    world
        .run_on(&world.hosts("load")[0], small_pod("small"))
        .await;
    world.scale("load", 0).await;
    world.expect_steady(&[("a", 2)], 2 * MINUTE).await;

    let relaxed = json!({"spec": {"minAvailable": 0}});
    world
        .patch(&Kind::BUDGET.path("default", "small"), relaxed)
        .await;
    world.expect_sizes(&[("a", 1)], 2 * MINUTE).await;
    world.expect_running("small", 1, MINUTE).await;
    assert_eq!(world.hosts("small"), first);
}

#[test]
fn the_other_apis_drain_alike() {
    let scenario = a_deployment_grows_and_is_drained_within_its_budget;
    let [machine_api, v1beta1] = [Flavor::MachineApi, Flavor::ClusterApiV1Beta1]
        .map(|flavor| play_in_memory(flavor, scenario));
    assert_eq!(machine_api, v1beta1);
}

async fn a_bare_set_grows_from_zero_and_returns(world: &mut World) {
    world.create(manifest::control_plane_node("master")).await;
    let mut set = group("a", 0, 0, 4);
    set.bare_set = true;
    world.add_group(set).await;
    world.start(BRISK);
    world.run(big_pods("load", 2), 2).await;
    world.expect_sizes(&[("a", 2)], MINUTE).await;
    world.scale("load", 0).await;
    world.expect_sizes(&[("a", 0)], 2 * MINUTE).await;
}

/// For a kind that has no stand-in controller, and that the stage does not watch.
async fn expect_replicas(world: &World, group: &Object, replicas: usize) {
    tokio::time::sleep(MINUTE / 2).await;
    assert_eq!(
        world.stage.api.get(&group.path()).await.unwrap().replicas(),
        replicas
    );
}

/// The first report was filed on this API. The test plays its controller.
#[tokio::test(start_paused = true)]
async fn the_legacy_api_grows_to_the_ceiling_and_shrinks_by_its_own_mark() {
    let [machine, set] =
        ["Machine", "MachineSet"].map(|name| Kind::of("cluster.k8s.io/v1alpha1", name));
    let [settings, bounds] = ["ClusterAutoscaler", "MachineAutoscaler"]
        .map(|name| Kind::of("autoscaling.openshift.io/v1alpha1", name));
    let kinds = [
        machine.clone(),
        set.clone(),
        settings.clone(),
        bounds.clone(),
    ];
    let mut world = World::in_memory_with(Flavor::MachineApi, &kinds).await;
    let with_spec = |kind: &Kind, name: &str, spec: Value| {
        let mut object = manifest::object(kind, NAMESPACE, name);
        object["spec"] = spec;
        object
    };
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"group": "a"}}, "template": {"spec": {}}});
    let group = world.create(with_spec(&set, "a", spec)).await;
    let target = json!({"apiVersion": set.api_version, "kind": "MachineSet", "name": "a"});
    world
        .create(with_spec(
            &bounds,
            "a",
            json!({"minReplicas": 1, "maxReplicas": 5, "scaleTargetRef": target}),
        ))
        .await;
    world
        .create(with_spec(
            &settings,
            "default",
            json!({"resourceLimits": {"maxNodesTotal": 2}}),
        ))
        .await;
    let boot = async |world: &World, name: &str| {
        let mut member = with_spec(
            &machine,
            name,
            json!({"providerID": format!("sim:///{name}")}),
        );
        member["metadata"]["labels"] = json!({"group": "a"});
        member["metadata"]["ownerReferences"] = json!([{"apiVersion": set.api_version, "kind": "MachineSet",
            "name": "a", "uid": group.uid(), "controller": true}]);
        let path = world.create(member).await.path();
        world.create(manifest::node(name, &Shape::new(4, 16))).await;
        world
            .patch(
                &format!("{path}/status"),
                json!({"status": {"nodeRef": {"kind": "Node", "name": name}}}),
            )
            .await;
        path
    };
    let first = boot(&world, "first").await;
    world.run(big_pods("resident", 1), 1).await;
    world.start(BRISK);

    world.create(big_pods("load", 3).manifest()).await;
    expect_replicas(&world, &group, 2).await;
    let second = boot(&world, "second").await;
    world.expect_running("load", 1, MINUTE).await;
    expect_replicas(&world, &group, 2).await;

    world.scale("load", 0).await;
    expect_replicas(&world, &group, 1).await;
    let is_marked = async |path: &str| {
        let machine = world.stage.api.get(path).await.unwrap();
        machine
            .annotation("cluster.k8s.io/delete-machine")
            .is_some_and(|value| !value.is_empty())
    };
    assert!(is_marked(&second).await && !is_marked(&first).await);
    world.stage.api.delete(&second).await.unwrap();
    world
        .stage
        .api
        .delete(&Kind::NODE.path("", "second"))
        .await
        .unwrap();
    expect_replicas(&world, &group, 1).await;
    world.finish().await;
}

/// Without Machines, a decrement would take any instance. The test plays the pool's controller.
#[tokio::test(start_paused = true)]
async fn a_pool_without_machines_grows_but_does_not_shrink() {
    let flavor = Flavor::ClusterApiV1Beta2;
    let kind = Kind::of(flavor.api_version(), "MachinePool");
    let mut world = World::in_memory_with(flavor, std::slice::from_ref(&kind)).await;
    let mut pool = manifest::object(&kind, NAMESPACE, "pool");
    pool["metadata"]["annotations"] = manifest::bounds(flavor, 1, 3);
    pool["spec"] = json!({"clusterName": "lab", "replicas": 1, "providerIDList": ["sim:///first"], "template": {"spec": {}}});
    let pool = world.create(pool).await;
    world
        .create(manifest::node("first", &Shape::new(4, 16)))
        .await;
    world.run(big_pods("resident", 1), 1).await;
    world.start(BRISK);

    world.create(big_pods("load", 1).manifest()).await;
    expect_replicas(&world, &pool, 2).await;
    let ids = json!({"spec": {"providerIDList": ["sim:///first", "sim:///second"]}});
    world.patch(&pool.path(), ids).await;
    world
        .create(manifest::node("second", &Shape::new(4, 16)))
        .await;
    world.expect_running("load", 1, MINUTE).await;

    world.scale("load", 0).await;
    world
        .holds("no node is closed", 20 * MINUTE, |view| {
            view.leftovers().is_empty()
        })
        .await;
    expect_replicas(&world, &pool, 2).await;
    let reasons = world.memory().reasons(SubjectKind::Node, "second").await;
    assert_eq!(reasons[0], ReasonCode::GroupCannotShrink);
    world.finish().await;
}
