//! Puts one recorded situation after another to an engine.

use std::collections::BTreeSet;

use anyhow::anyhow;
use plimsoll_actuator::guard;
use plimsoll_actuator::recording::Record;
use plimsoll_proto::Cluster;
use plimsoll_proto::Step;
use plimsoll_proto::v1::{Decision, Plan, Reason, Situation, SubjectKind, Verdict};

use crate::flags::PolicyFlags;
use crate::show::text::{cause, time};
use crate::whatif::engine::{Call, Decides};

/// Two plans for one situation, each with the guard's verdicts.
#[derive(Debug)]
pub struct Difference {
    pub recorded: Vec<Verdict>,
    pub replayed: Vec<Verdict>,
    /// What the engine now says of the pods and nodes that the recorded plan was about.
    pub reasons: Vec<Reason>,
}

pub struct Player<'a, E> {
    engine: &'a E,
    policy: &'a PolicyFlags,
    cluster: Cluster,
    /// The engine's own memory, once it has parted from the recorded one.
    memory: Option<Vec<u8>>,
    /// Other settings make other snapshots, so revisions are this and a count.
    run: u64,
    played: u64,
    engine_holds_last: bool,
}

impl<'a, E: Decides> Player<'a, E> {
    pub fn new(engine: &'a E, policy: &'a PolicyFlags) -> Self {
        Self {
            engine,
            policy,
            cluster: Cluster::default(),
            memory: None,
            run: fastrand::u64(..),
            played: 0,
            engine_holds_last: false,
        }
    }

    pub async fn play(&mut self, record: Record) -> anyhow::Result<(Call, Option<Difference>)> {
        let call = if record.call == "ScaleUp" {
            Call::ScaleUp
        } else {
            Call::ScaleDown
        };
        let situation = self.adopt(record.situation);
        let decision = self.decide(call, &situation).await.map_err(|status| {
            let time = time(situation.now_unix_ms);
            anyhow!(
                "the engine failed the {call:?} of {time}: {}",
                cause(&status)
            )
        })?;
        self.engine_holds_last = decision.held_revision == situation.revision;
        self.memory = (decision.memory != record.decision.memory).then_some(decision.memory);
        let recorded = record.decision.plan.unwrap_or_default();
        let replayed = decision.plan.unwrap_or_default();
        if steps(&recorded) == steps(&replayed) {
            return Ok((call, None));
        }
        let context = guard::Context {
            now: situation.now_unix_ms,
            ..guard::Context::default()
        };
        let review = |plan| guard::review(&self.cluster, &situation.operations, plan, &context);
        let difference = Difference {
            recorded: review(&recorded),
            replayed: review(&replayed),
            reasons: self.reasons_about(&recorded, decision.reasons),
        };
        Ok((call, Some(difference)))
    }

    /// Brings the cluster up to the situation, and gives it this replay's settings, revisions and memory.
    fn adopt(&mut self, mut situation: Situation) -> Situation {
        let changed = situation
            .delta
            .iter_mut()
            .flat_map(|delta| &mut delta.changed);
        for snapshot in situation.snapshot.iter_mut().chain(changed) {
            snapshot
                .policy
                .iter_mut()
                .for_each(|policy| self.policy.apply_to(policy));
        }
        match situation.snapshot.take() {
            Some(snapshot) => (self.cluster, self.engine_holds_last) = (snapshot.into(), false),
            None => self
                .cluster
                .apply(situation.delta.clone().unwrap_or_default()),
        }
        let revision = |number: u64| format!("replay-{:x}-{number}", self.run);
        situation.base_revision = revision(self.played);
        situation.revision = revision(self.played + 1);
        self.played += 1;
        if let Some(memory) = self.memory.take() {
            situation.memory = memory;
        }
        situation
    }

    async fn decide(&self, call: Call, situation: &Situation) -> Result<Decision, tonic::Status> {
        if self.engine_holds_last {
            match self.engine.decide(call, situation.clone()).await {
                Err(status) if status.code() == tonic::Code::FailedPrecondition => {}
                answer => return answer,
            }
        }
        let full = Situation {
            snapshot: Some(self.cluster.snapshot()),
            base_revision: String::new(),
            delta: None,
            ..situation.clone()
        };
        self.engine.decide(call, full).await
    }

    fn reasons_about(&self, plan: &Plan, mut reasons: Vec<Reason>) -> Vec<Reason> {
        let replaced = plan.replacements.iter().flat_map(|x| &x.machines);
        let machines = (plan.removals.iter().map(|x| &x.machine).chain(replaced))
            .filter_map(|id| self.cluster.machines().get(id));
        let pods = plan.resizes.iter().flat_map(|resize| &resize.pods);
        let concerned: BTreeSet<&String> = pods.chain(machines.map(|x| &x.node)).collect();
        reasons.retain_mut(|reason| {
            reason
                .subjects
                .retain(|subject| concerned.contains(subject));
            reason.kind() == SubjectKind::Unspecified || !reason.subjects.is_empty()
        });
        reasons
    }
}

/// What a plan does, whatever its order and its words.
fn steps(plan: &Plan) -> BTreeSet<String> {
    let resizes = plan
        .resizes
        .iter()
        .map(|x| format!("{} {} {}", x.group, x.from, x.to));
    let removals = plan.removals.iter().map(|x| x.machine.clone());
    let annotations = plan.annotations.iter().map(|x| format!("{x:?}"));
    let replacements = plan
        .replacements
        .iter()
        .map(|x| Step::Replacement(x).to_string());
    resizes
        .chain(removals)
        .chain(annotations)
        .chain(replacements)
        .collect()
}
