//! `maxNodeAge`: the oldest node that may go is replaced by a new one of its group, buying first.
//! It is no removal method, since it also works in a group that is at its minimum.

use plimsoll_proto::rules::{
    Commitments, MachineState, Pace, Veto, When, machine_veto, pods_to_evict, rival_veto,
};
use plimsoll_proto::v1::{Machine, Node, Reason, ReasonCode, Replacement, Resize, ScalingPolicy};
use plimsoll_proto::words::duration;
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidate::is_rival;
use super::methods::check_scale_down;
use super::{homes, timers, waiting};
use crate::buy::Market;
use crate::digest::digest;
use crate::memory::load_of;
use crate::round::{Round, is_renewal};
use crate::scene::{Origin, Scene, is_reopening};
use crate::survey::Survey;
use crate::undo::Undo;
use crate::work::stopped_early;

pub(super) struct Overdue<'a> {
    /// Its group's place in the survey, and its own in the group.
    pub group: usize,
    pub index: usize,
    machine: &'a Machine,
    node: &'a Node,
    max_age_ms: i64,
    policy: &'a ScalingPolicy,
}

/// The ready nodes that are past their age and are not being replaced, oldest first.
pub(super) fn find<'a>(
    round: &mut Round,
    survey: &Survey<'a>,
    pace: &Pace<'a>,
) -> Vec<Overdue<'a>> {
    let mut overdue = Vec::new();
    for (group, view) in survey.groups.iter().enumerate() {
        let Some((max_age_ms, policy)) = pace.max_age(&view.group.id) else {
            continue;
        };
        for (index, member) in view.members.iter().enumerate() {
            let (machine, due) = (
                member.machine,
                member.machine.created_unix_ms.saturating_add(max_age_ms),
            );
            round.answer.wake_at(due);
            if let Some(node) = member.node.filter(|node| !is_reopening(view, node))
                && due <= round.now
                && member.state == MachineState::Ready
                && !(member.leaving || machine.uid.is_empty())
                && waiting::veto(round, member).is_ok()
                && round.veto_on_node(&node.name).is_none()
            {
                overdue.push(Overdue {
                    group,
                    index,
                    machine,
                    node,
                    max_age_ms,
                    policy,
                });
            }
        }
    }
    overdue.sort_by_key(|x| x.machine.created_unix_ms);
    overdue
}

/// Asks for at most one replacement, and tells why each of the other nodes stays.
pub(super) fn replace<'r: 'a, 'a>(
    round: &mut Round<'r>,
    survey: &'a Survey<'a>,
    commitments: &Commitments<'a>,
    scene: &mut Scene<'a>,
    overdue: Vec<Overdue<'a>>,
) {
    let under_way = (round.replacements.iter()).filter(|x| x.is_pursued() && is_renewal(x));
    let machines = under_way.flat_map(|x| &x.machines);
    let renewed = machines.filter_map(|id| round.cluster.machines().get(id));
    let renewed = Vec::from_iter(renewed.map(|x| &x.node));
    steer_pods_off(round, &renewed);
    if overdue.is_empty() {
        return;
    }
    let mut expiry = ExpiryCheck {
        survey,
        market: Market::new(round, survey, commitments.ledger.clone()),
        commitments: commitments.after_drains(),
        rivals: FxHashMap::default(),
    };
    let (mut reasons, mut next) = (Vec::new(), Vec::new());
    for old in overdue {
        let (age, policy) = (duration(old.max_age_ms), &old.policy.id);
        let words = format!("is past the age of {age} that ScalingPolicy {policy} allows");
        let key = digest(&old.machine.id).wrapping_add(load_of(round.cluster, &old.node.name).0);
        let may_go = expiry.check_node(round, &old, key);
        // A renewal uses up the room, budgets and rate of those that follow it, but only for a while.
        let follows = || {
            !renewed.is_empty()
                && machine_veto(round.cluster, old.machine, Some(old.node), round.now).is_ok()
        };
        let is_next = may_go.is_ok() || follows();
        let verdict = may_go
            .and_then(|()| expiry.check_turn(round, &old))
            .and_then(|()| check_room(round, scene, &old));
        let is_stuck = |veto: &Veto| veto.code() == ReasonCode::NoRoomElsewhere;
        if is_next && !verdict.as_ref().is_err_and(is_stuck) {
            next.push(&old.node.name);
        }
        let reason = match verdict {
            Err(veto) => Reason {
                message: format!("it {words}, but {}", veto.message),
                ..*veto
            },
            Ok(()) => {
                let (from, why) = (
                    expiry.market.size(old.group),
                    format!("node {} {words}", old.node.name),
                );
                round.answer.plan.replacements.push(Replacement {
                    machines: vec![old.machine.id.clone()],
                    purchases: vec![Resize {
                        group: old.machine.group.clone(),
                        from,
                        to: from.saturating_add(1),
                        why: why.clone(),
                        pods: Vec::new(),
                    }],
                    why,
                    hourly_saving_micros: 0,
                    key,
                });
                Reason::new(
                    ReasonCode::Leaving,
                    format!("it {words}, and is to be replaced"),
                )
            }
        };
        reasons.push((
            &old.node.name,
            reason.with_number("max_node_age_ms", old.max_age_ms),
        ));
    }
    round.answer.overrule_nodes(reasons);
    steer_pods_off(round, &next);
}

