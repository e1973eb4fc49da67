//! Hands the wait for a node on from a Machine to its replacement.
//!
//! A MachineHealthCheck deletes a Machine that has no node sooner than our provision time ends, and
//! the set makes another. If each began afresh, the group would never be seen to fail.

use plimsoll_proto::v1::{Group, Machine};

use super::store::Store;

/// A node's first conditions are stamped within this time of its registration.
const REGISTRATION_MS: i64 = 30_000;

impl Store {
    /// Gives the machine as it is to be stored.
    pub(super) fn carry_wait(&mut self, id: &str, machine: Option<Machine>) -> Option<Machine> {
        let known = self.cluster().machines().get(id).cloned();
        let same = |known: &Machine| machine.as_ref().filter(|new| new.uid == known.uid);
        let awaited_since_unix_ms = match &known {
            Some(known) if same(known).is_some() => known.awaited_since_unix_ms,
            _ => None,
        };
        let is_new = known.as_ref().and_then(same).is_none();
        if let Some(known) = known.filter(|x| !x.deleting && same(x).is_none_or(|x| x.deleting)) {
            self.vacate(&known);
        }
        let machine = machine?;
        let vacancies = self.vacancies.get_mut(&machine.group).filter(|_| is_new);
        Some(Machine {
            awaited_since_unix_ms: vacancies.and_then(Vec::pop).or(awaited_since_unix_ms),
            ..machine
        })
    }

    fn vacate(&mut self, machine: &Machine) {
        // The size may have been put back before the controller got to this deletion.
        if let Some(surplus) = self.surpluses.get_mut(&machine.group).filter(|x| **x > 0) {
            *surplus -= 1;
            return;
        }
        let cluster = self.cluster();
        let never_served = match cluster.node_of(machine) {
            Some(node) => {
                let changed_after = node
                    .ready_changed_unix_ms
                    .saturating_sub(node.created_unix_ms);
                !node.ready && changed_after <= REGISTRATION_MS
            }
            None => machine.node.is_empty(),
        };
        let marks = [machine.mark(), machine.outweighed_mark()];
        if !never_served || marks.iter().any(|mark| mark.is_an_autoscalers()) {
            return;
        }
        let Some(group) = cluster.group_of(machine) else {
            return;
        };
        let alive = cluster.members(&group.id).filter(|x| !x.deleting).count();
        // A rollout's surge is beyond the replicas, and is replaced all the same.
        let is_surge = || !machine.outdated && cluster.members(&group.id).any(|x| x.outdated);
        if alive as i64 <= i64::from(group.replicas) || is_surge() {
            let since = machine
                .awaited_since_unix_ms
                .unwrap_or(machine.created_unix_ms);
            self.vacancies
                .entry(machine.group.clone())
                .or_default()
                .push(since);
        }
    }

    /// A lowered group replaces nothing, and an edited one deserves a fresh start. Each generation
    /// that a broken watch has skipped may have been a decrement, whose mark was missed too.
    pub(super) fn review_vacancies(&mut self, id: &str, new: Option<&Group>) {
        let both = self.cluster().groups().get(id).zip(new);
        let both = both.filter(|(old, new)| old.uid == new.uid);
        let skipped = both.map_or(0, |(old, new)| {
            new.generation
                .saturating_sub(old.generation)
                .saturating_sub(1)
        });
        let goes_on = |(old, new): (&Group, &Group)| {
            old.template_key == new.template_key && old.replicas <= new.replicas
        };
        if skipped > 0 || !both.is_some_and(goes_on) {
            self.vacancies.remove(id);
            let alive = self.cluster().members(id).filter(|x| !x.deleting).count() as i64;
            match new.map(|group| (alive - i64::from(group.replicas)).max(skipped.min(1))) {
                Some(surplus @ 1..) => self.surpluses.insert(id.into(), surplus),
                _ => self.surpluses.remove(id),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The wait of the Machine that follows one without a node, in a group of one that is next seen
    /// at this generation. In a rollout, an outdated Machine stands beside it.
    fn inherited_wait(generation: i64, rolls_out: bool) -> Option<i64> {
        let group = |generation| Group {
            id: "g".into(),
            replicas: 1,
            generation,
            ..Group::default()
        };
        let machine = |id: &str, created_unix_ms| Machine {
            id: id.into(),
            uid: id.into(),
            group: "g".into(),
            created_unix_ms,
            ..Machine::default()
        };
        let mut store = Store::default();
        store.set_group("g", Some(group(1)));
        let old = Machine {
            outdated: true,
            ..machine("old", 0)
        };
        store.set_machine("old", rolls_out.then_some(old));
        store.set_machine("first", Some(machine("first", 1_000)));
        store.set_group("g", Some(group(generation)));
        store.set_machine("first", None);
        store.set_machine("second", Some(machine("second", 9_000)));
        store.cluster().machines()["second"].awaited_since_unix_ms
    }

    #[test]
    fn a_wait_is_handed_on_unless_a_decrement_may_have_been_missed() {
        assert_eq!(inherited_wait(1, false), Some(1_000));
        assert_eq!(inherited_wait(2, false), Some(1_000));
        assert_eq!(inherited_wait(3, false), None);
    }

    #[test]
    fn the_surge_of_a_rollout_hands_its_wait_on() {
        assert_eq!(inherited_wait(1, true), Some(1_000));
    }
}
