//! The scheduler's hard constraints.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    Kind, Object, Objects,
    object::{items, text},
    resources::{self, Amounts},
    selector::{accepts, selects, selects_node, tolerates},
};

/// A node with the pods that are bound to it.
pub struct Host<'a> {
    pub node: &'a Object,
    pub allocatable: Amounts,
    pub used: Amounts,
    /// Its pods that are not being deleted, counted by namespace and controller.
    pub families: BTreeMap<(&'a str, &'a str), u32>,
    pods: Vec<&'a Object>,
    /// Those of the pods that have a required anti-affinity.
    repellers: Vec<&'a Object>,
}

impl<'a> Host<'a> {
    pub fn new(node: &'a Object) -> Self {
        let allocatable = resources::amounts(&node["status"]["allocatable"]);
        Self {
            node,
            allocatable,
            used: Amounts::new(),
            families: BTreeMap::new(),
            pods: Vec::new(),
            repellers: Vec::new(),
        }
    }

    pub fn add(&mut self, pod: &'a Object, requests: &Amounts) {
        resources::add(&mut self.used, requests);
        self.pods.push(pod);
        *self
            .families
            .entry((pod.namespace(), pod.owner_name()))
            .or_default() += u32::from(!pod.is_deleting());
        self.repellers
            .extend((!terms(pod, "podAntiAffinity").is_empty()).then_some(pod));
    }

    /// The filters that need no other pod's spec.
    pub fn takes(&self, spec: &Value, requests: &Amounts) -> bool {
        self.has_room(requests) && self.admits(spec) && accepts(spec, self.node)
    }

    fn has_room(&self, requests: &Amounts) -> bool {
        let free =
            |name| self.allocatable.get(name).unwrap_or(&0) - self.used.get(name).unwrap_or(&0);
        requests
            .iter()
            .all(|(name, amount)| *amount == 0 || *amount <= free(name))
    }

    fn admits(&self, spec: &Value) -> bool {
        let cordon = || json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        self.node
            .taints()
            .iter()
            .all(|taint| tolerates(spec, taint))
            && (!self.node.is_cordoned() || tolerates(spec, &cordon()))
    }

    /// The node's value for the topology key of a term or a constraint.
    fn domain(&self, term: &Value) -> Option<&'a str> {
        self.node.labels()[text(&term["topologyKey"])].as_str()
    }
}

/// The indexes of the hosts that can take the pod.
pub fn feasible(
    objects: &Objects,
    hosts: &[Host<'_>],
    pod: &Object,
    requests: &Amounts,
) -> Vec<usize> {
    let spec = &pod["spec"];
    let mut open: Vec<_> = hosts.iter().enumerate().collect();
    let mut keep = |filter: &dyn Fn(&Host<'_>) -> bool| open.retain(|(_, host)| filter(host));
    keep(&|host| host.takes(spec, requests));
    for port in host_ports(pod) {
        keep(&|host| {
            !host
                .pods
                .iter()
                .any(|other| host_ports(other).any(|taken| taken == port))
        });
    }
    for zone in items(&spec["volumes"])
        .iter()
        .filter_map(|volume| volume_zone(objects, pod, volume))
    {
        keep(&|host| selects_node(zone, host.node));
    }
    let domains_with = |term| -> BTreeSet<&str> {
        let holds_match = |host: &&Host<'_>| {
            host.pods
                .iter()
                .any(|other| targets(objects, pod, term, other))
        };
        hosts
            .iter()
            .filter(holds_match)
            .filter_map(|host| host.domain(term))
            .collect()
    };
    for term in terms(pod, "podAffinity") {
        let wanted = domains_with(term);
        let is_first = wanted.is_empty() && targets(objects, pod, term, pod);
        keep(&|host| {
            host.domain(term)
                .is_some_and(|domain| is_first || wanted.contains(domain))
        });
    }
    for term in terms(pod, "podAntiAffinity") {
        let barred = domains_with(term);
        keep(&|host| {
            host.domain(term)
                .is_none_or(|domain| !barred.contains(domain))
        });
    }
    for (home, other) in hosts
        .iter()
        .flat_map(|home| home.repellers.iter().map(move |other| (home, other)))
    {
        for term in terms(other, "podAntiAffinity")
            .iter()
            .filter(|term| targets(objects, other, term, pod))
        {
            keep(&|host| host.domain(term).is_none() || host.domain(term) != home.domain(term));
        }
    }
    for spread in items(&spec["topologySpreadConstraints"])
        .iter()
        .filter(|spread| spread["whenUnsatisfiable"] == "DoNotSchedule")
    {
        let allowed = within_skew(hosts, pod, spread);
        keep(&|host| {
            host.domain(spread)
                .is_some_and(|domain| allowed.contains(domain))
        });
    }
    open.into_iter().map(|(index, _)| index).collect()
}

fn terms<'a>(pod: &'a Object, affinity: &str) -> &'a [Value] {
    items(&pod["spec"]["affinity"][affinity]["requiredDuringSchedulingIgnoredDuringExecution"])
}

