//! Zones whose nodes have died together.

use std::collections::BTreeMap;

use crate::contract::keys::ZONE_LABEL;
use crate::contract::v1::Node;
use crate::snapshot::Cluster;

/// One node that dies says nothing about its zone.
const FEWEST_DEATHS: usize = 2;

pub struct DeadZone<'a> {
    pub name: &'a str,
    pub dead: usize,
    pub nodes: usize,
    /// When the last of them died, in Unix milliseconds.
    pub since: i64,
}

impl DeadZone<'_> {
    pub fn in_words(&self) -> String {
        format!(
            "{} of the {} nodes in zone {} have stopped working",
            self.dead, self.nodes, self.name
        )
    }
}

/// Those in which most nodes have broken down, and none has become Ready since.
pub fn dead_zones(cluster: &Cluster) -> Vec<DeadZone<'_>> {
    fn zone_of(node: &Node) -> Option<&str> {
        node.labels.get(ZONE_LABEL).map(String::as_str)
    }
    // A node that is being removed or updated was stopped on purpose.
    let counts = |node: &&Node| {
        let is_going = cluster.machine_of(&node.name).is_some_and(|x| x.deleting);
        !(node.deleting || node.updating || is_going)
    };
    let mut zones: BTreeMap<&str, DeadZone> = BTreeMap::new();
    for node in cluster
        .nodes()
        .values()
        .filter(|x| x.broke_down)
        .filter(counts)
    {
        if let Some(name) = zone_of(node) {
            let since = node.ready_changed_unix_ms;
            let zone = zones.entry(name).or_insert(DeadZone {
                name,
                dead: 0,
                nodes: 0,
                since,
            });
            (zone.dead, zone.nodes, zone.since) =
                (zone.dead + 1, zone.nodes + 1, zone.since.max(since));
        }
    }
    zones.retain(|_, zone| zone.dead >= FEWEST_DEATHS);
    if zones.is_empty() {
        return Vec::new();
    }
    for node in cluster.nodes().values().filter(|x| x.ready) {
        match zone_of(node).and_then(|name| zones.get_mut(name)) {
            Some(zone) if node.ready_changed_unix_ms <= zone.since => zone.nodes += 1,
            Some(&mut DeadZone { name, .. }) => drop(zones.remove(name)),
            None => {}
        }
    }
    zones
        .into_values()
        .filter(|zone| 2 * zone.dead > zone.nodes)
        .collect()
}
