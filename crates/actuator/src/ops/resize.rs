//! A change of size that names no machine.

use opentelemetry::Context;
use opentelemetry::context::FutureExt;
use plimsoll_proto::v1::{Group, Obstacle, Operation};
use plimsoll_proto::{Cluster, OperationKind};
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::times::LEAST_ATTEMPT;
use super::{Executor, Job};
use crate::observe::{Notice, trace};
use crate::state::Stop;

/// `demand_seen` is when the pods that it is for were first found unschedulable.
pub(crate) fn start_resize(
    executor: &Executor,
    cluster: &Cluster,
    operation: &Operation,
    group: Group,
    decision: &Context,
    demand_seen: Option<Instant>,
) {
    let (id, sizes) = (operation.id.clone(), (operation.from(), operation.to()));
    let span = tracing::warn_span!(
        "resize",
        trace_id = trace::id_of(&operation.traceparent),
        operation = id,
        group = group.id,
        step.from = sizes.0,
        step.to = sizes.1
    );
    // No pod waits for a replacement's purchase, so it must hold back no other.
    let takes_a_place = operation.kind() == OperationKind::Grow && operation.replacement.is_empty();
    let place = takes_a_place.then(|| executor.precedence.enter(cluster, operation));
    let (term, executor) = (&executor.term, executor.clone());
    let work = async move {
        let (term, started) = (&executor.term, Instant::now());
        let write = || executor.ask(group, Job::Resize(id.clone(), sizes));
        let result = match place {
            Some(place) => place.write(term, write).await,
            None => write().await,
        };
        if let (Ok(()), Some(seen)) = (&result, demand_seen) {
            term.process.observer.tell(Notice::Reacted(seen.elapsed()));
        }
        if let Err(Stop::Hindered(Obstacle::ApiServer, _)) = result {
            sleep_until(started + LEAST_ATTEMPT).await;
        }
        term.finish(&id, result).await;
    };
    let context = trace::of_operation(decision, operation);
    term.spawn(work.instrument(span).with_context(context));
}
