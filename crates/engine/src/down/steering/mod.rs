//! Chooses the nodes that the fleet could do without, however busy they are, so that new pods avoid
//! them and their own leave first. Nothing is evicted for this.

mod pool;

use std::collections::BTreeMap;

use plimsoll_proto::keys::RETIRING_TAINT;
use plimsoll_proto::rules::{Ledger, MachineState, Pace, check_steering, worth, worth_of};
use plimsoll_proto::v1::Node;
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidate::timer_key;
use crate::model::{Amounts, Occupants, combine, needs_of};
use crate::round::Round;
use crate::scene::buffers;
use crate::scene::requests::{self, Stage};
use crate::survey::{GroupView, Member, Survey};
use pool::{Pool, Verdict};

/// A steered node counts as this much less used, so that two nodes do not take turns.
const HEAD_START: f64 = 0.85;
/// At most this many busy nodes are newly steered in a tenth of the unneeded time.
const MOST_NEW: usize = 10;

/// A node that could be steered.
struct Choice<'a> {
    view: &'a GroupView<'a>,
    member: &'a Member<'a>,
    node: &'a Node,
    key: u64,
    /// Since when it has been steered.
    since: Option<i64>,
}

/// It comes after all other planning, and takes the unneeded nodes as gone.
pub(super) fn choose<'a>(
    round: &mut Round,
    survey: &'a Survey<'a>,
    mut ledger: Ledger<'a>,
    pace: &Pace,
) {
    let earlier = std::mem::take(&mut round.memory.steered_since);
    let policy = round.cluster.scale_down_policy();
    if !(policy.steer || policy.max_bulk_soft_taints > 0) || survey.unhealthy.is_some() {
        return;
    }
    let unneeded = FxHashSet::from_iter(round.answer.unneeded_nodes.iter().cloned());
    let mut pools = pools(round, survey, &unneeded);
    let (leaving, mut others): (Vec<_>, _) =
        choices(round.now, survey, &earlier).partition(|x| unneeded.contains(&x.node.name));
    let mut steered = Vec::new();
    for choice in leaving {
        let machine = choice.member.machine;
        if choice.pods() > 0 && choice.is_allowed(round, &ledger, pace) {
            steered.push(choice);
        }
        ledger.remove(machine);
    }
    let already_unneeded = steered.len();
    others.retain(|x| x.pods() > 0 && !x.occupants().are_particular);

    // A move counts on where the scheduler will put its pods, and any taint that comes or goes would change that.
    let is_moving = round.replacements.iter().any(|x| x.is_pursued());
    let mut allowance = Allowance::new(round, &earlier);
    others.sort_by_cached_key(Choice::order);
    for choice in others {
        let (occupants, is_steered) = (choice.occupants(), choice.since.is_some());
        let pool = pool_of(Some(choice.view), occupants);
        let Some(nodes) = pools.get_mut(&pool) else {
            continue;
        };
        let must_wait = !is_steered && (is_moving || allowance.is_used_up(round));
        if must_wait || !choice.is_allowed(round, &ledger, pace) {
            continue;
        }
        let verdict = match is_moving {
            true => Verdict::Spare,
            false => nodes.release(occupants, is_steered),
        };
        match verdict {
            Verdict::Spare => {
                allowance.left -= usize::from(!is_steered);
                ledger.remove(choice.member.machine);
                steered.push(choice);
            }
            Verdict::Irreplaceable => {}
            // A smaller node that is better used might still be spare, but only until the next pod comes.
            Verdict::Needed => drop(pools.remove(&pool)),
        }
    }
    for choice in &steered {
        (round.memory.steered_since).insert(choice.key, choice.since.unwrap_or(round.now));
        round.answer.steered_nodes.push(choice.node.name.clone());
    }
    let busy = steered[already_unneeded..]
        .iter()
        .map(|x| &x.node.name)
        .collect();
    round.answer.add_to_nodes(&busy, |reason| {
        reason.message += "; it is being emptied, as the other nodes have room enough, and waits for its pods to leave by themselves";
    });
}

/// Spot nodes are a pool of their own, so that no pod is led onto one.
fn pool_of(view: Option<&GroupView>, occupants: &Occupants) -> u64 {
    occupants.pool ^ u64::from(view.is_some_and(|x| x.group.spot))
}

