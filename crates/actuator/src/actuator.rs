//! The service as a whole.

use std::fmt;
use std::sync::Arc;

use plimsoll_proto::v1::GetStatusResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use tokio_util::sync::CancellationToken;

use crate::leader::{CurrentTerm, Error, Leader, clean_up};
use crate::observe::Sheet;
use crate::report::{metrics, status};
use crate::settings::{Links, Settings};
use crate::state::{Shared, Term};

#[derive(Clone)]
pub struct Actuator {
    pub(crate) shared: Arc<Shared>,
    pub(crate) current: Arc<CurrentTerm>,
}

impl Actuator {
    pub fn new(settings: Settings, links: Links) -> Self {
        Self {
            shared: Arc::new(Shared::new(settings, links)),
            current: Arc::default(),
        }
    }

    /// Runs until `stop`, or until a clean-up is complete, and then releases the Lease.
    /// Dropping the future is as safe as a crash.
    pub async fn run(&self, stop: CancellationToken) -> Result<(), Error> {
        let shared = &self.shared;
        let leader = Leader {
            shared,
            current: &self.current,
            stop: &stop,
        };
        tokio::select! {
            biased;
            never = shared.view.follow(shared.collector.clone(), &shared.observer) => match never {},
            result = leader.lead() => result,
        }
    }

    /// The log level that the settings ask for, once there is a snapshot.
    pub fn log_verbosity(&self) -> Option<i32> {
        let view = &self.shared.view;
        view.age().map(|_| view.cluster().policy().log_verbosity)
    }

    pub fn status(&self) -> GetStatusResponse {
        status::status(&self.shared, self.term().as_deref())
    }

    /// The Machines and nodes that bear a Plimsoll's mark or taint, if the snapshot is fresh.
    pub fn marked_objects(&self) -> Option<Vec<String>> {
        clean_up::marked_objects(&self.shared)
    }

    /// Why a restart might help, if it might.
    pub fn health(&self) -> Result<(), String> {
        self.shared
            .observer
            .pulse
            .check(&self.shared.settings.reporting)
    }

    pub fn metrics(&self) -> Box<dyn Collector> {
        Box::new(Exposition(self.clone()))
    }

    fn term(&self) -> Option<Arc<Term>> {
        self.current.get().map(|workers| workers.term)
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
        metrics::write(
            &self.0.shared,
            self.0.term().as_deref(),
            &mut Sheet(encoder),
        )
    }
}
