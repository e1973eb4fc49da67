//! How to reach the workload cluster and the management cluster.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::values::{self, GoSwitch};

const FIRST_ANSWER: Duration = Duration::from_secs(15);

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

/// A client for each cluster. Neither retries by itself.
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
        connect(self.config().await?).await
    }

    /// Clients whose API servers have each answered once.
    pub async fn clients(&self, flags: &ManagementFlags) -> anyhow::Result<Clients> {
        let workload = self.client().await?;
        let management = match given(&flags.cloud_config) {
            Some(path) => connect(from_file(path, None).await?).await?,
            None if flags.clusterapi_cloud_config_authoritative => {
                let config = Config::incluster().context(
                    "--clusterapi-cloud-config-authoritative needs --cloud-config outside a pod",
                )?;
                connect(config).await?
            }
            None => workload.clone(),
        };
        Ok(Clients {
            workload,
            management,
        })
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let context = given(&self.context);
        if let Some(path) = given(&self.kubeconfig) {
            return from_file(path, context).await;
        }
        // A kubeconfig that exists but is broken must not fall back to another cluster.
        let named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let at_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        if named || at_home || context.is_some() {
            let source = if named {
                "$KUBECONFIG"
            } else {
                "~/.kube/config"
            };
            return Config::from_kubeconfig(&options(context))
                .await
                .with_context(|| format!("cannot use the kubeconfig in {source}"));
        }
        Config::incluster()
            .context("no cluster to talk to: give --kubeconfig, set KUBECONFIG, or run in a pod")
    }
}

/// As in Go, an empty value is the same as none.
fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|text| !text.is_empty())
}

fn options(context: Option<&str>) -> KubeConfigOptions {
    KubeConfigOptions {
        context: context.map(Into::into),
        ..KubeConfigOptions::default()
    }
}

async fn from_file(path: &str, context: Option<&str>) -> anyhow::Result<Config> {
    let config = match Kubeconfig::read_from(Path::new(path)) {
        Ok(file) => Config::from_custom_kubeconfig(file, &options(context)).await,
        Err(error) => Err(error),
    };
    // The parser's later lines quote the file, which holds credentials.
    config.map_err(|error| {
        let cause = super::describe(&error);
        anyhow!(
            "cannot use the kubeconfig {path}: {}",
            cause.lines().next().unwrap_or_default()
        )
    })
}

async fn connect(mut config: Config) -> anyhow::Result<Client> {
    // A disruption budget refuses with 429, and a write must never be repeated unseen.
    config.default_retry = false;
    let agent = concat!("plimsoll/", env!("CARGO_PKG_VERSION"));
    config.headers.push((
        http::header::USER_AGENT,
        http::HeaderValue::from_static(agent),
    ));
    let server = config.cluster_url.clone();
    let client = Client::try_from(config)
        .with_context(|| format!("cannot use the credentials for the API server at {server}"))?;
    match tokio::time::timeout(FIRST_ANSWER, client.apiserver_version()).await {
        Ok(Err(kube::Error::Api(status))) if status.code == 401 => Err(anyhow!(
            "the API server at {server} rejects the credentials: {}",
            status.message
        )),
        // Any other answer, even "busy", shows that the address and the credentials are right.
        Ok(Ok(_) | Err(kube::Error::Api(_))) => Ok(client),
        Ok(Err(error)) => {
            let error = anyhow::Error::from(error);
            Err(anyhow!(
                "cannot reach the API server at {server}: {}",
                error.root_cause()
            ))
        }
        Err(_) => Err(anyhow!(
            "cannot reach the API server at {server}: no answer in {FIRST_ANSWER:?}"
        )),
    }
}
