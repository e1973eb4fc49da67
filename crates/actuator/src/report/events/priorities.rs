//! Warnings on the priority expander's ConfigMap, for groups that its table leaves out.

use std::collections::BTreeMap;

use plimsoll_proto::Cluster;
use plimsoll_proto::rules::Priorities;
use plimsoll_proto::v1::{Expander, PriorityRule};

use super::warning;
use crate::report::outbox::{Event, MOST_WAITING, Reference, Subject};

pub(super) const PRIORITY_MAP: &str = "/cluster-autoscaler-priority-expander";

/// A look holds the actuator's locks, so a group is matched against one table only once.
#[derive(Default)]
pub(super) struct Coverage {
    rules: Vec<PriorityRule>,
    table: Priorities,
    /// By autoscaled group: whether a pattern matches it.
    matched: BTreeMap<String, bool>,
}

impl Coverage {
    /// Each with the id of its group, or with none.
    pub(crate) fn warnings(&mut self, cluster: &Cluster, namespace: &str) -> Vec<(String, Event)> {
        let policy = cluster.scale_up_policy();
        if policy.priorities.is_empty() || policy.expanders().all(|x| x != Expander::Priority) {
            return Vec::new();
        }
        if self.rules != policy.priorities {
            *self = Self {
                rules: policy.priorities.clone(),
                table: Priorities::new(policy),
                matched: BTreeMap::new(),
            };
        }
        let mut before = std::mem::take(&mut self.matched);
        for group in cluster.groups().values().filter(|x| x.bounds.is_some()) {
            let matches = || self.table.covers(&group.id);
            let matched = before.remove(&group.id).unwrap_or_else(matches);
            self.matched.insert(group.id.clone(), matched);
        }

        let map = Reference::new("ConfigMap", &format!("{namespace}{PRIORITY_MAP}"), "");
        let warn = |reason, message| warning(Subject::Object(map.clone()), reason, message);
        let left_out = self.matched.iter().filter(|(_, matched)| !**matched);
        let each = left_out.take(MOST_WAITING).map(|(id, _)| {
            let message = format!(
                "No pattern matches group {id}, so it grows only for pods that no matched group can take"
            );
            (id.clone(), warn("PriorityConfigMapNotMatchedGroup", message))
        });
        let is_useless = !self.matched.is_empty() && !self.matched.values().any(|x| *x);
        let all = is_useless.then(|| {
            let message = "No pattern matches any autoscaled group, so priorities decide nothing";
            (
                String::new(),
                warn("PriorityConfigMapNoGroupMatched", message.into()),
            )
        });
        all.into_iter().chain(each).collect()
    }
}
