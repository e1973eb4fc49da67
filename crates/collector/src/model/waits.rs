//! One clock for each group: since when it has waited for a node, across Machines that were replaced.
//!
//! A MachineHealthCheck deletes a Machine that has no node sooner than our provision time ends, and
//! the set makes another. If each began afresh, the group would never be seen to fail.
//!
//! A size that is lowered and raised, in either order, looks the same in the watch of Machines: one
//! goes, and another comes. Only the watch of groups tells the two apart, and either watch may be late.
//! So each raise restarts the clock, which undoes what was handed on and bars what still would be.

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{DeleteMark, Group, Machine};

use super::store::Store;

/// A node's first conditions are stamped within this time of its registration.
const REGISTRATION_MS: i64 = 30_000;

impl Store {
    /// Call it before the group is stored.
    pub(super) fn review_wait(&mut self, id: &str, new: Option<&Group>, now: i64) {
        let Some(new) = new else {
            self.waits.remove(id);
            return;
        };
        let mut wait = self.waits.remove(id).unwrap_or_default();
        let old = (self.cluster().groups().get(id)).filter(|old| old.uid == new.uid);
        // A generation that we never saw may have been a decrease, and a new template deserves a new try.
        let restarts = old.is_none_or(|old| {
            new.replicas > old.replicas
                || new.generation.saturating_sub(old.generation) > 1
                || new.template_key != old.template_key
        });
        if old.is_some_and(|old| new.replicas < old.replicas) {
            wait.since = [None; 2];
        }
        if restarts {
            // A Machine's creation is stamped in whole seconds.
            (wait.since, wait.restarted_unix_ms) = ([None; 2], now - now % 1000);
            let heirs = (self.cluster().members(id)).filter(|x| x.awaited_since_unix_ms.is_some());
            for mut machine in Vec::from_iter(heirs.cloned()) {
                machine.awaited_since_unix_ms = None;
                self.set(&machine.id.clone(), Some(machine));
            }
        }
        self.waits.insert(id.into(), wait);
    }

    /// Gives the machine as it is to be stored.
    pub(super) fn carry_wait(&mut self, id: &str, new: Option<Machine>) -> Option<Machine> {
        let known = self.cluster().machines().get(id).cloned();
        let same = new.as_ref().zip(known.as_ref());
        let same = same.filter(|(new, known)| new.uid == known.uid);
        if let Some(known) = known.as_ref().filter(|x| !x.deleting) {
            let is_deleted = same.is_none_or(|(new, _)| new.deleting);
            let has_left = same.is_some_and(|(new, _)| new.group != known.group);
            let hands_on = is_deleted && has_kept_waiting(self.cluster(), known);
            if let Some(wait) = self.waits.get_mut(&known.group)
                && (is_deleted || has_left)
            {
                let is_recent = known.created_unix_ms >= wait.restarted_unix_ms;
                let since = known.awaited_since_unix_ms.unwrap_or(known.created_unix_ms);
                wait.since[usize::from(known.outdated)] = (hands_on && is_recent).then_some(since);
            }
        }
        let awaited_since_unix_ms = match same {
            Some((_, known)) => known.awaited_since_unix_ms,
            None => self.inheritance(new.as_ref()?),
        };
        new.map(|machine| Machine {
            awaited_since_unix_ms,
            ..machine
        })
    }

    /// A Machine beyond the replicas is of an increase that the watch has yet to show, and replaces
    /// nothing. Only a rollout keeps more Machines than replicas.
    fn inheritance(&self, machine: &Machine) -> Option<i64> {
        let (cluster, wait) = (self.cluster(), self.waits.get(&machine.group)?);
        let since = wait.since[usize::from(machine.outdated)]?;
        let group = cluster.group_of(machine)?;
        let others = || cluster.members(&group.id).filter(|x| x.id != machine.id);
        let is_short = (others().filter(|x| !x.deleting).count() as i64) < group.replicas.into();
        let rolls_out =
            group.id.starts_with("MachineDeployment/") && !group.cannot_shrink.is_empty();
        (is_short || rolls_out).then_some(since)
    }
}

/// Whether a Machine that goes never gave a node, and is not known to go by a decrement.
fn has_kept_waiting(cluster: &Cluster, machine: &Machine) -> bool {
    let never_served = match cluster.node_of(machine) {
        Some(node) => {
            let changed_after = (node.ready_changed_unix_ms).saturating_sub(node.created_unix_ms);
            !node.ready && changed_after <= REGISTRATION_MS
        }
        None => machine.node.is_empty(),
    };
    never_served && machine.mark() == DeleteMark::Unspecified
}

