//! Other controllers that act on the same groups. Each runs for as long as it is polled.

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{Object, Stage};

const LOOK_PERIOD: Duration = Duration::from_millis(250);

impl Stage {
    /// A MachineHealthCheck: deletes each of a group's Machines that has had no node for `timeout`.
    pub async fn check_health(&self, group: &str, timeout: Duration) -> Infallible {
        let (mut changes, mut first_seen) = (self.changes(), BTreeMap::new());
        loop {
            let mut waiting: Vec<Object> =
                self.look(|view| view.members(group).into_iter().cloned().collect());
            waiting.retain(|machine| machine.node_name().is_none() && !machine.is_deleting());
            for machine in &waiting {
                let since = first_seen
                    .entry(machine.uid().to_owned())
                    .or_insert_with(Instant::now);
                if since.elapsed() >= timeout {
                    // A failure is met again at the next look.
                    let _ = self.api.delete(&machine.path()).await;
                }
            }
            if waiting.is_empty() {
                let _ = changes.changed().await;
            }
            sleep(LOOK_PERIOD).await;
        }
    }

    /// A second writer, such as a ClusterClass topology: puts a group's size back, `delay` after it changes.
    pub async fn hold_size(&self, group: &str, replicas: usize, delay: Duration) -> Infallible {
        loop {
            // Its own watch is not the machine controllers', which may be late.
            let path = self
                .look(|view| view.group(group).map(Object::path))
                .unwrap_or_default();
            if self
                .api
                .get(&path)
                .await
                .is_ok_and(|live| live.replicas() != replicas)
            {
                sleep(delay).await;
                let _ = self
                    .api
                    .patch(&path, &json!({"spec": {"replicas": replicas}}))
                    .await;
            }
            sleep(LOOK_PERIOD).await;
        }
    }
}
