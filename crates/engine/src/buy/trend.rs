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

/// What a group's nodes tell of the pods to come.
#[derive(Clone, Copy, Default)]
pub(crate) struct Trend {
    has_grown_lately: bool,
    /// Millicores and bytes.
    running: [f64; 2],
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
        let awaited = [0, 1].map(|n| booting as f64 * size[n] as f64);
        Self {
            has_grown_lately: (record.and_then(|x| x.grew_at))
                .is_some_and(|at| round.now.saturating_sub(at) < period),
            running: requests.fold(awaited, |sum, x| [0, 1].map(|n| sum[n] + x[n] as f64)),
        }
    }
}

/// Accelerators are too dear to buy on a guess.
pub(super) fn may_be_bought_ahead(view: &GroupView) -> bool {
    (view.template.as_ref()).is_some_and(|x| !has_accelerator(&x.node.capacity))
}

/// The millicores and bytes that are likely to follow pods which these groups could take.
#[derive(Clone, Copy, Default)]
pub(super) struct Expected([f64; 2]);

impl Expected {
    pub(super) fn among(groups: impl Iterator<Item = Trend> + Clone) -> Self {
        let is_growing = groups.clone().any(|x| x.has_grown_lately);
        let running = |n: usize| groups.clone().map(|x| x.running[n]).sum::<f64>();
        Self([0, 1].map(|n| f64::from(is_growing) * TO_COME * running(n)))
    }

    /// Whether more is to come than these pods request.
    pub(super) fn outweighs(&self, pending: Basics) -> bool {
        (0..2).any(|n| self.0[n] > pending[n] as f64)
    }

    /// What will be used of this room, once it has taken all that it can of the pods to come.
    pub(super) fn on_top_of(&self, mut used: Basics, room: Basics) -> Basics {
        let share = |n: usize| room[n].saturating_sub(used[n]).max(0) as f64 / self.0[n].max(1.0);
        let share = share(0).min(share(1)).min(1.0);
        (0..2).for_each(|n| used[n] = used[n].saturating_add((share * self.0[n]) as i64));
        used
    }
}
