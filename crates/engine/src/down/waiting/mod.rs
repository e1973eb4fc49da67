//! The replacements that wait for their nodes: room is kept for their pods. One is delayed while its
//! nodes are on their way or a request holds the room, and withdrawn if its pods do not fit in what came.

mod precedence;

use plimsoll_proto::rules::{Delivery, Ledger, MachineState, Veto, check_room, pods_to_move};
use plimsoll_proto::v1::{Operation, Reason, ReasonCode, ReplacementStage, ReplacementStatus};

use super::homes;
use crate::place::HostId;
use crate::round::Round;
use crate::scene::requests::{self, Gang, Stage};
use crate::scene::{Origin, Scene};
use crate::survey::{GroupView, Member, Survey};
use crate::undo::Undo;

/// Checks that the member is neither an old nor a new machine of a replacement.
pub(crate) fn veto(round: &Round, member: &Member) -> Result<(), Veto> {
    let machine = member.machine;
    let pursued = round.replacements.iter().filter(|x| x.is_pursued());
    for replacement in pursued.filter(|_| member.state == MachineState::Ready) {
        let mut purchases = replacement.purchases.iter();
        let (code, what) = if replacement.machines.contains(&machine.id) {
            (ReasonCode::Leaving, "it goes once its pods have room")
        } else if purchases
            .any(|x| x.group == machine.group && machine.created_unix_ms > x.after_unix_ms)
        {
            (
                ReasonCode::RoomReserved,
                "it was bought to replace other nodes",
            )
        } else {
            continue;
        };
        return Err(Reason::new(code, format!("{what}: {}", replacement.why)).into());
    }
    Ok(())
}

/// A purchase must be the group's only change, so that its nodes can be told from others.
/// `is_taken` tells whether other replacements leave no turn for it.
pub(super) fn check_purchase(
    view: &GroupView,
    operations: &[Operation],
    is_taken: bool,
) -> Result<(), Veto> {
    let alive = view.members.iter().filter(|x| !x.machine.deleting);
    let is_changing = alive.clone().count() as i64 != i64::from(view.group.replicas)
        || alive
            .clone()
            .any(|x| matches!(x.state, MachineState::Booting | MachineState::Starting))
        || operations.iter().any(|x| x.group == view.group.id);
    let why = match (is_taken, is_changing) {
        (true, _) => "another replacement is under way".into(),
        (_, false) => return Ok(()),
        _ => {
            // A rollout can stall, and its surge then stays until a person acts.
            check_returnable(view)?;
            format!("{} is changing its size", view.group.name)
        }
    };
    Err(Reason::new(ReasonCode::Parallelism, why)
        .with_remedy("It is judged again once that has ended.")
        .into())
}

/// A move that is given up returns what it bought, which takes a group that can shrink.
pub(super) fn check_returnable(view: &GroupView) -> Result<(), Veto> {
    let (name, cause) = (&view.group.name, &view.group.cannot_shrink);
    if cause.is_empty() {
        return Ok(());
    }
    let why = format!("nothing is bought from {name} now: {cause}");
    Err(Reason::new(ReasonCode::GroupCannotShrink, why)
        .with_name("group", &view.group.id)
        .with_remedy("It is judged again once the group can shrink.")
        .into())
}

pub(crate) fn is_waiting(replacement: &&ReplacementStatus) -> bool {
    replacement.stage() == ReplacementStage::Waiting
}

/// The names of the nodes that removals and replacements in flight are to empty.
pub(super) fn leaving_nodes<'a>(round: &Round<'a>) -> Vec<&'a str> {
    let machines = round.cluster.machines();
    let pursued = round.replacements.iter().filter(|x| x.is_pursued());
    let replaced = (pursued.flat_map(|x| &x.machines)).filter_map(|id| machines.get(id));
    let removed = round.operations.iter().map(|x| x.node.as_str());
    removed.chain(replaced.map(|x| x.node.as_str())).collect()
}

/// Whether a replacement is draining, or is about to.
pub(crate) fn is_one_due(round: &Round) -> bool {
    let mut pursued = round.replacements.iter().filter(|x| x.is_pursued());
    pursued.any(|x| {
        !is_waiting(&x) || is_delivered(round, x) && !round.answer.delayed.contains_key(&x.id)
    })
}

fn is_delivered(round: &Round, replacement: &ReplacementStatus) -> bool {
    replacement.delivery(round.cluster, round.operations, round.now) == Delivery::Ready
}

