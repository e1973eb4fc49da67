//! The grounds on which a node is taken out however busy it is.

use super::{Fate, fate, retries_of};
use crate::contract::v1::{Machine, Node, SafeToEvict};
use crate::contract::words::{brief, duration};
use crate::snapshot::{Cluster, PodRow};

/// In one call.
pub const MOST_DRAINED_NODES: usize = 100;

/// Each policy is given by its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground<'a> {
    /// An operator has asked for it.
    Ordered,
    Overdue {
        policy: &'a str,
        max_age_ms: i64,
    },
    Outdated {
        policy: &'a str,
        field: &'a str,
    },
}

impl Ground<'_> {
    /// What follows the node's name in a sentence.
    pub fn in_words(self) -> String {
        match self {
            Self::Ordered => "is to be drained, as an operator asked".into(),
            Self::Overdue { policy, max_age_ms } => {
                let age = duration(max_age_ms);
                format!("is past the age of {age} that ScalingPolicy {policy} allows")
            }
            Self::Outdated { policy, field } => format!(
                "differs from its group's template in {}, which ScalingPolicy {policy} does not allow",
                brief(field, 120)
            ),
        }
    }
}

impl Cluster {
    /// The lowest `maxNodeAge` of the group's policies, and the id of that policy.
    pub fn max_age_of(&self, group: &str) -> Option<(i64, &str)> {
        let ages = self.policies_of(group);
        ages.filter_map(|x| Some((x.max_node_age_ms?, x.id.as_str())))
            .min()
    }

    /// The id of a policy that asks for the group's outdated Machines to be replaced.
    pub fn replaces_outdated(&self, group: &str) -> Option<&str> {
        self.groups().get(group).filter(|x| !x.rolls_by_itself)?;
        let policy = self.policies_of(group).find(|x| x.replace_outdated)?;
        Some(&policy.id)
    }

    /// Whether anything asks for replacements.
    pub fn allows_replacements(&self) -> bool {
        let mut policies = self.scaling_policies().values();
        self.scale_down_policy().consolidate
            || policies.any(|x| x.max_node_age_ms.is_some() || x.replace_outdated)
            || self.nodes().values().any(Node::is_to_be_drained)
    }
}

pub fn ground_to_go<'a>(
    cluster: &'a Cluster,
    machine: &'a Machine,
    node: &Node,
    now: i64,
) -> Option<Ground<'a>> {
    if node.is_to_be_drained() {
        return Some(Ground::Ordered);
    }
    let age = now.saturating_sub(machine.created_unix_ms);
    match cluster.max_age_of(&machine.group) {
        Some((max_age_ms, policy)) if age >= max_age_ms => {
            Some(Ground::Overdue { policy, max_age_ms })
        }
        _ if machine.differs_in.is_empty() => None,
        _ => Some(Ground::Outdated {
            policy: cluster.replaces_outdated(&machine.group)?,
            field: &machine.differs_in,
        }),
    }
}

/// Whether some pods keep the node, and all of those run to an end.
pub fn is_pinned_for_a_while(cluster: &Cluster, node: &str, now: i64) -> bool {
    let pins = |pod: &&PodRow| match fate(cluster, pod, now) {
        Ok(Fate::Evicted) => {
            retries_of(cluster, pod).is_some_and(|(job, x)| x.check(&pod.id, job, 1).is_err())
        }
        other => other.is_err(),
    };
    let mut pinning = cluster.pods_on(node).filter(pins).peekable();
    pinning.peek().is_some()
        && pinning.all(|pod| pod.gone_by_unix_ms().is_some() || will_end(cluster, pod))
}

fn will_end(cluster: &Cluster, pod: &PodRow) -> bool {
    let Some(shape) = cluster.shape(pod.shape) else {
        return false;
    };
    // Workflow engines and CI runners make their pods without a Job.
    let facts = shape.drain.as_ref();
    shape.is_a_jobs()
        || facts.is_some_and(|x| x.runs_to_an_end || x.safe_to_evict() == SafeToEvict::OnCompletion)
}
