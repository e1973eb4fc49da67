//! The chart's values stay in step with the binary that they configure.

use std::collections::BTreeMap;

use clap::CommandFactory;
use plimsoll::cli::{self, Cli};
use plimsoll_collector::{Settings, snapshot_of};
use serde_json::{Map, Value, json};

use super::chart::{HELMS, arguments, arguments_of, helm, of_kind, render};
use super::{CHART, output};
use crate::support::{Folder, plimsoll, program};

/// Flags that the chart sets from other values, or that only one actuator may have.
const NO_SETTINGS: &str =
    "address cloud-config cloud-provider clusterapi-cloud-config-authoritative
    dry-run engine identity kubeconfig leader-elect listen namespace node-group-auto-discovery
    prices record-dir record-max-bytes upstream-listen";

/// The name of each setting's definition in the schema.
fn settings() -> BTreeMap<String, String> {
    let schema = include_str!("../../../../helm/plimsoll/values.schema.json");
    let schema: Value = serde_json::from_str(schema).unwrap();
    let settings = schema["properties"]["settings"]["properties"].as_object();
    let definition = |x: &Value| x["$ref"].as_str().unwrap().replace("#/definitions/", "");
    let settings = settings.unwrap().iter();
    settings
        .map(|(name, x)| (name.clone(), definition(x)))
        .collect()
}

fn error_of(flag: &str, value: &str) -> Option<String> {
    let parsed = cli::parse(["plimsoll", "run", &format!("--{flag}={value}")]);
    parsed.err().map(|error| error.to_string())
}

fn rendered_with(version: &str, values: &str) -> Vec<Value> {
    let folder = Folder::default();
    let values = folder.write("values.yaml", values);
    render(
        version,
        &format!("--set=tls.source=existing -f {}", values.display()),
    )
}

fn require_accepted(objects: &[Value]) {
    for args in objects.iter().filter_map(arguments) {
        let error = cli::parse(["plimsoll"].iter().chain(&args)).err();
        assert_eq!(error.map(|error| error.to_string()), None, "{}", args[0]);
    }
}

