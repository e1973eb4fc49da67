//! `plimsoll plan`, on files and on a real API server.

use plimsoll::flags::PolicyFlags;
use plimsoll_collector::{Settings, snapshot_of};
use plimsoll_sim::Flavor;
use plimsoll_sim::manifest::{self, Group};
use serde_json::{Value, json};

use crate::support::{ControlPlane, Finished, Folder, finish, plimsoll};

const DUMP: &str = include_str!("../../../examples/dump.yaml");

fn plan(text: &str, flags: &[&str]) -> Finished {
    let folder = Folder::default();
    folder.write("dump.yaml", text);
    finish(
        plimsoll()
            .current_dir(folder.path())
            .args(["plan", "-f", "dump.yaml"])
            .args(flags),
    )
}

fn data(text: &str, flags: &[&str]) -> Value {
    plan(text, &[flags, &["-o", "json"]].concat()).json()
}

fn codes(data: &Value) -> Vec<&str> {
    data["audit"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["code"].as_str().unwrap())
        .collect()
}

#[test]
fn a_dump_gives_steps_reasons_and_an_audit() {
    let Finished { code, output, .. } = plan(DUMP, &[]);
    assert_eq!(code, 0);
    for wanted in [
        "At 2026-01-31T09:15:00Z",
        "resize worker from 1 to 2",
        "shop/report",
        "20Gi",
        "dump.yaml:31: Machine/openshift-machine-api/worker-x7k2p",
    ] {
        assert!(output.contains(wanted), "{wanted} in {output}");
    }
    assert_eq!(plan(DUMP, &["--strict"]).code, 3);
}

#[test]
fn standard_input_gives_the_same_plan() {
    let folder = Folder::default();
    let file = std::fs::File::open(folder.write("in", DUMP)).unwrap();
    let Finished { output, .. } = finish(plimsoll().args(["plan", "-f", "-"]).stdin(file));
    assert_eq!(
        output.replace("standard input", "dump.yaml"),
        plan(DUMP, &[]).output
    );
}

#[test]
fn flags_outweigh_the_cluster_autoscaler() {
    assert_eq!(data(DUMP, &[])["scaleUp"]["plan"]["resizes"][0]["to"], 2);
    let tried = data(DUMP, &["--cores-total=0:3"]);
    assert!(tried["scaleUp"]["verdicts"].as_array().unwrap().is_empty());
    assert_eq!(codes(&tried), ["limit-passed", "stale-delete-mark"]);
}

#[test]
fn the_audit_finds_groups_outside_their_bounds_and_stale_taints() {
    let tainted = DUMP.replace("    status:\n      capacity", "    spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}\n    status:\n      capacity");
    assert_eq!(
        codes(&data(&tainted.replace("replicas: 1", "replicas: 5"), &[])),
        ["above-maximum", "stale-delete-mark", "stale-taint"]
    );
    assert_eq!(
        codes(&data(
            &DUMP.replace("min-size: \"1\"", "min-size: \"3\""),
            &[]
        ))[0],
        "below-minimum"
    );
}

#[test]
fn wrong_input_is_named_and_never_printed_raw() {
    let Finished { code, output, .. } =
        plan(&DUMP.replace("maxNodesTotal: 6", "maxNodesTotal: six"), &[]);
    assert_eq!(code, 3);
    assert!(
        output.contains(
            "dump.yaml:11: ClusterAutoscaler/default: spec.resourceLimits.maxNodesTotal: "
        ) && !output.contains("resize worker"),
        "{output}"
    );

    let hostile = DUMP.replace(
        "name: report\n      namespace",
        "name: \"\\e[2J\"\n      namespace",
    );
    for format in ["text", "json", "yaml"] {
        let Finished { output, .. } = plan(&hostile, &["-o", format]);
        assert!(
            output.contains("[2J") && !output.contains('\u{1b}'),
            "{output}"
        );
    }
    let Finished { code, errors, .. } = plan("kind: Pod\nx: a: b", &[]);
    assert!(code == 1 && errors.contains("dump.yaml:2: "), "{errors}");
}

#[test]
fn a_misspelt_limit_is_a_finding_with_its_line_and_the_likely_field() {
    let misspelt = DUMP.replace("resourceLimits", "resourcelimits");
    let told = "dump.yaml:10: ClusterAutoscaler/default: spec.resourcelimits: is not a known field, and is not read; did you mean resourceLimits?";
    assert!(plan(&misspelt, &[]).output.contains(told));
    assert!(plan(&misspelt, &["--chart-values"]).errors.contains(told));
    assert_eq!(codes(&data(&misspelt, &[]))[0], "misspelt-field");

    let halted = data(&DUMP.replace("maxNodesTotal", "maxNodeTotal"), &[]);
    assert_eq!(codes(&halted)[..2], ["misspelt-field", "invalid"]);
    assert_eq!(halted["audit"][1]["place"], "dump.yaml:11");

    let unknown = DUMP.replace("      scaleDown:", "      future: 1\n      scaleDown:");
    assert_eq!(codes(&data(&unknown, &[])), codes(&data(DUMP, &[])));
}

