//! The examples that change one rule, in front of our engine.

use plimsoll_sim::Flavor;

use crate::cli::operator::python_engine;
use crate::support::{ControlPlane, Folder, Port, Process, plimsoll, run, until};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/above-max.yaml");

async fn delegate(folder: &Folder, port: &Port, upstream: &Port, days: &str) -> Process {
    let mut python = python_engine("delegate.py", folder, port).await;
    python
        .env("PLIMSOLL_UPSTREAM", upstream.to_string())
        .env("FROZEN_DAYS", days);
    let mut process = folder.spawn("python", &mut python);
    process.until_logged("listening").await;
    process
}

#[tokio::test]
#[ignore = "needs Python with grpcio"]
async fn it_passes_check_engine_and_can_be_tried_in_simulate_and_plan() {
    assert!(
        include_str!("../../../examples/python-engine/delegate.py")
            .lines()
            .count()
            <= 60
    );
    let (folder, port, upstream) = (Folder::default(), Port::free(), Port::free());
    let (url, engine) = (port.url(), format!("--engine={}", port.url()));
    until(
        &["simulate", EXAMPLE, &engine],
        1,
        "the engine failed: cannot connect",
    )
    .await;
    let flags = [
        "engine",
        &format!("--listen={upstream}"),
        "--address=127.0.0.1:0",
    ];
    let mut ours = folder.spawn("engine", plimsoll().args(flags));
    ours.until_logged("serving gRPC").await;
    let friday = delegate(&folder, &port, &upstream, "Fri").await;
    let (code, text) = run(plimsoll(), &["check-engine", &url, "--strict"]).await;
    assert_eq!(code, 0, "{text}");
    let check = [
        "check-engine",
        &url,
        "--only=above-max-shrinks",
        "--at=2027-01-01T09:00:00Z",
    ];
    until(
        &check,
        0,
        "replicas ended at 15, not 1: no node goes on a Friday",
    )
    .await;
    until(
        &[&check[..], &["--strict"]].concat(),
        3,
        "less  above-max-shrinks",
    )
    .await;

    drop(friday);
    let _always = delegate(&folder, &port, &upstream, "Mon,Tue,Wed,Thu,Fri,Sat,Sun").await;
    let text = until(&["simulate", EXAMPLE, &engine], 0, "no node goes on a").await;
    assert!(text.contains("Kept      Ceiling"), "{text}");
    until(
        &["simulate", EXAMPLE, "--compare", &engine],
        0,
        "--engine=http",
    )
    .await;
    let dump =
        include_str!("../../../examples/dump.yaml").replace(r#"min-size: "1""#, r#"min-size: "0""#);
    let dump = folder.write("dump.yaml", &dump);
    until(
        &["plan", "-f", dump.to_str().unwrap(), &engine],
        0,
        "no node goes on a",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs a control plane, and Python with grpcio"]
async fn run_serves_our_engine_to_it() {
    let flavor = Flavor::MachineApi;
    let plane = ControlPlane::bare().await;
    plane.install(flavor).await;
    let _stage = plane.stage(flavor).await;
    let [port, upstream, actuator] = [(); 3].map(|()| Port::free());
    let _delegate = delegate(&plane.folder, &port, &upstream, "").await;
    let flags = [
        format!("--engine={}", port.url()),
        format!("--upstream-listen={upstream}"),
        format!("--listen={actuator}"),
    ];
    let _run = plane.run_plimsoll(flavor, &flags.each_ref().map(String::as_str));
    until(
        &["check-engine", &port.url(), "--only=from-zero"],
        0,
        "1 of 1",
    )
    .await;
    until(
        &["status", "--check", "--actuator", &actuator.url()],
        0,
        "is leading",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Python with grpcio"]
async fn the_example_that_reads_the_snapshot_keeps_its_nodes() {
    let (folder, port, upstream) = (Folder::default(), Port::free(), Port::free());
    let listen = format!("--listen={upstream}");
    let flags = ["engine", &listen, "--address=127.0.0.1:0"];
    let mut ours = folder.spawn("engine", plimsoll().args(flags));
    ours.until_logged("serving gRPC").await;
    let mut python = python_engine("keep_nodes.py", &folder, &port).await;
    python.env("PLIMSOLL_UPSTREAM", upstream.to_string());
    let mut keeper = folder.spawn("python", &mut python);
    keeper.until_logged("listening").await;

    let (url, examples) = (port.url(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
    let scene = format!("{examples}/kept-nodes.yaml");
    let (code, text) = run(
        plimsoll(),
        &["simulate", &scene, "--engine", &url, "-o=json"],
    )
    .await;
    assert_eq!(code, 0, "{text}");
    let report: serde_json::Value = serde_json::from_str(&text).unwrap();
    let expected = serde_json::json!({"pinned": 2, "spare": 0});
    assert_eq!(
        report["scenarios"][0]["ending"]["replicas"], expected,
        "{text}"
    );
    let dump = format!("{examples}/dump.yaml");
    let check = ["check-engine", &url, "--only=from-zero", "-f", &dump];
    until(&check, 0, "ok    your-files").await;
}
