//! Scale-up: waiting pods go first on room that exists or is on its way, then on new nodes.

mod buffers;
mod explain;
mod gang_room;
mod idle_nodes;
mod requests;
mod scout;
mod triage;

use plimsoll_proto::rules::{Ledger, scheduled};
use plimsoll_proto::v1::{Decision, Group, Resize, Situation, SubjectKind};
use plimsoll_proto::{Cluster, PodRow, words};
use rustc_hash::FxHashSet;

use crate::buy::{self, Market};
use crate::model::{Model, summarize};
use crate::place::{Placement, Placing};
use crate::round::{Round, count};
use crate::scene::{self, Demand, Packer, Scene};
use crate::survey::{GroupView, Survey};
use crate::work::WORK_LIMIT;

/// Demands are dealt with in batches, so that a decision which reaches its work limit has still
/// served the first ones. A batch has at most this many demands, and this many ways of selecting
/// nodes: few enough that trying each on 5,000 nodes stays well within the limit.
const BATCH_DEMANDS: usize = 1024;
const BATCH_CLASSES: usize = 256;
/// When to plan a decrease again, in case the actuator has seen the shortfall for less long.
const RETRY_MS: i64 = 30_000;

/// Which groups grow, and why each pod without a node waits. The situation's own snapshot and
/// delta are not read.
pub fn scale_up(cluster: &Cluster, situation: &Situation) -> Decision {
    scale_up_within(cluster, situation, WORK_LIMIT)
}

/// [`scale_up`], with another limit on its steps.
pub fn scale_up_within(cluster: &Cluster, situation: &Situation, work_limit: u64) -> Decision {
    Round::run(cluster, &summarize(cluster), situation, work_limit, decide)
}

