//! Settings that are valid, and yet do nothing in this cluster, and nodes that a person must look at.
//! `plan`, `simulate` and `status` all report these.

use std::collections::BTreeSet;

use super::kept_nodes::kept_dead_nodes;
use super::prices::{Article, price_of, price_of_machine};
use super::zones::dead_zones;
use super::{Fleet, Ledger, MachineState, QuotaUse, gpu_count, machine_state, priorities};
use crate::contract::Labels;
use crate::contract::keys::{ACCELERATOR_LABEL, CAPACITY_PREFIX, GPU_RESOURCES, PRICE_ANNOTATION};
use crate::contract::v1::{Expander, Group, Machine, Node, Problem, Quota};
use crate::contract::words::brief;
use crate::snapshot::Cluster;

/// The id of a finding whose setting may be a flag or a field of the ClusterAutoscaler.
const CLUSTER: &str = "cluster";
/// Of each kind.
const MOST_FINDINGS: usize = 20;
/// Patterns times groups. A status is made under a lock, so a vast table is not searched to its end.
const MOST_MATCHES: usize = 100_000;

pub struct Finding {
    /// For programs, such as `void-limit`.
    pub code: &'static str,
    pub problem: Problem,
}

pub fn findings(cluster: &Cluster, now: i64) -> Vec<Finding> {
    let kept = kept_dead_nodes(cluster, now).map(|problem| Finding {
        code: "kept-dead-node",
        problem,
    });
    (void_gpu_limits(cluster).take(MOST_FINDINGS))
        .chain(void_quotas(cluster))
        .chain(unknown_size(cluster, now))
        .chain(unlimited_gpus(cluster).take(MOST_FINDINGS))
        .chain(void_balancing_labels(cluster).take(MOST_FINDINGS))
        .chain(priority_table(cluster))
        .chain(disputed_nodes(cluster).take(MOST_FINDINGS))
        .chain(void_prices(cluster))
        .chain(missing_prices(cluster).take(MOST_FINDINGS))
        .chain(kept.take(MOST_FINDINGS))
        .chain(zones_down(cluster).take(MOST_FINDINGS))
        .collect()
}

fn finding(code: &'static str, id: &str, message: String) -> Finding {
    let problem = Problem {
        id: id.into(),
        message,
        ..Problem::default()
    };
    Finding { code, problem }
}

/// The wait for a node of unknown size is no news until that node is overdue.
fn unknown_size(cluster: &Cluster, now: i64) -> Option<Finding> {
    let ranges = cluster.limits().ranges().into_iter();
    let mut maximums = ranges.filter(|(_, range)| range.max.is_some());
    let (resource, _) = maximums.find(|(name, _)| name == "cpu" || name == "memory")?;
    let is_overdue = |x: &&Machine| machine_state(cluster, x, now) == MachineState::NeverJoined;
    cluster.nodeless_machines().find(is_overdue)?;
    let group = Ledger::new(cluster, &[], now).unmeasured()?;
    let machine = cluster.members(&group.id).find(is_overdue)?;
    let message = format!(
        "Machine {} has not joined and its size is unknown, so no group grows under the {resource} limit. \
         Delete it, or annotate the group {CAPACITY_PREFIX}/cpu and {CAPACITY_PREFIX}/memory",
        machine.id
    );
    Some(finding("unknown-size", &group.id, message))
}

fn autoscaled(cluster: &Cluster) -> impl Iterator<Item = &Group> {
    cluster.groups().values().filter(|x| x.bounds.is_some())
}

/// The values that a label has on nodes, and in what groups declare.
fn values_of<'a>(cluster: &'a Cluster, key: &str) -> BTreeSet<&'a str> {
    let templates = cluster.groups().values().flat_map(|x| &x.template);
    let declared = templates.flat_map(|x| [&x.labels, &x.default_labels]);
    let all = cluster.nodes().values().map(|x| &x.labels).chain(declared);
    all.filter_map(|x| Some(x.get(key)?.as_str())).collect()
}

/// Machines that would be removed as dead or lost, but for their own status.
fn disputed_nodes(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let machines = cluster.machines().values();
    let kept = machines.filter(|x| x.reports_node_ready && !x.deleting && !x.cannot_go.is_empty());
    kept.filter_map(|machine| {
        let group = cluster.group_of(machine)?;
        let is_scaled = group.bounds.is_some() && group.frozen.is_empty();
        if !is_scaled || cluster.node_of(machine).is_some_and(|node| node.ready) {
            return None;
        }
        let cost = price_of_machine(cluster, machine).map(|price| format!(", at {price} an hour"));
        let message = format!(
            "it {}, so it is kept{}; check the Machine's controller, or delete the Machine",
            machine.cannot_go,
            cost.unwrap_or_default()
        );
        Some(finding(
            "disputed-node",
            &format!("Machine/{}", machine.id),
            message,
        ))
    })
}

