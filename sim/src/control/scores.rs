//! kube-scheduler's scores, with its default weights: soft taints, free room, the balance of CPU and
//! memory, and the spread of a controller's pods. Preferred affinities and images are left out.

use std::collections::BTreeMap;

use super::filters::Host;
use crate::{Object, object::items, resources::Amounts};

const ZONE: &str = "topology.kubernetes.io/zone";

/// Those of the options that score highest.
pub(super) fn best(
    hosts: &[Host<'_>],
    options: &[usize],
    pod: &Object,
    requests: &Amounts,
) -> Vec<usize> {
    let spread = spread(hosts, options, pod);
    let score = |(index, spread): (&usize, i128)| {
        let host = &hosts[*index];
        let is_shunned = (host.node.taints().iter()).any(|x| x["effect"] == "PreferNoSchedule");
        by_resources(host, requests) + 2 * spread - 300 * i128::from(is_shunned)
    };
    let scores: Vec<i128> = options.iter().zip(spread).map(score).collect();
    let highest = scores.iter().max();
    let best = options
        .iter()
        .zip(&scores)
        .filter(|(_, score)| Some(*score) == highest);
    best.map(|(index, _)| *index).collect()
}

/// See `noderesources/least_allocated.go` and `noderesources/balanced_allocation.go`.
fn by_resources(host: &Host<'_>, requests: &Amounts) -> i128 {
    let [cpu, memory] = ["cpu", "memory"].map(|name| {
        let amount = |amounts: &Amounts| amounts.get(name).copied().unwrap_or(0);
        let whole = amount(&host.allocatable).max(1);
        let used = whole.min(amount(&host.used) + amount(requests));
        ((whole - used) * 100 / whole, used as f64 / whole as f64)
    });
    (cpu.0 + memory.0) / 2 + ((1.0 - (cpu.1 - memory.1).abs() / 2.0) * 100.0) as i128
}

/// By option. A pod without constraints of its own gets a skew of 3 by host, and of 5 by zone: see
/// `podtopologyspread/scoring.go`.
fn spread(hosts: &[Host<'_>], options: &[usize], pod: &Object) -> Vec<i128> {
    let is_spread = matches!(
        pod.owner_kind(),
        "ReplicaSet" | "StatefulSet" | "ReplicationController"
    ) && items(&pod["spec"]["topologySpreadConstraints"]).is_empty();
    if !is_spread || options.len() < 2 {
        return vec![0; options.len()];
    }
    let kin = |host: &Host<'_>| {
        host.families
            .get(&(pod.namespace(), pod.owner_name()))
            .copied()
            .unwrap_or(0)
    };
    let zone = |index: usize| hosts[index].node.labels()[ZONE].as_str();
    let mut zones: BTreeMap<Option<&str>, u32> = options.iter().map(|x| (zone(*x), 0)).collect();
    for (index, host) in hosts.iter().enumerate().filter(|(_, host)| kin(host) > 0) {
        zones
            .entry(zone(index))
            .and_modify(|count| *count += kin(host));
    }
    let weigh = |count: u32, domains: usize, skew: f64| {
        f64::from(count) * (domains as f64 + 2.0).ln() + skew - 1.0
    };
    let crowding = |index: &usize| {
        let by_zone = zone(*index).map_or(0.0, |name| weigh(zones[&Some(name)], zones.len(), 5.0));
        (weigh(kin(&hosts[*index]), options.len(), 3.0) + by_zone).round() as i128
    };
    let crowding: Vec<i128> = options.iter().map(crowding).collect();
    let (low, high) = crowding
        .iter()
        .fold((i128::MAX, 1), |(low, high), x| (low.min(*x), high.max(*x)));
    crowding
        .iter()
        .map(|x| 100 * (high + low - x) / high)
        .collect()
}
