//! A small cluster, as a snapshot, that answers to plans: machines boot and go, and pods are bound.

use plimsoll_actuator::Work;
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::{
    DrainFacts, Group, Limits, Machine, Node, NodeTemplate, Operation, Owner, Policy, Shape,
    Snapshot,
};
use plimsoll_proto::words::short_name;

pub const MINUTE: i64 = 60_000;
/// 2026-01-01T00:00:00Z.
pub const START: i64 = 1_767_225_600_000;
const DAY: i64 = 24 * 60 * MINUTE;
const BOOT_TIME: i64 = 3 * MINUTE;
/// Every node has 4 cores and 16 GiB.
pub const NODE_MILLIS: i64 = 4000;

#[derive(Clone, Debug)]
pub struct FakeCluster {
    pub now: i64,
    pub snapshot: Snapshot,
    pub work: Work,
}

impl Default for FakeCluster {
    fn default() -> Self {
        Self {
            now: START,
            snapshot: Snapshot::with_default_policy(),
            work: Work::default(),
        }
    }
}

pub fn group_id(name: &str) -> String {
    format!("MachineSet/machines/{name}")
}

fn model() -> Node {
    Node::of_size(NODE_MILLIS, 16 << 30)
}

/// Setting a case up.
impl FakeCluster {
    pub fn policy(&mut self) -> &mut Policy {
        self.snapshot.policy_mut()
    }

    pub fn limits(&mut self) -> &mut Limits {
        self.snapshot.limits_mut()
    }

    /// A ready node, which is in no group unless a machine names it.
    pub fn node(&mut self, name: &str) -> &mut Node {
        self.snapshot.add_node(name, model(), self.now - DAY)
    }

    /// A machine with no node.
    pub fn machine(&mut self, group: &str, name: &str) -> &mut Machine {
        (self.snapshot).add_machine(
            &group_id(group),
            &format!("machines/{name}"),
            self.now - DAY,
        )
    }

    /// A MachineSet whose machines and nodes are `NAME-0`, `NAME-1` and so on.
    pub fn group(&mut self, name: &str, replicas: i32, min: i32, max: i32) -> &mut Group {
        for member in (0..replicas).map(|index| format!("{name}-{index}")) {
            self.node(&member);
            self.machine(name, &member).node = member.clone();
        }
        let group = self
            .snapshot
            .add_group(&group_id(name), replicas, min..=max);
        (group.namespace, group.generation) = ("machines".into(), 1);
        group.template = Some(NodeTemplate {
            capacity: model().capacity,
            ..NodeTemplate::default()
        });
        group
    }

    /// A replicated app with one pod, `default/APP-N`, on each of `nodes`. An empty name means a
    /// pending pod.
    pub fn pods(&mut self, app: &str, millis: i64, nodes: &[&str]) -> &mut Shape {
        // A shape's id names its content, whichever case an engine has seen before.
        let id = super::hash(&(app, millis));
        for (index, node) in nodes.iter().enumerate() {
            (self.snapshot).add_pod(
                &format!("default/{app}-{index}"),
                id,
                node,
                self.now - MINUTE,
            );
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
impl FakeCluster {
    pub fn waiting_pods(&self) -> usize {
        self.snapshot
            .pods
            .iter()
            .filter(|pod| !pod.is_bound())
            .count()
    }

    /// Gives an operation its effect.
    pub fn land(&mut self, operation: &Operation) {
        let snapshot = &mut self.snapshot;
        let Some(group) = snapshot.groups.iter_mut().find(|x| x.id == operation.group) else {
            return;
        };
        group.generation += 1;
        group.replicas = operation.to.unwrap_or(group.replicas - 1);
        if operation.is_removal() {
            snapshot.remove_machine(&operation.machine);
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
            found.map(|node| pod.move_to(node)).is_some()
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
