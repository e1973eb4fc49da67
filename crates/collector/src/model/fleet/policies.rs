//! Finds the groups that each ScalingPolicy selects.

use plimsoll_proto::v1::ScalingPolicy;
use plimsoll_proto::words::brief;

use super::Fleet;
use crate::convert::group::GroupRecord;
use crate::convert::scaling_policy::{PolicyRecord, Selection};
use crate::model::index::replace;
use crate::model::store::Store;
use crate::settings::Settings;

impl Fleet {
    pub(crate) fn set_policy(&mut self, key: &str, record: Option<PolicyRecord>) {
        if replace(&mut self.policies, key, record).is_some() {
            self.dirty_policies.insert(key.into());
        }
    }

    /// The store must have the groups.
    pub(super) fn settle_policy(&self, key: &str, settings: &Settings, store: &mut Store) {
        let found = self
            .policies
            .get(key)
            .and_then(|x| self.policy(key, x, settings, store));
        let (policy, fault) = found.unzip();
        store.set_problem(&format!("ScalingPolicy/{key}"), fault.flatten());
        store.set(key, policy);
    }

    /// The policy, and what is wrong with it. `None` if it is for another cluster's groups.
    fn policy(
        &self,
        key: &str,
        PolicyRecord { policy, selection }: &PolicyRecord,
        settings: &Settings,
        store: &Store,
    ) -> Option<(ScalingPolicy, Option<String>)> {
        let namespace = key.split('/').next().unwrap_or_default();
        let is_beside = |group: &&GroupRecord| group.metadata.namespace == namespace;
        let selects = |group: &GroupRecord| match selection {
            Selection::All => true,
            Selection::Names(names) => names.contains(&group.metadata.name),
            Selection::Labels(selector) => selector.matches(&group.metadata.labels),
        };
        // A policy goes on holding when its group passes to the other API.
        let is_selected = |id: &&String| {
            let group = self.groups.get(*id);
            let twins = group.into_iter().chain(group.and_then(|x| self.twin(x)));
            twins.filter(is_beside).any(selects)
        };
        let groups = Vec::from_iter(store.cluster().groups().keys().filter(is_selected).cloned());
        let neighbours = || {
            self.groups
                .values()
                .filter(is_beside)
                .filter(|x| x.parent.is_none())
        };
        if groups.is_empty()
            && (neighbours().any(selects)
                || !settings.auto_discovery.is_empty() && neighbours().next().is_none())
        {
            return None;
        }
        let unknown = match selection {
            Selection::Names(names) => names
                .iter()
                .find(|name| neighbours().all(|x| x.metadata.name != **name)),
            _ => None,
        };
        let fault = match (policy.invalid.as_str(), unknown) {
            ("", Some(name)) => Some(format!(
                "spec.groups.names: there is no group {} in namespace {namespace}",
                brief(name, 80)
            )),
            ("", None) => groups.is_empty().then(|| {
                format!("it selects no group in namespace {namespace}, so it has no effect")
            }),
            (why, _) => Some(format!("{why}, so no node of its groups is drained")),
        };
        Some((
            ScalingPolicy {
                groups,
                ..policy.clone()
            },
            fault,
        ))
    }
}
