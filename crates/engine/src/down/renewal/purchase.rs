//! Whether a node that is due may go now, and what must be bought first.

use plimsoll_proto::rules::{Commitments, Veto, When, machine_veto, pods_to_evict, rival_veto};
use plimsoll_proto::v1::{Machine, Reason, ReasonCode};
use rustc_hash::FxHashMap;

use super::due::Due;
use crate::buy::Market;
use crate::down::candidate::is_rival;
use crate::down::homes::{self, Mover};
use crate::down::methods::check_scale_down;
use crate::down::{timers, waiting};
use crate::memory::Subject;
use crate::round::Round;
use crate::scene::{Origin, Scene};
use crate::survey::Survey;
use crate::undo::Undo;
use crate::work::stopped_early;

/// For one old node. Its group's template may have become smaller.
const MOST_NODES: i32 = 16;

#[derive(Clone, Copy)]
pub(super) struct Purchase {
    /// Its place in the survey.
    pub group: usize,
    pub nodes: i32,
}

pub(super) struct Planner<'s, 'a> {
    survey: &'a Survey<'a>,
    pub market: Market<'a>,
    now: &'s Commitments<'a>,
    /// With no drain in flight.
    later: Commitments<'a>,
    /// As `later`, and counts on one more node in each group that has an entry in `rivals`.
    after_a_purchase: Commitments<'a>,
    /// By group.
    rivals: FxHashMap<usize, Vec<&'a Machine>>,
}

impl<'s, 'a> Planner<'s, 'a> {
    pub(super) fn new(
        round: &Round<'a>,
        survey: &'a Survey<'a>,
        commitments: &'s Commitments<'a>,
    ) -> Self {
        Self {
            survey,
            market: Market::new(
                round,
                survey,
                commitments.ledger.clone().without_spot_shares(),
            ),
            now: commitments,
            later: commitments.after_drains(),
            after_a_purchase: commitments.after_drains(),
            rivals: FxHashMap::default(),
        }
    }

    /// What keeps the node whatever else is under way.
    pub(super) fn check_node(&mut self, round: &Round, old: &Due) -> Result<(), Veto> {
        let (cluster, view) = (round.cluster, &self.survey.groups[old.group]);
        match old.is_ordered() {
            true => self.survey.unhealthy.clone().map_or(Ok(()), Err)?,
            false => check_scale_down(round, self.survey)?,
        }
        machine_veto(cluster, old.machine, Some(old.node), round.now)?;
        check_bookings(round, old)?;
        if !old.is_ordered() {
            self.check_headroom(old.group)?;
        }
        let rivals = self.rivals.entry(old.group).or_insert_with(|| {
            self.after_a_purchase.ledger.count_on(&view.group.id, 1);
            let staying = view.members.iter().filter(|x| !x.leaving);
            staying.map(|x| x.machine).filter(|x| is_rival(x)).collect()
        });
        let pods = pods_to_evict(cluster, &old.node.name, round.now)?;
        round.memory.check_culprits(cluster, &pods, round.now)?;
        (self.later).check_drain(&[old.machine], &pods, When::InOneMove)?;
        (self.after_a_purchase).check_capacity(old.machine, When::InOneMove)?;
        let api = view.group.api.clone().unwrap_or_default();
        rival_veto(&api, old.machine, rivals.iter().copied())?;
        round
            .memory
            .check_move(cluster, old.key(cluster), round.now)?;
        timers::rest_of(round, view.group, old.machine, old.is_ordered())
            .map_or(Ok(()), |x| Err(x.into()))
    }

    /// A node that is renewed gets a successor in its group. For one that is drained, only what its pods
    /// need is bought: in its own group if that can be, or else in the cheapest that takes them.
    pub(super) fn plan(
        &self,
        round: &Round<'a>,
        scene: &mut Scene<'a>,
        old: &Due,
    ) -> Result<Option<Purchase>, Veto> {
        check_turn(round)?;
        if scene.placement.work.is_exhausted() {
            return Err(stopped_early().into());
        }
        let movers = homes::movers(
            round.cluster,
            &scene.placement,
            &[&old.node.name],
            round.now,
        );
        let movers = movers
            .ok_or_else(|| stuck("one of its pods needs something that is not modelled".into()))?;
        let may_shrink = old.is_ordered()
            && self
                .later
                .check_capacity(old.machine, When::InOneMove)
                .is_ok();
        if may_shrink && check_room(scene, old, &movers, None).is_ok() {
            // Its drain would start at once.
            let pods = pods_to_evict(round.cluster, &old.node.name, round.now)?;
            return self
                .now
                .check_drain(&[old.machine], &pods, When::InOneMove)
                .map(|()| None);
        }
        let own = self.buy_from(round, scene, (old, &movers), old.group);
        if !may_shrink
            || own
                .as_ref()
                .map_or_else(|x| x.code() == ReasonCode::Parallelism, |_| true)
        {
            return own.map(Some);
        }
        let groups = &self.survey.groups;
        let mut others = Vec::from_iter(
            (0..groups.len())
                .filter(|x| *x != old.group && waiting::check_returnable(&groups[*x]).is_ok()),
        );
        others.sort_by_key(|x| {
            (
                !groups[*x].supply.is_proven(),
                groups[*x]
                    .price
                    .map_or((true, i64::MAX), |x| (x.estimated, x.hourly_micros)),
            )
        });
        let other =
            (others.into_iter()).find_map(|x| self.buy_from(round, scene, (old, &movers), x).ok());
        other.map_or(own, Ok).map(Some)
    }