impl Model {
    /// As [`scale_up`], without the work that the model has done already.
    pub fn scale_up(&self, situation: &Situation) -> Decision {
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
    let cluster = round.cluster;
    let waiting = triage::waiting_pods(round);
    let enforces_min = cluster.scale_up_policy().enforce_min_size;
    let minimums = scheduled(cluster, round.now);
    let is_short = |group: &Group| {
        (enforces_min && is_below_min(group))
            || minimums
                .get(group.id.as_str())
                .is_some_and(|x| group.replicas < x.min)
    };
    let must_grow = cluster.groups().values().any(is_short);
    round.memory.starving_limits.clear();
    buffers::explain_void(round);
    requests::explain_void(round);
    let has_demand = must_grow
        || !waiting.is_empty()
        || !round.reclaimed.is_empty()
        || !cluster.requests().is_empty()
        || scene::buffers::wanted(cluster).next().is_some();
    if !has_demand && !round.has_unbuilt_replicas() {
        for record in round.memory.groups.values_mut() {
            record.unbuilt.clear();
        }
    } else {
        plan(round, &waiting, must_grow, has_demand);
    }
    for group in cluster.groups().values() {
        explain::group(round, group);
    }
}

fn is_below_min(group: &Group) -> bool {
    group
        .bounds
        .is_some_and(|bounds| group.replicas < bounds.min)
}

fn plan<'a>(round: &mut Round<'a>, waiting: &[&'a PodRow], must_grow: bool, has_demand: bool) {
    let (survey, ledger) = Survey::take(round);
    for view in &survey.groups {
        take_back(round, &ledger, view);
    }
    if let Some(reason) = &survey.unhealthy {
        let pods = waiting.iter().map(|pod| &pod.id);
        round.answer.explain(SubjectKind::Pod, pods, reason.clone());
        round.answer.explain_cluster(reason.clone());
        for gang in scene::requests::open(round) {
            requests::explain(round, gang.request, reason.clone());
        }
        return;
    }
    if !has_demand {
        return;
    }

    let mut scene = Scene::new(round, &survey, Placing::Pending);
    let for_buffers = scene::buffers::wanted(round.cluster)
        .next()
        .map(|_| ledger.clone());
    let mut market = Market::new(round, &survey, ledger);
    if must_grow {
        market.grow_to_minimums(&mut scene, &mut round.answer);
    }
    // Displaced pods get no claim on new nodes: that would make the waiting pods buy more.
    let existing = scene.open_hosts(true);
    let displaced = Demand::of_pods(&scene.placement, scene.displaced.iter().copied());
    let mut displaced = Packer::new(displaced);
    displaced.fill_all(&mut scene.placement, &existing);

    let mut explainer = explain::Explainer::new();
    let pods = waiting.iter().chain(&scene.reclaimed).copied();
    let mut demands = Demand::of_pods(&scene.placement, pods);
    while !demands.is_empty() && !scene.placement.work.is_exhausted() {
        explain::drop_cut_short(&mut round.answer, &mut scene.placement, &mut demands);
        let mut batch = next_batch(&mut scene.placement, &mut demands);
        let suits = market.suitability(&mut scene, &mut batch);
        let mut packer = Packer::new(batch);
        packer.fill_all(&mut scene.placement, &existing);
        let promised = scene.open_hosts(false);
        packer.fill_promised(&mut scene.placement, &promised);
        buy::for_leftovers(&mut market, &mut scene, &mut packer, &suits);
        let bought_for = market.note_pods(&scene, &packer);
        round.memory.note_purchase(round.cluster, &bought_for);
        explainer.pods(&mut round.answer, &mut market, &mut scene, &packer, &suits);
    }
    explain::drop_cut_short(&mut round.answer, &mut scene.placement, &mut demands);
    requests::serve(round, &survey, &mut market, &mut scene, &mut explainer);
    if let Some(ledger) = for_buffers {
        let (state, limited) = ((&mut market, &mut scene), &explainer.limited_groups);
        buffers::yield_to_pods(round, &survey, &existing, state, limited);
        buffers::serve(
            round,
            (&survey, &ledger),
            &mut market,
            &mut scene,
            &mut explainer,
            &displaced,
        );
    }
    market.buy_probe();
    market.place_orders(&mut round.answer);
}

fn next_batch<'a>(placement: &mut Placement, demands: &mut Vec<Demand<'a>>) -> Vec<Demand<'a>> {
    let mut classes = FxHashSet::default();
    let joins = |demand: &&Demand| {
        classes.insert(placement.class(demand.kind));
        classes.len() <= BATCH_CLASSES
    };
    let size = demands.iter().take(BATCH_DEMANDS).take_while(joins).count();
    // Work that comes before any check must not fall to whoever was served last.
    if let Some(first) = demands.first() {
        placement.serve(first.kind);
    }
    demands.drain(..size).collect()
}

/// Lowers a group by the replicas that have had no Machine for the provision time.
fn take_back(round: &mut Round, ledger: &Ledger, view: &GroupView) {
    let group = view.group;
    let is_busy = || round.operations.iter().any(|x| x.group == group.id);
    // While younger replicas await their Machines, a decrease could take one of those.
    if view.overdue == 0 || view.coming > 0 || !group.cannot_shrink.is_empty() || is_busy() {
        return;
    }
    let Ok((bounds, account)) = ledger.open_account(group) else {
        return;
    };
    let holding = match &group.api {
        // A replica that a deleting Machine holds gets its own once that one has gone.
        Some(api) if api.counts_deleting_machines => view.members.len() as i32,
        _ => account.alive,
    };
    let to = holding.max(bounds.min);
    if to < account.size {
        let replicas = count(account.size.abs_diff(to) as usize, "replica");
        let time = words::duration(view.policy.provision_time_ms);
        round.answer.plan.resizes.push(Resize {
            group: group.id.clone(),
            from: account.size,
            to,
            why: format!("{replicas} had no Machine after {time}"),
            pods: Vec::new(),
        });
        round.answer.wake_at(round.now.saturating_add(RETRY_MS));
    }
}
