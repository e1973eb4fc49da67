//! A round with the engine, without its I/O: the request, the answer, the guard, and the start of
//! what passes. `plan` and `check-engine` drive it too, so an engine meets there what it meets here.
//!
//! | Part | The planner | `plan` and `check-engine` |
//! |---|---|---|
//! | Request | [`Round::request`] | The same |
//! | Answer | [`Round::hear`] | The same |
//! | Guard and start | `admission`, under the lock that `Apply` shares | [`Work::admit`], on paper |

use plimsoll_proto::v1::{
    Decision, Ending, Operation, Outcome, Plan, ReplacementStatus, Situation, Verdict,
};
use plimsoll_proto::{Cluster, Step};

use super::vetoes::DelegateVetoes;
use crate::guard::{self, Advice, Next};
use crate::state::RecentDrains;

/// What one round leaves for the next.
#[derive(Debug, Default)]
pub struct Round {
    /// The same in every round, so that a random choice does not change from one to the next.
    seed: u64,
    memory: Vec<u8>,
    vetoes: DelegateVetoes,
}

impl Round {
    /// `memory` is what an engine returned last, if that was stored.
    pub fn new(seed: u64, memory: Vec<u8>) -> Self {
        Self {
            seed,
            memory,
            vetoes: DelegateVetoes::default(),
        }
    }

    /// The caller adds the snapshot or the delta, and their revisions.
    pub fn request(&mut self, work: Work, now: i64) -> Situation {
        Situation {
            now_unix_ms: now,
            operations: work.operations,
            outcomes: work.outcomes,
            replacements: work.replacements,
            disruptions: work.recent_drains.disruptions,
            memory: self.memory.clone(),
            seed: self.seed,
            vetoes: self.vetoes.for_request(now),
            ..Situation::default()
        }
    }

    /// Takes in an answer. Tells whether it led to a new veto, with which the engine may plan
    /// something else.
    pub fn hear(&mut self, cluster: &Cluster, decision: &mut Decision, now: i64) -> bool {
        self.memory.clone_from(&decision.memory);
        self.vetoes.learn(cluster, decision, now)
    }
}

/// What the actuator has started. Its methods do on paper what the actuator does to a cluster.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// In flight.
    pub operations: Vec<Operation>,
    pub outcomes: Vec<Outcome>,
    /// Also those that have ended.
    pub replacements: Vec<ReplacementStatus>,
    pub(super) recent_drains: RecentDrains,
}

impl Work {
    pub fn is_in_flight(&self) -> bool {
        !self.operations.is_empty() || self.replacements.iter().any(|x| x.is_in_flight())
    }

    /// Puts a plan to the guard, and starts the steps that pass.
    pub fn admit(&mut self, cluster: &Cluster, plan: &Plan, now: i64) -> Vec<Verdict> {
        let verdicts = guard::review(cluster, &self.operations, plan, &self.context(now));
        for (step, _) in plan.judged(&verdicts).filter(|(_, x)| x.is_accepted()) {
            self.start(cluster, step, "", now);
        }
        verdicts
    }

    /// Takes each replacement a step further, after a ScaleDown.
    /// Unlike the actuator, it does not wait for what blocks a replacement to pass.
    pub fn advance(&mut self, cluster: &Cluster, decision: &Decision, now: i64) {
        let advice = Advice::from(decision);
        for index in 0..self.replacements.len() {
            let context = self.context(now);
            let status = &mut self.replacements[index];
            if !status.is_in_flight() {
                continue;
            }
            let next = guard::next(cluster, &self.operations, status, &[], &advice, &context);
            next.note_in(status, cluster, now);
            let (removals, replacement) = match next {
                Next::Drain(removals) => (removals, status.id.clone()),
                Next::Return(removals) => (removals, String::new()),
                _ => continue,
            };
            for removal in &removals {
                self.start(cluster, Step::Removal(removal), &replacement, now);
            }
        }
    }

    /// Ends every operation with success. The caller gives them their effect on the cluster.
    pub fn finish(&mut self, now: i64) -> Vec<Operation> {
        let done = std::mem::take(&mut self.operations);
        self.outcomes.extend(done.iter().map(|operation| Outcome {
            operation: Some(operation.clone()),
            ending: Ending::Done.into(),
            ended_unix_ms: now,
            ..Outcome::default()
        }));
        done
    }

    fn context(&self, now: i64) -> guard::Context {
        let in_flight = self.replacements.iter().filter(|x| x.is_in_flight());
        guard::Context {
            now,
            replacements: in_flight.cloned().collect(),
            disruptions: self.recent_drains.disruptions.clone(),
            ..guard::Context::default()
        }
    }

    /// `replacement` is the id of the one that the step belongs to, or empty.
    fn start(&mut self, cluster: &Cluster, step: Step, replacement: &str, now: i64) {
        // Nothing that has started is forgotten, so this number is new.
        let started = self.operations.len() + self.outcomes.len() + self.replacements.len();
        let id = format!("operation-{}", started + 1);
        if let Step::Replacement(step) = step {
            let status = ReplacementStatus::new(id.clone(), step, cluster, now);
            self.replacements.push(status);
            for purchase in &step.purchases {
                self.start(cluster, Step::Resize(purchase), &id, now);
            }
        } else if let Some(mut operation) = step.operation(id, cluster.machines(), now) {
            operation.replacement = replacement.into();
            self.recent_drains.note_start(cluster, &operation);
            self.operations.push(operation);
        }
    }
}
