//! Keeps a local copy of one kind, by list and watch.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::TryStreamExt;
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::sync::watch;

use crate::{Api, Error, Kind, Object, Objects, lock::lock};

/// One object as it is now, or as it was when it went.
pub struct Change {
    pub kind: Kind,
    pub object: Object,
    pub is_gone: bool,
}

impl Change {
    pub fn apply_to(&self, objects: &mut Objects) {
        match self.is_gone {
            true => objects.remove(&self.kind, &self.object),
            false => objects.insert(&self.kind, self.object.clone()),
        }
    }
}

#[derive(Clone, Default)]
pub struct Mirror {
    pub objects: watch::Sender<Objects>,
    /// What has changed since the cloud last took this.
    pub changes: Arc<Mutex<Vec<Change>>>,
}

impl Mirror {
    fn set(&self, kind: &Kind, object: Object, is_gone: bool) {
        let change = Change {
            kind: kind.clone(),
            object,
            is_gone,
        };
        self.objects.send_modify(|objects| {
            change.apply_to(objects);
            lock(&self.changes).push(change);
        });
    }
}

/// Replaces the copy of `kind`, and returns the version to watch from.
pub async fn load(api: &Api, kind: &Kind, copy: &Mirror) -> Result<String, Error> {
    let (found, version) = api.list_with_version(kind, "", "").await?;
    let mut gone = copy.objects.borrow().only(std::slice::from_ref(kind));
    found.iter().for_each(|object| gone.remove(kind, object));
    gone.all(kind)
        .for_each(|object| copy.set(kind, object.clone(), true));
    found
        .into_iter()
        .for_each(|object| copy.set(kind, object, false));
    Ok(version)
}

/// Follows changes for ever, listing again whenever the watch ends.
pub async fn follow(api: Api, kind: Kind, copy: Mirror, mut version: String) {
    loop {
        if let Err(error) = watch(&api, &kind, &copy, &version).await {
            tracing::debug!(%error, kind = %kind.name, "the stand-in cloud lost a watch");
        }
        version = loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            if let Ok(version) = load(&api, &kind, &copy).await {
                break version;
            }
        };
    }
}

async fn watch(api: &Api, kind: &Kind, copy: &Mirror, version: &str) -> kube::Result<()> {
    let path = format!(
        "{}?watch=true&resourceVersion={version}",
        kind.collection("")
    );
    let request = http::Request::get(path)
        .body(Vec::new())
        .map_err(kube::Error::HttpError)?;
    let mut events = pin!(api.0.request_events::<Value>(request).await?);
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(value) | WatchEvent::Modified(value) => {
                copy.set(kind, value.into(), false);
            }
            WatchEvent::Deleted(value) => copy.set(kind, value.into(), true),
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
        }
    }
    Ok(())
}
