//! The removals in flight, and whether one more may start.

use std::collections::{BTreeMap, BTreeSet};

use super::drain::{Fate, fate};
use super::{Veto, nodes_in_a_turn};
use crate::contract::v1::{Machine, Operation, Reason, ReasonCode};
use crate::snapshot::{Cluster, PodRow};

#[derive(Clone, Debug)]
pub struct Parallelism<'a> {
    cluster: &'a Cluster,
    removals: i64,
    /// The removals that have pods to evict.
    drains: i64,
}

impl<'a> Parallelism<'a> {
    pub fn new(cluster: &'a Cluster, operations: &[Operation], now: i64) -> Self {
        let takes_a_turn = |x: &&Operation| {
            x.is_removal() && (cluster.machines().get(&x.machine)).is_none_or(Self::takes_a_turn)
        };
        let removals = || operations.iter().filter(takes_a_turn);
        // A drain goes on with the pods that it was allowed, though a rule may now protect one.
        let has_pods = |operation: &&Operation| {
            cluster.pods_on(&operation.node).any(|pod| {
                pod.gone_by_unix_ms().is_none()
                    && fate(cluster, pod, now).map_or(true, |fate| fate == Fate::Evicted)
            })
        };
        // A replacement evicts from no more nodes than may be drained, however many it has closed.
        let mut replacements: BTreeMap<&str, usize> = BTreeMap::new();
        let mut drains = 0;
        for operation in removals().filter(has_pods) {
            let nodes = replacements.entry(&operation.replacement).or_default();
            *nodes += 1;
            drains +=
                i64::from(operation.replacement.is_empty() || *nodes <= nodes_in_a_turn(cluster));
        }
        Self {
            cluster,
            removals: removals().count() as i64,
            drains,
        }
    }

    /// A machine that has failed, or has no node, serves nobody, and so waits for no turn.
    pub fn takes_a_turn(machine: &Machine) -> bool {
        !machine.failed && !machine.node.is_empty()
    }

    /// Checks that these machines may all be closed now, and that the drain of the first may start.
    pub fn check(&self, machines: &[&Machine], pods: &[&PodRow]) -> Result<(), Veto> {
        let policy = self.cluster.scale_down_policy();
        let removals = machines.iter().filter(|x| Self::takes_a_turn(x)).count() as i64;
        let drains = || {
            let occupied = BTreeSet::from_iter(pods.iter().map(|pod| pod.node())).len();
            occupied.clamp(1, nodes_in_a_turn(self.cluster)) as i64
        };
        let (what, most, flag) = if removals == 0 {
            return Ok(());
        } else if self.removals + removals > policy.max_parallel_removals.into() {
            (
                "removals",
                policy.max_parallel_removals,
                "--max-scale-down-parallelism",
            )
        } else if !pods.is_empty() && self.drains + drains() > policy.max_parallel_drains.into() {
            (
                "drains",
                policy.max_parallel_drains,
                "--max-drain-parallelism",
            )
        } else {
            return Ok(());
        };
        let message = format!("it waits its turn: the limit on {what} in flight is {most}");
        let reason = Reason::new(ReasonCode::Parallelism, message).with_number("max", most);
        Err(reason.with_remedy(format!("Raise {flag}.")).into())
    }

    /// Adds a removal that [`Self::check`] allowed.
    pub fn add(&mut self, machine: &Machine, pods: &[&PodRow]) {
        if Self::takes_a_turn(machine) {
            self.removals += 1;
            self.drains += i64::from(!pods.is_empty());
        }
    }
}
