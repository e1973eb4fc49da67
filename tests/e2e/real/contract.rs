//! The three services as a client sees them: through grpcurl, which knows them only by reflection.

use anyhow::{bail, ensure};
use plimsoll_sim::{
    Flavor, Stage,
    manifest::{Group, NAMESPACE},
};
use serde_json::{Value, json};

use crate::support::{ControlPlane, PATIENCE, Port, Services, eventually, program};

const FLAVOR: Flavor = Flavor::MachineApi;
const APPLY: &str = "plimsoll.v1.ActuatorService/Apply";

#[tokio::test]
#[ignore = "needs a control plane and grpcurl"]
async fn grpcurl_lists_and_calls_each_service() {
    let plane = ControlPlane::bare().await;
    plane.install(FLAVOR).await;
    let stage = plane.stage(FLAVOR).await;
    stage
        .add_group(&Group::new("a", 1).bounds(1, 3))
        .await
        .unwrap();
    stage
        .until("a has booted", PATIENCE, |view| view.ready_nodes("a") == 1)
        .await
        .unwrap();
    let mut services = Services::start(&plane, FLAVOR, &[]);

    for (port, name) in [
        (&services.collector.port, "plimsoll.v1.CollectorService"),
        (&services.engine.port, "plimsoll.v1.EngineService"),
        (&services.actuator.port, "plimsoll.v1.ActuatorService"),
    ] {
        let listed = eventually("it listens", async || grpcurl(&[], port, "list").await).await;
        assert!(listed.lines().any(|line| line == name), "{listed}");
        let health = call(
            port,
            "grpc.health.v1.Health/Check",
            json!({"service": name}),
        )
        .await;
        assert_eq!(health.unwrap()["status"], "SERVING");
    }
    let snapshot = first_snapshot(&plane, &services.collector.port).await;
    the_engine_decides_on(snapshot, &services.engine.port).await;

    until_leading(&services.actuator.port).await;
    a_resize_is_applied_once(&stage, &services.actuator.port).await;
    a_mark_is_set_and_unset_under_both_keys(&stage, &services.actuator.port).await;

    for process in services.processes() {
        assert!(process.terminate().await.success());
    }
    let services = Services::start(&plane, FLAVOR, &[]);
    until_leading(&services.actuator.port).await;
    let answer = call(&services.actuator.port, APPLY, resize("grow", 1, 2))
        .await
        .unwrap();
    assert_eq!(answer["repeated"], true, "a key outlives a restart");

    let (_, recipe) = include_str!("../../../docs/operating.md")
        .split_once("-d '")
        .unwrap();
    let recipe = recipe.split_once('\'').unwrap().0.replace("/worker", "/a");
    let answer = call(&services.actuator.port, APPLY, recipe.parse().unwrap())
        .await
        .unwrap();
    assert_eq!(answer["outcomes"][0]["ending"], "ENDING_DONE", "{answer}");
}

