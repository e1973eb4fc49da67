use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use plimsoll::serve::assembly::{Process, StandIn};
use plimsoll_proto::v1::{
    ExplainRequest, GetHistoryRequest, GetHistoryResponse, GetStatusRequest, GetStatusResponse,
    ListDecisionsRequest, ReasonCode, Refusal, SetPausedRequest, SubjectKind,
    actuator_service_client::ActuatorServiceClient, history_service_client::HistoryServiceClient,
};
use plimsoll_sim::{
    Checker, Clock, Flavor, Kind, Link, Role, Shape, Stage, Write, manifest::NAMESPACE,
};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::{service::Routes, transport::Channel};
use tracing::subscriber::DefaultGuard;

/// The control plane in memory, with the three services on the test's own thread.
pub struct Memory {
    stand_in: StandIn,
    controllers: Link,
    writes: Arc<Mutex<Vec<Write>>>,
    /// Attached once the scene is set.
    checker: Option<Checker>,
    autoscaler: Option<Autoscaler>,
    starts: u64,
    _logs: DefaultGuard,
}

struct Autoscaler {
    link: Link,
    actuator: Channel,
    stop: CancellationToken,
    task: JoinSet<anyhow::Result<()>>,
}

impl Memory {
    pub(super) async fn new(flavor: Flavor, more: &[Kind]) -> (Self, Stage) {
        let clock = Clock::starting_at("2026-01-01T00:00:00Z".parse().unwrap());
        let mut kinds = more.to_vec();
        if flavor == Flavor::MachineApi && more.is_empty() {
            kinds.extend([Kind::CLUSTER_AUTOSCALER, Kind::MACHINE_AUTOSCALER]);
        }
        let stand_in = StandIn::new(flavor, clock, kinds);
        let server = &stand_in.server;
        let writes = Arc::<Mutex<Vec<Write>>>::default();
        let record = writes.clone();
        server.observe(move |write, _| {
            if is_a_deed(write) {
                println!("{:.3?} {}", write.at, describe(write));
            }
            record.lock().unwrap().push(write.clone());
        });
        let logs = tracing_subscriber::fmt()
            .with_env_filter("plimsoll=info")
            .without_time();
        let controllers = server.link("stage", Role::Person, 0);
        let stage = stand_in.stage(&controllers, &[]).await.unwrap();
        let memory = Self {
            stand_in,
            controllers,
            writes,
            checker: None,
            autoscaler: None,
            starts: 0,
            _logs: tracing::subscriber::set_default(logs.with_test_writer().finish()),
        };
        (memory, stage)
    }

    pub(super) fn start(
        &mut self,
        flags: &[&str],
        shapes: &BTreeMap<String, Shape>,
        engine: Option<Routes>,
    ) {
        if let Some(earlier) = self.autoscaler.take() {
            earlier.link.kill();
        }
        let settings = self.stand_in.autoscaler(flags, NAMESPACE).unwrap();
        let rules = settings.rules(shapes.clone());
        match &self.checker {
            Some(checker) => checker.set_rules(rules),
            None => self.checker = Some(self.stand_in.checker(rules)),
        }

        self.starts += 1;
        let name = format!("plimsoll-{}", self.starts);
        let link = self
            .stand_in
            .server
            .link(&name, Role::Autoscaler, self.starts);
        let Process {
            channel,
            stop,
            running,
            ..
        } = settings.start(&link, self.starts, engine);
        let (mut task, watched) = (JoinSet::new(), link.clone());
        task.spawn(async move {
            tokio::select! {
                biased;
                () = watched.killed() => Ok(()),
                ended = running => ended,
            }
        });
        self.autoscaler = Some(Autoscaler {
            link,
            actuator: channel,
            stop,
            task,
        });
    }

    pub(super) fn serve(&self, kinds: &[Kind]) {
        kinds
            .iter()
            .for_each(|kind| self.stand_in.server.serve(kind.clone()));
    }

    fn autoscaler(&self) -> &Autoscaler {
        self.autoscaler
            .as_ref()
            .expect("the autoscaler has started")
    }

    /// The autoscaler's connection to the API server.
    pub fn link(&self) -> Link {
        self.autoscaler().link.clone()
    }

    /// The machine controllers' connection to the API server.
    pub fn controllers(&self) -> &Link {
        &self.controllers
    }

    /// Asks the autoscaler to stop, as SIGTERM does.
    pub fn stop(&self) {
        self.autoscaler().stop.cancel();
    }

    pub fn actuator(&self) -> ActuatorServiceClient<Channel> {
        ActuatorServiceClient::new(self.autoscaler().actuator.clone())
    }

    /// Pauses or resumes, and tells the checker, which cannot see an operator's call.
    pub async fn set_paused(&self, request: SetPausedRequest) {
        let checker = self.checker.as_ref().expect("the autoscaler has started");
        let pauses = request.paused;
        if !pauses {
            checker.note_resume();
        }
        self.actuator().set_paused(request).await.unwrap();
        if pauses {
            checker.note_pause_confirmed();
        }
    }

    pub async fn history(&self) -> GetHistoryResponse {
        let mut client = HistoryServiceClient::new(self.autoscaler().actuator.clone())
            .max_decoding_message_size(usize::MAX);
        client
            .get_history(GetHistoryRequest::default())
            .await
            .unwrap()
            .into_inner()
    }

