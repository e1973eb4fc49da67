//! Objects that cannot be read. Each is a problem, and freezes what the table of kinds says.

use plimsoll_proto::v1::Problem;
use serde_json::Value;

use super::Model;
use super::policy::HALTED;
use crate::convert::{machine, node};
use crate::decode::{Raw, salvage};
use crate::kinds::feeds::Feed;
use crate::kinds::spec::{Freezes, Source};

impl Model {
    pub(super) fn put_unreadable(&mut self, feed: &Feed, key: &str, raw: Raw, why: String) {
        let object = raw.value();
        self.keep_what_counts(&feed.source, key, &object);
        let mut problem = Problem {
            id: problem_id(feed, key),
            message: why,
            ..Problem::default()
        };
        match feed.source.spec().freezes {
            Freezes::Scaling => {
                (self.policy.unreadable).insert(problem.id.clone(), problem.message.clone());
                self.policy_dirty = true;
                problem.message += HALTED;
            }
            Freezes::Node(pointer) => problem.node = salvage(&object, pointer),
            Freezes::Namespace(pointer) => problem.namespace = salvage(&object, pointer),
            // These follow from what was kept of the object, or from its absence.
            Freezes::Group | Freezes::Record | Freezes::Pods | Freezes::Nothing => {}
        }
        self.store.add_problem(problem);
        self.unreadable.insert((feed.resource.name(), key.into()));
    }

    /// Ends the problem of an object that has been mended or removed.
    pub(super) fn clear_unreadable(&mut self, feed: &Feed, key: &str) {
        if self.unreadable.is_empty()
            || !self.unreadable.remove(&(feed.resource.name(), key.into()))
        {
            return;
        }
        let id = problem_id(feed, key);
        self.policy_dirty |= self.policy.unreadable.remove(&id).is_some();
        self.store.set_problem(&id, None);
    }

    /// A Node or a Machine counts toward the limits even so.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn keep_what_counts(&mut self, source: &Source, key: &str, object: &Value) {
        use Source::*;
        match source {
            Nodes => self.set_node(key, Some(node::salvaged(object))),
            Machines(api) => {
                (self.fleet).set_machine(api, key, Some(machine::salvaged(object, api)))
            }
            DeviceClaims | DeviceTaintRules => {
                self.forget(source, key);
                let kind = if *source == DeviceClaims {
                    "ResourceClaim"
                } else {
                    "DeviceTaintRule"
                };
                self.pods.devices.unreadable.insert((kind, key.into()));
            }
            // One slip must not turn every price into an estimate, so the last good ones stay.
            Prices => {}
            // Their converters never fail: they mark the record instead.
            Groups(..) | MachineAutoscalers | ScalingPolicies | ResourceQuotas => {}
            Pods | Namespaces | Budgets | Controllers(_) | Claims | Volumes | StorageClasses
            | CsiNodes | CsiDrivers | StoragePools | PriorityClasses | Priorities
            | ClusterAutoscalers | Infrastructures | Schedulers | Buffers | Quotas
            | ProvisioningRequests | Deployments | PodAutoscalers | PodTemplates
            | DeviceClasses | DeviceSlices | DeviceTemplates | Clusters(_) | Templates(_) => {
                self.forget(source, key)
            }
        }
    }
}

fn problem_id(feed: &Feed, key: &str) -> String {
    format!("{}/{key}", feed.resource.kind)
}
