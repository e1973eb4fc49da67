//! The machine controllers, the cloud and the kubelets.
//!
//! Each pass writes what is due on its agenda. Most writes are conditional, so acting on a
//! stale copy only earns a conflict, and the change that caused it starts another pass. A size is
//! passed on as it was read, so a late watch carries an outdated one down, level by level.

mod agenda;
mod health;
mod kubelet;
mod machines;
mod pods;
mod rollout;
mod sets;
pub(crate) mod victims;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;

use crate::{Api, Clock, Error, Flavor, Object, Objects, Shape, View, lock::lock, mirror::Mirror};
use agenda::{Agenda, Level};
pub(crate) use kubelet::ready_condition;
pub(crate) use machines::{FINALIZER, failure};

const RETRY: Duration = Duration::from_millis(500);

/// A Machine that was deleted while pods still ran on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undrained {
    pub machine: String,
    pub pods: Vec<String>,
    /// Its node was not Ready.
    pub dead: bool,
}

/// What the cloud shares with whoever directs it.
#[derive(Default)]
pub(crate) struct Shared {
    pub shapes: BTreeMap<String, Shape>,
    pub hurry: bool,
    pub rolls_out: bool,
    /// Whether one of those has changed since the last pass.
    pub is_all_due: bool,
    /// Whether the last pass left something to do at a later time.
    pub is_waiting: bool,
    pub undrained: Vec<Undrained>,
    pub refusal: Option<String>,
}

pub(crate) struct Cloud {
    api: Api,
    flavor: Flavor,
    clock: Clock,
    shared: Arc<Mutex<Shared>>,
    serial: u64,
    /// When each wait began, by its name and its object's UID.
    since: BTreeMap<(&'static str, String), Instant>,
    /// The nodes that have registered and are still starting.
    starting: BTreeMap<String, Shape>,
    /// When the object that is being looked at is due again.
    wake: Option<Instant>,
}

impl Cloud {
    pub fn new(api: Api, flavor: Flavor, clock: Clock, shared: Arc<Mutex<Shared>>) -> Self {
        Self {
            api,
            flavor,
            clock,
            shared,
            serial: 0,
            since: BTreeMap::new(),
            starting: BTreeMap::new(),
            wake: None,
        }
    }

    pub async fn run(mut self, mirror: Mirror) {
        // A pass keeps to the objects as they were at its start, so it needs a copy of its own.
        let (mut objects, mut agenda) = (Objects::default(), Agenda::default());
        let (mut signal, flavor) = (mirror.objects.subscribe(), self.flavor);
        loop {
            signal.mark_unchanged();
            let changes = std::mem::take(&mut *lock(&mirror.changes));
            for change in changes {
                let old = objects.by_key(&change.kind, change.object.key()).cloned();
                change.apply_to(&mut objects);
                let moved = old.filter(|old| old.owner_name() != change.object.owner_name());
                for object in moved.iter().chain([&change.object]) {
                    agenda.add_around(
                        View {
                            flavor,
                            objects: &objects,
                        },
                        object,
                    );
                }
            }
            let view = View {
                flavor,
                objects: &objects,
            };
            if std::mem::take(&mut lock(&self.shared).is_all_due) {
                agenda.add_all(view);
            }
            self.pass(view, &mut agenda).await;
            lock(&self.shared).is_waiting = agenda.next_time().is_some();
            match agenda.next_time() {
                Some(time) => _ = tokio::time::timeout_at(time, signal.changed()).await,
                None => _ = signal.changed().await,
            }
            // Changes come in bursts, and one pass serves a whole burst.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn pass(&mut self, view: View<'_>, agenda: &mut Agenda) {
        for subject in agenda.take_due() {
            if let Some(object) = view.objects.by_key(&subject.kind, &subject.key) {
                let result = match subject.level {
                    Level::Deployment => self.sync_deployment(view, object).await,
                    Level::Set => self.sync_set(view, object).await,
                    Level::Machine => self.sync_machine(view, object).await,
                    Level::Node => self.sync_node(object).await,
                    Level::Pod => self.sync_pod(view, object).await,
                };
                self.note(result);
            }
            agenda.set_time(subject, self.wake.take());
        }
    }

    fn note(&mut self, result: Result<(), Error>) {
        let Some(error) = result.err().filter(|error| !error.is_race()) else {
            return;
        };
        if matches!(error.code(), Some(400 | 422)) {
            lock(&self.shared).refusal = Some(error.to_string());
        }
        self.wake_at(Instant::now() + RETRY);
    }

    fn wake_at(&mut self, time: Instant) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    /// Whether `time` has passed since this was first asked. If not, a pass runs when it has.
    fn waited(&mut self, what: &'static str, object: &Object, time: Duration) -> bool {
        time.is_zero() || lock(&self.shared).hurry || self.lasted(what, object, time)
    }

    /// As [`Self::waited`], for a wait that no hurry shortens.
    fn lasted(&mut self, what: &'static str, object: &Object, time: Duration) -> bool {
        let since = self
            .since
            .entry((what, object.uid().into()))
            .or_insert_with(Instant::now);
        let Some(due) = since.checked_add(time) else {
            return false;
        };
        let is_due = due <= Instant::now();
        if !is_due {
            self.wake_at(due);
        }
        is_due
    }
}
