//! The top of a trace: the snapshot, the engine's answer and the guard's verdict.

#![expect(clippy::disallowed_methods, reason = "spans carry real times")]

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use plimsoll_proto::rules::{Ledger, bill};
use plimsoll_proto::trace::{TRACEPARENT, time_taken};
use plimsoll_proto::v1::{Operation, Plan, Reason, ReasonCode, SubjectKind, Verdict};
use plimsoll_proto::words::{brief, money, short_name};
use plimsoll_proto::{Cluster, Step};
use tonic::{Request, Response};

use crate::observe::trace::{Update, traceparent};
use crate::observe::{Call, Observer};
use crate::settings::Tracers;
use crate::state::{Term, with_details};

/// Of steps, reasons and groups, each.
const SHOWN: usize = 20;

/// Its spans have no name, and so are not exported, unless it is kept.
#[derive(Default)]
pub(crate) struct DecisionTrace {
    /// The parent of the operations that the round starts.
    pub context: Context,
    cause: Option<Update>,
    /// The call to the engine, and when it was made.
    call: Option<(Context, SystemTime)>,
    /// When the engine answered, and how long it says that it took.
    answer: Option<(SystemTime, Option<Duration>)>,
}

impl DecisionTrace {
    pub(crate) fn begin(observer: &Observer, call: Call) -> Self {
        let Some(updates) = &observer.updates else {
            return Self::default();
        };
        let cause = updates.lock().cause_of(call);
        let start = cause.as_ref().map_or_else(SystemTime::now, |x| x.began);
        Self {
            cause,
            ..Self::under(observer, SpanBuilder::from_name("").with_start_time(start))
        }
    }

    /// An operator's plan is always traced.
    pub(crate) fn for_operator(observer: &Observer) -> Self {
        Self::under(observer, SpanBuilder::from_name("apply"))
    }

    fn under(observer: &Observer, root: SpanBuilder) -> Self {
        let Some(tracers) = &observer.tracers else {
            return Self::default();
        };
        let root = root.start_with_context(&tracers.actuator, &Context::new());
        Self {
            context: Context::new().with_value(tracers.clone()).with_span(root),
            ..Self::default()
        }
    }

    pub(crate) fn request<T>(&mut self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(tracers) = self.context.get::<Tracers>() {
            let span = SpanBuilder::from_name("").with_kind(SpanKind::Client);
            let call = self
                .context
                .with_span(span.start_with_context(&tracers.actuator, &self.context));
            if let Some(header) = Some(traceparent(&call))
                .filter(|x| !x.is_empty())
                .and_then(|x| x.parse().ok())
            {
                request.metadata_mut().insert(TRACEPARENT, header);
            }
            self.call = Some((call, SystemTime::now()));
        }
        request
    }

    pub(crate) fn response<T>(&mut self, response: Response<T>) -> T {
        if self.call.is_some() {
            self.answer = Some((SystemTime::now(), time_taken(response.metadata())));
        }
        response.into_inner()
    }

    /// Exports the round. Its operations export themselves as they go.
    pub(crate) fn keep(&self, term: &Term, plan: &Plan, reasons: &[Reason], verdicts: &[Verdict]) {
        let root = self.context.span();
        let Some(tracers) = self
            .context
            .get::<Tracers>()
            .filter(|_| root.is_recording())
        else {
            return;
        };
        if let Some(cause) = &self.cause {
            let mut span = cause
                .span()
                .start_with_context(&tracers.collector, &self.context);
            span.end_with_timestamp(cause.arrived);
            if let Some((_, asked)) = self.call {
                let wait = SpanBuilder::from_name(cause.wait()).with_start_time(cause.arrived);
                let mut wait = wait.start_with_context(&tracers.actuator, &self.context);
                wait.end_with_timestamp(asked);
            }
        }
        if let (Some((call, asked)), Some((answered, took))) = (&self.call, self.answer) {
            // The two clocks may differ, so the engine's time is put in the middle of the call's.
            let whole = answered.duration_since(*asked).unwrap_or_default();
            let transit = took.map_or(Duration::ZERO, |took| whole.saturating_sub(took) / 2);
            let span = SpanBuilder::from_name("plan")
                .with_kind(SpanKind::Server)
                .with_start_time(*asked + transit);
            let mut span = span.start_with_context(&tracers.engine, call);
            describe_answer(&mut span, plan, reasons, answered - transit);
            span.end_with_timestamp(answered - transit);
            call.span().update_name("ask the engine");
            call.span().end_with_timestamp(answered);
            root.update_name(if plan.resizes.iter().any(|x| x.to > x.from) {
                "scale up"
            } else if !plan.replacements.is_empty() {
                "consolidate"
            } else {
                "scale down"
            });
        }
        let mut guard = SpanBuilder::from_name("guard");
        guard.start_time = self.answer.map(|(answered, _)| answered);
        let mut guard = guard.start_with_context(&tracers.actuator, &self.context);
        describe_verdicts(&mut guard, term, verdicts);
        guard.end();
        root.set_attributes([
            KeyValue::new(
                "steps",
                listed(verdicts.iter().map(|x| x.step.as_str()), "; "),
            ),
            KeyValue::new("leader", term.process.settings.identity.clone()),
            KeyValue::new("steered_nodes", term.process.latest.lock().steered as i64),
        ]);
        root.end();
    }
}

