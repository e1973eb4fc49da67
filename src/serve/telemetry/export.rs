//! Two thin wrappers on the way from a span's end to the backend.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor};
use tokio::runtime::Handle;
use tokio_util::context::TokioContext;

/// Drops the spans of idle rounds, which never get a name.
#[derive(Debug)]
pub(super) struct Named(pub BatchSpanProcessor);

impl SpanProcessor for Named {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        if !span.name.is_empty() {
            self.0.on_end(span);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

/// Logs when the backend stops taking spans, and when it starts again.
#[derive(Debug)]
pub(super) struct Watched {
    pub exporter: opentelemetry_otlp::SpanExporter,
    pub failing: Arc<AtomicBool>,
    /// Exports run on a thread of the SDK, where an HTTP client would find none.
    pub runtime: Handle,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = TokioContext::new(self.exporter.export(batch), self.runtime.clone()).await;
        match (
            &result,
            self.failing.swap(result.is_err(), Ordering::Relaxed),
        ) {
            (Err(error), false) => tracing::warn!("traces are lost, and scaling goes on: {error}"),
            (Ok(()), true) => tracing::info!("the trace backend answers again"),
            _ => {}
        }
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
