//! The flags of the long-running commands.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use plimsoll_actuator::{Election, Mode, Recording};
use plimsoll_collector::{AutoDiscovery, CloudProvider, overlaid};

use super::report_flags::ReportFlags;
use super::values::{self, GoSwitch};
use super::{Clients, KubeFlags, ManagementFlags, PolicyFlags, PriceFlag, TlsFlags};
use crate::connect::{Listener, Role};

/// Both clusters.
#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct ClusterFlags {
    #[command(flatten)]
    pub kube: KubeFlags,
    #[command(flatten)]
    pub management: ManagementFlags,
}

impl ClusterFlags {
    pub async fn clients(&self) -> anyhow::Result<Clients> {
        self.kube.clients(&self.management).await
    }
}

/// Which groups to scale.
#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct DiscoveryFlags {
    /// openshift (Machine API, and Cluster API where it has taken over) or clusterapi
    #[arg(long, value_name = "NAME", default_value = "openshift", value_parser = provider, help_heading = "Groups")]
    pub cloud_provider: CloudProvider,
    /// Scale only the Cluster API groups that match, as in clusterapi:namespace=a,clusterName=b; repeatable
    #[arg(long, value_name = "SPEC", help_heading = "Groups")]
    pub node_group_auto_discovery: Vec<AutoDiscovery>,
}

fn provider(name: &str) -> Result<CloudProvider, String> {
    match name {
        "openshift" => Ok(CloudProvider::OpenShift),
        "clusterapi" => Ok(CloudProvider::ClusterApi),
        _ => Err("expected openshift or clusterapi".into()),
    }
}

impl DiscoveryFlags {
    pub fn settings(&self, namespace: &str) -> plimsoll_collector::Settings {
        plimsoll_collector::Settings {
            namespace: namespace.into(),
            cloud_provider: self.cloud_provider,
            auto_discovery: self.node_group_auto_discovery.clone(),
            ..Default::default()
        }
    }
}

/// All that the collector puts in a snapshot besides the cluster's objects.
#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct CollectorFlags {
    #[command(flatten)]
    pub discovery: DiscoveryFlags,
    /// Do nothing while there is no ClusterAutoscaler, as OpenShift does
    #[arg(long, go_switch = false, help_heading = "Groups")]
    pub require_cluster_autoscaler: bool,
    #[command(flatten)]
    pub policy: PolicyFlags,
    #[command(flatten)]
    pub prices: PriceFlag,
}

impl CollectorFlags {
    /// From the flags alone. [`with_environment`] adds the rest.
    pub fn settings(&self, namespace: &str) -> plimsoll_collector::Settings {
        let mut policy = self.policy.policy();
        if let Some(file) = &self.prices.price_file {
            policy.prices = overlaid(file.prices.clone(), policy.prices);
        }
        plimsoll_collector::Settings {
            policy,
            require_cluster_autoscaler: self.require_cluster_autoscaler,
            ..self.discovery.settings(namespace)
        }
    }
}

/// Applies the environment variables that Cluster Autoscaler and OpenShift's operator read.
pub fn with_environment(
    settings: plimsoll_collector::Settings,
) -> anyhow::Result<plimsoll_collector::Settings> {
    let arch = variable("CAPI_SCALE_ZERO_DEFAULT_ARCH", |arch| match arch {
        "amd64" | "arm64" | "ppc64le" | "s390x" => Ok(arch.into()),
        _ => Err("expected amd64, arm64, ppc64le or s390x".into()),
    })?;
    let name = variable("CLUSTER_AUTOSCALER_NAME", values::object_name)?;
    Ok(plimsoll_collector::Settings {
        cluster_api_group: variable("CAPI_GROUP", values::object_name)?,
        cluster_api_version: variable("CAPI_VERSION", values::object_name)?,
        default_arch: arch.unwrap_or(settings.default_arch),
        cluster_autoscaler_name: name.unwrap_or(settings.cluster_autoscaler_name),
        ..settings
    })
}

fn variable(
    name: &str,
    parse: fn(&str) -> Result<String, String>,
) -> anyhow::Result<Option<String>> {
    let text = std::env::var_os(name).filter(|text| !text.is_empty());
    let parsed = text.map(|text| {
        parse(&text.to_string_lossy()).map_err(|cause| anyhow!("{name} is {text:?}: {cause}"))
    });
    parsed.transpose()
}