/// Gives the nodes the soft taint. Otherwise the pods of one renewal would land on the node of the
/// next, and move twice.
fn steer_pods_off(round: &mut Round, nodes: &[&String]) {
    let (known, tainted) = (round.cluster.nodes(), &mut round.answer.unneeded_nodes);
    let listed = FxHashSet::from_iter(tainted.iter());
    let more = nodes
        .iter()
        .filter(|x| known.contains_key(**x) && !listed.contains(**x));
    let more = Vec::from_iter(more.map(|x| (*x).clone()));
    tainted.extend(more);
}

struct ExpiryCheck<'a> {
    survey: &'a Survey<'a>,
    market: Market<'a>,
    /// Counts on one more node in each group that has an entry in `rivals`.
    commitments: Commitments<'a>,
    /// By group.
    rivals: FxHashMap<usize, Vec<&'a Machine>>,
}

impl ExpiryCheck<'_> {
    /// What keeps the node whatever else is under way.
    fn check_node(&mut self, round: &Round, old: &Overdue, key: u64) -> Result<(), Veto> {
        let (cluster, view) = (round.cluster, &self.survey.groups[old.group]);
        check_scale_down(round, self.survey)?;
        machine_veto(cluster, old.machine, Some(old.node), round.now)?;
        let headroom = self.market.headroom(old.group);
        if headroom.nodes == 0 {
            let message = format!("no node can be bought first: {}", headroom.bound_by.message);
            return Err(Reason {
                message,
                ..headroom.bound_by
            }
            .into());
        }
        let rivals = self.rivals.entry(old.group).or_insert_with(|| {
            self.commitments.ledger.count_on(&view.group.id, 1);
            let staying = view.members.iter().filter(|x| !x.leaving);
            staying.map(|x| x.machine).filter(|x| is_rival(x)).collect()
        });
        let pods = pods_to_evict(cluster, &old.node.name, round.now)?;
        round.memory.check_culprits(cluster, &pods, round.now)?;
        (self.commitments).check_drain(&[old.machine], &pods, When::InOneMove)?;
        (self.commitments).check_capacity(old.machine, When::InOneMove)?;
        rival_veto(
            &view.group.api.clone().unwrap_or_default(),
            old.machine,
            rivals.iter().copied(),
        )?;
        round.memory.check_move(cluster, key, round.now)?;
        timers::rest_of(round, view.group, old.machine, false).map_or(Ok(()), |x| Err(x.into()))
    }

    /// The next decision sees what this one has planned, and keeps room for it.
    fn check_turn(&self, round: &Round, old: &Overdue) -> Result<(), Veto> {
        let (plan, policy) = (&round.answer.plan, round.cluster.scale_down_policy());
        let most = policy.max_parallel_drains.min(policy.max_parallel_removals);
        if most < 1 || !plan.removals.is_empty() || !plan.replacements.is_empty() {
            let reason = Reason::new(ReasonCode::Parallelism, "it waits its turn");
            return Err(reason
                .with_remedy("It is judged again once others have gone.")
                .into());
        }
        let pursued = round.replacements.iter().filter(|x| x.is_pursued()).count();
        waiting::check_purchase(
            &self.survey.groups[old.group],
            round.operations,
            pursued >= most as usize,
        )
    }
}

fn check_room<'r: 'a, 'a>(
    round: &Round<'r>,
    scene: &mut Scene<'a>,
    old: &Overdue,
) -> Result<(), Veto> {
    let cluster = round.cluster;
    if scene.placement.work.is_exhausted() {
        return Err(stopped_early().into());
    }
    let stuck = |why: String| {
        let remedy = "Move the pod by hand, or relax what it asks for.";
        Reason::new(ReasonCode::NoRoomElsewhere, why)
            .with_remedy(remedy)
            .into()
    };
    let Some(movers) = homes::movers(cluster, &scene.placement, &[&old.node.name], round.now)
    else {
        return Err(stuck(
            "one of its pods needs something that is not modelled".into(),
        ));
    };
    scene.trial(|scene| {
        if let Some(host) = scene.member_hosts[old.group][old.index] {
            homes::close(cluster, &mut scene.placement, host);
        }
        let hosts = (
            scene.open_hosts(true),
            Vec::from_iter(scene.open(Origin::Planned(old.group))),
        );
        homes::settle(cluster, &mut scene.placement, &movers, hosts)
            .map(drop)
            .map_err(|x| match scene.placement.cut_short(movers[x].kind) {
                Some(reason) => reason.into(),
                None => stuck(format!(
                    "pod {} would fit on no other node that suits it, nor on a new one",
                    movers[x].pod.id
                )),
            })
    })
}
