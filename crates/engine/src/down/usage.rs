//! How busy a node is, against the threshold of its group.

use plimsoll_proto::rules::GroupPolicy;
use plimsoll_proto::v1::{Node, Reason, ReasonCode};

use crate::model::{Load, Weight};
use crate::round::Round;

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

impl Usage {
    /// The node's usage, and when a terminating pod next stops counting.
    pub(crate) fn of(
        round: &Round,
        policy: &GroupPolicy,
        node: &Node,
        mut load: Load,
    ) -> (Self, Option<i64>) {
        let (cluster, mut changes_at) = (round.cluster, None);
        if load.has_terminating_pods {
            for pod in cluster.pods_on(&node.name) {
                if let Some(gone) = pod.gone_by_unix_ms().filter(|gone| *gone > round.now)
                    && let Some(shape) = cluster.shape(pod.shape)
                {
                    changes_at = Some(gone.min(changes_at.unwrap_or(gone)));
                    load.add(Weight::of(cluster, shape));
                }
            }
        }
        let fractions @ [cpu, memory, _] = load.fractions();
        let (resource, threshold) = match load.has_gpus {
            true => (GPUS, policy.gpu_utilization_threshold),
            false => (usize::from(memory > cpu), policy.utilization_threshold),
        };
        let (resource, fraction) = match load.busiest_driver {
            held if held > fractions[resource] => (DEVICES, held),
            _ => (resource, fractions[resource]),
        };
        let usage = Self {
            resource,
            fraction,
            threshold,
            has_gpus: load.has_gpus,
        };
        (usage, changes_at)
    }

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
