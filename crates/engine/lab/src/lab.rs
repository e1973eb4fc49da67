//! A cluster to decide on, and just enough of an actuator to go on.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use plimsoll_engine::{World, scale_down, scale_up};
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::*;
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::contract;
use super::shapes::{Build, GI, pod};

pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

/// Millicores and bytes.
pub type Size = (i64, i64);
pub const S: Size = (4000, 16 * GI);
pub const L: Size = (8000, 32 * GI);

/// Groups, machines and nodes go by plain names: group `a` has machines and nodes `a-0`, `a-1`, …
#[derive(Clone)]
pub struct Lab {
    pub snapshot: Snapshot,
    pub situation: Situation,
    world: World,
}

pub fn resources((cpu, memory): Size) -> BTreeMap<String, i64> {
    Node::of_size(cpu, memory).capacity
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

impl Lab {
    pub fn new() -> Self {
        Self {
            snapshot: Snapshot::with_default_policy(),
            situation: Situation {
                now_unix_ms: 1_800_000_000_000,
                ..Situation::default()
            },
            world: World::default(),
        }
    }

    /// Adds a group whose nodes are a day old. Only an empty one declares its size.
    pub fn group(
        mut self,
        name: &str,
        replicas: i32,
        bounds: RangeInclusive<i32>,
        size: Size,
    ) -> Self {
        let capacity = if replicas == 0 {
            resources(size)
        } else {
            BTreeMap::new()
        };
        self.snapshot.add_group(name, replicas, bounds).template = Some(NodeTemplate {
            capacity,
            ..NodeTemplate::default()
        });
        self.world
            .models
            .insert(name.into(), Node::of_size(size.0, size.1));
        self.wait(-24 * HOUR);
        for _ in 0..replicas {
            let machine = self.boot(name);
            self.join(&machine);
        }
        self.wait(24 * HOUR);
        self
    }

    /// Labels the group that was added last: its declaration, its nodes, and those to come.
    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        let name = self.snapshot.groups.last().unwrap().id.clone();
        self.declared(&name).labels.insert(key.into(), value.into());
        self.each_node(&name, |node| {
            node.labels.extend([(key.into(), value.into())])
        });
        self
    }

    /// Edits a group's nodes, and those to come.
    pub fn each_node(&mut self, group: &str, edit: impl Fn(&mut Node)) {
        let prefix = format!("{group}-");
        let nodes = self
            .snapshot
            .nodes
            .iter_mut()
            .filter(|x| x.name.starts_with(&prefix));
        nodes.chain(self.world.models.get_mut(group)).for_each(edit);
    }

    /// Fills the CPU of every node.
    pub fn full(mut self) -> Self {
        for node in self.snapshot.nodes.clone() {
            self.run(&node.name, &pod(node.allocatable["cpu"]).app("filler"));
        }
        self
    }

    pub fn now(&self) -> i64 {
        self.situation.now_unix_ms
    }

    pub fn wait(&mut self, ms: i64) {
        self.situation.now_unix_ms += ms;
    }

    pub fn policy(&mut self) -> &mut Policy {
        self.snapshot.policy_mut()
    }

    pub fn limits(&mut self) -> &mut Limits {
        self.snapshot.limits_mut()
    }

    pub fn up_policy(&mut self) -> &mut ScaleUpPolicy {
        self.policy().scale_up.as_mut().unwrap()
    }

    pub fn down_policy(&mut self) -> &mut ScaleDownPolicy {
        self.policy().scale_down.as_mut().unwrap()
    }

    pub fn spec(&mut self, group: &str) -> &mut Group {
        self.snapshot
            .groups
            .iter_mut()
            .rfind(|x| x.id == group)
            .unwrap()
    }

    pub fn declared(&mut self, group: &str) -> &mut NodeTemplate {
        self.spec(group).template.as_mut().unwrap()
    }

    pub fn machine(&mut self, id: &str) -> &mut Machine {
        self.snapshot
            .machines
            .iter_mut()
            .rfind(|x| x.id == id)
            .unwrap()
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        self.snapshot
            .nodes
            .iter_mut()
            .rfind(|x| x.name == name)
            .unwrap()
    }

    /// Adds a Machine that has no node yet. The replicas stay as they are.
    pub fn boot(&mut self, group: &str) -> String {
        let now = self.now();
        self.world.boot(&mut self.snapshot, group, now)
    }

    pub fn join(&mut self, machine: &str) -> &mut Node {
        let now = self.now();
        self.world.join(&mut self.snapshot, machine, now).unwrap()
    }

    pub fn fail(&mut self, machine: &str) {
        let machine = self.machine(machine);
        (machine.failed, machine.broken, machine.error) = (true, true, "quota exceeded".into());
    }

    /// Registers a shape, and returns its id.
    pub fn shape(&mut self, shape: &Shape) -> u64 {
        let id = xxh3_64(&shape.encode_to_vec());
        if !self.snapshot.shapes.iter().any(|known| known.id == id) {
            self.snapshot.shapes.push(Shape {
                id,
                ..shape.clone()
            });
        }
        id
    }

    /// Adds a pod `pod-N` of a registered shape. Without a node it is unschedulable.
    pub fn add_pod(&mut self, node: &str, shape: u64) -> &mut Pod {
        let (id, now) = (self.world.next_name("pod"), self.now());
        self.snapshot.add_pod(&id, shape, node, now)
    }

    pub fn run(&mut self, node: &str, shape: &Shape) -> &mut Pod {
        let shape = self.shape(shape);
        self.add_pod(node, shape)
    }

    /// Adds unschedulable pods, and returns the id of the last.
    pub fn pend(&mut self, count: usize, shape: &Shape) -> String {
        let shape = self.shape(shape);
        let ids: Vec<String> = (0..count)
            .map(|_| self.add_pod("", shape).id.clone())
            .collect();
        ids.last().cloned().unwrap_or_default()
    }

    pub fn workload(&mut self, id: &str, replicas: i32) -> &mut Workload {
        self.snapshot.workloads.push_mut(Workload {
            id: id.into(),
            replicas,
            ..Workload::default()
        })
    }

    pub fn daemon_set(&mut self, shape: Shape) {
        let id = self.world.next_name("daemon");
        let pod = Some(shape.app(&id).owned_by(Owner::DaemonSet));
        self.snapshot.daemon_sets.push(DaemonSet { id, pod });
    }

    pub fn cluster(&self) -> Cluster {
        self.snapshot.clone().into()
    }

    /// Decides, holds the decision to the contract, and keeps its memory.
    pub fn up(&mut self) -> Decision {
        let cluster = self.cluster();
        let decision = scale_up(&cluster, &self.situation);
        contract::check_up(&cluster, &self.situation, &decision);
        self.situation.memory.clone_from(&decision.memory);
        decision
    }

    /// As [`Self::up`].
    pub fn down(&mut self) -> Decision {
        let cluster = self.cluster();
        let decision = scale_down(&cluster, &self.situation);
        contract::check_down(&cluster, &self.situation, &decision);
        self.situation.memory.clone_from(&decision.memory);
        decision
    }

    /// The decision once the default unneeded time has passed.
    pub fn down_later(&mut self) -> Decision {
        self.down();
        self.wait(10 * MINUTE);
        self.down()
    }

    pub fn start_removal(&mut self, machine: &str) {
        let operation = self.removal(machine);
        self.situation.operations.push(operation);
    }

    pub fn removal(&mut self, machine: &str) -> Operation {
        let Machine {
            id, group, node, ..
        } = self.machine(machine).clone();
        Operation {
            group,
            machine: id,
            node,
            phase: Phase::Draining.into(),
            ..Operation::default()
        }
    }

    pub fn resize(&mut self, group: &str, to: i32) -> Operation {
        Operation {
            group: group.into(),
            from: Some(self.spec(group).replicas),
            to: Some(to),
            phase: Phase::Resizing.into(),
            ..Operation::default()
        }
    }

    pub fn end(&mut self, operation: Operation, ending: Ending) {
        self.situation.outcomes.push(Outcome {
            operation: Some(operation),
            ending: ending.into(),
            ended_unix_ms: self.now(),
            message: "the server said no".into(),
            ..Outcome::default()
        });
    }

    /// Carries a plan out at once. New Machines are left booting, and evicted pods pending.
    pub fn land(&mut self, decision: &Decision) {
        let plan = decision.plan.clone().unwrap();
        for step in plan.resizes {
            let operation = self.resize(&step.group, step.to);
            self.carry_out(operation);
        }
        for step in plan.removals {
            let operation = self.removal(&step.machine);
            self.carry_out(operation);
        }
    }

    pub fn carry_out(&mut self, operation: Operation) {
        let now = self.now();
        self.world.apply(&mut self.snapshot, &operation, now);
        self.end(operation, Ending::Done);
    }

    pub fn join_all(&mut self) {
        for machine in self.snapshot.machines.clone() {
            if machine.node.is_empty() && !machine.failed {
                self.join(&machine.id);
            }
        }
    }

    pub fn schedule(&mut self) {
        World::schedule(&mut self.snapshot);
    }

    /// Runs the whole loop once a minute, and returns the number of steps that were taken.
    pub fn play(&mut self, minutes: i64) -> usize {
        let (mut steps, mut scheduled_after) = (0, None);
        for _ in 0..minutes {
            if scheduled_after.replace(steps) != Some(steps) {
                self.join_all();
                self.schedule();
            }
            for decide in [Self::up, Self::down] {
                let decision = decide(self);
                steps += decision.resizes().len() + decision.removed().len();
                self.land(&decision);
            }
            self.wait(MINUTE);
        }
        steps
    }

    pub fn replicas(&self) -> Vec<i32> {
        self.snapshot
            .groups
            .iter()
            .map(|group| group.replicas)
            .collect()
    }
}

