//! The commands that an operator types, against running services.

use std::path::Path;
use std::process::Command;

use plimsoll_sim::Flavor;
use plimsoll_sim::manifest::{Group, NAMESPACE, Workload};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::support::{ControlPlane, Folder, PATIENCE, Port, plimsoll, program, run, until};

#[tokio::test]
#[ignore = "needs a control plane"]
async fn status_explain_pause_restart_resume_and_replay() {
    let flavor = Flavor::MachineApi;
    let plane = ControlPlane::start(flavor).await;
    let stage = plane.stage(flavor).await;
    stage.hurry(true);
    stage
        .add_group(&Group::new("a", 1).bounds(1, 2))
        .await
        .unwrap();
    let (port, recording) = (Port::free(), plane.folder.path().join("recording"));
    let (listen, at) = (
        format!("--listen={port}"),
        format!("--actuator={}", port.url()),
    );
    let (at, recording) = (at.as_str(), recording.to_str().unwrap());
    let flags = [&listen, "--record-dir", recording];
    until(&["status", at], 1, "cannot connect to").await;
    let mut first = plane.run_plimsoll(flavor, &flags);
    until(&["status", "--check", at], 0, "is leading").await;

    until(&["pause", at], 0, "Paused").await;
    let web = Workload::new("web", 3).cpu("1500m").manifest();
    stage.api.create(&web).await.unwrap();
    assert!(first.terminate().await.success());
    let _second = plane.run_plimsoll(flavor, &flags);
    let waiting = async |count| {
        let holds = |view: plimsoll_sim::View| {
            view.pending_pods().count() == count && view.hosts("web").len() == 3 - count
        };
        stage.until("pods wait", PATIENCE, holds).await.unwrap();
        stage.look(|view| format!("pod/{}", view.pending_pods().next().unwrap().name()))
    };
    let pod = waiting(2).await;
    until(&["explain", &pod, at], 0, "an operator has paused it").await;
    let status = until(&["status", "--check", at], 3, "2 unschedulable pods").await;
    assert!(status.contains("Paused"), "{status}");
    assert_eq!(stage.look(|view| view.replicas()["a"]), 1);

    until(&["resume", at], 0, "Resumed").await;
    let pod = waiting(1).await;
    let text = until(&["explain", &pod, at], 0, "a is at its maximum of 2").await;
    assert!(text.contains("Next: Raise the maximum of a."), "{text}");
    let node = stage.look(|view| view.hosts("web")[0].clone());
    until(
        &["explain", "node", &node, at],
        0,
        &format!("node {node}: "),
    )
    .await;
    let text = until(&["explain", "group/a", at], 0, "2 replicas (2 ready").await;
    assert_eq!(text.matches("Raise the maximum").count(), 1, "{text}");
    until(&["explain", "web", at], 2, "name a pod/NAME").await;
    until(&["explain", &pod, "-n", "elsewhere", at], 3, "there is no").await;
    until(&["explain", "node/\u{1b}[2J", at], 3, "node \\u{1b}[2J").await;
    let status = until(&["status", "-o", "json", at], 0, "").await;
    let status: Value = serde_json::from_str(&status).unwrap();
    assert_eq!(status["groups"][0]["replicas"], 2);

    until(&["replay", recording], 0, "every plan is the same").await;
    let text = until(&["replay", recording, "--max-nodes-total=1"], 3, "").await;
    assert!(
        text.contains("Recorded: resize a from 1 to 2\nReplayed: nothing"),
        "{text}"
    );

    let port = Port::free();
    let flags = [
        "engine",
        &format!("--listen={port}"),
        "--address=127.0.0.1:0",
    ];
    let remote = ["replay", recording, "--engine", &port.url()];
    until(&remote, 1, "the engine failed the ScaleUp").await;
    let _engine = plane.folder.spawn("engine", plimsoll().args(flags));
    until(&remote, 0, "every plan is the same").await;

    finding_the_leader_says_what_is_missing(&plane).await;
}

