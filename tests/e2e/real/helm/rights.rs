//! The chart's rights for separate workload and management clusters, and for each feature.

use std::path::PathBuf;

use plimsoll_proto::keys::{DELETION_COST, OUR_DELETION_COST};
use plimsoll_sim::manifest::{self, Group, NAMESPACE, Workload};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::json;

use super::{CHART, output};
use crate::support::{ControlPlane, Crds, PATIENCE, eventually, plimsoll, program};

/// Grants what a release gets when the `remote` cluster is another, and returns a kubeconfig of its
/// clean-up account, which has the rights of both the collector and the actuator.
fn account(plane: &ControlPlane, release: &str, remote: &str, switches: &[&str]) -> PathBuf {
    let mut helm = program("helm");
    helm.env("KUBECONFIG", "/nonexistent")
        .args(["template", release, CHART, "-n", NAMESPACE]);
    helm.args([
        "--show-only=templates/rbac.yaml",
        "--set=image.repository=unused,tls.source=none",
        "--kube-version=1.34.0",
    ]);
    helm.arg(format!(
        "--set={remote}.kubeconfigSecret=unused,autoDiscovery[0]=clusterapi:namespace={NAMESPACE}"
    ));
    helm.args(
        switches
            .iter()
            .map(|name| format!("--set=settings.{name}=true")),
    );
    if switches.contains(&"steer") {
        helm.arg("--show-only=templates/pod-edits.yaml");
    }
    let manifests = plane.folder.write(release, &output(&mut helm));
    output(
        plane
            .kubectl()
            .args(["create", "--validate=false", "-f"])
            .arg(manifests),
    );
    let name = format!("{release}-plimsoll-clean-up");
    plane.kubeconfig_with(
        output(
            plane
                .kubectl()
                .args(["create", "token", "-n", NAMESPACE, &name]),
        )
        .trim(),
    )
}

/// One API server plays both clusters. Neither account could do the other's part.
#[tokio::test]
#[ignore = "needs a control plane and Helm"]
async fn each_cluster_needs_only_its_own_rights() {
    let plane = ControlPlane::start(Flavor::ClusterApiV1Beta2).await;
    let stage = plane.stage(Flavor::ClusterApiV1Beta2).await;
    let workload = account(&plane, "workload", "managementCluster", &[]);
    let management = account(&plane, "management", "workloadCluster", &[]);
    for (kubeconfig, question) in [
        (
            &workload,
            ["patch", "machines.cluster.x-k8s.io", "-n", NAMESPACE],
        ),
        (
            &management,
            ["patch", "machines.cluster.x-k8s.io", "-n", "default"],
        ),
        (&management, ["list", "pods", "-n", NAMESPACE]),
    ] {
        let mut ask = plane.kubectl();
        ask.arg("--kubeconfig")
            .arg(kubeconfig)
            .args(["auth", "can-i"])
            .args(question);
        assert_eq!(ask.output().unwrap().stdout, b"no\n", "{question:?}");
    }

    stage.hurry(true);
    stage
        .add_group(
            &Group::new("worker", 0)
                .bounds(0, 9)
                .shape(Shape::new(4, 16)),
        )
        .await
        .unwrap();
    plane
        .api
        .create(&Workload::new("app", 2).cpu("3").manifest())
        .await
        .unwrap();
    let command = |name: &str, flags: &str| {
        let mut command = plimsoll();
        command
            .args([name, "-n", NAMESPACE, "--cloud-provider=clusterapi"])
            .args(flags.split(' '));
        command
            .arg("--kubeconfig")
            .arg(&workload)
            .arg("--cloud-config")
            .arg(&management);
        command.arg(format!(
            "--node-group-auto-discovery=clusterapi:namespace={NAMESPACE}"
        ));
        plane.folder.spawn("plimsoll", &mut command)
    };
    let mut running = command(
        "run",
        "--address=127.0.0.1:0 --identity=busy --scale-down-unneeded-time=1s --scale-down-delay-after-add=1s --scale-down-delay-after-failure=1s --node-delete-delay-after-taint=1s",
    );
    stage
        .until("it grows", PATIENCE, |view| view.hosts("app").len() == 2)
        .await
        .unwrap();

    let mut too_early = command("clean-up", "--timeout=3s");
    assert_eq!(too_early.wait().await.code(), Some(1));
    assert!(
        too_early.log().contains("did not finish within 3s"),
        "{}",
        too_early.log()
    );

    plane
        .api
        .patch(
            &Kind::DEPLOYMENT.path("default", "app"),
            &json!({"spec": {"replicas": 0}}),
        )
        .await
        .unwrap();
    stage
        .until("it shrinks", PATIENCE, |view| {
            view.all_machines().count() == 0
        })
        .await
        .unwrap();
    assert!(running.terminate().await.success());
    assert!(!running.log().contains("forbidden"), "{}", running.log());
    assert!(command("clean-up", "--timeout=2m").wait().await.success());
}

