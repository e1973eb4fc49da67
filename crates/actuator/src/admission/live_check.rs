//! The live check before an increase under a limit, for capacity that late watches hide.

use std::collections::BTreeMap;

use futures::future::{join, try_join_all};
use kube::api::ListParams;
use plimsoll_proto::rules::Ledger;
use plimsoll_proto::v1::{Group, Plan};
use plimsoll_proto::{Cluster, Step};
use tokio::time::timeout;

use crate::api::live::Live;
use crate::api::{Fault, Object};
use crate::state::Term;
use crate::state::completeness::has_limit;
use crate::state::sync::{self, PATIENCE};

/// The guard then refuses the increase if the snapshot may still lack Machines.
pub(crate) async fn before_growth(term: &Term, plan: &Plan) {
    let is_needed = plan.steps().any(Step::grows) && has_limit(&term.process.view.cluster());
    if is_needed && term.not_current().is_none() {
        let groups = timeout(PATIENCE, for_growth_by_others(term));
        let _ = join(groups, sync::before_growth(term)).await;
    }
}

/// Holds planning until the snapshot shows any increase that it lacks. Others' writes are outside
/// the promise, so a check that fails stops nothing.
async fn for_growth_by_others(term: &Term) {
    let Ok(groups) = live_groups(term).await else {
        return;
    };
    term.with_state(|in_flight, cluster| {
        let operations = in_flight.operations.clone();
        let ledger = Ledger::new(cluster, &operations, term.process.now());
        for (group, live) in groups {
            if ledger
                .account(&group.id)
                .is_some_and(|account| live.replicas() > Some(account.most))
            {
                in_flight.expect_generation(&group, live.generation());
            }
        }
    })
}

/// Each group of the snapshot, with its live object.
pub(crate) async fn live_groups(term: &Term) -> Result<Vec<(Group, Object)>, Fault> {
    let lists = one_group_of_each_list(&term.process.view.cluster());
    let listing = lists
        .iter()
        .map(|group| async { term.api.groups(group).list(ListParams::default()).await });
    let listed = try_join_all(listing).await?.into_iter().flatten();
    let mut by_uid: BTreeMap<String, Object> =
        listed.map(|live| (live.uid().into(), live)).collect();
    let cluster = term.process.view.cluster();
    Ok(cluster
        .groups()
        .values()
        .filter_map(|group| Some((group.clone(), by_uid.remove(&group.uid)?)))
        .collect())
}

fn one_group_of_each_list(cluster: &Cluster) -> Vec<Group> {
    let keyed = cluster.groups().values().filter_map(|group| {
        let api = group.api.as_ref()?;
        Some(((&api.group, &api.resource, &group.namespace), group))
    });
    keyed
        .collect::<BTreeMap<_, _>>()
        .into_values()
        .cloned()
        .collect()
}
