//! The three services joined by pipes in memory, with no socket, signal or process-wide state.

mod selectors;
mod stand_in;

use std::io;

use clap::{Args, FromArgMatches};
use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::BoxFuture;
use plimsoll_actuator::{Actuator, Links};
use plimsoll_collector::Collector;
use plimsoll_engine::Engine;
use tokio::io::{copy_bidirectional, duplex};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Channel;

use crate::connect::{Role, channel_over, collector_routes, grpc};
use crate::flags::{Clients, RunArgs};

pub use stand_in::{Autoscaler, StandIn};

const PIPE_BYTES: usize = 256 << 10;

/// What `plimsoll run` would start. Set the clocks, and the actuator's identity and seed, before starting it.
#[derive(Clone)]
pub struct Assembly {
    pub collector: plimsoll_collector::Settings,
    pub actuator: plimsoll_actuator::Settings,
    /// Another engine, from [`engine_routes`](crate::connect::engine_routes).
    pub engine: Option<Routes>,
}

/// The three services as one process would hold them.
pub struct Process {
    pub actuator: Actuator,
    /// To the actuator, as an operator.
    pub channel: Channel,
    /// Cancelling it is a SIGTERM.
    pub stop: CancellationToken,
    /// Runs all three. Dropping it is a SIGKILL.
    pub running: BoxFuture<'static, anyhow::Result<()>>,
}

impl Assembly {
    /// From the flags of `plimsoll run`. Those that name a file or an address have no effect.
    pub fn from_flags(flags: &[impl AsRef<str>]) -> anyhow::Result<Self> {
        let command = clap::Command::new("run")
            .no_binary_name(true)
            .args_override_self(true);
        let matches =
            RunArgs::augment_args(command).try_get_matches_from(flags.iter().map(AsRef::as_ref))?;
        let args = RunArgs::from_arg_matches(&matches)?;
        let namespace = args.cluster.kube.namespace();
        Ok(Self {
            collector: args.collector.settings(namespace),
            actuator: args.actuator.settings(namespace)?,
            engine: None,
        })
    }

    pub fn start(self, clients: Clients) -> Process {
        let Clients {
            workload,
            management,
        } = clients;
        let collector = Collector::new(self.collector, workload.clone(), management.clone());
        let engine = self.engine.unwrap_or_else(own_engine);
        let (to_collector, collector_server) = in_memory(collector_routes(collector.clone()));
        let (to_engine, engine_server) = in_memory(engine);
        let links = Links {
            workload,
            management,
            collector: to_collector,
            engine: to_engine,
        };
        let actuator = Actuator::new(self.actuator, links);
        let (to_actuator, actuator_server) = in_memory(grpc::actuator_routes(actuator.clone()));
        let stop = CancellationToken::new();
        let (acting, stopped) = (actuator.clone(), stop.clone());
        let running = async move {
            tokio::select! {
                biased;
                ended = collector.run(CancellationToken::new()) => Ok(ended?),
                ended = collector_server => ended,
                ended = engine_server => ended,
                ended = actuator_server => ended,
                ended = acting.run(stopped) => Ok(ended?),
            }
        };
        Process {
            actuator,
            channel: to_actuator,
            stop,
            running: Box::pin(running),
        }
    }
}

/// Both services of a new built-in engine.
pub fn own_engine() -> Routes {
    let engine = Engine::default();
    Routes::new(engine.what_if()).add_service(engine)
}

/// A channel to the routes, and the future that serves it.
pub fn in_memory(
    routes: Routes,
) -> (
    Channel,
    impl Future<Output = anyhow::Result<()>> + Send + 'static,
) {
    let (dial, dialled) = mpsc::unbounded();
    let open = move || {
        let (near, far) = duplex(PIPE_BYTES);
        let sent = dial.unbounded_send(far);
        async move {
            sent.map(|()| near)
                .map_err(|_| io::ErrorKind::ConnectionRefused.into())
        }
    };
    let serving = async move {
        // tonic serves each connection on a detached task. The bytes pass through this future, so
        // that dropping it breaks those connections.
        let (hand_over, connections) = mpsc::unbounded();
        let relays = dialled.for_each_concurrent(None, |mut client| {
            let (mut near, far) = duplex(PIPE_BYTES);
            let _ = hand_over.unbounded_send(Ok(far));
            async move {
                let _ = copy_bidirectional(&mut client, &mut near).await;
            }
        });
        futures::join!(grpc::serve(routes, connections), relays).0
    };
    (channel_over(open, Role::Operator, None), serving)
}
