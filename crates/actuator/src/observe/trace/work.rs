//! The spans of operations and their writes. They find their parent in the task's context, so a
//! write that belongs to no decision, such as the Lease's, has none.

use std::fmt::Display;

use opentelemetry::context::FutureExt;
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt, get_active_span};
use opentelemetry::{Context, KeyValue};
use plimsoll_proto::OperationKind;
use plimsoll_proto::v1::{Ending, Operation};
use plimsoll_proto::words::short_name;

use super::context_of;
use crate::observe::Observer;
use crate::settings::Tracers;

/// A context whose span ends when the context is dropped.
fn child(parent: &Context, span: impl FnOnce() -> SpanBuilder) -> Context {
    match parent.get::<Tracers>() {
        Some(tracers) if parent.span().span_context().is_sampled() => {
            parent.with_span(span().start_with_context(&tracers.actuator, parent))
        }
        _ => Context::new(),
    }
}

fn span_of(operation: &Operation, prefix: &str) -> SpanBuilder {
    let verb = match operation.kind() {
        OperationKind::Grow => "grow",
        OperationKind::Lower => "lower",
        OperationKind::Fence => "fence",
        OperationKind::Removal => "remove a machine of",
    };
    let texts = [
        ("operation", &operation.id),
        ("group", &operation.group),
        ("machine", &operation.machine),
        ("node", &operation.node),
        ("why", &operation.why),
    ];
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    let sizes = [("from", operation.from), ("to", operation.to)];
    let sizes = sizes
        .into_iter()
        .filter_map(|(key, size)| Some(KeyValue::new(key, i64::from(size?))));
    SpanBuilder::from_name(format!("{prefix}{verb} {}", short_name(&operation.group)))
        .with_attributes(
            texts
                .map(|(key, text)| KeyValue::new(key, text.clone()))
                .chain(sizes),
        )
}

/// Where an operation's work belongs in the decision's trace.
pub(crate) fn of_operation(decision: &Context, operation: &Operation) -> Context {
    child(decision, || span_of(operation, ""))
}

/// Where a replacement's later operations belong: under the decision that asked for it.
pub(crate) fn continued(observer: &Observer, traceparent: &str) -> Context {
    let tracers = observer.tracers.clone();
    tracers.map_or_else(Context::new, |x| context_of(traceparent).with_value(x))
}

/// Where an earlier leader's operation goes on.
pub(crate) fn resume(observer: &Observer, operation: &Operation) -> Context {
    inherited(observer, operation, "a new leader resumes: ")
}

/// Says in its trace why an earlier leader's operation goes no further.
pub(crate) fn given_up(observer: &Observer, operation: &Operation) -> Context {
    inherited(observer, operation, "a new leader gives up: ")
}

fn inherited(observer: &Observer, operation: &Operation, prefix: &str) -> Context {
    let decision = continued(observer, &operation.traceparent);
    child(&decision, || span_of(operation, prefix))
}

/// A stretch of an operation, so that the time between its writes has a name.
pub(crate) async fn step<T>(name: &'static str, work: impl Future<Output = T>) -> T {
    let context = child(&Context::current(), || SpanBuilder::from_name(name));
    work.with_context(context).await
}

/// One attempt at one write. `kind` is the plural of the object's kind.
pub(crate) async fn write<T, E: Display>(
    verb: &str,
    kind: &str,
    name: &str,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let context = child(&Context::current(), || {
        let what = match kind {
            "configmaps" => "the journal",
            _ => kind.trim_end_matches('s'),
        };
        SpanBuilder::from_name(format!("{verb} {what}"))
            .with_kind(SpanKind::Client)
            .with_attributes([KeyValue::new("object", name.to_owned())])
    });
    let written = request.await;
    written.inspect_err(|fault| context.span().set_status(Status::error(fault.to_string())))
}

pub(crate) fn retrying(fault: &impl Display) {
    get_active_span(|span| {
        if span.is_recording() {
            span.add_event(format!("retrying: {fault}"), Vec::new());
        }
    });
}

pub(crate) fn ended(ending: Ending, message: &str) {
    get_active_span(|span| {
        if span.is_recording() {
            span.set_attribute(KeyValue::new("ending", format!("{ending:?}")));
            match ending {
                Ending::Failed => span.set_status(Status::error(message.to_owned())),
                Ending::Abandoned => {
                    span.set_attribute(KeyValue::new("because", message.to_owned()))
                }
                _ => {}
            }
        }
    });
}
