//! `plimsoll simulate`, as a user runs it.

use std::{
    io::Write,
    process::{Command, Output, Stdio},
};

use serde_json::{Value, json};

const CEILING: &str = include_str!("../examples/ceiling.yaml");
const ABOVE_MAX: &str = include_str!("../examples/above-max.yaml");

fn simulate(args: &[&str], input: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command
        .arg("simulate")
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    child.wait_with_output().unwrap()
}

fn reports(args: &[&str], input: &str) -> Value {
    let output = simulate(&[args, &["-o", "json"]].concat(), input);
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["scenarios"].take()
}

fn verdicts(report: &Value) -> Vec<&str> {
    report["promises"]
        .as_array()
        .unwrap()
        .iter()
        .map(|promise| promise["verdict"].as_str().unwrap())
        .collect()
}

/// An example without its timeline, which comes first.
fn cluster_of(example: &str) -> &str {
    example.split_once("---\n").unwrap().1
}

#[test]
fn the_built_in_scenarios_show_the_three_faults_fixed() {
    let all = reports(&[], "");
    let (ceiling, mark, above) = (&all[0], &all[1], &all[2]);
    let peak = ceiling["samples"]
        .as_array()
        .unwrap()
        .iter()
        .map(|sample| sample["nodes"].as_u64())
        .max();
    assert_eq!(peak, Some(Some(10)));
    assert_eq!(ceiling["ending"]["pendingPods"], 12);
    assert_eq!(
        mark["reasons"][0]["subjects"],
        json!(["worker-001"]),
        "the database's machine stays"
    );
    assert_eq!(mark["ending"]["leftovers"], json!([]));
    assert_eq!(mark["waiting"]["pods"], 8);
    assert_eq!(above["ending"]["replicas"], json!({"worker": 1}));
    for report in [ceiling, mark, above] {
        assert_eq!(verdicts(report), ["kept"; 7]);
    }
    assert_eq!(
        reports(&[], ""),
        all,
        "the same input gives the same output"
    );
}

#[test]
fn the_manuals_timeline_plays() {
    let manual = include_str!("../docs/simulation.md");
    let timeline = manual
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let report = &reports(&["-"], &format!("{timeline}---\n{}", cluster_of(CEILING)))[0];
    assert!(
        report["events"].to_string().contains("has failed"),
        "{report:#}"
    );
    assert_eq!(verdicts(report), ["kept"; 7]);
}

#[test]
fn flags_try_other_settings_and_a_duration_is_kept() {
    let slow = ABOVE_MAX.replacen("spec:\n", "spec:\n  duration: 1h\n", 1);
    let report = &reports(&["-", "--node-delete-delay-after-taint=2h"], &slow)[0];
    assert_eq!(report["ending"]["nodes"], 15);
    assert!(
        (report["nodeHours"].as_f64().unwrap() - 15.0).abs() < 0.1,
        "{report:#}"
    );
    assert_eq!(
        verdicts(report)
            .iter()
            .filter(|verdict| **verdict == "notJudged")
            .count(),
        2
    );
}

#[test]
fn a_dump_of_pods_without_their_controllers_goes_on_from_where_it_was_taken() {
    let (created, labels) = ("2025-03-01T00:00:00Z", json!({"set": "w"}));
    let bounds = plimsoll_sim::manifest::bounds(plimsoll_sim::Flavor::MachineApi, 1, 3);
    let machinery = |kind: &str, name: &str, spec: Value| {
        json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": kind, "spec": spec, "metadata": {"name": name,
            "namespace": "openshift-machine-api", "labels": labels, "annotations": bounds, "creationTimestamp": created}})
    };
    let set = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {}}});
    let mut items = vec![machinery("MachineSet", "w", set)];
    for host in ["ip-1", "ip-2"] {
        let node = plimsoll_sim::manifest::node(host, &plimsoll_sim::Shape::default());
        items.push(machinery(
            "Machine",
            &format!("w-{host}"),
            json!({"providerID": node["spec"]["providerID"]}),
        ));
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": true});
        items.extend([node, json!({"apiVersion": "v1", "kind": "Pod", "status": {"phase": "Running"},
            "metadata": {"name": host, "namespace": "shop", "ownerReferences": [owner]},
            "spec": {"nodeName": host, "containers": [{"name": "web", "resources": {"requests": {"cpu": "100m"}}}]}})]);
    }
    let report = &reports(
        &["-"],
        &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    )[0];
    let ending = json!({"replicas": {"w": 1}, "nodes": 1, "runningPods": 2, "pendingPods": 0, "leftovers": []});
    assert_eq!(report["ending"], ending, "{report:#}");
    assert_eq!(verdicts(report), ["kept"; 7]);
}

#[test]
fn wrong_input_names_its_place() {
    for (from, to, expected) in [
        (
            "  steps:",
            "  stepz:",
            "standard input:9: Timeline/ceiling: spec.stepz: unknown field",
        ),
        (
            "memory: 2Gi",
            "memory: 2GB",
            "standard input:131: Deployment/load: spec.template.spec.containers[0].resources.requests.memory: must be a quantity",
        ),
        (
            "replicas: 20",
            "replicas: 2000000000",
            "standard input:120: Deployment/load: spec.replicas: must be a whole number from 0 to 50000",
        ),
        (
            "name: load, replicas: 32",
            "name: lode, replicas: 32",
            "standard input:13: Timeline/ceiling: spec.steps[1].scale: the step at 70s (Deployment lode is scaled to 32): there is no Deployment lode",
        ),
        (
            "  steps:",
            "  flags: [--max-nodes=1]\n  steps:",
            "standard input:9: Timeline/ceiling: spec.flags: ",
        ),
        (
            "kind: MachineSet\n",
            "kind: Other\n",
            "there is no MachineSet",
        ),
    ] {
        let output = simulate(&["-"], &CEILING.replace(from, to));
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && error.contains(expected),
            "{to}: {error}"
        );
    }
}

#[test]
fn a_misspelt_or_invalid_setting_is_noted_with_its_place() {
    for (from, to, expected) in [
        (
            "resourceLimits",
            "resourcelimits",
            "standard input:22: ClusterAutoscaler/default: spec.resourcelimits: is not a known field",
        ),
        (
            "maxNodesTotal: 10",
            "maxNodesTotal: ten",
            "standard input:23: ClusterAutoscaler/default: spec.resourceLimits.maxNodesTotal: ",
        ),
    ] {
        let notes = reports(&["-"], &CEILING.replace(from, to))[0]["notes"].to_string();
        assert!(notes.contains(expected), "{notes}");
    }
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let output = simulate(
        &["-"],
        &ABOVE_MAX.replace("name: above-max", r#"name: "a\e[2Jb""#),
    );
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains(r"a\u{1b}[2Jb") && !text.contains('\u{1b}'),
        "{text}"
    );
}
