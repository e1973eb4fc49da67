//! Which groups may have Machines that the snapshot does not count.
//!
//! Replicas stand for the Machines that a late watch has not shown yet. If they are lowered
//! meanwhile, nothing does. Nor does anything stand for a new Machine while the watch has not shown
//! the deletions of an earlier decrease. Such a group is in doubt, and counts at its largest.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{DeleteMark, Group, Machine};

/// No watch that is still trusted is later than this.
const DEPARTURE_MS: i64 = 5 * 60_000;

#[derive(Default)]
pub(crate) struct Headcounts {
    /// By the group's UID.
    groups: BTreeMap<String, Headcount>,
    /// Groups that are gone, and when that was seen. Nothing stands for their unseen Machines.
    departed: Vec<(Group, i64)>,
}

#[derive(Default)]
struct Headcount {
    /// Enough of the group to list its Machines.
    address: Option<Group>,
    /// The last time that the snapshot was known to count all of the group's Machines.
    counted: Option<Counted>,
    /// The most Machines that the group may have had since.
    largest: i32,
}

#[derive(Clone, Copy)]
struct Counted {
    generation: i64,
    replicas: i32,
    /// Whether the snapshot had a Machine for each replica.
    all_shown: bool,
    has_surplus: bool,
}

impl Counted {
    /// Two generations may hide an increase that was taken back.
    fn holds_for(self, group: &Group) -> bool {
        match group.generation.saturating_sub(self.generation) {
            0 => true,
            1 if group.replicas > self.replicas => !self.has_surplus,
            1 => self.all_shown || group.replicas == self.replicas,
            _ => false,
        }
    }
}

impl Headcount {
    fn of(cluster: &Cluster, group: &Group) -> Self {
        let alive = cluster.alive_count(&group.id);
        let surplus = surplus(cluster, group);
        Self {
            counted: Some(Counted {
                generation: group.generation,
                replicas: group.replicas,
                all_shown: alive as i64 >= i64::from(group.replicas),
                has_surplus: surplus > 0,
            }),
            largest: largest(group).saturating_add(surplus),
            address: None,
        }
    }
}

fn address(group: &Group) -> Group {
    Group {
        uid: group.uid.clone(),
        namespace: group.namespace.clone(),
        name: group.name.clone(),
        api: group.api.clone(),
        machine_selector: group.machine_selector.clone(),
        ..Group::default()
    }
}

fn largest(group: &Group) -> i32 {
    let max = group.bounds.map_or(0, |bounds| bounds.max);
    max.max(group.replicas)
}

/// The Machines beyond the replicas, which may be deleting already. The ledger knows those that we marked.
fn surplus(cluster: &Cluster, group: &Group) -> i32 {
    let is_unexplained = |x: &&Machine| !x.deleting && x.mark() != DeleteMark::Plimsoll;
    let alive = cluster.members(&group.id).filter(is_unexplained).count();
    let alive = i32::try_from(alive).unwrap_or(i32::MAX);
    alive.saturating_sub(group.replicas).max(0)
}

impl Headcounts {
    /// The groups in doubt, by id, each with the most Machines that it may have. The snapshot must
    /// show our own last writes.
    pub(crate) fn doubts(&mut self, cluster: &Cluster, now: i64) -> BTreeMap<String, i32> {
        let (mut earlier, mut doubts) = (std::mem::take(&mut self.groups), BTreeMap::new());
        for group in cluster.groups().values() {
            let mut known = earlier.remove(&group.uid).unwrap_or_default();
            let address = known.address.take().unwrap_or_else(|| address(group));
            if known.counted.is_some_and(|x| x.holds_for(group)) {
                known = Headcount::of(cluster, group);
            } else {
                known.largest = known.largest.max(largest(group));
                doubts.insert(group.id.clone(), known.largest);
            }
            known.address = Some(address);
            self.groups.insert(group.uid.clone(), known);
        }
        let gone = earlier.into_values().filter_map(|known| known.address);
        self.departed.extend(gone.map(|group| (group, now)));
        doubts
    }

    /// The groups that are gone, and whose Machines the snapshot is not known to show.
    pub(crate) fn departed(&mut self, now: i64) -> Vec<Group> {
        (self.departed).retain(|(_, since)| now.saturating_sub(*since) < DEPARTURE_MS);
        self.departed
            .iter()
            .map(|(group, _)| group.clone())
            .collect()
    }

    pub(crate) fn forget_departed(&mut self, uid: &str) {
        self.departed.retain(|(group, _)| group.uid != uid);
    }

