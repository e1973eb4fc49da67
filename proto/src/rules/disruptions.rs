//! The removals in flight, and whether one more may start.

use std::collections::BTreeSet;

use super::Veto;
use super::drain::{Fate, fate};
use crate::contract::v1::{Machine, Operation, Pod, Reason, ReasonCode};
use crate::snapshot::Cluster;

#[derive(Clone, Debug)]
pub struct Disruptions<'a> {
    cluster: &'a Cluster,
    removals: i64,
    /// The removals that have pods to evict.
    drains: i64,
}

impl<'a> Disruptions<'a> {
    pub fn new(cluster: &'a Cluster, operations: &[Operation], now: i64) -> Self {
        let removals = || operations.iter().filter(|x| x.is_removal());
        // A drain goes on with the pods that it was allowed, though a rule may now protect one.
        let has_pods = |operation: &&Operation| {
            cluster.pods_on(&operation.node).any(|pod| {
                pod.gone_by_unix_ms.is_none()
                    && fate(cluster, pod, now).map_or(true, |fate| fate == Fate::Evicted)
            })
        };
        // A replacement evicts from one node at a time, however many it has closed.
        let mut replacements = BTreeSet::new();
        let is_another =
            |x: &&Operation| x.replacement.is_empty() || replacements.insert(x.replacement.clone());
        Self {
            cluster,
            removals: removals().count() as i64,
            drains: removals().filter(has_pods).filter(is_another).count() as i64,
        }
    }

    /// A machine that has failed, or has no node, serves nobody, and so waits for no turn.
    pub fn takes_a_turn(machine: &Machine) -> bool {
        !machine.failed && !machine.node.is_empty()
    }

    /// Checks that a removal which would evict these pods may start now.
    pub fn check(&self, machine: &Machine, pods: &[&Pod]) -> Result<(), Veto> {
        let policy = self.cluster.scale_down_policy();
        let (what, most, flag) = if !Self::takes_a_turn(machine) {
            return Ok(());
        } else if self.removals >= policy.max_parallel_removals.into() {
            (
                "removals",
                policy.max_parallel_removals,
                "--max-scale-down-parallelism",
            )
        } else if !pods.is_empty() && self.drains >= policy.max_parallel_drains.into() {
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

    /// Checks that a replacement's machines may all be closed now. Together they are one drain.
    pub fn check_together(&self, machines: &[&Machine], pods: &[&Pod]) -> Result<(), Veto> {
        let others = machines.len().saturating_sub(1) as i64;
        let after_others = Self {
            removals: self.removals + others,
            ..*self
        };
        machines
            .first()
            .map_or(Ok(()), |x| after_others.check(x, pods))
    }

    /// Adds a removal that [`Self::check`] allowed.
    pub fn add(&mut self, machine: &Machine, pods: &[&Pod]) {
        if Self::takes_a_turn(machine) {
            self.removals += 1;
            self.drains += i64::from(!pods.is_empty());
        }
    }
}
