//! Sends the actuator's traces over OTLP, as the standard `OTEL_*` variables say.

mod destination;
mod export;
mod transport;

use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracerProvider};
use plimsoll_actuator::Tracers;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use destination::Destination;
use export::{Named, Watched};

/// How long the end of the process waits for a backend.
const LAST_CALL: Duration = Duration::from_secs(1);
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Sends what is left when it is dropped, which blocks for up to a second.
pub struct Traces([SdkTracerProvider; 3]);

impl Traces {
    /// `None` if no backend is named. Settings that cannot work cost the traces, not the scaling.
    pub fn start() -> Option<Self> {
        Self::try_start()
            .inspect_err(|error| tracing::warn!("tracing is off: {error:#}"))
            .ok()?
    }

    fn try_start() -> anyhow::Result<Option<Self>> {
        let variable = |name: &str| std::env::var(name).ok().filter(|x| !x.is_empty());
        let Some(destination) = Destination::read(variable)? else {
            return Ok(None);
        };
        (destination.warnings.iter()).for_each(|warning| tracing::warn!("{warning}"));
        let failing = Default::default();
        let provider = |service: &str| {
            let exporter = Watched {
                exporter: transport::exporter(&destination)?,
                runtime: tokio::runtime::Handle::try_current()?,
                failing: std::sync::Arc::clone(&failing),
            };
            let provider = SdkTracerProvider::builder()
                .with_resource(resource(service))
                .with_span_processor(Named(BatchSpanProcessor::builder(exporter).build()));
            anyhow::Ok(provider.build())
        };
        let traces = Self([
            provider("collector")?,
            provider("engine")?,
            provider("actuator")?,
        ]);
        tracing::info!(to = destination.address, "exporting traces");
        Ok(Some(traces))
    }

    pub fn tracers(&self) -> Tracers {
        let [collector, engine, actuator] = self.0.each_ref().map(|x| x.tracer("plimsoll"));
        Tracers {
            collector,
            engine,
            actuator,
        }
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        std::thread::scope(|scope| {
            for provider in &self.0 {
                scope.spawn(|| provider.shutdown_with_timeout(LAST_CALL));
            }
        });
    }
}

/// A service name from the environment takes the place of `plimsoll`.
fn resource(service: &str) -> Resource {
    let given = Resource::builder().build().get(&Key::new("service.name"));
    let given = given.map(|name| name.to_string());
    let stem = given.filter(|name| !name.starts_with("unknown_service"));
    Resource::builder()
        .with_service_name(format!(
            "{}-{service}",
            stem.as_deref().unwrap_or("plimsoll")
        ))
        .with_attribute(KeyValue::new("service.version", VERSION))
        .build()
}

/// The metrics that every service has.
pub fn registry(command: &str) -> Registry {
    let mut registry = Registry::default();
    let build = Info::new([("command", command.to_owned()), ("version", VERSION.into())]);
    registry.register("plimsoll_build", "What this process runs", build);
    registry
}
