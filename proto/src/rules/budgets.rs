//! Disruption budgets, judged as the Eviction API judges them. A Job's retries are a budget too.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::jobs::JobEvictions;
use super::{Veto, is_expendable, surge_for};
use crate::contract::v1::{Budget, Operation, PodState, Reason, ReasonCode, Shape};
use crate::snapshot::{Cluster, PodRow};

/// The evictions that drains have claimed, so that two nodes never count on the same one.
#[derive(Clone, Debug)]
pub struct Budgets<'a> {
    cluster: &'a Cluster,
    /// In the order of their ids, by which the snapshot numbers them.
    all: Arc<[&'a Budget]>,
    /// By place in `all`.
    claimed: FxHashMap<usize, i32>,
    jobs: JobEvictions<'a>,
}

impl<'a> Budgets<'a> {
    /// Starts with what the removals in flight have still to evict.
    pub fn new(cluster: &'a Cluster, operations: &[Operation]) -> Self {
        let mut budgets = Self {
            cluster,
            all: cluster.budgets().values().collect(),
            claimed: FxHashMap::default(),
            jobs: JobEvictions::default(),
        };
        for operation in operations {
            budgets.claim(cluster.pods_on(&operation.node));
        }
        budgets
    }

    /// Checks that one node's pods can be evicted. A drain that has a budget to itself may need
    /// more than it allows now: the pods then go one after another, as their replacements start.
    /// No room is kept for an expendable pod, so nothing may wait for its replacement.
    pub fn check(&self, pods: &[&PodRow]) -> Result<(), Veto> {
        self.jobs.check(self.cluster, pods)?;
        if self.cluster.budgets().is_empty() {
            return Ok(());
        }
        let mut needed: FxHashMap<usize, (i32, bool)> = FxHashMap::default();
        needed.reserve(pods.len());
        for pod in pods {
            let [place, others @ ..] = self.guarding(pod) else {
                continue;
            };
            let budget = self.all[*place];
            if let [second, ..] = others {
                let why = format!(
                    "and also under {}, which the Eviction API refuses",
                    self.all[*second].id
                );
                return Err(veto(
                    pod,
                    budget,
                    &why,
                    "Make the budgets' selectors disjoint.",
                ));
            }
            if !takes_from(budget, pod) {
                continue;
            }
            let (needs, has_expendable) = needed.entry(*place).or_default();
            *needs += 1;
            let shape = self.cluster.shape(pod.shape);
            *has_expendable |= shape.is_some_and(|shape| is_expendable(self.cluster, shape));
            let (allowed, claimed) = (budget.disruptions_allowed, self.claimed.get(place));
            if allowed < 1 && !(budget.allows_after_surge && surge_for(self.cluster, pod).is_some())
            {
                let remedy = "Add a healthy replica, or relax the budget.";
                return Err(veto(pod, budget, "which allows no disruption", remedy));
            }
            if *has_expendable && *needs > allowed.max(1) {
                let why = "which would wait for an expendable pod that may find no room";
                let remedy = "Relax the budget, or raise the priority of its pods.";
                return Err(veto(pod, budget, why, remedy));
            }
            if claimed.is_some_and(|claimed| claimed.saturating_add(*needs) > allowed) {
                let remedy = "It ends when that drain does.";
                return Err(veto(pod, budget, "which another drain is using", remedy));
            }
        }
        Ok(())
    }

    /// How many selectors [`Self::check`] or [`Self::claim`] may have to try for the pod.
    pub fn effort(cluster: &Cluster, pod: &PodRow) -> usize {
        cluster.coverage(pod.shape).map_or(0, |x| x.tried)
    }

    pub fn claim<'p>(&mut self, pods: impl IntoIterator<Item = &'p PodRow>) {
        for pod in pods {
            self.jobs.claim(self.cluster, pod);
            for &place in self.guarding(pod) {
                if takes_from(self.all[place], pod) {
                    *self.claimed.entry(place).or_default() += 1;
                }
            }
        }
    }

    /// The places of the budgets that the Eviction API would consult. It skips them for a pod that
    /// has not started or is already being deleted.
    fn guarding(&self, pod: &PodRow) -> &'a [usize] {
        let consulted = pod.state() == PodState::Running && pod.gone_by_unix_ms().is_none();
        if consulted {
            matching(self.cluster, pod.shape)
        } else {
            &[]
        }
    }
}

/// Whether an evicted pod may count on this one's room. The scheduler preempts in spite of a
/// budget, so the eviction would disrupt a workload that has asked not to be.
pub fn yields_to_an_evicted_pod(cluster: &Cluster, shape: &Shape) -> bool {
    is_expendable(cluster, shape) && matching(cluster, shape.id).is_empty()
}

/// The places of the budgets that select a shape.
pub(super) fn matching(cluster: &Cluster, shape: u64) -> &[usize] {
    cluster.coverage(shape).map_or(&[], |x| &x.places)
}

/// Checks that no budget still needs a pod that may be running on a node that is cut off. The pod
/// no longer counts as healthy, so a budget that is met has done without it.
pub(super) fn check_cut_off(cluster: &Cluster, pod: &PodRow) -> Result<(), Veto> {
    let is_short = |x: &&Budget| x.current_healthy < x.desired_healthy && !x.always_allow_unhealthy;
    let places = matching(cluster, pod.shape).iter();
    let mut budgets = places.filter_map(|place| cluster.budgets().values().nth(*place));
    budgets.find(is_short).map_or(Ok(()), |budget| {
        let remedy = "Relax the budget, or set its unhealthyPodEvictionPolicy to AlwaysAllow.";
        Err(veto(pod, budget, "which has too few healthy pods", remedy))
    })
}

fn takes_from(budget: &Budget, pod: &PodRow) -> bool {
    let met = budget.desired_healthy > 0 && budget.current_healthy >= budget.desired_healthy;
    pod.ready || !(budget.always_allow_unhealthy || met)
}

fn veto(pod: &PodRow, budget: &Budget, why: &str, remedy: &str) -> Veto {
    let message = format!("pod {} is under budget {}, {why}", pod.id, budget.id);
    let reason = Reason::new(ReasonCode::PodBudget, message).with_remedy(remedy);
    let reason = reason
        .with_name("pod", &pod.id)
        .with_name("budget", &budget.id);
    reason
        .with_number("disruptions_allowed", budget.disruptions_allowed)
        .into()
}
