//! Pods per topology domain, kept current as pods and hosts come and go.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{Shape, SpreadConstraint};
use prost::Message;
use rustc_hash::FxHashMap;

use super::host::{Host, Presence, Resident};
use super::{HostId, KindId, OWN_NAME};
use crate::work::{CHECK, MATCH, Work};

type Domain = usize;

/// A key or a scope is charged for at least this many hosts. Each host that is added later must be
/// told to it, and that may be on another namespace's account.
const HOSTS_TO_COME: usize = 2500;

#[derive(Default)]
pub(crate) struct Counts<'a> {
    keys: Vec<Key<'a>>,
    key_ids: FxHashMap<&'a str, usize>,
    scopes: Vec<Scope<'a>>,
    scope_ids: FxHashMap<Vec<u8>, usize>,
    counters: Vec<Counter>,
    /// By kind. Empty until the first counter is needed.
    by_kind: Vec<PodsOfKind>,
    cluster: Option<&'a Cluster>,
    /// The hosts that have the snapshot's pods, by name.
    real_hosts: FxHashMap<&'a str, HostId>,
}

/// A topology key, and the domain of each host under it.
struct Key<'a> {
    name: &'a str,
    values: FxHashMap<&'a str, usize>,
    domains: Vec<Option<Domain>>,
}

/// The hosts that a spread constraint looks at.
struct Scope<'a> {
    shape: &'a Shape,
    constraint: &'a SpreadConstraint,
    key: usize,
    includes: Vec<bool>,
    hosts_by_domain: Tally,
}

struct Counter {
    key: usize,
    /// Set for a spread constraint, which also leaves out terminating pods.
    scope: Option<usize>,
    pods_by_domain: Tally,
    /// How many domains hold each number of pods, from one up. Kept only with a scope.
    domains_by_pods: BTreeMap<i32, i32>,
}

#[derive(Clone, Default)]
struct PodsOfKind {
    /// The shape by which the snapshot's pods are of the kind.
    shape: Option<u64>,
    /// The pods that have come and gone since: all of them, and those that are not terminating.
    changes: Vec<(HostId, [i32; 2])>,
    counters: Vec<usize>,
}

impl PodsOfKind {
    fn add(&mut self, host: HostId, change: [i32; 2]) {
        // Most changes are taken back, the last one first.
        let inverse = (host, change.map(|x| -x));
        if self.changes.pop_if(|last| *last == inverse).is_none() {
            self.changes.push((host, change));
        }
    }
}

/// Counts by domain, without the zeros.
#[derive(Default)]
struct Tally(FxHashMap<Domain, i32>);

impl Tally {
    /// Returns the count as it was.
    fn add(&mut self, domain: Domain, change: i32) -> i32 {
        let count = self.0.entry(domain).or_default();
        let before = std::mem::replace(count, *count + change);
        if before + change == 0 {
            self.0.remove(&domain);
        }
        before
    }
}

impl<'a> Counts<'a> {
    pub(crate) fn is_started(&self) -> bool {
        !self.by_kind.is_empty()
    }

