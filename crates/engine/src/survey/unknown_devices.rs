//! Whether only a new node can tell if a group has the devices that a pod claims.

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::{drivers, gpu_count, is_gpu_driver};
use plimsoll_proto::v1::{DeviceChoice, Node, Shape};

use super::GroupView;

impl GroupView<'_> {
    /// Whether a pod or a request waits to see the devices of a node of the group that is still starting.
    pub(crate) fn is_being_scouted(&self, cluster: &Cluster) -> bool {
        let pods = cluster
            .unbound_pods()
            .filter_map(|pod| cluster.shape(pod.shape));
        let sets = cluster.requests().values().flat_map(|x| &x.pod_sets);
        // A node can show its devices while it still has a startup taint. It is remembered only once
        // that has gone, so if it were removed now, the same question would buy another.
        let is_unlearned = self.template.as_ref().is_some_and(|x| x.is_guess);
        self.members.iter().any(|member| member.expected.is_some())
            && pods
                .chain(sets.flat_map(|x| &x.pod))
                .any(|pod| is_unlearned && !pod.claims.is_empty() || self.may_have_devices_for(pod))
    }

    /// Whether a new node may serve the pod's claims though the template does not. That is so until a
    /// node of the group has been seen with its devices free. The engine remembers
    /// that node, so the question is asked once.
    pub(crate) fn may_have_devices_for(&self, pod: &Shape) -> bool {
        let Some(template) = &self.template else {
            return false;
        };
        let requests = pod.claims.iter().flat_map(|x| &x.requests);
        let (mut choices, node) = (requests.flat_map(|x| &x.choices), &template.node);
        choices.any(|choice| match template.is_guess {
            true => is_for_unseen_devices(choice, node),
            false => {
                (node.devices.iter()).any(|x| x.partly_known && choice.failure_on(x).is_some())
            }
        })
    }
}

/// Whether the choice names a driver that such a node is declared to have, or would have for its GPUs.
/// Devices with a name were copied from a twin's, and so are known.
fn is_for_unseen_devices(choice: &DeviceChoice, node: &Node) -> bool {
    let declared = || drivers(&node.allocatable).map(|(driver, _)| driver);
    let is_expected = |text: &str| match declared().next() {
        Some(_) => declared().any(|driver| driver == text),
        None => text.contains('.') && is_gpu_driver(text) && gpu_count(&node.allocatable) > 0,
    };
    let quoted = choice
        .selectors
        .iter()
        .flat_map(|x| x.expression.split(['"', '\'']).skip(1).step_by(2));
    node.devices.iter().all(|x| x.name.is_empty()) && { quoted }.any(is_expected)
}
