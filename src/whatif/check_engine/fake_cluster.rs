//! A small cluster, as a snapshot, that answers to plans: machines boot and go, and pods are bound.

use plimsoll_actuator::Work;
use plimsoll_engine::World;
use plimsoll_proto::v1::{
    DrainFacts, Group, Limits, Machine, Node, NodeTemplate, Owner, Policy, Shape, Snapshot,
};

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
    world: World,
}

impl Default for FakeCluster {
    fn default() -> Self {
        Self {
            now: START,
            snapshot: Snapshot::with_default_policy(),
            work: Work::default(),
            world: World::default(),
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
        let (id, born) = (group_id(name), self.now - DAY);
        self.world.models.insert(id.clone(), model());
        for _ in 0..replicas {
            let machine = self.world.boot(&mut self.snapshot, &id, born);
            self.world.join(&mut self.snapshot, &machine, born);
        }
        let group = self.snapshot.add_group(&id, replicas, min..=max);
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

    /// Ends the operations in flight, lets the machines join that have booted, and binds pods.
    pub fn advance_to(&mut self, now: i64) {
        self.now = now;
        for operation in self.work.finish(now) {
            self.world.apply(&mut self.snapshot, &operation, now);
        }
        for machine in self.snapshot.machines.clone() {
            if joins_at(&machine).is_some_and(|time| time <= now) {
                self.world.join(&mut self.snapshot, &machine.id, now);
            }
        }
        World::schedule(&mut self.snapshot);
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
