//! One seed: a storm of faults, then calm, then the verdict.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, future::OptionFuture, stream::FuturesUnordered};
use plimsoll::{
    serve::assembly::{StandIn, lend_selectors},
    whatif::simulate::explanations,
};
use plimsoll_proto::OperationKind;
use plimsoll_proto::v1::{GetHistoryRequest, GetStatusRequest, HistoryEntry, Reason, ReasonCode};
use plimsoll_sim::{
    Checker, Clock, Faults, Kind, Object, Outcome, Role, Server, Stage, View, manifest::NAMESPACE,
};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    batch, care,
    dice::Dice,
    disks, greed,
    history::History,
    neighbours,
    operator::Operator,
    people, rush,
    seat::{Actuator, Seat},
    states::{Lookout, State},
    wishes,
    world::World,
};

/// Longer than any delay in the settings, and than any request is late.
const QUIET: Duration = Duration::from_secs(75);
const TIME_TO_SETTLE: Duration = Duration::from_secs(900);

/// How long a pod may wait for a healthy group, once the autoscaler's own troubles are over: a new
/// leader's start, the longest backoff, a provision time for each of two groups that fail it
/// first, and a boot.
const TIME_TO_SERVE: Duration = Duration::from_secs(75 + 30 + 2 * 45 + 25);

const MOST_RETRIES: usize = 2;

/// A new leader reads the history again after this long, for what its predecessor stored late.
const HISTORY_MENDED: Duration = Duration::from_secs(90);

/// Reasons that hold only while something is about to happen.
const PASSING: [ReasonCode; 9] = [
    ReasonCode::StoppedEarly,
    ReasonCode::ScalingUp,
    ReasonCode::NodeOnItsWay,
    ReasonCode::FitsExistingNode,
    ReasonCode::AwaitingScheduler,
    ReasonCode::Leaving,
    ReasonCode::WaitingUnneeded,
    ReasonCode::CoolingDown,
    ReasonCode::Parallelism,
];

/// The states that it reached, or what is wrong. With `record`, also the history.
pub fn run(seed: u64, record: bool) -> (anyhow::Result<BTreeSet<State>>, String) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(async {
        let clock = Clock::starting_at("2026-01-01T00:00:00Z".parse().unwrap());
        let history = History::new(clock);
        let _logs = record.then(|| tracing::subscriber::set_default(history.subscriber()));
        let result = play(
            Dice(fastrand::Rng::with_seed(seed)),
            clock,
            record.then(|| history.clone()),
        )
        .await;
        (result, history.text())
    })
}