    pub async fn status(&self) -> GetStatusResponse {
        self.actuator()
            .get_status(GetStatusRequest {})
            .await
            .unwrap()
            .into_inner()
    }

    pub(super) async fn print_status(&self) {
        if self.autoscaler.is_some() {
            println!(
                "{:?}",
                self.actuator().get_status(GetStatusRequest {}).await
            );
            for node in self.stand_in.server.objects().all(&Kind::NODE) {
                println!(
                    "{}: {:?}",
                    node.name(),
                    self.explain(SubjectKind::Node, node.name()).await
                );
            }
        }
    }

    /// What the actuator answers when asked why, the main reason first.
    pub async fn reasons(&self, kind: SubjectKind, subject: &str) -> Vec<ReasonCode> {
        self.explain(kind, subject).await.unwrap()
    }

    /// The words of all reasons about a subject.
    pub async fn words(&self, kind: SubjectKind, subject: &str) -> String {
        let (kind, subject) = (kind.into(), subject.into());
        let answer = self
            .actuator()
            .explain(ExplainRequest {
                kind,
                subject,
                ..Default::default()
            })
            .await;
        let reasons = answer.unwrap().into_inner().reasons.into_iter();
        reasons
            .map(|reason| format!("{}\n{}\n", reason.message, reason.remedy))
            .collect()
    }

    async fn explain(&self, kind: SubjectKind, subject: &str) -> tonic::Result<Vec<ReasonCode>> {
        let request = ExplainRequest {
            kind: kind.into(),
            subject: subject.into(),
            ..Default::default()
        };
        let answer = self.actuator().explain(request).await?.into_inner();
        Ok(answer.reasons.iter().map(|reason| reason.code()).collect())
    }

    /// The guard's answer to each step of the latest plan that had steps.
    pub async fn verdicts(&self) -> Vec<Refusal> {
        let answer = self
            .actuator()
            .list_decisions(ListDecisionsRequest {})
            .await
            .unwrap();
        let latest = answer.into_inner().decisions.pop().expect("a decision");
        latest
            .verdicts
            .iter()
            .map(|verdict| verdict.refusal())
            .collect()
    }

    /// Everyone's writes, in order.
    pub fn writes(&self) -> Vec<Write> {
        self.writes.lock().unwrap().clone()
    }

    /// The autoscaler's writes to groups, Machines, Nodes and Pods, in words.
    pub fn deeds(&self) -> Vec<String> {
        self.writes()
            .iter()
            .filter(|write| is_a_deed(write))
            .map(describe)
            .collect()
    }

    /// The autoscaler's changes of replicas, each as `GROUP FROM>TO`.
    pub fn resizes(&self) -> Vec<String> {
        self.writes()
            .iter()
            .filter(|write| is_a_deed(write))
            .filter_map(resize)
            .collect()
    }

    pub(super) async fn require_promises_kept(&mut self) {
        let ended = self
            .autoscaler
            .as_mut()
            .and_then(|autoscaler| autoscaler.task.try_join_next());
        assert!(ended.is_none(), "the autoscaler has ended: {ended:?}");
        let checker = self.checker.as_ref().expect("the autoscaler has started");
        checker.require_rest(super::MINUTE / 2);
        let objects = self.stand_in.server.objects();
        let mut explained = Vec::new();
        for object in objects.all(&Kind::NODE).chain(objects.all(&Kind::POD)) {
            let reasons = match object.namespace() {
                "" => self.explain(SubjectKind::Node, object.name()).await,
                home => {
                    self.explain(SubjectKind::Pod, &format!("{home}/{}", object.name()))
                        .await
                }
            };
            // The actuator answers even when the engine was silent, but then without a code.
            let has_code = |codes: Vec<_>| codes.iter().any(|x| *x != ReasonCode::Unspecified);
            explained.extend(reasons.is_ok_and(has_code).then(|| object.uid()));
        }
        checker.require_reasons(|object| explained.contains(&object.uid()));
        assert_eq!(checker.violations(), []);
    }
}

/// A scenario that ends without `finish` is judged too.
impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(checker) = self.checker.as_ref().filter(|_| !std::thread::panicking()) {
            assert_eq!(checker.violations(), []);
        }
    }
}

fn is_a_deed(write: &Write) -> bool {
    let kind = &*write.kind.name;
    write.author.role == Role::Autoscaler
        && (kind.starts_with("Machine") || ["Node", "Pod"].contains(&kind))
}

fn resize(write: &Write) -> Option<String> {
    let (from, to) = (write.before.as_ref()?.replicas(), write.object.replicas());
    (from != to).then(|| format!("{} {from}>{to}", write.object.name()))
}

fn describe(write: &Write) -> String {
    let object = &write.object;
    let change = match resize(write) {
        Some(resize) => resize,
        None if write.is_eviction => "evicted".into(),
        None => format!(
            "{} {:?}",
            object["metadata"]["annotations"],
            object["spec"].get("taints").map(ToString::to_string)
        ),
    };
    format!(
        "{} wrote {} {}: {change}",
        write.author.name,
        write.kind.name,
        object.name()
    )
}
