//! The arithmetic of DRA: counters that partitions share, and capacities that claims share.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::object::{items, text};
use crate::resources::quantity;

fn amount(value: &Value) -> i128 {
    quantity(value).unwrap_or(0)
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// What a claim with these requests would take of each capacity. `None` if the device cannot give that.
pub fn share_of(device: &Value, requests: &Value) -> Option<Value> {
    let capacities = &device["capacity"];
    if entries(requests).any(|(name, wanted)| amount(wanted) > amount(&capacities[name]["value"])) {
        return None;
    }
    let mut share = Map::new();
    for (name, capacity) in
        entries(capacities).filter(|_| device["allowMultipleAllocations"] == true)
    {
        let taken = match (requests.get(name), &capacity["requestPolicy"]) {
            (None, policy) => amount(policy.get("default").unwrap_or(&capacity["value"])),
            (Some(wanted), policy) => rounded_up(amount(wanted), policy)?,
        };
        share.insert(name.clone(), format!("{taken}m").into());
    }
    Some(share.into())
}

fn rounded_up(wanted: i128, policy: &Value) -> Option<i128> {
    if let Some(sizes) = policy.get("validValues") {
        return items(sizes).iter().map(amount).find(|size| *size >= wanted);
    }
    let range = &policy["validRange"];
    let (least, step) = (amount(&range["min"]), amount(&range["step"]).max(1));
    let taken = least + ((wanted - least).max(0) + step - 1) / step * step;
    range
        .get("max")
        .is_none_or(|most| taken <= amount(most))
        .then_some(taken)
}

pub fn capacity_lasts(device: &Value, shares: &[&Value]) -> bool {
    entries(&device["capacity"]).all(|(name, capacity)| {
        shares
            .iter()
            .map(|share| amount(&share[name]))
            .sum::<i128>()
            <= amount(&capacity["value"])
    })
}

pub fn counters_last<'a>(
    sets: impl Iterator<Item = &'a Value>,
    in_use: impl Iterator<Item = &'a Value>,
) -> bool {
    let mut left: BTreeMap<(&str, &String), i128> = BTreeMap::new();
    let given = sets.map(|set| (set, "name", 1));
    let taken = in_use
        .flat_map(|x| items(&x["consumesCounters"]))
        .map(|set| (set, "counterSet", -1));
    for (set, key, sign) in given.chain(taken) {
        for (name, counter) in entries(&set["counters"]) {
            *left.entry((text(&set[key]), name)).or_default() += sign * amount(&counter["value"]);
        }
    }
    left.values().all(|x| *x >= 0)
}
