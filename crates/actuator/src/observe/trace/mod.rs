//! One decision is one trace, and the actuator exports all of it: only it learns whether a round
//! led to anything. The collector and the engine time their own parts and send that with their
//! replies. Without tracers no span is made and no clock is read.

mod updates;
mod work;

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use plimsoll_proto::trace::TRACEPARENT;

pub(crate) use updates::{Update, Updates};
pub(crate) use work::{continued, ended, given_up, of_operation, resume, retrying, step, write};

/// On Events and the status ConfigMap.
pub(crate) const TRACE_ID_ANNOTATION: &str = "plimsoll.io/trace-id";

/// The trace id in a W3C trace context.
pub(crate) fn id_of(traceparent: &str) -> Option<&str> {
    traceparent.split('-').nth(1)
}

/// The id of the trace in which the calling task works.
pub(crate) fn current_id() -> Option<String> {
    id_of(&traceparent(&Context::current())).map(Into::into)
}

/// Empty if the context is not sampled, since then there is no trace to point to.
pub(crate) fn traceparent(context: &Context) -> String {
    let mut headers = HashMap::new();
    if context.span().span_context().is_sampled() {
        TraceContextPropagator::new().inject_context(context, &mut headers);
    }
    headers.remove(TRACEPARENT).unwrap_or_default()
}

fn context_of(traceparent: &str) -> Context {
    let headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}