fn void_gpu_limits(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    cluster.limits().gpus.keys().filter_map(|kind| {
        let carried = values_of(cluster, ACCELERATOR_LABEL);
        if carried.contains(kind.as_str()) {
            return None;
        }
        let others = match Vec::from_iter(carried).join(", ") {
            none if none.is_empty() => "nothing has that label".into(),
            some => format!("its values are {}", brief(&some, 200)),
        };
        let message = format!(
            "the limit on GPUs of type \"{}\" limits nothing, since no node or group has that as its label {ACCELERATOR_LABEL}; {others}",
            brief(kind, 80)
        );
        Some(finding("void-limit", CLUSTER, message))
    })
}

fn void_quotas(cluster: &Cluster) -> Vec<Finding> {
    // One that cannot be read is a problem already.
    let quotas = Vec::from_iter(cluster.quotas().values().filter(|x| x.invalid.is_empty()));
    if quotas.is_empty() {
        return Vec::new();
    }
    let (fleet, known) = (Fleet::new(cluster), quota_resources(cluster));
    let listed = brief(&Vec::from_iter(known.iter().copied()).join(", "), 200);
    let faults = |quota: &Quota| {
        let unknown = quota.limits.keys().filter(|x| !known.contains(x.as_str()));
        let mut faults = Vec::from_iter(unknown.take(MOST_FINDINGS).map(|key| format!(
            "spec.limits.resources.{}: limits nothing, since no node or group has that resource; there are {listed}",
            brief(key, 80)
        )));
        if quota.limits.is_empty() {
            faults.push("spec.limits.resources: is empty, so the quota limits nothing".into());
        }
        if selects_nothing(quota, &fleet) {
            faults.push(
                "spec.selector: matches no node or group, so the quota limits nothing".into(),
            );
        }
        faults
    };
    let found = quotas.into_iter().flat_map(|quota| {
        let id = format!("CapacityQuota/{}", quota.id);
        (faults(quota).into_iter()).map(move |message| finding("void-limit", &id, message))
    });
    found.take(MOST_FINDINGS).collect()
}

/// The names under which a quota can count something in this cluster.
fn quota_resources(cluster: &Cluster) -> BTreeSet<&str> {
    let templates = cluster.groups().values().flat_map(|x| &x.template);
    let seen = cluster.nodes().values().map(|x| &x.capacity);
    let capacities = seen.chain(templates.map(|x| &x.capacity));
    let mut names = values_of(cluster, ACCELERATOR_LABEL);
    // A node has the label before it has its GPUs.
    if !names.is_empty() {
        names.extend(GPU_RESOURCES);
    }
    names.extend(["nodes", "cpu", "memory"]);
    names.extend(capacities.flat_map(|x| x.keys().map(String::as_str)));
    names
}

fn selects_nothing(quota: &Quota, fleet: &Fleet) -> bool {
    let Some(selector) = &quota.selector else {
        return false;
    };
    let matches = |node: &Node| (selector.requirements.iter()).all(|x| x.matches(&node.labels));
    if fleet.cluster.nodes().values().any(matches) {
        return false;
    }
    let used = QuotaUse::new(quota, fleet, &[]);
    !fleet.cluster.groups().values().any(|x| used.selects(x))
}

fn unlimited_gpus(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let is_limited = cluster.limits().gpus.values().any(|x| x.max.is_some());
    let escapes = move |group: &&Group| {
        let nodes = cluster.members(&group.id).flat_map(|x| cluster.node_of(x));
        let seen = nodes.map(|x| (&x.allocatable, &x.labels));
        let declared = group.template.iter().map(|x| (&x.capacity, &x.labels));
        let all: Vec<_> = declared.chain(seen).collect();
        let has_type = |labels: &Labels| labels.contains_key(ACCELERATOR_LABEL);
        all.iter().any(|(amounts, _)| gpu_count(amounts) > 0)
            && !all.iter().any(|(_, labels)| has_type(labels))
    };
    let groups = autoscaled(cluster).filter(move |_| is_limited);
    groups.filter(escapes).map(|group| {
        let message = format!(
            "its nodes have GPUs but no label {ACCELERATOR_LABEL}, so no limit on GPUs counts them"
        );
        finding("unlimited-gpus", &group.id, message)
    })
}

