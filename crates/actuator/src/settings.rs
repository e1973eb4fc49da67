use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tonic::transport::Channel;

use crate::Reporting;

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
