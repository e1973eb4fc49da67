//! Engines that stand in front of ours, and edit its request or its plan.

use std::sync::{Arc, Mutex};

use plimsoll_engine::Engine;
use plimsoll_proto::keys::CANDIDATE_TAINT;
use plimsoll_proto::v1::{
    Decision, Reason, ReasonCode, ScaleDownRequest, ScaleDownResponse, ScaleUpRequest,
    ScaleUpResponse, Situation, SubjectKind, engine_service_server::EngineService,
};
use plimsoll_proto::words::short_name;
use plimsoll_sim::Flavor;
use tonic::{Request, Response};

use super::{big_pods, group, small_pod};
use crate::world::{BRISK, MINUTE, SECOND, World};

/// Only takes steps out of our plan, and knows nothing of vetoes. It holds the name of a node or a group that must not be touched.
#[derive(Clone, Default)]
struct Sparing(Engine, Arc<Mutex<String>>);

impl Sparing {
    fn spare(&self, name: &str) {
        *self.1.lock().unwrap() = name.into();
    }

    fn edit(&self, decision: &mut Decision) {
        let (name, plan) = (
            self.1.lock().unwrap().clone(),
            decision.plan.get_or_insert_default(),
        );
        let why = || Reason::new(ReasonCode::NodeProtected, "it is spared");
        for _ in plan
            .removals
            .extract_if(.., |x| short_name(&x.machine) == name)
        {
            decision
                .reasons
                .push(why().about(SubjectKind::Node, [&name]));
        }
        for step in plan
            .resizes
            .extract_if(.., |x| short_name(&x.group) == name)
        {
            decision
                .reasons
                .push(why().about(SubjectKind::Group, [step.group]));
        }
    }
}

#[tonic::async_trait]
impl EngineService for Sparing {
    async fn scale_up(
        &self,
        request: Request<ScaleUpRequest>,
    ) -> tonic::Result<Response<ScaleUpResponse>> {
        let mut response = self.0.scale_up(request).await?;
        self.edit(response.get_mut().decision.get_or_insert_default());
        Ok(response)
    }

    async fn scale_down(
        &self,
        request: Request<ScaleDownRequest>,
    ) -> tonic::Result<Response<ScaleDownResponse>> {
        let mut response = self.0.scale_down(request).await?;
        self.edit(response.get_mut().decision.get_or_insert_default());
        Ok(response)
    }
}

#[tokio::test(start_paused = true)]
async fn a_spared_node_has_the_other_engines_reason_and_takes_nobodys_turn() {
    for spared in 0..2 {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        let nodes = world.add_group(group("a", 2, 1, 3)).await;
        world.run_on(&nodes[0], small_pod("one")).await;
        world.run_on(&nodes[1], small_pod("two")).await;
        let engine = Sparing::default();
        engine.spare(&nodes[spared]);
        world.start_with(engine.clone(), BRISK);
        world.expect_sizes(&[("a", 1)], MINUTE).await;
        assert_eq!(world.machines("a"), [nodes[spared].clone()]);
        world.finish().await;
    }

    let mut world = World::in_memory(Flavor::MachineApi).await;
    let node = world.add_group(group("a", 1, 0, 3)).await.remove(0);
    let engine = Sparing::default();
    engine.spare(&node);
    world.start_with(engine.clone(), BRISK);
    world.expect_steady(&[("a", 1)], 10 * SECOND).await;
    for _ in 0..40 {
        assert_eq!(
            world.memory().words(SubjectKind::Node, &node).await.trim(),
            "it is spared"
        );
        let is_open =
            |view: plimsoll_sim::View| view.nodes().all(|x| !x.has_taint(CANDIDATE_TAINT));
        world.holds("it has no soft taint", SECOND, is_open).await;
    }
    engine.spare("");
    world.expect_sizes(&[("a", 0)], 20 * SECOND).await;
    world.finish().await;
}

