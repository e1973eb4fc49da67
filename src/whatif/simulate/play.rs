//! Runs one scenario: the real services on the stand-in cluster, in virtual time.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::anyhow;
use plimsoll_actuator::explain::NO_REASON;
use plimsoll_proto::v1::{
    ExplainRequest, GetStatusRequest, GetStatusResponse, ListDecisionsRequest, Reason, ReasonCode,
    SubjectKind, actuator_service_client::ActuatorServiceClient,
};
use plimsoll_sim::{
    Checker, Clock, Kind, Object, Promise, Role, Server, Stage, View, scenario::Scenario,
};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tonic::{service::Routes, transport::Channel};

use super::{
    meter::Meter,
    outside::{Elsewhere, Progress},
    report::{Ending, Explanation, Judgement, Report, Verdict, headline},
    rest::Unrest,
    source::notes_on,
    story::Story,
};
use crate::connect::engine_routes;
use crate::serve::assembly::{Process, StandIn};
use crate::show::text::cause;
use crate::show::web::{Axis, Look};
use crate::whatif::engine::Remote;

type Actuator = ActuatorServiceClient<Channel>;

/// The cluster rests when nothing has been written for this long, and nothing is arriving or on a timer.
const QUIET: Duration = Duration::from_secs(5 * 60);
/// How long after the last step it may take to rest.
const PATIENCE: Duration = Duration::from_secs(6 * 3600);
const LOOK_EVERY: Duration = Duration::from_secs(60);

/// Plays the scenario on a thread of its own, since a runtime's clock is paused as a whole.
/// Its progress is shown under `name`.
pub(super) fn play(
    scenario: &Scenario,
    engine: Option<Remote>,
    name: Option<&str>,
) -> anyhow::Result<Report> {
    let (failures, mut failed) = mpsc::unbounded_channel();
    let engine = engine.map(|engine| {
        let runtime = tokio::runtime::Handle::try_current()?;
        anyhow::Ok(engine_routes(Elsewhere {
            engine,
            runtime,
            failures,
        }))
    });
    let engine = engine.transpose()?;
    let play = async move || {
        tokio::select! {
            biased;
            Some(status) = failed.recv() => Err(anyhow!("the engine failed: {}", cause(&status))),
            report = perform(scenario, engine, name.map(Progress::new)) => report,
        }
    };
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()?;
        // The report tells what the logs would.
        tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
            runtime.block_on(play())
        })
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .map_err(|_| anyhow!("the simulation crashed"))?
}

async fn perform(
    scenario: &Scenario,
    engine: Option<Routes>,
    progress: Option<Progress>,
) -> anyhow::Result<Report> {
    let origin = scenario.start.checked_sub(scenario.lead)?;
    let (flavor, clock) = (scenario.flavor, Clock::starting_at(origin));
    // There is one process, and nobody reads its status from a ConfigMap.
    let alone = ["--leader-elect=false", "--write-status-configmap=false"].map(String::from);
    let flags = [&scenario.flags[..], &alone].concat();
    let stand_in = StandIn::new(flavor, clock, scenario.kinds());
    let autoscaler = (stand_in.autoscaler(&flags, &scenario.namespace))
        .map_err(|error| anyhow!(scenario.blame_timeline(&format!("spec.flags: {error:#}"))))?;

    let server = &stand_in.server;
    scenario.load(server);
    let cloud = server.link("cloud", Role::Controller, 0);
    let mut stage = stand_in.stage(&cloud, &[]).await?;
    stage.api.0 = server.client("timeline");
    scenario.set_scene(&stage).await?;
    tokio::time::sleep(scenario.lead.saturating_sub(clock.elapsed())).await;
    let checker = stand_in.checker(autoscaler.rules(scenario.shapes.clone()));
    let objects = &server.objects();
    let story = Story::begin(View { flavor, objects }, clock.elapsed());
    let meter = Meter::begin(View { flavor, objects }, &scenario.shapes, clock.elapsed());
    let meter = Arc::new(Mutex::new(meter));
    let listener = Arc::clone(&meter);
    server.observe(move |write, objects| lock(&listener).see(write, View { flavor, objects }));
    let story = Arc::new(Mutex::new(story));
    let listener = Arc::clone(&story);
    server.observe(move |write, _| lock(&listener).see(write));
    let unrest = Arc::new(Mutex::new(Unrest::new(&scenario.shapes)));
    let listener = Arc::clone(&unrest);
    server.observe(move |write, objects| lock(&listener).see(write, View { flavor, objects }));

    let link = server.link("plimsoll", Role::Autoscaler, 0);
    let Process {
        channel, running, ..
    } = autoscaler.start(&link, 0, engine);
    let audience = Audience {
        scenario,
        server,
        stage: &stage,
        checker,
        story,
        meter,
        progress,
        unrest,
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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poison| poison.into_inner())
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
                ..Default::default()
            })
            .await;
        let reason = answer
            .ok()
            .and_then(|answer| answer.into_inner().reasons.into_iter().next());
        // The actuator answers even when the engine was silent.
        let reason = reason.filter(|reason| reason.message != NO_REASON);
        found.extend(reason.map(|reason| (object, reason)));
    }
    found
}

