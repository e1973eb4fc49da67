//! How `plan` and `simulate` grow with the cluster: `cargo bench --bench commands`.

#![expect(clippy::disallowed_methods, reason = "it measures real time")]

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use plimsoll_sim::manifest::{self, Group, NAMESPACE, Workload};
use plimsoll_sim::{Flavor, Kind, Object, Shape};
use serde_json::{Value, json};

const PODS_PER_NODE: usize = 20;
const RUNS: usize = 3;

fn main() -> Result<()> {
    compare("plan", &["plan", "--all", "-f"], dump, [300, 3000])?;
    compare("simulate", &["simulate"], rush, [50, 500])?;
    compare(
        "simulate --consolidate",
        &["simulate", "--consolidate"],
        rush,
        [50, 500],
    )
}

fn compare(
    name: &str,
    words: &[&str],
    input: fn(usize) -> Vec<Value>,
    nodes: [usize; 2],
) -> Result<()> {
    let (small, large) = (time(words, input(nodes[0]))?, time(words, input(nodes[1]))?);
    let growth = large.div_duration_f64(small);
    println!("{name}: {small:.2?} and {large:.2?} for {nodes:?} nodes, {growth:.1} times");
    Ok(())
}

/// The median time. The command must succeed, which for `simulate` means that every promise held.
fn time(words: &[&str], items: Vec<Value>) -> Result<Duration> {
    let file = tempfile::NamedTempFile::with_suffix(".json")?;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    std::fs::write(&file, list.to_string())?;
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let (mut command, started) = (Command::new(env!("CARGO_BIN_EXE_plimsoll")), Instant::now());
        let output = command.args(words).arg(file.path()).output()?;
        times.push(started.elapsed());
        ensure!(output.status.success(), "{words:?} gave {output:?}");
    }
    times.sort();
    Ok(times[RUNS / 2])
}

/// As many apps as nodes, each with a budget. Every other one is a StatefulSet.
fn app(index: usize, replicas: usize) -> [Value; 2] {
    let (name, kind) = (
        format!("app{index}"),
        [Kind::STATEFUL_SET, Kind::REPLICA_SET][index % 2].clone(),
    );
    let workload = Workload::new(&name, replicas)
        .kind(kind)
        .cpu("700m")
        .memory("1Gi");
    let mut budget = manifest::budget(&name, json!({"maxUnavailable": 2}));
    budget["status"] = json!({"disruptionsAllowed": 2});
    [workload.manifest(), budget]
}

fn group(replicas: usize) -> Value {
    let mut group = Group::new("g", replicas)
        .bounds(1, 10_000)
        .shape(Shape::new(16, 64));
    // `simulate` has no node to learn the size from, and would assume a quarter of it.
    group.declares_capacity = true;
    group.manifest(Flavor::MachineApi)
}

/// A saved cluster, in which one node in ten has a quarter of the usual pods.
fn dump(nodes: usize) -> Vec<Value> {
    let apps = Vec::from_iter((0..nodes).map(|index| app(index, PODS_PER_NODE)));
    let mut items = vec![group(nodes)];
    for index in 0..nodes {
        let name = format!("n{index}");
        let mut machine = manifest::object(&Flavor::MachineApi.machine(), NAMESPACE, &name);
        machine["metadata"]["labels"] = json!({"group": "g"});
        machine["metadata"]["ownerReferences"] = Object::from(items[0].clone()).as_owner();
        machine["status"] = json!({"phase": "Running", "nodeRef": {"name": name}});
        items.extend([machine, manifest::node(&name, &Shape::new(16, 64))]);
        for slot in 0..PODS_PER_NODE / if index % 10 == 0 { 4 } else { 1 } {
            let number = (index + slot) % nodes;
            let (owner, pod_name) = (&apps[number][0], format!("app{number}-{slot}"));
            let mut pod = manifest::object(&Kind::POD, "default", &pod_name);
            pod["metadata"]["labels"] = json!({"app": owner["metadata"]["name"], "statefulset.kubernetes.io/pod-name": pod_name});
            pod["metadata"]["ownerReferences"] = Object::from(owner.clone()).as_owner();
            pod["spec"] = owner["spec"]["template"]["spec"].clone();
            pod["spec"]["nodeName"] = name.clone().into();
            pod["status"] =
                json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            items.push(pod);
        }
    }
    items.extend(apps.into_iter().flatten());
    items
}

/// Two hours, in which every app doubles, and then falls back.
fn rush(nodes: usize) -> Vec<Value> {
    let apps = Vec::from_iter((0..nodes).map(|index| app(index, PODS_PER_NODE / 2)));
    let step = |at: &str, replicas: usize, [app, _]: &[Value; 2]| json!({"at": at, "scale": {"kind": app["kind"], "name": app["metadata"]["name"], "replicas": replicas}});
    let steps = apps.iter().flat_map(|x| {
        [
            step("5m", PODS_PER_NODE, x),
            step("30m", PODS_PER_NODE / 2, x),
        ]
    });
    let timeline = json!({
        "apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline", "metadata": {"name": "rush"},
        "spec": {"duration": "2h", "steps": Vec::from_iter(steps)},
    });
    apps.into_iter()
        .flatten()
        .chain([group(nodes / 2), timeline])
        .collect()
}