#[tokio::test]
#[ignore = "needs a control plane and Helm"]
async fn each_feature_brings_its_own_rights_and_needs_no_more() {
    const SURGE: &str = "surge-single-replicas";
    const QUOTAS: &str = "capacity-quotas-enabled";
    const CONTROLLER: &str = "capacity-buffer-controller-enabled";
    const INJECTION: &str = "capacity-buffer-pod-injection-enabled";
    const REQUESTS: &str = "enable-provisioning-requests";
    let plane = ControlPlane::start(Flavor::ClusterApiV1Beta2).await;
    plane.install(Crds::Chart).await;
    plane.install(Crds::Upstream).await;
    let stage = plane.stage(Flavor::ClusterApiV1Beta2).await;
    let rights: [(&str, &[&str]); 10] = [
        ("patch pods", &["consolidate"]),
        (
            "patch provisioningrequests --subresource=status",
            &[REQUESTS],
        ),
        ("list deployments", &[SURGE, CONTROLLER]),
        ("patch deployments --subresource=scale", &[SURGE]),
        ("patch deployments", &[]),
        ("list podtemplates", &[CONTROLLER, INJECTION, REQUESTS]),
        ("list resourcequotas", &[SURGE, CONTROLLER]),
        ("list horizontalpodautoscalers", &[SURGE]),
        (
            "patch capacitybuffers --subresource=status",
            &[CONTROLLER, INJECTION],
        ),
        ("patch capacityquotas --subresource=status", &[QUOTAS]),
    ];
    for (index, switch) in [
        "consolidate",
        SURGE,
        QUOTAS,
        CONTROLLER,
        INJECTION,
        REQUESTS,
    ]
    .iter()
    .enumerate()
    {
        let kubeconfig = account(
            &plane,
            &format!("only{index}"),
            "managementCluster",
            &[switch],
        );
        for (question, switches) in rights {
            let mut ask = plane.kubectl();
            ask.arg("--kubeconfig")
                .arg(&kubeconfig)
                .args(["auth", "can-i", "-A"])
                .args(question.split(' '));
            let may = ask.output().unwrap().stdout == b"yes\n";
            assert_eq!(may, switches.contains(switch), "{question} with {switch}");
        }
    }

    let all = [SURGE, QUOTAS, CONTROLLER, INJECTION, REQUESTS];
    let workload = account(&plane, "workload", "managementCluster", &all);
    let management = account(&plane, "management", "workloadCluster", &all);
    stage.hurry(true);
    stage
        .add_group(&Group::new("worker", 1).bounds(1, 2))
        .await
        .unwrap();
    let solo = Workload::new("solo", 1).cpu("1500m");
    for manifest in [
        solo.manifest(),
        manifest::budget("solo", json!({"minAvailable": 1})),
    ] {
        plane.api.create(&manifest).await.unwrap();
    }
    stage
        .until("solo runs", PATIENCE, |view| view.hosts("solo").len() == 1)
        .await
        .unwrap();
    let (old, mut paths) = (stage.look(|view| view.hosts("solo")), Vec::new());
    for (kind, spec) in [
        (
            Kind::SCALING_POLICY,
            json!({"maxNodeAge": "1s", "disruption": {"maxPerHour": 1}}),
        ),
        (Kind::QUOTA, json!({"limits": {"resources": {"nodes": 2}}})),
        (
            Kind::BUFFER,
            json!({"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "solo"}, "replicas": 0}),
        ),
        (
            Kind::REQUEST,
            manifest::request("", true, &[("none", 1)])["spec"].take(),
        ),
    ] {
        paths.push(
            plane
                .api
                .create(&manifest::wish(&kind, "wish", spec))
                .await
                .unwrap()
                .path(),
        );
    }
    let mut command = plimsoll();
    command.args([
        "run",
        "-n",
        NAMESPACE,
        "--address=127.0.0.1:0",
        "--node-delete-delay-after-taint=1s",
    ]);
    command.args(all.map(|switch| format!("--{switch}")));
    command
        .arg("--kubeconfig")
        .arg(&workload)
        .arg("--cloud-config")
        .arg(&management);
    command.arg(format!(
        "--node-group-auto-discovery=clusterapi:namespace={NAMESPACE}"
    ));
    let mut running = plane
        .folder
        .spawn("plimsoll", command.arg("--cloud-provider=clusterapi"));
    let has_moved = |view: plimsoll_sim::View<'_>| {
        view.machines("worker") == view.hosts("solo") && view.hosts("solo") != old
    };
    stage
        .until("solo has moved", PATIENCE, has_moved)
        .await
        .unwrap();
    for path in paths {
        eventually("it has a status", async || {
            anyhow::ensure!(
                plane.api.get(&path).await?["status"]["conditions"][0]["status"] == "True"
            );
            Ok(())
        })
        .await;
    }
    assert!(running.terminate().await.success());
    assert!(!running.log().contains("forbidden"), "{}", running.log());
}

#[tokio::test]
#[ignore = "needs a control plane and Helm"]
async fn steering_may_edit_nothing_of_a_pod_but_its_own_deletion_cost() {
    let plane = ControlPlane::start(Flavor::ClusterApiV1Beta2).await;
    let _stage = plane.stage(Flavor::ClusterApiV1Beta2).await;
    account(&plane, "steers", "managementCluster", &["steer"]);
    let cost = |value| json!({"metadata": {"annotations": {DELETION_COST: value}}});
    for (name, annotations) in [
        ("bare", json!({})),
        ("ranked", json!({DELETION_COST: "5", "note": "a"})),
    ] {
        let mut pod = manifest::object(&Kind::POD, "default", name);
        pod["metadata"]["annotations"] = annotations;
        pod["spec"] = json!({"containers": [{"name": "a", "image": "a"}]});
        plane.api.create(&pod).await.unwrap();
    }
    for component in ["actuator", "clean-up"] {
        let patch = |pod: &str, patch: &serde_json::Value| {
            let mut kubectl = plane.kubectl();
            kubectl.arg(format!(
                "--as=system:serviceaccount:{NAMESPACE}:steers-plimsoll-{component}"
            ));
            kubectl.args([
                "patch",
                "pod",
                "-n",
                "default",
                pod,
                "-p",
                &patch.to_string(),
            ]);
            String::from_utf8(kubectl.output().unwrap().stderr).unwrap()
        };
        // A policy takes a moment to come into force.
        eventually("the policy holds", async || {
            let count = plane.api.get(&Kind::POD.path("default", "bare")).await?;
            let label = json!({"metadata": {"labels": {"probe": count.version()}}});
            anyhow::ensure!(patch("bare", &label).contains("may change nothing"));
            Ok(())
        })
        .await;
        for allowed in [cost(json!(OUR_DELETION_COST)), cost(json!(null))] {
            assert_eq!(patch("bare", &allowed), "", "{allowed}");
        }
        for (pod, denied) in [
            (
                "bare",
                json!({"spec": {"containers": [{"name": "a", "image": "b"}]}}),
            ),
            ("bare", json!({"metadata": {"annotations": {"note": "b"}}})),
            (
                "bare",
                json!({"metadata": {"finalizers": ["example.com/stay"]}}),
            ),
            ("bare", cost(json!("1"))),
            ("ranked", cost(json!(OUR_DELETION_COST))),
            ("ranked", cost(json!(null))),
        ] {
            let said = patch(pod, &denied);
            assert!(said.contains("may change nothing"), "{denied}: {said}");
        }
    }
}

#[test]
#[ignore = "needs Helm"]
fn without_admission_policies_consolidation_does_not_steer() {
    let render = |version: &str, settings: &str| {
        let mut helm = program("helm");
        helm.env("KUBECONFIG", "/nonexistent");
        helm.args(["template", "a", CHART, "--kube-version", version]);
        let done = helm
            .arg(format!("--set=image.repository=unused,{settings}"))
            .output()
            .unwrap();
        String::from_utf8([done.stdout, done.stderr].concat()).unwrap()
    };
    const RIGHT: &str = "resources: [pods]\n    verbs: [patch]";
    for (version, settings, steers) in [
        ("1.30.0", "settings.consolidate=true", true),
        (
            "1.30.0",
            "settings.consolidate=true,settings.steer=false",
            false,
        ),
        ("1.29.0", "settings.consolidate=true", false),
    ] {
        let text = render(version, settings);
        let found = [RIGHT, "ValidatingAdmissionPolicy", "--steer=false"].map(|x| text.contains(x));
        assert_eq!(found, [steers, steers, !steers], "{version} {settings}");
    }
    assert!(render("1.29.0", "settings.steer=true").contains("needs Kubernetes 1.30"));
}
