//! What others have changed, and when. Such a change may excuse a write that came just after it.

use std::time::Duration;

use super::Judge;
use crate::{Kind, Object, Role, Write, object::text};

/// Something that a person, or chance, can change behind the autoscaler's back.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    /// A group's size, made smaller, or any of its Machines.
    Group(String),
    /// A group's size, made larger. That sends no decrement to another Machine.
    Growth(String),
    /// A group's size, made smaller.
    Shrink(String),
    Node(String),
    /// A node, Ready again.
    Revival(String),
    /// The end of a forced drain of a node, whoever wrote it.
    Force(String),
    Pod(String),
    Job(String),
    /// A volume, its claim or its class, by the volume's name.
    Volume(String),
    /// Any disruption budget.
    Budgets,
    /// Whether a budget has the healthy pods that it wants.
    BudgetHealth(String),
    /// Any group, Machine or Node.
    Capacity,
}

impl Judge {
    pub(super) fn note_touches(&mut self, write: &Write) {
        let (object, mut subjects) = (&write.object, self.workload_touches(write));
        let is_machine = self.flavor.is_machine(&write.kind);
        if is_machine
            && write
                .before
                .as_ref()
                .is_some_and(|before| before.node_name().is_none())
        {
            subjects.extend(object.node_name().map(|node| Subject::Node(node.into())));
        }
        if write.author.role == Role::Person {
            if let Some((from, to)) = self.resize(write) {
                let name = || object.name().to_owned();
                subjects.push(Subject::Capacity);
                match to < from {
                    true => subjects.extend([Subject::Group(name()), Subject::Shrink(name())]),
                    false => subjects.push(Subject::Growth(name())),
                }
            } else if write.kind == self.flavor.machine_deployment()
                && write
                    .before
                    .as_ref()
                    .is_some_and(|x| x["spec"]["template"] != object["spec"]["template"])
            {
                // A rollout begins, which takes Machines of its own choice.
                subjects.extend([Subject::Capacity, Subject::Group(object.name().into())]);
            } else if is_machine {
                subjects.push(Subject::Capacity);
                subjects.extend(
                    self.view()
                        .group_of(object)
                        .map(|group| Subject::Group(group.name().into())),
                );
            } else if write.kind == Kind::NODE {
                subjects.extend([Subject::Capacity, Subject::Node(object.name().into())]);
            } else if write.kind == Kind::POD && write.before.is_some() {
                subjects.push(Subject::Pod(object.uid().into()));
            }
        }
        self.touched
            .extend(subjects.into_iter().map(|subject| (subject, write.at)));
    }

    fn workload_touches(&self, write: &Write) -> Vec<Subject> {
        let (object, is_persons) = (&write.object, write.author.role == Role::Person);
        let changes = |state: fn(&Object) -> bool| {
            (write.before.as_ref()).is_some_and(|before| state(before) != state(object))
        };
        let is_healthy = |budget: &Object| {
            let count = |field: &str| budget["status"][field].as_u64();
            count("currentHealthy") >= count("desiredHealthy")
        };
        let volume = |name: &str| Subject::Volume(name.into());
        match &*write.kind.name {
            "Node" if object.is_ready() && changes(Object::is_ready) => {
                vec![Subject::Revival(object.name().into())]
            }
            "Node" if changes(Object::is_forced) => vec![Subject::Force(object.name().into())],
            "Job" if is_persons && write.before.is_some() => {
                vec![Subject::Job(object.uid().into())]
            }
            "PersistentVolume" => vec![volume(object.name())],
            "PersistentVolumeClaim" => vec![volume(text(&object["spec"]["volumeName"]))],
            "StorageClass" => (self.objects.all(&Kind::VOLUME))
                .filter(|x| x["spec"]["storageClassName"] == object.name())
                .map(|x| volume(x.name()))
                .collect(),
            "PodDisruptionBudget" if is_persons => {
                vec![Subject::Budgets, Subject::BudgetHealth(object.uid().into())]
            }
            "PodDisruptionBudget" if changes(is_healthy) => {
                vec![Subject::BudgetHealth(object.uid().into())]
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn is_touched(&self, subject: Subject, since: Duration) -> bool {
        self.touched.get(&subject).is_some_and(|at| *at >= since)
    }
}
