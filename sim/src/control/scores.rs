//! kube-scheduler's scores, with its default weights: soft taints, free room, the balance of CPU and
//! memory, and the spread of a controller's pods. Preferred affinities and images are left out.
//! The balance is scored as up to Kubernetes 1.35. OpenShift's Scheduler may name another profile.

use rustc_hash::FxHashMap;

use super::filters::{Host, Need, family};
use crate::{
    Kind, Object, Objects,
    object::{items, text},
};

/// Those of the options that score highest.
pub(super) fn best(
    objects: &Objects,
    hosts: &[Host],
    options: &[usize],
    pod: &Object,
    need: &Need,
) -> Vec<usize> {
    let profile = objects
        .get(&Kind::SCHEDULER, "", "cluster")
        .map_or("", |x| text(&x["spec"]["profile"]));
    if profile == "NoScoring" {
        return options.into();
    }
    let packs = profile == "HighNodeUtilization";
    let spread = spread(hosts, options, pod);
    let most_repulsion = options.iter().map(|x| hosts[*x].repulsion(need)).max();
    let score = |(index, spread): (&usize, i128)| {
        let host = &hosts[*index];
        let repulsion = 100 * host.repulsion(need) / most_repulsion.unwrap_or(0).max(1);
        by_resources(host, need, packs) + 2 * spread - 3 * repulsion as i128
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
fn by_resources(host: &Host, need: &Need, packs: bool) -> i128 {
    let [cpu, memory] = [0, 1].map(|x| {
        let whole = host.size[x].max(1);
        let used = whole.min(host.size[x] - host.free.basics[x] + need.requests.basics[x]);
        ((whole - used) * 100 / whole, used as f64 / whole as f64)
    });
    if packs {
        return 5 * (100 - (cpu.0 + memory.0) / 2);
    }
    (cpu.0 + memory.0) / 2 + ((1.0 - (cpu.1 - memory.1).abs() / 2.0) * 100.0) as i128
}

/// By option. A pod without constraints of its own gets a skew of 3 by host, and of 5 by zone: see
/// `podtopologyspread/scoring.go`.
fn spread(hosts: &[Host], options: &[usize], pod: &Object) -> Vec<i128> {
    let is_spread = matches!(
        pod.owner_kind(),
        "ReplicaSet" | "StatefulSet" | "ReplicationController"
    ) && items(&pod["spec"]["topologySpreadConstraints"]).is_empty();
    if !is_spread || options.len() < 2 {
        return vec![0; options.len()];
    }
    let family = family(pod);
    let kin = |host: &Host| host.families.get(&family).copied().unwrap_or(0);
    let mut zones: FxHashMap<Option<u64>, u32> =
        options.iter().map(|x| (hosts[*x].zone, 0)).collect();
    for host in hosts.iter().filter(|host| host.zone.is_some()) {
        zones
            .entry(host.zone)
            .and_modify(|count| *count += kin(host));
    }
    let [per_zone, per_host] =
        [zones.len(), options.len()].map(|domains| (domains as f64 + 2.0).ln());
    let weigh = |count: u32, weight: f64, skew: f64| f64::from(count) * weight + skew - 1.0;
    let crowding = |index: &usize| {
        let host = &hosts[*index];
        let by_zone = host
            .zone
            .map_or(0.0, |_| weigh(zones[&host.zone], per_zone, 5.0));
        i128::from((weigh(kin(host), per_host, 3.0) + by_zone).round() as i64)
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
