//! The keys of each object that `-o json` prints. Those of a contract's message are listed as far
//! as these runs show them; `buf breaking` pins the rest.

use std::time::Duration;

use plimsoll::connect::{Listener, Role, actuator_routes, engine_routes};
use plimsoll_proto::v1::{
    ScaleDownRequest, ScaleDownResponse, ScaleUpRequest, ScaleUpResponse,
    engine_service_server::EngineService,
};
use serde_json::Value;
use tokio::task::JoinSet;
use tonic::{Request, Response};

use crate::binary::{finish_async, plimsoll};
use crate::list::List;
use crate::scene::{RECORDING, Scene};

/// Objects whose keys are data.
const MAPS: [&str; 6] = [
    "names",
    "numbers",
    "ownPrices",
    "replicas",
    "settings",
    "workloads",
];
/// Lists of the contract's messages that a change of behaviour may leave empty.
const PASSING: [&str; 4] = ["details", "operations", "outcomes", "problems"];

#[tokio::test(start_paused = true)]
async fn no_json_key_is_lost() {
    let scene = Scene::start(Scene::cluster());
    scene.resume().await;
    // The commands are other processes, which live in real time.
    tokio::time::resume();
    let mut servers = JoinSet::new();
    let mut serve = async |role, routes| {
        let listener = Listener::local(role).await.unwrap();
        let url = listener.url();
        servers.spawn(listener.serve(routes));
        url
    };
    let routes = actuator_routes(scene.actuator.clone());
    let actuator = serve(Role::Actuator, routes).await;
    let engine = serve(Role::Engine, engine_routes(Mute)).await;

    let mut list = List::default();
    for line in [
        &format!("status --actuator={actuator}"),
        &format!("explain group/quota --actuator={actuator}"),
        &format!("pause --actuator={actuator}"),
        &format!("resume --actuator={actuator}"),
        &format!("check-engine {engine}"),
        &format!("replay {RECORDING} --max-nodes-total=1"),
        "plan -f examples/dump.yaml",
        "plan -f examples/above-max.yaml --chart-values",
        "simulate examples/stale-mark.yaml --compare=--consolidate",
    ] {
        let subcommand = line.split(' ').next().unwrap();
        add(&mut list, &format!("{subcommand} "), &run(line).await);
    }
    let written = async {
        loop {
            // The pause's entry gets its fleet only when it is written.
            let history = run(&format!("history --actuator={actuator}")).await;
            if history["pauses"][0]["fleet"].is_object() {
                return history;
            }
        }
    };
    let history = tokio::time::timeout(Duration::from_secs(120), written).await;
    add(
        &mut list,
        "history ",
        &history.expect("the pause is written"),
    );
    list.require_pinned_in("json.txt");
}

async fn run(line: &str) -> Value {
    let mut command = plimsoll();
    command.args(line.split(' ')).arg("--output=json");
    finish_async(command).await.json()
}

fn add(list: &mut List, path: &str, value: &Value) {
    if let Some(object) = value.as_object() {
        list.add(path.trim_end(), object.keys());
        let is_pinned = |key: &str| !MAPS.contains(&key) && !PASSING.contains(&key);
        for (key, value) in object.iter().filter(|(key, _)| is_pinned(key)) {
            add(list, &format!("{path}.{key}"), value);
        }
    }
    for item in value.as_array().into_iter().flatten() {
        add(list, &format!("{path}[]"), item);
    }
}

/// An engine that never decides, so that `check-engine` has findings.
struct Mute;

#[tonic::async_trait]
impl EngineService for Mute {
    async fn scale_up(
        &self,
        _: Request<ScaleUpRequest>,
    ) -> tonic::Result<Response<ScaleUpResponse>> {
        Ok(Response::new(ScaleUpResponse::default()))
    }

    async fn scale_down(
        &self,
        _: Request<ScaleDownRequest>,
    ) -> tonic::Result<Response<ScaleDownResponse>> {
        Ok(Response::new(ScaleDownResponse::default()))
    }
}
