//! Finds new homes for the pods of one node after another.

use std::cmp::Reverse;

use plimsoll_proto::rules::{Veto, anchors_first, follows, score_to_leave, surge_for};
use plimsoll_proto::v1::{Reason, ReasonCode};
use plimsoll_proto::{Cluster, PodRow};
use rustc_hash::FxHashMap;

use super::homes::{self, Mover};
use super::preferences::Preferences;
use super::suitable::Needs;
use crate::place::{Claimant, HostId, KindId, Placement, Presence, Resident, within};
use crate::undo::Undo;
use crate::work::CHECK;

pub(super) struct Relocator<'a> {
    cluster: &'a Cluster,
    preferences: Preferences<'a>,
    /// Hosts that stay, and the candidates, which are used only when those are full.
    lists: [Vec<HostId>; 2],
    /// By the first of kinds that are alike: how many hosts at the head of each list are known to have no room for it.
    cursors: FxHashMap<KindId, [usize; 2]>,
    /// A kind's cursors before each change.
    log: Vec<(KindId, [usize; 2])>,
}

/// A pod that found no new home.
struct Stuck<'a> {
    kind: KindId,
    pod: &'a PodRow,
    /// Its kind's cursors, if no pod had been moved yet, so that they hold after the roll-back.
    cursors: Option<[usize; 2]>,
    /// What was wrong with a node that had room for it.
    objection: Option<Veto>,
}

impl<'a> Relocator<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        lists: [&[HostId]; 2],
        preferences: Preferences<'a>,
    ) -> Self {
        Self {
            cluster,
            preferences,
            lists: lists.map(Vec::from),
            cursors: FxHashMap::default(),
            log: Vec::new(),
        }
    }

    /// Notes that a candidate stays after all.
    pub(crate) fn add_stayer(&mut self, host: HostId) {
        self.lists[0].push(host);
    }

    /// Closes a host and moves its pods, or changes nothing.
    pub(crate) fn vacate(
        &mut self,
        placement: &mut Placement<'a>,
        host: HostId,
        heeds_preferences: bool,
    ) -> Result<(), Veto> {
        // The undone moves free room, so the cursors go back with them. They skipped this host
        // while it was closed; `add_stayer` offers it again.
        let moved = (&mut *self, &mut *placement).attempt(|(relocator, placement)| {
            relocator.move_pods(placement, host, heeds_preferences)
        });
        moved.map_err(|stuck| {
            if let Some(cursors) = stuck.cursors {
                let alike = placement.first_alike(stuck.kind);
                let undone = self.cursors.insert(alike, cursors);
                self.log.push((alike, undone.unwrap_or_default()));
            }
            (stuck.objection).unwrap_or_else(|| homeless(placement, stuck.kind, stuck.pod).into())
        })
    }

    fn move_pods(
        &mut self,
        placement: &mut Placement<'a>,
        host: HostId,
        heeds_preferences: bool,
    ) -> Result<(), Stuck<'a>> {
        let (cluster, node) = (self.cluster, placement.site(host).node);
        let mut moving = placement.lift_workload(host);
        moving.retain(|resident| {
            !resident.is_terminating() && !placement.kind(resident.kind).expendable
        });
        let size = placement.size(host);
        moving.sort_by_key(|resident| {
            let [cpu, memory, _] = placement.kind(resident.kind).basics;
            Reverse(((cpu as f64 / size[0]).max(memory as f64 / size[1]) * 1e6) as i64)
        });
        // The scheduler will see the node as a tainted domain for as long as the drain lasts.
        placement.set_presence(host, Presence::Closed);
        // A pod that is surged still counts while its successor is placed.
        let is_surged = |x: &&Resident| {
            x.claimant
                .pod()
                .is_some_and(|x| surge_for(cluster, x).is_some())
        };
        (moving.iter().filter(is_surged)).for_each(|x| placement.place(host, *x));

        let successor = |resident: &Resident<'a>| {
            let pod = resident.claimant.pod()?;
            let kind = placement.kind_of(pod)?;
            Some((kind, pod, placement.kind(kind).shape))
        };
        let mut moving = Vec::from_iter(moving.iter().filter_map(successor));
        anchors_first(cluster, &mut moving, |&(_, pod, shape)| (pod, shape));
        let shapes = moving.iter().map(|(.., shape)| *shape);
        let followers = Vec::from_iter(shapes.filter(|shape| !shape.affinity.is_empty()));
        placement.work.charge(followers.len() * moving.len());

        for (index, &(kind, pod, shape)) in moving.iter().enumerate() {
            // Any host with room will do for most pods. For these, all hangs on which it is.
            let is_delicate = followers.iter().any(|x| follows(cluster, x, shape))
                || score_to_leave(cluster, pod, shape).is_some();
            let placed = if !placement.is_placeable(kind) {
                Err(None)
            } else if is_delicate {
                self.place_as_the_scheduler(placement, pod, heeds_preferences)
            } else {
                let needs = Needs::of(cluster, node, shape);
                self.find(placement, (kind, pod), needs, heeds_preferences)
                    .map(|home| placement.place(home, Resident::guest(kind, Claimant::Pod(pod))))
            };
            placed.map_err(|objection| {
                let cursors = self.cursors.get(&placement.first_alike(kind));
                Stuck {
                    kind,
                    pod,
                    cursors: cursors.copied().filter(|_| index == 0),
                    objection,
                }
            })?;
        }
        Ok(())
    }

    fn place_as_the_scheduler(
        &mut self,
        placement: &mut Placement<'a>,
        pod: &'a PodRow,
        heeds_preferences: bool,
    ) -> Result<(), Option<Veto>> {
        let mover = Mover::new(self.cluster, placement, pod).ok_or(None)?;
        let homes = self.lists.iter().find_map(|list| {
            placement.work.charge(CHECK * list.len());
            placement.cut_short(mover.kind).is_none().then_some(())?;
            let is_open = |host: &HostId| placement.presence(*host) == Presence::Open;
            let hosts = list.iter().copied().filter(is_open).collect();
            homes::settle(self.cluster, placement, &[mover], (hosts, Vec::new())).ok()
        });
        match homes.and_then(|homes| homes.first().copied()) {
            Some(home) if heeds_preferences => (self.preferences.make(placement, [(pod, home)]))
                .map_err(|undone| Some(undone.into())),
            Some(_) => Ok(()),
            None if placement.cut_short(mover.kind).is_some() => Err(None),
            None => {
                let shape = placement.kind(mover.kind).shape;
                Err(score_to_leave(self.cluster, pod, shape).map(|_| returning(pod).into()))
            }
        }
    }

    /// A host for the pod. The error tells what was wrong with the first that had room, if one had.
    fn find(
        &mut self,
        placement: &mut Placement<'a>,
        (kind, pod): (KindId, &'a PodRow),
        needs: Needs,
        heeds_preferences: bool,
    ) -> Result<HostId, Option<Veto>> {
        let mut objection = None;
        let requests = placement.kind(kind).basics;
        placement.serve(kind);
        let alike = placement.first_alike(kind);
        let cursors = self.cursors.entry(alike).or_default();
        self.log.push((alike, *cursors));
        for (list, cursor) in self.lists.iter().zip(cursors) {
            for (index, &host) in list.iter().enumerate().skip(*cursor) {
                placement.work.charge(1);
                if within(&requests, placement.room(host)) {
                    if placement.cut_short(kind).is_some() {
                        return Err(None);
                    }
                    // The cursors pass no host for these reasons, since other pods may differ in them.
                    let suits = needs.check(placement, host);
                    if suits.is_err() && objection.is_some() {
                        placement.work.charge(CHECK);
                        continue;
                    }
                    match (placement.check(kind, Claimant::Pod(pod), host), suits) {
                        (Ok(()), Err(unsuitable)) => {
                            objection =
                                Some(unsuitable.reason(pod, placement.kind(kind).shape).into());
                            continue;
                        }
                        (Ok(()), Ok(())) if !heeds_preferences => return Ok(host),
                        (Ok(()), Ok(())) => match self.preferences.make(placement, [(pod, host)]) {
                            Ok(()) => return Ok(host),
                            Err(undone) => {
                                objection.get_or_insert_with(|| undone.into());
                                continue;
                            }
                        },
                        (Err(misfit), _) if !misfit.is_local() => continue,
                        (Err(_), _) => {}
                    }
                }
                if index == *cursor {
                    *cursor += 1;
                }
            }
        }
        Err(objection)
    }
}

