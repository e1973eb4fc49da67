//! How much of a node its pods request, as in Cluster Autoscaler's `simulator/utilization/info.go`.

use std::cell::RefCell;
use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::keys::ACCELERATOR_LABEL;
use plimsoll_proto::rules::{GroupPolicy, gpu_shares, is_expendable};
use plimsoll_proto::v1::{Node, Owner, Reason, ReasonCode};
use rustc_hash::FxHashMap;

use crate::place::belongs_to_node;

const RESOURCES: [&str; 4] = ["cpu", "memory", "GPUs", "devices"];
const GPUS: usize = 2;
const DEVICES: usize = 3;

/// The resource of which the largest share is requested.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    resource: usize,
    pub fraction: f64,
    threshold: f64,
    /// Whether the threshold is that of GPUs.
    has_gpus: bool,
}

/// What one pod of a shape adds, in the order of [`RESOURCES`].
#[derive(Clone, Copy, Default)]
struct Weight {
    requests: [f64; 3],
    /// Whether it is taken off both sides of the fraction.
    is_ignored: bool,
}

/// What a node's pods request, of what. It is kept from one decision to the next.
#[derive(Clone, Copy)]
struct Load {
    /// Without the terminating pods, which count only for a time.
    used: [f64; 3],
    whole: [f64; 3],
    has_terminating_pods: bool,
    has_gpus: bool,
    busiest_driver: f64,
}

impl Load {
    fn add(&mut self, weight: Weight) {
        for (index, request) in weight.requests.into_iter().enumerate() {
            if weight.is_ignored {
                self.whole[index] -= request;
            } else {
                self.used[index] += request;
            }
        }
    }
}

pub(crate) struct Gauge<'a> {
    cluster: &'a Cluster,
    now: i64,
    weights: RefCell<FxHashMap<u64, Weight>>,
}

impl<'a> Gauge<'a> {
    pub(crate) fn new(cluster: &'a Cluster, now: i64) -> Self {
        Self {
            cluster,
            now,
            weights: RefCell::default(),
        }
    }

    fn weight(&self, shape: u64) -> Weight {
        *(self.weights.borrow_mut().entry(shape)).or_insert_with(|| weigh(self.cluster, shape))
    }

    fn load(&self, node: &Node) -> Load {
        let whole = amounts(&node.allocatable);
        let mut load = Load {
            used: [0.0; 3],
            whole,
            has_terminating_pods: false,
            has_gpus: whole[GPUS] > 0.0 || node.labels.contains_key(ACCELERATOR_LABEL),
            busiest_driver: busiest_driver(self.cluster, node),
        };
        for pod in self.cluster.pods_on(&node.name) {
            match pod.gone_by_unix_ms() {
                Some(_) => load.has_terminating_pods = true,
                None => load.add(self.weight(pod.shape)),
            }
        }
        load
    }

    /// The node's usage, and when a terminating pod next stops counting.
    pub(crate) fn read(&self, policy: &GroupPolicy, node: &Node) -> (Usage, Option<i64>) {
        let mut load = self.cluster.memo(&node.name, || self.load(node));
        let mut changes_at: Option<i64> = None;
        if load.has_terminating_pods {
            for pod in self.cluster.pods_on(&node.name) {
                if let Some(gone) = pod.gone_by_unix_ms().filter(|gone| *gone > self.now) {
                    changes_at = Some(changes_at.map_or(gone, |at| at.min(gone)));
                    load.add(self.weight(pod.shape));
                }
            }
        }
        let Load {
            used,
            whole,
            has_gpus,
            ..
        } = load;
        let share = |index: usize| used[index] / whole[index].max(1.0);
        let (resource, threshold) = if has_gpus {
            (GPUS, policy.gpu_utilization_threshold)
        } else {
            (
                usize::from(share(1) > share(0)),
                policy.utilization_threshold,
            )
        };
        let (resource, fraction) = match load.busiest_driver {
            held if held > share(resource) => (DEVICES, held),
            _ => (resource, share(resource)),
        };
        (
            Usage {
                resource,
                fraction,
                threshold,
                has_gpus,
            },
            changes_at,
        )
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
        *held += f64::from(!device.holder.is_empty());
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

fn weigh(cluster: &Cluster, shape: u64) -> Weight {
    let Some(shape) = cluster.shape(shape) else {
        return Weight::default();
    };
    let policy = cluster.scale_down_policy();
    let is_ignored = match shape.drain.as_ref().map(|facts| facts.owner()) {
        Some(Owner::DaemonSet) => policy.ignore_daemon_set_utilization,
        Some(Owner::Mirror) => policy.ignore_mirror_pod_utilization,
        _ if is_expendable(cluster, shape) => return Weight::default(),
        _ => false,
    };
    Weight {
        requests: amounts(&shape.requests),
        is_ignored,
    }
}

impl Usage {
    pub(crate) fn is_low(&self) -> bool {
        self.fraction <= self.threshold
    }

    /// Rounded up, so that a node above the threshold never reads as at it.
    fn percent(&self) -> i64 {
        (self.fraction * 100.0 - 1e-9).ceil() as i64
    }

    pub(crate) fn in_words(&self) -> String {
        format!(
            "its pods request {}% of its {}",
            self.percent(),
            RESOURCES[self.resource]
        )
    }

    fn threshold_percent(&self) -> i64 {
        (self.threshold * 100.0 + 1e-9) as i64
    }

    /// The same for all that [`Self::too_high`] puts into the same words.
    pub(crate) fn gist(&self) -> [i64; 4] {
        [
            self.resource as i64,
            self.has_gpus.into(),
            self.threshold_percent(),
            self.percent(),
        ]
    }

    pub(crate) fn too_high(&self) -> Reason {
        let threshold = self.threshold_percent();
        let message = format!("{}, above the threshold of {threshold}%", self.in_words());
        let setting = match self.has_gpus {
            true => "--scale-down-gpu-utilization-threshold",
            false => "utilizationThreshold (--scale-down-utilization-threshold)",
        };
        Reason::new(ReasonCode::Utilized, message)
            .with_remedy(format!("Lower its pods' requests, or raise {setting}."))
            .with_name("resource", RESOURCES[self.resource])
            .with_number("utilization_percent", self.percent())
            .with_number("threshold_percent", threshold)
    }
}