pub(crate) fn reserve<'r: 'a, 'a>(
    round: &mut Round<'r>,
    survey: &'a Survey<'a>,
    ledger: &mut Ledger<'a>,
    scene: &mut Scene<'a>,
) {
    let (cluster, now) = (round.cluster, round.now);
    precedence::put_demand_first(round, survey, ledger);
    for replacement in round.replacements.iter().filter(is_waiting) {
        let is_delivered = is_delivered(round, replacement);
        let mut gangs = match is_delivered {
            true => requests::open(round),
            false => Vec::new(),
        };
        // The same requests as hold back any drain. One that did not hold this move when it was planned
        // would otherwise stop it now, and again each time that it is planned.
        gangs.retain(|gang| gang.request.may_grow);
        let had_room = booked_room(&gangs, survey, scene);
        let mut nodes = Vec::new();
        for (view, hosts) in survey.groups.iter().zip(&scene.member_hosts) {
            for (member, host) in view.members.iter().zip(hosts) {
                if let Some(host) = host.filter(|_| {
                    !member.leaving && replacement.machines.contains(&member.machine.id)
                }) {
                    ledger.remove(member.machine);
                    homes::close(cluster, &mut scene.placement, host);
                    nodes.push(member.machine.node.as_str());
                }
            }
        }
        // A pod that may not be evicted is for the guard to judge.
        let Some(movers) = homes::movers(cluster, &scene.placement, &nodes, now) else {
            continue;
        };
        let is_bought = |host: &HostId| {
            matches!(scene.origins[*host], Origin::Arriving(group)
                if replacement.purchases.iter().any(|x| x.group == survey.groups[group].group.id))
        };
        let bought = Vec::from_iter(scene.open_hosts(false).into_iter().filter(is_bought));
        let hosts = (scene.open_hosts(true), bought);
        let settled = homes::settle(cluster, &mut scene.placement, &movers, hosts);
        if !is_delivered {
            continue;
        }
        // What a node lacks is learnt only once it has arrived, so it is not given back sooner.
        let pods = || movers.iter().filter_map(|x| cluster.shape(x.pod.shape));
        let new = replacement.bought(cluster, round.operations);
        let mut members = survey.groups.iter().flat_map(|view| &view.members);
        let lacks_room = match settled {
            Err(stuck) => Some(match scene.placement.cut_short(movers[stuck].kind) {
                Some(reason) => reason.message,
                None => format!("pod {} would find no room", movers[stuck].pod.id),
            }),
            // The drain waits for this check. Room that is not there now comes only as pods shut down.
            Ok(_)
                if round
                    .summaries
                    .values()
                    .any(|x| x.load.has_terminating_pods) =>
            {
                None
            }
            Ok(_) => (pods_to_move(cluster, &nodes, now).ok())
                .and_then(|pods| check_room(cluster, &nodes, &pods).err())
                .map(|veto| veto.message),
        };
        let awaited = members.find(|member| {
            member.expected.is_some()
                && new.iter().any(|x| x.id == member.machine.id)
                && (lacks_room.is_some() || member.is_unfinished_for(pods()))
        });
        let delay = match (awaited, lacks_room) {
            (Some(member), _) => Some(format!("node {} is still starting", member.machine.node)),
            (None, Some(why)) => {
                round.answer.withdrawn.insert(replacement.id.clone(), why);
                None
            }
            (None, None) => {
                let has_room = booked_room(&gangs, survey, scene);
                let robbed = (0..had_room.len()).find(|x| has_room[*x] < had_room[*x]);
                robbed
                    .map(|x| format!("ProvisioningRequest {} holds the room", gangs[x].request.id))
            }
        };
        if let Some(why) = delay {
            let message = format!(
                "it goes once its pods have room, but {why}: {}",
                replacement.why
            );
            let old = nodes.iter().filter_map(|name| cluster.nodes().get(*name));
            let reasons = old.map(|x| (&x.name, Reason::new(ReasonCode::Leaving, &message)));
            round.answer.overrule_nodes(reasons.collect());
            round.answer.delayed.insert(replacement.id.clone(), why);
        }
    }
}

/// For each request that holds room: how many of its pods have that on nodes that have arrived.
fn booked_room<'a>(gangs: &[Gang<'a>], survey: &Survey, scene: &mut Scene<'a>) -> Vec<usize> {
    let holders = &gangs[..gangs.partition_point(|gang| gang.stage <= Stage::Holding)];
    if holders.is_empty() {
        return Vec::new();
    }
    scene.trial(|scene| {
        let existing = scene.fullest_first(survey);
        let room = |gang: &Gang<'a>| {
            let demands = gang.book(scene, &existing).demands;
            let homes = demands.iter().flat_map(|demand| &demand.homes);
            homes
                .filter(|x| scene.origins[**x] == Origin::Existing)
                .count()
        };
        holders.iter().map(room).collect()
    })
}
