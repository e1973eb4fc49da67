//! The scheduler's hard constraints.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::{
    Kind, Object, Objects,
    manifest::ZONE,
    object::{digest, items, text},
    resources::{self, Amounts},
    selector::{accepts, is_tolerated_by, selects, selects_node},
};

const BASICS: [&str; 3] = ["cpu", "memory", "pods"];

/// Amounts, with those that every pod asks for apart.
#[derive(Clone, Default)]
pub struct Room {
    /// In the order of [`BASICS`].
    pub basics: [i128; 3],
    others: Amounts,
}

impl Room {
    pub fn of(amounts: &Amounts) -> Self {
        let mut room = Self::default();
        room.add(amounts, 1);
        room
    }

    pub fn add(&mut self, amounts: &Amounts, times: i128) {
        for (name, amount) in amounts {
            *match BASICS.iter().position(|basic| basic == name) {
                Some(place) => &mut self.basics[place],
                None => self.others.entry(name.clone()).or_default(),
            } += amount * times;
        }
    }

    pub fn holds(&self, wanted: &Self) -> bool {
        let fits = |wanted: &i128, free: &i128| *wanted == 0 || wanted <= free;
        wanted
            .basics
            .iter()
            .zip(&self.basics)
            .all(|(x, free)| fits(x, free))
            && (wanted.others.iter()).all(|(name, x)| fits(x, self.others.get(name).unwrap_or(&0)))
    }
}

/// What a pod asks of a node.
pub struct Need<'a> {
    spec: &'a Value,
    tolerations: &'a [Value],
    pub requests: Room,
    selects_nodes: bool,
    /// What the node's kubelet must declare.
    features: Vec<&'static str>,
}

impl<'a> Need<'a> {
    pub fn new(spec: &'a Value, requests: &Amounts) -> Self {
        Self {
            spec,
            tolerations: items(&spec["tolerations"]),
            requests: Room::of(requests),
            features: features(spec),
            selects_nodes: !(spec["nodeSelector"].is_null() && spec["affinity"].is_null()),
        }
    }

    pub fn of(pod: &'a Object) -> Self {
        Self::new(&pod["spec"], pod.requests())
    }
}

fn features(spec: &Value) -> Vec<&'static str> {
    let containers = items(&spec["containers"])
        .iter()
        .chain(items(&spec["initContainers"]));
    let mut rules = containers.flat_map(|x| items(&x["restartPolicyRules"]));
    let restarts_all = rules.any(|rule| rule["action"] == "RestartAllContainers");
    let maps_users = spec["hostUsers"] == false && spec["hostNetwork"] == true;
    (restarts_all
        .then_some("RestartAllContainersOnContainerExits")
        .into_iter())
    .chain(maps_users.then_some("UserNamespacesHostNetworkSupport"))
    .collect()
}

/// Stands for a pod's namespace and controller.
pub fn family(pod: &Object) -> u64 {
    digest((pod.namespace(), pod.owner_name()))
}

/// A node with the pods that are bound to it.
pub struct Host {
    pub node: Object,
    /// Allocatable CPU and memory.
    pub size: [i128; 2],
    pub free: Room,
    /// Stands for its zone.
    pub zone: Option<u64>,
    /// The taints that ask pods to prefer other nodes.
    soft_taints: Vec<Value>,
    /// Its pods that are not being deleted, counted by [`family`].
    pub families: FxHashMap<u64, u32>,
    pub pods: Vec<Object>,
    pub lowest_priority: i64,
    /// The other taints, with the one that a cordon amounts to.
    hard_taints: Vec<Value>,
    /// Those of the pods that have a required anti-affinity.
    repellers: Vec<Object>,
}