async fn grpcurl(options: &[&str], port: &Port, verb: &str) -> anyhow::Result<String> {
    let mut command = tokio::process::Command::from(program("grpcurl"));
    command
        .args(["-plaintext", "-max-time=120"])
        .args(options)
        .arg(port.to_string())
        .arg(verb);
    let output = command.kill_on_drop(true).output().await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

async fn call(port: &Port, method: &str, request: Value) -> anyhow::Result<Value> {
    let answer = grpcurl(&["-d", &request.to_string()], port, method).await?;
    Ok(serde_json::from_str(&answer)?)
}

async fn first_snapshot(plane: &ControlPlane, collector: &Port) -> Value {
    let method = "plimsoll.v1.CollectorService/WatchSnapshots";
    let stream = plane.folder.spawn(
        "grpcurl",
        program("grpcurl").args(["-plaintext", &collector.to_string(), method]),
    );
    eventually("a whole snapshot has come", async || {
        let (log, mut snapshot) = (stream.log(), json!({}));
        let chunks = &log[log.find('{').unwrap_or(log.len())..];
        for chunk in serde_json::Deserializer::from_str(chunks).into_iter::<Value>() {
            let chunk = chunk?;
            for (field, part) in chunk["delta"]["changed"].as_object().into_iter().flatten() {
                snapshot[field] = part.clone();
            }
            if chunk["more"] != true {
                return Ok(snapshot);
            }
        }
        bail!("so far: {log}")
    })
    .await
}

async fn the_engine_decides_on(mut snapshot: Value, engine: &Port) {
    assert_eq!(
        snapshot["groups"][0]["id"],
        format!("MachineSet/{NAMESPACE}/a")
    );
    let ask = async |method: &str, snapshot: &Value| {
        #[expect(clippy::disallowed_methods, reason = "the control plane is real")]
        let now = jiff::Timestamp::now().as_millisecond();
        let situation = json!({"nowUnixMs": now, "revision": method, "snapshot": snapshot});
        let method = format!("plimsoll.v1.EngineService/{method}");
        call(engine, &method, json!({"situation": situation}))
            .await
            .unwrap()["decision"]
            .take()
    };
    let down = ask("ScaleDown", &snapshot).await;
    let mut reasons = down["reasons"].as_array().unwrap().iter();
    assert!(
        reasons.any(|reason| reason["code"] == "REASON_CODE_GROUP_AT_MIN"),
        "{down}"
    );

    snapshot["policy"]["scaleUp"]["enforceMinSize"] = true.into();
    snapshot["groups"][0]["bounds"]["min"] = 3.into();
    let up = ask("ScaleUp", &snapshot).await;
    assert_eq!(up["plan"]["resizes"][0]["to"], 3, "{up}");
}

async fn until_leading(actuator: &Port) {
    eventually("the actuator leads", async || {
        let status = call(actuator, "plimsoll.v1.ActuatorService/GetStatus", json!({})).await?;
        ensure!(
            status["leading"] == true
                && status["groups"].is_array()
                && status["waitingFor"].is_null(),
            "{status}"
        );
        Ok(())
    })
    .await;
}

fn resize(key: &str, from: i32, to: i32) -> Value {
    let step = json!({"group": format!("MachineSet/{NAMESPACE}/a"), "from": from, "to": to});
    json!({"idempotencyKey": key, "plan": {"resizes": [step]}})
}

async fn a_resize_is_applied_once(stage: &Stage, actuator: &Port) {
    let group = FLAVOR.machine_set().path(NAMESPACE, "a");
    let replicas = async || stage.api.get(&group).await.unwrap().replicas();
    let refused = call(actuator, APPLY, resize("too-far", 1, 4))
        .await
        .unwrap();
    assert_eq!(
        refused["verdicts"][0]["refusal"], "REFUSAL_BOUNDS",
        "{refused}"
    );
    let first = call(actuator, APPLY, resize("grow", 1, 2)).await.unwrap();
    assert!(
        first["verdicts"][0]["refusal"].is_null() && first["repeated"].is_null(),
        "{first}"
    );
    assert_eq!(replicas().await, 2);
    stage
        .until("a has grown", PATIENCE, |view| view.ready_nodes("a") == 2)
        .await
        .unwrap();

    // With the size as it was, only the key can tell that this is a repeat.
    stage
        .api
        .patch(&group, &json!({"spec": {"replicas": 1}}))
        .await
        .unwrap();
    stage
        .until("a has shrunk", PATIENCE, |view| {
            view.members("a").len() == 1 && view.ready_nodes("a") == 1
        })
        .await
        .unwrap();
    let again = call(actuator, APPLY, resize("grow", 1, 2)).await.unwrap();
    assert_eq!(
        (&again["repeated"], &again["verdicts"]),
        (&json!(true), &first["verdicts"])
    );
    for (request, code) in [
        (resize("grow", 1, 3), "AlreadyExists"),
        (resize("", 1, 2), "InvalidArgument"),
    ] {
        let error = call(actuator, APPLY, request)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(code), "{error}");
    }
    assert_eq!(replicas().await, 1);
}

async fn a_mark_is_set_and_unset_under_both_keys(stage: &Stage, actuator: &Port) {
    let machine = stage.look(|view| view.members("a")[0].clone());
    let [new_key, old_key] = FLAVOR.marks() else {
        panic!("Machine API has two keys")
    };
    for (name, key, value) in [("set", new_key, Some("true")), ("unset", old_key, None)] {
        let mut change = json!({"machine": format!("{NAMESPACE}/{}", machine.name()), "key": key});
        if let Some(value) = value {
            change["value"] = value.into();
        }
        let request = json!({"idempotencyKey": name, "plan": {"annotations": [change]}});
        let answer = call(actuator, APPLY, request).await.unwrap();
        assert!(answer["verdicts"][0]["refusal"].is_null(), "{answer}");
        let stored = stage.api.get(&machine.path()).await.unwrap();
        assert_eq!(
            [stored.annotation(new_key), stored.annotation(old_key)],
            [value; 2]
        );
    }
}