fn void_balancing_labels(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let policy = cluster.scale_up_policy();
    let is_void =
        |key: &&String| policy.balance_similar_groups && values_of(cluster, key).is_empty();
    BTreeSet::from_iter(&policy.balancing_labels)
        .into_iter()
        .filter(is_void)
        .map(|key| {
            let message = format!(
                "no node or group has the balancing label \"{}\", so no groups are balanced",
                brief(key, 80)
            );
            finding("void-label", CLUSTER, message)
        })
}

fn zones_down(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    dead_zones(cluster).into_iter().map(|zone| {
        let message = format!(
            "{}, so other zones' groups are bought first",
            zone.in_words()
        );
        finding("dead-zone", CLUSTER, message)
    })
}

/// One finding names them all, since a cloud's whole list may be given.
fn void_prices(cluster: &Cluster) -> Option<Finding> {
    let prices = Some(&cluster.policy().prices).filter(|x| !x.is_empty())?;
    let mut articles = BTreeSet::new();
    for group in cluster.groups().values() {
        let next = Article::of_group(group);
        articles.extend(
            cluster
                .members(&group.id)
                .map(|x| next.of_machine(cluster, x))
                .chain([next]),
        );
    }
    let used = BTreeSet::from_iter(articles.iter().flat_map(|x| x.keys()));
    let void = Vec::from_iter(prices.keys().filter(|key| !used.contains(*key)).cloned());
    let types = BTreeSet::from_iter(articles.iter().filter_map(|x| x.keys().next_back()));
    let known = match Vec::from_iter(types).join(", ") {
        none if none.is_empty() => "no group states its instance type".into(),
        some => format!("the groups have {}", brief(&some, 200)),
    };
    let message = format!(
        "no group or Machine matches the price of {}; {known}",
        brief(&void.join(", "), 200)
    );
    (!void.is_empty()).then(|| finding("void-price", CLUSTER, message))
}

fn missing_prices(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    let groups = autoscaled(cluster).filter(|x| !x.price_is_unreadable);
    let is_given = |group: &&Group| price_of(cluster, group, None).is_some_and(|x| !x.estimated);
    let (given, others): (Vec<_>, Vec<_>) = groups.partition(is_given);
    others.into_iter().filter(move |_| !given.is_empty()).map(|group| {
        let key = Article::of_group(group).keys().next_back();
        let flag = key.map(|key| format!(", or set --price={}=AMOUNT", brief(&key, 80)));
        let message = format!(
            "it has no price, and others do, so its cost is estimated and never compared with theirs; annotate it {PRICE_ANNOTATION}{}",
            flag.unwrap_or_default()
        );
        finding("missing-price", &group.id, message)
    })
}

fn priority_table(cluster: &Cluster) -> Vec<Finding> {
    let policy = cluster.scale_up_policy();
    let id = match policy.priorities_source.as_str() {
        "" => CLUSTER,
        source => source,
    };
    // No choice is left after a random one.
    let mut asked = policy.expanders().take_while(|x| *x != Expander::Random);
    let has_patterns = policy.priorities.iter().any(|x| !x.patterns.is_empty());
    let (code, message) = match (asked.any(|x| x == Expander::Priority), has_patterns) {
        (true, true) => return void_patterns(cluster, id),
        // A table that cannot be read is a problem already.
        (true, false) if !cluster.problems().contains_key(id) => (
            "missing-priorities",
            "the priority expander's table was not found, or is empty, so priorities decide nothing",
        ),
        (false, true) => (
            "unused-priorities",
            "the priority table is not used, since the expanders do not have priority, or have it after random",
        ),
        _ => return Vec::new(),
    };
    vec![finding(code, id, message.into())]
}

fn void_patterns(cluster: &Cluster, id: &str) -> Vec<Finding> {
    let groups: Vec<&str> = autoscaled(cluster).map(|x| x.id.as_str()).collect();
    let hint = groups.first().map_or(String::new(), |first| {
        format!("; it is tested on ids such as {}", brief(first, 200))
    });
    let is_void = |pattern: &&String| {
        priorities::compile(pattern).is_none_or(|x| !groups.iter().any(|id| x.is_match(id)))
    };
    let rules = cluster.scale_up_policy().priorities.iter();
    let patterns = rules.flat_map(|rule| &rule.patterns);
    let void = patterns
        .take(MOST_MATCHES / groups.len().max(1))
        .filter(is_void);
    void.take(MOST_FINDINGS)
        .map(|pattern| {
            let message = format!(
                "data.priorities: the pattern \"{}\" matches no autoscaled group{hint}",
                brief(pattern, 80)
            );
            finding("void-pattern", id, message)
        })
        .collect()
}
