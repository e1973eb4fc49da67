//! The promises hold with an engine that is slow, down or sends nonsense.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use plimsoll_engine::Engine;
use plimsoll_proto::{
    MAX_MEMORY_BYTES,
    v1::{
        AnnotationChange, Decision, Plan, Refusal, Removal, RemovalCause, Resize, ScaleDownRequest,
        ScaleDownResponse, ScaleUpRequest, ScaleUpResponse, engine_service_server::EngineService,
    },
};
use plimsoll_sim::{
    Flavor,
    manifest::{Group, NAMESPACE, cluster_autoscaler},
};
use serde_json::json;
use tonic::{Request, Response, Status};

use super::{STALE_MARK, big_pods, group};
use crate::world::{BRISK, MINUTE, SECOND, World};

#[derive(Clone, Default)]
enum Mood {
    #[default]
    Sound,
    Slow(Duration),
    Down,
    Says(Box<Decision>),
}

/// Our engine, in a mood that the test can change.
#[derive(Clone, Default)]
struct Moody {
    engine: Engine,
    mood: Arc<Mutex<Mood>>,
    calls: Arc<Mutex<u64>>,
}

impl Moody {
    fn turn(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }

    async fn own_answer(&self) -> Result<Option<Decision>, Status> {
        *self.calls.lock().unwrap() += 1;
        let mood = self.mood.lock().unwrap().clone();
        match mood {
            Mood::Sound => {}
            Mood::Slow(time) => tokio::time::sleep(time).await,
            Mood::Down => return Err(Status::unavailable("out to lunch")),
            Mood::Says(decision) => return Ok(Some(*decision)),
        }
        Ok(None)
    }
}

#[tonic::async_trait]
impl EngineService for Moody {
    async fn scale_up(
        &self,
        request: Request<ScaleUpRequest>,
    ) -> tonic::Result<Response<ScaleUpResponse>> {
        match self.own_answer().await? {
            None => self.engine.scale_up(request).await,
            decision => Ok(Response::new(ScaleUpResponse { decision })),
        }
    }

    async fn scale_down(
        &self,
        request: Request<ScaleDownRequest>,
    ) -> tonic::Result<Response<ScaleDownResponse>> {
        match self.own_answer().await? {
            None => self.engine.scale_down(request).await,
            decision => Ok(Response::new(ScaleDownResponse { decision })),
        }
    }
}

/// One busy node, and a pod that needs another.
async fn in_need(mood: Mood) -> (World, Moody) {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 1, 1, 9)).await;
    world.run(big_pods("load", 2), 1).await;
    let engine = Moody::default();
    engine.turn(mood);
    world.start_with(engine.clone(), BRISK);
    (world, engine)
}

