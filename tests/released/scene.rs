//! Today's services, on the cluster in which the release was killed. docs/releasing.md describes it.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use plimsoll::serve::assembly::StandIn;
use plimsoll_actuator::Actuator;
use plimsoll_actuator::recording::{Reader, Record};
use plimsoll_proto::v1::{SetPausedRequest, actuator_service_server::ActuatorService};
use plimsoll_sim::{Clock, Flavor, Kind, Role, Server, manifest::NAMESPACE};
use serde_json::Value;
use tokio::task::JoinSet;

use crate::ROOT;

pub const RECORDING: &str = "tests/released/0.1.0/decisions.rec";

/// Those with which the release ran.
const FLAGS: &[&str] = &[
    "--leader-elect=false",
    "--emit-per-nodegroup-metrics",
    "--max-nodes-total=20",
    "--scale-down-unneeded-time=1h",
];

/// No machine controller runs, so what was in flight stays so.
pub struct Scene {
    pub actuator: Actuator,
    pub server: Server,
    /// Each journal that today's actuator has written.
    pub journals: Arc<Mutex<Vec<Value>>>,
    _services: JoinSet<anyhow::Result<()>>,
}

impl Scene {
    /// The objects, the journal and the engine's memory among them.
    pub fn cluster() -> Vec<Value> {
        let text = fs::read_to_string(format!("{ROOT}/tests/released/0.1.0/cluster.jsonl"));
        let text = text.unwrap();
        let objects = text.lines().map(serde_json::from_str);
        objects.collect::<Result<_, _>>().unwrap()
    }

    pub fn start(objects: Vec<Value>) -> Self {
        Self::start_with(objects, &[])
    }

    /// Starts at the time of the release's last decision.
    pub fn start_with(objects: Vec<Value>, more_flags: &[&str]) -> Self {
        let last = records().pop().unwrap().situation.now_unix_ms;
        let clock = Clock::starting_at(jiff::Timestamp::from_millisecond(last).unwrap());
        let wishes = [Kind::SCALING_POLICY, Kind::QUOTA, Kind::BUFFER];
        let stand_in = StandIn::new(Flavor::MachineApi, clock, wishes);
        let autoscaler = stand_in.autoscaler(&[FLAGS, more_flags].concat(), NAMESPACE);
        let server = stand_in.server;
        objects.into_iter().for_each(|object| server.load(object));
        let journals = Arc::<Mutex<Vec<Value>>>::default();
        let written = journals.clone();
        server.observe(move |write, _| {
            written.lock().unwrap().extend(journal_in(&write.object));
        });

        let link = server.link("plimsoll", Role::Autoscaler, 0);
        let (process, mut services) = (autoscaler.unwrap().start(&link, 0, None), JoinSet::new());
        services.spawn(process.running);
        Self {
            actuator: process.actuator,
            server,
            journals,
            _services: services,
        }
    }

    /// Waits out the takeover, or the decisions that follow a change.
    pub async fn settle(&self) {
        tokio::time::sleep(Duration::from_secs(15)).await;
    }

    /// Ends the pause that the journal holds.
    pub async fn resume(&self) {
        self.settle().await;
        let request = tonic::Request::new(SetPausedRequest {
            paused: false,
            ..Default::default()
        });
        self.actuator.set_paused(request).await.unwrap();
        self.settle().await;
    }
}

pub fn journal_in(object: &Value) -> Option<Value> {
    Some(serde_json::from_str(object["data"]["journal"].as_str()?).unwrap())
}

pub fn recording() -> Vec<u8> {
    fs::read(format!("{ROOT}/{RECORDING}")).unwrap()
}

pub fn records() -> Vec<Record> {
    let bytes = recording();
    let reader = Reader::new(bytes.as_slice()).unwrap();
    reader.collect::<Result<_, _>>().unwrap()
}
