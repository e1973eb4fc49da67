//! The third step: what a young node still lacks of its group's template.

use plimsoll_proto::rules::MachineState;
use plimsoll_proto::v1::{Node, Shape};

use super::observe::Evidence;
use super::sample::{add_devices, lacks_device, lasting, offers};
use super::{Member, Template, claimable};
use crate::place::{OWN_NAME, Site};

/// What a member's node will be like, if it is still on its way to being like the template.
pub(super) fn expected(evidence: &Evidence, template: &Template, member: &Member) -> Option<Node> {
    let node = member.node.filter(|_| member.young && !member.leaving)?;
    let is_idle = !member.summary.runs_workload;
    let is_on_its_way = match member.state {
        // One that took workload has broken down, though a collector that started since cannot say so.
        MachineState::Starting => {
            node.ready || node.ready_changed_unix_ms <= node.created_unix_ms || is_idle
        }
        MachineState::Ready if evidence.is_current(member) => {
            evidence.lacks_declared(member, node)
                || lacks_device(node, &template.node.allocatable)
                || claimable::lacks(node, &template.node)
                || lacks_storage(node, &template.node)
                || looks_unfinished(evidence, template, node) && is_idle
        }
        _ => false,
    };
    is_on_its_way.then(|| finished(node, member.state, &template.node))
}

impl Member<'_> {
    /// Whether its node is on its way, and still lacks a device, or something that one of these
    /// pods needs. The scheduler would not wait for anything else.
    pub(crate) fn is_unfinished_for<'s>(&self, mut pods: impl Iterator<Item = &'s Shape>) -> bool {
        let Some((node, expected)) = self.node.zip(self.expected.as_deref()) else {
            return false;
        };
        lacks_device(node, &expected.allocatable)
            || claimable::lacks(node, expected)
            || pods.any(|pod| lacks_for(node, expected, pod))
    }

    /// Whether its node is Ready, and takes such a pod as it is, whatever else it is expected to get.
    pub(crate) fn is_ready_for(&self, pod: &Shape) -> bool {
        let nodes = self.node.zip(self.expected.as_deref());
        self.state == MachineState::Ready
            && nodes.is_none_or(|(node, expected)| !lacks_for(node, expected, pod))
    }
}

/// Whether the node still lacks something that the pod would need there.
fn lacks_for(node: &Node, expected: &Node, pod: &Shape) -> bool {
    let admits = |node: &Node| Site::of(node).admits(pod).is_ok();
    let terms = pod.affinity.iter().map(|x| &x.topology_key);
    let mut keys = terms.chain(pod.spread.iter().map(|x| &x.topology_key));
    let is_late = |(name, _): (&String, _)| !offers(node, name) && offers(expected, name);
    admits(expected) && !admits(node)
        || keys.any(|key| expected.labels.contains_key(key) && !node.labels.contains_key(key))
        || pod.requests.iter().any(is_late)
        || !pod.claims.is_empty() && claimable::lacks(node, expected)
}

/// The node with all that it lacks, and with the template's taints in place of its own.
fn finished(node: &Node, state: MachineState, template: &Node) -> Node {
    let mut expected = node.clone();
    for (key, value) in &template.labels {
        let value = if value == OWN_NAME { &node.name } else { value };
        let label = expected.labels.entry(key.clone());
        label.or_insert_with(|| value.clone());
    }
    add_devices(&mut expected, &template.allocatable);
    claimable::complete(&mut expected, template);
    for (name, amount) in &template.allocatable {
        expected.allocatable.entry(name.clone()).or_insert(*amount);
    }
    for (driver, limit) in &template.volume_limits {
        expected
            .volume_limits
            .entry(driver.clone())
            .or_insert(*limit);
    }
    for (class, room) in &template.storage {
        expected.storage.entry(class.clone()).or_insert(*room);
    }
    expected.taints.clone_from(&template.taints);
    expected.cordoned &= state == MachineState::Ready && !node.cordon_goes_with_taint();
    expected
}

/// Whether the node has a taint that the template lacks, or lacks one of its labels.
fn looks_unfinished(evidence: &Evidence, template: &Template, node: &Node) -> bool {
    let is_awaited = |key: &&String| {
        !evidence.declared.default_labels.contains_key(*key)
            && !template.presumed_labels.contains(*key)
    };
    let mut keys = template.node.labels.keys().filter(is_awaited);
    let mut taints = lasting(evidence.cluster.health_policy(), &node.taints);
    let is_initializing = |key: &str| key.ends_with("/uninitialized");
    keys.any(|key| !node.labels.contains_key(key))
        || taints.any(|taint| !template.node.taints.contains(taint))
        || node.taints.iter().any(|taint| is_initializing(&taint.key))
}

/// Whether a storage driver has yet to report on the node.
fn lacks_storage(node: &Node, template: &Node) -> bool {
    let mut classes = template.storage.iter();
    classes.any(|(class, room)| *room > 0 && !node.storage.contains_key(class))
}
