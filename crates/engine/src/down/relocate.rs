//! Finds new homes for the pods of one node after another.

use std::cmp::Reverse;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{Veto, surge_for};
use plimsoll_proto::v1::{Pod, Reason, ReasonCode};
use rustc_hash::FxHashMap;

use crate::place::{Claimant, HostId, KindId, Placement, Presence, Resident, within};
use crate::undo::Undo;
use crate::work::stopped_early;

pub(crate) struct Relocator {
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
    pod: &'a Pod,
    /// Its kind's cursors, if no pod had been moved yet, so that they hold after the roll-back.
    cursors: Option<[usize; 2]>,
}

impl Relocator {
    pub(crate) fn new(stayers: &[HostId], last_resorts: &[HostId]) -> Self {
        Self {
            lists: [stayers.to_vec(), last_resorts.to_vec()],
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
        cluster: &Cluster,
        placement: &mut Placement,
        host: HostId,
    ) -> Result<(), Veto> {
        // The undone moves free room, so the cursors go back with them. They skipped this host
        // while it was closed; `add_stayer` offers it again.
        let moved = (&mut *self, &mut *placement)
            .attempt(|(relocator, placement)| relocator.move_pods(cluster, placement, host));
        moved.map_err(|stuck| {
            if let Some(cursors) = stuck.cursors {
                let alike = placement.first_alike(stuck.kind);
                let undone = self.cursors.insert(alike, cursors);
                self.log.push((alike, undone.unwrap_or_default()));
            }
            homeless(placement, stuck.kind, stuck.pod).into()
        })
    }

    fn move_pods<'a>(
        &mut self,
        cluster: &Cluster,
        placement: &mut Placement<'a>,
        host: HostId,
    ) -> Result<(), Stuck<'a>> {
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

        for (index, &Resident { kind, claimant, .. }) in moving.iter().enumerate() {
            let Some(pod) = claimant.pod() else { continue };
            let is_known = placement.is_placeable(kind);
            let home = is_known.then(|| self.find(placement, kind, claimant));
            let Some(home) = home.flatten() else {
                let cursors = self
                    .cursors
                    .get(&placement.first_alike(kind))
                    .copied()
                    .filter(|_| index == 0);
                return Err(Stuck { kind, pod, cursors });
            };
            placement.place(home, Resident::guest(kind, claimant));
        }
        Ok(())
    }

    fn find(&mut self, placement: &mut Placement, kind: KindId, pod: Claimant) -> Option<HostId> {
        let requests = placement.kind(kind).basics;
        let alike = placement.first_alike(kind);
        let cursors = self.cursors.entry(alike).or_default();
        self.log.push((alike, *cursors));
        for (list, cursor) in self.lists.iter().zip(cursors) {
            for (index, &host) in list.iter().enumerate().skip(*cursor) {
                placement.work.charge(1);
                if within(&requests, placement.room(host)) {
                    if placement.work.is_exhausted() {
                        return None;
                    }
                    match placement.check(kind, pod, host) {
                        Ok(()) => return Some(host),
                        Err(misfit) if !misfit.is_local() => continue,
                        Err(_) => {}
                    }
                }
                if index == *cursor {
                    *cursor += 1;
                }
            }
        }
        None
    }
}

impl Undo for Relocator {
    type Checkpoint = (usize, usize);

    fn checkpoint(&self) -> (usize, usize) {
        (self.log.len(), self.lists[0].len())
    }

    fn roll_back(&mut self, (changes, stayers): (usize, usize)) {
        self.cursors.extend(self.log.drain(changes..).rev());
        self.lists[0].truncate(stayers);
    }
}

fn homeless(placement: &Placement, kind: KindId, pod: &Pod) -> Reason {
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
    } else if placement.work.is_exhausted() {
        return stopped_early();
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