impl Undo for Relocator<'_> {
    type Checkpoint = [usize; 3];

    fn checkpoint(&self) -> [usize; 3] {
        let moves = self.preferences.checkpoint();
        [self.log.len(), self.lists[0].len(), moves]
    }

    fn roll_back(&mut self, [changes, stayers, moves]: [usize; 3]) {
        self.preferences.roll_back(moves);
        self.cursors.extend(self.log.drain(changes..).rev());
        self.lists[0].truncate(stayers);
    }
}

fn homeless(placement: &mut Placement, kind: KindId, pod: &PodRow) -> Reason {
    let (id, shape) = (&pod.id, placement.kind(kind).shape);
    let unmodelled = shape.unmodelled_beyond_claims();
    let reason = if !shape.request.is_empty() {
        let message = format!(
            "pod {id} consumes ProvisioningRequest {}, so no node would be bought for its successor",
            shape.request
        );
        Reason::new(ReasonCode::ConsumesRequest, message)
            .with_remedy("It ends when the pod does.")
            .with_name("request", &shape.request)
    } else if !shape.unplaceable.is_empty() {
        let message = format!("pod {id} fits on no other node: {}", shape.unplaceable);
        Reason::new(ReasonCode::NoRoomElsewhere, message)
            .with_remedy("Put that right, or move the pod by hand.")
    } else if !unmodelled.is_empty() {
        let message = format!("pod {id} needs something that is not modelled: {unmodelled}");
        Reason::new(ReasonCode::Unmodelled, message).with_remedy("Move the pod by hand.")
    } else if let Some(reason) = placement.cut_short(kind) {
        return reason;
    } else if let Some(why) = placement.failing_selector(kind) {
        let message = format!(
            "the successor of pod {id} would get no node: {}",
            why.message
        );
        Reason::new(ReasonCode::NoRoomElsewhere, message).with_remedy(why.remedy)
    } else if !shape.claims.is_empty() {
        let message = format!("pod {id} fits, with its devices, on no other node that stays");
        Reason::new(ReasonCode::NoRoomElsewhere, message)
            .with_remedy("Free such devices elsewhere.")
    } else {
        let message = format!("pod {id} fits on no other node that stays");
        let remedy = "Lower its requests, or relax its selectors, affinity or spread constraints.";
        Reason::new(ReasonCode::NoRoomElsewhere, message).with_remedy(remedy)
    };
    reason.with_name("pod", id)
}

fn returning(pod: &PodRow) -> Reason {
    let message = format!(
        "pod {} tolerates the taint of a closed node, and the scheduler would put its successor here again",
        pod.id
    );
    Reason::new(ReasonCode::NoRoomElsewhere, message)
        .with_remedy("Let it tolerate only the taints that it needs to.")
        .with_name("pod", &pod.id)
}
