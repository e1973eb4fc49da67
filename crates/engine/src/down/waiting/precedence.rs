//! Under a limit or a quota, pods, requests and buffers all come before a replacement's purchase.
//!
//! Scale-up is played on paper as it will be once the machines that are going have gone. What it
//! buys then is set aside, so that no new replacement takes it. If it would serve more without the
//! purchases in flight, those are given back, unless a request has booked room on them.

use plimsoll_proto::PodRow;
use plimsoll_proto::rules::Ledger;
use plimsoll_proto::v1::{Group, Machine, PodState, ReplacementStage};

use super::booked_room;
use crate::buy::{self, Market};
use crate::place::{Placing, Presence};
use crate::round::{Answer, Round};
use crate::scene::requests::{self, Gang, Stage};
use crate::scene::{Demand, Packer, Scene, buffers, standing};
use crate::survey::{Member, Survey};
use crate::undo::Undo;

/// In their order.
const CLAIMANTS: [&str; 3] = ["a pending pod", "a ProvisioningRequest", "a CapacityBuffer"];

/// What a scale-up on paper comes to.
struct Play {
    /// By the places in [`CLAIMANTS`]: how many get their room.
    served: [usize; 3],
    /// The pods for which requests keep room on nodes that have arrived.
    booked: usize,
    /// By group.
    bought: Vec<i32>,
}

pub(super) fn put_demand_first<'r: 'a, 'a>(
    round: &mut Round<'r>,
    survey: &'a Survey<'a>,
    ledger: &mut Ledger<'a>,
) {
    let cluster = round.cluster;
    let may_replace =
        cluster.allows_replacements() || round.replacements.iter().any(|x| x.is_in_flight());
    let has_demand = waiting_pods(round).next().is_some()
        || !cluster.requests().is_empty()
        || !cluster.buffers().is_empty();
    if !may_replace || !has_demand || survey.unhealthy.is_some() {
        return;
    }
    let is_empty = |member: &Member| !member.summary.runs_workload;
    let (mut holders, mut held) = (Vec::new(), Vec::new());
    for replacement in round.replacements {
        if replacement.is_in_flight() && replacement.stage() != ReplacementStage::Removing {
            let mut machines = replacement.bought(cluster, round.operations);
            machines.retain(|machine| {
                let mut members = survey.groups.iter().flat_map(|view| &view.members);
                members.any(|x| x.machine.id == machine.id && is_empty(x) && !x.leaving)
                    && ledger.check_removal_in_time(machine).is_ok()
            });
            holders.extend((!machines.is_empty()).then_some(replacement));
            held.extend(machines);
        }
    }
    let mut soon = ledger.clone();
    for view in &survey.groups {
        let going = view.members.iter().filter(|x| x.leaving && is_empty(x));
        soon.set_aside(view.group, -(going.count() as i32));
    }
    let mut freed = soon.clone();
    for group in held.iter().filter_map(|machine| cluster.group_of(machine)) {
        freed.set_aside(group, -1);
    }
    let gains = |group: &Group| freed.headroom(group).nodes > ledger.headroom(group).nodes;
    if !cluster.groups().values().any(gains) {
        return;
    }

    let mut gangs = requests::open(round);
    gangs.retain(|gang| gang.stage != Stage::Failed);
    let Some(mut best) = play(round, survey, &gangs, soon, &[]) else {
        return;
    };
    if !held.is_empty()
        && let Some(without) = play(round, survey, &gangs, freed, &held)
        && without.served > best.served
        && without.booked >= best.booked
    {
        let first = (0..CLAIMANTS.len()).find(|x| without.served[*x] > best.served[*x]);
        let who = CLAIMANTS[first.unwrap_or(0)];
        let why = format!("{who} needs the room that its purchase takes under a limit");
        for replacement in holders {
            round.note_giving_way(replacement, &why);
            (round.answer.outranked).insert(replacement.id.clone(), why.clone());
        }
        best = without;
    }
    for (view, nodes) in survey.groups.iter().zip(best.bought) {
        ledger.set_aside(view.group, nodes);
    }
}

fn waiting_pods<'a>(round: &Round<'a>) -> impl Iterator<Item = &'a PodRow> + use<'a> {
    let cluster = round.cluster;
    cluster.unbound_pods().filter(move |pod| {
        standing(cluster, pod) == PodState::Unschedulable && pod.gone_by_unix_ms().is_none()
    })
}

/// `None` if it reaches the work limit.
fn play<'a>(
    round: &Round<'a>,
    survey: &'a Survey<'a>,
    gangs: &[Gang<'a>],
    ledger: Ledger<'a>,
    without: &[&Machine],
) -> Option<Play> {
    let mut scene = Scene::new(round, survey, Placing::Pending);
    for (view, hosts) in survey.groups.iter().zip(&scene.member_hosts) {
        for (member, host) in view.members.iter().zip(hosts) {
            if let Some(host) = host.filter(|_| without.iter().any(|x| x.id == member.machine.id)) {
                scene.placement.set_presence(host, Presence::Gone);
            }
        }
    }
    let booked = booked_room(gangs, survey, &mut scene).iter().sum();
    let mut market = Market::new(round, survey, ledger.clone());
    let sizes = Vec::from_iter((0..survey.groups.len()).map(|x| market.size(x)));
    market.grow_to_minimums(&mut scene, &mut Answer::new(round.now));

    let pods = waiting_pods(round).filter(|pod| scene.needs_room(pod));
    let mut packer = Packer::new(Demand::of_pods(&scene.placement, pods));
    let (existing, promised) = (scene.open_hosts(true), scene.open_hosts(false));
    packer.fill_all(&mut scene.placement, &existing);
    packer.fill_promised(&mut scene.placement, &promised);
    buy_the_rest(&mut market, &mut scene, &mut packer);
    let mut served = [packer.placed.len(), 0, 0];

    for gang in gangs {
        let found = (&mut market, &mut scene).attempt(|(market, scene)| {
            let mut packer = gang.book(scene, &existing);
            if gang.request.may_grow {
                buy_the_rest(market, scene, &mut packer);
            }
            packer.is_done().then_some(()).ok_or(())
        });
        served[1] += usize::from(found.is_ok());
    }
    // Buffers buy nothing under a limit for which others wait.
    if round.memory.starving_limits.is_empty() {
        let mut packer = buffers::reserve(round, survey, &ledger, &mut scene);
        let promised = scene.open_hosts(false);
        packer.fill_promised(&mut scene.placement, &promised);
        buy_the_rest(&mut market, &mut scene, &mut packer);
        served[2] = packer.placed.len();
    }
    let bought = sizes
        .iter()
        .enumerate()
        .map(|(x, size)| market.size(x) - size);
    (!scene.placement.work.is_exhausted()).then(|| Play {
        served,
        booked,
        bought: bought.collect(),
    })
}

fn buy_the_rest<'a>(market: &mut Market, scene: &mut Scene<'a>, packer: &mut Packer<'a>) {
    if !packer.is_done() {
        let suits = market.suitability(scene, &mut packer.demands);
        buy::for_leftovers(market, scene, packer, &suits);
    }
}
