//! The service as a whole.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::v1::GetStatusResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::history::RecordingQueue;
use crate::leader::{CurrentTerm, Error, Leader, clean_up};
use crate::observe::MetricsWriter;
use crate::planner::what_if::refresh_savings;
use crate::report::{metrics, status};
use crate::settings::{Links, Settings};
use crate::state::{Process, Term};

/// How long a stop waits for the last decisions to be recorded.
const LAST_RECORDS: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Actuator {
    pub(crate) process: Arc<Process>,
    pub(crate) current: Arc<CurrentTerm>,
}

impl Actuator {
    pub fn new(settings: Settings, links: Links) -> Self {
        Self {
            process: Arc::new(Process::new(settings, links)),
            current: Arc::default(),
        }
    }

    /// Runs until `stop`, or until a clean-up is complete, and then releases the Lease.
    /// Dropping the future is as safe as a crash.
    pub async fn run(&self, stop: CancellationToken) -> Result<(), Error> {
        let process = &self.process;
        let recording = process.settings.recording.as_ref();
        let (recording, writer) = recording
            .map(|x| RecordingQueue::new(x, process.observer.clone()))
            .unzip();
        let mut writer = JoinSet::from_iter(writer);
        let leader = Leader {
            process,
            current: &self.current,
            stop: &stop,
            recording,
        };
        tokio::select! {
            biased;
            never = process.view.follow(process.collector.clone(), &process.observer) => match never {},
            Some(Err(error) | Ok(Err(error))) = writer.join_next() => return Err(Error::Task(error)),
            result = leader.lead() => result?,
        }
        let _ = timeout(LAST_RECORDS, writer.join_next()).await;
        Ok(())
    }

    /// The log level that the settings ask for, once there is a snapshot.
    pub fn log_verbosity(&self) -> Option<i32> {
        let view = &self.process.view;
        view.age().map(|_| view.cluster().policy().log_verbosity)
    }

    pub fn status(&self) -> GetStatusResponse {
        status::status(&self.process, self.term().as_deref())
    }

    /// The Machines and nodes that bear a Plimsoll's mark or taint, if the snapshot is fresh.
    pub fn marked_objects(&self) -> Option<Vec<String>> {
        clean_up::marked_objects(&self.process)
    }

    /// Why a restart might help, if it might.
    pub fn health(&self) -> Result<(), String> {
        self.process
            .observer
            .liveness
            .check(&self.process.settings.reporting)
    }

    pub fn metrics(&self) -> Box<dyn Collector> {
        Box::new(Exposition(self.clone()))
    }

    pub(crate) fn term(&self) -> Option<Arc<Term>> {
        self.current.get().map(|executor| executor.term)
    }
}

struct Exposition(Actuator);

impl fmt::Debug for Exposition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the actuator's metrics")
    }
}

impl Collector for Exposition {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        self.0.term().into_iter().for_each(refresh_savings);
        metrics::write(
            &self.0.process,
            self.0.term().as_deref(),
            &mut MetricsWriter(encoder),
        )
    }
}