    /// Ends the doubt if the snapshot counts all of these Machines, and tells whether it does. They
    /// must have been listed live after `group` was taken from the snapshot.
    pub(crate) fn compare(&mut self, cluster: &Cluster, group: &Group, listed: &[Machine]) -> bool {
        let is_shown = |live: &Machine| {
            let seen = cluster.machines().get(&live.id);
            seen.is_some_and(|seen| seen.uid == live.uid && (seen.deleting || !live.deleting))
        };
        let count = i32::try_from(listed.len()).unwrap_or(i32::MAX);
        let known = self.groups.entry(group.uid.clone()).or_default();
        known.largest = known.largest.max(count);
        let is_counted = count <= group.replicas || listed.iter().all(is_shown);
        if is_counted {
            known.counted = Some(Counted {
                generation: group.generation,
                replicas: group.replicas,
                all_shown: false,
                has_surplus: surplus(cluster, group) > 0,
            });
        }
        is_counted
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{Bounds, Snapshot};

    use super::*;

    fn group(generation: i64, replicas: i32, max: i32) -> Group {
        Group {
            id: "a".into(),
            generation,
            replicas,
            bounds: Some(Bounds { min: 0, max }),
            ..Group::default()
        }
    }

    fn machines(count: usize) -> Vec<Machine> {
        let machine = |index: usize| Machine {
            id: index.to_string(),
            group: "a".into(),
            ..Machine::default()
        };
        (0..count).map(machine).collect()
    }

    fn cluster(group: Group, shown: usize) -> Cluster {
        Cluster::from(Snapshot {
            groups: vec![group],
            machines: machines(shown),
            ..Snapshot::default()
        })
    }

    /// At generation 1, with one replica and its Machine.
    fn counted() -> Headcounts {
        let (mut counts, group) = (Headcounts::default(), group(1, 1, 5));
        counts.compare(&cluster(group.clone(), 1), &group, &machines(1));
        assert_eq!(doubt(&mut counts, group, 1), None);
        counts
    }

    fn doubt(counts: &mut Headcounts, group: Group, shown: usize) -> Option<i32> {
        counts.doubts(&cluster(group, shown), 0).remove("a")
    }

    #[test]
    fn growth_and_the_removal_of_shown_machines_raise_no_doubt() {
        let mut counts = counted();
        for (generation, replicas, shown) in [(2, 2, 1), (3, 3, 1), (3, 3, 3), (4, 2, 3)] {
            assert_eq!(
                doubt(&mut counts, group(generation, replicas, 5), shown),
                None
            );
        }
    }

    #[test]
    fn a_decrease_before_the_machines_show_raises_one_though_the_maximum_fell_too() {
        let mut counts = counted();
        assert_eq!(doubt(&mut counts, group(2, 3, 1), 1), None);
        assert_eq!(doubt(&mut counts, group(3, 1, 1), 1), Some(3));
    }

    #[test]
    fn an_increase_before_the_deletions_show_raises_one_until_they_do() {
        let mut counts = counted();
        assert_eq!(doubt(&mut counts, group(2, 4, 4), 4), None);
        assert_eq!(doubt(&mut counts, group(3, 2, 4), 4), None);
        let (raised, mut listed) = (group(4, 3, 4), machines(4));
        assert_eq!(doubt(&mut counts, raised.clone(), 4), Some(6));

        (listed[0].deleting, listed[1].deleting) = (true, true);
        let mut snapshot = Snapshot {
            groups: vec![raised.clone()],
            machines: machines(4),
            ..Snapshot::default()
        };
        assert!(!counts.compare(&snapshot.clone().into(), &raised, &listed));
        snapshot.machines.clone_from(&listed);
        assert!(counts.compare(&snapshot.into(), &raised, &listed));
    }

    #[test]
    fn a_group_that_is_gone_is_remembered_for_a_while() {
        let mut counts = counted();
        counts.doubts(&Cluster::default(), 0);
        assert_eq!(counts.departed(DEPARTURE_MS - 1).len(), 1);
        assert_eq!(counts.departed(DEPARTURE_MS).len(), 0);
    }

    #[test]
    fn a_generation_that_was_never_seen_raises_a_doubt() {
        assert_eq!(doubt(&mut counted(), group(3, 1, 5), 1), Some(5));
    }

    #[test]
    fn a_new_leader_is_in_doubt_until_the_snapshot_has_what_it_lists() {
        let (mut counts, group) = (Headcounts::default(), group(7, 1, 2));
        assert_eq!(doubt(&mut counts, group.clone(), 1), Some(2));
        counts.compare(&cluster(group.clone(), 1), &group, &machines(4));
        assert_eq!(doubt(&mut counts, group.clone(), 1), Some(4));
        counts.compare(&cluster(group.clone(), 4), &group, &machines(4));
        assert_eq!(doubt(&mut counts, group, 4), None);
    }
}
