//! What a running pod needs of its next node, though the scheduler would not ask for it.

use plimsoll_proto::keys::ARCH_LABEL;
use plimsoll_proto::v1::{Node, Operator, Reason, ReasonCode, Shape};
use plimsoll_proto::words;
use plimsoll_proto::{Cluster, PodRow};

use crate::place::{HostId, Placement, names_an_architecture};

/// Nodes of one type differ a little in what they can allocate.
const SAME_SIZE: f64 = 0.95;
/// What the key or the value of a label has in it, if it marks a spot node.
const SPOT_WORDS: [&str; 3] = ["spot", "preemptible", "interruptible"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Needs<'a> {
    /// Its image may exist for no other.
    architecture: Option<&'a str>,
    /// Allocatable bytes. A pod may really use all that its limit allows.
    memory_for_limit: i64,
    /// Allocatable millicores and bytes. Without requests, a pod may really use all of its node.
    size_without_requests: [i64; 2],
    on_demand: bool,
}

/// A need that a node does not meet.
#[derive(Clone, Copy)]
pub(super) enum Unsuitable {
    Architecture,
    BelowLimit,
    Smaller,
    Spot,
}

impl<'a> Needs<'a> {
    /// Of a pod that runs on `node`.
    pub(super) fn of(cluster: &Cluster, node: &'a Node, shape: &Shape) -> Self {
        let size = |name: &str| {
            let amount = node.allocatable.get(name).copied().unwrap_or(0);
            (amount as f64 * SAME_SIZE) as i64
        };
        let has_requests = ["cpu", "memory"]
            .iter()
            .any(|x| shape.requests.contains_key(*x));
        let is_on_spot = || {
            let machine = cluster.machine_of(&node.name);
            machine
                .and_then(|x| cluster.group_of(x))
                .is_some_and(|x| x.spot)
        };
        Self {
            architecture: (node.labels.get(ARCH_LABEL).map(String::as_str))
                .filter(|_| !names_an_architecture(shape)),
            memory_for_limit: match shape.memory_limit_bytes {
                0 => 0,
                limit => limit.min(size("memory")),
            },
            size_without_requests: match has_requests {
                true => [0; 2],
                false => ["cpu", "memory"].map(size),
            },
            on_demand: cluster.scale_down_policy().consolidate
                && shape.is_stateful()
                && !(selects_spot(shape) || is_on_spot()),
        }
    }

    pub(super) fn check(&self, placement: &Placement, host: HostId) -> Result<(), Unsuitable> {
        let (site, [cpu, memory]) = (placement.site(host), placement.size(host).map(|x| x as i64));
        let differs = |own: &str| site.node.labels.get(ARCH_LABEL).is_some_and(|x| x != own);
        let [least_cpu, least_memory] = self.size_without_requests;
        if self.architecture.is_some_and(differs) {
            Err(Unsuitable::Architecture)
        } else if memory < self.memory_for_limit {
            Err(Unsuitable::BelowLimit)
        } else if cpu < least_cpu || memory < least_memory {
            Err(Unsuitable::Smaller)
        } else if self.on_demand && site.is_spot {
            Err(Unsuitable::Spot)
        } else {
            Ok(())
        }
    }
}

/// Whether its node selector, or a required or preferred affinity, asks for spot nodes.
fn selects_spot(shape: &Shape) -> bool {
    let has_word = |text: &str| SPOT_WORDS.iter().any(|x| text.to_lowercase().contains(x));
    let means_spot =
        |key: &str, value: &str| has_word(value) || (has_word(key) && value != "false");
    let terms = (shape.node_affinity.iter().flat_map(|x| &x.terms)).chain(&shape.preferred_nodes);
    (shape.node_selector.iter()).any(|(key, value)| means_spot(key, value))
        || terms
            .flat_map(|term| &term.labels)
            .any(|x| match x.operator() {
                Operator::In => x.values.iter().any(|value| means_spot(&x.key, value)),
                Operator::Exists => has_word(&x.key),
                _ => false,
            })
}

impl Unsuitable {
    pub(super) fn reason(self, pod: &PodRow, shape: &Shape) -> Reason {
        let (place, remedy) = match self {
            Self::Architecture => (
                "another CPU architecture, for which its image may not exist".into(),
                format!(
                    "If it runs there, list its architectures in a node affinity on {ARCH_LABEL}."
                ),
            ),
            Self::BelowLimit => (
                format!(
                    "a node with less memory than its limit of {}",
                    words::amount("memory", shape.memory_limit_bytes)
                ),
                "Lower its memory limit.".into(),
            ),
            Self::Smaller => (
                "a smaller node, and it states no requests".into(),
                "Give it requests.".into(),
            ),
            Self::Spot => (
                "a spot node, and it is a StatefulSet's".into(),
                "If it may run there, give it a preferred node affinity for spot nodes.".into(),
            ),
        };
        let message = format!("pod {} would have to move to {place}", pod.id);
        Reason::new(ReasonCode::NoRoomElsewhere, message)
            .with_remedy(remedy)
            .with_name("pod", &pod.id)
    }
}
