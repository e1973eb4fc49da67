//! The flags that say which actuator to ask.

use anyhow::Context;

use super::actuator::Actuator;
use super::find;
use crate::connect::{self, PATIENCE, Role};
use crate::flags::{KubeFlags, TlsFlags};

/// Which actuator to ask.
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Target {
    /// Ask this actuator, instead of finding the leader through the kubeconfig
    #[arg(long, value_name = "URL")]
    pub actuator: Option<String>,
    /// Helm release to ask, if the cluster has several
    #[arg(long, value_name = "NAME", conflicts_with = "actuator")]
    pub release: Option<String>,
    #[command(flatten)]
    pub kube: KubeFlags,
    #[command(flatten)]
    pub tls: TlsFlags,
}

impl Target {
    /// The actuator at `--actuator`, or else the leader, or else any that answers.
    /// This is for questions, so it takes the viewer's certificate where it can.
    pub async fn connect(&self) -> anyhow::Result<Actuator> {
        self.connect_as(&[Role::Viewer, Role::Operator]).await
    }

    /// The same, for calls that are closed to viewers.
    pub async fn connect_as_operator(&self) -> anyhow::Result<Actuator> {
        self.connect_as(&[Role::Operator]).await
    }

    async fn connect_as(&self, roles: &[Role]) -> anyhow::Result<Actuator> {
        let credentials = self.tls.credentials()?;
        match &self.actuator {
            Some(url) => {
                let channel = connect::channel(url, Role::Actuator, credentials.as_ref())?;
                Ok(Actuator::new(url.clone(), channel))
            }
            None => {
                let client = self.kube.client().await?;
                let (namespace, release) =
                    (self.kube.namespace.as_deref(), self.release.as_deref());
                let search = find::leader(client, namespace, release, credentials, roles);
                let found = tokio::time::timeout(2 * PATIENCE, search).await;
                found.context("the API server stopped answering")?
            }
        }
    }
}
