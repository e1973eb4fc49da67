//! Made-up snapshots, for tests and for `plimsoll check-engine`. No part of the supported API.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::contract::defaults::default_policy;
use crate::contract::v1::{
    Bounds, Group, Limits, Machine, MachineApi, Node, Pod, PodState, Policy, Snapshot,
};
use crate::contract::words::short_name;

#[doc(hidden)]
impl Snapshot {
    pub fn with_default_policy() -> Self {
        Self {
            policy: Some(default_policy()),
            ..Self::default()
        }
    }

    pub fn policy_mut(&mut self) -> &mut Policy {
        self.policy.get_or_insert_default()
    }

    pub fn limits_mut(&mut self) -> &mut Limits {
        self.policy_mut().limits.get_or_insert_default()
    }

    /// A Machine API MachineSet. Its machines are added apart.
    pub fn add_group(
        &mut self,
        id: &str,
        replicas: i32,
        bounds: RangeInclusive<i32>,
    ) -> &mut Group {
        self.groups.push_mut(Group {
            id: id.into(),
            name: short_name(id).into(),
            uid: id.into(),
            replicas,
            bounds: Some(Bounds {
                min: *bounds.start(),
                max: *bounds.end(),
            }),
            api: Some(MachineApi {
                group: "machine.openshift.io".into(),
                version: "v1beta1".into(),
                resource: "machinesets".into(),
                delete_mark_keys: vec!["machine.openshift.io/delete-machine".into()],
                broken_rivals_mark: true,
                ..MachineApi::default()
            }),
            ..Group::default()
        })
    }

    /// A machine with no node.
    pub fn add_machine(&mut self, group: &str, id: &str, created_unix_ms: i64) -> &mut Machine {
        self.machines.push_mut(Machine {
            id: id.into(),
            uid: id.into(),
            group: group.into(),
            created_unix_ms,
            ..Machine::default()
        })
    }

    /// A node like `model`. It is in no group unless a machine names it.
    pub fn add_node(&mut self, name: &str, mut model: Node, created_unix_ms: i64) -> &mut Node {
        model
            .labels
            .insert("kubernetes.io/hostname".into(), name.into());
        self.nodes.push_mut(Node {
            name: name.into(),
            uid: name.into(),
            created_unix_ms,
            ready_changed_unix_ms: created_unix_ms,
            ..model
        })
    }

    /// See [`Pod::move_to`] for `node`.
    pub fn add_pod(&mut self, id: &str, shape: u64, node: &str, created_unix_ms: i64) -> &mut Pod {
        let mut pod = Pod {
            id: id.into(),
            uid: id.into(),
            shape,
            created_unix_ms,
            ..Pod::default()
        };
        pod.move_to(node);
        self.pods.push_mut(pod)
    }

    /// Takes away a machine and its node, whose pods become unschedulable.
    pub fn remove_machine(&mut self, id: &str) {
        for machine in self.machines.extract_if(.., |machine| machine.id == id) {
            self.nodes.retain(|node| node.name != machine.node);
            let displaced = self
                .pods
                .iter_mut()
                .filter(|pod| pod.is_bound() && pod.node == machine.node);
            displaced.for_each(|pod| pod.move_to(""));
        }
    }
}

#[doc(hidden)]
impl Node {
    /// A ready node with no name, and room for 110 pods.
    pub fn of_size(millicores: i64, bytes: i64) -> Self {
        let amounts = [("cpu", millicores), ("memory", bytes), ("pods", 110)];
        let capacity = BTreeMap::from(amounts.map(|(name, amount)| (name.into(), amount)));
        Self {
            allocatable: capacity.clone(),
            capacity,
            ready: true,
            ..Self::default()
        }
    }
}

#[doc(hidden)]
impl Pod {
    /// Has it run on the node, or with an empty name be unschedulable.
    pub fn move_to(&mut self, node: &str) {
        (self.node, self.ready) = (node.into(), !node.is_empty());
        self.set_state(if self.ready {
            PodState::Running
        } else {
            PodState::Unschedulable
        });
    }
}
