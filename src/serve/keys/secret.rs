//! The Secret of one identity.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::set::Keys;
use crate::connect::Role;
use crate::connect::plain;

const NAME_LABEL: &str = "app.kubernetes.io/name";

/// The place for a Secret, and what it held when it was read.
pub(super) struct Slot<'a> {
    pub name: &'a str,
    role: Role,
    stored: Option<Secret>,
}

impl<'a> Slot<'a> {
    pub async fn read(secrets: &Api<Secret>, role: Role, name: &'a str) -> anyhow::Result<Self> {
        let stored = (secrets.get_opt(name).await.map_err(plain))
            .with_context(|| format!("cannot read Secret {name}"))?;
        let is_ours = |x: &Secret| x.labels().get(NAME_LABEL).is_some_and(|x| x == "plimsoll");
        ensure!(
            stored.as_ref().is_none_or(is_ours),
            "Secret {name} lacks the label {NAME_LABEL}=plimsoll, so the chart did not make it: \
             set tls.source=existing, or delete it"
        );
        Ok(Self { name, role, stored })
    }

    pub fn keys(&self) -> Option<Keys> {
        let data = self.stored.as_ref()?.data.as_ref()?;
        let part = |name: &str| Some(data.get(name)?.0.clone()).filter(|x| !x.is_empty());
        Some(Keys {
            cert: part("tls.crt")?,
            key: part("tls.key")?,
            ca: part("ca.crt")?,
        })
    }

    /// Fails if another has written the Secret since it was read.
    pub async fn write(
        &self,
        secrets: &Api<Secret>,
        keys: &Keys,
        owner: &OwnerReference,
        labels: &[(String, String)],
    ) -> anyhow::Result<()> {
        let mut labels = BTreeMap::from_iter(labels.iter().map(|(k, v)| (k.as_str(), v.as_str())));
        labels.insert(NAME_LABEL, "plimsoll");
        labels.insert("app.kubernetes.io/component", self.role.name());
        let [cert, key, ca] = [&keys.cert, &keys.key, &keys.ca].map(|x| ByteString(x.clone()));
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
            "metadata": {
                "name": self.name, "labels": labels, "ownerReferences": [owner],
                // No manifest lists the Secret, so these two might take it for a leftover.
                "annotations": {"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Prune=false"},
            },
            "data": {"tls.crt": cert, "tls.key": key, "ca.crt": ca},
        });
        let (params, patch) = match &self.stored {
            Some(stored) => {
                secret["metadata"]["resourceVersion"] = json!(stored.resource_version());
                (PatchParams::default(), Patch::Merge(secret))
            }
            // RBAC can limit an apply to certain names, but not a plain create. A manager's name
            // of our own makes it conflict with a Secret that another run has just made.
            None => {
                let manager = format!("plimsoll-{:08x}", fastrand::u32(..));
                (PatchParams::apply(&manager), Patch::Apply(secret))
            }
        };
        let written = secrets.patch(self.name, &params, &patch).await;
        (written.map(drop).map_err(plain))
            .with_context(|| format!("cannot write Secret {}", self.name))
    }
}
