//! Plays one case against an engine as the actuator would, in made-up time.

use plimsoll_actuator::Round;
use plimsoll_proto::v1::{Decision, Delta, Reason, Situation, Snapshot};
use plimsoll_proto::words::{brief, duration};
use plimsoll_proto::{Changes, Cluster};
use prost::Message;
use tonic::{Code, Status};

use super::cases::Case;
use super::contract::{self, Rule};
use super::deltas;
use super::fake_cluster::{FakeCluster, MINUTE};
use super::{Call, Decides, Finding, Report};
use crate::show::text::{cause, label};

/// Six times the longest of the default delays.
const LENGTH: i64 = 120 * MINUTE;
const LANDING_TIME: i64 = 10_000;
/// The soonest that a wake-up is honoured, which bounds the calls that a case makes.
const SHORTEST_SLEEP: i64 = 10_000;

struct Play<'a, E> {
    engine: &'a E,
    protection: Rule,
    world: FakeCluster,
    round: Round,
    /// The revision and the snapshot that the engine says it holds.
    held: Option<(String, Snapshot)>,
    began: i64,
    /// From the latest answer to each call.
    reasons: [Vec<Reason>; 2],
    findings: Vec<Finding>,
    scales_less: Option<String>,
}

/// Reports the first breach of each rule.
pub async fn play(engine: &impl Decides, case: &Case, began: i64) -> Report {
    let mut play = Play {
        engine,
        protection: case.protection,
        world: FakeCluster::default(),
        round: Round::new(began.unsigned_abs(), case.memory.into()),
        held: None,
        began,
        reasons: Default::default(),
        findings: Vec::new(),
        scales_less: None,
    };
    play.world.now = began;
    (case.set)(&mut play.world);
    if let Err(status) = play.run(case).await {
        play.report(
            Rule::Answers,
            &format!("{}: {}", label(status.code()), cause(&status)),
        );
    }
    Report {
        name: case.name,
        about: case.about,
        findings: play.findings,
        scales_less: play.scales_less,
    }
}

