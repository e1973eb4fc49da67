//! What the nodes of each CapacityQuota hold and are promised.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Amounts, Fleet, gpu_count, is_ready};
use crate::contract::Labels;
use crate::contract::keys::{ACCELERATOR_LABEL, GPU_RESOURCES};
use crate::contract::v1::{Group, Node, Quota, Reason, ReasonCode, Requirement};
use crate::contract::words::{amount, brief};

/// Clouds and kubelets set labels under these, so a group that has no node may get any of them.
const PLATFORM_DOMAINS: [&str; 4] = ["kubernetes.io", "k8s.io", "x-k8s.io", "openshift.io"];

#[derive(Clone, Debug)]
pub struct QuotaUse<'a> {
    pub quota: &'a Quota,
    /// In the order of its limits.
    pub promised: Vec<i64>,
    /// By the id of each group whose new nodes it may select: what one brings, where that is known.
    sizes: Rc<BTreeMap<&'a str, Vec<Option<i64>>>>,
}

/// What a node with this capacity and these labels counts toward one limit.
pub fn quota_amount(key: &str, capacity: &BTreeMap<String, i64>, labels: &Labels) -> i64 {
    match key {
        "nodes" => 1,
        _ if labels
            .get(ACCELERATOR_LABEL)
            .is_some_and(|kind| kind == key) =>
        {
            gpu_count(capacity)
        }
        _ => capacity.get(key).map_or(0, |amount| (*amount).max(0)),
    }
}

impl<'a> QuotaUse<'a> {
    /// `coming` gives each group's nodes that are not there yet, and what stands in for an unknown size.
    pub(super) fn new(
        quota: &'a Quota,
        fleet: &Fleet<'a>,
        coming: &[(Option<&'a Group>, i64, &Amounts)],
    ) -> Self {
        let (cluster, tests) = (fleet.cluster, tests_of(quota));
        let mut sizes = BTreeMap::new();
        for group in cluster.groups().values() {
            let members = fleet.members(&group.id).iter();
            let nodes = Vec::from_iter(members.filter_map(|x| Some(fleet.nodes[x.node?].0)));
            if may_select(tests, Some(group), &nodes, |x| {
                is_ready(cluster.health_policy(), x)
            }) {
                let size = quota.limits.keys().map(|key| size_of(key, group, &nodes));
                sizes.insert(group.id.as_str(), Vec::from_iter(size));
            }
        }
        let mut promised = vec![0_i64; quota.limits.len()];
        let mut add = |amount: &dyn Fn(usize, &str) -> i64| {
            for (place, (sum, key)) in promised.iter_mut().zip(quota.limits.keys()).enumerate() {
                *sum = sum.saturating_add(amount(place, key));
            }
        };
        for &(node, machine) in &fleet.nodes {
            let group = machine.and_then(|x| cluster.group_of(x));
            let size = group.and_then(|x| sizes.get(x.id.as_str()));
            // A new node gets some labels after it has registered, and its devices later still.
            let may_be_bare = size.is_some() && !is_ready(cluster.health_policy(), node);
            let is_selected = tests.iter().all(|test| {
                let label = node
                    .labels
                    .get(&test.key)
                    .or_else(|| declared(group?, &test.key));
                test.accepts(label.map(String::as_str)) || (label.is_none() && may_be_bare)
            });
            if is_selected && (machine.is_some() || !node.is_virtual()) {
                add(
                    &|place, key| match quota_amount(key, &node.capacity, &node.labels) {
                        0 => size.and_then(|size| size[place]).unwrap_or(0),
                        amount => amount,
                    },
                );
            }
        }
        for &(group, nodes, assumed) in coming {
            let size = group.and_then(|x| sizes.get(x.id.as_str()));
            if size.is_some() || (group.is_none() && may_select(tests, None, &[], |_| true)) {
                let each = |place: usize, key: &str| {
                    size.and_then(|size| size[place]).unwrap_or(match key {
                        "nodes" | "cpu" | "memory" => assumed.get(key),
                        _ => assumed.gpus.values().copied().max().unwrap_or(0),
                    })
                };
                add(&|place, key| each(place, key).saturating_mul(nodes));
            }
        }
        Self {
            quota,
            promised,
            sizes: Rc::new(sizes),
        }
    }

    /// Whether the group's new nodes count toward it.
    pub fn selects(&self, group: &Group) -> bool {
        self.sizes.contains_key(group.id.as_str())
    }

    /// Each of its limits that allows the group at most `most_nodes` more: how many, and why no more.
    pub(super) fn bounds(&self, group: &Group, most_nodes: i32) -> Vec<(i32, Reason)> {
        let Some(size) = self.sizes.get(group.id.as_str()) else {
            return Vec::new();
        };
        let Quota { id, invalid, .. } = self.quota;
        if !invalid.is_empty() {
            let message = format!("CapacityQuota {id} is not understood: {invalid}");
            return vec![(0, self.reason(message, "Correct the quota."))];
        }
        let limits = self.quota.limits.iter().zip(size).zip(&self.promised);
        let bounds = limits.filter_map(|(((key, most), each), promised)| {
            let nodes = match *each {
                Some(each) => most.saturating_sub(*promised).max(0).checked_div(each)?,
                None => 0,
            };
            let promised = each.map(|x| promised.saturating_add(x * nodes));
            (nodes <= most_nodes.into())
                .then(|| (nodes as i32, self.reached(group, key, *most, promised)))
        });
        bounds.collect()
    }

    /// `promised` is `None` if the size of the group's nodes is unknown.
    fn reached(&self, group: &Group, key: &str, most: i64, promised: Option<i64>) -> Reason {
        let (name, id) = (&group.name, &self.quota.id);
        let limit = format!(
            "the {} limit of {} in CapacityQuota {id}",
            brief(key, 80),
            amount(key, most)
        );
        let reason = match promised {
            Some(promised) => self.reason(
                format!(
                    "another {name} node would pass {limit} ({} promised)",
                    amount(key, promised)
                ),
                "Raise the quota.",
            ),
            None => self.reason(
                format!("nothing tells how much a {name} node counts toward {limit}"),
                "Declare the group's size in its capacity annotations.",
            ),
        };
        reason.with_name("resource", key)
    }

    fn reason(&self, message: String, remedy: &str) -> Reason {
        Reason::new(ReasonCode::Quota, message)
            .with_remedy(remedy)
            .with_name("quota", &self.quota.id)
    }

    pub(super) fn grow(&mut self, group: &Group, nodes: i32) {
        let size = self.sizes.get(group.id.as_str()).into_iter().flatten();
        for (sum, each) in self.promised.iter_mut().zip(size) {
            *sum = sum.saturating_add(each.unwrap_or(0).saturating_mul(nodes.into()));
        }
    }
}

fn tests_of(quota: &Quota) -> &[Requirement] {
    quota.selector.as_ref().map_or(&[], |x| &x.requirements)
}

fn declared<'a>(group: &'a Group, key: &str) -> Option<&'a String> {
    let own = group.template.as_ref().and_then(|x| x.labels.get(key));
    own.or_else(|| group.implied.as_ref()?.labels.get(key))
}

