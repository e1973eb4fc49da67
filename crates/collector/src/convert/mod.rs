//! From one API object to what is kept of it. Nothing here looks at a second object.

pub(crate) mod autoscalers;
pub(crate) mod budget;
pub(crate) mod buffer;
pub(crate) mod controller;
mod count;
pub(crate) mod device_claim;
pub(crate) mod device_rule;
pub(crate) mod device_slice;
pub(crate) mod drift;
pub(crate) mod group;
pub(crate) mod machine;
mod machine_template;
mod newer_rules;
pub(crate) mod node;
mod placement;
pub(crate) mod pod;
mod pod_spec;
pub(crate) mod prices;
pub(crate) mod priorities;
pub(crate) mod provider;
pub(crate) mod quota;
pub(crate) mod request;
mod requests;
pub(crate) mod scaling_policy;
pub(crate) mod selectors;
pub(crate) mod size;
pub(crate) mod storage;
pub(crate) mod storage_pool;
pub(crate) mod template;
pub(crate) mod workload;

use std::collections::BTreeMap;

use plimsoll_proto::v1::Origin;
use serde_json::Value;

use crate::decode::quantity::Quantity;
use crate::decode::salvage;

pub(crate) type Resources = BTreeMap<String, Quantity>;

/// In the snapshot's units.
fn amounts(resources: Resources) -> BTreeMap<String, i64> {
    let convert = |(name, quantity): (String, Quantity)| {
        let amount = quantity.amount(&name).max(0);
        (name, amount)
    };
    resources.into_iter().map(convert).collect()
}

/// It can be read even if the rest of the object cannot.
fn origin(object: &Value) -> Origin {
    let api_version: String = salvage(object, "/apiVersion");
    Origin {
        version: api_version.rsplit('/').next().unwrap_or_default().into(),
        uid: salvage(object, "/metadata/uid"),
        generation: salvage(object, "/metadata/generation"),
    }
}
