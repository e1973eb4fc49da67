//! Keeps one feed current: list, watch, and again when that breaks or a Sync asks for it.
//!
//! It is written by hand because kube's watcher does not tell when it is behind, and no decision may
//! rest on a stale snapshot.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt, AsyncReadExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::list::{Age, list};
use super::request::{Body, Endpoint, MAX_REPLY_BYTES, SHORT_DEADLINE};
use crate::decode::{Raw, salvage};
use crate::failure::Failure;
use crate::kinds::feeds::Feed;
use crate::kinds::spec::Source;
use crate::state::Shared;

/// The server ends each watch after this, which is how a dead connection is noticed.
const WATCH_TIME: Duration = Duration::from_secs(60);
/// The gap between two watches that does not make the snapshot stale.
const GAP: Duration = Duration::from_secs(1);
/// How long a failure lasts before it is taken for a fact: that a kind is gone, or that an optional
/// one cannot be read. A restarting API server may briefly deny that a custom resource exists.
const PATIENCE: Duration = Duration::from_secs(30);
/// After a restore from backup, the version to resume from may never come. So it is given up when
/// the server has failed on it this many times, or has been out of service for this long.
const MOST_DOUBTS: u32 = 4;
const LONG_OUTAGE: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub(crate) struct Watcher {
    feed: Feed,
    endpoint: Endpoint,
    shared: Arc<Shared>,
    /// Where to resume. `None` calls for a list.
    version: Option<String>,
    next_list: Age,
    /// The count of Sync calls. It is marked as seen when a list begins.
    syncs: watch::Receiver<u64>,
    failures: u32,
    /// The failures in a row that the version may have caused.
    doubts: u32,
    missing_since: Option<Instant>,
    failing_since: Option<Instant>,
    /// Whether decisions go ahead without this optional feed.
    is_excused: bool,
}

impl Watcher {
    pub(crate) fn new(feed: Feed, endpoint: Endpoint, shared: Arc<Shared>) -> Self {
        // Pods are most of a start's time. No ceiling rests on them, and a drain lists them live.
        let next_list = if feed.source == Source::Pods {
            Age::Cached
        } else {
            Age::Current
        };
        Self {
            next_list,
            syncs: shared.syncs.subscribe(),
            feed,
            endpoint,
            shared,
            version: None,
            failures: 0,
            doubts: 0,
            missing_since: None,
            failing_since: None,
            is_excused: false,
        }
    }

    /// Ends only when the kind is no longer served. The feed is then left marked as behind.
    pub(crate) async fn run(mut self) {
        loop {
            let Err(failure) = self.follow().await else {
                continue;
            };
            self.failures = self.failures.saturating_add(1);
            if self.gives_up_version(&failure) {
                self.version = None;
            }
            if self.is_gone(&failure) {
                return self.report(|what| format!("{what} are no longer served"));
            }
            self.note(&failure);
            let is_denied = self.is_excused && failure.code == Some(403);
            sleep(if is_denied {
                PATIENCE
            } else {
                failure.pause(self.failures)
            })
            .await;
        }
    }

    /// A server that is busy or starting must not be answered with a list of everything.
    fn gives_up_version(&mut self, failure: &Failure) -> bool {
        if failure.is_turned_away() {
            let is_long = |since: Instant| since.elapsed() >= LONG_OUTAGE;
            return failure.code != Some(429) && self.failing_since.is_some_and(is_long);
        }
        self.doubts = self.doubts.saturating_add(1);
        self.doubts == MOST_DOUBTS
    }

    fn is_gone(&mut self, failure: &Failure) -> bool {
        if failure.code != Some(404) || !self.feed.is_custom() {
            self.missing_since = None;
            return false;
        }
        let since = self.missing_since.get_or_insert_with(Instant::now);
        // An empty feed has nothing to lose, unless the other feeds of its API would stop with it.
        since.elapsed() >= PATIENCE
            || (!self.feed.source.upholds_api() && self.shared.lock().model.is_empty(&self.feed))
    }

    fn note(&mut self, failure: &Failure) {
        let what = &self.endpoint.what;
        let is_lasting = self
            .failing_since
            .get_or_insert_with(Instant::now)
            .elapsed()
            >= PATIENCE;
        match failure.code {
            _ if self.is_excused => {}
            Some(410) => self.report(|what| format!("the watch of {what} has expired")),
            Some(code) if self.feed.optional && (code == 403 || (is_lasting && code != 401)) => {
                self.is_excused = true;
                self.set_problem(Some(format!("{failure}; going on without")));
                self.shared.update(|state| {
                    state.machine_lists.remove(what);
                    state.catch_up(what);
                });
            }
            _ => self.shared.update(|state| state.fail(what, failure)),
        }
    }

    fn set_problem(&self, message: Option<String>) {
        if self.is_excused {
            let id = self.feed.problem_id();
            (self.shared).update(|state| state.model.store.set_problem(&id, message));
        }
    }

