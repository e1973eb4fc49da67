//! Other controllers that act on the same groups. Each runs for as long as it is polled.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, time::Duration};

use futures::StreamExt;
use kube::api::WatchEvent;
use serde_json::{Value, json};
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
        let mut changes = self.changes();
        loop {
            match self.look(|view| view.group(group).cloned()) {
                // A failure is met again at the next try.
                Some(group) => _ = self.watch_size(&group, replicas, delay).await,
                None => _ = changes.changed().await,
            }
            sleep(LOOK_PERIOD).await;
        }
    }

    /// Its own watch is not the machine controllers', which may be late. Returns after one write.
    async fn watch_size(&self, group: &Object, replicas: usize, delay: Duration) -> Option<()> {
        let query = format!("watch=true&fieldSelector=metadata.name%3D{}", group.name());
        let path = format!("{}?{query}", group.kind().collection(group.namespace()));
        let request = http::Request::get(path).body(Vec::new()).ok()?;
        let mut events = pin!(self.api.0.request_events::<Value>(request).await.ok()?);
        while let WatchEvent::Added(live) | WatchEvent::Modified(live) =
            events.next().await?.ok()?
        {
            if Object::from(live).replicas() != replicas {
                sleep(delay).await;
                let size = json!({"spec": {"replicas": replicas}});
                return self.api.patch(&group.path(), &size).await.ok().map(drop);
            }
        }
        None
    }
}
