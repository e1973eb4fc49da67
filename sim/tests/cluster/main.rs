//! The stand-in cluster behaves as a real one does in the ways that an autoscaler relies on.

mod checker;
mod controllers;
mod data;
mod moves;
mod scenario;
mod server;
mod steering;
mod trial;
mod uptime;
mod workloads;

use std::time::Duration;

use plimsoll_sim::{Clock, Flavor, Role, Server, Stage, manifest::Group};

const MINUTE: Duration = Duration::from_secs(60);

/// A cluster with one group, `a`, whose nodes are Ready.
async fn cluster(flavor: Flavor, nodes: usize) -> (Server, Stage) {
    cluster_of(flavor, Group::new("a", nodes).bounds(1, 4)).await
}

async fn cluster_of(flavor: Flavor, group: Group) -> (Server, Stage) {
    let clock = Clock::starting_at(jiff::Timestamp::UNIX_EPOCH);
    let pools = Vec::from_iter(group.is_pool.then(|| flavor.machine_pool()));
    let server = Server::new(clock, [flavor.kinds(), pools.clone()].concat());
    let cloud = server.link("cloud", Role::Controller, 0);
    let mut stage = Stage::in_memory(&cloud, flavor, clock, &pools)
        .await
        .unwrap();
    stage.api.0 = server.client("admin");
    stage.add_group(&group).await.unwrap();
    stage
        .until("the group boots", MINUTE, |view| {
            view.ready_nodes("a") == group.replicas
        })
        .await
        .unwrap();
    (server, stage)
}

fn group_path(stage: &Stage) -> String {
    stage.look(|view| view.group("a").unwrap().path())
}

async fn run(stage: &Stage, workload: plimsoll_sim::manifest::Workload, running: usize) {
    let created = stage.api.create(&workload.manifest()).await.unwrap();
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(stage.look(|view| view.hosts(created.name())).len(), running);
}