    fn check_headroom(&self, group: usize) -> Result<i32, Veto> {
        let headroom = self.market.headroom(group);
        if headroom.nodes > 0 {
            return Ok(headroom.nodes);
        }
        let message = format!("no node can be bought first: {}", headroom.bound_by.message);
        Err(Reason {
            message,
            ..headroom.bound_by
        }
        .into())
    }

    /// The fewest nodes of the group with which the pods fit.
    fn buy_from(
        &self,
        round: &Round,
        scene: &mut Scene<'a>,
        (old, movers): (&Due, &[Mover<'a>]),
        group: usize,
    ) -> Result<Purchase, Veto> {
        let view = &self.survey.groups[group];
        let most = self.check_headroom(group)?.min(MOST_NODES);
        waiting::check_purchase(view, round.operations, false)?;
        let (mut purchase, mut last_stuck) = (Purchase { group, nodes: 1 }, None);
        while let Err(pod) = check_room(scene, old, movers, Some(purchase)) {
            if let Some(reason) = scene.placement.cut_short(movers[pod].kind) {
                return Err(reason.into());
            }
            // One more node that takes no more pods shows that none would help.
            if purchase.nodes == most || last_stuck.replace(pod) >= Some(pod) {
                let pod = &movers[pod].pod.id;
                return Err(stuck(format!(
                    "pod {pod} would fit on no other node that suits it, nor on a new one"
                )));
            }
            purchase.nodes += 1;
        }
        (self.now.ledger).check_spot_shares([(view.group, purchase.nodes)], [old.machine])?;
        Ok(purchase)
    }
}

/// A booking can hold a drain up for longer than a replacement waits. So a node whose replacement was
/// given up is not bought for again until the bookings have ended.
fn check_bookings(round: &Round, old: &Due) -> Result<(), Veto> {
    let has_failed = round
        .memory
        .failed_at(Subject::Removal(&old.machine.id))
        .is_some();
    let mut requests = round.cluster.requests().values().filter(|_| has_failed);
    let booking = requests.find_map(|x| {
        Some((
            &x.id,
            x.booked_until_unix_ms.filter(|end| round.now < *end)?,
        ))
    });
    booking.map_or(Ok(()), |(id, end)| {
        let message = format!(
            "its last replacement was given up, and ProvisioningRequest {id} has booked room"
        );
        Err(Reason::new(ReasonCode::RoomReserved, message)
            .until(end)
            .into())
    })
}

/// The next decision sees what this one has planned, and keeps room for it.
fn check_turn(round: &Round) -> Result<(), Veto> {
    let (plan, policy) = (&round.answer.plan, round.cluster.scale_down_policy());
    let most = policy.max_parallel_drains.min(policy.max_parallel_removals);
    let pursued = round.replacements.iter().filter(|x| x.is_pursued()).count();
    let why = if most < 1 || !plan.removals.is_empty() || !plan.replacements.is_empty() {
        "it waits its turn"
    } else if pursued >= most as usize {
        "another replacement is under way"
    } else {
        return Ok(());
    };
    let reason = Reason::new(ReasonCode::Parallelism, why);
    Err(reason
        .with_remedy("It is judged again once others have gone.")
        .into())
}

/// The error is the place of the pod that is stuck.
fn check_room<'a>(
    scene: &mut Scene<'a>,
    old: &Due,
    movers: &[Mover<'a>],
    purchase: Option<Purchase>,
) -> Result<(), usize> {
    let cluster = scene.placement.cluster;
    scene.trial(|scene| {
        if let Some(host) = scene.member_hosts[old.group][old.index] {
            homes::close(cluster, &mut scene.placement, host);
        }
        let existing = scene.open_hosts(true);
        let new = purchase
            .iter()
            .flat_map(|x| (0..x.nodes).map(|_| Origin::Planned(x.group)));
        let bought = Vec::from_iter(new.filter_map(|origin| scene.open(origin)));
        homes::settle(cluster, &mut scene.placement, movers, (existing, bought)).map(drop)
    })
}

fn stuck(why: String) -> Veto {
    let remedy = "Move the pod by hand, or relax what it asks for.";
    Reason::new(ReasonCode::NoRoomElsewhere, why)
        .with_remedy(remedy)
        .into()
}