async fn play(
    mut dice: Dice,
    clock: Clock,
    history: Option<History>,
) -> anyhow::Result<BTreeSet<State>> {
    let world = World::draw(&mut dice);
    let resources = [Kind::CLUSTER_AUTOSCALER, Kind::MACHINE_AUTOSCALER]
        .into_iter()
        .filter(|_| world.uses_resources);
    let server = Server::new(
        clock,
        world
            .flavor
            .kinds()
            .into_iter()
            .chain(world.pool_kinds())
            .chain(resources)
            .chain(wishes::KINDS)
            .chain(batch::kinds(&world)),
    );
    lend_selectors(&server);
    if let Some(history) = history {
        history.add(&world.to_string());
        server.observe(move |write, _| history.add_write(write));
    }
    let stage = set_scene(&mut dice, &world, &server, clock).await?;
    let (flavor, stand_in) = (
        world.flavor,
        StandIn::new(&world.flags, world.flavor, NAMESPACE, clock)?,
    );
    let shapes = world
        .groups
        .iter()
        .map(|x| (x.name.clone(), x.shape.clone()));
    let checker = Checker::attach(&server, flavor, clock, stand_in.rules(shapes.collect()));
    if world.has_a_greedy_tenant {
        checker.note_greedy(greed::NAMESPACE);
    }
    let lookout = Arc::new(Mutex::new(Lookout::new(&world)));
    let observer = Arc::clone(&lookout);
    server.observe(move |write, objects| {
        observer
            .lock()
            .unwrap()
            .see(write, View { flavor, objects })
    });

    let (calm, wild_engine) = (
        CancellationToken::new(),
        Arc::new(Mutex::new(dice.chance(20).then(|| dice.fork()))),
    );
    let has_old_engine = Arc::new(AtomicBool::new(dice.chance(8)));
    let seat = |name: &&'static str| Seat {
        name,
        server: &server,
        stand_in: &stand_in,
        wild_engine: &wild_engine,
        has_old_engine: &has_old_engine,
        calm: &calm,
        channel: Mutex::default(),
    };
    let seats: Vec<_> = ["p", "q"][..dice.pick(&[1, 2, 2])]
        .iter()
        .map(seat)
        .collect();
    let mut processes =
        FuturesUnordered::from_iter(seats.iter().map(|seat| seat.keep_filled(dice.fork())));
    let operator = Operator {
        seats: &seats,
        stage: &stage,
        checker: &checker,
        applied: Mutex::default(),
    };
    let (operators_dice, length) = (dice.chance(30).then(|| dice.fork()), dice.time(60..=180));
    let [queues_dice, owners_dice, admins_dice] = [1, 2, 3].map(|x| dice.aside(x));
    let [disks_dice, partitions_dice, limits_dice, rush_dice] = [4, 5, 6, 7].map(|x| dice.aside(x));
    let greeds_dice = dice.aside(9);
    let hardship = async {
        let has_operator = operators_dice.is_some();
        let upgrade = async {
            sleep(length * 2 / 3).await;
            let was_old = has_old_engine.swap(false, Ordering::Relaxed);
            let is_removing = stage.look(|view| !view.leftovers().is_empty());
            lookout
                .lock()
                .unwrap()
                .note(State::EngineUpgradedInMidRemoval, was_old && is_removing);
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            () = sleep(length) => {}
            never = upgrade => match never {},
            () = storm(&mut dice, &world, &server, &stage) => {}
            never = batch::queue(queues_dice, &world, &stage) => match never {},
            never = wishes::overrule_surges(owners_dice, &world, &stage) => match never {},
            never = people::upgrade_in_mid_removal(admins_dice, &stage) => match never {},
            never = people::delete_limits(limits_dice, &world, &stage) => match never {},
            never = rush::at_an_awkward_moment(rush_dice, &world, &stage) => match never {},
            never = greed::act(greeds_dice, &world, &stage) => match never {},
            never = disks::store_data(disks_dice, &stage) => match never {},
            never = disks::cut_off(partitions_dice, &stage) => match never {},
            Some(never) = OptionFuture::from(operators_dice.map(|dice| operator.act(dice))) => match never {},
        }
        tracing::info!("the faults stop");
        calm.cancel();
        // A request that is a minute late can still cost a leader its Lease.
        let calm_unix_ms = stage.clock.now().as_millisecond() + 90_000;
        wishes::end_ageing(&stage).await?;
        let was_wild = wild_engine.lock().unwrap().take().is_some();
        let has_lost_limits =
            (lookout.lock().unwrap().reached).contains(&State::ClusterAutoscalerDeleted);
        if has_lost_limits {
            // A resume that comes before the news of the deletion does not answer it.
            sleep(QUIET).await;
        }
        if has_operator || has_lost_limits {
            timeout(TIME_TO_SETTLE, operator.resume())
                .await
                .context("no leader resumes")?;
        }
        // An engine that has lost its memory cannot tell a person's taint from the group's own.
        let misjudged: Vec<String> = {
            let lookout = lookout.lock().unwrap();
            let has_forgotten = was_wild || lookout.reached.contains(&State::MemoryDamaged);
            lookout
                .tainted
                .iter()
                .filter(|_| has_forgotten)
                .cloned()
                .collect()
        };
        let healthy = healthy_groups(&world, &misjudged);
        let is_judged = besiege(&world, &checker, (&seats, &stage), &healthy).await;
        lookout
            .lock()
            .unwrap()
            .note(State::ServiceWasJudged, is_judged && !healthy.is_empty());
        anyhow::Ok((calm_unix_ms, healthy))
    };
    let trial = async {
        let (calm_unix_ms, healthy) = tokio::select! {
            biased;
            result = hardship => result?,
            never = neighbours::act(&world, &stage) => match never {},
        };
        for group in &world.groups {
            stage.reshape(&group.name, |shape| shape.outcome = Outcome::Joins);
        }
        settle(&checker, &stage).await;
        // A retry may meet a Failed machine that the troubles left, and rest once more.
        for _ in 0..MOST_RETRIES {
            let Some(rest) = longest_rest(&seats, &stage).await else {
                break;
            };
            sleep(rest).await;
            settle(&checker, &stage).await;
        }
        if world.has_a_greedy_tenant && may_scale(&stage) {
            checker.require_buffers_served(&healthy);
        }
        let (leader, reasons) = verdict(&checker, &seats, &stage).await?;
        if require_history(&seats, calm_unix_ms).await.is_err() {
            sleep(HISTORY_MENDED).await;
            require_history(&seats, calm_unix_ms).await?;
        }
        let mut reached = lookout.lock().unwrap().reached.clone();
        let objects = &server.objects();
        let staying = reasons
            .iter()
            .filter(|(subject, _)| subject.kind() == Kind::NODE);
        reached.extend(
            staying.filter_map(|(_, reason)| care::shown_by(reason, View { flavor, objects })),
        );
        reached.extend(
            operator
                .has_applied_a_removal()
                .then_some(State::AppliedRemoval),
        );
        operator
            .require_outcomes(leader, !reached.contains(&State::JournalDamaged))
            .await?;
        Ok(reached)
    };
    // So that it is polled only when it is woken.
    let mut trial = FuturesUnordered::from_iter([trial]);
    tokio::select! {
        biased;
        Some(error) = processes.next() => Err(error.context("a process failed")),
        Some(result) = trial.next() => result,
    }
}

