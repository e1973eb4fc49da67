//! Scale-down: which machines could go, which of those are unneeded together, and which go now.

mod booked;
mod candidate;
pub(crate) mod cheaper;
pub(crate) mod homes;
mod methods;
mod preferences;
mod relocate;
mod renewal;
mod rooms;
mod screen;
mod select;
mod short_jobs;
mod steering;
mod suitable;
mod timers;
pub(crate) mod usage;
mod waiting;

use std::collections::BTreeMap;

use plimsoll_proto::rules::{Commitments, Ledger, Pace, next_stuck_at};
use plimsoll_proto::v1::{
    Decision, Node, PodState, Reason, ReasonCode, Removal, Situation, SubjectKind,
};
use plimsoll_proto::words::short_name;
use plimsoll_proto::{Cluster, PodRow};
use rustc_hash::FxHashSet;

use crate::digest::digest;
use crate::model::{Model, summarize};
use crate::place::{HostId, Placing};
use crate::round::{Answer, Round};
use crate::scene::{Demand, Packer, Scene, is_reopening, requests, standing};
use crate::survey::{GroupView, Member, Survey, no_template};
use crate::work::WORK_LIMIT;
use candidate::{Candidate, timer_key};
use cheaper::Consolidation;
use rooms::Rooms;
use select::{Inputs, Standing};

/// Which machines go, and why each node stays. The situation's own snapshot and delta are not read.
pub fn scale_down(cluster: &Cluster, situation: &Situation) -> Decision {
    scale_down_within(cluster, situation, WORK_LIMIT)
}

/// [`scale_down`], with another limit on its steps.
pub fn scale_down_within(cluster: &Cluster, situation: &Situation, work_limit: u64) -> Decision {
    Round::run(cluster, &summarize(cluster), situation, work_limit, decide)
}

impl Model {
    /// As [`scale_down`], without the work that the model has done already.
    pub fn scale_down(&self, situation: &Situation) -> Decision {
        Round::run(
            self.cluster(),
            self.summaries(),
            situation,
            WORK_LIMIT,
            decide,
        )
    }
}

fn decide(round: &mut Round) {
    let (survey, ledger) = Survey::take(round);
    explain_bystanders(round, &survey);
    cheaper::watch_demand(round);
    let pace = Pace::new(round.cluster, round.disruptions, round.now);
    plan(round, &survey, ledger.clone(), &pace);
    steering::choose(round, &survey, ledger, &pace);
}

