//! A new node as its group declares it, with the gaps filled from the rest of the cluster.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use plimsoll_proto::keys::{
    ARCH_LABEL, GPU_RESOURCES, INSTANCE_TYPE_LABEL, OS_LABEL, REGION_LABEL, ZONE_LABEL,
};
use plimsoll_proto::rules::{driver_resource, drivers, is_gpu_driver};
use plimsoll_proto::v1::{Group, Node, NodeTemplate};
use plimsoll_proto::{Cluster, Labels};

use super::sample::{HOSTNAME_LABEL, Sample, add_labels, devices, lasting};
use super::siblings::{DISK, Siblings, Twin, has_size, size, stated};
use crate::place::OWN_NAME;

const DEFAULT_PODS: i64 = 110;
/// Labels that kubelets and cloud controllers also set under an older name.
const OLDER_NAMES: [(&str, &str); 5] = [
    (ARCH_LABEL, "beta.kubernetes.io/arch"),
    (OS_LABEL, "beta.kubernetes.io/os"),
    (INSTANCE_TYPE_LABEL, "beta.kubernetes.io/instance-type"),
    (REGION_LABEL, "failure-domain.beta.kubernetes.io/region"),
    (ZONE_LABEL, "failure-domain.beta.kubernetes.io/zone"),
];
/// How the labels start that follow from the instance type.
const HARDWARE_LABELS: [&str; 3] = [
    ARCH_LABEL,
    "feature.node.kubernetes.io/cpu-",
    "feature.node.kubernetes.io/pci-",
];

/// A node of a group that has never been seen to finish one.
pub(crate) struct Guess {
    pub sample: Sample,
    /// The keys of the labels that were inferred. A node that lacks one is not waited for.
    pub presumed: BTreeSet<String>,
    /// A twin's node as it would be in this group. It shows which groups are similar, but holds
    /// more than a pod may count on.
    pub as_twin: Option<Sample>,
}

/// What the cluster's nodes suggest about a group that has none. Worked out on first use.
pub(crate) struct Hints<'a> {
    pub cluster: &'a Cluster,
    siblings: OnceCell<Siblings<'a>>,
    unanimous: OnceCell<Labels>,
    zone_keys: OnceCell<BTreeSet<&'a str>>,
}

