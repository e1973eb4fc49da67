//! PodDisruptionBudgets.

use plimsoll_proto::v1::Budget;
use serde::Deserialize;

use super::selectors::LabelSelector;
use crate::decode::Object;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BudgetSpec {
    selector: Option<LabelSelector>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BudgetStatus {
    observed_generation: i64,
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
}

pub(crate) fn budget(
    Object {
        metadata,
        spec,
        status,
    }: Object<BudgetSpec, BudgetStatus>,
) -> Budget {
    let is_behind = status.observed_generation < metadata.generation;
    Budget {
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