/// Reaching a pod takes a kubelet, and is part of the Helm test.
async fn finding_the_leader_says_what_is_missing(plane: &ControlPlane) {
    let admin = format!("--kubeconfig={}", plane.kubeconfig.display());
    let guest = format!("--kubeconfig={}", plane.kubeconfig_with("guest").display());
    until(
        &["status", &admin],
        1,
        "no actuator pod was found in any namespace",
    )
    .await;
    until(&["status", &guest], 1, "cannot list resource \"pods\"").await;
    let labels =
        json!({"app.kubernetes.io/name": "plimsoll", "app.kubernetes.io/component": "actuator"});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": "actuator-0", "namespace": NAMESPACE, "labels": labels,
            "annotations": {"plimsoll.io/operator-secret": "absent"},
        },
        "spec": {
            "containers": [{"name": "a", "image": "a", "ports": [{"name": "grpc", "containerPort": 8086}]}],
        },
    });
    plane.api.create(&pod).await.unwrap();
    until(&["pause", &admin], 1, "secrets \"absent\" not found").await;
    until(
        &["pause", &admin, "-n", "default"],
        1,
        "found in namespace default",
    )
    .await;
}

async fn passes_check_engine(port: &Port) {
    let url = port.url();
    until(&["check-engine", &url, "--only=empty-cluster"], 0, "1 of 1").await;
    let (code, text) = run(plimsoll(), &["check-engine", &url]).await;
    assert!(
        code == 0 && text.contains("ok    above-max-shrinks"),
        "{text}"
    );
}

#[tokio::test]
async fn our_engine_passes_check_engine() {
    let (folder, port) = (Folder::default(), Port::free());
    until(&["check-engine", &port.url()], 1, "no engine answers").await;
    let flags = [
        "engine",
        &format!("--listen={port}"),
        "--address=127.0.0.1:0",
    ];
    let _engine = folder.spawn("engine", plimsoll().args(flags));
    passes_check_engine(&port).await;
    until(
        &["status", "--actuator", &port.url()],
        1,
        "is that an actuator",
    )
    .await;
}

pub async fn python_engine(script: &str, folder: &Folder, port: &Port) -> Command {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/python-engine");
    let generate = Command::new(example.join("generate"));
    let (code, text) = run(generate, &[folder.path().to_str().unwrap()]).await;
    assert_eq!(code, 0, "{text}");
    let mut python = program("python3");
    python.arg("-B").arg(example.join(script));
    python
        .env("PYTHONPATH", folder.path())
        .env("PLIMSOLL_LISTEN", port.to_string());
    python
}

#[tokio::test]
#[ignore = "needs Python with grpcio"]
async fn the_python_engine_passes_check_engine() {
    let (folder, port) = (Folder::default(), Port::free());
    let mut engine = folder.spawn(
        "python",
        &mut python_engine("server.py", &folder, &port).await,
    );
    passes_check_engine(&port).await;
    assert!(engine.terminate().await.success());
}

#[tokio::test]
#[ignore = "needs Python with grpcio"]
async fn the_python_engine_serves_mutual_tls_to_the_actuator_and_not_the_collector() {
    let (folder, port) = (Folder::default(), Port::free());
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let files = |role: &str| {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([format!("{role}.plimsoll")]).unwrap();
        let cert = params.signed_by(&key, &authority).unwrap();
        [
            ("cert", cert.pem()),
            ("key", key.serialize_pem()),
            ("ca", authority.pem()),
        ]
        .map(|(part, pem)| (part, folder.write(&format!("{role}.{part}"), &pem)))
    };
    let mut python = python_engine("server.py", &folder, &port).await;
    python.envs(
        files("engine").map(|(part, path)| (format!("PLIMSOLL_TLS_{}", part.to_uppercase()), path)),
    );
    let _engine = folder.spawn("python", &mut python);
    let url = format!("https://{port}");
    for (role, code, text) in [
        ("actuator", 0, "1 of 1"),
        ("collector", 1, "not the actuator"),
    ] {
        let [a, b, c] = files(role).map(|(part, path)| format!("--tls-{part}={}", path.display()));
        until(
            &["check-engine", &url, "--only=from-zero", &a, &b, &c],
            code,
            text,
        )
        .await;
    }
}
