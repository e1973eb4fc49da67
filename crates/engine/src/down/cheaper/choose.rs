//! Which nodes may be in a move, and which of those are searched now.

use plimsoll_proto::rules::{Commitments, Veto, When, check_replicas, rival_veto, worth};
use plimsoll_proto::v1::{Machine, Reason, ReasonCode, RemovalCause};

use super::window::Old;
use super::{Consolidation, TURN_MS, WINDOW, pause, restraint, words};
use crate::down::candidate::{Candidate, is_rival};
use crate::down::select::Standing;
use crate::down::short_jobs;
use crate::down::timers::{self, Delays};
use crate::memory::load_of;
use crate::place::{Claimant, Presence, never_replaced};
use crate::round::Round;

impl<'a> Consolidation<'_, 'a> {
    /// The candidates that may be in a move, now or later.
    pub(super) fn screen(&mut self, round: &mut Round, delays: &Delays) -> Vec<usize> {
        let (later, mut movable) = (self.commitments.after_drains(), Vec::new());
        let rivals = Vec::from_iter(self.survey.groups.iter().map(|view| {
            let staying = view
                .members
                .iter()
                .filter(|x| !x.leaving)
                .map(|x| x.machine);
            Vec::from_iter(staying.filter(|x| is_rival(x)))
        }));
        for (index, candidate) in self.candidates.iter().enumerate() {
            let (Some(_), Some(host), Some(_)) =
                (candidate.price, self.hosts[index], candidate.member.node)
            else {
                continue;
            };
            // Buffers are placed last, and their room can move with the pods.
            let guest = self.scene.placement.guest(host);
            let keeps_room = matches!(guest, Some(Claimant::Placeholder));
            let is_free = self.scene.placement.presence(host) == Presence::Open
                && (guest.is_none() || keeps_room);
            if candidate.pods.is_empty() && !keeps_room
                || matches!(
                    self.standings[index],
                    Standing::Goes(RemovalCause::AboveMax)
                )
            {
                continue;
            }
            let obstacle = if is_free {
                let verdict = self.check_alone(round, &later, candidate, &rivals[candidate.group]);
                let held = self.hold(round, delays, candidate);
                movable.extend(verdict.is_ok().then_some(index));
                self.held.extend(held.clone().map(|veto| (index, veto)));
                (held.or(verdict.err())).unwrap_or_else(|| words::not_searched().into())
            } else {
                Reason::new(ReasonCode::RoomReserved, "a pod counts on room on it").into()
            };
            round.answer.wake_at(obstacle.until_unix_ms.unwrap_or(0));
            // A move can buy room, so a wait for one says more than that there is none today.
            let says_less = |reason: &Reason| match reason.code() {
                ReasonCode::NoRoomElsewhere => obstacle.until_unix_ms.is_some(),
                code => code == ReasonCode::Utilized,
            };
            if matches!(&self.standings[index], Standing::Stays(x) if says_less(x)) {
                self.standings[index] = Standing::Stays(obstacle);
            }
        }
        movable
    }

    /// What keeps the candidate from a move for a while. Its timer runs on meanwhile, or short windows,
    /// and frequent requests, rollouts and jobs would put the move off for ever.
    fn hold(&self, round: &mut Round, delays: &Delays, candidate: &Candidate) -> Option<Veto> {
        let in_flux = (delays.booked.on(candidate).map(Box::new))
            .or_else(|| check_replicas(round.cluster, &candidate.pods, round.now).err());
        if in_flux.is_some() {
            // The search cannot tell: a booking takes room, and a rollout uses up budgets.
            (round.memory.unneeded_since).extend(candidate.since.map(|x| (candidate.key, x)));
        }
        in_flux
            .or_else(|| self.pace.check(&[candidate.member.machine]).err())
            .or_else(|| short_jobs::hold(round, candidate))
            .or_else(|| restraint::hold(round, candidate))
    }

    /// First those whose timers run, then those that are not held, then the most wasteful.
    /// Each with whether its price is an estimate.
    pub(super) fn rank(&self, round: &Round, movable: &[usize]) -> Vec<(Old<'a>, bool)> {
        let old = |&index: &usize| {
            let candidate = &self.candidates[index];
            let (price, machine) = (candidate.price?, candidate.member.machine);
            let shapes = candidate
                .pods
                .iter()
                .filter_map(|pod| round.cluster.shape(pod.shape));
            let used = shapes
                .map(|x| worth(&x.requests))
                .fold(0, i64::saturating_add);
            let value = used as f64 / price.hourly_micros.max(1) as f64;
            let old = Old {
                candidate: index,
                machine,
                host: self.hosts[index]?,
                price: price.hourly_micros,
                evictions: candidate.pods.len(),
                is_held: self.held.contains_key(&index),
                key: candidate
                    .key
                    .wrapping_add(load_of(round.cluster, &machine.node).0),
            };
            Some((
                (
                    price.estimated,
                    candidate.since.is_none(),
                    old.is_held,
                    (value * 1e6) as i64,
                ),
                old,
            ))
        };
        let mut olds = Vec::from_iter(movable.iter().filter_map(old));
        olds.sort_by_key(|(order, old)| (*order, old.key));
        olds.into_iter()
            .map(|(order, old)| (old, order.0))
            .collect()
    }

    fn check_alone(
        &self,
        round: &Round,
        later: &Commitments,
        candidate: &Candidate,
        rivals: &[&Machine],
    ) -> Result<(), Veto> {
        let (cluster, machine, view) = (round.cluster, candidate.member.machine, candidate.view);
        later.check_capacity(machine, When::InOneMove)?;
        if let Err(veto) = self.pace.check(&[machine])
            && veto.until_unix_ms.is_none()
        {
            return Err(veto);
        }
        if let Some(api) = &view.group.api {
            rival_veto(api, machine, rivals.iter().copied())?;
        }
        later.check_drain(&[machine], &candidate.pods, When::Eventually)?;
        let mut pods = (candidate.pods.iter()).filter_map(|x| Some((x, cluster.shape(x.shape)?)));
        let obstacle = (pods.clone().find_map(|(_, shape)| never_replaced(shape)))
            .or_else(|| (pods.find(|(_, x)| x.is_a_jobs())).map(|(pod, _)| words::job_runs(pod)))
            .or_else(|| timers::resting(round, candidate));
        obstacle.map_or(Ok(()), |reason| Err(reason.into()))
    }
}

/// For given prices and for estimates: the first window, and the one whose turn it is.
pub(super) fn windows<'a>(
    round: &mut Round,
    olds: &[(Old<'a>, bool)],
) -> Vec<(Vec<Old<'a>>, bool)> {
    let mut windows = Vec::new();
    for alike in olds.chunk_by(|a, b| a.1 == b.1) {
        let mut all = alike.chunks(WINDOW);
        let (first, others) = (all.next(), all.len() as i64);
        let turn_ms = TURN_MS.max(pause::length_ms(round));
        let turn = round.now.div_euclid(turn_ms);
        if others > 1 {
            round
                .answer
                .wake_at(turn.saturating_add(1).saturating_mul(turn_ms));
        }
        let second = all.nth(turn.rem_euclid(others.max(1)) as usize);
        windows.extend(
            first
                .into_iter()
                .chain(second)
                .map(|x| (x.iter().map(|x| x.0).collect(), x[0].1)),
        );
    }
    windows
}
