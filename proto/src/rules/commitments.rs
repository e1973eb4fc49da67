//! The one answer to "may this step be taken?", for the engine and for the guard.

use super::{Budgets, Ledger, Pace, Parallelism, Veto, check_replicas, check_stuck_replicas};
use crate::contract::v1::{Machine, Operation};
use crate::snapshot::PodRow;

/// What the work in flight has claimed, with the steps that have been added since.
#[derive(Clone)]
pub struct Commitments<'a> {
    /// Limits, quotas and bounds.
    pub ledger: Ledger<'a>,
    /// The windows and rates of ScalingPolicies.
    pub pace: Pace<'a>,
    budgets: Budgets<'a>,
    parallelism: Parallelism<'a>,
    now: i64,
}

/// When a drain would start, which decides what it must wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// It waits for its turn, and for every replica that is not Ready.
    Now,
    /// The same for the machines of a replacement, which take one turn. Their drain itself waits
    /// for replicas that are only starting.
    InOneMove,
    /// An earlier leader began it, so its windows and its replicas have been judged.
    Resumed,
    /// Once its turn has come. Only what would not pass by itself stands in its way.
    Eventually,
}

impl<'a> Commitments<'a> {
    /// The ledger and the pace must count the same operations.
    pub fn new(ledger: Ledger<'a>, pace: Pace<'a>, operations: &[Operation], now: i64) -> Self {
        Self {
            budgets: Budgets::new(ledger.cluster(), operations),
            parallelism: Parallelism::new(ledger.cluster(), operations, now),
            ledger,
            pace,
            now,
        }
    }

    /// For a drain that starts later, when those in flight have given back their budgets and turns.
    pub fn after_drains(&self) -> Self {
        Self::new(self.ledger.clone(), self.pace.clone(), &[], self.now)
    }

    /// Checks that the machine's group and the cluster can do without it.
    pub fn check_capacity(&self, machine: &Machine, when: When) -> Result<(), Veto> {
        match when {
            When::Eventually => self.ledger.check_removal_in_time(machine),
            _ => self.ledger.check_removal(machine),
        }
    }

    /// Checks that these pods may be evicted from these machines.
    pub fn check_drain(
        &self,
        machines: &[&Machine],
        pods: &[&PodRow],
        when: When,
    ) -> Result<(), Veto> {
        if matches!(when, When::Now | When::InOneMove) {
            self.pace.check(machines)?;
        }
        if when != When::Eventually {
            self.parallelism.check(machines, pods)?;
        }
        self.budgets.check(pods)?;
        match when {
            When::Now => check_replicas(self.ledger.cluster(), pods, self.now),
            When::Resumed => Ok(()),
            When::InOneMove | When::Eventually => {
                check_stuck_replicas(self.ledger.cluster(), pods, self.now)
            }
        }
    }

    /// Adds a removal that the checks allowed. One that starts eventually takes no budget and no turn.
    pub fn add_removal(&mut self, machine: &'a Machine, pods: &[&PodRow], when: When) {
        self.ledger.remove(machine);
        if when != When::Eventually {
            self.pace.add(machine);
            self.parallelism.add(machine, pods);
            self.budgets.claim(pods.iter().copied());
        }
    }
}
