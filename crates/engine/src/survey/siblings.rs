//! What the live nodes of other groups tell about a group that has none.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_proto::keys::{
    ALWAYS_IGNORED_LABELS, INSTANCE_TYPE_LABEL, OS_LABEL, REGION_LABEL, WORKER_LABEL, ZONE_LABEL,
};
use plimsoll_proto::rules::is_ready;
use plimsoll_proto::v1::{Group, Node};
use plimsoll_proto::{Cluster, Labels};
use rustc_hash::FxHashMap;

use super::sample::{Resources, nameless_labels};
use crate::digest::digest;
use crate::place::OWN_NAME;

pub(crate) const DISK: &str = "ephemeral-storage";
/// A kernel keeps some memory, so a node reports less than its instance type has.
const MEMORY_TOLERANCE: f64 = 0.2;
/// Labels that come from a cluster's platform. Any other may be peculiar to a group, through
/// kubelet flags that are not read.
const PLATFORM_LABELS: [&str; 4] = [
    REGION_LABEL,
    WORKER_LABEL,
    "node.openshift.io/os_id",
    "node.kubernetes.io/windows-build",
];

/// A group with the same machines as another, and one of its nodes.
#[derive(Clone, Copy)]
pub(crate) struct Twin<'a> {
    pub group: &'a Group,
    pub node: &'a Node,
    /// Whether the instance type is the same, and not just the declared size.
    pub has_same_type: bool,
    /// Whether the two also state the same labels, apart from their places.
    pub has_same_labels: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Hardware {
    Type(String),
    Size((i64, i64)),
    /// A size of which the instance type is not known.
    BareSize((i64, i64)),
}

/// Hardware, operating system, and a digest of the stated labels if those matter.
type Key<'a> = (Hardware, &'a str, Option<u64>);

pub(crate) struct Siblings<'a> {
    cluster: &'a Cluster,
    twins: FxHashMap<Key<'a>, (&'a Group, &'a Node)>,
    /// By operating system: the labels that every group's node has without being told to.
    common: BTreeMap<&'a str, Labels>,
    /// The zone label of the nodes, by the zone that their group's provider settings name.
    zones: BTreeMap<&'a str, &'a str>,
    /// Of the nodes that declare features.
    pub newest: Option<&'a Node>,
    /// The labels under which drivers repeat the zone.
    pub zone_keys: BTreeSet<&'a str>,
    /// The capacity and the allocatable part of the smallest disk.
    pub least_disk: Option<(i64, i64)>,
}

/// What a group says of a label, outright or through its provider.
pub(crate) fn stated<'g>(group: &'g Group, key: &str) -> Option<&'g str> {
    let declared = group.template.as_ref().and_then(|x| x.labels.get(key));
    declared.map(String::as_str).or_else(|| implied(group, key))
}

fn implied<'g>(group: &'g Group, key: &str) -> Option<&'g str> {
    Some(group.implied.as_ref()?.labels.get(key)?)
}

pub(crate) fn size(capacity: &Resources) -> Option<(i64, i64)> {
    let amount = |name: &str| capacity.get(name).copied().filter(|x| *x > 0);
    amount("cpu").zip(amount("memory"))
}

pub(crate) fn has_size(node: &Node, (cpu, memory): (i64, i64)) -> bool {
    size(&node.capacity).is_some_and(|has| {
        has.0 == cpu && has.1.abs_diff(memory) as f64 <= MEMORY_TOLERANCE * memory as f64
    })
}

fn declared_size(group: &Group) -> Option<(i64, i64)> {
    size(&group.template.as_ref()?.capacity)
}

fn os_of(labels: &Labels) -> &str {
    labels.get(OS_LABEL).map_or("linux", String::as_str)
}

