//! Soft placement rules. A move need not mend one, but must not make it worse.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::Veto;
use plimsoll_proto::v1::{Node, Pod, PodAffinityTerm, Reason, ReasonCode};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::down::homes::Mover;
use crate::place::{HostId, OWN_NAME, Placement, term_selects};

/// The wishes of some pods to be apart from others.
pub(super) struct Preferences<'a>(Vec<Apart<'a>>);

struct Apart<'a> {
    term: &'a PodAffinityTerm,
    /// The shapes that the term selects.
    shapes: FxHashSet<u64>,
    /// Their pods, counted by domain.
    domains: FxHashMap<&'a str, i32>,
}

impl<'a> Preferences<'a> {
    pub(super) fn new(cluster: &'a Cluster, movers: &[Mover]) -> Self {
        let mut all: Vec<Apart> = Vec::new();
        let shapes = movers.iter().filter_map(|x| cluster.shape(x.pod.shape));
        for term in shapes.flat_map(|shape| &shape.prefers_apart) {
            if all.iter().all(|known| known.term != term) {
                all.push(Apart::new(cluster, term));
            }
        }
        Self(all)
    }

    /// `homes` are the hosts of the movers.
    pub(super) fn check(
        &self,
        cluster: &'a Cluster,
        placement: &Placement<'a>,
        movers: &[Mover],
        homes: &[HostId],
    ) -> Result<(), Veto> {
        let moves = || movers.iter().zip(homes).map(|(x, host)| (x.pod, *host));
        let crowded = self
            .0
            .iter()
            .find_map(|apart| apart.crowded(cluster, placement, moves()));
        let displaced = || {
            let (pod, _) = moves().find(|(pod, host)| {
                let terms = || {
                    placement
                        .kind_of(pod)
                        .into_iter()
                        .flat_map(|x| &placement.kind(x).shape.preferred_nodes)
                };
                let met = |node: &Node| {
                    terms()
                        .filter(|x| x.matches(&node.name, &node.labels))
                        .count()
                };
                terms().next().is_some()
                    && cluster.nodes().get(&pod.node).map(met)
                        > Some(met(placement.site(*host).node))
            })?;
            Some((pod, "leave the nodes that it prefers"))
        };
        let Some((pod, fate)) = crowded
            .map(|pod| (pod, "join pods from which it prefers to be apart"))
            .or_else(displaced)
        else {
            return Ok(());
        };
        let reason = Reason::new(
            ReasonCode::NothingCheaper,
            format!("pod {} would {fate}", pod.id),
        );
        Err(reason
            .with_name("pod", &pod.id)
            .with_remedy("Drop that preference.")
            .into())
    }
}

impl<'a> Apart<'a> {
    fn new(cluster: &'a Cluster, term: &'a PodAffinityTerm) -> Self {
        let selected = cluster
            .unsorted_shapes()
            .filter(|x| term_selects(cluster, term, x));
        let mut apart = Self {
            term,
            shapes: selected.map(|x| x.id).collect(),
            domains: FxHashMap::default(),
        };
        for (node, count) in apart.shapes.iter().flat_map(|x| cluster.homes_of(*x)) {
            if let Some(domain) = apart.domain_of(cluster, node) {
                *apart.domains.entry(domain).or_default() += count.live;
            }
        }
        apart
    }

    fn domain_of(&self, cluster: &'a Cluster, node: &str) -> Option<&'a str> {
        Some(
            cluster
                .nodes()
                .get(node)?
                .labels
                .get(&self.term.topology_key)?,
        )
    }

    /// One of the pods, if they would be spread over fewer domains than now.
    fn crowded<'p>(
        &self,
        cluster: &'a Cluster,
        placement: &Placement<'a>,
        moves: impl Iterator<Item = (&'p Pod, HostId)>,
    ) -> Option<&'p Pod> {
        let mut changes: FxHashMap<&str, i32> = FxHashMap::default();
        let (mut new_hosts, mut last) = (FxHashSet::default(), None);
        for (pod, host) in moves.filter(|(pod, _)| self.shapes.contains(&pod.shape)) {
            last = Some(pod);
            if let Some(domain) = self.domain_of(cluster, &pod.node) {
                *changes.entry(domain).or_default() -= 1;
            }
            match placement
                .site(host)
                .node
                .labels
                .get(&self.term.topology_key)
            {
                Some(domain) if domain == OWN_NAME => drop(new_hosts.insert(host)),
                Some(domain) => *changes.entry(domain).or_default() += 1,
                None => {}
            }
        }
        let gained = changes.into_iter().map(|(domain, change)| {
            let before = self.domains.get(domain).copied().unwrap_or(0);
            i32::from(before + change > 0) - i32::from(before > 0)
        });
        last.filter(|_| gained.sum::<i32>() + (new_hosts.len() as i32) < 0)
    }
}
