//! One vocabulary for scenarios, on a real control plane or on the one in memory.
//!
//! A scenario sets a scene, starts the autoscaler, changes things and states what must follow.
//! [`World::finish`] adds what must hold in every scenario.

mod expect;
mod kills;
mod memory;
mod real;
mod scene;
mod tests;

use std::{collections::BTreeMap, time::Duration};

use plimsoll::connect::engine_routes;
use plimsoll_proto::v1::engine_service_server::EngineService;
use plimsoll_sim::{Flavor, Kind, Shape, Stage, View};

use crate::support::Crds;
pub use kills::{Kill, kill_after_each_write};
pub use memory::Memory;
use real::Real;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);

/// How long a cluster must stay as it is, to count as at rest.
const REST: Duration = Duration::from_secs(120);
/// How many times as fast a real control plane plays a scenario.
const REAL_SPEED: u32 = 20;

/// Flags with which an unneeded node goes within seconds.
pub const BRISK: &[&str] = &[
    "--scale-down-unneeded-time=2s",
    "--scale-down-delay-after-add=1s",
    "--scale-down-delay-after-failure=1s",
    "--node-delete-delay-after-taint=1s",
];

pub struct World {
    pub stage: Stage,
    shapes: BTreeMap<String, Shape>,
    plane: Plane,
}

enum Plane {
    Real(Box<Real>),
    Memory(Box<Memory>),
}

/// How a scenario left the cluster.
#[derive(Debug, PartialEq)]
pub struct Ending {
    replicas: BTreeMap<String, usize>,
    pub nodes: usize,
    running: usize,
    pending: usize,
}

impl World {
    /// Needs paused tokio time.
    pub async fn in_memory(flavor: Flavor) -> Self {
        Self::in_memory_with(flavor, &[]).await
    }

    /// As [`Self::in_memory`], and serves more kinds.
    pub async fn in_memory_with(flavor: Flavor, kinds: &[Kind]) -> Self {
        let (memory, stage) = Memory::new(flavor, kinds).await;
        Self::on(Plane::Memory(Box::new(memory)), stage)
    }

    pub async fn real(flavor: Flavor) -> Self {
        let (real, stage) = Real::new(flavor).await;
        Self::on(Plane::Real(Box::new(real)), stage)
    }

    fn on(plane: Plane, stage: Stage) -> Self {
        let shapes = BTreeMap::new();
        Self {
            stage,
            shapes,
            plane,
        }
    }

    /// What only the control plane in memory offers: faults, and a record of every write.
    pub fn memory(&self) -> &Memory {
        match &self.plane {
            Plane::Memory(memory) => memory,
            Plane::Real(_) => panic!("this scenario runs only in memory"),
        }
    }

    /// Serves ScalingPolicies, and Cluster Autoscaler's own kinds.
    pub async fn serve_wishes(&self) {
        match &self.plane {
            Plane::Real(real) => {
                real.plane.install(Crds::Chart).await;
                real.plane.install(Crds::Upstream).await;
            }
            Plane::Memory(memory) => memory.serve(&[
                Kind::SCALING_POLICY,
                Kind::BUFFER,
                Kind::QUOTA,
                Kind::REQUEST,
            ]),
        }
    }

    /// Serves DRA, and creates the class `gpu`.
    pub async fn serve_devices(&self) {
        if let Plane::Memory(memory) = &self.plane {
            memory.serve(&Kind::DRA);
        }
        self.create(plimsoll_sim::manifest::device_class()).await;
    }

    /// Starts the autoscaler, after killing the one that runs.
    pub fn start(&mut self, flags: &[&str]) {
        match &mut self.plane {
            Plane::Real(real) => real.run(self.stage.flavor, flags),
            Plane::Memory(memory) => memory.start(flags, &self.shapes, None),
        }
    }

    /// As [`Self::start`], with a process for each service where there are processes.
    pub fn start_apart(&mut self, flags: &[&str]) {
        match &mut self.plane {
            Plane::Real(real) => real.run_apart(self.stage.flavor, flags),
            Plane::Memory(_) => self.start(flags),
        }
    }

    /// As [`Self::start`], in memory, with another engine.
    pub fn start_with(&mut self, engine: impl EngineService, flags: &[&str]) {
        let Plane::Memory(memory) = &mut self.plane else {
            panic!("this scenario runs only in memory");
        };
        memory.start(flags, &self.shapes, Some(engine_routes(engine)));
    }

    /// A time of the scenario's, which is shorter on a real control plane.
    pub fn paced(&self, time: Duration) -> Duration {
        match self.plane {
            Plane::Real(_) => time / REAL_SPEED,
            Plane::Memory(_) => time,
        }
    }

    /// Requires that the cluster comes to rest with no taint, cordon or mark, and that no live
    /// machine went with pods on it. In memory, the checker also judges every write.
    pub async fn finish(self) -> Ending {
        self.finish_with(&[]).await
    }

    /// As [`Self::finish`], where a person has left these taints, cordons and marks.
    pub async fn finish_with(mut self, leftovers: &[String]) -> Ending {
        let is_tidy = |view: View<'_>| {
            view.leftovers() == leftovers
                && view.all_machines().all(|machine| !machine.is_deleting())
                && view.pods().all(|pod| !pod.is_deleting())
        };
        self.until("nothing is left over", 5 * MINUTE, is_tidy)
            .await;
        let replicas = self.stage.look(|view| view.replicas());
        let rests = |view: View<'_>| view.replicas() == replicas && is_tidy(view);
        self.holds("the cluster rests", REST, rests).await;
        let mut undrained = self.stage.undrained();
        undrained.retain(|machine| !machine.dead);
        assert_eq!(undrained, [], "machines went with pods on them");
        match &mut self.plane {
            Plane::Real(real) => real.stop().await,
            Plane::Memory(memory) => memory.require_promises_kept().await,
        }
        self.stage.look(|view| Ending {
            replicas,
            nodes: view.nodes().count(),
            running: view.pods().filter(|pod| pod.phase() == "Running").count(),
            pending: view.pending_pods().count(),
        })
    }
}

/// Plays a scenario in memory, in virtual time.
pub fn play_in_memory(flavor: Flavor, scenario: impl AsyncFnOnce(&mut World)) -> Ending {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(play(World::in_memory(flavor), scenario))
}

/// Plays a scenario on a real control plane, with the `plimsoll` binary.
pub fn play_for_real(flavor: Flavor, scenario: impl AsyncFnOnce(&mut World)) -> Ending {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    runtime.block_on(play(World::real(flavor), scenario))
}

async fn play(
    world: impl Future<Output = World>,
    scenario: impl AsyncFnOnce(&mut World),
) -> Ending {
    let mut world = world.await;
    scenario(&mut world).await;
    world.finish().await
}

/// Makes two tests of an `async fn(&mut World)`: one in memory, and one on a real control plane
/// that must end as the one in memory does.
macro_rules! on_both_planes {
    ($scenario:ident, $flavor:ident) => {
        mod $scenario {
            use plimsoll_sim::Flavor::$flavor;
            use $crate::world::{play_for_real, play_in_memory};

            #[test]
            fn in_memory() {
                play_in_memory($flavor, super::$scenario);
            }

            #[test]
            #[ignore = "needs a control plane"]
            fn ends_alike_for_real() {
                let real = play_for_real($flavor, super::$scenario);
                assert_eq!(real, play_in_memory($flavor, super::$scenario));
            }
        }
    };
}
pub(crate) use on_both_planes;