impl<'a> Siblings<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        let mut siblings = Self {
            cluster,
            newest: (cluster.nodes().values().filter(|x| !x.features.is_empty()))
                .max_by_key(|x| x.created_unix_ms),
            twins: FxHashMap::default(),
            common: BTreeMap::new(),
            zones: BTreeMap::new(),
            zone_keys: BTreeSet::new(),
            least_disk: None,
        };
        let mut undeclared = BTreeSet::new();
        for group in cluster.groups().values() {
            let members = cluster.members(&group.id);
            let current = members.filter(|x| !x.deleting && !x.outdated);
            let nodes = current.filter_map(|machine| cluster.node_of(machine));
            let ready = nodes.filter(|node| is_ready(cluster.health_policy(), node));
            // The oldest is the likeliest to have finished starting.
            let Some(node) = ready.min_by_key(|node| node.created_unix_ms) else {
                continue;
            };
            let is_declared =
                |key: &str| (group.template.as_ref()).is_some_and(|x| x.labels.contains_key(key));
            let keys = || node.labels.keys().map(String::as_str);
            undeclared.extend(keys().filter(|key| !is_declared(key)));
            if let Some(zone) = node.labels.get(ZONE_LABEL) {
                let repeats = |key: &&str| {
                    key.ends_with("zone")
                        && node.labels.get(*key) == Some(zone)
                        && !is_declared(key)
                };
                siblings.zone_keys.extend(keys().filter(repeats));
                let named = implied(group, ZONE_LABEL);
                siblings.zones.extend(named.map(|x| (x, zone.as_str())));
            }
            siblings.add_twin(group, node);
            siblings.add_common(node);
        }
        for labels in siblings.common.values_mut() {
            labels.retain(|key, _| undeclared.contains(key.as_str()));
        }
        siblings
    }

    fn add_twin(&mut self, group: &'a Group, node: &'a Node) {
        let labelled = node.labels.get(INSTANCE_TYPE_LABEL).map(String::as_str);
        let kind = labelled.or(stated(group, INSTANCE_TYPE_LABEL));
        let size = declared_size(group).filter(|size| has_size(node, *size));
        let names = [
            kind.map(|name| Hardware::Type(name.to_lowercase())),
            size.map(Hardware::Size),
            size.filter(|_| kind.is_none()).map(Hardware::BareSize),
        ];
        let digest = self.labels_digest(group);
        for hardware in names.into_iter().flatten() {
            for labels in [None, Some(digest)] {
                let key = (hardware.clone(), os_of(&node.labels), labels);
                self.twins.entry(key).or_insert((group, node));
            }
        }
    }

    fn add_common(&mut self, node: &'a Node) {
        let mut labels = nameless_labels(node);
        labels.retain(|key, value| value == OWN_NAME || PLATFORM_LABELS.contains(&key.as_str()));
        let common = self.common.entry(os_of(&node.labels));
        let common = common.or_insert_with(|| labels.clone());
        common.retain(|key, value| labels.get(key) == Some(value));

        let [capacity, allocatable] = [&node.capacity, &node.allocatable].map(|x| x.get(DISK));
        let disk = capacity.copied().zip(allocatable.copied());
        self.least_disk = self.least_disk.into_iter().chain(disk).min();
    }

    fn labels_digest(&self, group: &Group) -> u64 {
        let ignored = &self.cluster.scale_up_policy().balancing_ignored_labels;
        let labels = group.template.iter().flat_map(|x| &x.labels);
        let compared = labels.filter(|(key, _)| {
            !ALWAYS_IGNORED_LABELS.contains(&key.as_str()) && !ignored.contains(key)
        });
        compared.fold(0, |sum, (key, value)| {
            digest(format!("{sum} {key}={value}"))
        })
    }

    /// The closest twin that the group has.
    pub(crate) fn twin(&self, group: &'a Group) -> Option<Twin<'a>> {
        let size = declared_size(group);
        let names = match stated(group, INSTANCE_TYPE_LABEL) {
            Some(name) => [
                Some(Hardware::Type(name.to_lowercase())),
                size.map(Hardware::BareSize),
            ],
            None => [size.map(Hardware::Size), None],
        };
        let os = stated(group, OS_LABEL).unwrap_or("linux");
        let choices = [Some(self.labels_digest(group)), None];
        names.iter().flatten().find_map(|hardware| {
            choices.into_iter().find_map(|labels| {
                let &(group, node) = self.twins.get(&(hardware.clone(), os, labels))?;
                Some(Twin {
                    group,
                    node,
                    has_same_type: matches!(hardware, Hardware::Type(_)),
                    has_same_labels: labels.is_some(),
                })
            })
        })
    }

    /// The platform's labels, for a node that has these so far.
    pub(crate) fn common_labels(&self, labels: &Labels) -> Option<&Labels> {
        self.common.get(os_of(labels))
    }

    /// The label of the zone that a provider calls `name`.
    pub(crate) fn zone_label(&self, name: &str, labels: &Labels) -> String {
        if let Some(seen) = self.zones.get(name) {
            return (*seen).into();
        }
        // Azure numbers its zones, and labels nodes with the region before the number.
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let shared = || self.common_labels(labels)?.get(REGION_LABEL);
        match labels.get(REGION_LABEL).or_else(shared) {
            Some(region) if is_number(name) && !self.zones.values().any(|x| is_number(x)) => {
                format!("{region}-{name}")
            }
            _ => name.into(),
        }
    }
}