async fn set_scene(
    dice: &mut Dice,
    world: &World,
    server: &Server,
    clock: Clock,
) -> anyhow::Result<Stage> {
    let cloud = server.link("cloud", Role::Controller, dice.seed());
    let mut stage =
        Stage::start_with(cloud.client(), world.flavor, clock, &world.pool_kinds()).await?;
    stage.let_rollouts_run();
    stage.api.0 = server.client("person");
    stage.hurry(true);
    for group in &world.groups {
        stage.add_group(group).await?;
    }
    stage.settle().await;
    for manifest in &world.manifests {
        stage.api.create(manifest).await?;
    }
    stage.settle().await;
    stage.hurry(false);
    // Slow machine controllers keep a resize and its effect apart, each level by its own time.
    let watch_lag = ["MachineSet", "MachineDeployment", "MachinePool"]
        .map(|kind| {
            (
                kind,
                Duration::from_millis(dice.pick(&[0, 0, 500, 1000, 3000])),
            )
        })
        .into();
    cloud.set_faults(Faults {
        watch_lag,
        ..Faults::default()
    });
    Ok(stage)
}

/// Acts at random times, and often just after a write of the autoscaler's: that is where races are.
async fn storm(dice: &mut Dice, world: &World, server: &Server, stage: &Stage) {
    let wrote = Arc::new(Notify::new());
    let signal = Arc::clone(&wrote);
    server.observe(move |write, _| {
        if write.author.role == Role::Autoscaler && write.kind != Kind::LEASE {
            signal.notify_waiters();
        }
    });
    let [meddling, breakage, damage] = [40, 25, 15].map(|percent| dice.pick(&[0, percent]));
    loop {
        sleep(dice.time(0..=6)).await;
        if dice.chance(50) {
            let _ = timeout(dice.time(0..=8), wrote.notified()).await;
            sleep(dice.time(0..=1)).await;
        }
        let result = match () {
            () if dice.chance(damage) => people::damage_records(dice, stage).await,
            () if dice.chance(breakage) => people::break_machines(dice, world, stage).await,
            () if dice.chance(meddling) => people::meddle(dice, world, stage).await,
            () if dice.chance(4) => wishes::edit(dice, world, stage).await,
            () => people::change_demand(dice, world, stage).await,
        };
        if let Err(error) = result {
            assert!(
                error.is_race() || matches!(error, plimsoll_sim::Error::Missing(_)),
                "{error}"
            );
        }
    }
}

/// The groups' own troubles go on for a while. Pods must not wait for them to end.
/// Tells whether that was judged.
async fn besiege(
    world: &World,
    checker: &Checker,
    (seats, stage): (&[Seat<'_>], &Stage),
    healthy: &[&str],
) -> bool {
    if world.troubles.iter().all(|trouble| trouble.is_harmless()) && !world.has_a_greedy_tenant {
        return false;
    }
    neighbours::set_outcomes(world, stage);
    let calm_since = stage.clock.elapsed();
    sleep(TIME_TO_SERVE).await;
    // The machines of a group that declares nothing count as the largest node, and may fill a limit on cores, memory or GPUs.
    let mut troubled = world
        .groups
        .iter()
        .zip(&world.troubles)
        .filter(|(_, x)| !x.is_harmless());
    if world.has_maximum && troubled.any(|(group, _)| !group.declares_capacity) {
        return false;
    }
    if !may_scale(stage) {
        return false;
    }
    log_reasons(seats, stage).await;
    checker.require_service(healthy, calm_since, TIME_TO_SERVE);
    true
}

/// Of a group that declares nothing, an autoscaler may know too little to buy from it.
fn healthy_groups<'a>(world: &'a World, misjudged: &[String]) -> Vec<&'a str> {
    let groups = world.groups.iter().zip(&world.troubles);
    let healthy = groups.filter(|(group, trouble)| {
        trouble.is_harmless() && group.declares_capacity && !misjudged.contains(&group.name)
    });
    healthy.map(|(group, _)| group.name.as_str()).collect()
}

/// With more unready nodes, the settings may stop all scaling.
fn may_scale(stage: &Stage) -> bool {
    stage.look(|view| view.nodes().filter(|node| !node.is_ready()).count()) <= 3
}

