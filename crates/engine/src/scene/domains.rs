//! Where a request's pods can go that must share a zone, a rack or a node. Their first pod decides for
//! all, so it must not simply take the first room that it finds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_proto::v1::{Node, Shape};

use super::requests::Gang;
use super::{Demand, Origin, Packer, Scene};
use crate::place::{Claimant, HostId, Placement, never_placed};
use crate::undo::Undo;
use crate::work::CHECK;

/// A node's value for the topology key of each of a pod's affinity terms.
pub(crate) type Domain<'a> = Vec<Option<&'a String>>;

pub(crate) fn domain_of<'a>(node: &'a Node, pod: &Shape) -> Domain<'a> {
    pod.affinity
        .iter()
        .map(|x| node.labels.get(&x.topology_key))
        .collect()
}

/// A domain that has room for some of the pods.
pub(crate) struct Foothold<'a> {
    pub domain: Domain<'a>,
    /// Where the first would go.
    pub host: HostId,
    /// For how many it has room: in all, and on nodes that exist.
    room: (usize, usize),
}

impl<'a> Gang<'a> {
    /// Its largest set whose pods have a required affinity.
    pub(crate) fn core(&self, placement: &Placement) -> Option<Demand<'a>> {
        let sets = self.request.pod_sets.iter().zip(&self.pods);
        let sets = sets.filter_map(|(set, pods)| Some((set.pod.as_ref()?, *pods)));
        let near = sets.filter(|(pod, pods)| {
            *pods > 0 && !pod.affinity.is_empty() && never_placed(pod).is_none()
        });
        let (pod, pods) = near.max_by_key(|(_, pods)| *pods)?;
        let claimants = vec![Claimant::Booking(self.request); pods];
        Some(Demand::of_kind(placement.kind_of_shape(pod.id)?, claimants))
    }

    /// The roomiest first. The search ends at one that holds the whole request on nodes that exist.
    pub(crate) fn footholds(
        &self,
        scene: &mut Scene<'a>,
        existing: &[HostId],
    ) -> Vec<Foothold<'a>> {
        let Some(core) = self.core(&scene.placement) else {
            return Vec::new();
        };
        let (pod, pods) = (
            scene.placement.kind(core.kind).shape,
            self.pods.iter().sum::<usize>(),
        );
        let mut domains: BTreeMap<Domain, (usize, Vec<HostId>)> = BTreeMap::new();
        for (place, host) in existing
            .iter()
            .copied()
            .chain(scene.open_hosts(false))
            .enumerate()
        {
            let domain = domain_of(scene.placement.site(host).node, pod);
            domains
                .entry(domain)
                .or_insert((place, Vec::new()))
                .1
                .push(host);
        }
        let mut domains = Vec::from_iter(domains);
        domains.sort_by_key(|(_, (first, _))| *first);
        scene.placement.work.charge(scene.origins.len() * CHECK);
        let (mut packer, mut found) = (Packer::new(vec![core]), Vec::new());
        for (domain, (_, hosts)) in domains {
            let homes = (&mut scene.placement, &mut packer).trial(|(placement, packer)| {
                packer.fill_all(placement, &hosts);
                packer.demands[0].homes.clone()
            });
            let real = homes
                .iter()
                .filter(|x| scene.origins[**x] == Origin::Existing)
                .count();
            let room = (homes.len(), real);
            found.extend(homes.first().map(|&host| Foothold { domain, host, room }));
            if real == pods {
                break;
            }
        }
        found.sort_by_key(|x| Reverse(x.room));
        found
    }
}
