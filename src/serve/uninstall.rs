//! What the chart's clean-up does first: makes sure that the actuators are gone, and frees their Lease.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::{Api, Client};

use crate::connect::{PATIENCE, plain};
use crate::flags::{KubeFlags, values};

const LOOK_PERIOD: Duration = Duration::from_millis(500);
/// Kubernetes cuts a generated name to this, before its random end: apiserver's `names/generate.go`.
const LONGEST_STEM: usize = 58;

/// Tools that ignore Helm's hooks start the clean-up with every install.
pub(super) async fn is_installed(namespace: &str, name: &str) -> anyhow::Result<bool> {
    // The flags may name other clusters than the one with the release.
    let deployments =
        Api::<Deployment>::namespaced(KubeFlags::default().client().await?, namespace);
    let found = tokio::time::timeout(PATIENCE, deployments.get_opt(name)).await;
    let found = (found.context("the API server stopped answering")?)
        .map_err(plain)
        .with_context(|| format!("cannot get Deployment {namespace}/{name}"))?;
    Ok(found.is_some_and(|x| x.metadata.deletion_timestamp.is_none()))
}

/// Helm deletes a leader's rights along with its Deployment, so it cannot hand the Lease back.
/// This does that for it, once its pod is gone. It never returns.
pub(super) async fn keep_lease_free_of(
    deployment: String,
    client: Client,
    namespace: String,
    lease: String,
) -> anyhow::Result<()> {
    let stem: String = deployment.chars().chain(['-']).take(LONGEST_STEM).collect();
    let leases = Api::namespaced(client.clone(), &namespace);
    let pods = Api::namespaced(client, &namespace);
    loop {
        // After a failure the Lease still expires, and the clean-up reports what keeps it from it.
        if let Err(error) = free(&leases, &lease, &pods, &stem).await {
            tracing::debug!(%error, "cannot free the Lease");
        }
        tokio::time::sleep(LOOK_PERIOD).await;
    }
}

async fn free(leases: &Api<Lease>, name: &str, pods: &Api<Pod>, stem: &str) -> kube::Result<()> {
    let mut lease = leases.get(name).await?;
    let spec = lease.spec.get_or_insert_default();
    let holder = spec.holder_identity.replace(String::new());
    let is_ours = |holder: &String| holder.starts_with(stem) && values::object_name(holder).is_ok();
    if let Some(holder) = holder.filter(is_ours)
        && pods.get_opt(&holder).await?.is_none()
    {
        // This fails if the Lease has changed since it was read.
        leases.replace(name, &PostParams::default(), &lease).await?;
        tracing::info!("freed the Lease of {holder}, whose pod is gone");
    }
    Ok(())
}