impl<'a> Hints<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            siblings: OnceCell::new(),
            unanimous: OnceCell::new(),
            zone_keys: OnceCell::new(),
        }
    }

    pub(crate) fn siblings(&self) -> &Siblings<'a> {
        self.siblings.get_or_init(|| Siblings::new(self.cluster))
    }

    /// The labels with a default, such as the architecture, on which all nodes agree.
    fn unanimous(&self) -> &Labels {
        self.unanimous.get_or_init(|| {
            let templates = self.cluster.groups().values().flat_map(|x| &x.template);
            let keys: BTreeSet<&String> = templates.flat_map(|x| x.default_labels.keys()).collect();
            let agreed = |key: &String| {
                let nodes = self.cluster.nodes().values().filter(|x| !x.is_virtual());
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

    /// The group's next node, if anything tells its size. A member that has registered knows its
    /// true size and its platform's labels, even while it starts.
    pub(crate) fn guess(
        &self,
        group: &'a Group,
        declared: &NodeTemplate,
        member: Option<Sample>,
    ) -> Option<Guess> {
        let twin = self.siblings().twin(group);
        let mut sample = match (self.bare_node(group, declared, twin), member) {
            (Some(mut node), member) => {
                // A new kubelet is taken to be like the newest one, until a node of the group tells.
                let newest = || {
                    self.siblings()
                        .newest
                        .map(|x| x.features.clone())
                        .unwrap_or_default()
                };
                node.features = member
                    .as_ref()
                    .map_or_else(newest, |x| x.node.features.clone());
                let real = member.unwrap_or_default().node;
                add_labels(&mut node.labels, &real.labels);
                node.capacity.extend(real.capacity);
                node.allocatable.extend(real.allocatable);
                node.volume_limits.extend(real.volume_limits);
                node.devices = real.devices;
                Sample {
                    node,
                    ..Sample::default()
                }
            }
            (None, member) => member?,
        };
        let labels = &mut sample.node.labels;
        add_labels(labels, &declared.labels);
        let known: BTreeSet<String> = labels.keys().cloned().collect();
        self.complete(labels, group, declared, twin);
        // A driver's label is worth the wait to a pod whose volume needs it.
        let is_presumed =
            |key: &&String| !known.contains(*key) && !self.zone_keys().contains(key.as_str());
        let presumed = labels.keys().filter(is_presumed).cloned().collect();
        let as_twin = twin.and_then(|twin| self.as_twin(group, &sample.node, twin));
        Some(Guess {
            sample,
            presumed,
            as_twin,
        })
    }

    /// A node with its size, and with only the declared labels.
    fn bare_node(
        &self,
        group: &Group,
        declared: &NodeTemplate,
        twin: Option<Twin>,
    ) -> Option<Node> {
        let mut node = Node {
            labels: declared.labels.clone(),
            taints: lasting(self.cluster.health_policy(), &declared.taints)
                .cloned()
                .collect(),
            capacity: declared.capacity.clone(),
            volume_limits: declared.volume_limits.clone(),
            ..Node::default()
        };
        node.capacity.entry("pods".into()).or_insert(DEFAULT_PODS);
        node.allocatable.clone_from(&node.capacity);
        let disk = match disk_bytes(group) {
            0 => self.siblings().least_disk,
            // By default a kubelet keeps a tenth free.
            bytes => Some((bytes, bytes / 10 * 9)),
        };
        if let Some((whole, usable)) = disk.filter(|_| !node.capacity.contains_key(DISK)) {
            node.capacity.insert(DISK.into(), whole);
            node.allocatable.insert(DISK.into(), usable);
        }
        if let Some(twin) = twin {
            let real = twin.node;
            for (name, amount) in &real.capacity {
                if *amount > 0 && carries_over(name, group, twin) {
                    let usable = real.allocatable.get(name).unwrap_or(amount);
                    node.capacity.insert(name.clone(), *amount);
                    node.allocatable.insert(name.clone(), *usable);
                }
            }
            for (driver, limit) in real.volume_limits.iter().filter(|_| twin.has_same_type) {
                node.volume_limits.entry(driver.clone()).or_insert(*limit);
            }
        }
        size(&node.capacity).map(|_| node)
    }

    /// The labels that the provider's settings imply, as a node would have them.
    fn implied_labels(&self, group: &Group) -> Labels {
        let implied = group.implied.as_ref();
        let mut labels = implied.map(|x| x.labels.clone()).unwrap_or_default();
        if let Some(name) = labels.get(ZONE_LABEL) {
            let zone = self.siblings().zone_label(name, &labels);
            labels.insert(ZONE_LABEL.into(), zone);
        }
        labels
    }

    /// Adds the labels that a node which does not exist yet can be expected to get.
    fn complete(
        &self,
        labels: &mut Labels,
        group: &Group,
        declared: &NodeTemplate,
        twin: Option<Twin>,
    ) {
        add_labels(labels, &self.implied_labels(group));
        if let Some(twin) = twin.filter(|twin| twin.has_same_type) {
            let mut hardware = twin.node.labels.clone();
            hardware.retain(|key, _| HARDWARE_LABELS.iter().any(|x| key.starts_with(x)));
            add_labels(labels, &hardware);
        }
        for (key, default) in &declared.default_labels {
            if !labels.contains_key(key) {
                let value = self.unanimous().get(key).unwrap_or(default);
                labels.insert(key.clone(), value.clone());
            }
        }
        if let Some(common) = self.siblings().common_labels(labels) {
            add_labels(labels, common);
        }
        for (key, copy) in self.copies() {
            if let Some(value) = labels.get(key).cloned() {
                labels.entry(copy.into()).or_insert(value);
            }
        }
        labels.insert(HOSTNAME_LABEL.into(), OWN_NAME.into());
    }

    /// Pairs of a label and another that repeats it.
    fn copies(&self) -> impl Iterator<Item = (&str, &str)> {
        let zone_keys = self.zone_keys().iter().chain(&self.siblings().zone_keys);
        zone_keys.map(|key| (ZONE_LABEL, *key)).chain(OLDER_NAMES)
    }

    fn as_twin(&self, group: &Group, own: &Node, twin: Twin) -> Option<Sample> {
        if !self.cluster.scale_up_policy().balance_similar_groups {
            return None;
        }
        let templates = [group, twin.group].into_iter().flat_map(|x| &x.template);
        let names = templates.flat_map(|x| x.capacity.keys().map(String::as_str));
        let mut others = names
            .chain([DISK])
            .filter(|x| !["cpu", "memory"].contains(x));
        if !others.all(|name| say_the_same(name, group, twin.group)) {
            return None;
        }
        let mut sample = Sample::of(self.cluster, twin.node, |_| true);
        sample.node.taints.clone_from(&own.taints);
        let labels = &mut sample.node.labels;
        labels.retain(|key, value| match own.labels.get(key) {
            Some(own) => {
                value.clone_from(own);
                true
            }
            None => stated(twin.group, key).is_none(),
        });
        labels.extend(group.template.iter().flat_map(|x| x.labels.clone()));
        Some(sample)
    }

    /// Corrects a sample of a node that was built before the group's last edit.
    pub(crate) fn apply_edit(&self, node: &mut Node, group: &'a Group, declared: &NodeTemplate) {
        let kinds = (node.labels.get(INSTANCE_TYPE_LABEL)).zip(stated(group, INSTANCE_TYPE_LABEL));
        let is_outgrown = kinds.is_some_and(|(old, new)| !old.eq_ignore_ascii_case(new))
            || size(&declared.capacity).is_some_and(|size| !has_size(node, size));
        let twin = self.siblings().twin(group);
        if is_outgrown && let Some(new) = self.bare_node(group, declared, twin) {
            (node.capacity, node.allocatable) = (new.capacity, new.allocatable);
        }
        let mut edited = self.implied_labels(group);
        edited.extend(declared.labels.clone());
        for (key, copy) in self.copies() {
            if let (Some(value), Some(old)) = (edited.get(key), node.labels.get_mut(copy)) {
                old.clone_from(value);
            }
        }
        node.labels.extend(edited);
        let taints = &mut node.taints;
        taints.retain(|taint| declared.taints.iter().all(|x| x.key != taint.key));
        taints.extend(lasting(self.cluster.health_policy(), &declared.taints).cloned());
    }
}

fn disk_bytes(group: &Group) -> i64 {
    group.implied.as_ref().map_or(0, |x| x.disk_bytes.max(0))
}

fn declared_amount(group: &Group, resource: &str) -> Option<i64> {
    group.template.as_ref()?.capacity.get(resource).copied()
}

fn say_the_same(resource: &str, a: &Group, b: &Group) -> bool {
    declared_amount(a, resource) == declared_amount(b, resource)
        && (resource != DISK || disk_bytes(a) == disk_bytes(b))
}

/// Whether the group's nodes will have as much of a resource as its twin's.
fn carries_over(resource: &str, group: &Group, twin: Twin) -> bool {
    let is_undeclared = declared_amount(group, resource).is_none();
    match resource {
        "cpu" | "memory" => true,
        "pods" => say_the_same(resource, group, twin.group),
        DISK => {
            say_the_same(resource, group, twin.group) || is_undeclared && disk_bytes(group) == 0
        }
        // Labels choose how devices are cut up, and how many huge pages are set aside.
        _ if twin.has_same_labels => {
            let mut declared = group.template.iter().flat_map(|x| devices(&x.capacity));
            twin.has_same_type || declared.any(|(name, _)| say_the_same(name, group, twin.group))
        }
        _ => {
            let mut drivers =
                drivers(&twin.node.capacity).filter(|(driver, _)| is_gpu_driver(driver));
            let is_gpu = GPU_RESOURCES.contains(&resource)
                || drivers.any(|(x, _)| driver_resource(x) == resource);
            twin.has_same_type && is_undeclared && is_gpu
        }
    }
}