/// Plans removals and replacements.
fn plan<'r: 'a, 'a>(
    round: &mut Round<'r>,
    survey: &'a Survey<'a>,
    mut ledger: Ledger<'a>,
    pace: &Pace<'a>,
) {
    let last_search = round.memory.last_search.take();
    let mut candidates = screen::candidates(round, survey, &ledger);
    shelve_timers(round, survey);
    let mut due = renewal::find(round, survey);
    if candidates.is_empty()
        && due.is_empty()
        && !round.replacements.iter().any(|x| x.is_in_flight())
    {
        return;
    }
    candidates.sort_by_cached_key(Candidate::order);

    let mut scene = Scene::new(round, survey, Placing::Evicted);
    let host_of = |x: &Candidate| scene.member_hosts[x.group][x.index];
    let hosts: Vec<Option<HostId>> = candidates.iter().map(host_of).collect();
    let (stayers, last_resorts) = destinations(&scene, &hosts);
    let timed = (hosts.iter().zip(&candidates)).filter_map(|(host, x)| x.since.and(*host));
    let existing = [stayers.as_slice(), &last_resorts].concat();
    reserve_room(round, &mut scene, &existing, &timed.collect());
    waiting::reserve(round, survey, &mut ledger, &mut scene);
    let booked = requests::reserve(round, survey, &mut scene);
    let rooms = Rooms::keep(round, survey, &ledger, &mut scene);
    let leaving = waiting::leaving_nodes(round);
    let commitments = Commitments::new(ledger, round.with_work(pace), round.operations, round.now);
    let inputs = Inputs {
        leaving: &leaving,
        cluster: round.cluster,
        commitments: &commitments,
        candidates: &candidates,
        hosts: &hosts,
        stayers: &stayers,
        last_resorts: &last_resorts,
    };
    let mut standings = inputs.chooser(&mut scene.placement).find_unneeded();

    let kept = (hosts.iter().zip(&standings)).filter(|(_, x)| matches!(x, Standing::Stays(_)));
    let staying = Vec::from_iter(kept.filter_map(|(host, _)| *host).chain(stayers.clone()));
    let holds = booked::Holds::find(&mut scene.placement, &booked, &staying, &candidates);
    let delays = timers::Delays::new(round, holds);
    let waits_long =
        |x: &Candidate| pace.check(&[x.member.machine]).is_err() || delays.booked.on(x).is_some();
    let behind_a_rival: FxHashSet<usize> = (candidates.iter())
        .filter(|x| x.is_rival() && waits_long(x))
        .map(|x| x.group)
        .collect();
    for (candidate, standing) in candidates.iter().zip(&mut standings) {
        if !matches!(standing, Standing::Goes(_)) {
            continue;
        }
        if let Some(time) = next_stuck_at(round.cluster, &candidate.pods, round.now) {
            round.answer.wake_at(time);
        }
        if !candidate.skips_timers() {
            round
                .memory
                .unneeded_since
                .insert(candidate.key, candidate.since.unwrap_or(round.now));
            // A node that may wait for hours gets no soft taint.
            let is_next = !waits_long(candidate) && !behind_a_rival.contains(&candidate.group);
            let node = candidate.member.node.filter(|_| is_next);
            (round.answer.unneeded_nodes).extend(node.map(|node| node.name.clone()));
        }
        if let Some(veto) = pace
            .check(&[candidate.member.machine])
            .err()
            .or_else(|| short_jobs::hold(round, candidate))
            .or_else(|| {
                delays
                    .hold(round, candidate, candidate.idle_since())
                    .map(Into::into)
            })
        {
            *standing = Standing::Waits(veto);
        }
    }
    if round.cluster.scale_down_policy().consolidate {
        let mut consolidation = Consolidation {
            survey,
            commitments: &commitments,
            pace,
            scene: &mut scene,
            rooms: &rooms,
            candidates: &candidates,
            hosts: &hosts,
            standings: &mut standings,
            held: BTreeMap::new(),
        };
        consolidation.run(round, &delays, last_search);
    }
    // What has been found unneeded must not be starved by what was not reached.
    scene.placement.work.share_out(round.work_limit);
    inputs
        .chooser(&mut scene.placement)
        .choose_removals(&mut standings);
    for (candidate, standing) in candidates.iter().zip(standings) {
        if !matches!(standing, Standing::Stays(_)) {
            let is_removed = matches!(standing, Standing::Goes(_));
            due.leave_to_scale_down(round, candidate.member, is_removed);
        }
        conclude(&mut round.answer, round.cluster, candidate, standing);
    }
    renewal::replace(round, survey, &commitments, &mut scene, due);
}

/// Timers are set anew in each decision. Those of closed and vetoed nodes are shelved, so that a node
/// does not wait all over again if a leader stops in mid-removal, or the veto ends.
fn shelve_timers(round: &mut Round, survey: &Survey) {
    let mut earlier = std::mem::take(&mut round.memory.unneeded_since);
    earlier.append(&mut round.memory.shelved_timers);
    for view in &survey.groups {
        let is_held = |x: &Node| is_reopening(view, x) || round.veto_on_node(&x.name).is_some();
        let is_closed =
            |x: &&Member| !x.machine.deleting && (x.leaving || x.node.is_some_and(is_held));
        let keys = view.members.iter().filter(is_closed).map(timer_key);
        let timers = keys.filter_map(|key| Some((key, *earlier.get(&key)?)));
        let timers = Vec::from_iter(timers);
        round.memory.shelved_timers.extend(timers);
    }
}

