//! A move does not undo the priority expander: no pod goes to a group that it ranks lower.

use plimsoll_proto::rules::{Priorities, Veto};
use plimsoll_proto::v1::{Expander, Reason, ReasonCode};
use plimsoll_proto::{Cluster, PodRow};
use rustc_hash::FxHashMap;

/// The priority of each group, where that counts for more than its price.
pub(super) struct Ranks<'a> {
    cluster: &'a Cluster,
    /// By group id. Empty if the price comes first.
    by_group: FxHashMap<&'a str, Option<i64>>,
}

impl<'a> Ranks<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let policy = cluster.scale_up_policy();
        let mut chain = policy.expanders();
        let first = chain.find(|x| matches!(x, Expander::Priority | Expander::Price));
        let priorities = Priorities::new(policy);
        let ids = cluster.groups().values().map(|group| group.id.as_str());
        let ids = ids.filter(|_| first == Some(Expander::Priority));
        Self {
            cluster,
            by_group: ids.map(|id| (id, priorities.of(id))).collect(),
        }
    }

    /// Whether a group ranks below another. Nothing is said of a node that is in no group.
    pub(super) fn is_below(&self, group: &str, other: &str) -> bool {
        let ranks = self.by_group.get(group).zip(self.by_group.get(other));
        ranks.is_some_and(|(own, others)| own < others)
    }

    /// Checks the move of a pod to a node that exists.
    pub(super) fn check(&self, pod: &PodRow, node: &str) -> Result<(), Veto> {
        if self.by_group.is_empty() {
            return Ok(());
        }
        let group = |node| self.cluster.machine_of(node).map_or("", |x| &x.group);
        if !self.is_below(group(node), group(pod.node())) {
            return Ok(());
        }
        let message = format!("pod {} would move to a group of lower priority", pod.id);
        let reason = Reason::new(ReasonCode::NothingCheaper, message);
        Err(reason
            .with_remedy("Give the groups the same priority.")
            .into())
    }
}
