//! The version of Kubernetes. The server tells it, and so do the kubelets, which are never newer.

use super::Model;

/// The newest 1.x whose scheduler's filters are modelled.
const NEWEST_KNOWN: u32 = 37;

fn minor(version: &str) -> Option<u32> {
    version.strip_prefix("v1.")?.split('.').next()?.parse().ok()
}

impl Model {
    pub(crate) fn is_a_newer_version(&self, version: &str) -> bool {
        minor(version) > Some(self.policy.minor_version)
    }

    pub(crate) fn note_version(&mut self, version: &str) {
        let Some(minor) = minor(version).filter(|_| self.is_a_newer_version(version)) else {
            return;
        };
        (self.policy.minor_version, self.policy_dirty) = (minor, true);
        let note = (minor > NEWEST_KNOWN).then(|| {
            format!(
                "it is at 1.{minor}, and this Plimsoll knows the scheduler's rules up to 1.{NEWEST_KNOWN}, so a pod that uses a newer one may be misjudged; upgrade Plimsoll"
            )
        });
        self.store.set_problem("Kubernetes", note);
    }
}
