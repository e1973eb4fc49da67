//! Reading and writing the journal. It is written by compare-and-swap, so a deposed leader finds
//! out before its next resize.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::journal_format::{Contents, Unreadable};
use crate::api::live::Live;
use crate::api::{Api, Cause, Fault, Object, config_map};
use crate::observe::Trouble;

const NAME: &str = "plimsoll-journal";
/// How long a loss is shown after the journal is written anew: long enough for the alert to fire.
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
    Intact(Box<Contents>),
    Missing,
    Corrupt,
}

impl Journal {
    pub(crate) async fn open(api: &Api) -> Result<(Self, Found), Fault> {
        let object = api.get(&api.config_maps(), NAME).await?;
        let found = match object.as_ref().map(contents) {
            None => Found::Missing,
            Some(Ok(contents)) => Found::Intact(contents.into()),
            Some(Err(newer @ Unreadable::Newer(_))) => {
                return Err(Fault::new(Cause::Refused, newer.to_string()));
            }
            Some(Err(corrupt)) => {
                api.observer.set_problem(Trouble::LostJournal, corrupt);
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
    pub(crate) async fn save(&self, current: impl Fn() -> Contents) -> Result<(), Fault> {
        let asked_after = self.begun.load(Ordering::SeqCst);
        let mut backoff = self.api.backoff();
        let mut stored = self.stored.lock().await;
        while stored.confirmed <= asked_after {
            let number = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
            match self.write(&mut stored, &current()).await {
                Ok(()) => stored.confirmed = number,
                Err(fault) => {
                    let retried = self.api.after(fault, &mut backoff).await;
                    retried.inspect_err(|fault| {
                        self.api.observer.set_problem(Trouble::Journal, fault)
                    })?;
                }
            }
        }
        self.api.observer.clear_problem(Trouble::Journal);
        self.api
            .observer
            .clear_problem_after(Trouble::LostJournal, LOSS_SHOWN_FOR);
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
            Some(Err(corrupt)) => self.api.observer.set_problem(Trouble::LostJournal, corrupt),
            None if stored.version.is_none() => {}
            None => self.api.observer.set_problem(
                Trouble::LostJournal,
                "the journal was deleted, and is written anew",
            ),
        }
        stored.version = found.and_then(|object| object.metadata.resource_version);
        Err(Fault::new(Cause::Conflict, fault.to_string()))
    }
}

fn contents(object: &Object) -> Result<Contents, Unreadable> {
    Contents::parse(object.text("/data/journal"))
}
