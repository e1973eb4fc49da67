//! Runs one scenario: the real services on the stand-in cluster, in virtual time.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::anyhow;
use plimsoll_proto::v1::{
    ExplainRequest, GetStatusRequest, ListDecisionsRequest, Policy, Range, Reason, ReasonCode,
    SubjectKind, actuator_service_client::ActuatorServiceClient,
};
use plimsoll_sim::{
    Checker, Clock, Object, Promise, Role, Rules, Server, Stage, View, scenario::Scenario,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use super::{
    report::{Ending, Explanation, Judgement, Report, Verdict},
    story::Story,
};
use crate::{cli::Clients, serve::Assembly};

type Actuator = ActuatorServiceClient<Channel>;

/// The cluster rests when nothing has been written for this long, and nothing is arriving or on a timer.
const QUIET: Duration = Duration::from_secs(5 * 60);
/// How long after the last step it may take to rest.
const PATIENCE: Duration = Duration::from_secs(6 * 3600);
const LOOK_EVERY: Duration = Duration::from_secs(60);

/// Plays the scenario on a thread of its own, since a runtime's clock is paused as a whole.
pub fn play(scenario: &Scenario) -> anyhow::Result<Report> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?;
        // The report tells what the logs would.
        tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
            runtime.block_on(perform(scenario))
        })
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .map_err(|_| anyhow!("the simulation crashed"))?
}

async fn perform(scenario: &Scenario) -> anyhow::Result<Report> {
    let (flavor, clock) = (scenario.flavor, Clock::starting_at(scenario.start));
    let place = [
        format!("--namespace={}", scenario.namespace),
        format!("--cloud-provider={}", flavor.provider()),
    ];
    let flags = [
        &place[..],
        &scenario.flags,
        &["--leader-elect=false".into()],
    ]
    .concat();
    let mut assembly = Assembly::from_flags(&flags)
        .map_err(|error| anyhow!(scenario.blame_timeline(&format!("spec.flags: {error:#}"))))?;
    assembly.actuator.identity = "plimsoll".into();
    assembly.actuator.seed = 0;
    assembly.actuator.clock = Arc::new(move || clock.now().as_millisecond());

    let server = Server::new(clock, scenario.kinds());
    scenario.load(&server);
    let mut stage = Stage::start(
        server.link("cloud", Role::Controller, 0).client(),
        flavor,
        clock,
    )
    .await?;
    stage.api.0 = server.client("timeline");
    scenario.set_scene(&stage).await?;
    let checker = Checker::attach(
        &server,
        flavor,
        clock,
        rules(&assembly.collector.policy, scenario),
    );
    let story = Story::begin(
        View {
            flavor,
            objects: &server.objects(),
        },
        clock.elapsed(),
    );
    let story = Arc::new(Mutex::new(story));
    let listener = Arc::clone(&story);
    server.observe(move |write, _| lock(&listener).see(write));

    let client = server.link("plimsoll", Role::Autoscaler, 0).client();
    let (channel, running) = assembly.start(
        Clients {
            workload: client.clone(),
            management: client,
        },
        CancellationToken::new(),
    );
    let audience = Audience {
        scenario,
        stage: &stage,
        checker,
        story,
        actuator: Actuator::new(channel),
        start: clock.elapsed(),
        start_unix_ms: clock.now().as_millisecond(),
    };
    tokio::select! {
        biased;
        ended = running => Err(ended.err().unwrap_or(anyhow!("it returned")).context("the autoscaler stopped")),
        report = audience.watch() => report,
    }
}

fn lock(story: &Mutex<Story>) -> MutexGuard<'_, Story> {
    story.lock().unwrap_or_else(|poison| poison.into_inner())
}

