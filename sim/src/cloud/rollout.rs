//! A rolling update with a surge of one and none unavailable, which are Cluster API's defaults. It
//! follows `machinedeployment_rolling.go`.

use crate::{Object, View};

/// The set to resize next, and its size. That is its present size if the rollout must wait.
pub(super) fn next_step<'a>(
    view: View<'_>,
    deployment: &Object,
    newest: &'a Object,
    older: &[&'a Object],
) -> (&'a Object, usize) {
    let (wanted, new) = (deployment.replicas(), newest.replicas());
    let sets = || older.iter().chain([&newest]);
    let standing: usize = sets()
        .map(|set| set.replicas().max(view.owned_by(set).count()))
        .sum();
    let grown = (new + (wanted + 1).saturating_sub(standing)).min(wanted);
    let serving = view
        .owned_by(newest)
        .filter(|x| x.phase() == "Running" && !x.is_deleting());
    let in_older: usize = older.iter().map(|set| set.replicas()).sum();
    let spare = (in_older + serving.count().min(new)).saturating_sub(wanted);
    match older.iter().find(|set| set.replicas() > 0) {
        Some(oldest) if grown == new => (oldest, oldest.replicas().saturating_sub(spare)),
        _ => (newest, grown),
    }
}
