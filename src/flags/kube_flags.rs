//! How to reach the workload cluster and the management cluster.

use kube::{Client, Config};
use tokio_util::sync::CancellationToken;

use super::values::{self, GoSwitch};
use crate::connect::{Source, connect};

/// The cluster that has the nodes and pods.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct KubeFlags {
    /// Kubeconfig of the cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub kubeconfig: Option<String>,
    /// Context in that kubeconfig
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub context: Option<String>,
    /// Namespace of the autoscaler's Lease and ConfigMaps
    #[arg(long, short, value_name = "NAME", value_parser = values::object_name, help_heading = "Cluster")]
    pub namespace: Option<String>,
}

/// The cluster that has the machines, if it is another.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct ManagementFlags {
    /// Kubeconfig of a separate Cluster API management cluster
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub cloud_config: Option<String>,
    /// Without --cloud-config, the management cluster is the one that this pod runs in
    #[arg(long, go_switch = false, help_heading = "Cluster")]
    pub clusterapi_cloud_config_authoritative: bool,
}

/// A client for each cluster. Neither retries by itself, and both follow their credentials as they rotate.
#[derive(Clone)]
pub struct Clients {
    pub workload: Client,
    pub management: Client,
}

impl KubeFlags {
    /// `--namespace`, or Cluster Autoscaler's default.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("kube-system")
    }

    /// A client whose API server has answered once.
    pub async fn client(&self) -> anyhow::Result<Client> {
        connect(self.source(), CancellationToken::new()).await
    }

    /// Clients whose API servers have each answered once.
    pub async fn clients(&self, flags: &ManagementFlags) -> anyhow::Result<Clients> {
        self.clients_until(flags, &CancellationToken::new()).await
    }

    /// As [`Self::clients`], and cancels `moved` if a kubeconfig comes to name another API server.
    pub(crate) async fn clients_until(
        &self,
        flags: &ManagementFlags,
        moved: &CancellationToken,
    ) -> anyhow::Result<Clients> {
        let workload = connect(self.source(), moved.clone()).await?;
        let management = match flags.source() {
            Some(source) => connect(source, moved.clone()).await?,
            None => workload.clone(),
        };
        Ok(Clients {
            workload,
            management,
        })
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        self.source().read()
    }

    fn source(&self) -> Source {
        let context = given(&self.context);
        match given(&self.kubeconfig) {
            Some(path) => Source::file(path, context),
            None => Source::usual(context),
        }
    }
}

impl ManagementFlags {
    /// `None` if the machines are in the workload cluster.
    fn source(&self) -> Option<Source> {
        match given(&self.cloud_config) {
            Some(path) => Some(Source::file(path, None)),
            None => self.clusterapi_cloud_config_authoritative.then(|| {
                Source::pod(
                    "--clusterapi-cloud-config-authoritative needs --cloud-config outside a pod",
                )
            }),
        }
    }
}

/// As in Go, an empty value is the same as none.
fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|text| !text.is_empty())
}
