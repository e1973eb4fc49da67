//! What must hold once a seed's faults have stopped: pods are served, the cluster comes to rest with
//! every promise kept, and the history is whole.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use plimsoll::whatif::simulate::explanations;
use plimsoll_proto::OperationKind;
use plimsoll_proto::v1::{
    ExplainRequest, GetHistoryRequest, GetStatusRequest, HistoryEntry, Reason, ReasonCode,
    SubjectKind,
};
use plimsoll_sim::{Checker, Object, Stage};
use tokio::time::{sleep, timeout};

use crate::{
    greed, neighbours,
    seat::{Actuator, Seat},
    world::World,
};

/// Longer than any delay in the settings, and than any request is late.
pub const QUIET: Duration = Duration::from_secs(75);
pub const TIME_TO_SETTLE: Duration = Duration::from_secs(900);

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

/// The groups' own troubles go on for a while. Pods must not wait for them to end.
/// Tells whether that was judged.
pub async fn besiege(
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
pub fn healthy_groups<'a>(world: &'a World, misjudged: &[String]) -> Vec<&'a str> {
    let groups = world.groups.iter().zip(&world.troubles);
    let healthy = groups.filter(|(group, trouble)| {
        trouble.is_harmless() && group.declares_capacity && !misjudged.contains(&group.name)
    });
    healthy.map(|(group, _)| group.name.as_str()).collect()
}

/// Whether a group that declares nothing has Machines and no node. Those may count toward any limit and quota.
pub fn may_fill_a_limit(world: &World, stage: &Stage) -> bool {
    let mut undeclared = world.groups.iter().filter(|x| !x.declares_capacity);
    world.has_maximum
        && stage.look(|view| {
            undeclared.any(|group| {
                let members = view.members(&group.name);
                !members.is_empty() && members.iter().all(|x| view.node_of(x).is_none())
            })
        })
}

/// With more unready nodes, the settings may stop all scaling.
pub fn may_scale(stage: &Stage) -> bool {
    stage.look(|view| view.nodes().filter(|node| !node.is_ready()).count()) <= 3
}

/// For whoever replays a seed that the next check fails.
async fn log_reasons(seats: &[Seat<'_>], stage: &Stage) {
    for mut actuator in seats.iter().filter_map(Seat::actuator) {
        for (subject, reason) in explanations(&mut actuator, stage).await {
            tracing::info!("{}: {}", subject.name(), reason.message);
        }
        let question = ExplainRequest {
            kind: SubjectKind::Buffer.into(),
            subject: "default/spare".into(),
            ..Default::default()
        };
        for reason in actuator
            .explain(question)
            .await
            .into_iter()
            .flat_map(|x| x.into_inner().reasons)
        {
            tracing::info!("the buffer: {}", reason.message);
        }
    }
}

pub async fn come_to_rest(checker: &Checker, seats: &[Seat<'_>], stage: &Stage) {
    settle(checker, stage).await;
    // A retry may meet a Failed machine that the troubles left, and rest once more.
    for _ in 0..MOST_RETRIES {
        let Some(rest) = longest_rest(seats, stage).await else {
            break;
        };
        sleep(rest).await;
        settle(checker, stage).await;
    }
}

/// Waits until the cluster has been still, or has had its time, or a promise is broken.
async fn settle(checker: &Checker, stage: &Stage) {
    let (calm_since, mut changes) = (stage.clock.elapsed(), stage.changes());
    // First the last freeze ends, and the Lease finds its holder.
    sleep(QUIET / 2).await;
    while stage.clock.elapsed() < calm_since + TIME_TO_SETTLE && checker.violations().is_empty() {
        changes.mark_unchanged();
        let is_unchanged = timeout(QUIET, changes.changed()).await.is_err();
        // The stage sees a write only when its controllers do, which may be seconds later.
        let is_old = |at: Duration| stage.clock.elapsed() - at >= QUIET;
        if is_unchanged && checker.last_write().is_none_or(is_old) && !checker.is_replacing() {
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

fn kept(checker: &Checker) -> anyhow::Result<()> {
    match checker.violations().first() {
        Some(violation) => bail!("{violation}"),
        None => Ok(()),
    }
}

/// No pod or request waits for the place of a node that only a buffer keeps.
pub fn require_precedence(
    checker: &Checker,
    stage: &Stage,
    reasons: &[(Object, Reason)],
    healthy: &[&str],
) -> anyhow::Result<()> {
    let for_buffers = reasons.iter().filter(|(_, reason)| {
        reason.code() == ReasonCode::RoomReserved && reason.message.contains("CapacityBuffer")
    });
    if may_scale(stage) {
        checker.require_buffers_to_yield(&Vec::from_iter(for_buffers.map(|x| x.0.name())), healthy);
    }
    kept(checker)
}

/// Gives the leader and its reasons, if all is well.
pub async fn verdict(
    checker: &Checker,
    seats: &[Seat<'_>],
    stage: &Stage,
) -> anyhow::Result<(Actuator, Vec<(Object, Reason)>)> {
    log_reasons(seats, stage).await;
    kept(checker)?;
    checker.require_rest(QUIET);
    kept(checker)?;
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
    kept(checker)?;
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
pub async fn require_history(seats: &[Seat<'_>], calm_unix_ms: i64) -> anyhow::Result<()> {
    if check_history(seats, calm_unix_ms).await.is_ok() {
        return Ok(());
    }
    sleep(HISTORY_MENDED).await;
    check_history(seats, calm_unix_ms).await
}

async fn check_history(seats: &[Seat<'_>], calm_unix_ms: i64) -> anyhow::Result<()> {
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
