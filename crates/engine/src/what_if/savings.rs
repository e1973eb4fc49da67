//! Who holds how much money. Each cure is applied to the cluster as it will be once scale-down has
//! done what it can, and scale-down is run again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::bill;
use plimsoll_proto::v1::{Bill, Cure, ReasonCode, Saving, Savings, Snapshot};

use super::cure::Change;
use super::future::Future;
use super::obstacles::{HeldNode, Obstacles, held_nodes};
use crate::model::Model;

/// A decision takes longer in a larger cluster. This is the most of nodes times decisions.
const EFFORT: usize = 40_000;
/// Moves to cheaper nodes take a search each, so they are tried only up to this many nodes.
const MOST_NODES_FOR_MOVES: usize = 50;
const MOST_MOVES: usize = 30;
/// What a decision that searches for moves counts as.
const DECISIONS_IN_A_SEARCH: usize = 10;

pub fn savings(model: Model, now: i64) -> Savings {
    let (nodes, policy) = (
        model.cluster().nodes().len(),
        *model.cluster().scale_down_policy(),
    );
    let may_move = nodes <= MOST_NODES_FOR_MOVES;
    let mut trials = Trials {
        always_moves: policy.consolidate && may_move,

        decisions_left: EFFORT / nodes.max(MOST_NODES_FOR_MOVES),
        known: BTreeMap::new(),
    };
    let mut rest = Future::timeless(model, now);
    if policy.consolidate {
        lift_thresholds(&mut rest);
    }
    trials.settle(&mut rest, false);
    let held = held_nodes(&mut rest.round());
    let mut leads = leads(&held);
    let moves = Obstacles::from([(Change::Consolidate, ReasonCode::Utilized)]);
    if may_move && !policy.consolidate {
        leads.insert(0, (Change::Consolidate, &moves));
    }
    let (mut rows, mut untried) = (Vec::new(), 0);
    for (place, (change, company)) in leads.into_iter().enumerate() {
        if place == 0 || trials.decisions_left > 0 {
            rows.extend(trials.row(&rest, change, company));
        } else {
            untried += 1;
        }
    }
    rows.sort_by_key(|x| (x.estimated, Reverse(x.hourly_micros), x.needs.len()));
    Savings {
        at_unix_ms: now,
        rows,
        untried,
    }
}

/// Consolidation removes a node however busy it is.
fn lift_thresholds(future: &mut Future) {
    let mut changed = Snapshot::default();
    for group in future.cluster().groups().values() {
        let options = changed
            .groups
            .push_mut(group.clone())
            .options
            .get_or_insert_default();
        (
            options.utilization_threshold,
            options.gpu_utilization_threshold,
        ) = (Some(1.0), Some(1.0));
    }
    future.change(changed);
}

/// Each change, with the obstacles of the node on which it has the fewest others. Those that hold most come first.
fn leads<'h, 'a>(held: &'h [HeldNode<'a>]) -> Vec<(Change<'a>, &'h Obstacles<'a>)> {
    let mut all: BTreeMap<Change, (i64, &Obstacles)> = BTreeMap::new();
    for HeldNode {
        hourly_micros,
        obstacles,
    } in held
    {
        for change in obstacles.keys() {
            let (share, fewest) = all.entry(*change).or_insert((0, obstacles));
            *share = share.saturating_add(hourly_micros / obstacles.len() as i64);
            if obstacles.len() < fewest.len() {
                *fewest = obstacles;
            }
        }
    }
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, (share, _))| Reverse(*share));
    all.into_iter()
        .map(|(change, (_, fewest))| (change, fewest))
        .collect()
}

/// What the cluster comes to with some changes.
#[derive(Clone)]
struct End<'a> {
    bill: Bill,
    gone: BTreeSet<&'a String>,
    cures: BTreeMap<Change<'a>, Cure>,
}

struct Trials<'a> {
    always_moves: bool,

    decisions_left: usize,
    known: BTreeMap<Obstacles<'a>, End<'a>>,
}

impl<'a> Trials<'a> {
    /// `company` has the change, and those that it needs.
    fn row(
        &mut self,
        rest: &'a Future,
        change: Change<'a>,
        company: &Obstacles<'a>,
    ) -> Option<Saving> {
        let mut others = company.clone();
        others.remove(&change);
        let mut with = self.end(rest, company);
        fall(bill(rest.cluster()), with.bill)?;
        let without = self.end(rest, &others);
        let (hourly_micros, estimated) = fall(without.bill, with.bill)?;
        Some(Saving {
            cure: with.cures.remove(&change),
            needs: with.cures.into_values().collect(),
            nodes: with
                .gone
                .difference(&without.gone)
                .map(|x| (*x).clone())
                .collect(),
            hourly_micros,
            estimated,
        })
    }

    fn end(&mut self, rest: &'a Future, changes: &Obstacles<'a>) -> End<'a> {
        if changes.is_empty() {
            return End::of(rest.cluster(), rest.cluster(), changes);
        } else if let Some(known) = self.known.get(changes) {
            return known.clone();
        }
        let mut future = rest.clone();
        changes.keys().for_each(|change| change.apply(&mut future));
        self.settle(&mut future, changes.contains_key(&Change::Consolidate));
        let end = End::of(rest.cluster(), future.cluster(), changes);
        self.known.insert(changes.clone(), end.clone());
        end
    }

    fn settle(&mut self, future: &mut Future, moves: bool) {
        future.shrink();
        let mut spent = std::mem::take(&mut future.decisions);
        if moves || self.always_moves {
            future.consolidate(MOST_MOVES);
            spent += std::mem::take(&mut future.decisions) * DECISIONS_IN_A_SEARCH;
        }
        self.decisions_left = self.decisions_left.saturating_sub(spent);
    }
}

impl<'a> End<'a> {
    fn of(before: &'a Cluster, after: &Cluster, changes: &Obstacles<'a>) -> Self {
        Self {
            bill: bill(after),
            gone: before
                .nodes()
                .keys()
                .filter(|x| !after.nodes().contains_key(*x))
                .collect(),
            cures: changes
                .iter()
                .map(|(x, code)| (*x, x.in_words(*code, before, after)))
                .collect(),
        }
    }
}

/// By how much the bill falls, and whether that is an estimate. The two kinds of price are never added.
fn fall(from: Bill, to: Bill) -> Option<(i64, bool)> {
    match (
        from.given_micros - to.given_micros,
        from.estimated_micros - to.estimated_micros,
    ) {
        (given @ 1.., 0..) => Some((given, false)),
        (0, estimated @ 1..) => Some((estimated, true)),
        _ => None,
    }
}
