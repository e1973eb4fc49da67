//! Finds new homes for the pods of one node after another.

use std::cmp::Reverse;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Pod, Reason, ReasonCode};
use rustc_hash::FxHashMap;

use crate::place::{
    HostId, KindId, Placement, Presence, Resident, belongs_to_node, never_placed, within,
};
use crate::work::stopped_early;

pub(crate) struct Relocator {
    /// Hosts that stay, and the candidates, which are used only when those are full.
    lists: [Vec<HostId>; 2],
    /// By kind: how many hosts at the head of each list are known to have no room for it.
    cursors: FxHashMap<KindId, [usize; 2]>,
}

impl Relocator {
    pub(crate) fn new(stayers: &[HostId], last_resorts: &[HostId]) -> Self {
        Self {
            lists: [stayers.to_vec(), last_resorts.to_vec()],
            cursors: FxHashMap::default(),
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
        let checkpoint = placement.checkpoint();
        let mut moving = placement.lift(host, |pod| !belongs_to_node(cluster, pod));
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

        let cursors = |x: &Resident| {
            (
                x.kind,
                self.cursors.get(&x.kind).copied().unwrap_or_default(),
            )
        };
        let saved: Vec<_> = moving.iter().map(cursors).collect();
        for (index, &resident) in moving.iter().enumerate() {
            let Some(pod) = resident.pod else { continue };
            let is_known = never_placed(placement.kind(resident.kind).shape).is_none();
            if is_known && let Some(home) = self.find(placement, resident.kind, pod) {
                placement.place(
                    home,
                    Resident {
                        guest: true,
                        ..resident
                    },
                );
                continue;
            }
            placement.roll_back(checkpoint);
            // What was learned before the first move still holds, but for this host itself, which
            // is added to the stayers.
            if index > 0 {
                self.cursors.extend(saved);
            }
            return Err(homeless(placement, resident.kind, pod).into());
        }
        Ok(())
    }

    fn find(&mut self, placement: &mut Placement, kind: KindId, pod: &Pod) -> Option<HostId> {
        let requests = placement.kind(kind).basics;
        let cursors = self.cursors.entry(kind).or_default();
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

fn homeless(placement: &Placement, kind: KindId, pod: &Pod) -> Reason {
    let (id, unmodelled) = (&pod.id, &placement.kind(kind).shape.unmodelled);
    let reason = if !unmodelled.is_empty() {
        let message = format!("pod {id} needs something that is not modelled: {unmodelled}");
        Reason::new(ReasonCode::Unmodelled, message).with_remedy("Move the pod by hand.")
    } else if placement.work.is_exhausted() {
        return stopped_early();
    } else {
        let message = format!("pod {id} fits on no other node that stays");
        let remedy = "Lower its requests, or relax its selectors, affinity or spread constraints.";
        Reason::new(ReasonCode::NoRoomElsewhere, message).with_remedy(remedy)
    };
    reason.with_name("pod", id)
}
