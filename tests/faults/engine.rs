//! An engine that answers at random for as long as it is wild, and then as ours does.

use std::sync::{Arc, Mutex};

use plimsoll_proto::v1::{
    AnnotationChange, Decision, Plan, Removal, Replacement, Resize, ScaleDownRequest,
    ScaleDownResponse, ScaleUpRequest, ScaleUpResponse, Situation,
    engine_service_server::EngineService,
};
use plimsoll_sim::Dice;
use tonic::{Request, Response, Status};

use crate::upgrade::Upgrading;

pub struct RandomEngine {
    /// Emptied when the faults stop.
    pub wild: Arc<Mutex<Option<Dice>>>,
    pub tame: Upgrading,
}

impl RandomEngine {
    fn dice(&self) -> Option<Dice> {
        self.wild.lock().unwrap().as_mut().map(Dice::fork)
    }
}

#[tonic::async_trait]
impl EngineService for RandomEngine {
    async fn scale_up(
        &self,
        request: Request<ScaleUpRequest>,
    ) -> Result<Response<ScaleUpResponse>, Status> {
        let Some(dice) = self.dice() else {
            return EngineService::scale_up(&self.tame, request).await;
        };
        let decision = Some(decide(dice, request.into_inner().situation).await?);
        Ok(Response::new(ScaleUpResponse { decision }))
    }

    async fn scale_down(
        &self,
        request: Request<ScaleDownRequest>,
    ) -> Result<Response<ScaleDownResponse>, Status> {
        let Some(dice) = self.dice() else {
            return EngineService::scale_down(&self.tame, request).await;
        };
        let decision = Some(decide(dice, request.into_inner().situation).await?);
        Ok(Response::new(ScaleDownResponse { decision }))
    }
}

async fn decide(mut dice: Dice, situation: Option<Situation>) -> Result<Decision, Status> {
    let situation = situation.expect("a request has a situation");
    let snapshot = situation
        .snapshot
        .expect("an engine that holds no revision gets the full snapshot");
    if dice.chance(2) {
        tokio::time::sleep(dice.time(0..=40)).await;
    }
    if dice.chance(3) {
        return Err(Status::internal("the engine is having a bad day"));
    }
    let mut plan = Plan::default();
    for group in &snapshot.groups {
        if dice.chance(12) {
            let from = group.replicas + dice.pick(&[0, 0, 0, 0, 1, -1]);
            let to =
                from.saturating_add(dice.pick(&[1, 1, 1, 2, 3, -1, -2, 0, i32::MAX, i32::MIN]));
            let step = Resize {
                group: group.id.clone(),
                from,
                to,
                ..Resize::default()
            };
            plan.resizes.extend(vec![step; dice.pick(&[1, 1, 2])]);
        }
    }
    for machine in snapshot
        .machines
        .iter()
        .map(|machine| machine.id.as_str())
        .chain(["no such machine"])
    {
        if dice.chance(5) {
            let step = Removal {
                machine: machine.into(),
                cause: dice.count(0..=7) as i32,
                ..Removal::default()
            };
            plan.removals.extend(vec![step; dice.pick(&[1, 1, 2])]);
        }
        if dice.chance(1) {
            let (key, value) = (
                "machine.openshift.io/delete-machine".into(),
                dice.chance(50).then(|| "yes".into()),
            );
            plan.annotations.push(AnnotationChange {
                machine: machine.into(),
                key,
                value,
            });
        }
    }
    if dice.chance(15) {
        let machines = snapshot.machines.iter().filter(|_| dice.chance(30));
        let machines = machines.map(|machine| machine.id.clone()).collect();
        let purchases = snapshot
            .groups
            .iter()
            .filter(|_| dice.chance(35))
            .map(|group| Resize {
                group: group.id.clone(),
                from: group.replicas,
                to: group.replicas + 1,
                ..Resize::default()
            });
        let step = Replacement {
            machines,
            purchases: purchases.collect(),
            ..Replacement::default()
        };
        plan.replacements.extend(vec![step; dice.pick(&[1, 1, 2])]);
    }
    let mut some_replacements = |percent| {
        let some = situation
            .replacements
            .iter()
            .filter(|_| dice.chance(percent));
        some.map(|x| (x.id.clone(), String::new())).collect()
    };
    Ok(Decision {
        withdrawn_replacements: some_replacements(2),
        delayed_replacements: some_replacements(10),
        outranked_replacements: some_replacements(3),
        plan: Some(plan),
        memory: dice.seed().to_le_bytes().into(),
        wake_unix_ms: Some(situation.now_unix_ms + dice.pick(&[-1000, 3000, 3000, 10_000])),
        steered_nodes: (snapshot.nodes.iter().map(|node| node.name.clone()))
            .filter(|_| dice.chance(20))
            .collect(),
        retiring_nodes: (snapshot.nodes.iter().map(|node| node.name.clone()))
            .filter(|_| dice.chance(20))
            .collect(),
        unneeded_nodes: snapshot
            .nodes
            .into_iter()
            .map(|node| node.name)
            .filter(|_| dice.chance(3))
            .collect(),
        ..Decision::default()
    })
}
