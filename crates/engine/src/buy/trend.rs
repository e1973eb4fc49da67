//! Pods that come in a trickle would buy small nodes one by one, and each pays for its DaemonSets
//! and its gaps. So groups are compared as if the next hour's pods had come too.

use plimsoll_proto::rules::has_accelerator;

use crate::model::amounts_of;
use crate::place::Basics;
use crate::round::Round;
use crate::survey::GroupView;

/// Growth counts as going on for this many unneeded times: an hour, by default.
const TRICKLE: i64 = 6;
/// The pods to come, as a share of those that the groups run or have nodes on their way for.
const TO_COME: f64 = 0.1;
/// The room that is left on a full node, as a share of an average pod's.
const GAP: f64 = 0.5;

/// What a group's nodes tell of the pods to come.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trend {
    has_grown_lately: bool,
    /// Millicores, bytes and pods.
    running: [f64; 3],
    /// The millicores and bytes of the nodes on their way.
    awaited: [f64; 2],
}

impl Trend {
    pub(super) fn of(round: &Round, view: &GroupView) -> Self {
        if !may_be_bought_ahead(view) {
            return Self::default();
        }
        let record = round.memory.groups.get(&view.group.id);
        let period = view.policy.unneeded_time_ms.saturating_mul(TRICKLE);
        let requests = view.members.iter().map(|x| x.summary.occupants.requests);
        let booting = view.members.iter().filter(|x| x.is_coming()).count() + view.coming as usize;
        let size = (view.template.as_ref()).map_or([0; 4], |x| amounts_of(&x.node.allocatable));
        Self {
            has_grown_lately: (record.and_then(|x| x.grew_at))
                .is_some_and(|at| round.now.saturating_sub(at) < period),
            running: requests.fold([0.0; 3], |sum, x| [0, 1, 2].map(|n| sum[n] + x[n] as f64)),
            awaited: [0, 1].map(|n| booting as f64 * size[n] as f64),
        }
    }
}

/// Accelerators are too dear to buy on a guess.
pub(super) fn may_be_bought_ahead(view: &GroupView) -> bool {
    (view.template.as_ref()).is_some_and(|x| !has_accelerator(&x.node.capacity))
}

/// What is likely to follow pods which these groups could take, in millicores and bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Expected {
    to_come: [f64; 2],
    /// What will stay unused on each node, whatever its size.
    gap: [f64; 2],
}

impl Expected {
    pub(super) fn among(groups: impl Iterator<Item = Trend> + Clone) -> Self {
        let is_growing = groups.clone().any(|x| x.has_grown_lately);
        let running = |n: usize| groups.clone().map(|x| x.running[n]).sum::<f64>();
        let awaited = |n: usize| groups.clone().map(|x| x.awaited[n]).sum::<f64>();
        Self {
            to_come: [0, 1].map(|n| f64::from(is_growing) * TO_COME * (running(n) + awaited(n))),
            gap: [0, 1].map(|n| GAP * running(n) / running(2).max(1.0)),
        }
    }

    /// Whether more is to come than these pods request.
    pub(super) fn outweighs(&self, pending: Basics) -> bool {
        (0..2).any(|n| self.to_come[n] > pending[n] as f64)
    }

    /// What will be used of these nodes, once they have taken all that they can of the pods to come.
    pub(super) fn on_top_of(&self, mut used: Basics, (nodes, each): (i32, Basics)) -> Basics {
        let room = |n: usize| f64::from(nodes) * (each[n] as f64 - self.gap[n]);
        let share = |n: usize| (room(n) - used[n] as f64).max(0.0) / self.to_come[n].max(1.0);
        let share = share(0).min(share(1)).min(1.0);
        (0..2).for_each(|n| used[n] = used[n].saturating_add((share * self.to_come[n]) as i64));
        used
    }
}
