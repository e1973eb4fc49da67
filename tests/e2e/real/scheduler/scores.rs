//! The stand-in scheduler, and the forecast behind a replacement, choose as the real scheduler does.

use plimsoll_collector::{Settings, snapshot_of};
use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Choice, Destination, forecast};
use plimsoll_sim::manifest::{Group, Workload};
use plimsoll_sim::{Flavor, Kind, Object, Shape, View};

use crate::world::{MINUTE, World};

const PODS: usize = 60;

#[tokio::test]
#[ignore = "needs a control plane"]
async fn pods_land_where_they_were_expected() {
    let (mut world, mut rng) = (
        World::real(Flavor::MachineApi).await,
        fastrand::Rng::with_seed(1),
    );
    for (name, cores, gib) in [("c", 16, 32), ("m", 8, 32), ("r", 8, 64)] {
        world
            .add_group(Group::new(name, 2).shape(Shape::new(cores, gib)))
            .await;
    }
    let mut apps = [
        ("250m", "2Gi"),
        ("500m", "1Gi"),
        ("1", "6Gi"),
        ("1500m", "1Gi"),
        ("750m", "3Gi"),
    ]
    .map(|x| (x, 0));
    for (index, ((cpu, memory), _)) in apps.iter().enumerate() {
        world
            .create(
                Workload::new(&format!("app{index}"), 0)
                    .cpu(cpu)
                    .memory(memory)
                    .manifest(),
            )
            .await;
    }
    let (mut without_a_tie, mut foreseen) = (0, 0);
    for _ in 0..PODS {
        let index = rng.usize(..apps.len());
        let (app, before) = (
            format!("app{index}"),
            world.stage.changes().borrow().clone(),
        );
        apps[index].1 += 1;
        world.scale(&app, apps[index].1).await;
        world.expect_running(&app, apps[index].1, MINUTE).await;
        let is_new = |pod: &&Object| {
            before
                .get(&Kind::POD, pod.namespace(), pod.name())
                .is_none()
        };
        let pod = world
            .stage
            .look(|view| view.pods().find(is_new).cloned())
            .unwrap();
        let (view, node) = (
            View {
                flavor: Flavor::MachineApi,
                objects: &before,
            },
            pod.node_name().unwrap(),
        );
        let best = view.best_nodes(&pod);
        assert!(
            best.iter().any(|x| x == node),
            "{} went to {node}, and not to one of {best:?}",
            pod.name()
        );
        if best.len() == 1 {
            without_a_tie += 1;
            foreseen += usize::from(foresee(view, &pod) == node);
        }
    }
    println!(
        "of {PODS} pods, {without_a_tie} had one best node, and {foreseen} of those were foreseen"
    );
    // The forecast rounds in another way, which can turn a lead of one point.
    assert!(without_a_tie * 2 > PODS && foreseen * 10 >= without_a_tie * 9);
}

fn foresee(view: View<'_>, pod: &Object) -> String {
    let mut waiting = pod.to_value();
    waiting["spec"]["nodeName"] = "".into();
    let objects = view
        .nodes()
        .chain(view.pods())
        .map(Object::to_value)
        .chain([waiting]);
    let cluster = Cluster::from(snapshot_of(objects, &Settings::default()));
    let asks =
        |shape: u64| ["cpu", "memory"].map(|name| cluster.shape(shape).unwrap().requests[name]);
    let nodes = Vec::from_iter(cluster.nodes().values());
    let destinations = Vec::from_iter(nodes.iter().map(|node| {
        let size = ["cpu", "memory"].map(|name| node.allocatable[name]);
        let used = |x: usize| {
            cluster
                .pods_on(&node.name)
                .map(|pod| asks(pod.shape)[x])
                .sum::<i64>()
        };
        Destination::new(
            &cluster,
            node,
            size.map(|x| x as f64),
            [size[0] - used(0), size[1] - used(1), 1],
        )
    }));
    let (shape, mut home) = (cluster.unbound_pods().next().unwrap().shape, String::new());
    let pods = [(shape, [asks(shape)[0], asks(shape)[1], 1])];
    let take = |_, place: usize| {
        home.clone_from(&nodes[place].name);
        true
    };
    forecast(
        pods,
        &Vec::from_iter(&destinations),
        Choice::Scheduler,
        take,
    )
    .unwrap();
    home
}