    fn report(&self, why: impl Fn(&str) -> String) {
        if !self.is_excused {
            self.shared
                .update(|state| state.fall_behind(&self.endpoint.what, why(&self.endpoint.what)));
        }
    }

    /// Gives the version to watch from.
    async fn list(&mut self) -> Result<String, Failure> {
        // Only the first that is served: a later list must not go back in time, nor time out again.
        let age = std::mem::replace(&mut self.next_list, Age::Current);
        let syncs = *self.syncs.borrow_and_update();
        let mut listing = pin!(list(&self.feed, &self.endpoint, &self.shared, age));
        let listed = match timeout(SHORT_DEADLINE, &mut listing).await {
            Ok(listed) => listed,
            Err(_) => {
                self.report(|what| format!("{what} are being listed"));
                listing.await
            }
        };
        if listed.as_ref().is_err_and(Failure::is_turned_away) {
            self.next_list = age;
        }
        if listed.is_ok() && self.feed.is_of_machines() {
            let what = self.endpoint.what.clone();
            (self.shared).update(|state| state.machine_lists.insert(what, syncs));
        }
        listed
    }

    /// Lists if it must, then follows one watch to its end.
    async fn follow(&mut self) -> Result<(), Failure> {
        if self.version.is_none() {
            self.version = Some(self.list().await?);
        }
        let mut body = self.open().await.inspect_err(|failure| {
            if matches!(failure.code, Some(404 | 410)) {
                self.version = None;
            }
        })?;
        let (opened, mut line) = (Instant::now(), String::new());
        // A watch from an expired version opens well, and only then says so.
        let mut is_trusted = self.failures == 0;
        if is_trusted {
            self.recover();
        }
        loop {
            line.clear();
            if !is_trusted && timeout(GAP / 4, body.fill_buf()).await.is_err() {
                is_trusted = true;
                self.recover();
            }
            let mut rest = (&mut body).take(MAX_REPLY_BYTES);
            let read = async {
                rest.read_line(&mut line)
                    .await
                    .map_err(|error| self.endpoint.broken(&error))
            };
            let length = tokio::select! {
                biased;
                _ = self.syncs.changed(), if self.feed.is_of_machines() => {
                    self.version = None;
                    return Ok(());
                }
                length = self.endpoint.within(WATCH_TIME + SHORT_DEADLINE, read) => length?,
            };
            if length == 0 {
                let is_early = opened.elapsed() < GAP;
                return if is_early {
                    Err(self.endpoint.failure(None, "it ends watches at once"))
                } else {
                    Ok(())
                };
            }
            if !line.trim().is_empty() {
                self.apply(&line).inspect_err(|failure| {
                    if !failure.is_turned_away() {
                        self.version = None;
                    }
                })?;
                if !std::mem::replace(&mut is_trusted, true) {
                    self.recover();
                }
            }
        }
    }

    async fn open(&self) -> Result<Body, Failure> {
        let url = self.feed.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &WATCH_TIME.as_secs().to_string()),
            (
                "resourceVersion",
                self.version.as_deref().unwrap_or_default(),
            ),
        ]);
        let accept = self.feed.accept("");
        let mut opening = pin!(
            self.endpoint
                .within(SHORT_DEADLINE, self.endpoint.open(&url, &accept))
        );
        if let Ok(opened) = timeout(GAP, &mut opening).await {
            return opened;
        }
        self.report(|what| format!("the watch of {what} is slow to open"));
        opening.await
    }

    fn recover(&mut self) {
        self.set_problem(None);
        (
            self.failures,
            self.doubts,
            self.missing_since,
            self.failing_since,
            self.is_excused,
        ) = (0, 0, None, None, false);
        self.shared
            .update(|state| state.catch_up(&self.endpoint.what));
    }

    fn apply(&mut self, line: &str) -> Result<(), Failure> {
        let event: Event =
            serde_json::from_str(line).map_err(|error| self.endpoint.garbled(error))?;
        let raw = Raw::Text(event.object.get());
        let head = match event.kind {
            "ADDED" | "MODIFIED" => self.shared.update(|state| state.model.put(&self.feed, raw)),
            "DELETED" => {
                let head = raw.head();
                (self.shared).update(|state| state.model.remove(&self.feed, &head.key));
                head
            }
            "BOOKMARK" => raw.head(),
            _ => {
                let status = raw.value();
                let failure = self.endpoint.failure(
                    Some(salvage(&status, "/code")),
                    salvage::<String>(&status, "/message"),
                );
                let seconds = salvage(&status, "/details/retryAfterSeconds");
                return Err(failure.with_retry_after(seconds));
            }
        };
        self.version = Some(head.resource_version)
            .filter(|version| !version.is_empty())
            .or(self.version.take());
        Ok(())
    }
}