#[tokio::test(start_paused = true)]
async fn pods_get_their_node_from_a_group_that_is_not_spared() {
    for (spared, other) in [("a", "b"), ("b", "a")] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        world.add_group(group(spared, 1, 1, 3)).await;
        world.add_group(group(other, 1, 1, 2)).await;
        world.run(big_pods("load", 4), 2).await;
        let engine = Sparing::default();
        engine.spare(spared);
        world.start_with(engine, BRISK);
        world.expect_running("load", 3, 20 * SECOND).await;
        world
            .expect_steady(&[(spared, 1), (other, 2)], 2 * MINUTE)
            .await;
        let pod = world
            .stage
            .look(|view| format!("default/{}", view.pending_pods().next().unwrap().name()));
        let words = world.memory().words(SubjectKind::Pod, &pod).await;
        assert!(words.contains("it is spared"), "{words}");
        world.finish().await;
    }
}

/// Vetoes each node that it finds in the snapshot, and knows nothing of deltas. It passes on the
/// request's metadata, as a traced engine would, and our decision as it is.
#[derive(Default)]
struct Reading(Engine);

#[tonic::async_trait]
impl EngineService for Reading {
    async fn scale_up(
        &self,
        request: Request<ScaleUpRequest>,
    ) -> tonic::Result<Response<ScaleUpResponse>> {
        Ok(Response::new(self.0.scale_up(request).await?.into_inner()))
    }

    async fn scale_down(
        &self,
        mut request: Request<ScaleDownRequest>,
    ) -> tonic::Result<Response<ScaleDownResponse>> {
        let situation = request.get_mut().situation.get_or_insert_default();
        for node in situation.snapshot.iter().flat_map(|x| &x.nodes) {
            let why = Reason::new(ReasonCode::NodeProtected, "it is kept");
            (situation.vetoes).push(why.about(SubjectKind::Node, [&node.name]));
        }
        Ok(Response::new(
            self.0.scale_down(request).await?.into_inner(),
        ))
    }
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_reads_the_snapshot_gets_one() {
    let mut world = World::in_memory(Flavor::MachineApi).await;
    world.add_group(group("a", 2, 0, 3)).await;
    world.start_with(Reading::default(), BRISK);
    world.expect_steady(&[("a", 2)], 5 * MINUTE).await;
    world.finish().await;
}

/// Ours, and a count of the full snapshots that it is sent.
#[derive(Clone, Default)]
struct Counting {
    engine: Engine,
    snapshots: Arc<Mutex<usize>>,
    /// Whether it asks for deltas in the decision, as any engine may, and not in our way.
    sets_held_revision: bool,
}

impl Counting {
    /// Gives the request's revision.
    fn count(&self, situation: Option<&Situation>) -> String {
        let situation = situation.unwrap();
        *self.snapshots.lock().unwrap() += usize::from(situation.snapshot.is_some());
        situation.revision.clone()
    }
}

#[tonic::async_trait]
impl EngineService for Counting {
    async fn scale_up(
        &self,
        request: Request<ScaleUpRequest>,
    ) -> tonic::Result<Response<ScaleUpResponse>> {
        let revision = self.count(request.get_ref().situation.as_ref());
        let mut response = self.engine.scale_up(request).await?;
        if self.sets_held_revision {
            response.metadata_mut().clear();
            let decision = response.get_mut().decision.get_or_insert_default();
            decision.held_revision = revision;
        }
        Ok(response)
    }

    async fn scale_down(
        &self,
        request: Request<ScaleDownRequest>,
    ) -> tonic::Result<Response<ScaleDownResponse>> {
        self.count(request.get_ref().situation.as_ref());
        self.engine.scale_down(request).await
    }
}

#[tokio::test(start_paused = true)]
async fn ours_and_an_engine_that_asks_for_deltas_get_them() {
    for sets_held_revision in [false, true] {
        let mut world = World::in_memory(Flavor::MachineApi).await;
        world.add_group(group("a", 2, 1, 3)).await;
        let engine = Counting {
            sets_held_revision,
            ..Counting::default()
        };
        world.start_with(engine.clone(), BRISK);
        world.expect_sizes(&[("a", 1)], MINUTE).await;
        assert_eq!(*engine.snapshots.lock().unwrap(), 1);
        world.finish().await;
    }
}
