//! From one API object to what is kept of it. Nothing here looks at a second object.

pub(crate) mod autoscalers;
pub(crate) mod budget;
pub(crate) mod group;
pub(crate) mod machine;
mod machine_template;
pub(crate) mod node;
mod placement;
pub(crate) mod pod;
mod pod_spec;
pub(crate) mod priorities;
pub(crate) mod provider;
mod requests;
pub(crate) mod selectors;
pub(crate) mod storage;
pub(crate) mod storage_pool;
pub(crate) mod template;

use std::collections::BTreeMap;

use crate::decode::quantity::Quantity;

pub(crate) type Resources = BTreeMap<String, Quantity>;

/// In the snapshot's units.
fn amounts(resources: Resources) -> BTreeMap<String, i64> {
    let convert = |(name, quantity): (String, Quantity)| {
        let amount = quantity.amount(&name).max(0);
        (name, amount)
    };
    resources.into_iter().map(convert).collect()
}
