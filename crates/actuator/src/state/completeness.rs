//! Whether the snapshot counts every Machine, which an increase under a limit depends on.
//!
//! Replicas stand for the Machines that a late watch has not shown yet. Say a group is raised, gets a
//! Machine, and is lowered or deleted before the watch shows that Machine: now nothing stands for it.
//! So after any change of a group but a plain resize, the collector must list the Machines afresh.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::Group;

#[derive(Default)]
pub(crate) struct Completeness {
    /// By UID: each group at the last look.
    groups: BTreeMap<String, Size>,
    /// Counts the looks that found a change which may hide a Machine.
    changes: u64,
    /// That count when the last complete sync began. A new leader has had none.
    synced: Option<u64>,
    /// Why the last sync failed.
    failure: Option<String>,
}

#[derive(Clone, Copy)]
struct Size {
    generation: i64,
    replicas: i64,
    /// The Machines in the snapshot that are not deleting.
    alive: i64,
}

impl Size {
    fn of(cluster: &Cluster, group: &Group) -> Self {
        Self {
            generation: group.generation,
            replicas: group.replicas.into(),
            alive: cluster.alive_count(&group.id) as i64,
        }
    }

    /// Whether the step to `next` hides no Machine. Our own resizes are normally such steps, which
    /// spares the API server a list of every Machine for each.
    fn leads_plainly_to(self, next: Self) -> bool {
        // Two generations may be an increase that was taken back.
        matches!(next.generation.saturating_sub(self.generation), 0 | 1)
            && match next.replicas.cmp(&self.replicas) {
                // A surplus Machine may be deleting already, and would pass for the new one.
                Ordering::Greater => self.alive <= self.replicas,
                Ordering::Less => self.alive >= self.replicas,
                Ordering::Equal => true,
            }
    }
}

pub(crate) fn has_limit(cluster: &Cluster) -> bool {
    let limits = cluster.limits().ranges();
    limits.iter().any(|(_, range)| range.max.is_some()) || !cluster.quotas().is_empty()
}

impl Completeness {
    /// Looks at the groups. If a sync is needed, gives the number with which to report its end.
    pub(crate) fn needs_sync(&mut self, cluster: &Cluster) -> Option<u64> {
        if !has_limit(cluster) {
            *self = Self {
                changes: self.changes + 1,
                ..Self::default()
            };
            return None;
        }
        let sized = |group: &Group| (group.uid.clone(), Size::of(cluster, group));
        let groups = BTreeMap::from_iter(cluster.groups().values().map(sized));
        let is_plain = groups.keys().eq(self.groups.keys())
            && (self.groups.values().zip(groups.values()))
                .all(|(old, new)| old.leads_plainly_to(*new));
        self.groups = groups;
        self.changes += u64::from(!is_plain);
        (self.synced != Some(self.changes)).then_some(self.changes)
    }

    pub(crate) fn note_sync(&mut self, number: u64, result: Result<(), String>) {
        if result.is_ok() {
            self.synced = Some(number);
        }
        self.failure = result.err();
    }

    /// Why no group may grow now, if that is so.
    pub(crate) fn growth_held(&mut self, cluster: &Cluster) -> Option<String> {
        self.needs_sync(cluster)?;
        let cause = (self.failure.as_deref()).unwrap_or("the collector is listing them");
        Some(format!(
            "some Machines may not be counted toward the limits yet: {cause}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::Snapshot;

    use super::*;

    /// A group's generation, replicas and Machines.
    type Shown = (i64, i32, usize);

    fn cluster(group: Option<Shown>) -> Cluster {
        let mut snapshot = Snapshot::with_default_policy();
        let policy = snapshot.policy.get_or_insert_default();
        policy.limits.get_or_insert_default().max_nodes = Some(9);
        if let Some((generation, replicas, machines)) = group {
            snapshot.add_group("a", replicas, 0..=9).generation = generation;
            for index in 0..machines {
                snapshot.add_machine("a", &index.to_string(), 0);
            }
        }
        snapshot.into()
    }

    /// Whether a sync is needed after these looks, if one ended at generation 1 with a replica and its Machine.
    fn needs_sync_after(looks: &[Option<Shown>]) -> bool {
        let mut completeness = Completeness::default();
        let first = completeness.needs_sync(&cluster(Some((1, 1, 1))));
        completeness.note_sync(first.expect("a new leader syncs"), Ok(()));
        (looks.iter()).any(|group| completeness.needs_sync(&cluster(*group)).is_some())
    }

    #[test]
    fn growth_and_the_removal_of_shown_machines_need_no_sync() {
        let looks = [
            (2, 2, 1),
            (3, 3, 1),
            (3, 3, 3),
            (4, 2, 3),
            (4, 2, 2),
            (5, 3, 2),
        ];
        assert!(!needs_sync_after(&looks.map(Some)));
    }

    #[test]
    fn each_change_that_may_hide_a_machine_needs_one() {
        let taken_back = [Some((2, 3, 1)), Some((3, 1, 1))];
        let put_back = [Some((2, 0, 1)), Some((3, 1, 1))];
        let (skipped, deleted) = ([Some((3, 1, 1))], [None]);
        for looks in [&taken_back[..], &put_back, &skipped, &deleted] {
            assert!(needs_sync_after(looks), "{looks:?}");
        }
    }

    #[test]
    fn a_sync_does_not_cover_a_change_that_showed_after_it_began() {
        let mut completeness = Completeness::default();
        let first = completeness.needs_sync(&cluster(Some((1, 1, 1)))).unwrap();
        completeness.note_sync(first, Ok(()));
        let second = completeness.needs_sync(&cluster(Some((3, 1, 1)))).unwrap();
        let later = cluster(Some((5, 1, 1)));
        completeness.needs_sync(&later);
        completeness.note_sync(second, Ok(()));
        assert!(completeness.growth_held(&later).is_some());
    }
}
