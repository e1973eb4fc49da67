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

use anyhow::Context;
use futures::{StreamExt, future::OptionFuture, stream::FuturesUnordered};
use plimsoll::serve::assembly::StandIn;
use plimsoll_sim::{
    Clock, Dice, Faults, Kind, Outcome, Role, Server, Stage, View, manifest::NAMESPACE,
};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    batch, care, cures, disks, greed,
    history::History,
    neighbours,
    operator::Operator,
    people, rush,
    seat::Seat,
    states::{Lookout, State},
    upkeep,
    verdict::{
        QUIET, TIME_TO_SETTLE, besiege, come_to_rest, healthy_groups, may_fill_a_limit, may_scale,
        require_history, require_precedence, verdict,
    },
    wishes,
    world::World,
};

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
        let result = play(Dice::new(seed), clock, record.then(|| history.clone())).await;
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
    let kinds = (world.pool_kinds().into_iter())
        .chain(resources)
        .chain(wishes::KINDS)
        .chain(batch::kinds(&world));
    let (flavor, stand_in) = (world.flavor, StandIn::new(world.flavor, clock, kinds));
    let server = &stand_in.server;
    if let Some(history) = history {
        history.add(&world.to_string());
        server.observe(move |write, _| history.add_write(write));
    }
    let stage = set_scene(&mut dice, &world, &stand_in).await?;
    let autoscaler = stand_in.autoscaler(&world.flags, NAMESPACE)?;
    let shapes = world
        .groups
        .iter()
        .map(|x| (x.name.clone(), x.shape.clone()));
    let checker = stand_in.checker(autoscaler.rules(shapes.collect()));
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
        Arc::new(Mutex::new(
            (dice.chance(20) && !world.is_fair).then(|| dice.fork()),
        )),
    );
    if world.is_fair {
        calm.cancel();
        checker.note_calm();
    }
    let has_old_engine = Arc::new(AtomicBool::new(dice.chance(8) && !world.is_fair));
    let seat = |name: &&'static str| Seat {
        name,
        server,
        autoscaler: &autoscaler,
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
    let (operators_dice, length) = (
        (dice.chance(30) && !world.is_fair).then(|| dice.fork()),
        dice.time(60..=180),
    );
    let [queues_dice, owners_dice, admins_dice] = [1, 2, 3].map(|x| dice.aside(x));
    let [disks_dice, partitions_dice, limits_dice, rush_dice] = [4, 5, 6, 7].map(|x| dice.aside(x));
    let [greeds_dice, upkeeps_dice, mut cures_dice] = [9, 13, 21].map(|x| dice.aside(x));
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
        let mishaps = async {
            if world.is_fair {
                return std::future::pending().await;
            }
            tokio::select! {
                biased;
                never = upgrade => never,
                never = people::upgrade_in_mid_removal(admins_dice, &stage) => never,
                never = people::delete_limits(limits_dice, &world, &stage) => never,
                never = rush::at_an_awkward_moment(rush_dice, &world, &stage) => never,
                never = greed::act(greeds_dice, &world, &stage) => never,
                never = upkeep::act(upkeeps_dice, &world, &seats, &stage) => never,
                never = disks::cut_off(partitions_dice, &stage) => never,
                Some(never) = OptionFuture::from(operators_dice.map(|dice| operator.act(dice))) => never,
            }
        };
        tokio::select! {
            biased;
            () = sleep(length) => {}
            () = storm(&mut dice, &world, server, &stage) => {}
            never = batch::queue(queues_dice, &world, &stage) => match never {},
            never = wishes::overrule_surges(owners_dice, &world, &stage) => match never {},
            never = disks::store_data(disks_dice, &stage) => match never {},
            never = mishaps => match never {},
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
        if !world.is_fair {
            // The last request that was held up lands, and the last Machine that cannot join is found out.
            sleep(QUIET).await;
            checker.note_calm();
        }
        come_to_rest(&checker, &seats, &stage).await;
        if world.has_a_greedy_tenant && may_scale(&stage) && !may_fill_a_limit(&world, &stage) {
            checker.require_buffers_served(&healthy);
        }
        let (leader, reasons) = verdict(&checker, &seats, &stage).await?;
        require_precedence(&checker, &stage, &reasons, &healthy)?;
        require_history(&seats, calm_unix_ms).await?;
        let mut reached = lookout.lock().unwrap().reached.clone();
        if reached.contains(&State::ReplacementDrainsAfterAPurchase) {
            let is_slow =
                world.is_fair && world.groups.iter().all(|x| x.shape.startup_taint.is_some());
            reached.extend(is_slow.then_some(State::ReplacementWaitedForASlowNode));
            reached.extend(
                world
                    .has_everything
                    .then_some(State::ReplacementBesideEveryFeature),
            );
        }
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
            .require_outcomes(leader.clone(), !reached.contains(&State::JournalDamaged))
            .await?;
        if cures_dice.chance(50)
            && cures::try_one(cures_dice, (&world, &stage), leader, &reasons).await?
        {
            reached.insert(State::CureWasTried);
        }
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

async fn set_scene(dice: &mut Dice, world: &World, stand_in: &StandIn) -> anyhow::Result<Stage> {
    let server = &stand_in.server;
    let cloud = server.link("cloud", Role::Controller, dice.seed());
    let mut stage = stand_in.stage(&cloud, &world.pool_kinds()).await?;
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
    let [meddling, breakage, damage] =
        [40, 25, 15].map(|percent| dice.pick(&[0, percent]) * u32::from(!world.is_fair));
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
