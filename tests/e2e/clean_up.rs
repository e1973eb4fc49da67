//! The clean-up of an uninstall, while Cluster Autoscaler holds the Lease.

use std::time::Duration;

use plimsoll_proto::keys::REMOVAL_ANNOTATION;
use plimsoll_sim::manifest::{self, NAMESPACE};
use plimsoll_sim::{Flavor, Kind};
use serde_json::{Value, json};

use crate::harness::ControlPlane;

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