/// Tells the checker what the flags say. It reads ClusterAutoscaler and the bounds for itself.
fn rules(policy: &Policy, scenario: &Scenario) -> Rules {
    let (limits, drain) = (
        policy.limits.clone().unwrap_or_default(),
        policy.drain.unwrap_or_default(),
    );
    let range = |range: &Range, unit: i64| json!({"min": range.min / unit, "max": range.max.unwrap_or(i64::MAX) / unit});
    let gpu = |(model, gpus): (&String, &Range)| json!({"type": model, "min": gpus.min, "max": gpus.max.unwrap_or(i64::MAX)});
    Rules {
        resource_limits: json!({
            "maxNodesTotal": limits.max_nodes,
            "cores": limits.cpu_millis.map(|cpu| range(&cpu, 1000)),
            "memory": limits.memory_bytes.map(|memory| range(&memory, 1 << 30)),
            "gpus": limits.gpus.iter().map(gpu).collect::<Value>(),
        }),
        unready_time: Duration::from_millis(
            policy
                .scale_down
                .map_or(0, |down| down.unready_time_ms.unsigned_abs()),
        ),
        protects_local_storage: drain.skip_local_storage,
        protects_custom_controllers: drain.skip_custom_controller_pods,
        shapes: scenario.shapes.clone(),
    }
}

/// The actuator's main reason for each pending pod and each node that it has one for.
pub async fn explanations(actuator: &mut Actuator, stage: &Stage) -> Vec<(Object, Reason)> {
    let pod = |pod: &Object| {
        (
            SubjectKind::Pod,
            format!("{}/{}", pod.namespace(), pod.name()),
            pod.clone(),
        )
    };
    let node = |node: &Object| (SubjectKind::Node, node.name().to_owned(), node.clone());
    let subjects: Vec<_> = stage.look(|view| {
        view.pending_pods()
            .map(pod)
            .chain(view.nodes().map(node))
            .collect()
    });
    let mut found = Vec::new();
    for (kind, subject, object) in subjects {
        let answer = actuator
            .explain(ExplainRequest {
                kind: kind.into(),
                subject,
            })
            .await;
        let reason = answer
            .ok()
            .and_then(|answer| answer.into_inner().reasons.into_iter().next());
        // The actuator answers even when the engine was silent, but then without a code.
        let reason = reason.filter(|reason| reason.code() != ReasonCode::Unspecified);
        found.extend(reason.map(|reason| (object, reason)));
    }
    found
}

struct Audience<'a> {
    scenario: &'a Scenario,
    stage: &'a Stage,
    checker: Checker,
    story: Arc<Mutex<Story>>,
    actuator: Actuator,
    /// When the autoscaler started, by the stage's clock and by the wall.
    start: Duration,
    start_unix_ms: i64,
}