#[test]
fn chart_values_give_the_cluster_autoscalers_policy() {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        policy: PolicyFlags,
    }
    let object = manifest::cluster_autoscaler(json!({
        "resourceLimits": {"maxNodesTotal": 24, "cores": {"min": 8, "max": 128}, "memory": {"min": 4, "max": 256},
            "gpus": [{"type": "a100", "min": 0, "max": 16}, {"type": "t4", "min": 1, "max": 4}]},
        "scaleDown": {"enabled": true, "delayAfterAdd": "90s", "delayAfterDelete": "1.5s", "delayAfterFailure": "1h",
            "unneededTime": "0s", "utilizationThreshold": "0.35", "cordonNodeBeforeTerminating": "Disabled"},
        "scaleUp": {"newPodScaleUpDelay": "10s"}, "maxPodGracePeriod": 60, "maxNodeProvisionTime": "20m",
        "podPriorityThreshold": -5, "balanceSimilarNodeGroups": true, "balancingIgnoredLabels": ["a", "b"],
        "ignoreDaemonsetsUtilization": true, "skipNodesWithLocalStorage": false, "logVerbosity": 4,
        "expanders": ["Priority", "LeastWaste"], "enforceNodeGroupMinSize": "Enabled", "startupTaints": ["c"],
    }));
    let values = data(&object.to_string(), &["--chart-values"]);
    let yaml = plan(&object.to_string(), &["--chart-values"]).output;
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), values);
    let mut line = vec!["plimsoll".to_owned()];
    for (name, value) in values["settings"].as_object().unwrap() {
        for value in value.as_array().cloned().unwrap_or(vec![value.clone()]) {
            line.push(format!(
                "--{name}={}",
                value.as_str().map_or(value.to_string(), Into::into)
            ));
        }
    }
    let policy = <Flags as clap::Parser>::try_parse_from(line)
        .unwrap()
        .policy
        .policy();
    let from_flags = snapshot_of(
        [],
        &Settings {
            policy,
            ..Settings::default()
        },
    );
    let mut from_object = snapshot_of([object], &Settings::default()).policy.unwrap();
    assert!(from_object.cluster_autoscaler.take().is_some());
    assert_eq!(from_flags.policy, Some(from_object));

    let expected =
        json!({"max-nodes-total": 6, "cores-total": "4:64", "scale-down-unneeded-time": "5m"});
    assert_eq!(data(DUMP, &["--chart-values"])["settings"], expected);
    assert_eq!(
        plan(
            &DUMP.replace("name: default", "name: other"),
            &["--chart-values"]
        )
        .code,
        1
    );
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn a_live_cluster_and_its_dump_give_the_same_plan() {
    let (plane, flavor) = (ControlPlane::bare().await, Flavor::MachineApi);
    let Finished { code, output, .. } = finish(&mut plane.plimsoll("plan"));
    assert!(
        code == 0 && output.contains("no machine API is served"),
        "{output}"
    );

    plane.install(flavor).await;
    let namespace = manifest::object(&plimsoll_sim::Kind::NAMESPACE, "", manifest::NAMESPACE);
    let limit = manifest::cluster_autoscaler(json!({"enforceNodeGroupMinSize": "Enabled"}));
    for object in [
        namespace,
        limit,
        Group::new("a", 0).bounds(2, 5).manifest(flavor),
        manifest::control_plane_node("master"),
    ] {
        plane.api.apply(&object).await.unwrap();
    }
    let flags = ["--at=2040-01-01T00:00:00Z", "-o", "json"];
    let live: Value = finish(plane.plimsoll("plan").args(flags)).json();
    assert_eq!(
        live["scaleUp"]["verdicts"][0]["step"],
        "resize a from 0 to 2"
    );
    for format in ["yaml", "json"] {
        let kinds = "nodes,pods,machinesets.machine.openshift.io,clusterautoscalers";
        let saved = data(
            &finish(plane.kubectl().args(["get", kinds, "-A", "-o", format])).output,
            &flags[..1],
        );
        for part in ["status", "scaleUp", "scaleDown"] {
            assert_eq!(saved[part], live[part]);
        }
    }
    let Finished { code, errors, .. } = finish(
        plimsoll()
            .args(["plan", "--kubeconfig"])
            .arg(plane.kubeconfig_with("guest")),
    );
    assert!(
        code == 1 && errors.contains("missing the right to list and watch nodes"),
        "{errors}"
    );
}

#[test]
fn a_request_that_was_never_applied_has_not_expired() {
    let example = include_str!("../../../examples/training.yaml");
    let Finished { output: text, .. } = plan(example, &["--enable-provisioning-requests"]);
    assert!(
        text.contains("request default/train: ") && !text.contains("time is up"),
        "{text}"
    );
}
