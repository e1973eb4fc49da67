//! Makes room for a pod by deleting pods of lower priority. It follows `preemption/preemption.go`,
//! but frees no device or port, and heeds no budget.

use std::cmp::Reverse;

use super::filters::{Host, Need, feasible};
use crate::{Kind, Object, Objects, resources::Amounts};

/// The hosts, each with the pods that must go from it. Those on which the least is lost come first.
pub(super) fn options(
    objects: &Objects,
    hosts: &[Host],
    pod: &Object,
) -> Vec<(usize, Vec<Object>)> {
    let (priority, spec) = (pod.priority(), &pod["spec"]);
    if spec["preemptionPolicy"] == "Never" || hosts.iter().all(|x| x.lowest_priority >= priority) {
        return Vec::new();
    }
    let need = Need::of(pod);
    let options = feasible(objects, hosts, pod, &Need::new(spec, &Amounts::new()));
    let with_victims = |x: usize| Some((x, victims(&hosts[x], &need, priority)?));
    let mut options = Vec::from_iter(options.into_iter().filter_map(with_victims));
    options.retain(|(host, victims)| keeps_its_affinity(objects, *host, pod, victims));
    options.sort_by_key(|(_, victims)| (victims.iter().map(Object::priority).max(), victims.len()));
    options
}

/// A pod must not preempt those that it has to be near: it would then fit nowhere until their
/// successors have come, and preempt those too.
fn keeps_its_affinity(objects: &Objects, host: usize, pod: &Object, victims: &[Object]) -> bool {
    if pod["spec"]["affinity"]["podAffinity"].is_null() {
        return true;
    }
    let mut objects = objects.clone();
    for victim in victims {
        objects.remove(&Kind::POD, victim);
    }
    let hosts = Vec::from_iter(objects.all(&Kind::NODE).map(|x| Host::new(x, &objects)));
    let need = Need::new(&pod["spec"], &Amounts::new());
    feasible(&objects, &hosts, pod, &need).contains(&host)
}

/// As many as can are spared, the most important first. Those that are stopping are waited for.
fn victims(host: &Host, need: &Need, priority: i64) -> Option<Vec<Object>> {
    let mut lower = Vec::from_iter(host.pods.iter().filter(|x| x.priority() < priority));
    let mut free = host.free.clone();
    lower.iter().for_each(|x| free.add(x.requests(), 1));
    if !free.holds(&need.requests) {
        return None;
    }
    lower.retain(|x| !x.is_deleting());
    lower.sort_by_key(|x| (Reverse(x.priority()), x.created()));
    lower.retain(|x| {
        free.add(x.requests(), -1);
        let must_go = !free.holds(&need.requests);
        free.add(x.requests(), must_go.into());
        must_go
    });
    Some(lower.into_iter().cloned().collect())
}
