//! The jobs that wait for a group's task, and which of them goes next.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::Context;
use plimsoll_proto::v1::{AnnotationChange, Group, Machine, Operation};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::Span;

use crate::ops::Victim;
use crate::ops::times::{
    ANNOTATION_PATIENCE, GATHER, GATHER_AGAIN, RESIZE_PATIENCE, RIVAL_PATIENCE, SWEEP_PATIENCE,
};
use crate::state::Stop;

pub(crate) enum Job {
    /// An operation's id, and the sizes from and to.
    Resize(String, (i32, i32)),
    /// Have the controller take this emptied machine. If it stays, it has no mark of ours afterwards.
    Decrement(Arc<Victim>),
    /// See an earlier leader's mark or replica write to its end.
    Inherited(Operation),
    /// Take leftover marks off this Machine, and if `true` also fence it against one that is on the
    /// wire. It succeeds if the node may then be reopened.
    Release(Machine, bool),
    /// An operator's step.
    Annotate(Machine, AnnotationChange),
}

impl Job {
    pub(super) fn operation(&self) -> Option<&str> {
        match self {
            Self::Resize(id, _) => Some(id),
            Self::Decrement(victim) => Some(&victim.operation),
            Self::Inherited(operation) => Some(&operation.id),
            Self::Release(..) | Self::Annotate(..) => None,
        }
    }

    pub(super) fn victim(&self) -> Option<&Arc<Victim>> {
        match self {
            Self::Decrement(victim) => Some(victim),
            _ => None,
        }
    }

    pub(super) fn is_marked_by_a_person(&self) -> bool {
        self.victim().is_some_and(|x| x.is_marked_by_a_person())
    }

    /// How long it waits behind other jobs before it is given up.
    pub(super) fn patience(&self) -> Duration {
        match self {
            Self::Resize(..) => RESIZE_PATIENCE,
            Self::Release(..) => SWEEP_PATIENCE,
            Self::Annotate(..) => ANNOTATION_PATIENCE,
            Self::Decrement(_) | Self::Inherited(_) => Duration::MAX,
        }
    }

    fn shares_a_decrement_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Decrement(_), Self::Decrement(_)) => true,
            (Self::Inherited(one), Self::Inherited(other)) => {
                one.is_removal() && other.is_removal()
            }
            _ => false,
        }
    }
}

/// Names a request while it is queued.
#[derive(Clone, Default)]
pub(super) struct Ticket(Arc<()>);

pub(super) struct Request {
    /// As the job was planned for it.
    pub group: Group,
    pub job: Job,
    /// The asker's, under which the job is logged and traced.
    pub span: Span,
    pub context: Context,
    ticket: Ticket,
    due: Instant,
    /// Since when nothing but a rival or a slow controller has kept it waiting.
    since: Instant,
    reply: oneshot::Sender<Result<(), Stop>>,
}

impl Request {
    pub(super) fn new(group: Group, job: Job, reply: oneshot::Sender<Result<(), Stop>>) -> Self {
        let wait = match &job {
            _ if job.is_marked_by_a_person() => GATHER_AGAIN,
            _ if job.shares_a_decrement_with(&job) => GATHER,
            _ => Duration::ZERO,
        };
        Self {
            group,
            job,
            span: Span::current(),
            context: Context::current(),
            ticket: Ticket::default(),
            due: Instant::now() + wait,
            since: Instant::now(),
            reply,
        }
    }

    pub(super) fn end(self, result: Result<(), Stop>) {
        // The asker is gone if its term is over, or if it was an operator who hung up.
        let _ = self.reply.send(result);
    }
}

pub(super) enum Next {
    /// Never empty.
    Serve(Vec<Request>),
    Wait(Instant),
}

#[derive(Default)]
pub(super) struct Queue(Vec<Request>);

impl Queue {
    pub(super) fn push(&mut self, request: Request) -> Ticket {
        let ticket = request.ticket.clone();
        self.0.push(request);
        ticket
    }

    /// Tells whether the request was still queued.
    pub(super) fn withdraw(&mut self, ticket: &Ticket) -> bool {
        let is_it = |request: &mut Request| Arc::ptr_eq(&request.ticket.0, &ticket.0);
        self.0.extract_if(.., is_it).count() > 0
    }

    /// Queues a decrement again that could not be made now, unless it has waited too long.
    pub(super) fn pass_over(&mut self, mut request: Request, why: String, now: Instant) {
        // A marked sibling's drain may have to wait for a budget before it starts.
        let marked = request.job.victim().filter(|x| x.is_marked_by_a_person());
        let patience = RIVAL_PATIENCE + marked.map_or(Duration::ZERO, |x| x.eviction_time());
        if now - request.since >= patience {
            return request.end(Err(Stop::Failed(why)));
        }
        request.due = now + GATHER_AGAIN;
        self.0.push(request);
    }

    /// `marked` are the group's removals of machines that a person has marked. The controller may
    /// take any of those, so they wait until all are emptied. Gives `None` if nothing is queued.
    pub(super) fn next(&mut self, marked: &[String], now: Instant) -> Option<Next> {
        self.0.retain(|request| !request.reply.is_closed());
        let is_queued = |id: &String| self.0.iter().any(|x| x.job.operation() == Some(id));
        if !marked.iter().all(is_queued) {
            for request in self.0.iter_mut().filter(|x| x.job.is_marked_by_a_person()) {
                (request.since, request.due) = (now, now + GATHER_AGAIN);
            }
        }
        let Some(first) = self.0.iter().position(|request| request.due <= now) else {
            return self.0.iter().map(|x| x.due).min().map(Next::Wait);
        };
        let first = self.0.remove(first);
        let goes_along = |other: &mut Request| first.job.shares_a_decrement_with(&other.job);
        let mut batch = Vec::from_iter(self.0.extract_if(.., goes_along));
        batch.insert(0, first);
        Some(Next::Serve(batch))
    }
}