/// The hosts that stay, then the candidates, those least likely to go first.
fn destinations(scene: &Scene, candidates: &[Option<HostId>]) -> (Vec<HostId>, Vec<HostId>) {
    let mut is_destination = vec![false; scene.origins.len()];
    let mut stayers = scene.open_hosts(true);
    for &host in &stayers {
        is_destination[host] = true;
    }
    let mut last_resorts: Vec<HostId> = candidates.iter().rev().flatten().copied().collect();
    last_resorts.retain(|host| std::mem::take(&mut is_destination[*host]));
    stayers.retain(|host| is_destination[*host]);
    // In name order the zones would come one after another, and a spread pod would try them all.
    let mut shuffled = Vec::from_iter(
        stayers
            .into_iter()
            .map(|host| (digest(&scene.placement.site(host).node.name), host)),
    );
    shuffled.sort_unstable();
    (
        shuffled.into_iter().map(|(_, host)| host).collect(),
        last_resorts,
    )
}

/// Places the pods that have no node, or are losing it, before any node is counted as unneeded.
///
/// Hosts whose timers run get only what the others cannot take in the end. Otherwise a spread pod
/// that an earlier host takes at the second try would go to a node just because its timer has begun.
fn reserve_room<'a>(
    round: &Round<'a>,
    scene: &mut Scene<'a>,
    existing: &[HostId],
    timed: &FxHashSet<HostId>,
) {
    let is_waiting = |pod: &&PodRow| {
        matches!(
            standing(round.cluster, pod),
            PodState::Queued | PodState::Unschedulable
        ) && pod.gone_by_unix_ms().is_none()
            && scene.needs_room(pod)
    };
    let waiting = round.cluster.unbound_pods().filter(is_waiting);
    let pods = scene
        .displaced
        .iter()
        .chain(&scene.reclaimed)
        .copied()
        .chain(waiting);
    let mut packer = Packer::new(Demand::of_pods(&scene.placement, pods));
    let arriving = scene.open_hosts(false);
    let (timed, others): (Vec<HostId>, _) =
        existing.iter().copied().partition(|x| timed.contains(x));
    for hosts in [others, timed, arriving] {
        packer.fill_all(&mut scene.placement, &hosts);
    }
}

fn conclude(answer: &mut Answer, cluster: &Cluster, candidate: &Candidate, standing: Standing) {
    let reason = match standing {
        Standing::Stays(reason) | Standing::Waits(reason) => *reason,
        Standing::Goes(cause) => {
            let why = candidate.why(cluster, cause);
            let reason = Reason::new(ReasonCode::Leaving, format!("it is being removed: {why}"));
            answer.plan.removals.push(Removal {
                machine: candidate.member.machine.id.clone(),
                cause: cause.into(),
                why,
            });
            reason
        }
    };
    explain_member(answer, candidate.view, candidate.member, reason);
}

/// A machine without a node is no subject, so its reason is given to its group.
fn explain_member(answer: &mut Answer, view: &GroupView, member: &Member, mut reason: Reason) {
    if let Some(node) = member.node {
        return answer.explain(SubjectKind::Node, [&node.name], reason);
    }
    let machine = member.machine;
    let state = if machine.failed {
        "has failed"
    } else {
        "has no node"
    };
    reason.message = format!(
        "machine {} {state}, and {}",
        short_name(&machine.id),
        reason.message
    );
    reason
        .names
        .entry("machine".into())
        .or_insert_with(|| machine.id.clone());
    answer.explain_group(view.group, reason);
}

/// The reasons that concern the cluster, whole groups, and the nodes outside them.
fn explain_bystanders(round: &mut Round, survey: &Survey) {
    let answer = &mut round.answer;
    if let Some(reason) = &survey.unhealthy {
        answer.explain_cluster(reason.clone());
    }
    let ungrouped = survey.ungrouped.iter().map(|(node, _)| &node.name);
    let reason = Reason::new(ReasonCode::NotAutoscaled, "it belongs to no group");
    answer.explain(SubjectKind::Node, ungrouped, reason);
    for view in survey
        .groups
        .iter()
        .filter(|view| view.group.bounds.is_some())
    {
        if let Some(reason) = &view.unhealthy {
            answer.explain_group(view.group, reason.clone());
        }
        if let Some(doubt) = &view.doubt {
            answer.explain_group(view.group, doubt.reason.clone());
        }
        if view.template.is_none() {
            answer.explain_group(view.group, no_template(view.group));
        }
    }
}
