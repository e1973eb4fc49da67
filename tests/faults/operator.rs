//! An operator who applies plans, and pauses and resumes, at whichever replica comes to hand.

use std::{convert::Infallible, sync::Mutex, time::Duration};

use anyhow::ensure;
use plimsoll_proto::{
    Step,
    v1::{
        ApplyRequest, ApplyResponse, GetStatusRequest, Plan, Removal, Resize, SetPausedRequest,
        Verdict,
    },
};
use plimsoll_sim::{Checker, Dice, Stage};
use tokio::time::{sleep, timeout};

use crate::seat::{Actuator, Seat};

const PATIENCE: Duration = Duration::from_secs(40);

pub struct Operator<'a> {
    pub seats: &'a [Seat<'a>],
    pub stage: &'a Stage,
    pub checker: &'a Checker,
    /// Each request that got an answer.
    pub applied: Mutex<Vec<(ApplyRequest, ApplyResponse)>>,
}

impl Operator<'_> {
    pub async fn act(&self, mut dice: Dice) -> Infallible {
        let mut paused = false;
        loop {
            sleep(dice.time(1..=20)).await;
            let Some(actuator) = dice.any(self.seats.iter()).and_then(Seat::actuator) else {
                continue;
            };
            if paused || dice.chance(25) {
                paused = !paused;
                tracing::info!(paused, "the operator asks");
                let request = SetPausedRequest {
                    paused,
                    removals_only: dice.chance(40),
                    duration_ms: dice.pick(&[0, 0, 8000]),
                    ..Default::default()
                };
                self.set_paused(actuator, request).await;
            } else {
                let _ = timeout(PATIENCE, self.apply(&mut dice, actuator)).await;
            }
        }
    }

    /// Tells whether it was confirmed. A resume may take effect at any time until its answer.
    async fn set_paused(&self, mut actuator: Actuator, request: SetPausedRequest) -> bool {
        let resumes = !request.paused;
        if resumes {
            self.checker.note_resume();
        }
        let answer = timeout(PATIENCE, actuator.set_paused(request)).await;
        let is_confirmed = answer.is_ok_and(|answer| answer.is_ok());
        if resumes {
            self.checker.note_resume();
        } else if is_confirmed {
            self.checker.note_pause_confirmed();
        }
        is_confirmed
    }

    async fn apply(&self, dice: &mut Dice, mut actuator: Actuator) -> tonic::Result<()> {
        let groups = actuator
            .get_status(GetStatusRequest {})
            .await?
            .into_inner()
            .groups;
        let resize = dice.any(groups).map(|group| Resize {
            group: group.id,
            from: group.replicas,
            to: group.replicas + 1,
            ..Resize::default()
        });
        let machine = self
            .stage
            .look(|view| dice.any(view.all_machines().cloned()));
        let removal = machine.map(|machine| Removal {
            machine: format!("{}/{}", machine.namespace(), machine.name()),
            ..Removal::default()
        });
        let plan = Plan {
            resizes: resize.into_iter().filter(|_| dice.chance(40)).collect(),
            removals: removal.into_iter().filter(|_| dice.chance(80)).collect(),
            ..Plan::default()
        };
        let request = ApplyRequest {
            idempotency_key: dice.seed().to_string(),
            plan: Some(plan),
        };
        let response = actuator.apply(request.clone()).await?.into_inner();
        tracing::info!("the operator is told {:?}", response.verdicts);
        self.applied.lock().unwrap().push((request, response));
        Ok(())
    }

    /// Asks until a leader has stored it.
    pub async fn resume(&self) {
        loop {
            for actuator in self.seats.iter().filter_map(Seat::actuator) {
                if self.set_paused(actuator, SetPausedRequest::default()).await {
                    return;
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    pub fn has_applied_a_removal(&self) -> bool {
        let is_one = |(step, verdict): (Step, &Verdict)| {
            matches!(step, Step::Removal(_)) && verdict.is_accepted()
        };
        let applied = self.applied.lock().unwrap();
        applied.iter().any(|(request, response)| {
            request
                .plan
                .iter()
                .any(|plan| plan.judged(&response.verdicts).any(is_one))
        })
    }

    /// Repeats each key at rest: it must start nothing, and each accepted step must have ended once.
    /// A key that went with a damaged journal starts its plan anew, which ends the check.
    pub async fn require_outcomes(
        &self,
        mut leader: Actuator,
        is_journal_whole: bool,
    ) -> anyhow::Result<()> {
        let applied = std::mem::take(&mut *self.applied.lock().unwrap());
        for (request, first) in applied.into_iter().rev() {
            let again = leader.apply(request).await?.into_inner();
            if !again.repeated {
                ensure!(!is_journal_whole, "a key was forgotten: {first:?}");
                break;
            }
            for (verdict, repeated) in first.verdicts.iter().zip(&again.verdicts) {
                let (step, id) = (&verdict.step, &verdict.operation);
                ensure!(
                    (verdict.refusal, id) == (repeated.refusal, &repeated.operation),
                    "{step} was answered {verdict:?}, and then {repeated:?}"
                );
                let ended = again.outcomes.iter().flat_map(|x| &x.operation);
                let outcomes = ended.filter(|operation| operation.id == *id).count();
                ensure!(
                    outcomes == usize::from(verdict.is_accepted()),
                    "{step} ({id}) has {outcomes} outcomes"
                );
            }
        }
        Ok(())
    }
}
