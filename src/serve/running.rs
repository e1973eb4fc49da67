//! What every long-running command has: logs, probes, metrics, signals and supervised tasks.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use plimsoll_actuator::Tracers;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::logs::Logs;
use super::telemetry::{self, Traces};
use crate::flags::LogFormat;

/// Within the 30 s that a pod gets by default.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Process {
    /// Cancelled by SIGTERM or SIGINT.
    pub stop: CancellationToken,
    pub logs: Logs,
    /// What `/metrics` serves.
    pub metrics: Registry,
    /// Why `/health-check` fails, if it does.
    pub health: Arc<dyn Fn() -> Result<(), String> + Send + Sync>,
    tasks: JoinSet<anyhow::Result<()>>,
    traces: Option<Traces>,
}

impl Process {
    pub fn start(command: &str, format: LogFormat, verbosity: i32) -> anyhow::Result<Self> {
        let mut process = Self {
            stop: CancellationToken::new(),
            logs: Logs::start(format, verbosity)?,
            metrics: telemetry::registry(command),
            health: Arc::new(|| Ok(())),
            tasks: JoinSet::new(),
            traces: None,
        };
        let (signal, stop) = (stop_signal()?, process.stop.clone());
        process.spawn(async move {
            signal.await;
            tracing::info!("stopping");
            stop.cancel();
            tokio::time::sleep(STOP_TIMEOUT).await;
            Err(anyhow!("did not stop within {STOP_TIMEOUT:?}"))
        });
        tracing::info!(command, version = env!("CARGO_PKG_VERSION"), "starting");
        Ok(process)
    }

    /// Exports traces until the process ends, if the environment names a backend.
    pub fn trace(&mut self) -> Option<Tracers> {
        self.traces = Traces::start();
        self.traces.as_ref().map(Traces::tracers)
    }

    /// The process ends when any of its tasks does.
    pub fn spawn(&mut self, task: impl Future<Output = anyhow::Result<()>> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// Serves `/health-check`, `/metrics`, and `/ready`, which stays up once `is_ready` has held.
    pub async fn serve_http(
        &mut self,
        address: SocketAddr,
        is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
    ) -> anyhow::Result<()> {
        let socket = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address} (--address)"))?;
        tracing::info!(url = %format_args!("http://{}", socket.local_addr()?), "serving metrics");
        let registry = Arc::new(std::mem::take(&mut self.metrics));
        let was_ready = Arc::new(AtomicBool::new(false));
        let ready = async move || {
            if was_ready.load(Ordering::Relaxed) || is_ready() {
                was_ready.store(true, Ordering::Relaxed);
                (StatusCode::OK, "OK")
            } else {
                (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "waiting for the first snapshot",
                )
            }
        };
        let health = self.health.clone();
        let healthy = async move || {
            health()
                .map(|()| "OK")
                .map_err(|why| (StatusCode::INTERNAL_SERVER_ERROR, why))
        };
        let routes = Router::new()
            .route("/health-check", get(healthy))
            .route("/ready", get(ready))
            .route("/metrics", get(async move || metrics(&registry)));
        self.spawn(async {
            axum::serve(socket, routes)
                .await
                .context("the metrics server failed")
        });
        Ok(())
    }

    /// Waits for the first task to end. The others are then dropped.
    pub async fn finish(mut self) -> anyhow::Result<ExitCode> {
        if let Some(ended) = self.tasks.join_next().await {
            ended.context("a task crashed")??;
        }
        tracing::info!("stopped");
        Ok(ExitCode::SUCCESS)
    }
}

fn metrics(registry: &Registry) -> Response {
    let mut text = String::new();
    match prometheus_client::encoding::text::encode(&mut text, registry) {
        Ok(()) => {
            let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
            ([(header::CONTENT_TYPE, kind)], text).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

#[cfg(unix)]
fn stop_signal() -> anyhow::Result<impl Future<Output = ()> + use<>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = tokio::signal::windows::ctrl_c().context("cannot handle Ctrl-C")?;
    Ok(async move {
        interrupt.recv().await;
    })
}
