//! Keeps a local copy of one kind, by list and watch.

use std::{pin::pin, time::Duration};

use futures::TryStreamExt;
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::sync::watch;

use crate::{Api, Error, Kind, Object, Objects};

/// Replaces the copy of `kind`, and returns the version to watch from.
pub async fn load(api: &Api, kind: &Kind, copy: &watch::Sender<Objects>) -> Result<String, Error> {
    let (found, version) = api.list_with_version(kind, "", "").await?;
    copy.send_modify(|objects| {
        objects.remove_kind(kind);
        found
            .into_iter()
            .for_each(|object| objects.insert(kind, object));
    });
    Ok(version)
}

/// Follows changes for ever, listing again whenever the watch ends.
pub async fn follow(api: Api, kind: Kind, copy: watch::Sender<Objects>, mut version: String) {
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

async fn watch(
    api: &Api,
    kind: &Kind,
    copy: &watch::Sender<Objects>,
    version: &str,
) -> kube::Result<()> {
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
                copy.send_modify(|objects| objects.insert(kind, value.into()));
            }
            WatchEvent::Deleted(value) => {
                copy.send_modify(|objects| objects.remove(kind, &Object::from(value)))
            }
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
        }
    }
    Ok(())
}
