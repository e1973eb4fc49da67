//! Takes out the nodes that an operator drains, and those that are too old or outdated, buying first.
//! It is no removal method, since it also works in a group that is at its minimum.

mod due;
mod purchase;
mod retiring;

use plimsoll_proto::rules::{Commitments, Ground, Veto, machine_veto};
use plimsoll_proto::v1::{Reason, ReasonCode, Replacement, Resize};
use rustc_hash::FxHashSet;

pub(super) use due::find;

use crate::round::{Round, is_renewal};
use crate::scene::Scene;
use crate::survey::Survey;
use due::{Due, Dues};
use purchase::{Planner, Purchase};
use retiring::Retiring;

/// Asks for at most one replacement, and tells why each of the other nodes stays.
pub(super) fn replace<'r: 'a, 'a>(
    round: &mut Round<'r>,
    survey: &'a Survey<'a>,
    commitments: &Commitments<'a>,
    scene: &mut Scene<'a>,
    dues: Dues<'a>,
) {
    let under_way = (round.replacements.iter()).filter(|x| x.is_pursued() && is_renewal(x));
    let machines = under_way.flat_map(|x| &x.machines);
    let renewed = machines.filter_map(|id| round.cluster.machines().get(id));
    let renewed = Vec::from_iter(renewed.map(|x| &x.node));
    steer_pods_off(round, &renewed);
    renewed
        .iter()
        .for_each(|node| due::keep_closed(round, node));
    if dues.is_empty() {
        return;
    }
    let mut planner = Planner::new(round, survey, commitments);
    let mut retiring = Retiring::new(survey);
    let (mut reasons, mut next) = (Vec::new(), Vec::new());
    for old in dues.in_order() {
        let may_go = planner.check_node(round, &old);
        // A renewal uses up the room, budgets and rate of those that follow it, but only for a while.
        let follows = || {
            !renewed.is_empty()
                && machine_veto(round.cluster, old.machine, Some(old.node), round.now).is_ok()
        };
        let is_next = may_go.is_ok() || follows();
        let verdict = may_go.and_then(|()| planner.plan(round, scene, &old));
        let is_stuck = |veto: &Veto| veto.code() == ReasonCode::NoRoomElsewhere;
        let is_closed = retiring.close(round, &planner, &old, verdict.as_ref().err());
        if is_next && !verdict.as_ref().is_err_and(is_stuck) && !is_closed {
            next.push(&old.node.name);
        }
        let words = old.ground.in_words();
        let mut reason = match verdict {
            Err(veto) => {
                let closed = if is_closed {
                    ", and takes no new pods"
                } else {
                    ""
                };
                Reason {
                    message: format!("it {words}{closed}, but {}", veto.message),
                    ..*veto
                }
            }
            Ok(purchase) => {
                ask_for(round, &planner, &old, purchase);
                Reason::new(
                    ReasonCode::Leaving,
                    format!("it {words}, and is to be replaced"),
                )
            }
        };
        if let Ground::Overdue { max_age_ms, .. } = old.ground {
            reason = reason.with_number("max_node_age_ms", max_age_ms);
        }
        reasons.push((&old.node.name, reason));
    }
    round.answer.overrule_nodes(reasons);
    steer_pods_off(round, &next);
}

fn ask_for(round: &mut Round, planner: &Planner, old: &Due, purchase: Option<Purchase>) {
    let why = format!("node {} {}", old.node.name, old.ground.in_words());
    let resize = |Purchase { group, nodes }| {
        let from = planner.market.size(group);
        Resize {
            group: planner.market.offers[group].view.group.id.clone(),
            from,
            to: from.saturating_add(nodes),
            why: why.clone(),
            pods: Vec::new(),
        }
    };
    round.answer.plan.replacements.push(Replacement {
        machines: vec![old.machine.id.clone()],
        purchases: purchase.map(resize).into_iter().collect(),
        why,
        hourly_saving_micros: 0,
        key: old.key(round.cluster),
    });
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