pub trait Read {
    /// Each resize as `a=3`, in the order of the groups' names.
    fn resizes(&self) -> Vec<String>;
    /// The machines that go, in the order of their names.
    fn removed(&self) -> Vec<&str>;
    /// The first reason about a pod, a node or a group.
    fn reason(&self, subject: &str) -> &Reason;
    /// How many subjects have a reason.
    fn count(&self, kind: SubjectKind, code: ReasonCode) -> usize;

    /// The subjects that the work limit, or their namespace's share of it, kept from being judged.
    fn unseen(&self, kind: SubjectKind) -> usize {
        self.count(kind, ReasonCode::StoppedEarly) + self.count(kind, ReasonCode::OverShare)
    }

    fn code(&self, subject: &str) -> ReasonCode {
        self.reason(subject).code()
    }
}

impl Read for Decision {
    fn resizes(&self) -> Vec<String> {
        let steps = self.plan.iter().flat_map(|plan| &plan.resizes);
        let mut resizes: Vec<String> = steps.map(|x| format!("{}={}", x.group, x.to)).collect();
        resizes.sort();
        resizes
    }

    fn removed(&self) -> Vec<&str> {
        let steps = self.plan.iter().flat_map(|plan| &plan.removals);
        let mut machines: Vec<&str> = steps.map(|step| step.machine.as_str()).collect();
        machines.sort_unstable();
        machines
    }

    fn reason(&self, subject: &str) -> &Reason {
        let found = self
            .reasons
            .iter()
            .find(|x| x.subjects.iter().any(|x| x == subject));
        found.unwrap_or_else(|| panic!("no reason for {subject} in {:#?}", self.reasons))
    }

    fn count(&self, kind: SubjectKind, code: ReasonCode) -> usize {
        let reasons = self
            .reasons
            .iter()
            .filter(|x| (x.kind(), x.code()) == (kind, code));
        reasons.map(|reason| reason.subjects.len()).sum()
    }
}

pub const NOTHING: [&str; 0] = [];