struct Audience<'a> {
    scenario: &'a Scenario,
    server: &'a Server,
    stage: &'a Stage,
    checker: Checker,
    story: Arc<Mutex<Story>>,
    meter: Arc<Mutex<Meter>>,
    progress: Option<Progress>,
    unrest: Arc<Mutex<Unrest>>,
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
        let steps = self.scenario.narrate(self.stage, |step, words| {
            lock(&self.story).announce(step.at, words)
        });
        let until_rest = async {
            steps.await?;
            let deadline = self.now() + PATIENCE;
            while self.scenario.duration.is_some()
                || (self.now() < deadline && !self.is_at_rest().await?)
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
        self.report().await
    }

    async fn status(&self) -> anyhow::Result<GetStatusResponse> {
        let mut actuator = self.actuator.clone();
        Ok(actuator.get_status(GetStatusRequest {}).await?.into_inner())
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
        let status = self.status().await?;
        lock(&self.meter).hear(self.now(), &status.groups);
        if let Some(progress) = &self.progress {
            progress.show(self.now(), self.scenario.duration);
        }
        let mut story = lock(&self.story);
        story.hear(answer.into_inner().decisions, self.start_unix_ms);
        story.hear_replacements(&status.replacements, self.start_unix_ms);
        story.hear_outcomes(status.outcomes, self.start_unix_ms);
        Ok(())
    }

    /// Whether nothing has happened for a while.
    fn is_quiet(&self) -> bool {
        let last_write = self.checker.last_write().unwrap_or_default();
        let last_write = last_write.saturating_sub(self.start);
        self.now() >= last_write.max(lock(&self.story).last_change) + QUIET
    }

    /// Whether it is quiet, and neither the cloud nor the autoscaler waits for anything.
    async fn is_at_rest(&self) -> anyhow::Result<bool> {
        let is_in_motion = |view: View<'_>| {
            let is_changing = |machine: &Object| {
                machine.is_deleting()
                    || (machine.node_name().is_none() && machine.phase() != "Failed")
            };
            view.all_machines()
                .any(|machine| view.group_of(machine).is_some() && is_changing(machine))
        };
        let is_waiting = self.stage.is_waiting() || self.server.is_waiting();
        if !self.is_quiet() || is_waiting || self.stage.look(is_in_motion) {
            return Ok(false);
        }
        let (mut actuator, status) = (self.actuator.clone(), self.status().await?);
        let explained = explanations(&mut actuator, self.stage).await;
        let mut reasons: Vec<_> = explained.into_iter().map(|(_, reason)| reason).collect();
        for group in status.groups {
            let question = ExplainRequest {
                kind: SubjectKind::Group.into(),
                subject: group.id,
                ..Default::default()
            };
            let answer = actuator.explain(question).await;
            reasons.extend(answer.into_iter().flat_map(|x| x.into_inner().reasons));
        }
        let is_passing = |reason: &Reason| {
            use ReasonCode::{Leaving, NodeOnItsWay, NodeStarting};
            reason.until_unix_ms.is_some()
                || matches!(reason.code(), Leaving | NodeOnItsWay | NodeStarting)
        };
        let is_passing = |x: &Reason| is_passing(x) || x.details.iter().any(is_passing);
        let is_replacing = (status.replacements.iter()).any(|x| x.is_in_flight());
        Ok(status.operations.is_empty() && !is_replacing && !reasons.iter().any(is_passing))
    }

    /// The verdict on a promise that falls due at rest, for a cluster that has not come to it.
    fn judge_unrest(&self, promise: Promise) -> (Judgement, Vec<String>) {
        let lately = self.stage.clock.elapsed().saturating_sub(PATIENCE / 2);
        let unrest = lock(&self.unrest);
        let loops = unrest.loops_since(lately);
        let why = match () {
            () if self.scenario.duration.is_some() => "the timeline's duration ended first",
            () if !loops.is_empty() && promise == Promise::Rest => {
                return (Judgement::Broken, loops);
            }
            () if !loops.is_empty() => "the cluster never came to rest",
            () if unrest.has_failures_since(lately) => "machines were still failing at the end",
            () => {
                "something was still under way 6h after the last step; the timeline's duration can be longer"
            }
        };
        (Judgement::NotJudged, vec![why.into()])
    }

    async fn report(&self) -> anyhow::Result<Report> {
        let reasons = explanations(&mut self.actuator.clone(), self.stage).await;
        let explained: std::collections::BTreeSet<_> =
            reasons.iter().map(|(subject, _)| subject.uid()).collect();
        self.checker
            .require_reasons(|object| explained.contains(object.uid()));
        let (is_at_rest, status) = (self.is_at_rest().await?, self.status().await?);
        if is_at_rest {
            self.checker.require_rest(QUIET);
            for (subject, reason) in &reasons {
                if let Some(pod) = reason.names.get("pod") {
                    self.checker.require_a_right_to_hold(subject.name(), pod);
                }
                if reason.code() == ReasonCode::StoppedEarly {
                    self.checker.note_passed_over(subject, &reason.message);
                }
            }
        }
        let unless_broken = |promise| match (promise, is_at_rest) {
            (Promise::Rest | Promise::NoLeftovers, false) => self.judge_unrest(promise),
            _ => (Judgement::Kept, Vec::new()),
        };
        let promises = Promise::ALL.map(|promise| self.verdict(promise, unless_broken(promise)));
        let was_at_stake = |x: &Verdict| match x.promise {
            Promise::BuyFirst => !status.replacements.is_empty(),
            Promise::Pace => self.scenario.kinds().contains(&Kind::SCALING_POLICY),
            _ => true,
        };
        let problems = notes_on(&status.problems, &self.scenario.blame);
        let last_look = Look::take(&mut self.actuator.clone()).await?;
        let (story, meter) = (lock(&self.story), lock(&self.meter).clone());
        let end = if is_at_rest && self.scenario.duration.is_none() {
            story.last_change + LOOK_EVERY
        } else {
            self.now()
        };
        let promises = Vec::from_iter(promises.into_iter().filter(was_at_stake));
        let (waits, zone) = (story.waits(), self.scenario.zone.clone());
        Ok(Report {
            headline: headline(&promises),
            flags: self.scenario.flags.clone(),
            axis: zone.map_or(Axis::Elapsed, |zone| {
                Axis::Calendar(self.scenario.start.to_zoned(zone))
            }),
            name: self.scenario.name.clone(),
            description: self.scenario.description.clone(),
            notes: [self.scenario.notes.clone(), problems].concat(),
            events: story.events(),
            samples: story.samples(),
            seconds: end.as_secs_f64(),
            node_hours: story.node_hours(end),
            usage: meter.usage(end.as_secs_f64()),
            meter,
            last_look,
            waiting: waits.until(end.as_secs_f64()),
            waits,
            ending: self.stage.look(Ending::of),
            reasons: grouped(reasons),
            promises,
        })
    }

    fn verdict(&self, promise: Promise, unless_broken: (Judgement, Vec<String>)) -> Verdict {
        let violations = self
            .checker
            .violations()
            .into_iter()
            .filter(|violation| violation.promise == promise);
        let details: Vec<_> = violations.map(|violation| violation.message).collect();
        let (verdict, details) = if details.is_empty() {
            unless_broken
        } else {
            (Judgement::Broken, details)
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
            let groups = crate::show::text::names(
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
