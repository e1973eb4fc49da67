//! Whether a decrement can be aimed at a Machine.

use plimsoll_proto::keys::{HONOURS_MARKS_ANNOTATION, IGNORES_MARKS_ANNOTATION};
use plimsoll_proto::rules::{SetFacts, shrinking_set};
use plimsoll_proto::words::brief;

use super::Fleet;
use crate::convert::group::GroupRecord;
use crate::convert::machine::MachineRecord;
use crate::decode::key;
use crate::kinds::apis::{Family, GroupKind, MACHINE_API_NAMESPACE, MIRROR_NAMESPACE};

/// Their providers delete a marked Machine first. Others may let the cloud choose the instance that
/// goes, undrained, even if they make Machines.
const POOLS_THAT_HONOUR_MARKS: [&str; 2] = ["AzureMachinePool", "DockerMachinePool"];

impl Fleet {
    pub(super) fn cannot_shrink(
        &self,
        group: &GroupRecord,
        sets: &[&GroupRecord],
    ) -> Option<String> {
        if group.kind == GroupKind::Pool {
            return self.pool_cannot_shrink(group);
        }
        let newest = sets.iter().filter_map(|set| set.revision()).max();
        let active: Vec<_> = sets.iter().filter(|set| set.is_active).collect();
        let is_old = |set: &&&GroupRecord| set.revision().is_some() && set.revision() < newest;
        let why = match group.rolls_on_delete {
            true => "an OnDelete rollout is under way, in which only the oldest Machines can go",
            false => "a rollout is under way",
        };
        (active.len() > 1 || active.iter().any(is_old)).then(|| why.into())
    }

    fn pool_cannot_shrink(&self, pool: &GroupRecord) -> Option<String> {
        let cause = if !self.pool_has_machines(pool) {
            "the pool has no Machine objects".into()
        } else if pool.metadata.annotation(IGNORES_MARKS_ANNOTATION).is_some() {
            format!("the pool is annotated {IGNORES_MARKS_ANNOTATION}")
        } else if !honours_marks(pool) {
            format!(
                "its provider is not known to honour delete marks, and the pool is not annotated {HONOURS_MARKS_ANNOTATION}=true"
            )
        } else {
            return None;
        };
        Some(format!(
            "{cause}, so the instance that goes cannot be chosen"
        ))
    }

    pub(super) fn pool_has_machines(&self, pool: &GroupRecord) -> bool {
        self.machines_by_parent.has(&pool.id()) || self.machines_by_parent.has(&pool.id_in_labels())
    }

    /// Whether this is the set from which an OnDelete rollout of the deployment takes a decrement.
    pub(super) fn is_shrinking_set(&self, set: &GroupRecord, deployment: &GroupRecord) -> bool {
        if !deployment.rolls_on_delete {
            return false;
        }
        let sets = self.sets_of(&deployment.id(), deployment).into_iter();
        let facts = sets.map(|set| SetFacts {
            name: &set.metadata.name,
            created_unix_ms: set.metadata.created_ms(),
            revision: set.revision(),
            replicas: set.replicas,
        });
        let facts: Vec<SetFacts> = facts.collect();
        shrinking_set(&facts).is_some_and(|index| facts[index].name == set.metadata.name)
    }

    /// OpenShift refuses a delete mark on the copy of a Machine that is not authoritative.
    pub(super) fn cannot_go(
        &self,
        record: &MachineRecord,
        namespace: &str,
        name: &str,
    ) -> Option<String> {
        let (original, wanted) = match record.api.family() {
            Family::MachineApi => (record, "MachineAPI"),
            Family::ClusterApi if namespace == MIRROR_NAMESPACE => (
                self.machines.get(&key(MACHINE_API_NAMESPACE, name))?,
                "ClusterAPI",
            ),
            _ => return None,
        };
        let authority = &original.authority;
        (!authority.is_empty() && authority != wanted).then(|| {
            format!(
                "has the authoritativeAPI {}, unlike its MachineSet, so it cannot be marked for deletion",
                brief(authority, 40)
            )
        })
    }
}

fn honours_marks(pool: &GroupRecord) -> bool {
    match pool.metadata.annotation(HONOURS_MARKS_ANNOTATION) {
        Some(value) => value == "true",
        None => (pool.template.infrastructure())
            .is_some_and(|((_, kind), _)| POOLS_THAT_HONOUR_MARKS.contains(&kind.as_str())),
    }
}