#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct ActuatorFlags {
    /// Decide and report, but write nothing and leave the Lease alone
    #[arg(long, go_switch = false)]
    pub dry_run: bool,
    /// How long one call to the engine may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    pub engine_timeout: Duration,
    /// Record the engine's inputs and answers in this folder, for `plimsoll replay`
    #[arg(long, value_name = "FOLDER")]
    pub record_dir: Option<PathBuf>,
    /// Most bytes of recordings kept; the oldest go first
    #[arg(long, value_name = "N", default_value_t = 256 << 20)]
    pub record_max_bytes: u64,
    #[command(flatten)]
    pub election: ElectionFlags,
    #[command(flatten)]
    pub reports: ReportFlags,
}

impl ActuatorFlags {
    pub fn settings(&self, namespace: &str) -> anyhow::Result<plimsoll_actuator::Settings> {
        let mode = if self.dry_run {
            Mode::DryRun
        } else {
            Mode::Act
        };
        ensure!(
            !self.engine_timeout.is_zero(),
            "--engine-timeout must be above zero"
        );
        let max_bytes = self.record_max_bytes;
        Ok(plimsoll_actuator::Settings {
            engine_timeout: self.engine_timeout,
            recording: self
                .record_dir
                .clone()
                .map(|folder| Recording { folder, max_bytes }),
            reporting: self.reports.reporting(),
            ..self.election.settings(namespace, mode)?
        })
    }
}

#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct ElectionFlags {
    /// Act only while holding the Lease
    #[arg(long, go_switch = true, help_heading = "Leadership")]
    pub leader_elect: bool,
    /// Name of the Lease
    #[arg(long, value_name = "NAME", default_value = "cluster-autoscaler", value_parser = values::object_name, help_heading = "Leadership")]
    pub leader_elect_resource_name: String,
    /// How long others wait after the last renewal
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = values::duration, help_heading = "Leadership")]
    pub leader_elect_lease_duration: Duration,
    /// How long a leader goes on without a renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = values::duration, help_heading = "Leadership")]
    pub leader_elect_renew_deadline: Duration,
    /// Time between attempts to take or renew the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = values::duration, help_heading = "Leadership")]
    pub leader_elect_retry_period: Duration,
    /// This process's name in the Lease; no other may share it [default: the host's, with a random suffix]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = "Leadership")]
    pub identity: Option<String>,
}

impl ElectionFlags {
    pub fn settings(
        &self,
        namespace: &str,
        mode: Mode,
    ) -> anyhow::Result<plimsoll_actuator::Settings> {
        let election = Election {
            lease: self.leader_elect_resource_name.clone(),
            duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        };
        ensure!(
            !self.leader_elect
                || (Duration::ZERO < election.retry_period
                    && election.retry_period < election.renew_deadline
                    && election.renew_deadline < election.duration),
            "--leader-elect-retry-period must be above zero and below --leader-elect-renew-deadline, \
             which must be below --leader-elect-lease-duration"
        );
        Ok(plimsoll_actuator::Settings {
            namespace: namespace.into(),
            identity: self.identity.clone().unwrap_or_else(unique_name),
            mode,
            election: self.leader_elect.then_some(election),
            ..Default::default()
        })
    }
}

fn unique_name() -> String {
    let host = std::fs::read_to_string("/etc/hostname").unwrap_or_else(|_| "plimsoll".into());
    format!("{}_{:08x}", host.trim(), fastrand::u32(..))
}

/// The process's own ports and logs.
#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct ServerFlags {
    /// Where to serve gRPC; for `run`, the actuator's
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0", value_parser = values::address)]
    pub listen: SocketAddr,
    /// Where to serve /metrics, /health-check and /ready
    #[arg(long, value_name = "HOST:PORT", default_value = ":8085", value_parser = values::address)]
    pub address: SocketAddr,
    #[command(flatten)]
    pub tls: TlsFlags,
    /// Without TLS, serve gRPC to anyone: other users of this machine, and on any address
    #[arg(long, go_switch = false, help_heading = "TLS")]
    pub allow_plaintext: bool,
    #[command(flatten)]
    pub format: FormatFlag,
}

impl ServerFlags {
    pub async fn listen(&self, role: Role) -> anyhow::Result<Listener> {
        Listener::bind(
            role,
            self.listen,
            self.tls.credentials()?,
            self.allow_plaintext,
        )
        .await
    }
}

#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct FormatFlag {
    /// Format of the logs
    #[arg(
        long,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Logs"
    )]
    pub logging_format: LogFormat,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// For commands that take no policy, of which `--v` is otherwise a part.
#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None)]
pub struct VerbosityFlag {
    /// Log level: 0 warnings, 1 normal, 4 debugging, 6 libraries too
    #[arg(long, short, value_name = "N", default_value = "1", value_parser = |text: &str| values::integer(text, 0), help_heading = "Logs")]
    pub v: i32,
}