#[test]
fn the_schema_has_every_flag_and_no_other() {
    let (cli, mut listed) = (Cli::command(), settings());
    for arg in cli.find_subcommand("run").unwrap().get_arguments() {
        let name = arg.get_long().unwrap();
        let is_refused = error_of(name, "1").is_some_and(|x| x.contains("cannot honour"));
        let takes = |value| error_of(name, value).is_none();
        let expected = match arg.get_value_names().map(|names| names[0].as_str()) {
            _ if NO_SETTINGS.split_whitespace().any(|other| other == name) => None,
            Some("BOOL") if is_refused => Some("refusedSwitch"),
            _ if is_refused => Some("refused"),
            Some("BOOL") => Some("switch"),
            Some("DURATION") => Some("goDuration"),
            Some("FORMAT") => Some("logFormat"),
            _ if takes("x") && !takes("X") => Some("objectName"),
            _ if takes("x") && !takes("") => Some("key"),
            _ if takes("x") => Some("flag"),
            Some("N") if takes("-1") => Some("integer"),
            Some("N" | "SECONDS") if takes("0") => Some("count"),
            Some("N") => Some("positiveCount"),
            Some("NUMBER") if takes("100") => Some("percentage"),
            Some("NUMBER") => Some("ratio"),
            Some("SHARE") => Some("share"),
            Some("MIN:MAX") => Some("range"),
            Some("TYPE:MIN:MAX") => Some("gpuRange"),
            Some("NAMES") => Some("expanders"),
            _ => Some("flag"),
        };
        let listed = listed.remove(name);
        assert_eq!(listed.as_deref(), expected, "{name} in values.schema.json");
    }
    assert_eq!(listed, BTreeMap::new());
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn every_setting_reaches_a_service_that_takes_it() {
    let samples = [
        "1", "1s", "1:2", "a:1:2", "a=1", "5%", "random", "json", "false", "",
    ];
    let sample = |name: String| {
        let value = samples.iter().find(|x| error_of(&name, x).is_none());
        // The three TLS flags are wrong alone.
        (name, json!(value.unwrap_or(&"file")))
    };
    let mut all: Map<String, Value> = settings().into_keys().map(sample).collect();
    all["leader-elect-renew-deadline"] = json!("1m");
    all["leader-elect-lease-duration"] = json!("1m0.5s");
    for version in HELMS {
        let objects = rendered_with(version, &json!({"settings": all}).to_string());
        require_accepted(&objects);
        let passed = Value::from(objects).to_string();
        for name in all.keys() {
            assert!(passed.contains(&format!("--{name}=")), "{name}");
        }
    }
}

#[test]
#[ignore = "needs Helm"]
fn the_chart_takes_the_values_that_the_services_take() {
    let samples = json!({
        "expendable-pods-priority-cutoff": [-10, "-10", 1.5, "010", 3e9, "-2147483648", "-2147483649"],
        "max-nodes-total": [0, "24", -1, "ten", true, ["1", "x"], "2147483647", "2147483648"],
        "max-nodes-per-scaleup": [1, 0, "0"],
        "scale-down-utilization-threshold": [0.5, 1, ".5", "5e-1", "5e1", 50, "50", "50%", "0,5"],
        "max-total-unready-percentage": [45, "99.5", 101, "101", ""],
        "consolidation-min-saving": [0.05, "5%", 1, "5", "100%"],
        "cores-total": ["8:128", "8:8", 128, "128", "128:8", "0:3000000000"],
        "gpu-total": [["a:0:8", "b:9:10"], "0:8", ["a:0:8", "b:10:9"]],
        "expander": ["priority,least-waste", "cheapest", "price,"],
        "scale-down-unneeded-time": ["1h1.5m", 0, "-1m", "1.2.3s", ["1"]],
        "scale-down-enabled": [["false"], ["no"]],
        "logging-format": ["json", "xml"],
        "startup-taint": ["a", "", [""]],
        "status-config-map-name": ["mine", "Mine", "plimsoll-journal"],
        "price": [["a=1", "a/spot=0.5"], "a", "a/b=1", "a=$1", "a=1e7"],
        "nodes": ["", false],
        "enable-pod-group-support": [false, ""],
    });
    for (name, values) in samples.as_object().unwrap() {
        for value in values.as_array().unwrap() {
            let text = |x: &Value| x.as_str().map_or(x.to_string(), String::from);
            let given = value.as_array().cloned().unwrap_or(vec![value.clone()]);
            let is_taken = given.iter().all(|x| error_of(name, &text(x)).is_none());
            let mut render = helm("helm", "template", "--set=tls.source=none");
            let done = render.arg(format!("--set-json=settings.{name}={value}"));
            let done = done.output().unwrap();
            let errors = String::from_utf8_lossy(&done.stderr);
            assert_eq!(done.status.success(), is_taken, "{name}: {value} {errors}");
            assert!(is_taken || errors.contains(name), "{errors}");
        }
    }
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn it_is_a_subchart_with_a_condition_and_an_image_by_digest() {
    let parent = Folder::default();
    let dependency = json!({"name": "plimsoll", "version": "*", "condition": "plimsoll.enabled"});
    let chart = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    parent.write("Chart.yaml", &chart.to_string());
    let digest = format!("sha256:{}", "a".repeat(64));
    let values = json!({"image": {"repository": "r", "digest": digest}});
    parent.write("values.yaml", &json!({"plimsoll": values}).to_string());
    std::fs::create_dir(parent.path().join("charts")).unwrap();
    std::os::unix::fs::symlink(CHART, parent.path().join("charts/plimsoll")).unwrap();
    for version in HELMS {
        for (enabled, count) in [(true, 6), (false, 0)] {
            let mut render = program(version);
            render.arg("template").arg(parent.path());
            let rendered = output(render.arg(format!("--set=plimsoll.enabled={enabled}")));
            let images = rendered.lines().filter(|x| x.contains(" image: "));
            let images = Vec::from_iter(images.map(str::trim));
            assert_eq!(images, vec![format!("image: \"r@{digest}\""); count]);
        }
    }
}

#[test]
#[ignore = "needs Helm"]
fn the_values_of_a_pasted_command_line_install() {
    let line = crate::cli::pasted::LINE.split_whitespace();
    let values = output(plimsoll().args(["plan", "--chart-values"]).args(line));
    let objects = rendered_with("helm", &values);
    require_accepted(&objects);
    assert!(arguments_of(&objects, "collector").contains(&"--max-nodes-total=24"));
    assert!(arguments_of(&objects, "actuator").contains(&"--write-status-configmap=false"));
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn the_priorities_become_a_table_that_the_collector_reads() {
    for version in HELMS {
        let values = r#"priorities: {1000000: ['/spot-\d+$', "a: #b"], -1: [".*"]}"#;
        let objects = rendered_with(version, values);
        let settings = Settings {
            namespace: "default".into(),
            ..Settings::default()
        };
        let snapshot = snapshot_of(of_kind(&objects, "ConfigMap").cloned(), &settings);
        let rules = snapshot.policy.unwrap().scale_up.unwrap().priorities;
        let rules: Value = rules
            .iter()
            .map(|x| json!([x.priority, x.patterns]))
            .collect();
        assert_eq!(
            rules,
            json!([[1000000, [r"/spot-\d+$", "a: #b"]], [-1, [".*"]]])
        );
        assert_eq!(
            of_kind(&rendered_with(version, "{}"), "ConfigMap").count(),
            0
        );
    }
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn whoever_reaches_a_cluster_mounts_its_whole_secret_and_the_extra_volumes() {
    let extra = json!({
        "extraVolumes": [{"name": "plugin", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "plugin", "mountPath": "/plugin"}],
    });
    let values = json!({
        "autoDiscovery": ["clusterapi:clusterName=a"], "collector": extra, "actuator": extra,
        "workloadCluster": {"kubeconfigSecret": "w", "key": "relative"},
        "managementCluster": {"kubeconfigSecret": "m"},
    });
    for version in HELMS {
        let mut mounting = Vec::new();
        for object in rendered_with(version, &values.to_string()) {
            let pod = &object["spec"]["template"]["spec"];
            if !pod["volumes"].to_string().contains("plugin") {
                continue;
            }
            let (args, volumes) = (
                arguments(&object).unwrap(),
                pod["volumes"].as_array().unwrap(),
            );
            for (secret, flag) in [
                ("w", "--kubeconfig=/etc/plimsoll/workloadCluster/relative"),
                ("m", "--cloud-config=/etc/plimsoll/managementCluster/value"),
            ] {
                let whole = json!({"secretName": secret});
                assert!(volumes.iter().any(|x| x["secret"] == whole), "{volumes:?}");
                assert!(args.contains(&flag), "{args:?}");
            }
            assert_eq!(
                pod["containers"][0]["volumeMounts"][0]["mountPath"],
                "/plugin"
            );
            mounting.push(args[0].to_owned());
        }
        mounting.sort();
        assert_eq!(mounting, ["actuator", "clean-up", "collector"]);
    }
}

#[test]
#[ignore = "needs Helm"]
fn on_openshift_the_lease_outlasts_a_restart_of_the_api_server() {
    let objects = render("helm", "--set=tls.source=none -f values-openshift.yaml");
    assert!(arguments_of(&objects, "actuator").contains(&"--leader-elect-renew-deadline=107s"));
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn common_labels_extra_objects_and_the_engines_volumes_arrive() {
    let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"home": "{{ .Release.Namespace }}"}});
    let values = json!({
        "commonLabels": {"team": "a", "app.kubernetes.io/name": "other"},
        "extraObjects": [map("object"), map("text").to_string()],
        "engine": {"extraVolumes": [{"name": "model", "emptyDir": {}}], "extraVolumeMounts": [{"name": "model", "mountPath": "/model"}]},
        "monitoring": {"serviceMonitor": {"enabled": true}, "rules": {"enabled": true}, "dashboard": {"enabled": true}},
        "priorities": {"1": ["a"]},
    });
    for version in HELMS {
        let (extra, own): (Vec<_>, Vec<_>) = (rendered_with(version, &values.to_string())
            .into_iter())
        .partition(|x| x["data"]["home"] == "default");
        assert_eq!(extra.len(), 2);
        for object in &own {
            let pod = object.pointer("/spec/template").unwrap_or(object);
            for labels in [object, pod].map(|x| &x["metadata"]["labels"]) {
                assert_eq!(
                    [&labels["team"], &labels["app.kubernetes.io/name"]],
                    ["a", "plimsoll"],
                    "{object}"
                );
            }
            assert!(
                !object["spec"]["selector"].to_string().contains("team"),
                "{object}"
            );
        }
        let engine = own
            .iter()
            .find(|x| arguments(x).is_some_and(|args| args[0] == "engine"));
        let pod = &engine.unwrap()["spec"]["template"]["spec"];
        assert_eq!(
            [
                &pod["volumes"][0]["name"],
                &pod["containers"][0]["volumeMounts"][0]["name"]
            ],
            ["model"; 2]
        );
    }
}
