//! `--consolidate`: looks for the move that is worth most, and asks for it once it has been worth
//! making for the unneeded time.

mod choose;
mod pause;
mod payback;
mod priorities;
mod restraint;
mod search;
mod stock;
mod window;
mod words;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::rules::{Commitments, Pace, Veto, When};
use plimsoll_proto::v1::{Reason, ReasonCode, Replacement, Resize};

use super::candidate::Candidate;
use super::preferences::Preferences;
use super::rooms::Rooms;
use super::select::Standing;
use super::short_jobs;
use super::timers::Delays;
use super::waiting;
use crate::buy::Market;
use crate::memory::LastSearch;
use crate::place::{HostId, never_replaced};
use crate::round::Round;
use crate::scene::Scene;
use crate::survey::Survey;
use payback::Payback;
pub(super) use payback::watch_demand;
use priorities::Ranks;
use search::Moves;
use stock::Suppliers;
use window::{Move, Old, Set, Window, set_of};

/// The nodes that are searched together.
pub(crate) const WINDOW: usize = 24;
/// For the best move of a window. The fallback and the reasons each get a quarter as many.
const SEARCH_STEPS: u64 = 16_000_000;
/// In a larger cluster, a further window is searched beside the first, and gives way after this time,
/// or after the pause between searches.
pub(crate) const TURN_MS: i64 = 15_000;

pub(super) struct Consolidation<'s, 'a> {
    pub survey: &'a Survey<'a>,
    pub commitments: &'s Commitments<'a>,
    /// With nothing in flight.
    pub pace: &'s Pace<'a>,
    pub scene: &'s mut Scene<'a>,
    pub rooms: &'s Rooms,
    pub candidates: &'s [Candidate<'a>],
    pub hosts: &'s [Option<HostId>],
    /// As they would be without consolidation.
    pub standings: &'s mut [Standing],
    /// By candidate: why it may be drained only later.
    pub held: BTreeMap<usize, Veto>,
}

/// What the search has found.
#[derive(Default)]
struct Found {
    /// The best move of each window, with its worth.
    best: Vec<(i64, Move)>,
    /// The best move among the nodes that have waited longest. Where pods come and go, the best move
    /// may change for ever, and this one is made instead.
    oldest: Option<Move>,
    /// The moves that would be best if no node were held. Only their timers run.
    for_later: Vec<Move>,
    /// The names of nodes that seemed unneeded, and are not.
    stay: Vec<String>,
}

