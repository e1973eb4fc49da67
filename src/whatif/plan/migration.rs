//! `plimsoll plan --chart-values`: how Cluster Autoscaler is set up, as values for the chart.

use std::io::Write;

use anyhow::{bail, ensure};
use plimsoll_collector::{AutoDiscovery, CloudProvider, Settings, snapshot_of};
use plimsoll_proto::v1::{Policy, Snapshot};
use plimsoll_proto::words::printable;
use serde_json::{Value, json};

use super::{Args, chart};
use crate::flags::{ClusterFlags, with_environment};
use crate::show::text::{self, Format, describe};

pub(super) async fn print_values(args: &Args) -> anyhow::Result<()> {
    let (policy, provider) = settings(args).await?;
    let mut values = chart::values(&policy, &args.settings.policy);
    args.foreign.warnings().iter().for_each(|x| warn(x));
    for (name, text) in args.pasted.given() {
        match name {
            "address" | "leader-elect" => warn(&format!("--{name} is left out: the chart sets it")),
            _ => values["settings"][name] = json!(text),
        }
    }
    if args.settings.require_cluster_autoscaler {
        values["settings"]["require-cluster-autoscaler"] = json!(true);
    }
    let discovery = &args.settings.discovery.node_group_auto_discovery;
    if !discovery.is_empty() {
        values["autoDiscovery"] = discovery.iter().map(as_flag).collect();
    }
    if provider == CloudProvider::ClusterApi {
        values["cloudProvider"] = json!("clusterapi");
        add_clusters(&args.cluster, &mut values);
    }
    text::emit(&match args.output.format {
        Format::Json => text::render(&values, Format::Json)?,
        _ => chart::yaml(&values)?,
    })?;
    Ok(())
}

/// From the ClusterAutoscaler and the flags. On Cluster API the flags are all that there usually is.
async fn settings(args: &Args) -> anyhow::Result<(Policy, CloudProvider)> {
    let named = args.settings.discovery.cloud_provider;
    let view = match args.view().await {
        Ok(view) => view,
        // A pasted line names kubeconfigs that only its pod has.
        Err(error) if named == CloudProvider::ClusterApi && args.files.is_empty() => {
            let cause = describe(error.as_ref());
            warn(&format!("{cause}; these values come from the flags alone"));
            return Ok((flags_alone(args), named));
        }
        Err(error) => return Err(error),
    };
    for (object, message) in &view.slips {
        warn(&view.places.blame(object, message));
    }
    let is_cluster_api = named == CloudProvider::ClusterApi || has_only_cluster_api(&view.snapshot);
    let policy = view.snapshot.policy.unwrap_or_default();
    if policy.halted.is_empty() {
        return Ok((policy, named));
    }
    if policy.halted != halted_by_absence()? {
        bail!("there are no settings to convert: {}", policy.halted);
    }
    if is_cluster_api {
        return Ok((policy, CloudProvider::ClusterApi));
    }
    ensure!(
        args.settings.policy.given().next().is_some() || args.pasted.given().next().is_some(),
        "there are no settings to convert: {}; without one, give Cluster Autoscaler's flags",
        policy.halted
    );
    warn("there is no ClusterAutoscaler; these values come from the flags alone");
    Ok((policy, named))
}

fn flags_alone(args: &Args) -> Policy {
    let settings = args.settings.settings(args.cluster.kube.namespace());
    snapshot_of([], &settings).policy.unwrap_or_default()
}

/// What the policy says if the ClusterAutoscaler is missing, rather than invalid.
fn halted_by_absence() -> anyhow::Result<String> {
    let settings = with_environment(Settings {
        require_cluster_autoscaler: true,
        ..Settings::default()
    })?;
    Ok(snapshot_of([], &settings).policy.unwrap_or_default().halted)
}

fn has_only_cluster_api(snapshot: &Snapshot) -> bool {
    let mut apis = snapshot.groups.iter().filter_map(|x| x.api.as_ref());
    !snapshot.groups.is_empty() && apis.all(|api| api.group != "machine.openshift.io")
}

fn as_flag(discovery: &AutoDiscovery) -> String {
    let special = [
        ("namespace", &discovery.namespace),
        ("clusterName", &discovery.cluster_name),
    ];
    let special = special.map(|(key, value)| Some(format!("{key}={}", value.as_ref()?)));
    let labels = discovery.labels.iter();
    let labels = labels.map(|(key, value)| format!("{key}={value}"));
    let terms: Vec<String> = special.into_iter().flatten().chain(labels).collect();
    format!("clusterapi:{}", terms.join(","))
}

/// A flag names a kubeconfig's file, and the chart needs the Secret that it came from.
fn add_clusters(flags: &ClusterFlags, values: &mut Value) {
    let is_given = |flag: &Option<String>| flag.as_ref().is_some_and(|path| !path.is_empty());
    let has_kubeconfig = is_given(&flags.kube.kubeconfig);
    if has_kubeconfig {
        warn(
            "if --kubeconfig is Cluster Autoscaler's, name its Secret in workloadCluster.kubeconfigSecret",
        );
    }
    if is_given(&flags.management.cloud_config) {
        warn("name the Secret of --cloud-config in managementCluster.kubeconfigSecret");
    }
    if let Some(namespace) = flags.kube.namespace.as_ref().filter(|_| has_kubeconfig) {
        values["workloadCluster"] = json!({"namespace": namespace});
    }
}

fn warn(warning: &str) {
    // Nowhere is left to report a failure of standard error.
    let _ = writeln!(std::io::stderr(), "warning: {}", printable(warning));
}
