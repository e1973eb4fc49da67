use std::collections::BTreeSet;

use super::*;
use crate::support::{Folder, Process, program};

const DASHBOARD: &str = include_str!("../../../../helm/plimsoll/files/dashboard.json");

/// What dashboards and alerts made for Cluster Autoscaler ask for.
const INHERITED: &str = "cluster_safe_to_autoscale nodes_count node_groups_count
    unschedulable_pods_count max_nodes_count cluster_cpu_current_cores cluster_memory_current_bytes
    cpu_limits_cores memory_limits_bytes unneeded_nodes_count unremovable_nodes_count
    scale_down_in_cooldown pending_node_deletions last_activity node_taints_count
    node_group_min_count node_group_max_count node_group_target_count node_group_healthiness
    node_group_backoff_status scaled_up_nodes_total scaled_down_nodes_total failed_scale_ups_total
    errors_total evicted_pods_total failed_node_creations_total old_unregistered_nodes_removed_count
    skipped_scale_events_count function_duration_seconds_bucket function_duration_quantile_seconds
    function_duration_quantile_seconds_count";

#[tokio::test]
#[ignore = "needs a control plane, Helm and Prometheus"]
async fn prometheus_reads_the_metrics_the_rules_and_the_dashboard() {
    let (plane, stage) = small_cluster().await;
    let master = plimsoll_sim::manifest::control_plane_node("master");
    stage.api.create(&master).await.unwrap();
    let [first, second, no_engine, api] = [(); 4].map(|()| Port::free());
    let start = |port: &Port, flags: &[&str]| {
        let (address, limits) = (
            format!("--address={port}"),
            ["--max-nodes-total=0", "--cores-total=0:14"],
        );
        plane.run_plimsoll(
            Flavor::MachineApi,
            &[&POLICY[..], &limits, &[&address], flags].concat(),
        )
    };
    let mut leader = start(&first, &["--emit-per-nodegroup-metrics"]);
    leader.until_logged("leading").await;
    let _standby = start(
        &second,
        &[
            "--engine",
            &no_engine.url(),
            "--max-failing-time=1s",
            "--max-inactivity=1s",
        ],
    );
    let rules = chart_rules();
    let _prometheus = start_prometheus(&plane.folder, &api, &rules, [&first, &second]);

    add_demand(&stage).await;
    until_at_ceiling(&stage).await;
    for holds in [
        "sum(cluster_autoscaler_nodes_count{state='ready'}) == 6",
        "sum(cluster_autoscaler_scaled_up_nodes_total) == 3",
        "sum(cluster_autoscaler_unschedulable_pods_count{type='unschedulable'}) == 1",
        "sum(cluster_autoscaler_cluster_cpu_current_cores) == 14",
        "sum(cluster_autoscaler_node_group_target_count) == 5",
        "cluster_autoscaler_skipped_scale_events_count{direction='up',reason='CpuResourceLimit'} > 0",
        "plimsoll_promised_nodes == 6 and plimsoll_reaction_seconds_count > 0",
        "count(plimsoll_leading) == 2 and sum(plimsoll_leading) == 1",
        "count(plimsoll_other_autoscaler_leading == 0) == 2",
        "ALERTS{alertname='ClusterAutoscalerUnschedulablePods'}",
    ] {
        until_holds(&api, holds).await;
    }
    end_demand(&stage).await;
    until_holds(
        &api,
        "sum(cluster_autoscaler_scaled_down_nodes_total{reason='empty'}) == 3",
    )
    .await;

    let names = get_data(&api, "/api/v1/label/__name__/values")
        .await
        .unwrap();
    let names: BTreeSet<&str> = items(&names).map(text).collect();
    for name in INHERITED.split_whitespace() {
        assert!(
            names.contains(format!("cluster_autoscaler_{name}").as_str()),
            "{name}"
        );
    }
    let loaded = get_data(&api, "/api/v1/rules").await.unwrap();
    let loaded: Vec<_> = items(&loaded["groups"][0]["rules"]).collect();
    assert_eq!(loaded.len(), items(&rules["groups"][0]["rules"]).count());
    assert!(
        loaded.iter().all(|rule| rule["health"] == "ok"),
        "{loaded:#?}"
    );
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = panels
        .map(|x| &x["expr"])
        .chain(loaded.iter().map(|x| &x["query"]))
        .collect();
    assert!(queries.len() > loaded.len());
    for query in queries.into_iter().map(text) {
        let query = query
            .replace("$job", ".*")
            .replace("$namespace", ".*")
            .replace("$__rate_interval", "1m");
        ask(&api, &query).await.expect(&query);
        let words = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let named: BTreeSet<_> = words
            .filter(|x| x.starts_with("plimsoll_") || x.starts_with("cluster_autoscaler_"))
            .collect();
        assert!(!named.is_empty() && named.is_subset(&names), "{query}");
    }

    // The second actuator has no engine, which shows once it leads, and is no ground for a restart.
    for port in [&first, &second] {
        get(port, "/health-check").await.unwrap();
    }
    assert!(leader.terminate().await.success());
    eventually("the new leader has failed for a while", async || {
        let metrics = get(&second, "/metrics").await?;
        let mut lines = metrics.lines();
        let failing = lines.find_map(|line| line.strip_prefix("plimsoll_failing_seconds "));
        ensure!(failing.unwrap_or("0").parse::<f64>()? > 5.0, "{failing:?}");
        get(&second, "/health-check").await
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a control plane, Helm and Prometheus"]
async fn the_alerts_for_the_night_fire_and_have_runbooks() {
    let (plane, stage) = small_cluster().await;
    let [port, nobody, api] = [(); 3].map(|()| Port::free());
    let _leader = plane.run_plimsoll(
        Flavor::MachineApi,
        &[&format!("--address={port}"), "--scale-down-unready-time=1s"],
    );
    let (mut rules, mut alerts) = (chart_rules(), Vec::new());
    for rule in rules["groups"][0]["rules"].as_array_mut().unwrap() {
        rule["for"] = "1s".into();
        if let Some((_, anchor)) =
            text(&rule["annotations"]["runbook"]).split_once("docs/monitoring.md#")
        {
            let name = text(&rule["alert"]);
            assert!(
                anchor == name.to_lowercase()
                    && include_str!("../../../../docs/monitoring.md")
                        .contains(&format!("### {name}\n"))
            );
            alerts.push(format!(
                "ALERTS{{alertname='{name}', alertstate='firing', severity=~'critical|warning'}}"
            ));
        }
    }
    assert_eq!(alerts.len(), 3);
    let _prometheus = start_prometheus(&plane.folder, &api, &rules, [&port, &nobody]);
    until_holds(
        &api,
        "plimsoll_unserved_pods + plimsoll_failing_groups + plimsoll_kept_dead_nodes == 0",
    )
    .await;
    for alert in &alerts {
        assert_eq!(ask(&api, alert).await.unwrap(), json!([]));
    }

    let node = stage.look(|view| view.machines("worker-a").remove(0));
    let keep =
        json!({"metadata": {"annotations": {plimsoll_sim::manifest::DO_NOT_DISRUPT: "true"}}});
    stage
        .api
        .patch(&Kind::NODE.path("", &node), &keep)
        .await
        .unwrap();
    stage.set_node_ready(&node, false).await.unwrap();
    stage.reshape("worker-b", |shape| {
        shape.outcome = plimsoll_sim::Outcome::OutOfQuota
    });
    let web = Workload::new("web", 3).cpu("1500m").pool("worker-b");
    stage.api.create(&web.manifest()).await.unwrap();
    for alert in &alerts {
        until_holds(&api, alert).await;
    }
}

#[tokio::test]
#[ignore = "needs a control plane, Helm and Prometheus"]
async fn an_alert_fires_for_as_long_as_cluster_autoscaler_holds_the_lease() {
    use plimsoll_sim::manifest::{NAMESPACE, object};

    let (plane, stage) = small_cluster().await;
    let mut lease = object(&Kind::LEASE, NAMESPACE, "cluster-autoscaler");
    lease["spec"] = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    let lease = stage.api.create(&lease).await.unwrap();
    let [port, nobody, api] = [(); 3].map(|()| Port::free());
    let _standby = plane.run_plimsoll(Flavor::MachineApi, &[&format!("--address={port}")]);
    let mut rules = chart_rules();
    for rule in rules["groups"][0]["rules"].as_array_mut().unwrap() {
        rule["for"] = "1s".into();
    }
    let _prometheus = start_prometheus(&plane.folder, &api, &rules, [&port, &nobody]);
    let alert = "ALERTS{alertname='PlimsollClusterAutoscalerLeads', alertstate='firing'}";
    until_holds(&api, alert).await;

    let release = json!({"spec": {"holderIdentity": ""}});
    stage.api.patch(&lease.path(), &release).await.unwrap();
    until_holds(&api, &format!("absent({alert})")).await;
}

/// The rules as the chart ships them.
fn chart_rules() -> Value {
    let mut helm = program("helm");
    helm.args([
        "template",
        "plimsoll",
        concat!(env!("CARGO_MANIFEST_DIR"), "/helm/plimsoll"),
        "--namespace=scaling",
    ]);
    helm.arg("--set=image.repository=plimsoll,monitoring.rules.enabled=true,monitoring.dashboard.enabled=true");
    helm.args([
        "--show-only=templates/prometheusrule.yaml",
        "--show-only=templates/dashboard.yaml",
    ]);
    let output = helm.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&String::from_utf8_lossy(&output.stdout)).unwrap();
    let find = |kind: &str| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()
    };
    assert_eq!(
        text(&find("ConfigMap")["data"]["plimsoll.json"]).trim(),
        DASHBOARD.trim()
    );
    find("PrometheusRule")["spec"].clone()
}

fn start_prometheus(folder: &Folder, api: &Port, rules: &Value, targets: [&Port; 2]) -> Process {
    let config = json!({
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [folder.write("rules.yaml", &rules.to_string())],
        "scrape_configs": [{
            "job_name": "plimsoll-actuator",
            "static_configs": [{"targets": targets.map(Port::to_string), "labels": {"namespace": "scaling"}}],
        }],
    });
    let mut command = program("prometheus");
    command
        .arg("--config.file")
        .arg(folder.write("prometheus.yaml", &config.to_string()));
    command
        .arg("--storage.tsdb.path")
        .arg(folder.path().join("prometheus"));
    folder.spawn(
        "prometheus",
        command.arg(format!("--web.listen-address={api}")),
    )
}

async fn ask(api: &Port, query: &str) -> anyhow::Result<Value> {
    let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
    Ok(get_data(api, &format!("/api/v1/query?query={escaped}")).await?["result"].take())
}

async fn until_holds(api: &Port, query: &str) {
    eventually(query, async || {
        ensure!(
            items(&ask(api, query).await?).next().is_some(),
            "it has no result"
        );
        Ok(())
    })
    .await;
}
