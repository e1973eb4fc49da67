//! Asks the engine, checks its plan, and carries it out. It is the only writer.
//!
//! The `view` follows the collector all the time. Once `lead` has the Lease, a `takeover` starts a
//! `term`, in which `decide` asks the engine, `admit` puts each plan to the [`guard`], and `work`
//! carries out what passes. Operations in flight are in the `book`, which the `journal` stores.
//! The `report` shows all this to the outside.

mod admit;
mod api;
mod apply;
mod book;
mod clean_up;
mod decide;
mod engine;
pub mod explain;
pub mod guard;
mod headcount;
mod journal;
mod journal_format;
mod lead;
mod lease;
mod look;
mod memory;
mod notice;
pub mod recording;
pub mod reply;
mod report;
mod request;
mod service;
mod settings;
mod shared;
pub mod status;
mod takeover;
mod term;
mod view;
mod work;

use std::sync::Arc;

use plimsoll_proto::v1::GetStatusResponse;
use tokio_util::sync::CancellationToken;

pub use notice::{Call, Notice};
pub use report::{Reporting, Tracers};
pub use settings::{Clock, Election, Links, Mode, Recording, Settings};

use shared::Shared;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("an operation ended abnormally")]
    Task(#[source] tokio::task::JoinError),
}

#[derive(Clone)]
pub struct Actuator {
    shared: Arc<Shared>,
}

impl Actuator {
    pub fn new(settings: Settings, links: Links) -> Self {
        let links = Links {
            workload: api::obeying_retry_after(links.workload),
            management: api::obeying_retry_after(links.management),
            ..links
        };
        Self {
            shared: Arc::new(Shared::new(settings, links)),
        }
    }

    /// Runs until `stop`, or until a clean-up is complete, and then releases the Lease.
    /// Dropping the future is as safe as a crash.
    pub async fn run(&self, stop: CancellationToken) -> Result<(), Error> {
        tokio::select! {
            biased;
            never = self.shared.view.follow(&self.shared) => match never {},
            result = lead::lead(&self.shared, &stop) => result,
        }
    }

    /// The log level that the settings ask for, once there is a snapshot.
    pub fn log_verbosity(&self) -> Option<i32> {
        let view = &self.shared.view;
        view.age().map(|_| view.cluster().policy().log_verbosity)
    }

    pub fn status(&self) -> GetStatusResponse {
        self.shared.status()
    }

    /// The Machines and nodes that bear a Plimsoll's mark or taint, if the snapshot is fresh.
    pub fn marked_objects(&self) -> Option<Vec<String>> {
        clean_up::marked_objects(&self.shared)
    }

    /// Why a restart might help, if it might.
    pub fn health(&self) -> Result<(), String> {
        self.shared.pulse.check(&self.shared.settings.reporting)
    }

    pub fn metrics(&self) -> Box<dyn prometheus_client::collector::Collector> {
        Box::new(report::Exposition(self.clone()))
    }
}
