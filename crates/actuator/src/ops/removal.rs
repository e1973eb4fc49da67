//! A removal from start to end: drain, have the group lowered, and reopen the node if it stays.

use std::sync::Arc;

use futures::future::join_all;
use opentelemetry::Context;
use opentelemetry::context::FutureExt;
use plimsoll_proto::v1::Operation;
use tracing::{Instrument, Span};

use super::drain::{Order, drain};
use super::{Executor, Job, Victim, surge, taints};
use crate::observe::trace;
use crate::state::{Stop, Term};

/// A machine that is to go, and where its work is logged and traced.
pub(crate) struct Removal {
    victim: Arc<Victim>,
    span: Span,
    context: Context,
}

impl Removal {
    pub(crate) fn new(operation: &Operation, victim: Victim, decision: &Context) -> Self {
        Self {
            victim: Arc::new(victim),
            span: tracing::warn_span!(
                "remove",
                trace_id = trace::id_of(&operation.traceparent),
                operation = operation.id,
                machine = operation.machine,
                node = operation.node
            ),
            context: trace::of_operation(decision, operation),
        }
    }

    fn observe<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        work.instrument(self.span.clone())
            .with_context(self.context.clone())
    }
}

/// Drains these machines as one, and then ends each removal by itself.
pub(crate) fn start_removals(executor: &Executor, removals: Vec<Removal>, order: Order) {
    let (term, executor) = (&executor.term, executor.clone());
    term.spawn(async move {
        let Some(first) = removals.first() else {
            return;
        };
        let victims = Vec::from_iter(removals.iter().map(|x| x.victim.clone()));
        let drain = first.observe(drain(&executor, &victims, order));
        let drained = unless_stopping(&executor.term, &victims, drain).await;
        let end = |x: Removal| x.observe(end(&executor, x.victim.clone(), drained.clone()));
        join_all(removals.into_iter().map(end)).await;
    });
}

async fn end(executor: &Executor, victim: Arc<Victim>, drained: Result<(), Stop>) {
    let term = &executor.term;
    let remove = async {
        drained?;
        unless_stopping(term, std::slice::from_ref(&victim), victim.wind_down(term)).await?;
        let lower = async {
            let job = Job::Decrement(victim.clone());
            executor.ask(victim.group.clone(), job).await
        };
        trace::step("mark and lower replicas", lower).await
    };
    let result = remove.await;
    if result.is_err() {
        surge::undo_all(term, &victim).await;
        reopen(term, &victim.machine.node).await;
    }
    term.finish(&victim.operation, result).await;
}

async fn unless_stopping(
    term: &Term,
    victims: &[Arc<Victim>],
    work: impl Future<Output = Result<(), Stop>>,
) -> Result<(), Stop> {
    let mut aborted = term.aborted.subscribe();
    let is_aborted = async {
        drop(
            aborted
                .wait_for(|ids| victims.iter().any(|x| ids.contains(&x.operation)))
                .await,
        )
    };
    tokio::select! {
        biased;
        () = term.stopping.cancelled() => Err(Stop::leader_stopped("the actuator is stopping")),
        () = is_aborted => Err(Stop::aborted()),
        result = work => result,
    }
}

pub(crate) async fn reopen(term: &Term, node: &str) {
    if !node.is_empty()
        && let Err(fault) = term.api.edit(&term.api.nodes(), node, taints::reopen).await
    {
        tracing::warn!(node, "the taint is left for the sweep: {fault}");
    }
}
