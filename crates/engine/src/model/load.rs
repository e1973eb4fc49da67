//! What a node's pods request, as in Cluster Autoscaler's `simulator/utilization/info.go`.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::keys::ACCELERATOR_LABEL;
use plimsoll_proto::rules::{gpu_shares, is_expendable};
use plimsoll_proto::v1::{Node, Owner, Shape};

use crate::place::belongs_to_node;

/// CPU, memory and GPUs.
type Amounts = [f64; 3];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    /// Without the terminating pods, which count only for a time.
    used: Amounts,
    whole: Amounts,
    pub has_terminating_pods: bool,
    pub has_gpus: bool,
    /// See [`busiest_driver`].
    pub busiest_driver: f64,
}

/// What one pod of a shape adds to a load.
#[derive(Clone, Copy, Default)]
pub(crate) struct Weight {
    requests: Amounts,
    /// Whether it is taken off both sides of the fraction.
    is_ignored: bool,
}

impl Load {
    /// Before any pod's weight is added.
    pub(super) fn of_empty(cluster: &Cluster, node: &Node) -> Self {
        let whole @ [_, _, gpus] = amounts(&node.allocatable);
        Self {
            whole,
            has_gpus: gpus > 0.0 || node.labels.contains_key(ACCELERATOR_LABEL),
            busiest_driver: busiest_driver(cluster, node),
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, weight: Weight) {
        for (index, request) in weight.requests.into_iter().enumerate() {
            if weight.is_ignored {
                self.whole[index] -= request;
            } else {
                self.used[index] += request;
            }
        }
    }

    /// The fractions that are requested of its CPU, its memory and its GPUs.
    pub(crate) fn fractions(&self) -> Amounts {
        [0, 1, 2].map(|index| self.used[index] / self.whole[index].max(1.0))
    }
}

impl Weight {
    pub(crate) fn of(cluster: &Cluster, shape: &Shape) -> Self {
        let policy = cluster.scale_down_policy();
        let is_ignored = match shape.drain.as_ref().map(|facts| facts.owner()) {
            Some(Owner::DaemonSet) => policy.ignore_daemon_set_utilization,
            Some(Owner::Mirror) => policy.ignore_mirror_pod_utilization,
            _ if is_expendable(cluster, shape) => return Self::default(),
            _ => false,
        };
        Self {
            requests: amounts(&shape.requests),
            is_ignored,
        }
    }
}

/// The largest share of one DRA driver's devices that workload holds. An idle driver, such as one for
/// networks, so hides nothing.
fn busiest_driver(cluster: &Cluster, node: &Node) -> f64 {
    let mut counts: BTreeMap<&str, [f64; 2]> = BTreeMap::new();
    let pods = cluster
        .pods_on(&node.name)
        .take_while(|_| !node.devices.is_empty());
    let own = Vec::from_iter(
        pods.filter(|pod| belongs_to_node(cluster, pod))
            .map(|pod| &pod.id),
    );
    for device in node.devices.iter().filter(|x| !own.contains(&&x.holder)) {
        let [held, all] = counts.entry(&device.driver).or_default();
        *held += device.share_in_use();
        *all += 1.0;
    }
    counts
        .values()
        .map(|[held, all]| held / all)
        .fold(0.0, f64::max)
}

fn amounts(resources: &BTreeMap<String, i64>) -> [f64; 3] {
    let amount = |name: &str| resources.get(name).copied().unwrap_or(0);
    [amount("cpu"), amount("memory"), gpu_shares(resources)].map(|amount| amount.max(0) as f64)
}