/// Whether the group's next node may be like one of its nodes, or like what it declares, and match.
fn may_select(
    tests: &[Requirement],
    group: Option<&Group>,
    nodes: &[&Node],
    is_ready: impl Fn(&Node) -> bool,
) -> bool {
    let model = nodes.iter().find(|node| is_ready(node));
    let declares_nothing = group.is_some_and(|x| {
        (x.template.iter()).all(|x| x.labels.is_empty() && !x.capacity.contains_key("cpu"))
    });
    let next_may_pass = |test: &Requirement| {
        let label = group.and_then(|x| declared(x, &test.key));
        let label = label.or_else(|| model.or(nodes.first())?.labels.get(&test.key));
        test.accepts(label.map(String::as_str))
            || (label.is_none()
                && model.is_none()
                && (declares_nothing || is_the_platforms(&test.key)))
    };
    tests.iter().all(next_may_pass)
        || (nodes.iter()).any(|node| tests.iter().all(|test| test.matches(&node.labels)))
}

/// Roles are given by the group, though their keys are Kubernetes' own.
fn is_the_platforms(key: &str) -> bool {
    key.split_once('/').is_some_and(|(domain, _)| {
        let is_under = |own| {
            domain
                .strip_suffix(own)
                .is_some_and(|x| x.is_empty() || x.ends_with('.'))
        };
        !domain.starts_with("node-role.") && PLATFORM_DOMAINS.into_iter().any(is_under)
    })
}

/// The most that a new node may bring. `None` if it has some, and nothing tells how much.
fn size_of(key: &str, group: &Group, nodes: &[&Node]) -> Option<i64> {
    let seen = nodes.iter().map(|x| (&x.capacity, &x.labels));
    let all = seen.chain(group.template.iter().map(|x| (&x.capacity, &x.labels)));
    let most = all
        .clone()
        .map(|(capacity, labels)| quota_amount(key, capacity, labels))
        .max();
    let awaits_gpus = |(capacity, labels): (_, &Labels)| {
        let kind = labels
            .get(ACCELERATOR_LABEL)
            .filter(|_| gpu_count(capacity) == 0);
        kind.is_some_and(|kind| kind == key || GPU_RESOURCES.contains(&key))
    };
    match (key, most.unwrap_or(0)) {
        ("nodes", _) => Some(1),
        ("cpu" | "memory", 0) => None,
        (_, 0) if all.clone().any(awaits_gpus) => None,
        (_, most) => Some(most),
    }
}
