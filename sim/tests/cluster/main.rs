//! The stand-in cluster behaves as a real one does in the ways that an autoscaler relies on.

mod checker;
mod controllers;
mod scenario;
mod server;
mod workloads;

use std::time::Duration;

use plimsoll_sim::{Clock, Flavor, Role, Server, Stage, manifest::Group};

const MINUTE: Duration = Duration::from_secs(60);

/// A cluster with one group, `a`, whose nodes are Ready.
async fn cluster(flavor: Flavor, nodes: usize) -> (Server, Stage) {
    let clock = Clock::starting_at(jiff::Timestamp::UNIX_EPOCH);
    let server = Server::new(clock, flavor.kinds());
    let cloud = server.link("cloud", Role::Controller, 0).client();
    let mut stage = Stage::start(cloud, flavor, clock).await.unwrap();
    stage.api.0 = server.client("admin");
    stage
        .add_group(&Group::new("a", nodes).bounds(1, 4))
        .await
        .unwrap();
    stage
        .until("the group boots", MINUTE, |view| {
            view.ready_nodes("a") == nodes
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
