//! The keys that are made in the cluster, through an upgrade, a replacement and a rollback.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_sim::manifest::NAMESPACE;
use serde_json::Value;
use tokio::time::Instant;

use super::release::Release;
use super::{CHART, ROOT, output};
use crate::support::{ControlPlane, plimsoll, program, run};

/// The last chart that rendered keys itself.
const RELEASED_CHART: &str = "10723ae";

impl Release {
    /// Each identity's key and certificate.
    pub fn keys(&self) -> BTreeMap<String, [Value; 2]> {
        let list = self.kubectl(&[
            "get",
            "secrets",
            "-l=app.kubernetes.io/name=plimsoll",
            "-o=json",
        ]);
        let list: Value = serde_json::from_str(&list).unwrap();
        let entry = |secret: &Value| {
            let name = secret["metadata"]["name"].as_str().unwrap();
            (
                name.into(),
                ["tls.key", "tls.crt"].map(|part| secret["data"][part].clone()),
            )
        };
        list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(entry)
            .collect()
    }

    pub async fn install_the_released_chart(&self) {
        let archive = self.lab.folder.path().join("released.tar");
        let mut git = program("git");
        git.current_dir(ROOT)
            .args(["archive", RELEASED_CHART, "helm", "--output"]);
        output(git.arg(&archive));
        output(
            program("tar")
                .current_dir(self.lab.folder.path())
                .arg("-xf")
                .arg(archive),
        );
        let chart = format!("{}/helm/plimsoll", self.lab.folder.path().display());
        output(&mut self.with_values("install", &chart, &["--wait", "--set=image.tag=released"]));
        self.grow_to(2).await;
    }

    /// Asks for one node after another until every pod is new. Gives the longest wait for one.
    pub async fn upgrade_under_demand(&self) -> Duration {
        let before = self.keys();
        let mut helm = self.with_values("upgrade", CHART, &["--wait", "--wait-for-jobs"]);
        let mut helm = self.lab.folder.spawn("helm", &mut helm);
        let mut longest = Duration::ZERO;
        for size in 3.. {
            let pods = self.kubectl(&["get", "pods", "-o=jsonpath={..image}"]);
            assert!(!helm.log().contains("UPGRADE FAILED"));
            let is_last = helm.log().contains("STATUS: deployed") && !pods.contains(":released");
            let asked = Instant::now();
            self.scale("big", size).await;
            self.runs("big", size).await;
            longest = longest.max(asked.elapsed());
            if is_last {
                break;
            }
            // Not faster, so that the nodes stay few.
            tokio::time::sleep_until(asked + Duration::from_secs(2)).await;
        }
        assert!(helm.wait().await.success());
        // A Lease that was not handed over would take 137 s, and a Secret that lags a minute.
        assert!(longest.as_secs() < 30, "a pod waited for {longest:?}");
        let mut after = self.keys();
        assert!(after.remove("plimsoll-viewer-tls").is_some());
        assert!(before.len() == 4 && before == after, "the keys are kept");
        longest
    }

    /// As docs/install.md says.
    pub async fn replace_the_keys_and_roll_back(&self) {
        let old = self.keys();
        self.kubectl(&["delete", "secret", "plimsoll-operator-tls"]);
        self.upgrade(&[]);
        self.kubectl(&[
            "rollout",
            "restart",
            "deployment",
            "-l=app.kubernetes.io/instance=plimsoll",
        ]);
        let new = self.keys();
        assert!(
            old.iter().all(|(name, keys)| new[name] != *keys),
            "all keys are new"
        );

        self.helm(&["rollback", "plimsoll", "--wait", "--wait-for-jobs"]);
        assert!(self.keys() == new, "the new keys stay");
        // Only the released chart, which is then the first revision, gave Helm its keys.
        let released = std::env::var_os("PLIMSOLL_TEST_RELEASE").map(|_| true);
        for (revision, has_keys) in (1..).zip(released.into_iter().chain([false; 3])) {
            let stored = self.helm(&["get", "all", "plimsoll", &format!("--revision={revision}")]);
            assert_eq!(stored.contains("tls.key:"), has_keys, "revision {revision}");
        }
        self.await_rollout().await;
        output(
            self.lab
                .client(plimsoll())
                .args(["resume", "-n", NAMESPACE]),
        );
    }
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn a_secret_that_the_chart_did_not_make_stops_every_write() {
    let plane = ControlPlane::bare().await;
    let kubectl = |line: &str| output(plane.kubectl().args(line.split(' ')));
    kubectl("create serviceaccount owner");
    kubectl("create secret generic d --from-literal=tls.key=mine");
    let before = kubectl("get secrets -o=json");
    let args = Vec::from_iter("-n default --owner=owner a b c d e".split(' '));
    let (code, text) = run(plane.plimsoll("keys"), &args).await;
    assert!(
        code == 1 && text.contains("Secret d lacks the label"),
        "{text}"
    );
    assert_eq!(kubectl("get secrets -o=json"), before);
}
