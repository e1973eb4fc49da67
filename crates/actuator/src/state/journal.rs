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
                    retried.inspect_err(|fault| self.report(fault))?;
                }
            }
        }
        self.api.observer.clear_problem(Trouble::Journal);
        self.api
            .observer
            .clear_problem_after(Trouble::LostJournal, LOSS_SHOWN_FOR);
        Ok(())
    }

    /// An operator's call can outlast its term, and fail after the next term has saved. Nothing would
    /// clear that problem before the next operation.
    fn report(&self, fault: &Fault) {
        if !self.api.has_lost_the_lease() {
            self.api.observer.set_problem(Trouble::Journal, fault);
        }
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

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::Arc;

    use kube::client::Body;
    use tokio::time::Instant;
    use tonic::transport::Endpoint;

    use super::*;
    use crate::api::Tenure;
    use crate::observe::Observer;
    use crate::settings::{Links, Settings};

    #[tokio::test(start_paused = true)]
    async fn a_failed_save_is_a_problem_only_while_the_lease_is_held() {
        let server = tower::service_fn(|request: http::Request<Body>| {
            let code = if request.method() == "GET" { 404 } else { 403 };
            let status = json!({"status": "Failure", "reason": "NotFound", "code": code});
            let body = Body::from(status.to_string().into_bytes());
            let response = http::Response::builder().status(code).body(body);
            async { Ok::<_, Infallible>(response.unwrap()) }
        });
        let client = kube::Client::new(server, "default");
        let unused = Endpoint::from_static("http://127.0.0.1:1").connect_lazy();
        let links = Links {
            workload: client.clone(),
            management: client,
            collector: unused.clone(),
            engine: unused,
        };
        let settings = Settings::default();
        for (seconds_left, is_a_problem) in [(10, true), (0, false)] {
            let (observer, tenure) = (Arc::new(Observer::new(&settings)), Tenure::default());
            tenure.extend_to(Instant::now() + Duration::from_secs(seconds_left));
            let api = Api::new(&settings, &links, observer.clone()).during(tenure);
            let (journal, _) = Journal::open(&api).await.unwrap();
            assert!(journal.save(Contents::default).await.is_err());
            assert_eq!(observer.problem(Trouble::Journal).is_some(), is_a_problem);
        }
    }
}
