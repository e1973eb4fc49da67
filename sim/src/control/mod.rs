//! What kube-controller-manager and kube-scheduler do for a real control plane.
//!
//! Each controller is told of every write, and works only on what those may have changed.

pub(crate) mod budgets;
mod claims;
mod deployments;
mod device_amounts;
mod devices;
pub(crate) mod filters;
pub(crate) mod jobs;
mod pod_autoscalers;
mod pods;
mod preemption;
mod queue;
mod replica_sets;
pub(crate) mod scheduler;
mod scores;
mod volumes;
mod workloads;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{Author, Role, lock::lock, store::Store};

/// How long the controllers take to react to a change.
const REACTION: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Controllers {
    workloads: workloads::Workloads,
    pod_autoscalers: pod_autoscalers::PodAutoscalers,
    volumes: volumes::Volumes,
    budgets: budgets::Budgets,
    scheduler: scheduler::Scheduler,
}

impl Controllers {
    /// Each sees the writes of those before it.
    fn pass(&mut self, store: &mut Store) {
        store.alarm = None;
        self.hear(store);
        self.pod_autoscalers.sync(store);
        store.author = Author::new("workloads", Role::Controller);
        self.hear(store);
        self.workloads.sync_deployments(store);
        self.hear(store);
        self.workloads.sync_pods(store);
        claims::sync(store);
        self.volumes.sync(store);
        self.hear(store);
        self.budgets.sync(store);
        store.author = Author::new("scheduler", Role::Controller);
        self.scheduler.sync(store);
    }

    fn hear(&mut self, store: &mut Store) {
        for write in std::mem::take(&mut store.news) {
            self.workloads.hear(&write);
            self.pod_autoscalers.hear(store, &write);
            self.volumes.hear(store, &write);
            self.budgets.hear(store, &write);
            self.scheduler.hear(&write);
        }
    }
}

pub(crate) async fn run(store: Arc<Mutex<Store>>) {
    let mut activity = lock(&store).activity.subscribe();
    let mut controllers = Controllers::default();
    loop {
        tokio::time::sleep(REACTION).await;
        activity.mark_unchanged();
        let wait = {
            let store = &mut lock(&store);
            controllers.pass(store);
            (store.alarm).map(|time| time.saturating_sub(store.clock.elapsed()))
        };
        match wait {
            Some(wait) => _ = tokio::time::timeout(wait, activity.changed()).await,
            None => _ = activity.changed().await,
        }
    }
}
