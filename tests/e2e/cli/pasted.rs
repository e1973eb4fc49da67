//! A whole command line of Cluster Autoscaler, pasted into `plan` and `simulate`.

use plimsoll_sim::Flavor;
use plimsoll_sim::manifest::Group;
use serde_json::{Value, json};

use crate::support::{Folder, finish, plimsoll};

pub const LINE: &str = "./cluster-autoscaler --cloud-provider=clusterapi --namespace=scaling
    --kubeconfig=/nonexistent/value --clusterapi-cloud-config-authoritative --address :8085
    --node-group-auto-discovery=clusterapi:namespace=a,clusterName=b,tier=web --leader-elect
    --leader-elect-lease-duration=137s --leader-elect-renew-deadline 107s --leader-elect-retry-period=26s
    --leader-elect-resource-name cluster-autoscaler --leader-elect-resource-lock=leases
    --write-status-configmap=false --status-config-map-name=status --emit-per-nodegroup-metrics
    --max-inactivity=5m --max-failing-time=20m --logging-format=json --logtostderr --scan-interval=10s
    --max-nodes-total=24 --skip_nodes_with_system_pods=false -v=4";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace()
}

/// The JSON on standard output, and standard error.
fn run(command: &str, flags: &str) -> (Value, String) {
    let done = finish(
        plimsoll()
            .args(words(command))
            .args(words(flags))
            .arg("-ojson"),
    )
    .require_success();
    (done.json(), done.errors)
}

#[test]
fn plan_and_simulate_take_the_line_and_say_what_has_no_effect() {
    let (plan, _) = run("plan -f examples/dump.yaml", LINE);
    assert_eq!(plan["status"]["limits"][0]["max"], "24");
    let (story, _) = run("simulate examples/stale-mark.yaml", LINE);
    for notes in [&plan["notes"], &story["scenarios"][0]["notes"]] {
        let notes = notes.to_string();
        for flag in words("address leader-elect-renew-deadline max-inactivity scan-interval") {
            assert!(
                notes.contains(&format!("--{flag} has no effect")),
                "{notes}"
            );
        }
        assert!(!notes.contains("--max-nodes-total"), "{notes}");
    }
    let (plain, _) = run("plan -f examples/dump.yaml", "");
    assert!(!plain["notes"].to_string().contains("no effect"));
    for wrong in [
        "plan dump.yaml",
        "plan --max-inactivity=soon",
        "simulate --nodes=1:2:a",
    ] {
        assert!(
            plimsoll::cli::parse(words("plimsoll").chain(words(wrong))).is_err(),
            "{wrong}"
        );
    }
}

#[test]
fn on_cluster_api_the_line_alone_gives_chart_values() {
    let (values, warnings) = run("plan --chart-values", LINE);
    let expected = json!({
        "cloudProvider": "clusterapi",
        "autoDiscovery": ["clusterapi:namespace=a,clusterName=b,tier=web"],
        "workloadCluster": {"namespace": "scaling"},
        "settings": {
            "leader-elect-lease-duration": "137s", "leader-elect-renew-deadline": "107s",
            "leader-elect-retry-period": "26s", "leader-elect-resource-name": "cluster-autoscaler",
            "write-status-configmap": "false", "status-config-map-name": "status",
            "emit-per-nodegroup-metrics": "true", "max-inactivity": "5m", "max-failing-time": "20m",
            "logging-format": "json", "max-nodes-total": 24, "skip-nodes-with-system-pods": "false", "v": 4,
        },
    });
    assert_eq!(values, expected);
    for named in words("--address --leader-elect --scan-interval workloadCluster.kubeconfigSecret")
    {
        assert!(warnings.contains(named), "{warnings}");
    }
}

#[test]
fn the_groups_in_a_dump_tell_which_provider_the_values_are_for() {
    let folder = Folder::default();
    for flavor in [Flavor::MachineApi, Flavor::ClusterApiV1Beta2] {
        let group = Group::new("a", 0).bounds(0, 5).manifest(flavor);
        let dump = folder.write("dump.json", &group.to_string());
        let command = format!("plan --chart-values -f {}", dump.display());
        assert_eq!(
            run(&command, "--max-nodes-total=3").0,
            json!({"cloudProvider": flavor.provider(), "settings": {"max-nodes-total": 3}})
        );
    }
}
