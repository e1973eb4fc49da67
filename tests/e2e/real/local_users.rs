//! What another user of the machine can do with `plimsoll run`.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use plimsoll_sim::Flavor;

use crate::support::{ControlPlane, Port, Process, plimsoll, run, until};

const NOBODY: u32 = 65534;

fn listening_ports(process: &Process) -> BTreeSet<u16> {
    let files = fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap();
    let open = Vec::from_iter(files.filter_map(|file| fs::read_link(file.ok()?.path()).ok()));
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    let port = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        let is_own = open.contains(&format!("socket:[{}]", fields[9]).into());
        let port = u16::from_str_radix(fields[1].split_once(':')?.1, 16).ok();
        port.filter(|_| is_own && fields[3] == "0A")
    };
    sockets.lines().filter_map(port).collect()
}

#[tokio::test]
#[ignore = "needs root and a control plane"]
async fn another_user_can_neither_read_nor_change_anything_needs_root() {
    // The build's folder may be closed to other users.
    let shared = tempfile::tempdir().unwrap();
    fs::set_permissions(shared.path(), Permissions::from_mode(0o755)).unwrap();
    let binary = shared.path().join("plimsoll");
    let copied = Command::new("cp")
        .arg(plimsoll().get_program())
        .arg(&binary)
        .status();
    assert!(copied.unwrap().success());
    let as_user = |uid: u32| {
        let mut command = Command::new(&binary);
        command.env_clear().current_dir("/").uid(uid).gid(uid);
        command
    };

    let flavor = Flavor::MachineApi;
    let plane = ControlPlane::start(flavor).await;
    let _stage = plane.stage(flavor).await;
    let (grpc, http) = (Port::free(), Port::free());
    let (listen, address) = (format!("--listen={grpc}"), format!("--address={http}"));
    let at = format!("--actuator={}", grpc.url());
    let mut leader = plane.run_plimsoll(flavor, &[&listen, &address]);
    until(&["resume", &at], 0, "It was not paused").await;
    assert_eq!(listening_ports(&leader), [grpc.number, http.number].into());
    for command in ["pause", "resume", "status", "history"] {
        let (code, text) = run(as_user(NOBODY), &[command, &at]).await;
        assert!(
            code == 1 && text.contains("the caller is uid 65534"),
            "{text}"
        );
    }
    leader.until_logged("the caller is uid 65534").await;
    until(&["resume", &at], 0, "It was not paused").await;
    leader.terminate().await;

    let _leader = plane.run_plimsoll(flavor, &[&listen, "--allow-plaintext"]);
    until(&["resume", &at], 0, "It was not paused").await;
    assert_eq!(run(as_user(NOBODY), &["pause", &at]).await.0, 0);

    // An ordinary user's port answers that user and root. An engine says that it has no `status`.
    let port = Port::free();
    let mut engine = as_user(NOBODY);
    engine.args([
        "engine",
        "--address=127.0.0.1:0",
        &format!("--listen={port}"),
    ]);
    let mut engine = plane.folder.spawn("engine", &mut engine);
    engine.until_logged("serving gRPC").await;
    for (uid, answer) in [
        (NOBODY, "is that an actuator"),
        (0, "is that an actuator"),
        (NOBODY - 1, "belongs to uid 65534"),
    ] {
        let (_, text) = run(
            as_user(uid),
            &["status", &format!("--actuator={}", port.url())],
        )
        .await;
        assert!(text.contains(answer), "{uid}: {text}");
    }
}