/// Whether an affinity term of `owner` is about `other`.
fn targets(objects: &Objects, owner: &Object, term: &Value, other: &Object) -> bool {
    let (named, by_label) = (items(&term["namespaces"]), &term["namespaceSelector"]);
    let in_scope = if named.is_empty() && by_label.is_null() {
        owner.namespace() == other.namespace()
    } else {
        let namespace = objects.get(&Kind::NAMESPACE, "", other.namespace());
        named.iter().any(|name| name == other.namespace())
            || selects(by_label, namespace.map_or(&Value::Null, Object::labels))
    };
    in_scope && selects(&term["labelSelector"], other.labels())
}

/// The domains in which one more pod keeps a spread constraint.
fn within_skew<'a>(hosts: &[Host<'a>], pod: &Object, spread: &Value) -> BTreeSet<&'a str> {
    let counts_as = |other: &Object| {
        other.namespace() == pod.namespace()
            && !other.is_deleting()
            && selects(&spread["labelSelector"], other.labels())
    };
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    for host in hosts {
        let is_eligible = (spread["nodeAffinityPolicy"] == "Ignore"
            || accepts(&pod["spec"], host.node))
            && (spread["nodeTaintsPolicy"] != "Honor" || host.admits(&pod["spec"]));
        if let Some(domain) = host.domain(spread).filter(|_| is_eligible) {
            *counts.entry(domain).or_default() +=
                host.pods.iter().filter(|other| counts_as(other)).count() as u64;
        }
    }
    let has_enough = counts.len() as u64 >= spread["minDomains"].as_u64().unwrap_or(1);
    let least = counts
        .values()
        .min()
        .filter(|_| has_enough)
        .copied()
        .unwrap_or(0);
    let (own, skew) = (
        u64::from(counts_as(pod)),
        spread["maxSkew"].as_u64().unwrap_or(1),
    );
    counts
        .into_iter()
        .filter(|(_, count)| count + own - least <= skew)
        .map(|(domain, _)| domain)
        .collect()
}

fn host_ports(pod: &Object) -> impl Iterator<Item = (u64, &str)> {
    let ports = items(&pod["spec"]["containers"])
        .iter()
        .flat_map(|container| items(&container["ports"]));
    ports.filter_map(|port| {
        Some((
            port["hostPort"].as_u64().filter(|number| *number > 0)?,
            port["protocol"].as_str().unwrap_or("TCP"),
        ))
    })
}

/// The node selector of a volume that is already bound.
fn volume_zone<'a>(objects: &'a Objects, pod: &Object, volume: &Value) -> Option<&'a Value> {
    let claim = objects.get(
        &Kind::CLAIM,
        pod.namespace(),
        volume["persistentVolumeClaim"]["claimName"].as_str()?,
    )?;
    objects
        .get(&Kind::VOLUME, "", claim["spec"]["volumeName"].as_str()?)?
        .pointer("/spec/nodeAffinity/required")
}