    /// `shapes` go by kind. A kind's pods are read only by the counters that need them.
    pub(crate) fn start(
        &mut self,
        cluster: &'a Cluster,
        shapes: impl Iterator<Item = Option<u64>>,
        hosts: &[Host<'a>],
    ) {
        self.by_kind = shapes
            .map(|shape| PodsOfKind {
                shape,
                ..PodsOfKind::default()
            })
            .collect();
        self.cluster = Some(cluster);
        let real = hosts.iter().enumerate().filter(|(_, host)| host.is_real);
        self.real_hosts.reserve(hosts.len());
        self.real_hosts
            .extend(real.map(|(id, host)| (host.site.node.name.as_str(), id)));
    }

    /// Notes a pod that comes or goes. Returns the number of counters that it is in.
    pub(crate) fn count(&mut self, host: HostId, resident: &Resident, sign: i32) -> usize {
        let Some(of_kind) = self.by_kind.get_mut(resident.kind) else {
            return 0;
        };
        let change = [sign, if resident.is_terminating() { 0 } else { sign }];
        of_kind.add(host, change);
        for &counter in &of_kind.counters {
            self.counters[counter].add(&self.keys, &self.scopes, host, change);
        }
        of_kind.counters.len()
    }

    /// Whether such a change of a host's presence may bear on a count.
    pub(crate) fn heeds(&self, was: Presence, is: Presence) -> bool {
        let turns = |presence| (was == presence) != (is == presence);
        turns(Presence::Gone) && !self.scopes.is_empty()
            || turns(Presence::Closed) && self.scopes.iter().any(|x| x.constraint.honor_node_taints)
    }

    /// Notes a new host, or a change of presence. The host's pods must not be counted meanwhile.
    pub(crate) fn include(&mut self, id: HostId, host: &Host<'a>, work: &mut Work) {
        work.charge((self.keys.len() + self.scopes.len()) * MATCH);
        for key in self.keys.iter_mut().filter(|key| key.domains.len() == id) {
            key.push(host);
        }
        for scope in &mut self.scopes {
            scope.include(&self.keys, id, host);
        }
    }

    /// Forgets the last host, which must be gone.
    pub(crate) fn pop_host(&mut self) {
        for key in &mut self.keys {
            key.domains.pop();
        }
        for scope in &mut self.scopes {
            scope.includes.pop();
        }
    }

    pub(crate) fn key(&mut self, name: &'a str, hosts: &[Host<'a>], work: &mut Work) -> usize {
        *self.key_ids.entry(name).or_insert_with(|| {
            work.charge(hosts.len().max(HOSTS_TO_COME) * MATCH);
            let mut key = Key {
                name,
                values: FxHashMap::default(),
                domains: Vec::with_capacity(hosts.len()),
            };
            hosts.iter().for_each(|host| key.push(host));
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    pub(crate) fn scope(
        &mut self,
        shape: &'a Shape,
        constraint: &'a SpreadConstraint,
        hosts: &[Host<'a>],
        work: &mut Work,
    ) -> usize {
        let key = self.key(&constraint.topology_key, hosts, work);
        let identity = Scope::identity(shape, constraint);
        *self.scope_ids.entry(identity).or_insert_with(|| {
            work.charge(hosts.len().max(HOSTS_TO_COME) * MATCH);
            let mut scope = Scope {
                shape,
                constraint,
                key,
                includes: Vec::with_capacity(hosts.len()),
                hosts_by_domain: Tally::default(),
            };
            for (id, host) in hosts.iter().enumerate() {
                scope.include(&self.keys, id, host);
            }
            self.scopes.push(scope);
            self.scopes.len() - 1
        })
    }

    /// Starts to count the pods of some kinds.
    pub(crate) fn counter(
        &mut self,
        key: usize,
        scope: Option<usize>,
        kinds: &[KindId],
        work: &mut Work,
    ) -> usize {
        let mut counter = Counter {
            key,
            scope,
            pods_by_domain: Tally::default(),
            domains_by_pods: BTreeMap::new(),
        };
        for &kind in kinds {
            let of_kind = &mut self.by_kind[kind];
            of_kind.counters.push(self.counters.len());
            let homes = self
                .cluster
                .zip(of_kind.shape)
                .into_iter()
                .flat_map(|(cluster, shape)| cluster.homes_of(shape));
            let bound =
                homes.filter_map(|(node, x)| Some((*self.real_hosts.get(node)?, [x.all, x.live])));
            for (host, pods) in bound.chain(of_kind.changes.iter().copied()) {
                work.charge(CHECK);
                counter.add(&self.keys, &self.scopes, host, pods);
            }
        }
        self.counters.push(counter);
        self.counters.len() - 1
    }

    /// The pods in a host's domain, or `None` if the host lacks the label.
    pub(crate) fn beside(&self, counter: usize, host: HostId) -> Option<i32> {
        let counter = &self.counters[counter];
        let domain = self.keys[counter.key].domains[host]?;
        Some(counter.pods_by_domain.0.get(&domain).copied().unwrap_or(0))
    }

    pub(crate) fn occupied_domains(&self, counter: usize) -> usize {
        self.counters[counter].pods_by_domain.0.len()
    }

    /// The pods in a spread constraint's emptiest domain.
    pub(crate) fn fewest(&self, counter: usize, min_domains: i32) -> i32 {
        let counter = &self.counters[counter];
        let domains = counter
            .scope
            .map_or(0, |x| self.scopes[x].hosts_by_domain.0.len());
        if counter.pods_by_domain.0.len() < domains || (domains as i64) < i64::from(min_domains) {
            return 0;
        }
        counter.domains_by_pods.keys().next().copied().unwrap_or(0)
    }
}

impl<'a> Key<'a> {
    /// A label's values get even numbers. A host that is a domain of its own gets an odd one.
    fn push(&mut self, host: &Host<'a>) {
        let domain = host.site.node.labels.get(self.name).map(|value| {
            if value == OWN_NAME {
                return 2 * self.domains.len() + 1;
            }
            let next = 2 * self.values.len();
            *self.values.entry(value).or_insert(next)
        });
        self.domains.push(domain);
    }
}

impl Scope<'_> {
    /// All that [`Self::include`] depends on.
    fn identity(shape: &Shape, constraint: &SpreadConstraint) -> Vec<u8> {
        let constraints = [constraint].into_iter().chain(&shape.spread);
        let bare = |x: &SpreadConstraint| SpreadConstraint {
            topology_key: x.topology_key.clone(),
            honor_node_taints: x.honor_node_taints,
            ..SpreadConstraint::default()
        };
        let mut identity = Shape {
            spread: constraints.map(bare).collect(),
            ..Shape::default()
        };
        if !constraint.ignore_node_affinity {
            identity.node_selector.clone_from(&shape.node_selector);
            identity.node_affinity.clone_from(&shape.node_affinity);
        }
        if constraint.honor_node_taints {
            identity.tolerations.clone_from(&shape.tolerations);
        }
        identity.encode_to_vec()
    }

    fn include(&mut self, keys: &[Key], id: HostId, host: &Host) {
        let (shape, site) = (self.shape, host.site);
        let is_tolerated = || {
            site.untolerated(shape).is_none()
                && (host.presence != Presence::Closed || shape.tolerates_removal())
        };
        let mut constraints = shape.spread.iter();
        let included = host.presence != Presence::Gone
            && constraints.all(|x| site.node.labels.contains_key(&x.topology_key))
            && (self.constraint.ignore_node_affinity || site.is_selected_by(shape))
            && (!self.constraint.honor_node_taints || is_tolerated());
        if self.includes.len() == id {
            self.includes.push(false);
        }
        if std::mem::replace(&mut self.includes[id], included) != included
            && let Some(domain) = keys[self.key].domains[id]
        {
            self.hosts_by_domain
                .add(domain, if included { 1 } else { -1 });
        }
    }
}

impl Counter {
    fn add(&mut self, keys: &[Key], scopes: &[Scope], host: HostId, [all, live]: [i32; 2]) {
        let Some(domain) = keys[self.key].domains[host] else {
            return;
        };
        let Some(scope) = self.scope else {
            self.pods_by_domain.add(domain, all);
            return;
        };
        if live == 0 || !scopes[scope].includes[host] {
            return;
        }
        let before = self.pods_by_domain.add(domain, live);
        for (pods, change) in [(before + live, 1), (before, -1)] {
            if pods > 0 {
                let domains = self.domains_by_pods.entry(pods).or_default();
                *domains += change;
                if *domains == 0 {
                    self.domains_by_pods.remove(&pods);
                }
            }
        }
    }
}
