//! Checks removals together, so that no two count on the same room, budget or slack above a minimum.

use plimsoll_proto::rules::{Budgets, Commitments, Veto, When, rival_veto};
use plimsoll_proto::v1::{DeleteMark, Machine, MachineApi, Reason, ReasonCode, RemovalCause};
use plimsoll_proto::{Cluster, PodRow};
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidate::{Candidate, Pods, is_rival};
use super::preferences::Preferences;
use super::relocate::Relocator;
use crate::place::{Claimant, HostId, Placement, Presence};
use crate::undo::Undo;
use crate::work::{MATCH, stopped_early};

#[derive(Clone)]
pub(crate) enum Standing {
    Goes(RemovalCause),
    /// It is unneeded, but does not go now.
    Waits(Veto),
    Stays(Veto),
}

pub(crate) struct Inputs<'s, 'a> {
    pub cluster: &'a Cluster,
    pub commitments: &'s Commitments<'a>,
    /// In the order in which they would go, each with its host.
    pub candidates: &'s [Candidate<'a>],
    pub hosts: &'s [Option<HostId>],
    pub stayers: &'s [HostId],
    pub last_resorts: &'s [HostId],
    /// The names of the nodes that other removals and replacements are to empty.
    pub leaving: &'s [&'a str],
}

pub(crate) struct Chooser<'s, 'a> {
    given: &'s Inputs<'s, 'a>,
    placement: &'s mut Placement<'a>,
}

impl<'a> Inputs<'_, 'a> {
    pub(crate) fn chooser<'s>(&'s self, placement: &'s mut Placement<'a>) -> Chooser<'s, 'a> {
        Chooser {
            given: self,
            placement,
        }
    }
}

/// One walk down the candidates.
struct Walk<'a> {
    /// Now for the removals of this plan, and eventually for all that will come in time.
    when: When,
    commitments: Commitments<'a>,
    relocator: Relocator<'a>,
    /// By group: the machines that stay and that the controller might prefer.
    rivals: FxHashMap<usize, Vec<&'a Machine>>,
    /// Rivals with a person's mark that only wait for their turn to be drained.
    queued: FxHashSet<&'a str>,
}