impl Audience<'_> {
    fn now(&self) -> Duration {
        self.stage.clock.elapsed() - self.start
    }

    async fn watch(&self) -> anyhow::Result<Report> {
        let steps = self.scenario.play(self.stage, |step| {
            lock(&self.story).announce(step.at, step.action.to_string())
        });
        let until_rest = async {
            steps.await?;
            let deadline = self.now() + PATIENCE;
            while self.scenario.duration.is_some()
                || (self.now() < deadline && !self.is_at_rest().await)
            {
                sleep(LOOK_EVERY).await;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            biased;
            ended = timeout(self.scenario.duration.unwrap_or(Duration::MAX), until_rest) => ended.unwrap_or(Ok(()))?,
            error = self.keep_listening() => return Err(error),
        }
        self.listen().await?;
        let mut report = self.report().await;
        let status = self
            .actuator
            .clone()
            .get_status(GetStatusRequest {})
            .await?
            .into_inner();
        report.notes.extend(
            status
                .problems
                .iter()
                .map(|problem| self.scenario.blame.on(&problem.id, &problem.message)),
        );
        Ok(report)
    }

    async fn keep_listening(&self) -> anyhow::Error {
        loop {
            sleep(LOOK_EVERY).await;
            if let Err(error) = self.listen().await {
                return error;
            }
        }
    }

    async fn listen(&self) -> anyhow::Result<()> {
        let answer = self
            .actuator
            .clone()
            .list_decisions(ListDecisionsRequest {})
            .await?;
        let status = self
            .actuator
            .clone()
            .get_status(GetStatusRequest {})
            .await?
            .into_inner();
        let mut story = lock(&self.story);
        story.hear(answer.into_inner().decisions, self.start_unix_ms);
        story.hear_outcomes(status.outcomes, self.start_unix_ms);
        Ok(())
    }

    async fn is_at_rest(&self) -> bool {
        let last_write = self
            .checker
            .last_write()
            .unwrap_or_default()
            .saturating_sub(self.start);
        let is_in_motion = |view: View<'_>| {
            let is_changing = |machine: &Object| {
                machine.is_deleting()
                    || (machine.node_name().is_none() && machine.phase() != "Failed")
            };
            let will_end = |pod: &Object| {
                pod.node_name().is_some()
                    && pod.is_active()
                    && pod
                        .annotation(plimsoll_sim::manifest::RUN_SECONDS)
                        .is_some()
            };
            view.all_machines()
                .any(|machine| view.group_of(machine).is_some() && is_changing(machine))
                || view.pods().any(will_end)
        };
        if self.now() < last_write.max(lock(&self.story).last_change) + QUIET
            || self.stage.look(is_in_motion)
        {
            return false;
        }
        let is_passing = |reason: &Reason| {
            reason.until_unix_ms.is_some() || reason.code() == ReasonCode::Leaving
        };
        let reasons = explanations(&mut self.actuator.clone(), self.stage).await;
        !reasons
            .iter()
            .any(|(_, reason)| is_passing(reason) || reason.details.iter().any(is_passing))
    }

    async fn report(&self) -> Report {
        let reasons = explanations(&mut self.actuator.clone(), self.stage).await;
        let explained: std::collections::BTreeSet<_> =
            reasons.iter().map(|(subject, _)| subject.uid()).collect();
        self.checker
            .require_reasons(|object| explained.contains(object.uid()));
        let is_at_rest = self.is_at_rest().await;
        let unjudged = match () {
            () if is_at_rest => None,
            () if self.scenario.duration.is_some() => Some("the timeline's duration ended first"),
            () => self
                .stage
                .has_failing_group()
                .then_some("machines were still failing at the end"),
        };
        if unjudged.is_none() {
            self.checker
                .require_rest(if is_at_rest { QUIET } else { PATIENCE });
        }
        let story = lock(&self.story);
        let end = if is_at_rest && self.scenario.duration.is_none() {
            story.last_change + LOOK_EVERY
        } else {
            self.now()
        };
        Report {
            name: self.scenario.name.clone(),
            description: self.scenario.description.clone(),
            notes: self.scenario.notes.clone(),
            events: story.events(),
            samples: story.samples(),
            seconds: end.as_secs_f64(),
            node_hours: story.node_hours(end),
            waiting: story.waiting(end),
            ending: self.stage.look(Ending::of),
            reasons: grouped(reasons),
            promises: Promise::ALL
                .map(|promise| self.verdict(promise, unjudged))
                .into(),
        }
    }

    fn verdict(&self, promise: Promise, unjudged: Option<&str>) -> Verdict {
        let violations = self
            .checker
            .violations()
            .into_iter()
            .filter(|violation| violation.promise == promise);
        let details: Vec<_> = violations.map(|violation| violation.message).collect();
        let (verdict, details) =
            match unjudged.filter(|_| matches!(promise, Promise::Rest | Promise::NoLeftovers)) {
                _ if !details.is_empty() => (Judgement::Broken, details),
                Some(why) => (Judgement::NotJudged, vec![why.into()]),
                None => (Judgement::Kept, details),
            };
        Verdict {
            promise,
            verdict,
            details,
        }
    }
}

/// Pods first, and the subjects that share a sentence together.
fn grouped(reasons: Vec<(Object, Reason)>) -> Vec<Explanation> {
    let mut groups = BTreeMap::new();
    for (subject, reason) in reasons {
        let is_node = subject["kind"] == "Node";
        let detail = |detail: &Reason| {
            let groups = crate::print::names(
                detail
                    .subjects
                    .iter()
                    .map(|id| plimsoll_proto::words::short_name(id)),
            );
            if detail.message.contains(&groups) {
                detail.message.clone()
            } else {
                format!("{groups}: {}", detail.message)
            }
        };
        let details: Vec<_> = reason.details.iter().map(detail).collect();
        let group = groups
            .entry((is_node, reason.message.clone(), details.clone()))
            .or_insert_with(|| Explanation {
                kind: if is_node { "node" } else { "pod" },
                subjects: Vec::new(),
                code: reason.code().as_str_name(),
                message: reason.message,
                details,
            });
        group.subjects.push(subject.name().into());
    }
    groups.into_values().collect()
}
