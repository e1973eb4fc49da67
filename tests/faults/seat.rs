//! One replica of the autoscaler, restarted whenever it dies, as a Deployment would.

use std::{
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::Duration,
};

use plimsoll::{
    connect::engine_routes,
    serve::assembly::{Autoscaler, Process},
};
use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::history_service_client::HistoryServiceClient;
use plimsoll_sim::{Dice, Kind, Role, Server};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;
use tracing::Instrument;

use crate::{engine::RandomEngine, network, upgrade::Upgrading};

pub type Actuator = ActuatorServiceClient<Channel>;

pub struct Seat<'a> {
    pub name: &'static str,
    pub server: &'a Server,
    pub autoscaler: &'a Autoscaler,
    pub wild_engine: &'a Arc<Mutex<Option<Dice>>>,
    pub has_old_engine: &'a Arc<AtomicBool>,
    /// Cancelled when the faults stop.
    pub calm: &'a CancellationToken,
    /// To the actuator of the present process.
    pub channel: Mutex<Option<Channel>>,
}

impl Seat<'_> {
    pub fn actuator(&self) -> Option<Actuator> {
        self.channel
            .lock()
            .unwrap()
            .clone()
            .map(ActuatorServiceClient::new)
    }

    pub fn history(&self) -> Option<HistoryServiceClient<Channel>> {
        self.channel
            .lock()
            .unwrap()
            .clone()
            .map(HistoryServiceClient::new)
    }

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

    fn is_surging(&self) -> bool {
        let objects = self.server.objects();
        let mut deployments = objects.all(&Kind::DEPLOYMENT);
        deployments.any(|x| x.name().starts_with("solo") && x.replicas() == 2)
    }

    async fn live(&self, dice: &mut Dice, name: &str) -> anyhow::Result<()> {
        let link = self.server.link(name, Role::Autoscaler, dice.seed());
        let engine = RandomEngine {
            wild: Arc::clone(self.wild_engine),
            tame: Upgrading::new(self.has_old_engine),
        };
        let Process {
            channel,
            stop,
            running,
            ..
        } = (self.autoscaler).start(&link, dice.seed(), Some(engine_routes(engine)));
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
        let is_doomed = dice.chance(30);
        let mid_surge = async {
            while is_doomed && !self.is_surging() {
                sleep(Duration::from_secs(1)).await;
            }
            if is_doomed {
                link.kill();
            }
        };
        let hardship = async {
            self.calm
                .run_until_cancelled(futures::future::join3(troubles, sigterm, mid_surge))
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
