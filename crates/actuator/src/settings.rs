//! What the actuator is told at its start.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use opentelemetry_sdk::trace::SdkTracer;
use tonic::transport::Channel;

/// The wall clock, in Unix milliseconds. A simulation supplies its own.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

#[derive(Clone)]
pub struct Settings {
    /// Home of the Lease, the journal and the engine's memory.
    pub namespace: String,
    /// This actuator's name in the Lease.
    pub identity: String,
    pub mode: Mode,
    /// Without an election, the actuator leads at once.
    pub election: Option<Election>,
    /// How long one call to the engine may take.
    pub engine_timeout: Duration,
    pub recording: Option<Recording>,
    pub reporting: Reporting,
    pub clock: Clock,
    /// Seeds jitter, ids and the engine's random choices.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            namespace: "kube-system".into(),
            identity: "plimsoll".into(),
            mode: Mode::Act,
            election: None,
            engine_timeout: Duration::from_secs(30),
            recording: None,
            reporting: Reporting::default(),
            #[expect(clippy::disallowed_methods, reason = "a simulation sets another clock")]
            clock: Arc::new(|| jiff::Timestamp::now().as_millisecond()),
            seed: fastrand::u64(..),
        }
    }
}

/// Where the engine's inputs and answers are kept for `plimsoll replay`.
#[derive(Clone, Debug)]
pub struct Recording {
    pub folder: PathBuf,
    pub max_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Act,
    /// Decide and report, and write nothing, not even the Lease.
    DryRun,
    /// Undo what is in flight, remove every leftover, and return.
    CleanUp,
}

#[derive(Clone, Debug)]
pub struct Election {
    /// The Lease's name.
    pub lease: String,
    /// How long others must wait after our last renewal.
    pub duration: Duration,
    /// How long we go on writing after our last renewal.
    pub renew_deadline: Duration,
    /// How often we renew.
    pub retry_period: Duration,
}

impl Default for Election {
    fn default() -> Self {
        Self {
            lease: "cluster-autoscaler".into(),
            duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
        }
    }
}

/// What the actuator talks to. The kube clients must not retry by themselves: a refused eviction
/// is a 429, and a repeated write needs a look first.
#[derive(Clone)]
pub struct Links {
    /// The cluster that has the nodes and pods.
    pub workload: kube::Client,
    /// The cluster that has the groups and Machines.
    pub management: kube::Client,
    pub collector: Channel,
    pub engine: Channel,
}

#[derive(Clone, Debug)]
pub struct Reporting {
    /// The name of the status ConfigMap, if one is kept.
    pub status_config_map: Option<String>,
    /// Whether there are metrics for each group.
    pub group_metrics: bool,
    /// How long one round may take before the actuator counts as unhealthy.
    pub max_inactivity: Duration,
    /// How long a leader may be unable to decide before it counts as unhealthy.
    pub max_failing_time: Duration,
    pub tracers: Option<Tracers>,
}

impl Default for Reporting {
    fn default() -> Self {
        Self {
            status_config_map: Some("cluster-autoscaler-status".into()),
            group_metrics: false,
            max_inactivity: Duration::from_secs(600),
            max_failing_time: Duration::from_secs(900),
            tracers: None,
        }
    }
}

/// One tracer for each service's name. Spans that end without a name belong to idle rounds, and
/// must not be exported.
#[derive(Clone, Debug)]
pub struct Tracers {
    pub collector: SdkTracer,
    pub engine: SdkTracer,
    pub actuator: SdkTracer,
}