fn pools(round: &mut Round, survey: &Survey, unneeded: &FxHashSet<String>) -> FxHashMap<u64, Pool> {
    let gives_room = |node: &Node| {
        node.ready
            && !(node.cordoned
                || node.deleting
                || node.terminating
                || node.has_taint(RETIRING_TAINT))
            && !unneeded.contains(&node.name)
            && round.cluster.problem_on(&node.name).is_none()
    };
    let ungrouped = survey.ungrouped.iter();
    let mut nodes = Vec::from_iter(ungrouped.map(|(x, of)| (None, &of.occupants, gives_room(x))));
    for view in &survey.groups {
        for member in &view.members {
            // An empty node that a move counts on has no taint, and yet is room for that move alone.
            let is_spare = !member.summary.runs_workload
                && round.memory.unneeded_since.contains_key(&timer_key(member));
            let is_kept = is_settled(member) && !is_spare && member.node.is_some_and(gives_room);
            nodes.push((Some(view), &member.summary.occupants, is_kept));
        }
    }
    let mut pools: FxHashMap<u64, Pool> = FxHashMap::default();
    for (view, node, _) in &nodes {
        (pools.entry(pool_of(*view, node)).or_default()).add_pods(node);
    }
    for (view, node, _) in nodes.iter().filter(|(.., is_kept)| *is_kept) {
        (pools.entry(pool_of(*view, node)).or_default()).keep(node);
    }
    let spare = spare_room(round);
    pools.values_mut().for_each(|pool| pool.add_demand(spare));
    pools
}

/// What buffers and ProvisioningRequests want kept. Any pool may be the one to keep it.
fn spare_room(round: &mut Round) -> Amounts {
    let buffers = buffers::wanted(round.cluster);
    let buffers = buffers.filter_map(|(buffer, pods)| Some((buffer.pod.as_ref()?, pods)));
    let mut gangs = requests::open(round);
    gangs.retain(|gang| gang.stage <= Stage::Holding);
    let sets = gangs
        .iter()
        .flat_map(|x| x.request.pod_sets.iter().zip(&x.pods));
    let wanted = buffers.chain(sets.filter_map(|(set, pods)| Some((set.pod.as_ref()?, *pods))));
    wanted.fold([0; 4], |sum, (shape, pods)| {
        combine(sum, needs_of(shape), |sum, each| {
            sum.saturating_add(each.saturating_mul(pods as i64))
        })
    })
}

fn is_settled(member: &Member) -> bool {
    member.state == MachineState::Ready && !member.leaving && member.expected.is_none()
}

fn choices<'a>(
    now: i64,
    survey: &'a Survey<'a>,
    earlier: &BTreeMap<u64, i64>,
) -> impl Iterator<Item = Choice<'a>> {
    let members =
        (survey.groups.iter()).flat_map(|view| view.members.iter().map(move |x| (view, x)));
    members.filter_map(move |(view, member)| {
        let (node, key) = (
            member.node.filter(|_| is_settled(member))?,
            timer_key(member),
        );
        Some(Choice {
            view,
            member,
            node,
            key,
            since: earlier.get(&key).map(|since| now.min(*since)),
        })
    })
}

impl Choice<'_> {
    fn occupants(&self) -> &Occupants {
        &self.member.summary.occupants
    }

    fn pods(&self) -> i64 {
        self.occupants().requests[2]
    }

    /// The least used for their price come first. Pinned nodes come last, so that pods which pin gather.
    fn order(&self) -> impl Ord + use<> {
        let [cpu, memory, _, gpus] = self.occupants().requests;
        let given = self.view.price.filter(|price| !price.estimated);
        let price = given.map_or_else(|| worth(&self.node.capacity), |x| x.hourly_micros);
        let share = worth_of(cpu, memory, gpus) as f64 / price.max(1) as f64;
        let share = share * self.since.map_or(1.0, |_| HEAD_START);
        let is_pinned = self.occupants().are_pinned;
        (is_pinned, given.is_none(), (share * 1e9) as i64, self.key)
    }

    fn is_allowed(&self, round: &Round, ledger: &Ledger, pace: &Pace) -> bool {
        let (machine, node) = (self.member.machine, self.node);
        let may_never_go = || (pace.check(&[machine])).is_err_and(|x| x.until_unix_ms.is_none());
        !(node.cordoned || node.terminating || node.is_closed() || node.has_taint(RETIRING_TAINT))
            && round.veto_on_node(&node.name).is_none()
            && check_steering(round.cluster, ledger, machine, round.now).is_ok()
            && !may_never_go()
    }
}

/// How many more nodes may be steered for now. A large cluster is not tainted all at once.
struct Allowance {
    left: usize,
    renewed_at: i64,
}

impl Allowance {
    fn new(round: &Round, earlier: &BTreeMap<u64, i64>) -> Self {
        let period = (round.cluster.scale_down_policy().unneeded_time_ms / 10).max(1000);
        let ends = earlier.values().map(|x| x.saturating_add(period));
        let running = ends.filter(|end| *end > round.now);
        Self {
            left: MOST_NEW.saturating_sub(running.clone().count()),
            renewed_at: running.min().unwrap_or(round.now.saturating_add(period)),
        }
    }

    fn is_used_up(&self, round: &mut Round) -> bool {
        if self.left == 0 {
            round.answer.wake_at(self.renewed_at);
        }
        self.left == 0
    }
}
