//! CapacityQuotas, and the ResourceQuotas that cap buffers and surges.

use std::collections::BTreeMap;

use plimsoll_proto::v1::Quota;
use plimsoll_proto::words::brief;
use serde::Deserialize;
use serde_json::Value;

use super::pod_spec::{PodSpec, PodStatus};
use super::requests;
use super::selectors::LabelSelector;
use super::{Resources, amounts, origin};
use crate::decode::quantity::Quantity;
use crate::decode::{Object, Raw, Unread, at};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Spec {
    selector: Unread,
    limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Limits {
    resources: Option<Resources>,
}

/// An invalid one keeps its selector if that can be read, and otherwise selects every node.
pub(crate) fn capacity_quota(name: &str, raw: Raw) -> Quota {
    let object = raw.value();
    let selector = at(&object, "/spec/selector")
        .filter(|x| !x.is_null())
        .map(LabelSelector::checked);
    let selector = selector
        .transpose()
        .map_err(|why| format!("spec.selector: {why}"));
    let limits = selector.clone().and_then(|_| limits(&object));
    Quota {
        id: name.into(),
        origin: Some(origin(&object)),
        invalid: limits.clone().err().unwrap_or_default(),
        selector: selector.unwrap_or_default(),
        limits: limits.unwrap_or_default(),
    }
}

fn limits(object: &Value) -> Result<BTreeMap<String, i64>, String> {
    let Object::<Spec> { spec, .. } = Raw::Value(object).decode()?;
    let resources = spec
        .limits
        .resources
        .ok_or("spec.limits.resources: is missing")?;
    let is_whole = |x: &Quantity| x.units() >= 0 && *x == Quantity::from_units(x.units());
    match resources.iter().find(|(_, amount)| !is_whole(amount)) {
        Some((key, _)) => Err(format!(
            "spec.limits.resources.{}: is negative, or not whole",
            brief(key, 80)
        )),
        None => Ok(amounts(resources)),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceQuotaPart {
    hard: Resources,
    used: Resources,
    scopes: Vec<Unread>,
    scope_selector: Option<Unread>,
}

/// What a ResourceQuota still allows, with requests under the bare names of their resources. One that
/// has scopes is left out.
pub(crate) type Allowance = Result<BTreeMap<String, i64>, String>;

pub(crate) fn resource_quota(raw: Raw) -> Allowance {
    let Object::<ResourceQuotaPart, ResourceQuotaPart> { spec, status, .. } = raw.decode()?;
    let mut left: BTreeMap<String, i64> = BTreeMap::new();
    let is_scoped = !spec.scopes.is_empty() || spec.scope_selector.is_some();
    for (key, hard) in spec.hard.iter().filter(|_| !is_scoped) {
        let name = key.strip_prefix("requests.").unwrap_or(key);
        let resource = name.strip_prefix("limits.").unwrap_or(name);
        let used = status.used.get(key).map_or(0, |used| used.amount(resource));
        let free = hard.amount(resource).saturating_sub(used).max(0);
        (left.entry(name.into()).and_modify(|x| *x = free.min(*x))).or_insert(free);
    }
    Ok(left)
}

/// What one such pod takes of an [`Allowance`].
pub(crate) fn charges(spec: &PodSpec) -> Vec<(String, i64)> {
    let limit = |resource| {
        (
            format!("limits.{resource}"),
            requests::limit(spec, resource),
        )
    };
    let requests = requests::effective(spec, &PodStatus::default()).into_iter();
    (requests.chain(["cpu", "memory"].map(limit)))
        .chain(["pods", "count/pods"].map(|name| (name.into(), 1)))
        .collect()
}