impl<'a> Chooser<'_, 'a> {
    /// Which candidates can all go, given time.
    pub(crate) fn find_unneeded(&mut self) -> Vec<Standing> {
        let undecided = |_| Standing::Goes(RemovalCause::Unspecified);
        let mut standings: Vec<Standing> = self.given.candidates.iter().map(undecided).collect();
        self.select(&mut standings, When::Eventually);
        standings
    }

    /// Which of those whose timers have ended go now. No unneeded node takes their pods.
    pub(crate) fn choose_removals(&mut self, standings: &mut [Standing]) {
        if !standings
            .iter()
            .any(|standing| matches!(standing, Standing::Goes(_)))
        {
            return;
        }
        for (host, standing) in self.given.hosts.iter().zip(&*standings) {
            if let (Some(host), Standing::Goes(_) | Standing::Waits(_)) = (host, standing) {
                self.placement.set_presence(*host, Presence::Shut);
            }
        }
        self.select(standings, When::Now);
    }

    /// Whether pods fit can depend on the order of the walk. A node is found unneeded, its new
    /// timer moves it up, and there its pods find no room. It would lose its timer, move down, and
    /// be found unneeded again, for ever. So the order in which it got its timer is tried too.
    fn select(&mut self, standings: &mut [Standing], when: When) {
        let (candidates, mut second) = (self.given.candidates, standings.to_vec());
        let mut order = Vec::from_iter(0..candidates.len());
        let goes = |x: &Standing| matches!(x, Standing::Goes(_));
        let mut timed = order.clone();
        timed.retain(|x| candidates[*x].since.is_some() && goes(&standings[*x]));
        self.select_in(&order, standings, when);

        let lacks_room = |index: &usize| match &standings[*index] {
            Standing::Goes(_) => false,
            Standing::Waits(x) | Standing::Stays(x) => matches!(
                x.code(),
                ReasonCode::NoRoomElsewhere | ReasonCode::RoomReserved
            ),
        };
        let newest = timed.iter().filter_map(|x| candidates[*x].since).max();
        let Some(newest) = newest.filter(|_| timed.iter().any(lacks_room)) else {
            return;
        };
        order.sort_by_cached_key(|x| candidates[*x].order_before(newest));
        if order.is_sorted() || self.placement.work.is_exhausted() {
            return;
        }
        self.select_in(&order, &mut second, when);
        let kept = |standings: &[Standing]| {
            FxHashSet::from_iter(timed.iter().filter(|x| goes(&standings[**x])))
        };
        let (by_first, by_second) = (kept(standings), kept(&second));
        if by_second.len() > by_first.len() && by_second.is_superset(&by_first) {
            standings.swap_with_slice(&mut second);
        }
    }

    /// A machine may count on its rival going too. If the rival then stays, so must the machine,
    /// and the walk is repeated, since others may go in its place.
    fn select_in(&mut self, order: &[usize], standings: &mut [Standing], when: When) {
        let refuse = if when == When::Now {
            Standing::Waits
        } else {
            Standing::Stays
        };
        loop {
            let mut walk = self.start(order, standings, when);
            let verdicts = self.trial(|chooser| chooser.walk(&mut walk, order, standings));
            let mut is_settled = true;
            for (index, _) in verdicts.iter().filter(|(_, verdict)| verdict.is_ok()) {
                if let Err(veto) = self.check_rivals(&walk, *index) {
                    (standings[*index], is_settled) = (refuse(veto), false);
                }
            }
            if is_settled {
                for (index, verdict) in verdicts {
                    standings[index] = verdict.map_or_else(refuse, Standing::Goes);
                }
                return;
            }
        }
    }

    fn start(&self, order: &[usize], standings: &[Standing], when: When) -> Walk<'a> {
        // Those least likely to go take pods first.
        let mut open = FxHashSet::from_iter(self.given.last_resorts);
        let hosts = order.iter().rev().filter_map(|x| self.given.hosts[*x]);
        let last_resorts = Vec::from_iter(hosts.filter(|host| open.remove(host)));
        let may_go: FxHashSet<&String> = (self.given.candidates.iter().zip(standings))
            .filter(|(x, standing)| x.is_rival() && matches!(standing, Standing::Goes(_)))
            .map(|(x, _)| &x.member.machine.id)
            .collect();
        let mut rivals: FxHashMap<usize, Vec<&Machine>> = FxHashMap::default();
        for Candidate { group, view, .. } in self.given.candidates {
            rivals.entry(*group).or_insert_with(|| {
                let machines = view.members.iter().map(|member| member.machine);
                let staying = machines
                    .filter(|x| is_rival(x) && !self.given.commitments.ledger.is_leaving(x));
                staying
                    .filter(|machine| !may_go.contains(&machine.id))
                    .collect()
            });
        }
        Walk {
            when,
            commitments: match when {
                When::Now => self.given.commitments.clone(),
                _ => self.given.commitments.after_drains(),
            },
            relocator: Relocator::new(
                self.given.cluster,
                [self.given.stayers, &last_resorts],
                Preferences::new(self.given.cluster, self.given.leaving),
            ),
            rivals,
            queued: FxHashSet::default(),
        }
    }

    /// A verdict on each candidate that may still go.
    fn walk(
        &mut self,
        walk: &mut Walk<'a>,
        order: &[usize],
        standings: &[Standing],
    ) -> Vec<(usize, Result<RemovalCause, Veto>)> {
        let mut verdicts = Vec::new();
        for &index in order {
            let (candidate, standing) = (&self.given.candidates[index], &standings[index]);
            let mut stays = matches!(standing, Standing::Stays(_));
            if matches!(standing, Standing::Goes(_)) {
                let verdict = self.try_one(walk, index);
                stays = verdict.is_err();
                if stays && candidate.is_rival() {
                    let rivals = walk.rivals.entry(candidate.group).or_default();
                    let machine = candidate.member.machine;
                    rivals.push(machine);
                    let is_turn = |x: &Veto| {
                        use ReasonCode::{Parallelism, PodBudget, WorkloadNotReady};
                        matches!(x.code(), Parallelism | PodBudget | WorkloadNotReady)
                    };
                    if walk.when == When::Now
                        && machine.mark() == DeleteMark::Person
                        && verdict.as_ref().is_err_and(is_turn)
                    {
                        walk.queued.insert(&machine.id);
                    }
                }
                verdicts.push((index, verdict));
            }
            if stays && let Some(host) = self.given.hosts[index] {
                walk.relocator.add_stayer(host);
            }
        }
        verdicts
    }

    fn try_one(&mut self, walk: &mut Walk<'a>, index: usize) -> Result<RemovalCause, Veto> {
        let candidate = &self.given.candidates[index];
        let machine = candidate.member.machine;
        let has_nothing_to_drain = candidate.method.pods == Pods::NothingToDrain;
        self.placement.work.charge(25 * MATCH);
        if self.placement.work.is_exhausted() && !has_nothing_to_drain {
            return Err(stopped_early().into());
        }
        let (cluster, pods) = (self.given.cluster, &candidate.pods);
        walk.commitments.check_capacity(machine, walk.when)?;
        let cause = candidate.cause(&walk.commitments.ledger)?;
        self.check_rivals(walk, index)?;
        if !cluster.budgets().is_empty() {
            self.pay_for_budgets(pods)?;
        }
        walk.commitments.check_drain(&[machine], pods, walk.when)?;
        if let Some(host) = self.given.hosts[index].filter(|_| !has_nothing_to_drain) {
            if let Some(guest) = self.placement.guest(host) {
                return Err(reserved(guest).into());
            }
            if candidate.method.pods == Pods::NeedRoom {
                // A group's maximum, a person's mark and an unready node outweigh any preference.
                let is_for_a_saving = cause == RemovalCause::Underutilized && !candidate.is_rival();
                let heeds_preferences = is_for_a_saving && cluster.scale_down_policy().consolidate;
                (walk.relocator).vacate(self.placement, host, heeds_preferences)?;
            }
        }
        walk.commitments.add_removal(machine, pods, walk.when);
        Ok(cause)
    }

    fn pay_for_budgets(&mut self, pods: &[&PodRow]) -> Result<(), Veto> {
        for pod in pods {
            let kind = self.placement.kind_of(pod);
            if let Some(reason) = kind.and_then(|kind| self.placement.cut_short(kind)) {
                return Err(reason.into());
            }
            (self.placement.work)
                .charge((3 + 2 * Budgets::effort(self.given.cluster, pod)) * MATCH);
        }
        Ok(())
    }

    fn check_rivals(&mut self, walk: &Walk, index: usize) -> Result<(), Veto> {
        let Candidate {
            group,
            view,
            member,
            ..
        } = &self.given.candidates[index];
        let rivals = walk.rivals.get(group).map_or(&[][..], Vec::as_slice);
        self.placement.work.charge(rivals.len());
        let plain = MachineApi::default();
        let api = view.group.api.as_ref().unwrap_or(&plain);
        // Marked machines are drained one after another, and then share a decrement.
        let is_marked = member.machine.mark() == DeleteMark::Person;
        let staying = rivals
            .iter()
            .filter(|x| !(is_marked && walk.queued.contains(x.id.as_str())));
        rival_veto(api, member.machine, staying.copied())
    }
}

