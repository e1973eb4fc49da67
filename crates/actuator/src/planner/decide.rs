//! The loop: wait for a change, ask the engine, and put its plan to the guard.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_proto::v1::{Decision, Plan, Reason, Verdict};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::bursts::Bursts;
use super::engine::EngineClient;
use crate::admission::{Admission, DecisionTrace, PlanSource, admit, advance, live_check, publish};
use crate::guard::{Advice, closable, steerable};
use crate::history::RecordingQueue;
use crate::observe::{Call, Notice, Trouble};
use crate::ops::Executor;
use crate::ops::retiring::Retiring;
use crate::ops::sweep::{Shunned, Wishes};
use crate::state::{Answer, Term};

/// Any other change waits this long. A pod is found unschedulable just after it is created, and
/// that demand must not queue behind a round for the creation.
const AFTER_CHANGE: Duration = Duration::from_millis(100);
/// Without new demand, a call is repeated no sooner than this, nor than this many times its own length.
const LEAST_SPACING: Duration = Duration::from_millis(100);
const SPACING_FACTOR: u32 = 30;
const MOST_SPACING: Duration = Duration::from_secs(5);
const AFTER_ENGINE_FAILURE: Duration = Duration::from_secs(1);
/// A refusal can end with time alone.
const AFTER_REFUSAL: Duration = Duration::from_secs(10);
/// So can a replacement's wait. The looks at it slow down while nothing changes.
const WHILE_REPLACING: Duration = Duration::from_secs(5);
const LONGEST_WHILE_REPLACING: Duration = Duration::from_secs(40);

/// What woke the loop.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Snapshot,
    /// An operation has begun or ended, or a person has asked for something.
    OwnWork,
    Timer,
}

/// When one of the two calls is next made.
struct CallTimer {
    due: Option<Instant>,
    not_before: Instant,
}

impl CallTimer {
    fn next(&self) -> Option<Instant> {
        self.due.map(|due| due.max(self.not_before))
    }

    fn bring_forward(&mut self, wait: Duration) {
        let at = Instant::now() + wait;
        self.due = Some(self.due.map_or(at, |due| due.min(at)));
    }

    fn is_due(&self) -> bool {
        self.next().is_some_and(|next| next <= Instant::now())
    }
}

struct Decider<'a> {
    term: &'a Arc<Term>,
    executor: &'a Executor,
    engine: EngineClient<'a>,
    wishes: &'a watch::Sender<Wishes>,
    /// When the demand that has not led to a decision yet was first seen.
    demand_seen: Option<Instant>,
    while_replacing: Duration,
}

pub(crate) async fn keep_deciding(
    executor: &Executor,
    recording: Option<&RecordingQueue>,
    wishes: &watch::Sender<Wishes>,
) -> Infallible {
    let term = &executor.term;
    let mut decider = Decider {
        term,
        executor,
        engine: EngineClient::new(term, recording),
        wishes,
        demand_seen: None,
        while_replacing: WHILE_REPLACING,
    };
    let mut news = term.process.view.news();
    let (mut demand, mut bursts) = (news.borrow().demand, Bursts::default());
    let mut structural_changes = news.borrow().structural_changes;
    let [mut up, mut down] = [(); 2].map(|()| CallTimer {
        due: Some(Instant::now()),
        not_before: Instant::now(),
    });
    loop {
        let next = up.next().into_iter().chain(down.next()).min();
        let cause = tokio::select! {
            biased;
            _ = news.changed() => Cause::Snapshot,
            () = term.wake.notified() => Cause::OwnWork,
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => Cause::Timer,
        };
        let has_demand = news.borrow().demand != demand;
        let is_churn = news.borrow().structural_changes == structural_changes && !has_demand;
        structural_changes = news.borrow().structural_changes;
        let changed = cause != Cause::Timer || !is_churn;
        if changed {
            let patience = |is_pressing: bool| match is_pressing || cause == Cause::OwnWork {
                true => AFTER_CHANGE,
                false => term.process.view.patience_by_size(AFTER_CHANGE),
            };
            up.bring_forward(patience(!is_churn));
            down.bring_forward(patience(false));
            decider.while_replacing = WHILE_REPLACING;
        }
        if has_demand {
            decider.demand_seen.get_or_insert_with(Instant::now);
            demand = bursts.wait_out(&term.process, &mut news).await;
            up.not_before = Instant::now();
        }
        if has_demand || changed && decider.demand_seen.is_some() {
            up.bring_forward(Duration::ZERO);
        }
        // ScaleDown must know what ScaleUp makes of the same change.
        let soon = Instant::now() + term.process.view.patience_by_size(AFTER_CHANGE);
        let up_has_news = up.due.is_some_and(|due| due <= soon);
        if up.is_due() || (down.is_due() && up_has_news) {
            up = decider.round(Call::ScaleUp).await;
        }
        if down.is_due() {
            down = decider.round(Call::ScaleDown).await;
        }
    }
}