impl<E: Decides> Play<'_, E> {
    async fn run(&mut self, case: &Case) -> Result<(), Status> {
        let (first, wanted) = (self.world.replicas(), case.replicas);
        let end = self.began + LENGTH;
        while self.world.now < end {
            let wake = [
                self.ask(Call::ScaleUp).await?,
                self.ask(Call::ScaleDown).await?,
            ];
            let now = self.world.now;
            let wake = wake
                .into_iter()
                .flatten()
                .map(|time| time.max(now + SHORTEST_SLEEP));
            let landing = self.world.work.is_in_flight().then_some(now + LANDING_TIME);
            let next = wake.chain(landing).chain(self.world.next_change()).min();
            self.advance_to(next.unwrap_or(end).min(end));
            let size = self.world.replicas();
            if !(first.min(wanted)..=first.max(wanted) + case.overlap).contains(&size) {
                let text = format!("replicas went to {size}, on a way from {first} to {wanted}");
                self.report(Rule::Outcome, &text);
            }
        }
        let last = self.world.work.outcomes.last();
        if last.is_some_and(|last| last.ended_unix_ms > end - 30 * MINUTE) {
            self.report(
                Rule::Rest,
                "it was still changing the cluster in the last half hour",
            );
        }
        let size = self.world.replicas();
        if size == wanted {
            return Ok(());
        }
        let reasons = &self.reasons[usize::from(wanted < size)];
        let is_on_the_way = (first.min(wanted)..=first.max(wanted)).contains(&size);
        match contract::choice_in(reasons, end)
            .filter(|_| is_on_the_way && self.findings.is_empty())
        {
            Some(why) => {
                let why = brief(&why.message, 500);
                self.scales_less = Some(format!("replicas ended at {size}, not {wanted}: {why}"));
            }
            None => {
                let hint = "an engine is asked only on a change, or at its wake_unix_ms";
                let text = format!("replicas ended at {size}, and should be {wanted} ({hint})");
                self.report(Rule::Outcome, &text);
            }
        }
        Ok(())
    }

    fn advance_to(&mut self, time: i64) {
        let waiting = self.world.waiting_pods();
        self.world.advance_to(time);
        let consolidates = self
            .world
            .policy()
            .scale_down
            .is_some_and(|x| x.consolidate);
        if consolidates && self.world.waiting_pods() > waiting {
            self.report(
                Rule::BuyFirst,
                "a node was removed before there was room for its pods",
            );
        }
    }

    /// Makes one call, starts the steps that the guard accepts, and gives the wake-up time.
    async fn ask(&mut self, call: Call) -> Result<Option<i64>, Status> {
        let cluster = Cluster::from(self.world.snapshot.clone());
        let (snapshot, now) = (cluster.snapshot(), self.world.now);
        let situation = Situation {
            revision: format!("check-{:x}", super::hash(&snapshot.encode_to_vec())),
            ..self.round.request(self.world.work.clone(), now)
        };
        let mut decision = self.decide(call, &situation, &cluster, &snapshot).await?;
        self.round.hear(&cluster, &mut decision, now);
        for (rule, text) in contract::check(call, &cluster, &situation, &decision) {
            self.report(rule, &format!("{call:?}: {text}"));
        }
        let plan = decision.plan.take().unwrap_or_default();
        for verdict in self.world.work.admit(&cluster, &plan, now) {
            if let Some(rule) = contract::broken_by(&verdict, self.protection) {
                self.report(rule, &format!("{}: {}", verdict.step, verdict.message));
            }
        }
        if call == Call::ScaleDown {
            (self.world.work).advance(&cluster, &decision, now);
        }
        self.held = (decision.held_revision == situation.revision)
            .then_some((situation.revision, snapshot));
        self.reasons[usize::from(call == Call::ScaleDown)] = decision.reasons;
        Ok(decision.wake_unix_ms)
    }

    /// Puts the situation in each way that the contract allows. All must get the same answer.
    async fn decide(
        &mut self,
        call: Call,
        situation: &Situation,
        cluster: &Cluster,
        snapshot: &Snapshot,
    ) -> Result<Decision, Status> {
        let mut by_delta = None;
        if let Some((base_revision, base)) = self.held.take() {
            let mut partial = Situation {
                base_revision,
                delta: Some(delta(base, cluster)),
                ..situation.clone()
            };
            by_delta = match self.engine.decide(call, partial.clone()).await {
                Err(status) if status.code() == Code::FailedPrecondition => None,
                answer => Some(answer?),
            };
            partial.base_revision = "never-sent".into();
            partial.revision += "-after-never-sent";
            let answer = self.engine.decide(call, partial).await;
            if answer
                .err()
                .is_none_or(|status| status.code() != Code::FailedPrecondition)
            {
                let text = "a delta on an unknown revision must get FAILED_PRECONDITION";
                self.report(Rule::Deltas, text);
            }
        }
        let full = Situation {
            snapshot: Some(snapshot.clone()),
            ..situation.clone()
        };
        let decision = self.engine.decide(call, full.clone()).await?;
        let again = self.engine.decide(call, full.clone()).await?;
        if let Some(field) = contract::difference(&decision, &again) {
            let text = format!("{call:?}: the same request got two answers that differ in {field}");
            self.report(Rule::Determinism, &text);
        } else if let Some(field) = by_delta.and_then(|x| contract::difference(&decision, &x)) {
            let text = format!("{call:?}: a delta and the full snapshot differ in {field}");
            self.report(Rule::Deltas, &text);
        } else if self.world.now == self.began
            && let Some(text) = deltas::compare(self.engine, call, &full, &decision).await?
        {
            self.report(Rule::Deltas, &text);
        }
        Ok(decision)
    }

    fn report(&mut self, rule: Rule, message: &str) {
        if self.findings.iter().all(|finding| finding.rule != rule) {
            self.findings.push(Finding {
                rule,
                is_unsafe: rule.is_safety(),
                after: duration(self.world.now - self.began),
                message: brief(message, 500),
            });
        }
    }
}

/// What differs between `base` and `cluster`. Only groups, machines, nodes and pods change in a case.
fn delta(base: Snapshot, cluster: &Cluster) -> Delta {
    fn differing<T: Clone + PartialEq>(old: &[T], new: &[T]) -> Vec<T> {
        if old == new {
            return Vec::new();
        }
        let gone = old.iter().filter(|item| !new.contains(item));
        gone.chain(new.iter().filter(|item| !old.contains(item)))
            .cloned()
            .collect()
    }
    let new = cluster.snapshot();
    let mut changes = Changes::default();
    changes.note(&Delta {
        changed: Some(Snapshot {
            groups: differing(&base.groups, &new.groups),
            machines: differing(&base.machines, &new.machines),
            nodes: differing(&base.nodes, &new.nodes),
            pods: differing(&base.pods, &new.pods),
            ..Snapshot::default()
        }),
        removed: None,
    });
    changes.delta(cluster)
}
