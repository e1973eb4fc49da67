//! A real control plane on loopback, and the programs that run beside it.

mod binary;
mod browser;
mod commands;
mod crds;
mod plane;
mod port;
mod process;
mod services;

use std::time::Duration;

pub use binary::{Finished, finish, finish_async, plimsoll};
pub use browser::Browser;
pub use commands::{run, until};
pub use crds::Crds;
pub use plane::ControlPlane;
pub use port::Port;
pub use process::{Folder, Process, program};
pub use services::Services;

/// How long to wait for what takes seconds on an idle machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` succeeds. After [`PATIENCE`], fails the test with the last error.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    let mut last = anyhow::anyhow!("no answer");
    while let Ok(result) = tokio::time::timeout_at(deadline, probe()).await {
        match result {
            Ok(value) => return value,
            Err(error) => last = error,
        }
        if tokio::time::Instant::now() >= deadline {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("timed out waiting until {what}: {last:#}");
}
