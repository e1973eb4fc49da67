//! Which MachineSet a decrement reaches while a MachineDeployment has several.

/// Where a MachineSet has its revision, on Cluster API and on the legacy API.
pub const REVISION_ANNOTATIONS: [&str; 2] = [
    "machinedeployment.clusters.x-k8s.io/revision",
    "machinedeployment.clusters.k8s.io/revision",
];

/// What the order of a deployment's sets depends on.
pub struct SetFacts<'a> {
    pub name: &'a str,
    pub created_unix_ms: i64,
    pub revision: Option<i64>,
    pub replicas: i32,
}

/// The place of the set that an OnDelete rollout shrinks: the oldest one that has replicas and is
/// not the current one. `None` if there is no such set, or revisions do not tell which is current.
pub fn shrinking_set(sets: &[SetFacts]) -> Option<usize> {
    let revisions: Option<Vec<i64>> = sets.iter().map(|set| set.revision).collect();
    let current = revisions?.into_iter().max();
    let old = (0..sets.len()).filter(|x| sets[*x].replicas > 0 && sets[*x].revision < current);
    old.min_by_key(|x| (sets[*x].created_unix_ms, sets[*x].name))
}
