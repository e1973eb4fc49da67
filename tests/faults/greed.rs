//! A namespace that asks for more than its share of everything. Its name sorts before the others'.

use std::convert::Infallible;

use plimsoll_proto::v1::{Reason, ReasonCode};
use plimsoll_sim::{
    Dice, Kind, Object, Stage,
    manifest::{self, DRIVER, Workload},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{batch, world::World};

pub const NAMESPACE: &str = "a-greedy";

/// Makes its objects at some time, and in some runs deletes them again.
pub async fn act(mut dice: Dice, world: &World, stage: &Stage) -> Infallible {
    if world.has_a_greedy_tenant {
        sleep(dice.time(0..=20)).await;
        let mut paths = Vec::new();
        for mut manifest in manifests(&mut dice, world) {
            manifest["metadata"]["namespace"] = NAMESPACE.into();
            paths.push(stage.api.create(&manifest).await.unwrap().path());
        }
        sleep(dice.time(20..=300)).await;
        for path in paths {
            stage.api.delete(&path).await.unwrap();
        }
    }
    std::future::pending().await
}

fn manifests(dice: &mut Dice, world: &World) -> Vec<Value> {
    let mut manifests = vec![Workload::new("vast", 0).cpu("999").template()];
    let odd = Workload::new("odd", dice.count(1..=2)).cpu("10m");
    manifests.push(odd.spec(overlong_rules(dice)).manifest());
    if world.keeps_buffers() {
        let spec = json!({"podTemplateRef": {"name": "vast"}, "replicas": 10_000});
        manifests
            .extend((0..10).map(|x| manifest::wish(&Kind::BUFFER, &format!("b{x}"), spec.clone())));
    }
    if batch::has_requests(world) {
        let request = |x| manifest::request(&format!("r{x}"), true, &[("vast", 50_000)]);
        manifests.extend((0..3).map(request));
    }
    if batch::has_devices(world) {
        manifests.push(crowd_of_selectors());
    }
    manifests
}

/// The first kind of pod stays pending, and the others run.
fn overlong_rules(dice: &mut Dice) -> Value {
    let many = |count, rule: fn(usize) -> Value| Value::from_iter((0..count).map(rule));
    match dice.count(0..=2) {
        0 => json!({"topologySpreadConstraints": many(101, |x| json!({"maxSkew": 1,
            "topologyKey": format!("k{x}"), "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}))}),
        1 => {
            json!({"tolerations": many(1001, |x| json!({"key": format!("k{x}"), "operator": "Exists"}))})
        }
        _ => {
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
            many(101, |x| json!({"topologyKey": "kubernetes.io/hostname",
                "labelSelector": {"matchLabels": {"app": format!("v{x}")}}}))}}})
        }
    }
}

fn crowd_of_selectors() -> Value {
    let selector = |x| json!({"cel": {"expression": format!("device.driver == '{DRIVER}{x}'")}});
    let request = |x: usize| {
        let selectors = Value::from_iter((32 * x..32 * (x + 1)).map(selector));
        json!({"name": format!("r{x}"), "exactly": {"deviceClassName": "gpu", "selectors": selectors}})
    };
    let requests = Value::from_iter((0..32).map(request));
    manifest::wish(
        &Kind::DEVICE_TEMPLATE,
        "crowd",
        json!({"spec": {"devices": {"requests": requests}}}),
    )
}

/// Whether the subject is not judged on its merits. A node may stay for the greedy namespace's pod.
pub fn is_passed_over(subject: &Object, reason: &Reason) -> bool {
    let names = |key, start: &str| reason.names.get(key).is_some_and(|x| x.starts_with(start));
    let is_for_its_pod =
        subject.kind() == Kind::NODE && (names("pod", NAMESPACE) || names("namespace", NAMESPACE));
    let is_declined = matches!(
        reason.code(),
        ReasonCode::OverShare | ReasonCode::StoppedEarly
    ) || reason.message.contains("a selector that");
    is_declined && !is_for_its_pod
}
