//! Reading and writing the journal. It is written by compare-and-swap, so a deposed leader finds
//! out before its next resize.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ApiResource;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::api::live::Live;
use crate::api::{Api, Cause, Fault, Object};
use crate::journal_format::{Contents, Unreadable};
use crate::memory;

const NAME: &str = "plimsoll-journal";
/// The name of the problem that a lost journal is.
const LOST: &str = "lost journal";
/// How long that is shown after the journal is written anew: long enough for the alert to fire.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(3600);

pub(crate) struct Journal {
    api: Api,
    /// Cancelled when another term is found to have written.
    pub superseded: CancellationToken,
    begun: AtomicU64,
    stored: tokio::sync::Mutex<Stored>,
}

struct Stored {
    version: Option<String>,
    /// The number of the last write that succeeded.
    confirmed: u64,
}

/// What a new leader finds.
pub(crate) enum Found {
    Intact(Contents),
    Missing,
    Corrupt,
}

impl Journal {
    pub async fn open(api: &Api) -> Result<(Self, Found), Fault> {
        let object = api.get(&api.config_maps(), NAME).await?;
        let found = match object.as_ref().map(contents) {
            None => {
                // The Lease cannot tell a loss from a first start: Cluster Autoscaler holds it too.
                if !memory::load(api).await.is_empty() {
                    let message =
                        "the earlier leader's journal is missing, so a pause is forgotten";
                    api.shared.complain(LOST, message);
                }
                Found::Missing
            }
            Some(Ok(contents)) => Found::Intact(contents),
            Some(Err(newer @ Unreadable::Newer(_))) => {
                return Err(Fault::new(Cause::Refused, newer.to_string()));
            }
            Some(Err(corrupt)) => {
                api.shared.complain(LOST, corrupt);
                Found::Corrupt
            }
        };
        let stored = Stored {
            version: object.and_then(|object| object.metadata.resource_version),
            confirmed: 0,
        };
        let journal = Self {
            api: api.clone(),
            superseded: CancellationToken::new(),
            begun: AtomicU64::new(0),
            stored: stored.into(),
        };
        Ok((journal, found))
    }

    /// Returns once a write that began after this call has succeeded. Callers that wait together share one.
    pub async fn save(&self, current: impl Fn() -> Contents) -> Result<(), Fault> {
        let asked_after = self.begun.load(Ordering::SeqCst);
        let mut backoff = self.api.backoff();
        let mut stored = self.stored.lock().await;
        while stored.confirmed <= asked_after {
            let number = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
            match self.write(&mut stored, &current()).await {
                Ok(()) => stored.confirmed = number,
                Err(fault) => {
                    let retried = self.api.after(fault, &mut backoff).await;
                    retried.inspect_err(|fault| self.api.shared.complain("journal", fault))?;
                }
            }
        }
        self.api.shared.all_clear("journal");
        self.api.shared.clear_after(LOST, LOSS_SHOWN_FOR);
        Ok(())
    }

    async fn write(&self, stored: &mut Stored, new: &Contents) -> Result<(), Fault> {
        let text = serde_json::to_string(new)
            .map_err(|error| Fault::new(Cause::Refused, error.to_string()))?;
        let mut object = config_map(NAME).data(json!({"data": {"journal": text}}));
        object.metadata.resource_version.clone_from(&stored.version);
        let maps = self.api.config_maps();
        let fault = match maps.put(&object).await {
            Ok(written) => {
                stored.version = written.metadata.resource_version;
                return Ok(());
            }
            Err(fault) if fault.cause == Cause::Conflict => fault,
            Err(fault) if fault.cause == Cause::Missing && stored.version.is_some() => fault,
            Err(fault) => return Err(fault),
        };
        // Our own write whose reply was lost, a person's edit, or another leader.
        let found = maps.get(NAME).await?;
        match found.as_ref().map(contents) {
            Some(Ok(theirs)) if theirs.term == new.term => {}
            Some(Ok(_) | Err(Unreadable::Newer(_))) => {
                self.superseded.cancel();
                return Err(Fault::new(
                    Cause::Refused,
                    "another leader has written the journal",
                ));
            }
            Some(Err(corrupt)) => self.api.shared.complain(LOST, corrupt),
            None if stored.version.is_none() => {}
            None => self
                .api
                .shared
                .complain(LOST, "the journal was deleted, and is written anew"),
        }
        stored.version = found.and_then(|object| object.metadata.resource_version);
        Err(Fault::new(Cause::Conflict, fault.to_string()))
    }
}

fn contents(object: &Object) -> Result<Contents, Unreadable> {
    Contents::parse(object.text("/data/journal"))
}

/// An empty ConfigMap of ours.
pub(crate) fn config_map(name: &str) -> Object {
    let mut object = Object::new(name, &ApiResource::erase::<ConfigMap>(&()));
    object.metadata.labels =
        Some([("app.kubernetes.io/managed-by".into(), "plimsoll".into())].into());
    object
}