impl<'a> Consolidation<'_, 'a> {
    pub(super) fn run<'r: 'a>(
        &mut self,
        round: &mut Round<'r>,
        delays: &Delays,
        last: Option<LastSearch>,
    ) {
        let movable = self.screen(round, delays);
        if let Some(prospect) = payback::prospect(round).filter(|_| !movable.is_empty()) {
            round.answer.wake_at(prospect.until);
        }
        let is_large = movable.len() > pause::MOST_WITHOUT_A_PAUSE;
        let is_due = waiting::is_one_due(round);
        if last
            .filter(|_| is_large)
            .is_some_and(|last| self.recall(round, last, &movable))
        {
            return self.hold_drains((0..self.candidates.len()).filter(|_| is_due));
        }
        let mut market = Market::new(
            round,
            self.survey,
            self.commitments.ledger.clone().without_spot_shares(),
        );
        for barred in market
            .offers
            .iter()
            .filter_map(|x| x.barred.as_ref()?.until_unix_ms)
        {
            round.answer.wake_at(barred);
        }
        let olds = self.rank(round, &movable);
        let windows = choose::windows(round, &olds);
        let spares = self.spares(round);
        let is_taken = round.replacements.iter().any(|x| x.is_pursued());
        let (cluster, operations) = (round.cluster, round.operations);
        let mut suppliers = Suppliers {
            cluster,
            operations,
            pace: self.pace,
            market: &mut market,
            spares: &spares,
            is_taken,
            rooms: self.rooms,
            ranks: Ranks::new(cluster),
        };
        let mut found = Found::default();
        if !windows.is_empty() {
            self.rooms.set_aside(&mut self.scene.placement);
            for window in &windows {
                self.search(round, window, &mut suppliers, &mut found);
            }
            self.rooms.put_back(&mut self.scene.placement);
        }
        for step in &found.for_later {
            self.put_off(round, step);
        }
        found
            .best
            .sort_by_key(|(worth, step)| (step.estimated, Reverse(*worth)));

        if is_due {
            self.hold_drains(0..self.candidates.len());
        } else if !found.best.is_empty() {
            self.hold_drains(
                windows
                    .iter()
                    .flat_map(|(olds, _)| olds)
                    .map(|old| old.candidate),
            );
        }
        let best = found.best.iter().map(|(_, step)| (step, false));
        let mut chosen = None;
        for (step, is_fallback) in best.chain(found.oldest.iter().map(|step| (step, true))) {
            self.keep_timers(round, step);
            found.stay.extend(self.keep_spares(step, &spares));
            let turn = match is_due || chosen.is_some() {
                true => Err(words::another_goes_first().into()),
                false => self.check_turn(step),
            };
            match self
                .check_timers(round, delays, step, is_fallback)
                .and(turn)
            {
                Ok(()) => chosen = Some(step),
                Err(veto) if is_fallback => round.answer.wake_at(veto.until_unix_ms.unwrap_or(0)),
                Err(veto) => self.settle(step, step.hindered_by(self.survey, *veto)),
            }
        }
        round
            .answer
            .unneeded_nodes
            .retain(|node| !found.stay.contains(node));
        if let Some(step) = chosen {
            self.ask_for(round, &market, step);
        } else if is_large {
            let searched = windows
                .iter()
                .flat_map(|(olds, _)| olds)
                .map(|old| old.candidate);
            let is_kept = |x: &usize| matches!(&self.standings[*x], Standing::Waits(x) if x.code() == ReasonCode::RoomReserved);
            let kept = (0..self.candidates.len())
                .filter(|x| self.is_spare(*x))
                .filter(is_kept);
            // Those that the windows had no room for must not set off one search after another.
            let going = movable
                .iter()
                .copied()
                .filter(|x| matches!(self.standings[*x], Standing::Goes(_)));
            self.remember(
                round,
                BTreeSet::from_iter(searched.chain(kept).chain(going)),
                &found.stay,
            );
        }
    }

    /// By group: the hosts of empty nodes that are unneeded.
    fn spares(&self, round: &Round) -> Vec<Vec<HostId>> {
        let mut spares = vec![Vec::new(); self.survey.groups.len()];
        for (index, candidate) in self.candidates.iter().enumerate() {
            if self.is_spare(index) && short_jobs::hold(round, candidate).is_none() {
                spares[candidate.group].extend(self.hosts[index]);
            }
        }
        spares
    }

    fn is_spare(&self, index: usize) -> bool {
        let candidate = &self.candidates[index];
        // A spare stands in for a new node of its group, so it must be like one.
        let is_like_new =
            !candidate.member.machine.outdated && candidate.price == candidate.view.price;
        candidate.price.is_some()
            && is_like_new
            && candidate.pods.is_empty()
            && self.is_unneeded(index)
    }

    fn is_unneeded(&self, candidate: usize) -> bool {
        !matches!(self.standings[candidate], Standing::Stays(_))
    }

    fn search(
        &mut self,
        round: &Round<'a>,
        (olds, estimated): &(Vec<Old<'a>>, bool),
        suppliers: &mut Suppliers<'_, 'a>,
        found: &mut Found,
    ) {
        let cluster = suppliers.cluster;
        let mut is_home = vec![true; self.scene.origins.len()];
        let unneeded = (0..self.candidates.len()).filter(|x| self.is_unneeded(*x));
        for host in unneeded
            .filter_map(|x| self.hosts[x])
            .chain(olds.iter().map(|x| x.host))
        {
            is_home[host] = false;
        }
        let others = Vec::from_iter(
            self.scene
                .open_hosts(true)
                .into_iter()
                .filter(|x| is_home[*x]),
        );
        let past = (&self.commitments.ledger, &round.memory, round.now);
        let preferences = Preferences::new(cluster, &waiting::leaving_nodes(round));
        self.scene.placement.work.allow(round.work_limit);
        let evicted = olds.iter().zip(0..).flat_map(|(old, n)| {
            let pods = self.candidates[old.candidate].pods.iter();
            pods.map(move |pod| (1 << n, *pod))
        });
        let jobs = (olds.iter()).flat_map(|x| short_jobs::on(round, &self.candidates[x.candidate]));
        let jobs = jobs.filter(|x| cluster.shape(x.shape).and_then(never_replaced).is_none());
        let Some(mut window) = Window::new(
            (olds, *estimated),
            (evicted.collect(), jobs.collect()),
            others,
            self.scene,
            suppliers,
            past,
            preferences,
        ) else {
            return;
        };
        let price: i64 = olds.iter().map(|old| old.price).sum();
        let pods: usize = olds.iter().map(|old| old.evictions).sum();
        let payback = Payback::new(round, price / pods.max(1) as i64);
        let steps = SEARCH_STEPS.min(round.work_limit);
        let mut best_among = |set: Set, steps: u64, payback: Payback| {
            window.scene.placement.work.allow(steps);
            search::best(cluster, &mut window, (set, Moves::Allowed), payback)
        };
        let (all, free) = (set_of(olds, |_| true), set_of(olds, |old| !old.is_held));
        let best = best_among(free, steps, payback);
        if free != all {
            (found.for_later).extend(best_among(all, steps, payback).map(|(_, step)| step));
        }

        let since = |old: &Old| self.candidates[old.candidate].since;
        let earliest = olds.iter().filter(|x| !x.is_held).filter_map(since).min();
        let has_waited_longest = |old: &Old| {
            since(old).zip(earliest).is_some_and(|(x, y)| {
                x - y <= self.candidates[old.candidate].view.policy.unneeded_time_ms / 2
            })
        };
        let longest_waiting = free & set_of(olds, has_waited_longest);
        let has_others = |step: &Move| {
            olds.iter()
                .any(|x| step.candidates.contains(&x.candidate) && !has_waited_longest(x))
        };
        if longest_waiting != 0
            && found.oldest.is_none()
            && best.as_ref().is_none_or(|(_, step)| has_others(step))
        {
            found.oldest = best_among(longest_waiting, steps / 4, payback).map(|(_, step)| step);
        }
        let is_put_off = best.is_none()
            && payback
                .at_rest()
                .is_some_and(|at_rest| best_among(all, steps / 4, at_rest).is_some());
        let too_many_at_once = (best.is_none() && !cluster.scaling_policies().is_empty())
            .then(|| search::past_the_pace(cluster, &mut window, (free, steps / 4), payback))
            .flatten();
        found.best.extend(best);

        window.scene.placement.work.allow(steps / 4);
        for (old, n) in olds.iter().zip(0..) {
            let without_limits = window.without_limits(1 << n, old.price);
            // An underused node goes as it always would, unless the scheduler would strand a pod, or
            // put one where it must not be.
            let fits_elsewhere = without_limits.as_ref().is_some_and(|(step, verdict)| {
                let harms = |x: &Veto| {
                    x.code() == ReasonCode::NoRoomElsewhere && x.names.contains_key("pod")
                };
                step.nodes.is_empty() && !verdict.as_ref().is_err_and(harms)
            });
            let is_unneeded = !matches!(self.standings[old.candidate], Standing::Stays(_));
            if is_unneeded && (fits_elsewhere || window.scene.placement.work.is_exhausted()) {
                continue;
            }
            found
                .stay
                .extend(is_unneeded.then(|| old.machine.node.clone()));
            let with_others = (too_many_at_once.as_ref())
                .filter(|(step, _)| step.candidates.contains(&old.candidate));
            let reason = match (without_limits, self.candidates[old.candidate].price) {
                (Some((step, verdict)), _) => {
                    let obstacle = step.check_saving(cluster).and(verdict).err();
                    let obstacle = (obstacle.or_else(|| self.held.get(&old.candidate).cloned()))
                        .or_else(|| payback.check(&step).err());
                    step.hindered_by(
                        self.survey,
                        obstacle.map_or_else(words::another_goes_first, |x| *x),
                    )
                }
                (None, _) if keeps_room(&self.standings[old.candidate]) => continue,
                (None, _) if let Some((step, veto)) = with_others => {
                    step.hindered_by(self.survey, (**veto).clone())
                }
                (None, price) if is_put_off => {
                    payback.qualify(words::nothing_cheaper(price.unwrap_or_default()))
                }
                (None, price) => words::nothing_cheaper(price.unwrap_or_default()),
            };
            self.standings[old.candidate] = Standing::Stays(reason.into());
        }
    }

    fn keep_timers(&self, round: &mut Round, step: &Move) {
        for candidate in step.candidates.iter().map(|x| &self.candidates[*x]) {
            (round.memory.unneeded_since)
                .insert(candidate.key, candidate.since.unwrap_or(round.now));
        }
    }

    /// Its nodes stay open to others' pods, since the wait may take days.
    fn put_off(&mut self, round: &mut Round, step: &Move) {
        self.keep_timers(round, step);
        let Some(veto) = step.candidates.iter().find_map(|x| self.held.get(x)) else {
            return;
        };
        let reason = step.hindered_by(self.survey, (**veto).clone());
        for &index in &step.candidates {
            if !self.is_unneeded(index) {
                self.standings[index] = Standing::Stays(reason.clone().into());
            }
        }
    }

    /// Gives their names. A spare stands in for a new node, so it must lose its soft taint: with that,
    /// the scheduler would fill the other nodes first.
    fn keep_spares(&mut self, step: &Move, spares: &[Vec<HostId>]) -> Vec<String> {
        let mut names = Vec::new();
        let used = step
            .nodes
            .iter()
            .flat_map(|(group, nodes)| spares[*group].iter().take(*nodes as usize));
        for index in used.filter_map(|spare| self.hosts.iter().position(|x| *x == Some(*spare))) {
            let message = format!(
                "it is kept, since {}",
                step.in_words(self.survey, "would save")
            );
            self.standings[index] =
                Standing::Waits(Reason::new(ReasonCode::RoomReserved, message).into());
            names.push(self.candidates[index].member.machine.node.clone());
        }
        names
    }

    /// A fallback waits twice the unneeded time, which gives the best move the time to ripen.
    fn check_timers(
        &self,
        round: &Round,
        delays: &Delays,
        step: &Move,
        is_fallback: bool,
    ) -> Result<(), Veto> {
        let candidates = || step.candidates.iter().map(|x| &self.candidates[*x]);
        let holds = candidates().filter_map(|x| delays.hold(round, x, x.since));
        let overripe = candidates().filter(|_| is_fallback).filter_map(|x| {
            let until = x
                .since?
                .saturating_add(x.view.policy.unneeded_time_ms.saturating_mul(2));
            (round.now < until).then(|| words::another_goes_first().until(until))
        });
        let last = holds
            .chain(overripe)
            .max_by_key(|reason| reason.until_unix_ms);
        last.map_or(Ok(()), |reason| Err(reason.into()))
    }

    /// A move that buys nothing starts its drain at once.
    fn check_turn(&self, step: &Move) -> Result<(), Veto> {
        let candidates = step.candidates.iter().map(|x| &self.candidates[*x]);
        let pods = Vec::from_iter(candidates.clone().flat_map(|x| &x.pods).copied());
        let machines = Vec::from_iter(candidates.map(|x| x.member.machine));
        let check = |x: &Commitments| x.check_drain(&machines, &pods, When::InOneMove);
        match step.purchases.is_empty() {
            true => check(self.commitments),
            false => check(&self.commitments.after_drains()),
        }
    }

    /// Their pods would take the room, or the turn, that a move counts on.
    fn hold_drains(&mut self, candidates: impl Iterator<Item = usize>) {
        for index in candidates.filter(|x| !self.candidates[*x].pods.is_empty()) {
            if let Standing::Goes(_) = self.standings[index] {
                self.standings[index] = Standing::Waits(words::another_goes_first().into());
            }
        }
    }

    fn settle(&mut self, step: &Move, reason: Reason) {
        for index in &step.candidates {
            self.standings[*index] = Standing::Waits(reason.clone().into());
        }
    }

    fn ask_for(&mut self, round: &mut Round, market: &Market, step: &Move) {
        // The next decision sees the replacement, and keeps room for it.
        for (standing, candidate) in self.standings.iter_mut().zip(self.candidates) {
            if matches!(standing, Standing::Goes(_)) && !candidate.skips_timers() {
                *standing = Standing::Waits(words::another_goes_first().into());
            }
        }
        let why = step.in_words(self.survey, "saves");
        let reason = Reason::new(ReasonCode::Leaving, format!("it is to go: {why}"));
        self.settle(
            step,
            reason.with_number("hourly_saving_micros", step.saving),
        );
        let purchase = |&(group, nodes): &(usize, i32)| Resize {
            group: market.offers[group].view.group.id.clone(),
            from: market.size(group),
            to: market.size(group).saturating_add(nodes),
            why: why.clone(),
            pods: Vec::new(),
        };
        round.answer.plan.replacements.push(Replacement {
            machines: (step
                .candidates
                .iter()
                .map(|x| self.candidates[*x].member.machine.id.clone()))
            .collect(),
            purchases: step.purchases.iter().map(purchase).collect(),
            why,
            hourly_saving_micros: step.saving,
            key: step.key,
        });
    }
}

fn keeps_room(standing: &Standing) -> bool {
    matches!(standing, Standing::Stays(reason) if reason.code() == ReasonCode::RoomReserved)
}
