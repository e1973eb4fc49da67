//! The rendered chart, applied by a tool that knows nothing of hooks.

use super::release::Release;
use super::{CHART, output};
use crate::support::plimsoll;

impl Release {
    pub async fn live_without_helm(&self) {
        let apply = |name: &str, extra: &[&str]| {
            let rendered = output(&mut self.with_values("template", CHART, extra));
            let file = format!(
                "--filename={}",
                self.lab.folder.write(name, &rendered).display()
            );
            self.kubectl(&["apply", &file]);
            self.kubectl(&[
                "wait",
                "jobs",
                "--all",
                "--for=condition=Complete",
                "--timeout=2m",
            ]);
            file
        };
        let first = apply("first.yaml", &[]);
        self.grow_to(3).await;
        let keys = self.keys();
        assert_eq!(keys.len(), 5);
        apply("first.yaml", &[]);
        // This changes both Jobs, which run again, and no service.
        let last = apply(
            "last.yaml",
            &["--set=cleanUp.timeout=2m,commonLabels.team=other,podLabels.team=platform"],
        );
        assert!(self.keys() == keys, "the keys are kept");
        let logs = self.kubectl(&["logs", "-l=app.kubernetes.io/component=clean-up"]);
        assert_eq!(logs.matches("this is no uninstall").count(), 2, "{logs}");
        self.grow_to(4).await;

        // Those who bring their own Secrets may have none for a viewer.
        self.kubectl(&["delete", "secret", "plimsoll-viewer-tls"]);
        assert!(output(self.lab.client(plimsoll()).arg("status")).contains("is leading"));

        self.kubectl(&[
            "delete",
            "--ignore-not-found",
            "--wait=false",
            &first,
            &last,
        ]);
        self.await_nothing_left().await;
    }
}
