//! The machine controllers, the cloud and the kubelets.
//!
//! Each pass looks at everything and writes what is due. Most writes are conditional, so acting on a
//! stale copy only earns a conflict, and the change that caused it starts another pass. A size is
//! passed on as it was read, so a late watch carries an outdated one down, level by level.

mod kubelet;
mod machines;
mod sets;
pub(crate) mod victims;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{sync::watch, time::Instant};

use crate::{Api, Clock, Error, Flavor, Object, Objects, Shape, View, lock::lock};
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

    pub async fn run(mut self, mut copy: watch::Receiver<Objects>) {
        loop {
            let objects = copy.borrow_and_update().clone();
            self.pass(View {
                flavor: self.flavor,
                objects: &objects,
            })
            .await;
            drop(objects);
            lock(&self.shared).is_waiting = self.wake.is_some();
            let changed = match self.wake.take() {
                Some(wake) => tokio::time::timeout_at(wake, copy.changed())
                    .await
                    .unwrap_or(Ok(())),
                None => copy.changed().await,
            };
            if changed.is_err() {
                return;
            }
            // Changes come in bursts, and one pass serves a whole burst.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn pass(&mut self, view: View<'_>) {
        for deployment in view.objects.all(&self.flavor.machine_deployment()) {
            let result = self.sync_deployment(view, deployment).await;
            self.note(result);
        }
        for set in view.sets() {
            let result = self.sync_set(view, set).await;
            self.note(result);
        }
        for machine in view.all_machines() {
            let result = self.sync_machine(view, machine).await;
            self.note(result);
        }
        for node in view.nodes() {
            let result = self.sync_node(node).await;
            self.note(result);
        }
        for pod in view.pods() {
            let result = self.sync_pod(view, pod).await;
            self.note(result);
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