impl Undo for Chooser<'_, '_> {
    type Checkpoint = usize;

    fn checkpoint(&self) -> usize {
        self.placement.checkpoint()
    }

    fn roll_back(&mut self, checkpoint: usize) {
        self.placement.roll_back(checkpoint);
    }
}

fn reserved(guest: Claimant) -> Reason {
    if let Claimant::Booking(request) = guest {
        let message = format!(
            "room on it is booked for ProvisioningRequest {}",
            request.id
        );
        let reason =
            Reason::new(ReasonCode::RoomReserved, message).with_name("request", &request.id);
        return Reason {
            until_unix_ms: request.booked_until_unix_ms,
            ..reason.with_remedy("It ends with the booking.")
        };
    }
    let Claimant::Pod(pod) = guest else {
        return Reason::new(
            ReasonCode::RoomReserved,
            "room on it is kept for a CapacityBuffer",
        )
        .with_remedy("Make the buffer smaller.");
    };
    let message = if pod.is_bound() {
        format!(
            "pod {} needs room on it when node {} goes",
            pod.id,
            pod.node()
        )
    } else {
        format!("pending pod {} needs room on it", pod.id)
    };
    Reason::new(ReasonCode::RoomReserved, message)
        .with_remedy("It is judged again once that pod has been placed.")
        .with_name("pod", &pod.id)
}