#[tokio::test(start_paused = true)]
async fn without_an_engine_nothing_starts_but_clean_up_goes_on() {
    for mood in [Mood::Down, Mood::Slow(600 * MINUTE)] {
        let (world, engine) = in_need(mood).await;
        world.expect_steady(&[("a", 1)], 3 * MINUTE).await;
        world.mark(&world.machines("a")[0], STALE_MARK).await;
        world.expect_mark(SECOND).await;
        world
            .until("the mark is gone", MINUTE, |view| {
                view.leftovers().is_empty()
            })
            .await;
        let waiting_for = world.memory().status().await.waiting_for;
        assert!(waiting_for.contains("engine"), "{waiting_for:?}");

        engine.turn(Mood::Sound);
        world.expect_running("load", 2, 2 * MINUTE).await;
        world.finish().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_reasons_is_refused_by_its_limit() {
    let (world, engine) = in_need(Mood::Says(Box::new(Decision {
        reasons: vec![Default::default(); 200_001],
        ..Decision::default()
    })))
    .await;
    world.expect_steady(&[("a", 1)], 3 * SECOND).await;
    let waiting_for = world.memory().status().await.waiting_for;
    assert!(waiting_for.contains("200000 reasons"), "{waiting_for:?}");
    engine.turn(Mood::Sound);
    world.expect_running("load", 2, 2 * MINUTE).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_engines_plan_is_checked_against_the_cluster_as_it_is_now() {
    let (world, _engine) = in_need(Mood::Slow(4 * SECOND)).await;
    world.expect_steady(&[("a", 1)], 3 * SECOND).await;
    world
        .create(cluster_autoscaler(
            json!({"resourceLimits": {"maxNodesTotal": 1}}),
        ))
        .await;
    world.expect_steady(&[("a", 1)], 2 * MINUTE).await;

    let raised = json!({"spec": {"resourceLimits": {"maxNodesTotal": 2}}});
    world
        .patch(
            &plimsoll_sim::Kind::CLUSTER_AUTOSCALER.path("", "default"),
            raised,
        )
        .await;
    world.expect_running("load", 2, MINUTE).await;
    assert_eq!(world.memory().resizes(), ["a 1>2"]);
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn nonsense_changes_nothing() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    let nodes = world.add_group(group("a", 2, 1, 5)).await;
    let unmanaged = world.add_group(Group::new("fixed", 1)).await;
    world
        .create(cluster_autoscaler(
            json!({"resourceLimits": {"maxNodesTotal": 4}}),
        ))
        .await;
    world
        .run(
            big_pods("load", 2).annotation(plimsoll_proto::keys::SAFE_TO_EVICT, "false"),
            2,
        )
        .await;
    let engine = Moody::default();
    world.start_with(engine.clone(), BRISK);
    world.expect_steady(&[("a", 2)], 10 * SECOND).await;

    let machine_id = |name: &str| format!("{NAMESPACE}/{name}");
    let resize = |name: &str, from, to| Resize {
        group: format!("MachineSet/{NAMESPACE}/{name}"),
        from,
        to,
        ..Resize::default()
    };
    let removal = |machine, cause: RemovalCause| Removal {
        machine,
        cause: cause.into(),
        why: "\u{1b}[2J".into(),
    };
    let plan = Plan {
        replacements: Vec::new(),
        resizes: vec![
            resize("a", 2, 4),
            resize("a", 2, i32::MAX),
            resize("a", 2, -1),
            resize("a", 2, 1),
            resize("a", i32::MIN, 3),
            resize("fixed", 1, 2),
            resize("absent", 0, 1),
        ],
        removals: vec![
            removal(machine_id(&nodes[0]), RemovalCause::Empty),
            removal(machine_id(&nodes[1]), RemovalCause::Failed),
            removal(machine_id(&unmanaged[0]), RemovalCause::Empty),
            removal(String::new(), RemovalCause::NeverJoined),
        ],
        annotations: vec![AnnotationChange {
            machine: machine_id(&nodes[0]),
            key: "a".into(),
            value: Some("b".into()),
        }],
    };
    engine.turn(Mood::Says(Box::new(Decision {
        plan: Some(plan),
        memory: vec![0xff; MAX_MEMORY_BYTES + 1],
        wake_unix_ms: Some(i64::MIN),
        held_revision: "never sent".into(),
        unneeded_nodes: vec!["absent".into()],
        ..Decision::default()
    })));
    world.scale("load", 3).await;
    world
        .expect_steady(&[("a", 2), ("fixed", 1)], 15 * SECOND)
        .await;
    assert_eq!(world.memory().deeds(), [""; 0]);
    let verdicts = world.memory().verdicts().await;
    assert!(!verdicts.contains(&Refusal::Unspecified));
    for refusal in [
        Refusal::Ceiling,
        Refusal::Frozen,
        Refusal::Protected,
        Refusal::Invalid,
    ] {
        assert!(verdicts.contains(&refusal), "{verdicts:?}");
    }
    let calls = *engine.calls.lock().unwrap();
    assert!((3..1000).contains(&calls), "{calls} calls in 25 s");

    engine.turn(Mood::Sound);
    world.expect_running("load", 3, MINUTE).await;
    world.finish().await;
}
