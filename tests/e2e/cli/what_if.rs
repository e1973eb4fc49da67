//! What `simulate` and `plan` say in money.

use plimsoll_sim::manifest::{self, Group, NAMESPACE, Workload};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::{Value, json};

use crate::support::{Folder, finish, plimsoll, run, until};

const CONSOLIDATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/consolidate.yaml");

fn data(command: &[&str], objects: &[Value]) -> Value {
    let folder = Folder::default();
    let file = folder.write(
        "in.json",
        &json!({"kind": "List", "apiVersion": "v1", "items": objects}).to_string(),
    );
    finish(plimsoll().args(command).arg(file).args(["-o", "json"]))
        .require_success()
        .json()
}

fn priced(name: &str, replicas: usize, cores: u32, price: &str) -> Value {
    let group = Group::new(name, replicas)
        .bounds(0, 10)
        .shape(Shape::new(cores, 4 * cores));
    group
        .annotation("plimsoll.io/hourly-price", price)
        .manifest(Flavor::MachineApi)
}

fn near(value: &Value, expected: f64) -> bool {
    (value.as_f64().unwrap() - expected).abs() <= expected / 50.0
}

#[test]
fn the_bill_follows_machines_and_prices_through_time() {
    let dearer = json!({"kind": "MachineSet", "name": "a", "with": {"metadata": {"annotations": {"plimsoll.io/hourly-price": "3"}}}});
    let timeline = json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline", "metadata": {"name": "t"},
        "spec": {"duration": "4h", "steps": [{"at": "2h", "patch": dearer}]}});
    let objects = [
        timeline,
        priced("a", 2, 4, "1"),
        Workload::new("web", 2).cpu("3").memory("4Gi").manifest(),
    ];
    let report = data(&["simulate"], &objects)["scenarios"][0].take();
    assert!(
        near(&report["bill"]["given"], 2.0 * 2.0 + 2.0 * 2.0 * 3.0),
        "{}",
        report["bill"]
    );
    assert_eq!(report["bill"]["groups"][0]["cost"], report["bill"]["given"]);
    assert_eq!(
        (&report["coreHours"], &report["evictions"]),
        (&json!(32.0), &json!(0))
    );
    assert_eq!(report["utilisation"], json!({"cpu": 0.75, "memory": 0.25}));
}

#[tokio::test]
async fn runs_that_rest_at_different_times_are_compared_over_the_same() {
    let (_, text) = run(
        plimsoll(),
        &[
            "simulate",
            CONSOLIDATE,
            "--compare",
            "--consolidate",
            "-o",
            "json",
        ],
    )
    .await;
    let all: Value = serde_json::from_str(&text).unwrap();
    let (seconds, runs) = (
        all["comparisons"][0]["seconds"].as_f64().unwrap(),
        &all["comparisons"][0]["runs"],
    );
    assert!(seconds > all["scenarios"][0]["seconds"].as_f64().unwrap());
    assert!(
        near(&runs[0]["bill"]["given"], 2.0 * 0.768 * seconds / 3600.0),
        "{runs}"
    );
    assert_eq!(
        (&runs[0]["evictions"], &runs[1]["evictions"]),
        (&json!(0), &json!(6))
    );
    assert!(
        runs[1]["billChange"].is_f64() && near(&runs[1]["bill"]["givenHourly"], 0.48),
        "{runs}"
    );

    let prices = [
        "simulate",
        CONSOLIDATE,
        "--price=a=1",
        "--compare=--price a=2 --expander 'price'",
    ];
    until(&prices, 0, "+0.0%").await;
    until(
        &["simulate", "--compare", "--consolidat"],
        2,
        "unexpected argument '--consolidat'",
    )
    .await;
    until(&["simulate", "--compare", " "], 2, "it names no flag").await;
}

/// Three nodes of 16 cores at 1 an hour: one is empty, and two have three pods of 3 cores each.
pub(super) fn dear_cluster() -> Vec<Value> {
    let web = Workload::new("web", 6).kind(Kind::REPLICA_SET).cpu("3");
    let owner = |api: &str, kind: &str, name: &str| json!([{"apiVersion": api, "kind": kind, "name": name, "uid": name, "controller": true}]);
    let mut objects = vec![
        priced("large", 3, 16, "1"),
        priced("small", 0, 4, "0.1"),
        web.manifest(),
    ];
    objects[0]["metadata"]["uid"] = "large".into();
    for name in ["n0", "n1", "n2"] {
        let mut machine = manifest::object(&Flavor::MachineApi.machine(), NAMESPACE, name);
        machine["metadata"]["labels"] = json!({"group": "large"});
        machine["metadata"]["uid"] = name.into();
        machine["metadata"]["ownerReferences"] =
            owner("machine.openshift.io/v1beta1", "MachineSet", "large");
        machine["status"] = json!({"phase": "Running", "nodeRef": {"name": name}});
        objects.extend([machine, manifest::node(name, &Shape::new(16, 64))]);
    }
    for index in 0..6 {
        let mut pod = manifest::object(&Kind::POD, "default", &format!("web-{index}"));
        pod["metadata"]["ownerReferences"] = owner("apps/v1", "ReplicaSet", "web");
        (pod["spec"], pod["status"]) = (
            web.manifest()["spec"]["template"]["spec"].take(),
            json!({"phase": "Running"}),
        );
        pod["spec"]["nodeName"] = format!("n{}", index % 2).into();
        objects.push(pod);
    }
    objects
}

#[test]
fn a_plan_tells_the_bill_at_which_a_simulation_ends() {
    let saving = data(&["plan", "-f"], &dear_cluster())["saving"].take();
    let outlook = |name: &str| {
        let x = &saving[name];
        json!([
            x["bill"]["givenMicros"],
            x["machines"],
            x["movedPods"],
            x["final"]
        ])
    };
    assert_eq!(outlook("plain"), json!(["2000000", 2, 0, true]));
    assert_eq!(outlook("consolidated"), json!(["600000", 6, 6, true]));
    let played = data(&["simulate", "--consolidate"], &dear_cluster());
    assert_eq!(
        played["scenarios"][0]["ending"]["replicas"],
        json!({"large": 0, "small": 6})
    );

    let capped = data(
        &["plan", "--scale-down-enabled=false", "-f"],
        &dear_cluster(),
    );
    assert_eq!(
        capped["saving"]["consolidated"]["bill"],
        capped["status"]["bill"]
    );
    assert_eq!(
        data(&["plan", "--moves=0", "-f"], &dear_cluster())["saving"],
        Value::Null
    );
}
