//! The clean-up of an uninstall, while another holds the Lease.

use std::time::Duration;

use plimsoll_proto::keys::{DELETION_COST, OUR_DELETION_COST, REMOVAL_ANNOTATION};
use plimsoll_sim::manifest::{self, NAMESPACE, Workload};
use plimsoll_sim::{Flavor, Kind};
use serde_json::{Value, json};

use crate::support::ControlPlane;

#[tokio::test]
#[ignore = "needs a control plane"]
async fn without_the_lease_it_succeeds_only_if_nothing_of_ours_is_left() {
    let plane = ControlPlane::bare().await;
    plane.install(Flavor::MachineApi).await;
    let mut lease = manifest::object(&Kind::LEASE, NAMESPACE, "cluster-autoscaler");
    lease["spec"] = json!({"holderIdentity": "rival", "leaseDurationSeconds": 3600});
    let namespace = manifest::object(&Kind::NAMESPACE, "", NAMESPACE);
    for object in [namespace, lease, manifest::control_plane_node("host")] {
        plane.api.apply(&object).await.unwrap();
    }
    let lease = Kind::LEASE.path(NAMESPACE, "cluster-autoscaler");
    let claim = async |value: Value| {
        let patch = json!({"metadata": {"annotations": {REMOVAL_ANNOTATION: value}}});
        let node = Kind::NODE.path("", "host");
        plane.api.patch(&node, &patch).await.unwrap();
    };
    let clean_up = async |timeout: &str| {
        let mut command = plane.plimsoll("clean-up");
        let mut process = plane.folder.spawn("clean-up", command.arg(timeout));
        (process.wait().await.code(), process.log())
    };

    claim(json!("earlier")).await;
    let (code, log) = clean_up("--timeout=15s").await;
    let names_both = log.contains("rival holds the Lease") && log.contains("node host");
    assert!(code == Some(1) && names_both, "{log}");

    claim(Value::Null).await;
    let at_the_timeout = clean_up("--timeout=15s").await;
    let renewing = async {
        loop {
            #[expect(clippy::disallowed_methods, reason = "the control plane is real")]
            let patch = json!({"spec": {"renewTime": format!("{:.6}", jiff::Timestamp::now())}});
            plane.api.patch(&lease, &patch).await.unwrap();
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    };
    let on_a_renewal = tokio::select! {
        ended = clean_up("--timeout=1h") => ended,
        never = renewing => never,
    };
    for (code, log) in [at_the_timeout, on_a_renewal] {
        assert!(
            code == Some(0) && log.contains("nothing of Plimsoll's is left"),
            "{log}"
        );
    }
    let lease = plane.api.get(&lease).await.unwrap();
    assert_eq!(lease["spec"]["holderIdentity"], "rival");
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn it_acts_only_after_an_uninstall_and_frees_only_the_lease_of_a_pod_that_is_gone() {
    let plane = ControlPlane::bare().await;
    plane.install(Flavor::MachineApi).await;
    let mut lease = manifest::object(&Kind::LEASE, NAMESPACE, "cluster-autoscaler");
    lease["spec"] = json!({"leaseDurationSeconds": 3600});
    let mut pod = manifest::object(&Kind::POD, NAMESPACE, "acts-1-a");
    pod["spec"] = json!({"containers": [{"name": "a", "image": "a"}]});
    let namespace = manifest::object(&Kind::NAMESPACE, "", NAMESPACE);
    let deployment = Workload::new("acts", 1).manifest();
    for object in [
        namespace,
        lease,
        pod,
        deployment,
        manifest::control_plane_node("host"),
    ] {
        plane.api.apply(&object).await.unwrap();
    }
    let lease = Kind::LEASE.path(NAMESPACE, "cluster-autoscaler");
    let leaves_the_lease = async |holder: &str, timeout: &str| {
        let patch = json!({"spec": {"holderIdentity": holder}});
        let before = plane.api.patch(&lease, &patch).await.unwrap();
        let mut command = plane.plimsoll("clean-up");
        command.env("KUBECONFIG", &plane.kubeconfig);
        command.args(["--uninstalled=default/acts", timeout]);
        let code = plane
            .folder
            .spawn("clean-up", &mut command)
            .wait()
            .await
            .code();
        (
            code,
            plane.api.get(&lease).await.unwrap()["spec"] == before["spec"],
        )
    };

    assert_eq!(leaves_the_lease("", "--timeout=1m").await, (Some(0), true));
    plane
        .api
        .delete(&Kind::DEPLOYMENT.path("default", "acts"))
        .await
        .unwrap();
    for holder in ["acts-1-a", "rival", "acts-home/acts-1-b"] {
        assert_eq!(
            leaves_the_lease(holder, "--timeout=2s").await,
            (Some(1), true),
            "{holder}"
        );
    }
    assert_eq!(
        leaves_the_lease("acts-1-b", "--timeout=1m").await,
        (Some(0), false)
    );
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn it_takes_our_deletion_cost_off_and_leaves_anothers() {
    let plane = ControlPlane::bare().await;
    plane.install(Flavor::MachineApi).await;
    let namespace = manifest::object(&Kind::NAMESPACE, "", NAMESPACE);
    plane.api.apply(&namespace).await.unwrap();
    let pods = [
        ("ours", OUR_DELETION_COST, None),
        ("other", "-1", Some("-1")),
    ];
    for (name, cost, _) in pods {
        let mut pod = manifest::object(&Kind::POD, NAMESPACE, name);
        pod["metadata"]["annotations"] = json!({DELETION_COST: cost});
        pod["spec"] = json!({"containers": [{"name": "a", "image": "a"}]});
        plane.api.apply(&pod).await.unwrap();
    }
    let mut process = plane
        .folder
        .spawn("clean-up", &mut plane.plimsoll("clean-up"));
    assert!(process.wait().await.success(), "{}", process.log());
    for (name, _, left) in pods {
        let pod = plane
            .api
            .get(&Kind::POD.path(NAMESPACE, name))
            .await
            .unwrap();
        assert_eq!(pod.annotation(DELETION_COST), left);
    }
}