impl Decider<'_> {
    async fn round(&mut self, call: Call) -> CallTimer {
        let (process, started) = (&self.term.process, Instant::now());
        let on_change = || CallTimer {
            due: None,
            not_before: Instant::now(),
        };
        let _timed = process.observer.liveness.round();
        if self.term.not_current().is_some() {
            process.observer.tell(Notice::Stalled);
            return on_change();
        }
        let mut trace = DecisionTrace::begin(&process.observer, call);
        let decision = match self.engine.ask(self.term, call, &mut trace).await {
            Ok(Some(decision)) => decision,
            Ok(None) => return on_change(),
            Err(status) => {
                process.observer.set_problem(
                    Trouble::Engine,
                    format!("the engine does not answer: {}", status.message()),
                );
                process.observer.tell(Notice::EngineFailed { call });
                self.shun(Vec::new(), &[], &[]);
                return CallTimer {
                    due: Some(started),
                    not_before: Instant::now() + AFTER_ENGINE_FAILURE,
                };
            }
        };
        let took = started.elapsed();
        process.observer.clear_problem(Trouble::Engine);
        let wait = self.act_on(call, decision, &trace).await;
        process.observer.tell(Notice::Answered { call, took });
        let spacing = match wait {
            // A plan that the snapshot overtook must not wait like a call with nothing new.
            Some(Duration::ZERO) => LEAST_SPACING,
            _ => (took * SPACING_FACTOR).clamp(LEAST_SPACING, MOST_SPACING),
        };
        CallTimer {
            due: wait.map(|wait| Instant::now() + wait),
            not_before: Instant::now() + spacing,
        }
    }

    /// Gives how long to wait before asking again, if nothing changes.
    async fn act_on(
        &mut self,
        call: Call,
        decision: Decision,
        trace: &DecisionTrace,
    ) -> Option<Duration> {
        let advice = Advice::from(&decision);
        let Decision {
            plan,
            reasons,
            memory,
            wake_unix_ms,
            unneeded_nodes,
            steered_nodes,
            retiring_nodes,
            ..
        } = decision;
        self.term
            .memory
            .send_if_modified(|stored| std::mem::replace(stored, memory) != *stored);
        let verdicts = self
            .judge(call, plan.unwrap_or_default(), &reasons, trace)
            .await;
        let mut next_look = None;
        if call == Call::ScaleDown {
            next_look = advance(self.executor, &advice).then_some(self.while_replacing);
            self.while_replacing = LONGEST_WHILE_REPLACING.min(2 * self.while_replacing);
            let is_held = self.term.holds_evictions() || self.term.lost_limits().is_some();
            self.term
                .process
                .latest
                .lock()
                .unneeded
                .clone_from(&unneeded_nodes);
            match is_held {
                true => self.shun(Vec::new(), &[], &[]),
                false => self.shun(unneeded_nodes, &steered_nodes, &retiring_nodes),
            }
        }
        let again = match &verdicts {
            None => Some(Duration::ZERO),
            Some(verdicts) => verdicts
                .iter()
                .any(|x| !x.is_accepted())
                .then_some(AFTER_REFUSAL),
        };
        let process = &self.term.process;
        *process.latest.lock().answer(call) = Answer {
            reasons,
            verdicts: verdicts.unwrap_or_default(),
        };
        let over_share = process.latest.lock().over_share();
        match over_share {
            Some(message) => process.observer.set_problem(Trouble::Shares, message),
            None => process.observer.clear_problem(Trouble::Shares),
        }
        let wake = wake_unix_ms.map(|wake| wake.saturating_sub(process.now()).clamp(0, 3_600_000));
        wake.map(|ms| Duration::from_millis(ms.unsigned_abs()))
            .into_iter()
            .chain(again)
            .chain(next_look)
            .min()
    }

    /// Gives `None` if the snapshot has fallen behind meanwhile.
    async fn judge(
        &mut self,
        call: Call,
        plan: Plan,
        reasons: &[Reason],
        trace: &DecisionTrace,
    ) -> Option<Vec<Verdict>> {
        let demand_seen = self.demand_seen.take_if(|_| call == Call::ScaleUp);
        if plan == Plan::default() {
            return Some(Vec::new());
        }
        live_check::before_growth(self.term, &plan).await;
        let source = PlanSource {
            name: call.name(),
            from_operator: false,
            demand_seen,
            trace: trace.context.clone(),
        };
        let verdicts = match admit(self.executor, &plan, &source, |_, _| ()) {
            Admission::Started(verdicts) | Admission::Held(_, verdicts) => verdicts,
            Admission::NotCurrent => return None,
        };
        // A plan that is refused, or only shown, comes again in every round.
        if self.term.process.latest.lock().answer(call).verdicts != verdicts {
            trace.keep(self.term, &plan, reasons, &verdicts);
            publish(self.term, &source, plan, &verdicts);
        }
        Some(verdicts)
    }

    fn shun(&self, unneeded: Vec<String>, steered: &[String], retiring: &[String]) {
        let (term, unneeded) = (self.term, unneeded.into_iter().collect());
        let now = term.process.now();
        let steered = term.with_state(|x, cluster| steerable(cluster, &x.operations, steered, now));
        term.process.latest.lock().steered = steered.len();
        let retiring = Retiring {
            nodes: closable(&term.process.view.cluster(), retiring, now),
            withdraws_orders: false,
        };
        let shunned = Shunned {
            unneeded,
            steered,
            retiring,
        };
        (self.wishes).send_if_modified(|known| known.replace(shunned) != *known);
    }
}
