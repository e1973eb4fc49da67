use plimsoll_actuator::guard::{Context, review};
use plimsoll_proto::Cluster;
use plimsoll_proto::v1::*;

pub const NOW: i64 = 100_000_000;
pub const ACCEPTED: Refusal = Refusal::Unspecified;

/// Groups of 4-CPU, 16Gi nodes. Machine and node `a0` are the first of group `a`.
pub struct Scene {
    pub snapshot: Snapshot,
    pub operations: Vec<Operation>,
    pub context: Context,
}

impl Scene {
    pub fn new(groups: &[(&str, i32, i32, i32)]) -> Self {
        let mut snapshot = Snapshot::with_default_policy();
        for &(name, replicas, min, max) in groups {
            snapshot.add_group(name, replicas, min..=max);
            for id in (0..replicas).map(|index| format!("{name}{index}")) {
                snapshot.add_node(&id, node(), 0);
                snapshot.add_machine(name, &id, 0).node.clone_from(&id);
            }
        }
        Self {
            snapshot,
            operations: Vec::new(),
            context: Context {
                now: NOW,
                ..Default::default()
            },
        }
    }

    pub fn policy(&mut self) -> &mut Policy {
        self.snapshot.policy_mut()
    }

    pub fn limits(&mut self) -> &mut Limits {
        self.snapshot.limits_mut()
    }

    pub fn machine(&mut self, id: &str) -> &mut Machine {
        self.snapshot
            .machines
            .iter_mut()
            .find(|machine| machine.id == id)
            .unwrap()
    }

    /// Adds a running, replicated pod, and gives its shape.
    pub fn pod(&mut self, node: &str) -> &mut Shape {
        let id = self.snapshot.pods.len() as u64;
        self.snapshot
            .add_pod(&format!("default/p{id}"), id, node, 0);
        let drain = Some(DrainFacts {
            owner: Owner::Replicated.into(),
            ..Default::default()
        });
        self.snapshot.shapes.push(Shape {
            id,
            namespace: "default".into(),
            drain,
            ..Default::default()
        });
        self.snapshot.shapes.last_mut().unwrap()
    }

    /// Adds a budget over every pod.
    pub fn budget(&mut self, disruptions_allowed: i32) -> &mut Budget {
        self.snapshot.budgets.push(Budget {
            id: format!("default/b{}", self.snapshot.budgets.len()),
            namespace: "default".into(),
            selector: Some(LabelSelector::default()),
            disruptions_allowed,
            ..Default::default()
        });
        self.snapshot.budgets.last_mut().unwrap()
    }

    pub fn judge(&self, plan: Plan) -> Vec<Refusal> {
        let cluster = Cluster::from(self.snapshot.clone());
        review(&cluster, &self.operations, &plan, &self.context)
            .iter()
            .map(Verdict::refusal)
            .collect()
    }

    pub fn resize(&self, steps: &[(&str, i32, i32)]) -> Vec<Refusal> {
        let resize = |&(group, from, to): &(&str, i32, i32)| Resize {
            group: group.into(),
            from,
            to,
            ..Default::default()
        };
        self.judge(Plan {
            resizes: steps.iter().map(resize).collect(),
            ..Default::default()
        })
    }

    pub fn replace(&self, replacements: &[Replacement]) -> Vec<Refusal> {
        self.judge(Plan {
            replacements: replacements.to_vec(),
            ..Default::default()
        })
    }

    pub fn remove(&self, machines: &[&str]) -> Vec<Refusal> {
        let removal = |id: &&str| Removal {
            machine: id.to_string(),
            ..Default::default()
        };
        self.judge(Plan {
            removals: machines.iter().map(removal).collect(),
            ..Default::default()
        })
    }
}

pub fn replacement(machines: &[&str], purchases: &[(&str, i32, i32)]) -> Replacement {
    let resize = |&(group, from, to): &(&str, i32, i32)| Resize {
        group: group.into(),
        from,
        to,
        ..Default::default()
    };
    Replacement {
        machines: machines.iter().map(ToString::to_string).collect(),
        purchases: purchases.iter().map(resize).collect(),
        ..Default::default()
    }
}

/// The operation that removes a machine such as `a0`.
pub fn removing(machine: &str) -> Operation {
    Operation {
        group: machine[..1].into(),
        machine: machine.into(),
        node: machine.into(),
        ..Default::default()
    }
}

pub fn node() -> Node {
    Node::of_size(4000, 16 << 30)
}
