//! One replica of the autoscaler, restarted whenever it dies, as a Deployment would.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use plimsoll::{
    cli::Clients,
    serve::{Assembly, engine_routes},
};
use plimsoll_sim::{Clock, Role, Server};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use tracing::Instrument;

use crate::{dice::Dice, engine::RandomEngine, network};

pub struct Seat<'a> {
    pub name: &'static str,
    pub server: &'a Server,
    pub clock: Clock,
    pub assembly: &'a Assembly,
    pub wild_engine: &'a Arc<Mutex<Option<Dice>>>,
    /// Cancelled when the faults stop.
    pub calm: &'a CancellationToken,
    /// To the actuator of the present process.
    pub channel: Mutex<Option<Channel>>,
}

impl Seat<'_> {
    /// Returns only if a process ends with an error.
    pub async fn keep_filled(&self, mut dice: Dice) -> anyhow::Error {
        let mut life = 0;
        loop {
            life += 1;
            let name = format!("{}{life}", self.name);
            if let Err(error) = self
                .live(&mut dice, &name)
                .instrument(tracing::info_span!("", name))
                .await
            {
                return error;
            }
            sleep(dice.time(0..=10)).await;
        }
    }

    async fn live(&self, dice: &mut Dice, name: &str) -> anyhow::Result<()> {
        let link = self.server.link(name, Role::Autoscaler, dice.seed());
        let (mut assembly, clock) = (self.assembly.clone(), self.clock);
        assembly.actuator.identity = name.into();
        assembly.actuator.seed = dice.seed();
        assembly.actuator.clock = Arc::new(move || clock.now().as_millisecond());
        let engine = RandomEngine {
            wild: Arc::clone(self.wild_engine),
            tame: Default::default(),
        };
        assembly.engine = Some(engine_routes(engine));
        let (stop, clients) = (
            CancellationToken::new(),
            Clients {
                workload: link.client(),
                management: link.client(),
            },
        );
        let (channel, running) = assembly.start(clients, stop.clone());
        *self.channel.lock().unwrap() = Some(channel);
        let (troubles, lifetime) = (
            network::trouble(dice.fork(), link.clone()),
            dice.time(5..=400),
        );
        let sigterm = async {
            sleep(lifetime).await;
            tracing::info!("SIGTERM");
            stop.cancel();
        };
        let hardship = async {
            self.calm
                .run_until_cancelled(futures::future::join(troubles, sigterm))
                .await;
            network::calm(&link);
            sleep(Duration::MAX).await;
        };
        let result = tokio::select! {
            biased;
            () = link.killed() => Ok(()),
            () = hardship => Ok(()),
            result = running => result,
        };
        tracing::info!("the process has ended");
        link.kill();
        result
    }
}