fn describe_answer(span: &mut impl Span, plan: &Plan, reasons: &[Reason], at: SystemTime) {
    let resizes = plan
        .resizes
        .iter()
        .map(|x| format!("{} {} → {}: {}", short_name(&x.group), x.from, x.to, x.why));
    let removals = plan
        .removals
        .iter()
        .map(|x| format!("remove {}: {}", short_name(&x.machine), x.why));
    let replacements = plan
        .replacements
        .iter()
        .map(|x| format!("{}: {}", Step::Replacement(x), x.why));
    let steps: Vec<String> = resizes
        .chain(removals)
        .chain(replacements)
        .take(SHOWN + 1)
        .collect();
    span.set_attribute(KeyValue::new(
        "plan",
        listed(steps.iter().map(String::as_str), "; "),
    ));
    let of_groups = with_details(reasons).filter(|x| x.kind() == SubjectKind::Group);
    let groups = of_groups
        .flat_map(|x| &x.subjects)
        .chain(plan.resizes.iter().map(|x| &x.group));
    let groups: BTreeSet<&str> = groups.map(|id| short_name(id)).collect();
    if !groups.is_empty() {
        span.set_attribute(KeyValue::new("groups", listed(groups.into_iter(), ", ")));
    }
    let limits = [
        (ReasonCode::NodeLimit, "the node limit"),
        (ReasonCode::ResourceLimit, "a resource limit"),
        (ReasonCode::GroupAtMax, "a group's maximum"),
        (ReasonCode::ResourceMinimum, "a resource minimum"),
    ];
    // A group at its maximum says so in every round. That binds the plan only if a pod is left out.
    let binding = || {
        let all = with_details(reasons).filter(|x| x.code() != ReasonCode::GroupAtMax);
        all.chain(reasons.iter().flat_map(|x| &x.details))
    };
    let limit = limits
        .into_iter()
        .find_map(|(code, name)| Some((name, binding().find(|x| x.code() == code)?)));
    if let Some((name, reason)) = limit {
        span.update_name(format!("plan, bound by {name}"));
        span.set_attribute(KeyValue::new("limit", brief(&reason.message, 400)));
    }
    for reason in with_details(reasons).take(SHOWN) {
        let subjects = listed(reason.subjects.iter().map(String::as_str), ", ");
        let attributes = vec![
            KeyValue::new("code", format!("{:?}", reason.code())),
            KeyValue::new("subjects", subjects),
        ];
        span.add_event_with_timestamp(brief(&reason.message, 400), at, attributes);
    }
}

fn describe_verdicts(span: &mut impl Span, term: &Term, verdicts: &[Verdict]) {
    let (accepted, refused): (Vec<_>, Vec<_>) = verdicts.iter().partition(|x| x.is_accepted());

    span.update_name(match (accepted.len(), refused.len()) {
        (0, _) => "guard: refused",
        (_, 1..) => "guard: partly refused",
        _ if term.is_dry() => "guard: accepted, in a dry run",
        _ if term.is_paused() => "guard: accepted, while paused",
        _ => "guard: accepted",
    });
    if let Some(first) = refused.first() {
        span.set_status(Status::error(brief(&first.message, 400)));
    }
    for verdict in refused.iter().chain(&accepted).take(SHOWN) {
        let words = match verdict.is_accepted() {
            true => format!("accepted: {}", verdict.step),
            false => format!("refused to {}: {}", verdict.step, verdict.message),
        };
        span.add_event(brief(&words, 600), Vec::new());
    }
    term.with_state(|in_flight, cluster| {
        describe_room(span, cluster, &in_flight.operations, term.process.now())
    });
}

fn describe_room(span: &mut impl Span, cluster: &Cluster, operations: &[Operation], now: i64) {
    let ledger = Ledger::new(cluster, operations, now);
    span.set_attribute(KeyValue::new("promised_nodes", ledger.promised().nodes));
    let bill = bill(cluster);
    for (key, micros) in [
        ("hourly_bill", bill.given_micros),
        ("estimated_hourly_bill", bill.estimated_micros),
    ] {
        if micros > 0 {
            span.set_attribute(KeyValue::new(key, money(micros)));
        }
    }
    let autoscaled = cluster.groups().values().filter(|x| x.bounds.is_some());
    for group in autoscaled.take(SHOWN) {
        let room = match ledger.headroom(group) {
            room if room.nodes == 0 => format!("none: {}", room.bound_by.message),
            room => format!("{} more", room.nodes),
        };
        span.set_attribute(KeyValue::new(format!("room.{}", group.name), room));
    }
}

fn listed<'a>(items: impl Iterator<Item = &'a str>, separator: &str) -> String {
    let shown = items.take(SHOWN + 1).enumerate();
    let shown = shown.map(|(index, item)| {
        if index < SHOWN {
            brief(item, 400)
        } else {
            "…".into()
        }
    });
    shown.collect::<Vec<_>>().join(separator)
}
