//! From one API object to what is kept of it. Nothing here looks at a second object.

pub mod autoscalers;
pub mod budget;
pub mod group;
pub mod machine;
mod machine_template;
pub mod node;
mod placement;
pub mod pod;
mod pod_spec;
pub mod priorities;
pub mod provider;
mod requests;
pub mod selectors;
pub mod storage;
pub mod storage_pool;
pub mod template;

use std::collections::BTreeMap;

use crate::decode::quantity::Quantity;

pub type Resources = BTreeMap<String, Quantity>;

/// In the snapshot's units.
fn amounts(resources: Resources) -> BTreeMap<String, i64> {
    let convert = |(name, quantity): (String, Quantity)| {
        let amount = quantity.amount(&name).max(0);
        (name, amount)
    };
    resources.into_iter().map(convert).collect()
}
