//! A replacement is checked as a whole when it is asked for, and again before its drain.

use plimsoll_proto::PodRow;
use plimsoll_proto::rules::{self, MachineState, When};
use plimsoll_proto::v1::{Machine, Refusal, Replacement, Resize};

use super::{Guard, MAX_OPERATIONS, Refused, refuse, require};

/// Of old machines, and of purchases.
const MOST_PARTS: usize = 32;

impl<'a> Guard<'a> {
    pub(super) fn replacement(&mut self, step: &Replacement) -> Result<(), Refused> {
        self.may_remove()?;

        let (old, new) = (step.machines.len(), step.purchases.len());
        require(
            (1..=MOST_PARTS).contains(&old) && new <= MOST_PARTS,
            Refusal::Invalid,
            || {
                format!(
                    "a replacement has 1 to {MOST_PARTS} machines, and at most as many purchases"
                )
            },
        )?;
        // Each part takes a place in the journal, and so does its operation.
        require(
            self.in_flight + 2 * (old + new) <= MAX_OPERATIONS,
            Refusal::Busy,
            || format!("it would pass {MAX_OPERATIONS} operations in flight"),
        )?;
        // Other drains will have ended by the time that the nodes are there.
        let mut later = Self {
            commitments: self.commitments.after_drains(),
            ..self.clone()
        };
        for purchase in &step.purchases {
            let nodes = purchase.to.saturating_sub(purchase.from);
            later.commitments.ledger.count_on(&purchase.group, nodes);
        }
        let machines = later.check_old(&step.machines)?;
        // A spot share is judged by how the whole leaves it, and not by each purchase.
        let bought = step.purchases.iter().filter_map(|x| {
            Some((
                self.cluster.groups().get(&x.group)?,
                x.to.saturating_sub(x.from),
            ))
        });
        (self
            .commitments
            .ledger
            .check_spot_shares(bought, machines.iter().copied()))
        .map_err(refuse)?;
        let mut after = self.clone();
        for purchase in &step.purchases {
            after.purchase(purchase, &machines)?;
        }
        after
            .replaced
            .extend(machines.iter().map(|x| x.id.as_str()));
        machines.iter().for_each(|x| after.commitments.pace.add(x));
        after.in_flight += old + new;
        *self = after;
        Ok(())
    }

    /// The group must be at rest, so that the machines which it makes next are the purchase.
    fn purchase(&mut self, step: &Resize, old: &[&Machine]) -> Result<(), Refused> {
        require(step.to > step.from, Refusal::Invalid, || {
            "a purchase must be an increase".into()
        })?;
        let is_changing = self.changing.contains(step.group.as_str())
            || (self.commitments.ledger.account(&step.group)).is_some_and(|x| x.alive != x.size);
        require(!is_changing, Refusal::Busy, || {
            format!("{} is changing its size", step.group)
        })?;
        // A replacement that is given up returns what it bought. A renewal in an OnDelete rollout
        // needs no return: the next old Machine goes instead.
        let is_renewal = old.iter().any(|x| x.group == step.group);
        if let Some(group) = self.cluster.groups().get(&step.group) {
            let (name, cause) = (&group.name, &group.cannot_shrink);
            require(is_renewal || cause.is_empty(), Refusal::Frozen, || {
                format!("{name} could not give the nodes back: {cause}")
            })?;
        }
        self.resize(step, true)
    }

    /// Checks that these machines may be emptied together, as one drain.
    pub(super) fn check_old(&mut self, ids: &[String]) -> Result<Vec<&'a Machine>, Refused> {
        let cluster = self.cluster;
        let (mut machines, mut pods): (Vec<&Machine>, Vec<&PodRow>) = (Vec::new(), Vec::new());
        for id in ids {
            let machine = self.machine(id)?;
            (self.commitments.check_capacity(machine, When::InOneMove)).map_err(refuse)?;
            let state = rules::machine_state(cluster, machine, self.context.now);
            let group = cluster
                .group_of(machine)
                .filter(|_| state == MachineState::Ready);
            let group =
                group.ok_or_else(|| (Refusal::Invalid, format!("Machine {id} is not ready")))?;
            pods.extend(self.check_machine(group, machine)?);
            let others = cluster
                .members(&group.id)
                .filter(|x| !self.commitments.ledger.is_leaving(x));
            rules::rival_veto(&group.api.clone().unwrap_or_default(), machine, others)
                .map_err(refuse)?;
            self.commitments.ledger.remove(machine);
            machines.push(machine);
        }
        (self
            .commitments
            .check_drain(&machines, &pods, When::InOneMove))
        .map_err(refuse)?;
        Ok(machines)
    }
}
