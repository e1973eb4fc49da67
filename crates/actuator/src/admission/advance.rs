//! Takes each replacement in flight one step further, after the engine has had its say.

use plimsoll_proto::rules::Delivery;
use plimsoll_proto::v1::{Operation, Removal, ReplacementStage};
use plimsoll_proto::{Cluster, Step};

use super::admit::{PlanSource, announce, launch};
use crate::guard::{self, Advice, Context, Next};
use crate::observe::{keep_latest, trace};
use crate::ops::{self, Executor, Order, Victim, start_removals};
use crate::state::{InFlight, OpenReplacement};

/// How long a replacement waits for what blocks it to pass, while old and new nodes are both paid for.
const BLOCKED_PATIENCE_MS: i64 = 20_000;

/// Tells whether any replacement is still in flight.
pub(crate) fn advance(executor: &Executor, advice: &Advice) -> bool {
    let term = &executor.term;
    let is_fresh = term.process.view.staleness().is_none();
    term.with_state(|in_flight, cluster| {
        let mut has_changed = false;
        if is_fresh && in_flight.is_shown_by(cluster) {
            for index in 0..in_flight.open_replacements.len() {
                let mut progress = Progress {
                    executor,
                    in_flight,
                    cluster,
                    index,
                    now: term.process.now(),
                };
                has_changed |= progress.advance(advice);
            }
        }
        for OpenReplacement { status, .. } in in_flight
            .open_replacements
            .extract_if(.., |x| !x.status.is_in_flight())
        {
            term.process.observer.tally.replaced(&status);
            keep_latest(&mut term.process.latest.lock().replacements, status);
        }
        if has_changed {
            term.save_soon();
            term.wake.notify_one();
        }
        !in_flight.open_replacements.is_empty()
    })
}

struct Progress<'a> {
    executor: &'a Executor,
    in_flight: &'a mut InFlight,
    cluster: &'a Cluster,
    /// Of the replacement.
    index: usize,
    now: i64,
}

impl Progress<'_> {
    fn open(&mut self) -> &mut OpenReplacement {
        &mut self.in_flight.open_replacements[self.index]
    }

    /// Tells whether the journal has anything new to store.
    fn advance(&mut self, advice: &Advice) -> bool {
        let (next, now) = (self.next(advice), self.now);
        let is_held = self.executor.term.hold(self.in_flight).is_some()
            || self.in_flight.removals_held(self.cluster).is_some();
        let blocked_since = self.open().blocked_since.take();
        let delayed_since = self.open().delayed_since.take();
        let cluster = self.cluster;
        let longest_delay = self.open().status.longest_delay_ms(cluster);
        let waited = |since: Option<i64>| now - since.unwrap_or(now);
        match &next {
            Next::Wait => return false,
            Next::Drain(_) | Next::Return(_) if is_held => return false,
            Next::Blocked(..) if waited(blocked_since) < BLOCKED_PATIENCE_MS => {
                let open = self.open();
                (open.blocked_since, open.delayed_since) =
                    (blocked_since.or(Some(now)), delayed_since);
                return false;
            }
            // With that margin, the engine judges a node whose startup time has ended before this does.
            Next::Delayed(..) if waited(delayed_since) - BLOCKED_PATIENCE_MS < longest_delay => {
                self.open().delayed_since = delayed_since.or(Some(now));
                return false;
            }
            Next::Drain(removals) => {
                self.open().outcomes.clear();
                self.drain(removals)
            }
            Next::Return(removals) => removals.iter().for_each(|x| self.give_back(x)),
            _ => {}
        }
        let open = &mut self.in_flight.open_replacements[self.index];
        next.note_in(&mut open.status, self.cluster, now);
        open.is_engine_told = false;
        let (status, stage) = (&open.status, open.status.stage());
        tracing::info!(
            replacement = status.id,
            trace_id = trace::id_of(&status.traceparent),
            why = status.why,
            obstacle = status.message,
            "the replacement is now at {stage:?}"
        );
        true
    }

    fn next(&mut self, advice: &Advice) -> Next {
        let (term, context) = (
            &self.executor.term,
            Context {
                now: self.now,
                replacements: self.in_flight.replacements(),
                disruptions: self.in_flight.recent_drains.disruptions.clone(),
                ..Context::default()
            },
        );
        let (operations, open) = (
            &self.in_flight.operations,
            &mut self.in_flight.open_replacements[self.index],
        );
        if open.status.stage() == ReplacementStage::Waiting {
            // The engine's last request may have been from before the nodes came. It alone knows
            // the rules between pods, and must also learn of a group that did not deliver.
            let is_settled =
                open.status.delivery(self.cluster, operations, self.now) != Delivery::Awaited;
            if !std::mem::replace(&mut open.is_engine_told, is_settled) && is_settled {
                term.wake.notify_one();
                return Next::Wait;
            }
        }
        guard::next(
            self.cluster,
            operations,
            &open.status,
            &open.outcomes,
            advice,
            &context,
        )
    }

    fn operation(&self, removal: &Removal) -> Option<Operation> {
        let id = self.executor.term.fresh_id();
        Step::Removal(removal).operation(id, self.cluster.machines(), self.now)
    }

    fn trace(&self) -> opentelemetry::Context {
        let traceparent = &self.in_flight.open_replacements[self.index]
            .status
            .traceparent;
        trace::continued(&self.executor.term.process.observer, traceparent)
    }

    fn drain(&mut self, removals: &[Removal]) {
        let (status, trace) = (
            &self.in_flight.open_replacements[self.index].status,
            self.trace(),
        );
        let prepare = |removal| {
            let operation = Operation {
                replacement: status.id.clone(),
                traceparent: status.traceparent.clone(),
                ..self.operation(removal)?
            };
            let (machine, id) = (
                self.cluster.machines().get(&operation.machine)?,
                &operation.id,
            );
            let victim = Victim::new(self.cluster, machine, id.clone(), id.clone(), self.now)?;
            let removal = ops::Removal::new(&operation, victim, &trace);
            Some((operation, removal))
        };
        let (operations, removals): (Vec<_>, _) = removals.iter().filter_map(prepare).unzip();
        start_removals(self.executor, removals, Order::OneByOne);
        for operation in operations {
            announce(
                &self.executor.term,
                self.in_flight,
                self.cluster,
                operation,
                &[],
            );
        }
    }

    fn give_back(&mut self, removal: &Removal) {
        let Some(operation) = self.operation(removal) else {
            return;
        };
        let source = PlanSource {
            name: "replacement",
            from_operator: false,
            demand_seen: None,
            trace: self.trace(),
        };
        launch(
            self.executor,
            self.in_flight,
            self.cluster,
            (operation, &[]),
            &source,
        );
    }
}