/// For whoever replays a seed that the next check fails.
async fn log_reasons(seats: &[Seat<'_>], stage: &Stage) {
    for mut actuator in seats.iter().filter_map(Seat::actuator) {
        for (subject, reason) in explanations(&mut actuator, stage).await {
            tracing::info!("{}: {}", subject.name(), reason.message);
        }
    }
}

/// Waits until the cluster has been still, or has had its time, or a promise is broken.
async fn settle(checker: &Checker, stage: &Stage) {
    let (calm_since, mut changes) = (stage.clock.elapsed(), stage.changes());
    // First the last freeze ends, and the Lease finds its holder.
    sleep(QUIET / 2).await;
    while stage.clock.elapsed() < calm_since + TIME_TO_SETTLE && checker.violations().is_empty() {
        changes.mark_unchanged();
        if timeout(QUIET, changes.changed()).await.is_err() {
            return;
        }
    }
}

/// A machine whose removals kept failing rests for longer than it takes to call the cluster still.
/// Its unneeded time then starts again, and writes nothing either.
async fn longest_rest(seats: &[Seat<'_>], stage: &Stage) -> Option<Duration> {
    let mut reasons = Vec::new();
    for mut actuator in seats.iter().filter_map(Seat::actuator) {
        reasons.extend(explanations(&mut actuator, stage).await);
    }
    let resting = reasons.iter().filter(|(_, x)| {
        x.numbers.contains_key("failures") || x.code() == ReasonCode::WaitingUnneeded
    });
    let until = resting.filter_map(|(_, x)| x.until_unix_ms).max()?;
    u64::try_from(until - stage.clock.now().as_millisecond())
        .ok()
        .map(Duration::from_millis)
}

/// Gives the leader and its reasons, if all is well.
async fn verdict(
    checker: &Checker,
    seats: &[Seat<'_>],
    stage: &Stage,
) -> anyhow::Result<(Actuator, Vec<(Object, Reason)>)> {
    let kept = || match checker.violations().first() {
        Some(violation) => bail!("{violation}"),
        None => Ok(()),
    };
    kept()?;
    log_reasons(seats, stage).await;
    checker.require_rest(QUIET);
    kept()?;
    let mut leaders = Vec::new();
    for seat in seats {
        let mut actuator = seat.actuator().context("no process")?;
        let status = actuator.get_status(GetStatusRequest {}).await?.into_inner();
        leaders.extend(status.leading.then_some((actuator, status)));
    }
    let [(actuator, status)] = leaders.as_mut_slice() else {
        bail!("{} processes lead at rest", leaders.len());
    };
    ensure!(
        status.waiting_for.is_empty(),
        "at rest, the leader waits: {}",
        status.waiting_for
    );
    ensure!(
        status.operations.is_empty(),
        "at rest, operations are in flight: {:?}",
        status.operations
    );
    let reasons = explanations(actuator, stage).await;
    checker.require_reasons(|object| {
        reasons
            .iter()
            .any(|(subject, _)| subject.uid() == object.uid())
    });
    for (subject, reason) in &reasons {
        if let Some(pod) = reason.names.get("pod") {
            checker.require_a_right_to_hold(subject.name(), pod);
        }
        if greed::is_passed_over(subject, reason) {
            checker.note_passed_over(subject, &reason.message);
        }
    }
    kept()?;
    for (subject, reason) in &reasons {
        ensure!(
            !PASSING.contains(&reason.code()),
            "at rest, {} is stuck on {:?}: {}",
            subject.name(),
            reason.code(),
            reason.message
        );
    }
    Ok((actuator.clone(), reasons))
}

/// Whatever befell its writes, the stored history ends each operation, and has those of the calm.
async fn require_history(seats: &[Seat<'_>], calm_unix_ms: i64) -> anyhow::Result<()> {
    for seat in seats {
        let (mut actuator, mut past) = seat.actuator().zip(seat.history()).context("no process")?;
        let entries = past
            .get_history(GetHistoryRequest::default())
            .await?
            .into_inner()
            .entries;
        let open = entries.iter().find(|entry| entry.ended_unix_ms.is_none());
        ensure!(
            open.is_none(),
            "at rest, the history has no end for {open:?}"
        );
        let outcomes = actuator
            .get_status(GetStatusRequest {})
            .await?
            .into_inner()
            .outcomes;
        for (outcome, operation) in outcomes
            .iter()
            .filter_map(|x| Some((x, x.operation.as_ref()?)))
        {
            let is_kept =
                |x: &HistoryEntry| x.operation().id == operation.id && x.ending == outcome.ending;
            let is_due = operation.started_unix_ms > calm_unix_ms
                && operation.kind() != OperationKind::Fence;
            ensure!(
                !is_due || entries.iter().any(is_kept),
                "the history lacks {outcome:?}"
            );
        }
    }
    Ok(())
}
