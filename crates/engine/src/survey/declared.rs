//! A new node as its group declares it, with the gaps filled from the rest of the cluster.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use plimsoll_proto::v1::{Node, NodeTemplate};
use plimsoll_proto::{Cluster, Labels};

use super::sample::{HOSTNAME_LABEL, Sample, add_devices, add_labels, lasting};
use crate::memory::{GroupRecord, digest};
use crate::place::OWN_NAME;

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
const DEFAULT_PODS: i64 = 110;
/// A kernel keeps some memory, so a node reports less than its instance type has.
const MEMORY_TOLERANCE: f64 = 0.2;

/// What the cluster's nodes suggest about a group that has none. Worked out on first use.
pub struct Hints<'a> {
    cluster: &'a Cluster,
    unanimous: OnceCell<Labels>,
    zone_keys: OnceCell<BTreeSet<&'a str>>,
}

impl<'a> Hints<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            unanimous: OnceCell::new(),
            zone_keys: OnceCell::new(),
        }
    }

    /// The labels with a default, such as the architecture, on which all nodes agree.
    fn unanimous(&self) -> &Labels {
        self.unanimous.get_or_init(|| {
            let templates = self.cluster.groups().values().flat_map(|x| &x.template);
            let keys: BTreeSet<&String> = templates.flat_map(|x| x.default_labels.keys()).collect();
            let agreed = |key: &String| {
                let nodes = self.cluster.nodes().values();
                let mut values = nodes.filter_map(|node| node.labels.get(key));
                let first = values.next()?;
                let all_agree = values.all(|value| value == first);
                all_agree.then(|| (key.clone(), first.clone()))
            };
            keys.into_iter().filter_map(agreed).collect()
        })
    }

    /// The labels under which CSI drivers repeat the zone, as far as waiting pods' volumes use them.
    fn zone_keys(&self) -> &BTreeSet<&'a str> {
        self.zone_keys.get_or_init(|| {
            let pods = self.cluster.unbound_pods();
            pods.filter_map(|pod| self.cluster.shape(pod.shape))
                .flat_map(|shape| &shape.volume_affinity)
                .flat_map(|selector| &selector.terms)
                .flat_map(|term| &term.labels)
                .map(|requirement| requirement.key.as_str())
                .filter(|key| key.ends_with("/zone"))
                .collect()
        })
    }

    /// Adds the labels that a node which does not exist yet can be expected to get.
    pub fn complete(&self, labels: &mut Labels, declared: &NodeTemplate) {
        for (key, default) in &declared.default_labels {
            if !labels.contains_key(key) {
                let value = self.unanimous().get(key).unwrap_or(default);
                labels.insert(key.clone(), value.clone());
            }
        }
        if let Some(zone) = labels.get(ZONE_LABEL).cloned() {
            for key in self.zone_keys() {
                labels.entry((*key).into()).or_insert_with(|| zone.clone());
            }
        }
        labels.insert(HOSTNAME_LABEL.into(), OWN_NAME.into());
    }
}

/// The node that the group declares, if it declares a size. A member that has registered knows its
/// true size and its platform's labels, even while it starts.
pub fn sample(
    cluster: &Cluster,
    declared: &NodeTemplate,
    member: Option<&Sample>,
) -> Option<Sample> {
    let mut node = Node {
        labels: declared.labels.clone(),
        taints: lasting(cluster.health_policy(), &declared.taints)
            .cloned()
            .collect(),
        volume_limits: declared.volume_limits.clone(),
        ..Node::default()
    };
    size(declared)?;
    take_size(&mut node, declared);
    if let Some(member) = member {
        add_labels(&mut node.labels, &member.node.labels);
        node.capacity.extend(member.node.capacity.clone());
        node.allocatable.extend(member.node.allocatable.clone());
        node.volume_limits.extend(member.node.volume_limits.clone());
        add_devices(&mut node, &declared.capacity);
    }
    Some(Sample {
        node,
        ..Sample::default()
    })
}

/// Corrects a sample of a node that was built before the group's last edit.
pub fn apply_edit(
    cluster: &Cluster,
    node: &mut Node,
    declared: &NodeTemplate,
    record: &GroupRecord,
) {
    node.labels.extend(declared.labels.clone());
    let taints = &mut node.taints;
    taints.retain(|taint| !record.declared_taints.contains(&digest(&taint.key)));
    taints.extend(lasting(cluster.health_policy(), &declared.taints).cloned());
    if let Some((cpu, memory)) = size(declared) {
        let has = |name: &str| node.capacity.get(name).copied().unwrap_or(0);
        let gap = has("memory").abs_diff(memory) as f64;
        if has("cpu") != cpu || gap > MEMORY_TOLERANCE * memory as f64 {
            take_size(node, declared);
        }
    }
}

fn size(declared: &NodeTemplate) -> Option<(i64, i64)> {
    let amount = |name: &str| declared.capacity.get(name).copied().filter(|x| *x > 0);
    amount("cpu").zip(amount("memory"))
}

fn take_size(node: &mut Node, declared: &NodeTemplate) {
    node.capacity.clone_from(&declared.capacity);
    node.capacity.entry("pods".into()).or_insert(DEFAULT_PODS);
    node.allocatable.clone_from(&node.capacity);
}
