//! Keeps a local copy of one kind, by list and watch.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::TryStreamExt;
use kube::api::WatchEvent;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;

use crate::{Api, Error, Kind, Link, Object, Objects, lock::lock};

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
    /// The link to the server, if that is in this process.
    pub link: Option<Link>,
}

/// An object or a list, as far as it says which one it is.
#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    metadata: Identity<'a>,
    #[serde(default)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity<'a> {
    namespace: &'a str,
    name: &'a str,
    resource_version: &'a str,
}

impl Mirror {
    /// A server in this process may still hold what it sent. Sharing that halves the memory.
    fn read(&self, kind: &Kind, sent: &RawValue) -> kube::Result<Object> {
        let original = self.link.as_ref().and_then(|link| {
            let Outline { metadata, .. } = serde_json::from_str(sent.get()).ok()?;
            let stored = link.stored(kind, metadata.namespace, metadata.name);
            stored.filter(|x| x.version() == metadata.resource_version)
        });
        if let Some(original) = original {
            return Ok(original);
        }
        let value = serde_json::from_str(sent.get()).map_err(kube::Error::SerdeError)?;
        Ok(Object::of_kind(kind, value))
    }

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
    let (found, version) = list(api, kind, copy)
        .await
        .map_err(|source| Error::Request {
            request: format!("GET {}", kind.collection("")),
            source: source.into(),
        })?;
    let mut gone = copy.objects.borrow().only(std::slice::from_ref(kind));
    found.iter().for_each(|object| gone.remove(kind, object));
    gone.all(kind)
        .for_each(|object| copy.set(kind, object.clone(), true));
    found
        .into_iter()
        .for_each(|object| copy.set(kind, object, false));
    Ok(version)
}

async fn list(api: &Api, kind: &Kind, copy: &Mirror) -> kube::Result<(Vec<Object>, String)> {
    let text = api.0.request_text(get(kind.collection(""))?).await?;
    let Outline { metadata, items } =
        serde_json::from_str(&text).map_err(kube::Error::SerdeError)?;
    let found = items.into_iter().flatten().map(|x| copy.read(kind, x));
    Ok((
        found.collect::<Result<_, _>>()?,
        metadata.resource_version.into(),
    ))
}

fn get(path: String) -> kube::Result<http::Request<Vec<u8>>> {
    (http::Request::get(path).body(Vec::new())).map_err(kube::Error::HttpError)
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
    let mut events = pin!(api.0.request_events::<Box<RawValue>>(get(path)?).await?);
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(sent) | WatchEvent::Modified(sent) => {
                copy.set(kind, copy.read(kind, &sent)?, false);
            }
            WatchEvent::Deleted(sent) => copy.set(kind, copy.read(kind, &sent)?, true),
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
        }
    }
    Ok(())
}
