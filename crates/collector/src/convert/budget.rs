//! PodDisruptionBudgets.

use plimsoll_proto::v1::Budget;
use serde::Deserialize;

use super::count::Count;
use super::selectors::LabelSelector;
use crate::decode::Object;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BudgetSpec {
    selector: Option<LabelSelector>,
    unhealthy_pod_eviction_policy: String,
    min_available: Unchecked,
    max_unavailable: Unchecked,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BudgetStatus {
    observed_generation: i64,
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
    expected_pods: i32,
}

/// Only a surge needs it, so a fault in it must not make the budget unreadable.
type Unchecked = serde_json::Value;

pub(crate) fn budget(
    Object {
        metadata,
        spec,
        status,
    }: Object<BudgetSpec, BudgetStatus>,
) -> Budget {
    let is_behind = status.observed_generation < metadata.generation;
    let expected = i64::from(status.expected_pods) + 1;
    let share = |count: Unchecked| Count::try_from(count).ok().map(|x| x.of(expected));
    let desired =
        (share(spec.max_unavailable).map(|most| expected - most)).or(share(spec.min_available));
    Budget {
        allows_after_surge: !is_behind
            && desired.is_some_and(|x| x <= status.current_healthy.into()),
        id: metadata.key(),
        namespace: metadata.namespace,
        selector: spec.selector.map(Into::into),
        disruptions_allowed: if is_behind {
            0
        } else {
            status.disruptions_allowed.max(0)
        },
        current_healthy: status.current_healthy,
        desired_healthy: status.desired_healthy,
        always_allow_unhealthy: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
    }
}
