//! An API server in memory, with a scheduler and workload controllers, behind `kube::Client`.

mod discovery;
mod link;
mod routes;
mod verbs;

use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::task::JoinSet;

use crate::store::{Author, Role, Store, Write};
use crate::{Clock, Kind, Objects, control, lock::lock};
pub use link::{Ambush, Faults, Link};

pub(crate) const BUILT_IN: &[Kind] = &[
    Kind::NAMESPACE,
    Kind::NODE,
    Kind::POD,
    Kind::CONFIG_MAP,
    Kind::DEPLOYMENT,
    Kind::REPLICA_SET,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::JOB,
    Kind::BUDGET,
    Kind::LEASE,
    Kind::VOLUME,
    Kind::CLAIM,
    Kind::PRIORITY_CLASS,
    Kind::POD_TEMPLATE,
    Kind::POD_AUTOSCALER,
    Kind::of("v1", "ResourceQuota"),
    Kind::of("v1", "Event"),
    Kind::of("v1", "ReplicationController"),
    Kind::of("events.k8s.io/v1", "Event"),
    Kind::of("storage.k8s.io/v1", "CSINode"),
    Kind::of("storage.k8s.io/v1", "CSIDriver"),
    Kind::of("storage.k8s.io/v1", "CSIStorageCapacity"),
    Kind::STORAGE_CLASS,
    Kind::of("storage.k8s.io/v1", "VolumeAttachment"),
];

/// The control plane. It checks no schema and converts no version. Dropping it stops its controllers.
pub struct Server {
    store: Arc<Mutex<Store>>,
    _controllers: JoinSet<()>,
}

impl Server {
    /// Serves Kubernetes' own kinds and those given.
    pub fn new(clock: Clock, kinds: impl IntoIterator<Item = Kind>) -> Self {
        let mut store = Store::new(clock);
        BUILT_IN
            .iter()
            .cloned()
            .chain(kinds)
            .for_each(|kind| store.serve(kind));
        let store = Arc::new(Mutex::new(store));
        let mut controllers = JoinSet::new();
        controllers.spawn(control::run(Arc::clone(&store)));
        Self {
            store,
            _controllers: controllers,
        }
    }

    /// As if its CRD were installed.
    pub fn serve(&self, kind: Kind) {
        lock(&self.store).serve(kind);
    }

    /// Gives the scheduler a way to test a CEL expression on a driver's device. `None` is an error.
    pub fn select_devices_with(
        &self,
        selects: impl FnMut(&str, &str, &Value) -> Option<bool> + Send + 'static,
    ) {
        lock(&self.store).selects = Box::new(selects);
    }

    /// Stores an object as it is, status and UID included, and serves its kind from now on.
    pub fn load(&self, manifest: Value) {
        lock(&self.store).load(manifest);
    }

    /// A connection whose writes are recorded under `name`, and whose faults are drawn from `seed`.
    pub fn link(&self, name: &str, role: Role, seed: u64) -> Link {
        Link::new(Arc::clone(&self.store), Author::new(name, role), seed)
    }

    /// A person's connection, without faults.
    pub fn client(&self, name: &str) -> kube::Client {
        self.link(name, Role::Person, 0).client()
    }

    /// Whether one of its controllers will act by itself: in a rollout, or for an HPA.
    pub fn is_waiting(&self) -> bool {
        lock(&self.store).alarm.is_some()
    }

    /// Everything that is stored now.
    pub fn objects(&self) -> Objects {
        lock(&self.store).objects.clone()
    }

    /// Shows `observer` every later write, with all objects as that write left them.
    /// It runs inside the write, so it must not call the server.
    pub fn observe(&self, observer: impl FnMut(&Write, &Objects) + Send + 'static) {
        lock(&self.store).observers.push(Box::new(observer));
    }
}
