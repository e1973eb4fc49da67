//! A small cluster, as a snapshot, that answers to plans: machines boot and go, and pods are bound.

use std::collections::BTreeMap;

use plimsoll_proto::v1::{
    Bounds, DrainFacts, Group, Limits, Machine, MachineApi, Node, NodeTemplate, Operation, Owner,
    Pod, PodState, Policy, Shape, Snapshot,
};
use plimsoll_proto::words::short_name;
use plimsoll_proto::{Cluster, default_policy};

pub const MINUTE: i64 = 60_000;
/// 2026-01-01T00:00:00Z.
pub const START: i64 = 1_767_225_600_000;
const LONG_AGO: i64 = START - 24 * 60 * MINUTE;
const BOOT_TIME: i64 = 3 * MINUTE;
/// Every node has 4 cores and 16 GiB.
pub const NODE_MILLIS: i64 = 4000;

#[derive(Clone, Debug)]
pub struct World {
    pub now: i64,
    pub snapshot: Snapshot,
    pub operations: Vec<Operation>,
}

impl Default for World {
    fn default() -> Self {
        Self {
            now: START,
            snapshot: Snapshot {
                policy: Some(default_policy()),
                ..Snapshot::default()
            },
            operations: Vec::new(),
        }
    }
}

pub fn group_id(name: &str) -> String {
    format!("MachineSet/machines/{name}")
}

fn capacity() -> BTreeMap<String, i64> {
    let amounts = [("cpu", NODE_MILLIS), ("memory", 16 << 30), ("pods", 110)];
    amounts.map(|(name, amount)| (name.into(), amount)).into()
}

/// Setting a scene.
impl World {
    pub fn policy(&mut self) -> &mut Policy {
        self.snapshot.policy.get_or_insert_default()
    }

    pub fn limits(&mut self) -> &mut Limits {
        self.policy().limits.get_or_insert_default()
    }

    /// A ready node, which is in no group unless a machine names it.
    pub fn node(&mut self, name: &str) -> &mut Node {
        self.snapshot.nodes.push_mut(Node {
            name: name.into(),
            uid: format!("node-{name}"),
            created_unix_ms: LONG_AGO,
            labels: [("kubernetes.io/hostname".into(), name.into())].into(),
            capacity: capacity(),
            allocatable: capacity(),
            ready: true,
            ready_changed_unix_ms: LONG_AGO,
            ..Node::default()
        })
    }

    /// A machine with no node.
    pub fn machine(&mut self, group: &str, name: &str) -> &mut Machine {
        self.snapshot.machines.push_mut(Machine {
            id: format!("machines/{name}"),
            uid: format!("machine-{name}"),
            group: group_id(group),
            created_unix_ms: LONG_AGO,
            ..Machine::default()
        })
    }

    /// A MachineSet whose machines and nodes are `NAME-0`, `NAME-1` and so on.
    pub fn group(&mut self, name: &str, replicas: i32, min: i32, max: i32) -> &mut Group {
        for member in (0..replicas).map(|index| format!("{name}-{index}")) {
            self.node(&member);
            self.machine(name, &member).node = member.clone();
        }
        self.snapshot.groups.push_mut(Group {
            id: group_id(name),
            namespace: "machines".into(),
            name: name.into(),
            uid: format!("group-{name}"),
            generation: 1,
            replicas,
            bounds: Some(Bounds { min, max }),
            template: Some(NodeTemplate {
                capacity: capacity(),
                ..NodeTemplate::default()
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

    /// A replicated app with one pod, `default/APP-N`, on each of `nodes`. An empty name means a
    /// pending pod.
    pub fn pods(&mut self, app: &str, millis: i64, nodes: &[&str]) -> &mut Shape {
        // A shape's id names its content, whichever scene an engine has seen before.
        let id = super::hash(&(app, millis));
        for (index, node) in nodes.iter().enumerate() {
            let mut pod = Pod {
                id: format!("default/{app}-{index}"),
                uid: format!("pod-{app}-{index}"),
                shape: id,
                created_unix_ms: START - MINUTE,
                ..Pod::default()
            };
            bind(&mut pod, node);
            self.snapshot.pods.push(pod);
        }
        self.snapshot.shapes.push_mut(Shape {
            id,
            namespace: "default".into(),
            labels: [("app".into(), app.into())].into(),
            requests: [("cpu".into(), millis)].into(),
            drain: Some(DrainFacts {
                owner: Owner::Replicated.into(),
                grace_seconds: 30,
                ..DrainFacts::default()
            }),
            ..Shape::default()
        })
    }
}

/// Playing it.
impl World {
    /// Gives an operation its effect.
    pub fn land(&mut self, operation: &Operation) {
        let snapshot = &mut self.snapshot;
        let Some(group) = snapshot.groups.iter_mut().find(|x| x.id == operation.group) else {
            return;
        };
        group.generation += 1;
        group.replicas = operation.to.unwrap_or(group.replicas - 1);
        if !operation.machine.is_empty() {
            snapshot.machines.retain(|x| x.id != operation.machine);
            snapshot.nodes.retain(|x| x.name != operation.node);
            let displaced = snapshot
                .pods
                .iter_mut()
                .filter(|x| x.node == operation.node);
            displaced.for_each(|pod| bind(pod, ""));
        }
    }

    /// Does what the machine controller, the kubelets and the scheduler would have done by now.
    pub fn catch_up(&mut self) {
        let now = self.now;
        for group in self.snapshot.groups.clone() {
            let machines = self.snapshot.machines.iter();
            let alive = machines
                .filter(|x| x.group == group.id && !x.deleting)
                .count();
            for index in alive as i32..group.replicas {
                let name = format!("{}-{}-{index}", group.name, group.generation);
                self.machine(&group.name, &name).created_unix_ms = now;
            }
        }
        let mut joined = Vec::new();
        for machine in &mut self.snapshot.machines {
            if joins_at(machine).is_some_and(|time| time <= now) {
                machine.node = short_name(&machine.id).into();
                joined.push(machine.node.clone());
            }
        }
        for name in joined {
            let node = self.node(&name);
            (node.created_unix_ms, node.ready_changed_unix_ms) = (now, now);
        }
        while self.bind_one() {}
    }

    fn bind_one(&mut self) -> bool {
        let cluster = Cluster::from(self.snapshot.clone());
        let mut pending = self.snapshot.pods.iter_mut().filter(|pod| !pod.is_bound());
        pending.any(|pod| {
            let mut nodes = cluster.nodes().keys();
            let found = nodes.find(|node| plimsoll_engine::fits(&cluster, pod, node).is_ok());
            found.map(|node| bind(pod, node)).is_some()
        })
    }

    /// When the next machine joins.
    pub fn next_change(&self) -> Option<i64> {
        self.snapshot.machines.iter().filter_map(joins_at).min()
    }

    pub fn replicas(&self) -> i32 {
        self.snapshot
            .groups
            .iter()
            .map(|group| group.replicas)
            .sum()
    }
}

fn joins_at(machine: &Machine) -> Option<i64> {
    let boots = machine.node.is_empty() && !machine.failed && !machine.deleting;
    boots.then_some(machine.created_unix_ms + BOOT_TIME)
}

fn bind(pod: &mut Pod, node: &str) {
    (pod.node, pod.ready) = (node.into(), !node.is_empty());
    pod.set_state(if pod.ready {
        PodState::Running
    } else {
        PodState::Unschedulable
    });
}
