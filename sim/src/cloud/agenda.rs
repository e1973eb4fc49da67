//! Which objects the next pass looks at: those that a change concerns, and those whose time has come.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::time::Instant;

use crate::{Kind, Object, View};

/// A pass goes through them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Deployment,
    Set,
    Machine,
    Node,
    Pod,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subject {
    pub level: Level,
    pub key: Arc<str>,
    pub kind: Kind,
}

#[derive(Default)]
pub(super) struct Agenda {
    due: BTreeSet<Subject>,
    times: BTreeMap<Subject, Instant>,
    by_time: BTreeSet<(Instant, Subject)>,
}

impl Agenda {
    fn add(&mut self, view: View<'_>, object: &Object) {
        let api = view.flavor.of(object);
        let (level, kind) = match object.kind_name() {
            "MachineDeployment" => (Level::Deployment, api.machine_deployment()),
            "MachineSet" => (Level::Set, api.machine_set()),
            "MachinePool" => (Level::Set, api.machine_pool()),
            "Machine" => (Level::Machine, api.machine()),
            "Node" => (Level::Node, Kind::NODE),
            _ => (Level::Pod, Kind::POD),
        };
        self.due.insert(Subject {
            level,
            key: Arc::clone(object.key()),
            kind,
        });
    }

    pub(super) fn add_all(&mut self, view: View<'_>) {
        let all = view.objects.kinds().flat_map(|kind| view.objects.all(kind));
        all.for_each(|object| self.add(view, object));
    }

    /// Adds an object that has changed, and those whose next step depends on it.
    pub(super) fn add_around(&mut self, view: View<'_>, object: &Object) {
        let mut around = vec![object];
        match object.kind_name() {
            "Pod" => {}
            "Node" => around.extend(
                view.pods_on(object.name())
                    .chain(view.machines_on(object.name())),
            ),
            "Machine" => {
                around.extend(view.set_of(object).into_iter().chain(view.group_of(object)))
            }
            _ => {
                let deployment = view.flavor.machine_deployment();
                around.extend(view.objects.get(
                    &deployment,
                    object.namespace(),
                    object.owner_name(),
                ));
                // A Machine boots only once its group is known.
                let machines = view
                    .sets_in(object)
                    .into_iter()
                    .flat_map(|set| view.owned_by(set));
                around.extend(machines.filter(|machine| machine.node_name().is_none()));
            }
        }
        around.into_iter().for_each(|object| self.add(view, object));
    }

    pub(super) fn take_due(&mut self) -> BTreeSet<Subject> {
        let now = Instant::now();
        let ripe = self.by_time.iter().take_while(|(time, _)| *time <= now);
        self.due.extend(ripe.map(|(_, subject)| subject.clone()));
        std::mem::take(&mut self.due)
    }

    /// Says when a subject that has just been looked at is due again, if nothing changes.
    pub(super) fn set_time(&mut self, subject: Subject, time: Option<Instant>) {
        if let Some(old) = self.times.remove(&subject) {
            self.by_time.remove(&(old, subject.clone()));
        }
        if let Some(time) = time {
            self.times.insert(subject.clone(), time);
            self.by_time.insert((time, subject));
        }
    }

    pub(super) fn next_time(&self) -> Option<Instant> {
        self.by_time.first().map(|(time, _)| *time)
    }
}