#[cfg(test)]
mod tests {
    use super::*;

    const GROUP: &str = "MachineDeployment/default/g";

    /// What the watches show, one a second.
    #[derive(Clone, Copy, Debug)]
    enum Event {
        /// The group at this generation, with these replicas.
        Size(i64, i32),
        Rollout,
        Made(&'static str),
        Marked(&'static str),
        Gone(&'static str),
    }
    use Event::*;

    /// The second from which the Machine `new` is awaited, if it inherits one. Before the events, a
    /// group of one is seen at second 0, and its Machine `old` is made at second 1.
    fn inherited(events: &[Event]) -> Option<i64> {
        let mut store = Store::default();
        for (second, event) in (0..).zip([Size(1, 1), Made("old")].iter().chain(events)) {
            let machine = |id: &str| Machine {
                id: id.into(),
                uid: id.into(),
                group: GROUP.into(),
                created_unix_ms: second * 1000,
                outdated: id.starts_with("outdated"),
                ..Machine::default()
            };
            match *event {
                Size(generation, replicas) => {
                    let group = Group {
                        id: GROUP.into(),
                        generation,
                        replicas,
                        ..Group::default()
                    };
                    store.set_group(GROUP, Some(group), second * 1000);
                }
                Rollout => {
                    let mut group = store.cluster().groups()[GROUP].clone();
                    group.cannot_shrink = "a rollout is under way".into();
                    store.set_group(GROUP, Some(group), second * 1000);
                }
                Made(id) => store.set_machine(id, Some(machine(id))),
                Marked(id) => {
                    let mut marked = store.cluster().machines()[id].clone();
                    marked.set_mark(DeleteMark::Person);
                    store.set_machine(id, Some(marked));
                }
                Gone(id) => store.set_machine(id, None),
            }
        }
        let since = store.cluster().machines()["new"].awaited_since_unix_ms;
        since.map(|ms| ms / 1000)
    }

    #[test]
    fn a_wait_goes_down_a_line_of_replacements_and_outlasts_a_decrease() {
        for events in [
            &[Gone("old"), Made("new")][..],
            &[Gone("old"), Made("next"), Gone("next"), Made("new")],
            &[Gone("old"), Made("new"), Size(2, 0)],
            &[Rollout, Made("surge"), Gone("old"), Made("new")],
        ] {
            assert_eq!(inherited(events), Some(1), "{events:?}");
        }
    }

    #[test]
    fn a_size_that_is_put_back_hands_on_no_wait_in_any_order_of_the_two_watches() {
        let (lowered, raised, gone, made) = (Size(2, 0), Size(3, 1), Gone("old"), Made("new"));
        for events in [
            &[lowered, raised, gone, made][..],
            &[lowered, gone, raised, made],
            &[lowered, gone, made, raised],
            &[gone, lowered, raised, made],
            &[gone, lowered, made, raised],
            &[gone, made, lowered, raised],
            &[raised, gone, made],
            &[gone, made, raised],
        ] {
            assert_eq!(inherited(events), None, "{events:?}");
        }
    }

    /// A fresh list gives the Machines by name, so the one that the decrease took may come first.
    #[test]
    fn an_increase_that_is_taken_back_hands_on_no_wait_in_any_order_of_the_two_watches() {
        let (raised, lowered, gone, made) = (Size(2, 2), Size(3, 1), Gone("old"), Made("new"));
        for events in [
            [raised, lowered, gone, made],
            [raised, gone, made, lowered],
            [gone, made, raised, lowered],
        ] {
            assert_eq!(inherited(&events), None, "{events:?}");
        }
    }

    #[test]
    fn the_machines_of_a_rollouts_old_set_neither_end_nor_lend_a_wait() {
        let (made, gone) = (Made("outdated"), Gone("outdated"));
        assert_eq!(inherited(&[made, Gone("old"), gone, Made("new")]), Some(1));
        assert_eq!(
            inherited(&[Marked("old"), Gone("old"), made, gone, Made("new")]),
            None
        );
    }

    #[test]
    fn neither_a_purchase_nor_a_marked_machines_successor_inherits() {
        for events in [
            &[Gone("old"), Size(2, 2), Made("new")][..],
            &[Gone("old"), Made("next"), Made("new"), Size(2, 2)],
            &[Marked("old"), Gone("old"), Made("new")],
        ] {
            assert_eq!(inherited(events), None, "{events:?}");
        }
    }

    #[test]
    fn the_clock_runs_again_after_a_restart() {
        let events = [Size(3, 1), Gone("old"), Made("a"), Gone("a"), Made("new")];
        assert_eq!(inherited(&events), Some(4));
    }
}