impl Host {
    /// With the pods that `objects` has on it.
    pub fn new(node: &Object, objects: &Objects) -> Self {
        let free = Room::of(&resources::amounts(&node["status"]["allocatable"]));
        let cordon = (node.is_cordoned())
            .then(|| json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}));
        let taints = node.taints().iter().cloned().chain(cordon);
        let (soft_taints, hard_taints) = taints.partition(|x| x["effect"] == "PreferNoSchedule");
        let mut host = Self {
            node: node.clone(),
            size: [free.basics[0], free.basics[1]],
            free,
            zone: node.labels()[ZONE].as_str().map(|zone| digest((zone, ""))),
            soft_taints,
            families: FxHashMap::default(),
            pods: Vec::new(),
            lowest_priority: i64::MAX,
            hard_taints,
            repellers: Vec::new(),
        };
        let pods = objects.on_node(&Kind::POD, node.name());
        pods.filter(|pod| !pod.is_finished())
            .for_each(|pod| host.add(pod));
        host
    }

    pub fn add(&mut self, pod: &Object) {
        self.free.add(pod.requests(), -1);
        self.pods.push(pod.clone());
        self.lowest_priority = self.lowest_priority.min(pod.priority());
        *self.families.entry(family(pod)).or_default() += u32::from(!pod.is_deleting());
        self.repellers
            .extend((!terms(pod, "podAntiAffinity").is_empty()).then(|| pod.clone()));
    }

    /// For a change that no filter reads. The older version would otherwise stay in memory.
    pub fn update(&mut self, pod: &Object) {
        if let Some(known) = self.pods.iter_mut().find(|x| x.key() == pod.key()) {
            *known = pod.clone();
        }
    }

    /// The filters that need no other pod's spec.
    pub fn takes(&self, need: &Need) -> bool {
        self.free.holds(&need.requests)
            && self.admits(need.tolerations)
            && (!need.selects_nodes || accepts(need.spec, &self.node))
            && (need.features.iter()).all(|x| {
                items(&self.node["status"]["declaredFeatures"])
                    .iter()
                    .any(|y| y == x)
            })
    }

    /// How many of its soft taints the pod does not tolerate.
    pub fn repulsion(&self, need: &Need) -> usize {
        let is_repelling = |x: &&Value| !need.tolerations.iter().any(|y| is_tolerated_by(x, y));
        self.soft_taints.iter().filter(is_repelling).count()
    }

    fn admits(&self, tolerations: &[Value]) -> bool {
        (self.hard_taints.iter()).all(|x| tolerations.iter().any(|y| is_tolerated_by(x, y)))
    }

    /// The node's value for the topology key of a term or a constraint.
    fn domain(&self, term: &Value) -> Option<&str> {
        self.node.labels()[text(&term["topologyKey"])].as_str()
    }
}

/// The indexes of the hosts that can take the pod.
pub fn feasible(objects: &Objects, hosts: &[Host], pod: &Object, need: &Need) -> Vec<usize> {
    let spec = &pod["spec"];
    let mut open: Vec<_> = hosts
        .iter()
        .enumerate()
        .filter(|(_, host)| host.takes(need))
        .collect();
    if open.is_empty() {
        return Vec::new();
    }
    let mut keep = |filter: &dyn Fn(&Host) -> bool| open.retain(|(_, host)| filter(host));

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
        keep(&|host| selects_node(zone, &host.node));
    }
    let domains_with = |term| -> BTreeSet<&str> {
        let holds_match = |host: &&Host| {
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

/// Whether the binding of another pod may let this one in.
pub fn depends_on_others(pod: &Object) -> bool {
    !terms(pod, "podAffinity").is_empty()
        || !items(&pod["spec"]["topologySpreadConstraints"]).is_empty()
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
fn within_skew<'a>(hosts: &'a [Host], pod: &Object, spread: &Value) -> BTreeSet<&'a str> {
    let counts_as = |other: &Object| {
        other.namespace() == pod.namespace()
            && !other.is_deleting()
            && selects(&spread["labelSelector"], other.labels())
    };
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    for host in hosts {
        let is_eligible = (spread["nodeAffinityPolicy"] == "Ignore"
            || accepts(&pod["spec"], &host.node))
            && (spread["nodeTaintsPolicy"] != "Honor"
                || host.admits(items(&pod["spec"]["tolerations"])));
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
