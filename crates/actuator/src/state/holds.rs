//! A second copy of what holds new work back: the pause, and the limits that were last obeyed.
//!
//! The journal has both, and counts for as long as it can be read. The copy is for a new leader that
//! finds it lost. It is not on the Lease, because there is none without an election.

use std::convert::Infallible;
use std::time::Duration;

use plimsoll_proto::v1::Pause;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;

use super::journal_format::{Contents, PauseTerms};
use super::obeyed::Obeyed;
use super::term::Term;
use crate::api::live::Live;
use crate::api::{Api, Cause, Fault, Object, config_map};
use crate::observe::Trouble;

const NAME: &str = "plimsoll-holds";
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Stored as JSON under the key `holds`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holds {
    pause: Option<PauseTerms>,
    obeyed: Option<Obeyed>,
}

impl Holds {
    fn of(term: &Term) -> Self {
        Self {
            pause: term.with_in_flight(|x| x.pause.clone()).map(Into::into),
            obeyed: term.process.view.obeyed(),
        }
    }

    fn stored_in(object: &Object) -> Option<Self> {
        serde_json::from_str(object.text("/data/holds")).ok()
    }

    /// `None` if nothing was ever held. A copy that cannot be read may have been of a pause.
    pub(crate) async fn load(api: &Api) -> Result<Option<Self>, Fault> {
        let in_doubt = || {
            let pause = Pause {
                reason: format!("the journal is lost, and {NAME} cannot be read"),
                ..Pause::default()
            };
            Self {
                pause: Some(pause.into()),
                obeyed: None,
            }
        };
        let object = api.get(&api.config_maps(), NAME).await?;
        Ok(object.map(|x| Self::stored_in(&x).unwrap_or_else(in_doubt)))
    }

    /// A journal that has nothing else.
    pub(crate) fn into_journal(self) -> Contents {
        Contents {
            paused: self.pause.is_some(),
            pause: self.pause.unwrap_or_default(),
            obeyed: self.obeyed,
            ..Contents::default()
        }
    }
}

/// Brings the copy up to date, and tells whether it is. A failure is a problem in the status.
pub(crate) async fn copy(term: &Term) -> bool {
    let _turn = term.copying_holds.lock().await;
    let copied = term.api.retry(|| write(term)).await;
    match &copied {
        Ok(()) => term.api.observer.clear_problem(Trouble::Holds),
        Err(fault) => term.api.observer.set_problem(Trouble::Holds, fault),
    }
    copied.is_ok()
}

async fn write(term: &Term) -> Result<(), Fault> {
    let maps = term.api.config_maps();
    let stored = maps.get(NAME).await?;
    let holds = Holds::of(term);
    let known = stored
        .as_ref()
        .map_or(Some(Holds::default()), Holds::stored_in);
    if known.as_ref() == Some(&holds) {
        return Ok(());
    }
    // This fails for a deposed leader. One that is deposed after it fails the write's precondition,
    // if its successor has changed the copy.
    term.save().await?;
    let text = serde_json::to_string(&holds)
        .map_err(|error| Fault::new(Cause::Refused, error.to_string()))?;
    let object = stored.unwrap_or_else(|| config_map(NAME));
    maps.put(&object.data(json!({"data": {"holds": text}})))
        .await
        .map(drop)
}

/// Stores each change of the limits that are obeyed, and repeats a copy that has failed.
pub(crate) async fn keep_stored(term: &Term) -> Infallible {
    let mut settings = term.process.view.last_settings();
    loop {
        let is_copied = copy(term).await;
        tokio::select! {
            biased;
            // A save that fails is repeated by the term.
            Ok(()) = settings.changed() => drop(term.save().await),
            () = term.holds_changed.notified() => {}
            () = sleep(AFTER_FAILURE), if !is_copied => {}
        }
    }
}
