//! What kube-controller-manager and kube-scheduler do for a real control plane.

pub(crate) mod budgets;
mod claims;
mod devices;
pub(crate) mod filters;
pub(crate) mod scheduler;
mod scores;
mod workloads;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{Author, Role, lock::lock, store::Store};

/// How long the controllers take to react to a change.
const REACTION: Duration = Duration::from_millis(20);

pub(crate) async fn run(store: Arc<Mutex<Store>>) {
    let mut activity = lock(&store).activity.subscribe();
    let mut scheduler = scheduler::Scheduler::default();
    loop {
        tokio::time::sleep(REACTION).await;
        activity.mark_unchanged();
        {
            let store = &mut lock(&store);
            store.author = Author::new("workloads", Role::Controller);
            workloads::sync(store);
            claims::sync(store);
            budgets::sync(store);
            store.author = Author::new("scheduler", Role::Controller);
            scheduler.sync(store);
        }
        if activity.changed().await.is_err() {
            return;
        }
    }
}
